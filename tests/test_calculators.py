"""A calculator's faults are named, cost no stored answer, and never reach the model."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import ANNUITY, Toy, worst_excess

import gpmigrate
from gpmigrate.calculators.chunks import Pace
from gpmigrate.calculators.kinds import load_calculator
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256

GOOD = 'good = pd.DataFrame({"worth": p.start + 2.0 * p.years})\n'
LATER = GOOD + 'if len(open("asked.csv").readlines()) < 20:\n    return good\n'


def stored():
    return len(Run(Path("gpmigrate-run")).ledger.answers().levels)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('raise KeyError("table 7")', "raised KeyError: 'table 7' (legacy.py, line"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("return good * np.inf", "no finite number for worth"),
        ('return good.assign(worth="n/a")', "no finite number for worth"),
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
    kept, asked, before = stored(), len(toy.asked()), gpmigrate.status()
    assert (kept, before.rejected) == (10, 0)

    toy.rewrite(GOOD + "return good")
    assert cli("fit").code == 0
    calls = gpmigrate.status().calls
    assert len(toy.asked()) - asked == stored() - kept + calls["rechecks"] - before.calls["rechecks"]
    assert calls["total"] == len(toy.asked())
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


REJECTING = {
    "nan": GOOD + "return good.mask(p.start + p.years > 38)",
    "raising": GOOD + "assert (p.start + p.years <= 38).all(), 'too old'\nreturn good",
}


@pytest.mark.parametrize("how", REJECTING)
def test_rejected_policies_are_found_worded_as_a_constraint_and_prevent_a_certificate(cli, how):
    toy = Toy(".", **ANNUITY | {"body": REJECTING[how]})
    assert "likely missing: start + years <= 38." in cli("fit").err
    assert cli("refine", "--budget", 5_000).code == 1
    certificate, everything = gpmigrate.certify(), pd.DataFrame(toy.tariff.domain.native(toy.tariff.domain.enumerate()))
    too_old = everything.start + everything.years > 38
    assert (certificate.verdict, certificate.failed, certificate.rejected) == ("failed", 0, too_old.sum())
    assert gpmigrate.status().calls["total"] == len(toy.asked())

    portfolio = gpmigrate.certify(everything, out="out.csv").portfolio
    assert (portfolio.read, portfolio.passed, portfolio.refused) == (len(everything), (~too_old).sum(), too_old.sum())
    assert (pd.read_csv("out.csv").reason.eq("the calculator rejects this policy") == too_old).all()

    asked = len(toy.asked())
    toy.path.write_text(toy.path.read_text().replace("<= 40", "<= 38"))
    assert cli("migrate", "--data", "gpmigrate-run", "--run", "new", "--budget", 100).code == 0
    assert len(toy.asked()) == asked + 3  # the rechecks


def test_rejections_are_lifted_once_the_calculator_is_mended():
    toy = Toy(".", **ANNUITY | {"body": REJECTING["nan"]})
    gpmigrate.fit()
    assert gpmigrate.certify().rejected
    toy.rewrite(GOOD + "return good")
    assert gpmigrate.certify().certified


def test_failed_calls_never_take_a_run_past_its_budget(cli):
    toy = Toy(".", **ANNUITY | {"body": REJECTING["raising"]})
    assert cli("migrate", "--budget", 150).code == 1
    assert len(toy.asked()) == 150


@pytest.mark.parametrize("change", ["good * 1.001", "good + np.random.default_rng().normal(size=good.shape)"])
def test_a_calculator_that_has_changed_is_noticed_before_more_is_bought(cli, change):
    toy = Toy(".", **ANNUITY | {"body": f"{GOOD}import os\nreturn {change} if os.path.exists('changed') else good"})
    paid = gpmigrate.fit().calls["total"]
    Path("changed").touch()
    for command in (["refine", "--budget", 5_000], ["certify"]):
        outcome = cli(*command)
        assert outcome.code == 3
        assert "not repeatable, or has changed" in outcome.err
    assert len(toy.asked()) == paid + 6
    assert "not repeatable" in cli("status").err
    Path("changed").unlink()
    assert cli("refine", "--budget", 5_000).code == 0


PROGRAM = """
import csv, os, sys, time
rows = list(csv.DictReader(sys.stdin))
with open("asked.csv", "a") as log:
    log.writelines(f"{list(row.values())}\\n" for row in rows)
