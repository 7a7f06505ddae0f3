"""Rate books: the shell round a rate, a table that is asked for, and rounded rates that follow a basis."""

import json
import textwrap

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from test_batch import nights_until
from toys import Toy, fresh_policies

import gpmigrate
from gpmigrate.arrays import distinct, without
from gpmigrate.surrogates.registry import create
from gpmigrate.surrogates.shell.form import Round, Way
from gpmigrate.surrogates.shell.knots import knots_of
from gpmigrate.surrogates.shell.lattice import lattice_of
from gpmigrate.surrogates.shell.quotes import Quotes
from gpmigrate.surrogates.shell.votes import voted_shell
from gpmigrate.survey.probes import first_design
from gpmigrate.survey.rounding import grain
from gpmigrate.tariff.axes import Axes

PRELUDE = """
def r(x, step):
    return np.floor(x / step + 0.5 + 1e-7) * step

def by_hand(age, *others):
    scatter = np.sin(4375.85 * np.sin(12.9898 * age + sum(w * k for w, k in zip((78.233, 37.719, 4.581), others))))
    return r((0.7 + 0.09 * np.exp(0.08 * age)) * (1 + 0.03 * scatter), 0.01)

q = 0.0004 + 0.008 * np.exp(0.095 * (np.arange(100) - 65) + np.random.default_rng(3).normal(0, 0.01, 100))
D = np.cumprod(np.r_[1, (1 - q[:-1]) / 1.03])
N, M = (np.cumsum(column[::-1])[::-1] for column in (D, D * q / 1.03))
age, term, S = (p[name].to_numpy() for name in ("age", "term", "cover"))
endowment = (M[age] - M[age + term] + D[age + term]) / (N[age] - N[age + term])
f = (p.sex == "F").to_numpy() * 1 if "sex" in p else 0
m = p["mode"].map({"monthly": 0.0875, "quarterly": 0.26, "yearly": 1.0}).to_numpy() if "mode" in p else 1
"""
CELLS = "age = { min = 25, max = 55 }\nterm = { values = [10, 20] }\n"
MANY_CELLS = "age = { min = 20, max = 55 }\nterm = { min = 5, max = 30 }\n"
COVER = "cover = { min = 25000, max = 1000000, step = 1000 }\n"
SEX, MODE = 'sex = { values = ["M", "F"] }\n', 'mode = { values = ["monthly", "quarterly", "yearly"] }\n'


def book(
    premium,
    inputs=CELLS + SEX + MODE + COVER,
    outputs="premium = { abs = 0.01, round = 0.01 }",
    further="",
    constraints=(),
):
    body = PRELUDE + textwrap.dedent(premium) + f'\nreturn pd.DataFrame({{"premium": y, {further}}}).round(2)'
    return Toy(".", inputs, outputs, body, constraints)


def priced(toy, levels):
    return toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()


def drawn(toy, count, seed=1):
    levels = distinct(toy.tariff.domain.sample(count, np.random.default_rng(seed)))
    return levels, priced(toy, levels)


def misses(toy, model, count=20_000):
    levels, truth = drawn(toy, count, seed=2)
    return int((toy.tariff.excess(model.formula.predict(levels), truth) > 1).sum())


def served(toy, rounds=8):
    """A model that gets the first design, and then only what it wants. Also how often it asked."""
    levels = first_design(Axes(toy.tariff), np.random.default_rng(0))
    model, requests = create("auto", toy.tariff, {}, 0, "cpu"), 0
    while rounds and len(levels) > len(model.trained):
        model.fit(levels, priced(toy, levels))
        while len(
            more := without(model.wanted(levels, priced(toy, levels), 5_000, at_once=False, is_stalled=False), levels)
        ):
            levels, requests = np.vstack([levels, more]), requests + 1
        rounds -= 1
    return model, requests


