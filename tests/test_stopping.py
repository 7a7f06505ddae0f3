"""A run that has stopped improving ends early and says why. One that is only slow goes on."""

import json

import numpy as np
import pandas as pd
import pytest
from toys import SAVINGS, Toy

import gpmigrate
from gpmigrate.learning.progress import OutputState, Round
from gpmigrate.learning.roughness import ShortLines
from gpmigrate.learning.stall import stall_of
from gpmigrate.tariff.axes import Axes

ACCOUNT = {
    "inputs": "years = { min = 1, max = 12 }\npaid = { min = 100.0, max = 2000.0, step = 0.01 }",
    "outputs": "fee = { abs = 0.02, round = 0.01 }\naccount = { abs = 0.02, round = 0.01 }",
    "body": """
        account = 0 * p.paid
        for month in range(144):
            account = account + (month < 12 * p.years) * ((0.94 * p.paid).round(2) + (0.003 * account).round(2))
        return pd.DataFrame({"fee": (7.5 * TABLE[p.years]).round(2), "account": account.round(2)})
    """,
}


def history(worst, typical=None, fresh_missed=0.5, still_missed=0.3):
    """Rounds whose answers grow by a quarter from 400. Counts of misses are given as shares."""
    rounds = []
    for number, (own, usual) in enumerate(zip(worst, typical or worst, strict=True)):
        answers = int(400 * 1.25**number)
        counts = {"missed": int(fresh_missed * answers), "still_missed": int(still_missed * answers)}
        state = OutputState(
            worst=own,
            region="",
            largest_miss=0.02 * own,
            typical=usual,
            typical_error=0.02 * usual,
            fresh_missed=fresh_missed,
            **counts,
        )
        rounds.append(Round(number=number, answers=answers, calls=answers, outputs={"y": state}))
    return rounds


def stops_at(rounds, scatter=0.0):
    stalls = (stall_of(rounds[: count + 1], {"y": scatter}) for count in range(len(rounds)))
    return next((stall.answers for stall in stalls if stall), None)


@pytest.mark.parametrize(
    "rounds",
    [
        pytest.param(history([7e3, 2e4, 6e3, 6e3, 7e3, 6e3, 5e3, 4e3, 600, 30, 6, 1.5, 1, 0.5]), id="a late start"),
        pytest.param(history([4e3 * 0.6**n for n in range(17)]), id="slow and steady"),
        pytest.param(history([900] * 14, [900 * 0.6**n for n in range(14)]), id="a corner keeps the worst up"),
        pytest.param(history([3e3] * 16, [0.1] * 16, 0.004, 0), id="rare misses that it learns"),
        pytest.param(history([0.9, 1.5] * 8, [0.4] * 16, 0.01, 0), id="at the edge of the tolerance"),
    ],
)
def test_a_run_that_may_yet_certify_is_not_stopped(rounds):
    assert stops_at(rounds) is None


@pytest.mark.parametrize(
    "rounds",
    [
        pytest.param(history([40, 60] * 8), id="flat"),
        pytest.param(history([1e6 * 0.75**n for n in range(16)]), id="too slow for so large an error"),
        pytest.param(history([3e3] * 16, [0.1] * 16, 0.004, 0.002), id="rare misses that it cannot learn"),
    ],
)
def test_a_run_that_gets_nowhere_is_stopped(rounds):
    assert 2_500 < stops_at(rounds) < 4_000


def test_a_model_that_has_just_got_a_whole_table_has_a_round_to_show_it():
    rounds = history([40, 60] * 6, still_missed=0)
    assert stall_of(rounds, {})
    assert not stall_of([*rounds[:-1], rounds[-1].model_copy(update={"answers": 12_000})], {})


def test_with_rounding_inside_the_calculator_a_run_stops_once_it_has_come_down_to_that():
    rounds = history([1e5, 1e5, 2e4, 2e3, 500, 150, 20, 20, 19])
    assert stops_at(rounds, scatter=0.08) == rounds[6].answers


@pytest.mark.parametrize(
    ("formula", "is_rough"),
    [
        ("p.amount * rate + 12", False),
        ("p.amount**1.5 * rate / 100 * (1 - 0.01 * (p.amount // 25_000))", False),
        ("(p.amount * rate).round() * 1.03", True),
    ],
)
def test_rounding_inside_is_told_from_curves_bands_and_the_last_rounding(formula, is_rough):
    toy = Toy(".", **SAVINGS | {"body": SAVINGS["body"].replace("p.amount * rate + 12", formula)})
    lines = ShortLines(Axes(toy.tariff), np.random.default_rng(0))
    truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(lines.policies))).to_numpy()
    assert (lines.scatter(truth, lambda _: 0 * truth)["premium"] > 0) == is_rough
    assert lines.scatter(truth, lambda _: truth) == {"premium": 0}


def test_an_account_that_is_rounded_every_month_stops_early_and_certifies_at_the_named_tolerance(cli, monkeypatch):
    monkeypatch.setattr("gpmigrate.learning.stall._ROUGH_ANSWERS", 200)
    toy = Toy(".", **ACCOUNT)
    outcome = cli("migrate", "--budget", 10_000, "--hp", "families=ratio")
    assert outcome.code == 1
    assert "No miss is seen in fee" in outcome.out
    assert "--keep-going" in outcome.out
    assert "rounding inside the calculator" in outcome.out
    assert "rounding inside the calculator" in (toy.folder / "gpmigrate-run/report.html").read_text("utf-8")
    status = json.loads(cli("status", "--json").out)
    stall, spent = status["stall"], status["calls"]["learning"]
    assert spent < 1_000
    assert (stall["done"], list(stall["outputs"])) == (["fee"], ["account"])
    assert gpmigrate.refine(10_000).calls["learning"] == spent
    assert gpmigrate.refine(spent + 50, keep_going=True).calls["learning"] > spent

    tolerance = stall["outputs"]["account"]["tolerance"]
    assert tolerance <= 5
    toy.path.write_text(toy.path.read_text().replace("account = { abs = 0.02", f"account = {{ abs = {tolerance}"))
    assert gpmigrate.migrate(data="gpmigrate-run", run="wider", budget=7_000, hp={"families": "ratio"}).certified


def test_a_stalled_run_that_can_pay_for_every_policy_ends_in_their_table(monkeypatch):
    monkeypatch.setattr("gpmigrate.learning.stall._LEAST_ANSWERS", 200)
    inputs = "a = { min = 0, max = 39 }\nb = { min = 0, max = 39 }"
    toy = Toy(
        ".",
        inputs,
        "y = { abs = 0.02, round = 0.01 }",
        "return p.assign(y=(9 + np.sin(p.a**3 * p.b**2 + p.b**5)).round(2))",
    )
    status = gpmigrate.migrate(budget=2_000, hp={"families": "ratio"})
    assert (status.certified, status.stall, status.certificate.outputs["y"].max_abs_error) == (True, None, 0)
    assert status.certificate.outputs["y"].unseen.checked == 0
    assert status.rounds[-2].answers < 800
    assert len(toy.asked_once()) == 1_600
