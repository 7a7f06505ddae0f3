"""A calculator's faults are named, cost no stored answer, and never reach the model."""

import json
from pathlib import Path

import pytest
from toys import ANNUITY, Toy, worst_excess

import gpmigrate
from gpmigrate.run import Run

GOOD = 'good = pd.DataFrame({"worth": p.start + 2.0 * p.years})\n'
LATER = GOOD + 'if len(open("asked.csv").readlines()) < 50:\n    return good\n'


def stored():
    return len(Run(Path("gpmigrate-run")).ledger.answers().levels)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('raise KeyError("table 7")', "raised KeyError: 'table 7' (legacy.py, line"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("return good.where(good.index.to_series() > 0)", "NaN or no finite number for worth on 1 of"),
        ("return good * np.inf", "NaN or no finite number"),
        ('return good.assign(worth="n/a")', "NaN or no finite number"),
        ("return good[1:]", "returned 31 rows for 32 policies"),
        ('return good.rename(columns={"worth": "value"})', "one column 'worth', and returned: value"),
        ("return None", "returned NoneType"),
        ("return p.join(good)[::-1].reset_index(drop=True)", "in another order"),
    ],
)
def test_a_fault_exits_3_keeps_earlier_answers_and_resumes_once_fixed(cli, fault, message):
    toy = Toy(".", **ANNUITY | {"body": LATER + fault})
    outcome = cli("fit", "--json")
    assert outcome.code == 3
    assert message in outcome.err
    assert message in json.loads(outcome.out)["error"]
    kept, asked = stored(), len(toy.asked())
    assert kept == (55 if "1 of" in message else 24)

    toy.rewrite(GOOD + "return good")
    assert cli("fit").code == 0
    assert len(toy.asked()) - asked == stored() - kept
    assert gpmigrate.status().calls["total"] == len(toy.asked())
    assert worst_excess(toy.labelled(200)) <= 1


@pytest.mark.parametrize(
    "variation",
    [
        "return good.sort_values('worth')",
        "return p.join(good).rename(columns=str.upper)",
        "print('chatter'); p['start'] = 0; return good",
        "return good.astype(str).set_index(good.index + 100)",
    ],
)
def test_harmless_habits_change_no_answer(cli, variation):
    toy = Toy(".", **ANNUITY | {"body": GOOD + variation})
    outcome = cli("fit", "--json")
    assert json.loads(outcome.out)["calls"]["unanswered"] == 0
    toy.rewrite(GOOD + "return good")
    assert worst_excess(toy.labelled(200)) <= 1


def test_a_calculator_that_cannot_load_is_bad_input_and_costs_nothing(cli):
    toy = Toy(".", **ANNUITY)
    toy.path.write_text(toy.path.read_text().replace(":price", ":prize"))
    outcome = cli("fit")
    assert (outcome.code, gpmigrate.status().calls["total"]) == (2, 0)
    assert "no attribute 'prize'" in outcome.err
    toy.path.write_text(toy.path.read_text().replace(":prize", ":price"))
    assert cli("fit").code == 0


def test_a_table_file_is_hashed_and_may_not_change_during_a_run(cli):
    Toy("tariff", **ANNUITY, extra='[parameters]\ntable = "none"')
    Path("q.csv").write_text("1")
    assert cli("fit", "tariff/tariff.toml", "--set", "table=q.csv").code == 0
    Path("q.csv").write_text("2")
    outcome = cli("refine", "--budget", 300)
    assert outcome.code == 2
    assert "q.csv is missing or has changed" in outcome.err


def test_using_a_model_never_loads_the_calculator(cli, savings):
    savings.labelled(20).to_csv("policies.csv", index=False)
    Path("legacy.py").write_text("raise RuntimeError")
    for command in ("predict policies.csv --out out.csv", "explain", "status", "certify --portfolio policies.csv"):
        assert cli(*command.split()).code == 0
    Path("gpmigrate-run/ledger.sqlite").unlink()
    assert cli("predict", "policies.csv", "--out", "out.csv").code == 0