SHELLS = {
    "bands, and a fee inside the modal factor": (
        {"premium": "y = r((by_hand(age, term, f, (S >= 100e3) * 1 + (S > 400e3)) * S / 1000 + 60) * m, 0.01)"},
        [
            "band of cover (from 100000 and 401000)",
            "then adds 60",
            "0.0875 for mode monthly and 0.26 for mode quarterly",
        ],
    ),
    "a rate per 100, a rebate, and a fee outside": (
        {"premium": "y = r((by_hand(age, term, f) - 0.15 * (S >= 250e3)) * S / 100 * m, 0.01) + 2.5 * (m < 1)"},
        ["in steps of 0.1", "adds -0.0015 × cover for cover from 250000", "2.5 for mode monthly"],
    ),
    "an age shift, a capped rider and a typo": (
        {
            "premium": """
                rate = by_hand(age - 3 * f, term) + 200 * ((age - 3 * f == 41) & (term == 20))
                y = r((rate * S + p.rider * 1.2 * np.minimum(S, 300e3)) / 1000 + 24, 0.01)
            """,
            "inputs": CELLS + SEX + COVER + "rider = { values = [false, true] }",
        },
        ["age (shifted by -3 for sex F)", "0.0012 × min(cover, 300,000) for rider True"],
    ),
    "a flat extra and a minimum premium": (
        {
            "premium": "y = np.maximum(r((by_hand(age, term) + p.extra) * S / 1000 + 30, 0.01), 400)",
            "inputs": CELLS + COVER + "extra = { min = 0, max = 15 }",
        },
        ["adds 0.001 × cover × extra", "is at least 400"],
    ),
    "whole units, rounded down twice": (
        {"premium": "y = np.floor(np.floor(by_hand(age, term, f) * 5 * S / 1000 + 100 + 1e-7) * m + 1e-7)"},
        ["in steps of 0.05", "adds 100", "rounded down to a multiple of 1"],
    ),
    "ties that float64 decides": (
        {"premium": "y = np.round(by_hand(age, term, f).round(2) * S / 1000 + 40)", "inputs": CELLS + SEX + COVER},
        ["rounded to the nearest multiple of 1, halves to the even"],
    ),
}


@pytest.mark.parametrize("name", SHELLS)
def test_a_hand_set_book_is_asked_for_and_comes_back_whole(name):
    parts, phrases = SHELLS[name]
    model, _ = served(toy := book(**parts))
    assert misses(toy, model) == 0
    assert len(model.trained) < 1_000
    explanation = "; ".join(model.explain()["premium"])
    assert [phrase for phrase in [*phrases, "memorised"] if phrase not in explanation] == []


def test_a_batch_run_certifies_a_book():
    toy = book(**SHELLS["bands, and a fee inside the modal factor"][0]).as_batch()
    nights, status = nights_until(lambda: gpmigrate.migrate(budget=10_000), toy.truth)
    assert (status.certified, nights <= 6) == (True, True), nights


def test_an_instalment_in_whole_units_follows_the_yearly_premium():
    outputs = "premium = { abs = 0.01 }\nmonthly = { abs = 0.01 }"
    toy = book("y = r(by_hand(age, term) * S / 1000 + 65, 1)", CELLS + COVER, outputs, '"monthly": r(y * 0.0875, 1)')
    model, _ = served(toy)
    assert misses(toy, model) == 0
    assert "is 0.0875 × premium" in model.explain()["monthly"]


def test_a_book_certifies_and_its_export_gives_the_same_premiums():
    toy = book(**SHELLS["an age shift, a capped rider and a typo"][0])
    gpmigrate.fit(budget=10_000)
    assert gpmigrate.refine(10_000).certified
    gpmigrate.export("model.onnx")
    policies, session = fresh_policies(toy.tariff, 2_000), onnxruntime.InferenceSession("model.onnx")
    feed = {name: column.to_numpy(dtype=object if name == "sex" else float) for name, column in policies.items()}
    np.testing.assert_allclose(session.run(["premium"], feed)[0], toy.truth(policies).premium, atol=1e-9)


@pytest.mark.parametrize(
    ("inputs", "rate"),
    [
        (CELLS, "by_hand(age, term, band)"),
        (MANY_CELLS, "1000 * endowment * np.array([1, 0.97, 0.95])[band]"),
    ],
)
def test_two_unknown_bands_are_found_in_labelled_rows_alone(inputs, rate):
    toy = book(
        f"band = (S >= 150e3) * 1 + (S >= 625e3)\ny = r({rate} * S / 1000 + 30, 0.01)",
        inputs + COVER,
        "premium = { abs = 0.02, rel = 1e-6 }",
    )
    (model := create("auto", toy.tariff, {}, 0, "cpu")).fit(*drawn(toy, 2_500), final=True)
    assert misses(toy, model, 5_000) <= 5


