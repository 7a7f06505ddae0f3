"""A new calculator against the old one."""

import json
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from toys import ANNUITY, SAVINGS, Toy, fresh_policies

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.tariff import load_tariff

RUNS = Path(__file__).with_name("runs")
FEW = 5_000  # policies to compare with the model


def edited(text, *changes):
    for old, new in changes:
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


def copy_of_klv(*changes):
    source = files("tariffs").joinpath("calculators.py").read_text()
    head, klv = source[: source.index("def k2204")], source[source.index("def klv") :]
    price = "\n\ndef price(policies):\n    return klv(policies, [33003, 33004], 0.0125)\n"
    Path("new.py").write_text(head + edited(klv, *changes) + price)
    return "new.py:price"


def copy_of_toy(*changes):
    Path("new").mkdir(exist_ok=True)
    Path("new/new.py").write_text(edited(Path("legacy.py").read_text(), *changes))
    return "new/new.py:truth"


@pytest.fixture(scope="module")
def fitted_klv(tmp_path_factory):
    run = tmp_path_factory.mktemp("klv") / "run"
    gpmigrate.fit("klv", run=run)
    return run


@pytest.fixture
def _klv(fitted_klv):
    shutil.copytree(fitted_klv, "gpmigrate-run")


def found_cheaply(new):
    before, found = gpmigrate.status().calls["total"], gpmigrate.compare(new, policies=60_000)
    assert gpmigrate.status().calls["total"] - before == found.calls <= 200
    assert (found.certified, found.state) == (False, "failed")
    assert all(difference.confirmed and difference.examples for difference in found.differences)
    return {difference.output: difference for difference in found.differences}, found


WRONG_Q = "period_rates(table)", "period_rates(table) * np.where(np.arange(101) == 50, [[1.1], [1]], 1)"
WRONG_LOADING = "0.025, 0.04]", "0.025, 0.045]"
LATE_WAIVER = "elapsed >= 60", "elapsed >= 61"


@pytest.mark.usefixtures("_klv")
class TestSlipsInKlv:
    def test_a_wrong_q_at_one_age(self):
        found, _ = found_cheaply(copy_of_klv(WRONG_Q))
        assert found["premium"].conditions == ["sex is male", "age <= 50", "age + term >= 52"]
        assert all("too high" in found[name].statement for name in ("premium", "instalment"))
        assert all("pass through age 50" in difference.statement for difference in found.values())

    def test_a_wrong_monthly_loading(self):
        found, _ = found_cheaply(copy_of_klv(WRONG_LOADING))
        assert list(found) == ["instalment"]
        assert found["instalment"].statement == f"only where frequency is 12: {100 * (1.045 / 1.04 - 1):.3g}% too high."
        least = {"sex": "male", "age": 18, "term": 5, "premium_term": 1, "elapsed": 0, "sum_insured": 5000}
        assert found["instalment"].examples[0].policy == least | {"frequency": 12}

    def test_a_waiver_that_starts_a_year_late(self):
        found, _ = found_cheaply(copy_of_klv(LATE_WAIVER))
        assert list(found) == ["surrender_value"]
        # Where age + elapsed is 60, this says that at most five years are left.
        assert {"age + elapsed is 60", "age + term <= 65"} <= {*found["surrender_value"].conditions}
        assert found["surrender_value"].statement.endswith("too low, by 25.00 to 250.00.")

    def test_two_slips_in_one_output_are_told_apart(self):
        _, found = found_cheaply(copy_of_klv(WRONG_Q, WRONG_LOADING))
        assert [d.conditions for d in found.differences if d.output == "instalment"] == [
            ["frequency is 12"],
            ["sex is male", "age <= 50", "age + term >= 52"],
        ]

    def test_a_correct_copy_is_certified(self):
        found = gpmigrate.compare(copy_of_klv(), policies=FEW)
        assert (found.certified, found.differences, found.certificate.sample.draws) == (True, [], 3_688)
        assert found.calls > 4_688
        assert gpmigrate.verify().certified
        assert not gpmigrate.status().certified


def test_truncation_in_place_of_rounding_in_klv(fitted_klv):
    Path("exact.toml").write_text(load_tariff("klv").text.replace("abs = 0.02, rel = 1e-6", "abs = 0.0"))
    gpmigrate.fit("exact.toml", data=fitted_klv)
    found, _ = found_cheaply(copy_of_klv((").round(2)", ").mul(100).apply(np.trunc).div(100)")))
    assert len(found) == 4
    for difference in found.values():
        assert "0.01 nearer to zero, as if it were truncated" in difference.statement


FEE = "+ 12)", "+ 12 + 3 * (p.amount >= 150_000))"


