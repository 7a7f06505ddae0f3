"""What the default surrogate finds by itself, on invented tariffs."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from toys import ANNUITY, SAVINGS, Toy, worst_excess

import gpmigrate
from gpmigrate.formula import Program
from gpmigrate.surrogates.families.ratio.frame import Block, Features, Frame, Side
from gpmigrate.surrogates.families.ratio.tables import side_sums
from gpmigrate.surrogates.families.samples import Rows
from gpmigrate.surrogates.registry import create
from gpmigrate.survey.findings import find
from gpmigrate.survey.jumps import scan
from gpmigrate.tariff import Domain, Input, load_tariff
from gpmigrate.tariff.axes import Axes, roundest

RUNNING = {
    "inputs": """
        joined = { min = 20, max = 40 }
        paying = { min = 1, max = 20 }
        passed = { min = 0, max = 19 }
        colour = { values = ["red", "green", "blue"] }
        region = { min = 1, max = 30 }
    """,
    "outputs": "owed = { abs = 2e-7, rel = 1e-6 }",
    "body": """
        now = p.joined + p.passed
        owed = np.maximum(SUMS[now] - SUMS[p.joined + p.paying], 0) / TABLE[now]
        return pd.DataFrame({"owed": owed})
    """,
}


def _explained_after_ignored_inputs_and_sums(hp):
    toy = Toy(".", **RUNNING)
    gpmigrate.migrate(budget=700, hp=hp)
    assert worst_excess(toy.labelled(5_000)) <= 1
    ignored, sums, *others = gpmigrate.explain()["owed"]
    assert ignored == "ignores colour and region"
    assert sums == "depends on joined, paying and passed only through joined + paying and joined + passed"
    return others


def test_an_annuity_that_has_run_out_needs_no_regime():
    assert _explained_after_ignored_inputs_and_sums({}) == [
        "is modelled by present values on a life aged joined, from passed to paying",
        "has mortality from a fitted table",
    ]


def test_it_finds_and_explains_ignored_inputs_sums_and_a_regime(cli):
    regime, tables = _explained_after_ignored_inputs_and_sums({"families": "ratio,gp"})
    assert regime == "is 0 where paying <= passed"
    assert "joined + passed" in tables
    assert "  is 0 where paying <= passed" in cli("explain").out


def test_a_finding_that_later_answers_refute_is_dropped():
    body = RUNNING["body"].replace(": owed}", ": owed * (1 + 0.01 * (p.region == 17))}")
    toy = Toy(".", **RUNNING | {"body": body})
    model = create("auto", toy.tariff, {}, 0, "cpu")
    domain, rng = toy.tariff.domain, np.random.default_rng(0)
    levels = domain.sample(900, rng)
    twins = levels[:60].copy()
    twins[:, 4] = 3
    early = np.vstack([levels[:500][levels[:500, 4] != 16], twins[levels[:60, 4] != 16]])

    def truth(policies):
        return toy.truth(pd.DataFrame(domain.native(policies))).to_numpy()

    model.fit(early, truth(early))
    assert model.explain()["owed"][0] == "ignores colour and region"
    later = np.vstack([early, levels[500:], np.column_stack([levels[-150:, :4], np.full(150, 16)])])
    assert 4 not in find(Axes(toy.tariff), later, truth(later)[:, 0], toy.tariff.outputs["owed"]).ignored
    model.fit(later, truth(later), final=True)
    fresh = domain.sample(3_000, rng)
    assert model.explain()["owed"][0] == "ignores colour"
    assert np.quantile(toy.tariff.excess(model.predict(fresh), truth(fresh)), 0.99) <= 1


def test_the_loop_recovers_from_an_effect_that_the_survey_missed():
    body = RUNNING["body"].replace(": owed}", ": owed * (1 + 0.01 * (p.region == 17))}")
    toy = Toy(".", **RUNNING | {"body": body})
    status = gpmigrate.migrate(budget=10_000)
    assert status.certified
    assert status.calls["learning"] <= 570
    assert worst_excess(toy.labelled(5_000)) <= 1


@pytest.mark.parametrize(
    ("rate", "passes"),
    [
        ("0.04 / (1 - 1.04**-p.term) * (1 + 0.003 * np.maximum(p.age - 40, 0))", 1),
        ("0.01 * (2 + np.sin(p.age / 7) * np.cos(p.term / 5))", 0),
    ],
)
def test_the_search_for_a_basis_is_brief_where_tables_do_at_once(rate, passes, caplog):
    inputs = "age = { min = 18, max = 65 }\nterm = { min = 5, max = 35 }\nloan = { min = 10000, max = 500000 }"
    toy = Toy(".", inputs, CENTS, f'return pd.DataFrame({{"worth": (p.loan * {rate}).round(2)}})')
    with caplog.at_level("DEBUG", "gpmigrate.surrogates.families.basis"):
        gpmigrate.migrate(budget=400)
    assert sum(message.startswith("pass ") for message in caplog.messages) == passes
    assert worst_excess(toy.labelled(1_000)) <= 1


def test_it_finds_the_scale_and_the_fee(savings):
    assert "is proportional to amount, plus a fixed 12" in gpmigrate.explain()["premium"]
    assert worst_excess(savings.labelled(5_000)) <= 1


def test_outputs_build_on_earlier_ones_through_floors_and_caps():
    body = SAVINGS["body"].replace("return pd.DataFrame({", "base = pd.DataFrame({") + (
        "    fee = np.clip(0.03 * base.premium, 40, 300)\n"
        "        return base.assign(paid=np.where(p.age >= 35, base.premium, base.premium + fee).round(2))\n"
    )
    toy = Toy(".", **SAVINGS | {"body": body, "outputs": SAVINGS["outputs"] + "\npaid = { abs = 0.02, round = 0.01 }"})
    gpmigrate.migrate(budget=900)
    assert worst_excess(toy.labelled(5_000)) <= 1
    explained = " ".join(gpmigrate.explain()["paid"])
    assert all(formula in explained for formula in ("1.03 × premium", "premium + 40", "premium + 300", "age"))


def test_a_stepped_discount_is_found_to_the_cent():
    body = SAVINGS["body"].replace("p.amount * rate", "p.amount * rate * np.where(p.amount > 123456.78, 0.97, 1)")
    toy = Toy(".", **SAVINGS | {"body": body})
    gpmigrate.migrate(budget=700)
    assert "jumps or bends at amount >= 123456.79" in gpmigrate.explain()["premium"]
    assert worst_excess(toy.labelled(5_000)) <= 1


@given(st.lists(st.integers(100, 999_000), max_size=3, unique_by=lambda level: level // 250_000), st.booleans())
@example([100, 250_000], False)
@example([249_000, 250_000], True)
@example([249_999, 250_000], False)
def test_a_scan_finds_every_jump_and_takes_no_curve_for_one(jumps, curved):
    domain = Domain({"amount": Input(min=0, max=1_000_000)}, [])
    levels = np.zeros((0, 1), dtype=np.int64)
    while True:
        values = 0.05 * levels[:, 0] + curved * 1e-10 * levels[:, 0] ** 2 - 90 * (levels >= jumps).sum(axis=1)
        found = scan(domain, levels, values.round(2), 0.01, 0, np.zeros(1, dtype=np.int64))
        if not len(found.wanted):
            break
        levels = np.vstack([levels, found.wanted])
    assert found.jumps == sorted(jumps)
    assert len(levels) <= 40 + 45 * len(jumps)


AGES = "a = { min = 0, max = 20 }\nb = { min = 1, max = 15 }"
AMOUNT = "\ns = { min = 1000.0, max = 1e6, step = 0.01 }"
CENTS = "worth = { abs = 0.02, rel = 1e-6, round = 0.01 }"
RATE = "TABLE[p.a + p.b] / TABLE[p.a]"


@pytest.mark.parametrize(
    ("inputs", "output", "formula"),
    [
        pytest.param("a = { min = 3, max = 3 }", CENTS, "1.0 * p.a", id="one policy"),
        pytest.param("a = { min = 0, max = 100 }", ANNUITY["outputs"], "TABLE[p.a]", id="a bare table"),
        pytest.param(AGES, "worth = { rel = 1e-6 }", "(p.a - 9) * TABLE[p.b]", id="exact zeros"),
        pytest.param(AGES + "\nf = { values = [true, false] }", ANNUITY["outputs"], f"{RATE} * (1 + p.f)", id="a flag"),
        pytest.param(AGES + AMOUNT, CENTS, f"-p.s * {RATE}", id="negative"),
        pytest.param(AGES + "\ns = { min = 0, max = 500000 }", CENTS, f"p.s * {RATE} + 5", id="an amount from 0"),
        pytest.param(
            AGES + AMOUNT + AMOUNT.replace("s =", "t ="), CENTS, f"p.s * {RATE} + p.t * TABLE[p.a]", id="two amounts"
        ),
        pytest.param(AGES + AMOUNT, CENTS, f"p.s * {RATE} / 10 + np.minimum(p.s / 500, 500)", id="a capped cost"),
        pytest.param(AGES + AMOUNT, CENTS, f"np.minimum(p.s, 2e4 + 0.9 * p.s) * {RATE} / 10", id="a cheaper band"),
        pytest.param(
            "born = { min = 1970, max = 1990 }\nstart = { min = 2010, max = 2020 }\nb = { min = 1, max = 15 }",
            ANNUITY["outputs"],
            "(SUMS[p.start - p.born] - SUMS[p.start - p.born + p.b]) / TABLE[p.start - p.born]",
            id="an age from two dates",
        ),
    ],
)
def test_tariffs_of_other_shapes_come_within_tolerance(inputs, output, formula):
    formula = f"({formula}).round(2)" if output == CENTS else formula
    toy = Toy(".", inputs, output, f'return pd.DataFrame({{"worth": {formula}}})')
    gpmigrate.migrate(budget=900)
    rows = toy.labelled(3_000)
    predicted = gpmigrate.predict(rows).worth_predicted
    assert toy.tariff.outputs["worth"].excess(predicted.to_numpy(), rows.worth.to_numpy()).max() <= 1


def test_a_product_of_rating_factors_is_learned_from_500_calls():
    inputs = "\n".join(f"f{i} = {{ values = {[f'v{k}' for k in range(9)]} }}" for i in range(5))
    body = """
        factors = [1 + (p[name].str[1].astype(int) * (i + 2) % 7) / 3 for i, name in enumerate(p)]
        return pd.DataFrame({"worth": np.prod(factors, axis=0)})
    """
    toy = Toy(".", inputs, ANNUITY["outputs"], body)
    gpmigrate.migrate(budget=500)
    assert worst_excess(toy.labelled(3_000)) <= 1


@pytest.mark.parametrize(
    "formula",
    [
        "np.sin(7 * p.u * p.v + 3 * p.w) + np.cos(5 * p.w - 4 * p.u)",
        "np.exp(-40 * ((p.u - 0.4) ** 2 + (p.v - p.w) ** 2))",
        "np.hypot(p.u - p.v, p.w - 0.3)",
    ],
)
def test_without_any_tariff_structure_it_is_not_much_worse_than_the_plain_gp(formula):
    inputs = "\n".join(f"{name} = {{ min = 0.0, max = 1.0, step = 0.001 }}" for name in "uvw")
    toy = Toy(".", inputs, "worth = { abs = 1e-7 }", f'return pd.DataFrame({{"worth": {formula}}})')
    train, test = toy.labelled(400), toy.labelled(2_000, seed=2)
    errors = {}
    for model in ("auto", "gp"):
        gpmigrate.fit(data=train, model=model, run=model)
        errors[model] = worst_excess(test, model)
    assert errors["auto"] <= 2 * errors["gp"]


def test_grades_that_no_rules_tell_apart_are_not_taken_for_regimes():
    inputs = "\n".join(f"{name} = {{ min = 0.0, max = 1.0, step = 0.001 }}" for name in "uvwxyz")
    body = 'return pd.DataFrame({"worth": (p.u - p.v + p.w + p.x - p.y + p.z + np.sin(9999 * p.u) / 2).round()})'
    toy = Toy(".", inputs, "worth = { abs = 0.1 }", body)
    test = toy.labelled(1_000, seed=2)
    gpmigrate.fit(data=toy.labelled(1_000))
    assert not [statement for statement in gpmigrate.explain()["worth"] if re.match(r"is -?\d", statement)]
    assert (gpmigrate.predict(test).worth_predicted - test.worth).var() < 0.4 * test.worth.var()


def test_an_axis_hint_is_used():
    body = 'return pd.DataFrame({"worth": TABLE[2 * p.start + 3 * p.years] + 0.01 * p.start})'
    toy = Toy(".", **ANNUITY | {"body": body}, extra='[axes]\nodd_age = "2 * start + 3 * years"')
    gpmigrate.migrate(budget=400)
    assert worst_excess(toy.labelled(1_000)) <= 1
    assert "odd_age" in gpmigrate.explain()["worth"][-1]


@pytest.mark.parametrize("seed", range(5))
def test_lookup_tables_equal_the_expansion_that_they_collapse(seed):
    tariff, rng = load_tariff("klv"), np.random.default_rng(seed)
    axes = Axes(tariff)
    frame = Frame(axes, torch.device("cpu"))
    numbers = [frame.number(axis) for axis in [*axes.all, *axes.comparisons]]
    blocks = {Block(side) for side in Side}
    for _ in range(25):
        chosen = np.sort(rng.choice(numbers, size=rng.integers(1, 6), replace=False)).tolist()
        bands = tuple((n, int(rng.integers(min(frame.dimensions[n].band_count, 5))) + 1) for n in chosen)
        blocks.add(Block(int(rng.integers(4)), bands))
    weights = {block: torch.tensor(rng.normal(size=frame.size(block))) for block in sorted(blocks)}
    rows = Rows(tariff.domain.sample(200, rng), {})
    features = Features(frame, rows, numbers)
    slow = [sum(weights[block] @ features([block]) for block in blocks if block.side == side) for side in Side]
    torch.testing.assert_close(torch.tensor(Program(side_sums(frame, weights))(rows.levels)), torch.stack(slow))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(59, 60, 60), (-1, 0, 0), (0, 1, 1), (98_765.4, 101_234, 1e5), (0.0271, 0.0279, 0.0275)],
)
def test_a_threshold_is_put_at_the_roundest_number_in_its_gap(low, high, expected):
    assert roundest(low, high) == expected