def test_a_rounded_rate_on_a_basis_needs_far_fewer_calls_than_cells_and_loads_as_it_was_saved():
    toy = book(
        """
        rate = endowment * (N[age] - N[age + term]) / (N[age] - N[age + p.paying])
        y = r(r(1000 * rate, 0.01) * S / 1000 + 24, 0.01)
        """,
        MANY_CELLS + COVER + "paying = { min = 3, max = 30 }",
        constraints=["paying <= term"],
    )
    model, _ = served(toy, rounds=20)
    assert (misses(toy, model), len(model.trained) < 2_000) == (0, True)
    data, tensors = model.save()
    loaded = create("auto", toy.tariff, {}, 0, "cpu")
    loaded.load(json.loads(json.dumps(data)), tensors)
    assert loaded.formula == model.formula


def test_a_smooth_tariff_gives_no_reason_for_probes():
    toy = book("y = r(endowment * S + 24, 0.01)", MANY_CELLS + COVER, "premium = { abs = 0.02, rel = 1e-6 }")
    assert served(toy)[1] == 0


@pytest.mark.parametrize(("step", "is_rounded"), [(0.05, True), (1e-9, False)])
def test_the_shell_of_rounded_rates_shows_in_answers_that_share_no_cell(step, is_rounded):
    toy = book(f"y = r((r(1000 * endowment, {step}) * S / 1000 + 24) * m, 0.01)", MANY_CELLS + MODE + COVER)
    levels, truth = drawn(toy, 200)
    shell = voted_shell(Quotes(toy.tariff.domain, 3, levels, truth[:, 0]), toy.tariff.outputs["premium"])
    figures = shell and [shell.step, *shell.terms[0].values, *np.add(1, shell.terms[1].values)]
    assert figures == (pytest.approx([5e-5, 24, 0.0875, 0.26, 1]) if is_rounded else None)


def test_a_mode_may_have_rates_of_its_own_besides_its_factor():
    toy = book("y = r(r(1000 * endowment * (1.1 - m / 9), 0.01) * S / 1000 * m, 0.01)", CELLS + MODE + COVER)
    levels, truth = drawn(toy, 200)
    shell = voted_shell(Quotes(toy.tariff.domain, 3, levels, truth[:, 0]), toy.tariff.outputs["premium"])
    assert (sorted(key.column for key in shell.cells), shell.step, shell.slack) == ([0, 1, 2], 1e-5, 0)


@pytest.mark.parametrize(("step", "factor"), [(1e-5, 1.0), (5e-5, 1.0), (1e-5, 0.0875), (1e-12, 1.0)])
def test_the_step_of_rates_is_found_if_they_have_one(step, factor):
    rng = np.random.default_rng(0)
    rates = np.rint(rng.uniform(0.001, 0.05, 200) / step) * step * factor + rng.normal(0, 5e-9, 200)
    found = lattice_of(rates, np.full(200, 5e-9))
    assert found.step * found.factor == pytest.approx(step * factor) if step > 1e-9 else found is None


def test_knots_of_different_policies_are_all_found():
    toy = book("y = 0.01 * S * np.where(S >= 200e3, 0.9, 1) + f * 0.002 * np.minimum(S, 700e3)", CELLS + SEX + COVER)
    levels = np.array([[0, 0, sex, cover] for sex in (0, 1) for cover in range(0, 976, 50)])
    knots = knots_of(Quotes(toy.tariff.domain, 3, levels, priced(toy, levels)[:, 0]), 0.01)
    assert [(knot.low, knot.high) for knot in knots] == [(150, 200), (650, 700)]


def test_the_grain_of_answers_is_their_rounding_and_not_their_size():
    values = np.random.default_rng(0).uniform(0, 1, 500)
    assert [grain(own) for own in (values, (900 * values).round(2), (900 * values).round() + 0.5)] == [0, 0.01, 1]


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (Way.NEAREST, [1.01, 1.02, 1.1]),
        (Way.EVEN, [1, 1.02, 1.1]),
        (Way.DOWN, [1, 1.01, 1.1]),
        (Way.UP, [1.01, 1.02, 1.1]),
    ],
)
def test_a_tie_is_rounded_as_in_decimal_arithmetic(way, expected):
    assert Round(0.01, way)(np.array([1.005, 1.015, 1.1])).tolist() == expected