def test_a_certificate_is_made_once_and_is_stale_after_an_edit(savings, cli):
    assert gpmigrate.certify().sample.attempt == 1
    new = copy_of_toy()
    first = gpmigrate.compare(new, policies=FEW)
    assert first.certificate.sample.attempt == 2  # it may have been built from the model's evidence
    again = gpmigrate.compare(new, policies=FEW)
    assert (again.calls, again.certificate) == (0, first.certificate)
    assert gpmigrate.status().certified
    assert gpmigrate.verify().certified

    shutil.copytree("gpmigrate-run", "auditor/elsewhere/run")
    copy_of_toy(FEE)
    assert "stale. The new calculator has changed: new.py." in cli("status").out
    assert cli("verify").code == 1
    shown = cli("compare", new, "--policies", FEW)
    assert shown.code == 1
    assert "premium: only where amount >= 150000: 3.00 too high." in shown.out
    assert gpmigrate.verify().verified
    assert "only where amount &gt;= 150000" in gpmigrate.report("report.html").read_text(encoding="utf-8")

    copy_of_toy()
    assert json.loads(cli("compare", new, "--policies", FEW, "--json").out)["attempt"] == first.attempt
    shutil.rmtree("new")
    assert [c["state"] for c in gpmigrate.verify("auditor/elsewhere/run").certificates] == ["certified"] * 2


def test_verify_recomputes_the_certificate_from_the_kept_answers(savings):
    found = gpmigrate.compare(copy_of_toy(FEE), policies=FEW)
    run = Run(Path("gpmigrate-run"))
    assert "new:premium" in pq.read_schema(run.path / "certificates/001.parquet").names
    with Run.lock(run.path):
        run.write(found.certificate.file, found.certificate.model_copy(update={"failed": 0}))
    assert "misstates its counts" in gpmigrate.verify().faults[0]


def test_other_answers_from_the_same_files_need_a_new_draw(savings, monkeypatch):
    new = copy_of_toy(("+ 12)", "+ float(__import__('os').environ['FEE']))"))
    monkeypatch.setenv("FEE", "13")
    assert gpmigrate.compare(new, policies=FEW).differences[0].statement == "everywhere: 1.00 too high."
    monkeypatch.setenv("FEE", "12")
    assert gpmigrate.compare(new, policies=FEW).certificate.sample.attempt == 1
    monkeypatch.setenv("FEE", "12.01")
    assert gpmigrate.compare(new, policies=FEW).certificate.sample.attempt == 2


def test_a_budget_too_small_for_a_certificate_still_finds_differences(savings, cli):
    clean = cli("compare", copy_of_toy(), "--budget", 200, "--policies", FEW)
    assert clean.code == 1
    assert "No difference was confirmed. A certificate takes up to 4,689 new calls" in clean.out
    found = gpmigrate.compare(copy_of_toy(FEE), budget=5, policies=FEW)
    assert found.calls <= 5
    assert found.differences[0].conditions == ["amount >= 150000"]


def test_the_faults_of_a_rough_model_are_not_blamed_on_the_new_calculator():
    Toy(".", **SAVINGS)
    gpmigrate.fit(model="rf")
    found = gpmigrate.compare(copy_of_toy(("+ 12)", "+ 12 + (p.sex == 'male'))")), policies=FEW)
    assert [(d.statement, d.against) for d in found.differences] == [
        ("only where sex is male: 1.00 too high.", "old calculator")
    ]
    assert found.calls <= 200
    assert gpmigrate.compare(copy_of_toy(), policies=FEW).certified


def test_a_batch_calculator_takes_one_night_to_confirm_and_one_to_certify(cli):
    toy = Toy(".", **SAVINGS).as_batch()
    gpmigrate.fit(data=toy.labelled(600), hp={"families": "ratio"})

    def after_a_night(new):
        assert cli("compare", new, "--policies", FEW).code == 4
        policies = gpmigrate.ask()
        gpmigrate.tell(pd.concat([policies, toy.truth(policies)], axis=1))
        return len(policies), gpmigrate.compare(new, policies=FEW)

    asked, found = after_a_night(copy_of_toy(FEE))
    assert asked <= 200
    assert found.differences[0].conditions == ["amount >= 150000"]
    assert after_a_night(copy_of_toy())[1].certified


PROGRAM = """import csv, sys
print("worth", *(int(row["start"]) / int(row["years"]) for row in csv.DictReader(sys.stdin)), sep="\\n")
"""


def test_a_program_is_certified_on_the_whole_of_a_small_domain(cli):
    Toy(".", **ANNUITY | {"body": 'return pd.DataFrame({"worth": p.start / p.years})'})
    gpmigrate.fit(model="rf")
    Path("new").mkdir()
    Path("new/new.py").write_text(PROGRAM)
    shown = cli("compare", "--", sys.executable, "new/new.py")
    assert (shown.code, "Certified (exhaustive)" in shown.out) == (0, True)
    Path("new/new.toml").write_text(f"[calculator]\ncommand = {json.dumps([sys.executable, 'new.py'])}")
    assert gpmigrate.compare("new/new.toml").certified
    Path("new/new.py").write_text(f"{PROGRAM}# edited")
    assert [found.state for found in gpmigrate.status().comparisons] == ["stale", "stale"]