turn = len(open("asked.csv").readlines())
worths = [int(row["start"]) + 0.125 * int(row["years"]) for row in rows]
"""
PLAIN = "print('worth', *worths, sep='\\n')"


def program(ending, options=""):
    toy = Toy(".", **ANNUITY).as_command(options)
    Path("legacy.py").write_text(PROGRAM + ending)
    return toy


def assert_true_answers():
    levels, outputs = Run(Path("gpmigrate-run")).ledger.answers()
    assert len(levels) > 100
    assert (outputs[:, 0] == levels[:, 1] + 0.125 * (levels[:, 2] + 2)).all()


@pytest.mark.parametrize(
    "ending",
    [
        PLAIN,
        "print('WORTH', *(str(w).replace('.', ',') for w in worths), sep='\\r\\n')",
        "lines = [';'.join([*r.values(), str(w)]) for r, w in zip(rows, worths)]\n"
        "print('LEGACY V1', 'kind;start;years;worth', *lines[::-1], sep='\\n')",
        "if 30 < turn < 60: sys.exit('busy')\n" + PLAIN,
    ],
)
def test_a_programs_habits_and_passing_failures_change_no_answer(ending):
    toy = program(ending)
    status = gpmigrate.fit(model="gp")
    assert (status.rejected, status.calls["total"]) == (0, len(toy.asked()))
    assert_true_answers()


@pytest.mark.parametrize("echo", ["", "start,"])
def test_a_policy_that_is_left_blank_costs_no_second_chunk(echo):
    line = "f\"{r['start']},{w}\"" if echo else "w"
    lines = f"('' if r['years'] == '2' else {line} for r, w in zip(rows, worths))"
    toy = program(f"print('{echo}worth', *{lines}, sep='\\n')")
    status, asked = gpmigrate.fit(model="gp"), toy.asked()
    assert status.rejected > 1
    assert len(asked) == len(set(asked))
    assert_true_answers()


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("sys.exit('no table for 7')", "exited with code 1: no table for 7"),
        ("time.sleep(600)", "ran into its timeout of 1 seconds"),
        ("worths = [w for r, w in zip(rows, worths) if r != bad]", "printed 0 rows for 1 policies"),
        ("worths = ['' if r == bad else w for r, w in zip(rows, worths)]", "gave no finite number for worth"),
        ("worths = ['ERROR' if r == bad else w for r, w in zip(rows, worths)]", "gave no finite number for worth"),
    ],
)
def test_a_failed_chunk_is_narrowed_down_to_the_policy_at_fault(ending, reason):
    program(
        f"bad = dict(kind='a', start='0', years='2')\nif bad in rows: {ending}\n{PLAIN}", "timeout = 1\nretries = 0"
    )
    status = gpmigrate.fit(model="gp")
    assert status.rejected == 1
    assert f"For kind a, start 0, years 2 it {reason}" in status.notices[0]
    assert_true_answers()


def test_a_program_that_always_fails_is_given_up_soon(cli):
    toy = program("sys.exit('licence expired')")
    outcome = cli("fit")
    assert (outcome.code, gpmigrate.status().rejected) == (3, 0)
    assert "licence expired" in outcome.err
    assert len(toy.asked()) < 40


def test_a_command_runs_without_a_shell_and_takes_parameters(cli):
    toy = program("open('arguments', 'w').write(sys.argv[1])\n" + PLAIN, "[parameters]\nnote = 'x'\nunused = 1")
    toy.path.write_text(toy.path.read_text().replace('"legacy.py"', '"legacy.py", "{note}"'))
    assert "never sees 'unused'" in cli("fit", "--set", "unused=2").err
    assert cli("fit", "--model", "gp", "--set", "note=$(touch run); *").code == 0
    assert Path("arguments").read_text() == "$(touch run); *"


@pytest.mark.parametrize(
    ("line", "message"),
    [('command = ["./missing"]', "no such program"), ('command = "a b"', "must list the program"), ("", "exactly one")],
)
def test_a_command_that_cannot_run_is_bad_input(cli, line, message):
    toy = Toy(".", **ANNUITY)
    toy.path.write_text(toy.path.read_text().replace('python = "legacy.py:price"', line))
    outcome = cli("fit")
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("start", "each", "least", "most"), [(0, 0.02, 45, 50), (0, 3.0, 1, 1), (5.0, 0.01, 900, 1_000)]
)
def test_a_chunk_is_a_second_of_work_or_twice_the_start_up(start, each, least, most):
    pace = Pace()
    for _ in range(9):
        pace.observe(pace.size, start + each * pace.size)
    assert least <= pace.size <= most


def of_kind(kind, most=40, fee=0):
    """Adds up start, twice the years and a fee, and rejects a policy whose start and years exceed `most`."""
    toy = Toy(".", **ANNUITY | {"body": f"{GOOD}return p.join((good + {fee}).mask(p.start + p.years > {most}))"})
    if kind == "workbook":
        return toy.as_workbook(worth=f"=IF(start+years>{most},NA(),start+2*years+{fee})")
    return toy.as_command() if kind == "command" else toy


@pytest.mark.parametrize("kind", ["python", "command", "workbook"])
class TestEveryLiveKind:
    def test_it_answers_in_order_rejects_single_policies_and_knows_its_file(self, kind):
        toy = of_kind(kind, most=38)
        levels = toy.tariff.domain.enumerate()[::-1]
        truth = toy.truth(pd.DataFrame(toy.tariff.domain.native(levels)))[["worth"]]
        with closing(load_calculator(toy.tariff)) as calculator:
            np.testing.assert_array_equal(calculator(levels), truth)
            name = "legacy.xlsx" if kind == "workbook" else "legacy.py"
            assert calculator.files[name] == file_sha256(Path(name))

    def test_its_rejections_are_worded_as_a_constraint(self, cli, kind):
        of_kind(kind, most=38)
        assert "likely missing: start + years <= 38." in cli("fit").err

    def test_its_certificate_does_not_outlast_an_edit(self, kind):
        of_kind(kind)
        assert gpmigrate.migrate(budget=2_000).certified
        of_kind(kind, fee=1)
        assert not gpmigrate.status().certified


def test_an_installed_calculator_is_the_same_from_another_folder_until_it_is_edited(monkeypatch):
    package = Path("site/installed").resolve()
    package.mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    (package / "__init__.py").touch()
    (package / "fees.py").write_text("FEE = 1")
    (package / "rates.py").write_text("from .fees import FEE\ndef price(p): return p.assign(worth=p.start + FEE)")
    text = '[calculator]\npython = "installed.rates:price"\n[inputs]\nstart = { min = 0, max = 9 }\n'
    for folder in (package, Path()):
        (folder / "tariff.toml").write_text(text + "[outputs]\nworth = { abs = 0.01 }")
    gpmigrate.fit(package / "tariff.toml", run="first")
    gpmigrate.fit(data="first")
    gpmigrate.certify()
    assert gpmigrate.status().certified
    assert not Run(Path("gpmigrate-run")).ledger.earlier_calculators()
    (package / "fees.py").write_text("FEE = 2")
    assert not gpmigrate.status().certified