def test_a_file_of_results_is_certified_for_its_own_contracts(savings):
    results = savings.labelled(400)
    results.assign(premium=results.premium + (results.term == 7)).to_csv("results.csv", index=False)
    wrong = gpmigrate.compare("results.csv")
    assert [d.statement for d in wrong.differences] == ["only where term is 7: 1.00 too high."]
    assert wrong.calls < 50
    results.to_csv("results.csv", index=False)
    right = gpmigrate.compare("results.csv", out="reconciliation.csv")
    assert (right.certified, right.certificate.portfolio.truth) == (True, {"premium": "calculator"})
    assert (pd.read_csv("reconciliation.csv").status == "passed").sum() == 400
    assert (gpmigrate.verify().certified, gpmigrate.status().portfolios) == (True, [])
    pd.concat([results, results[:1].assign(premium=1.0)]).to_csv("results.csv", index=False)
    with pytest.raises(gpmigrate.InputError, match="two results"):
        gpmigrate.compare("results.csv")


def test_a_workbook_is_run_if_it_names_its_cells_and_read_if_not(savings):
    gpmigrate.export("tariff.xlsx")
    computed = gpmigrate.compare("tariff.xlsx", portfolio=savings.labelled(20))
    assert (computed.certified, computed.new.section) == (True, {"workbook": "tariff.xlsx"})
    savings.labelled(30).to_excel("results.xlsx", index=False)
    assert gpmigrate.compare("results.xlsx").certificate.checked == 30


def test_a_portfolios_own_values_cost_no_call(savings):
    contracts = savings.labelled(300)
    wrong = gpmigrate.compare(copy_of_toy(FEE), portfolio=contracts)
    assert (wrong.calls, wrong.certificate.failed) == (0, (contracts.amount >= 150_000).sum())
    assert gpmigrate.compare(copy_of_toy(), portfolio=contracts).certified
    assert gpmigrate.compare(copy_of_toy(), portfolio=fresh_policies(savings.tariff, 50, seed=2)).calls >= 50


def test_a_policy_without_a_result_is_a_difference(savings):
    found = gpmigrate.compare(copy_of_toy((".round(2)", ".round(2).where(p.age < 40)")), policies=FEW)
    assert [d.statement for d in found.differences] == ["only where age is 40: no result."]
    assert gpmigrate.verify().verified


def test_only_the_parameters_that_are_set_reach_the_new_calculator(savings):
    new, contracts = copy_of_toy(("def truth(p)", "def truth(p, fee)"), ("+ 12)", "+ fee)")), savings.labelled(20)
    with pytest.raises(gpmigrate.CalculatorError, match="pass one with --set"):
        gpmigrate.compare(new, portfolio=contracts)
    verdicts = [gpmigrate.compare(new, portfolio=contracts, parameters={"fee": fee}).certified for fee in (12, 13)]
    assert verdicts == [True, False]


def test_a_slow_calculator_gets_fewer_policies_and_says_so(savings, cli, monkeypatch):
    monkeypatch.setattr("gpmigrate.comparison.comparer.SECONDS", 0.0)
    shown, (found,) = cli("compare", copy_of_toy(FEE)).out, gpmigrate.status().comparisons
    assert 0 < found.compared <= 500
    assert f"on {found.compared} policies. It is too slow for all 300,000" in shown


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["absent.py:price"], 2, "There is no file 'absent.py'"),
        (["python3 new.py"], 2, "after --"),
        (["new/new.py:absent"], 2, "has no attribute 'absent'"),
        (["tariff.toml", "--policies", 0], 2, "number of policies"),
        (["new/new.py:truth"], 3, "age 40"),
    ],
)
def test_a_calculator_that_cannot_be_asked_costs_no_call(savings, cli, arguments, code, message):
    copy_of_toy(("    rate =", "    assert (p.age < 40).all()\n    rate ="))
    before, shown = savings.asked(), cli("compare", *arguments)
    assert (shown.code, message in shown.err, savings.asked()) == (code, True, before)


@pytest.mark.parametrize("folder", ["format-1", "format-2", "format-2-certified/sampled"])
def test_a_run_of_an_older_format_can_be_compared_with(folder):
    shutil.copytree(RUNS / folder, ".", dirs_exist_ok=True)
    shutil.copy("legacy.py", "new.py")
    Path("new.toml").write_text(Path("tariff.toml").read_text().replace("legacy.py", "new.py"))
    run = next(Path().glob("*run"))
    before = gpmigrate.status(run).certified, gpmigrate.verify(run).faults
    assert gpmigrate.compare("new.toml", run=run, policies=FEW).certified
    assert gpmigrate.status(run).comparisons[0].certified
    assert (gpmigrate.status(run).certified, gpmigrate.verify(run).faults) == before
