"""A portfolio of several tariffs: routing, contract numbers, control totals, exceptions, and one verdict."""

import json
import re
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from toys import EXAMPLES

import gpmigrate
from gpmigrate import InputError
from gpmigrate.run import Run

PROJECT = {"project": "project.toml"}
TARIFFS = ("term", "endowment", "annuity")
DUPLICATE, DISCOUNTED = "000460", "000492"


@pytest.fixture(scope="module")
def _learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portfolio")
    shutil.copytree(EXAMPLES / "portfolio", folder, dirs_exist_ok=True)
    for name in TARIFFS:
        gpmigrate.fit(folder / f"{name}.toml", run=folder / "runs" / name)
        gpmigrate.refine(400, run=folder / "runs" / name)
    return folder


@pytest.fixture
def rows(_learned, tmp_path):
    """The example's contracts without the duplicate, as text. They are saved as in.csv."""
    shutil.copytree(_learned, tmp_path, dirs_exist_ok=True)
    return saved(read("portfolio.csv").drop_duplicates(ignore_index=True))


def read(path):
    return pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)


def saved(rows, path="in.csv"):
    rows.to_csv(path, sep=";", index=False)
    return rows


def edit(path, old, new=""):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def without_totals():
    edit("project.toml", 'totals = "totals.csv"')


def counts(found):
    return found.read, found.passed, found.failed, found.refused, found.accepted


def amounts(cells):
    return pd.to_numeric(cells.str.replace(".", "").str.replace(",", "."))


def page(**options):
    return re.sub(r"\s+", " ", re.sub("<[^>]+>", " ", gpmigrate.report("r.html", **options).read_text("utf-8")))


def test_each_contract_is_priced_by_its_own_tariff_and_keeps_its_place(rows, monkeypatch):
    monkeypatch.setattr("gpmigrate.portfolio.routing._CHUNK", 7)
    monkeypatch.setattr("gpmigrate.portfolio.part.BATCH_ROWS", 6)
    rows.loc[5, "Tarif"], rows.loc[6, "Tarif"] = "X9", ""
    saved(rows)
    written = gpmigrate.predict_file("in.csv", "out.csv", **PROJECT)
    out = read("out.csv")
    assert out[rows.columns].equals(rows)
    assert out.status[out.status != "ok"].to_dict() == {
        5: "no tariff of the project claims Tarif 'X9'",
        6: "Tarif is empty",
    }
    assert (written.ok, written.refusals[0]["contracts"]) == (58, [rows.Vertrag[5]])
    ok = out[(out.status == "ok") & (out.Vertrag != DISCOUNTED)]
    for own, name in (("Beitrag", "premium_predicted"), ("Reserve", "reserve_predicted")):
        pd.testing.assert_series_equal(amounts(ok[own]), amounts(ok[name]), check_names=False, atol=0.021, rtol=1e-6)
    assert gpmigrate.predict(rows, **PROJECT).premium_predicted.equals(amounts(out.premium_predicted))


def test_a_duplicate_is_refused_in_every_row_and_upsets_the_control_totals(cli, rows):
    outcome = cli("certify", "--project", "project.toml", "--portfolio", "portfolio.csv")
    assert outcome.code == 1
    assert f"2 refused, first in row 12 (contract {DUPLICATE})" in outcome.out
    assert "Contracts of annuity: delivered 20, found 21" in outcome.out
    assert "Reserve of annuity: delivered 3,117,156.54, found 3,149,681.16" in outcome.out
    out = read("portfolio-reconciliation.csv")
    assert out.Vertrag[out.status == "refused"].tolist() == [DUPLICATE] * 2


def test_a_duplicate_is_found_across_tariffs_and_spellings_and_no_exception_excuses_it(rows):
    rows.loc[0, "Vertrag"], rows.loc[1, "Vertrag"], rows.loc[2, "Vertrag"] = "", " 492", DUPLICATE
    found = gpmigrate.certify(rows, **PROJECT)
    assert (found.certified, counts(found)) == (False, (60, 55, 0, 5, 0))
    assert found.refusals[0]["reason"] == "has no contract number in Vertrag"


def test_an_accepted_contract_is_counted_apart_and_never_as_passed(cli, rows):
    with Path("exceptions.csv").open("a") as file:
        file.write("406;Under review\n999;Surrendered\n")  # the first is within tolerance, and has lost its zeros
    found = gpmigrate.certify("in.csv", out="out.csv", **PROJECT)
    assert (found.certified, counts(found)) == (True, (60, 58, 0, 0, 2))
    assert "58 of the 60 contracts" in found.statement
    assert "The other 2 were accepted as exceptions" in found.statement
    assert found.delivery.unused_exceptions == ["999"]
    assert found.exceptions[1].errors["premium"] == pytest.approx(27.13, abs=0.011)
    out = read("out.csv").set_index("Vertrag")
    assert out.reason[out.status == "accepted"].to_dict() == {
        "000406": "Under review (within tolerance)",
        DISCOUNTED: "Staff discount of 3% that was entered by hand (out of tolerance: premium_predicted is too high)",
    }
    assert gpmigrate.verify(**PROJECT).certified
    assert "accepted as exceptions" in cli("status", "--run", "runs/endowment").out
    assert (
        "apart from its accepted exceptions (2)"
        in cli("predict", "in.csv", "--out", "p.csv", "--project", "project.toml").out
    )


def test_only_an_exception_keeps_a_contracts_own_value_from_counting_against_the_domain(rows):
    assert gpmigrate.refine(7_000, run="runs/endowment").certified
    edit("project.toml", 'exceptions = "exceptions.csv"')
    assert counts(gpmigrate.certify("in.csv", **PROJECT)) == (60, 59, 1, 0, 0)
    assert not gpmigrate.status("runs/endowment").certified
    assert gpmigrate.certify("in.csv", exceptions="exceptions.csv", **PROJECT).certified
    status = gpmigrate.status("runs/endowment")
    assert status.certified
    assert "accepted as exceptions" in status.certificate.declarations[0]
    assert not gpmigrate.certify("in.csv", **PROJECT).certified
    assert not gpmigrate.status(**PROJECT).certified


def test_a_contract_that_no_tariff_claims_prevents_a_pass_unless_it_is_accepted(rows):
    without_totals()
    rows.loc[0, "Tarif"] = "X9"
    found = gpmigrate.certify(rows, **PROJECT)
    assert (found.certified, counts(found)) == (False, (60, 58, 0, 1, 1))
    assert [tariff.state for tariff in found.tariffs] == ["certified"] * 3
    assert not gpmigrate.verify(**PROJECT).certified
    listed = pd.DataFrame({"contract": [406, 492], "reason": "Priced by hand"})
    found = gpmigrate.certify(rows, exceptions=listed, out="out.parquet", **PROJECT)
    assert (found.certified, counts(found)) == (True, (60, 58, 0, 0, 2))
    assert pd.read_parquet("out.parquet").reason[0] == "Priced by hand (no tariff of the project claims Tarif 'X9')"


def test_a_file_of_nothing_but_exceptions_is_not_certified(rows):
    without_totals()
    only = rows[rows.Vertrag == DISCOUNTED]
    assert "None has passed" in gpmigrate.certify(only, **PROJECT).statement
    assert not gpmigrate.certify(only, run="runs/endowment", exceptions="exceptions.csv").certified
    assert not gpmigrate.compare(portfolio=only, **PROJECT).certified


@pytest.mark.parametrize(
    ("totals", "differing"),
    [
        ("Tarif;Anzahl\nTotal;60\nk15;20\nTerm;20", []),
        ("tariff,premium\nendowment,37520.46\n,51126.64", []),
        ("Tarif;Beitrag\nendowment;37.520,47", ["Beitrag of endowment: delivered 37,520.47, found 37,520.46"]),
        ("Contracts\n1.060", ["Contracts of the whole file: delivered 1,060, found 60"]),
        ("Tarif;Contracts\nU20;3", ["Contracts of U20: delivered 3, found 0"]),
    ],
)
def test_control_totals_go_by_tariff_code_or_whole_file_and_to_the_cent(rows, totals, differing):
    Path("totals.csv").write_text(totals)
    found = gpmigrate.certify("in.csv", **PROJECT)
    assert [control.statement for control in found.delivery.controls if not control.agrees] == differing
    assert found.certified == gpmigrate.status(**PROJECT).certified == (not differing)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("exceptions.csv", "Vertrag;Reason\n000492; ", "no reason for the contract 000492"),
        ("exceptions.csv", "Vertrag;Reason\n000492;a\n492;b", "lists the contract 492 twice"),
        ("exceptions.csv", "Vertrag\n000492", "needs the columns Vertrag and reason"),
        ("exceptions.csv", "Vertrag,Reason\n000492,a, and b", "Row 1 of exceptions.csv does not have"),
        ("totals.csv", "Tarif;Beitraege\nterm;1", "no column of in.csv. Did you mean 'Beitrag'"),
        ("totals.csv", "Tarif;Contracts\nterm;many", "Contracts is not a number"),
        ("totals.csv", "Tarif;Contracts\nterm;", "holds no total"),
        ("totals.csv", "Contracts\n1\n2", "Add a column Tarif"),
        ("project.toml", ("contract_column", "contracts_column"), "Did you mean 'contract_column'"),
        ("project.toml", ('"Tarif"', '"Tarife"'), "no column 'Tarife' for the tariff. Did you mean 'Tarif'"),
        ("project.toml", ('"Tarif"', '"Beginn"'), "No tariff claims any contract"),
        ("project.toml", ('"K15"', '"r15"'), "both term and endowment claim 'r15'"),
        ("project.toml", ("runs/annuity", "runs/term"), "term and annuity name the same run"),
        ("project.toml", ("runs/annuity", "annuity"), "there is no run in annuity"),
        ("project.toml", ("[tariffs]", '[tariffs]\ntotals = "t.csv"'), "Move it to the top"),
        ("project.toml", ("valuation_date = 2026-12-31", ""), "--valuation-date"),
    ],
)
def test_bad_input_is_named_before_any_run_is_touched(cli, rows, file, text, message):
    edit(file, *text) if isinstance(text, tuple) else Path(file).write_text(text)
    outcome = cli("certify", "--project", "project.toml", "--portfolio", "in.csv")
    assert outcome.code == 2
    assert message in outcome.err
    assert not list(Path().glob("runs/*/attempts.json"))


def test_the_reconciliation_never_takes_the_place_of_the_exceptions(rows):
    with pytest.raises(InputError, match="is the input file"):
        gpmigrate.certify("in.csv", out="exceptions.csv", **PROJECT)


def test_the_verdict_is_on_the_file_that_was_checked_last_and_a_repeat_issues_nothing(rows):
    for name, passes in [("in.csv", True), ("portfolio.csv", False), ("in.csv", True), ("in.csv", True)]:
        assert gpmigrate.certify(name, **PROJECT).certified == passes
        (verdict,) = gpmigrate.status(**PROJECT).verdicts
        assert (verdict.file.name, verdict.certified) == (name, passes)
    assert len(gpmigrate.status("runs/term").attempts) == 3


def refit():
    Path("runs/term/model.json").unlink()
    gpmigrate.refine(600, run="runs/term")


def start_anew():
    shutil.rmtree("runs/term")
    gpmigrate.fit("term.toml", run="runs/term", budget=60)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (refit, "term: A refit has made its certificate stale"),
        (start_anew, "term: Its contracts have not been checked"),
        (lambda: gpmigrate.withdraw(1, "a wrong extract", run="runs/annuity"), "annuity: Withdrawn: a wrong extract"),
        (lambda: edit("project.toml", ', "R15G"'), "their codes have changed"),
    ],
)
def test_the_verdict_falls_with_any_certificate_that_it_rests_on(cli, rows, change, words):
    assert gpmigrate.certify("in.csv", **PROJECT).certified
    change()
    assert words in cli("status", "--project", "project.toml").out
    assert cli("verify", "--project", "project.toml").code == 1
    assert "The verdict of this report: Not certified" in page(**PROJECT)


def test_an_edited_certificate_is_not_verified_and_its_figures_are_not_reported(rows):
    gpmigrate.certify("in.csv", **PROJECT)
    edit("runs/endowment/certificates/001.json", '"accepted": 1', '"accepted": 0')
    assert gpmigrate.verify(**PROJECT).faults == ["endowment: certificates/001.json has changed."]
    assert "Not verified" in (text := page(**PROJECT))
    assert "Control totals" not in text
    Path("runs/endowment/seal.json").unlink()
    with Run.lock(Path("runs/endowment")):
        pass
    assert "misstates how many contracts have passed" in gpmigrate.verify(**PROJECT).faults[0]


def test_one_budget_covers_all_tariffs_and_buys_nothing_unless_it_pays_for_all(rows):
    without_totals()
    bare = rows.drop(columns=["Beitrag", "Reserve"])

    def calls():
        return sum(gpmigrate.status(f"runs/{name}").calls["total"] for name in TARIFFS)

    before = calls()
    with pytest.raises(gpmigrate.BudgetError, match="at least 60 calls"):
        gpmigrate.certify(bare, budget=50, **PROJECT)
    assert calls() == before
    assert gpmigrate.certify(bare, budget=80, **PROJECT).certified
    assert 60 <= calls() - before <= 80


def test_all_batch_calculators_get_their_contracts_on_the_same_night(rows):
    without_totals()
    for name in ("term", "endowment"):
        edit(f"{name}.toml", f'python = "legacy.py:{name}"', "batch = true")
        shutil.move(f"runs/{name}", name)
        gpmigrate.fit(f"{name}.toml", data=name, run=f"runs/{name}", model="rf")
    with pytest.raises(gpmigrate.WaitingError, match=r"term: Waiting for .* endowment: Waiting for"):
        gpmigrate.certify(rows.drop(columns="Beitrag"), **PROJECT)
    assert all(len(gpmigrate.ask(run=f"runs/{name}")) >= 20 for name in ("term", "endowment"))
    assert not gpmigrate.status(**PROJECT).certified


def test_compare_gives_one_verdict_which_a_slip_in_one_tariff_spoils(cli, rows, monkeypatch):
    assert gpmigrate.certify("in.csv", **PROJECT).certified
    monkeypatch.chdir("runs")  # the project's paths start at its own folder
    arguments = "compare", "--project", "../project.toml", "--portfolio", "../in.csv", "--json"
    outcome = cli(*arguments)
    found = json.loads(outcome.out)
    assert (outcome.code, found["failed"], found["accepted"]) == (1, 7, 1)
    assert [tariff["state"] for tariff in found["tariffs"]] == ["failed", "certified", "certified"]
    assert "5.00 too low" in found["tariffs"][0]["comparison"]["differences"][0]["statement"]
    assert not gpmigrate.verify(project="../project.toml").certified
    edit("../new_system.py", "else 13", "else 18")
    assert cli(*arguments).code == 0
    assert gpmigrate.verify(project="../project.toml").certified
    edit("../new_system.py", "else 18", "else 19")
    assert "The new calculator has changed" in gpmigrate.status(project="../project.toml").verdicts[1].statement


def test_a_file_of_results_is_compared_for_all_tariffs(rows):
    without_totals()
    right, rows.loc[1, "Beitrag"] = rows.Beitrag[1], "970,90"
    saved(rows, "results.csv")
    found = gpmigrate.compare("results.csv", out="out.csv", **PROJECT)
    assert (found.certified, found.unchecked) == (False, 20)  # a confirmed difference spares the other calls
    assert found.statement.startswith("term: 1 of the")
    assert not Path("out.csv").exists()
    rows.loc[1, "Beitrag"] = right
    saved(rows, "results.csv")
    found = gpmigrate.compare("results.csv", out="out.csv", **PROJECT)
    assert (found.certified, counts(found)) == (True, (60, 59, 0, 0, 1))
    assert read("out.csv").status.value_counts().to_dict() == {"passed": 59, "accepted": 1}


def test_next_years_portfolio_needs_only_its_valuation_date(cli, rows):
    annuities = saved(rows[rows.Tarif == "L12"])
    options = "--portfolio", "in.csv", "--run", "runs/annuity", "--json"
    found = json.loads(cli("certify", *options, "--valuation-date", "31.12.2026").out)
    assert (found["verdict"], found["portfolio"]["valuation_date"]) == ("certified", "2026-12-31")
    assert "Valuation date 2026-12-31" in page(run="runs/annuity")
    for day, passed in (("2026-12-31", True), ("2027-12-31", False)):
        outcome = cli("predict", "in.csv", "--out", "p.csv", "--run", "runs/annuity", "--valuation-date", day)
        assert ("This very file has passed" in outcome.out) == passed
    assert (amounts(read("p.csv").reserve_predicted) < amounts(annuities.Reserve).to_numpy()).all()
    later = gpmigrate.certify(rows, valuation_date="2027-12-31", **PROJECT)
    assert (later.valuation_dates, later.failed) == ([date(2027, 12, 31)], 20)
    gpmigrate.fit("annuity.toml", data="in.csv", valuation_date="2026-12-31", run="other", model="rf")
    assert len(Run(Path("other")).ledger.answers().levels) == 20


def test_one_run_refuses_a_file_of_several_tariffs_and_recognises_contract_numbers(rows):
    with pytest.raises(InputError, match=r"The column Tarif of in\.csv names several tariffs"):
        gpmigrate.certify("in.csv", run="runs/term")
    own = rows[rows.Tarif == "R15"].rename(columns={"Vertrag": "Policy No."})
    six = pd.concat([own, *[own[:1]] * 5])
    found = gpmigrate.certify(six, run="runs/term").portfolio
    assert (found.refused, found.refusals[0]["contracts"]) == (6, [own["Policy No."].iloc[0]])
    assert gpmigrate.certify(six, run="runs/term", contract_column="none").certified
    assert (gpmigrate.predict(six, run="runs/term").status == "ok").all()
    assert (gpmigrate.predict(six, run="runs/term", contract_column="policy no.").status != "ok").sum() == 6


def test_one_run_names_the_contract_that_fails_and_checks_its_totals(cli, rows):
    saved(rows[rows.Tarif == "K15"])
    options = "certify", "--portfolio", "in.csv", "--run", "runs/endowment"
    assert f"worst: contract {DISCOUNTED}," in cli(*options).out
    assert f"Contract {DISCOUNTED}:" in page(run="runs/endowment")
    options += "--exceptions", "exceptions.csv", "--totals", "totals.csv"
    assert "has 3 rows of totals" in cli(*options).err
    for count, code in ((21, 1), (20, 0)):
        Path("totals.csv").write_text(f"contracts;premium\n{count};37.520,46")
        assert cli(*options).code == code


def test_the_order_of_day_and_month_is_learned_from_the_whole_file(rows):
    rows = rows[(rows.Tarif != "K15") | (rows.Geburtsdatum.str[:2] <= "12")]
    for column in ("Geburtsdatum", "Beginn"):
        rows = rows.assign(**{column: rows[column].str.replace(".", "/")})
    assert (gpmigrate.predict(rows, **PROJECT).status == "ok").all()


@pytest.mark.parametrize(("separator", "mark"), [(";", ","), (";", "."), (",", "."), ("|", ",")])
def test_a_reconciliation_keeps_the_files_separator_and_decimal_mark(rows, separator, mark):
    own = rows[rows.Tarif == "R15"].assign(Summe=lambda r: amounts(r.Summe), Beitrag=lambda r: amounts(r.Beitrag))
    own.to_csv("in.csv", sep=separator, decimal=mark, index=False)
    assert gpmigrate.certify("in.csv", run="runs/term", out="out.csv").certified
    out = pd.read_csv("out.csv", sep=separator, decimal=mark)
    assert out.Beitrag.tolist() == out.premium_true.tolist() == own.Beitrag.tolist()


def test_the_reconciliation_of_a_packed_file_is_named_after_its_content(cli, rows):
    saved(rows, "in.csv.gz")
    assert cli("certify", "--project", "project.toml", "--portfolio", "in.csv.gz").code == 0
    assert read("in-reconciliation.csv")[rows.columns].equals(rows)


def test_the_workbook_has_amounts_as_numbers_and_a_sheet_of_totals(rows):
    rows.loc[1, "Summe"] = "unknown"
    saved(rows)
    gpmigrate.certify("in.csv", out="out.xlsx", **PROJECT)
    contracts, totals = (list(sheet.values) for sheet in openpyxl.load_workbook("out.xlsx"))
    assert contracts[1][:7] == ("000406", "K15", "27.12.1968", "01.12.2016", 23, 37_000, 1_613.59)
    assert (contracts[2][5], contracts[2][-1]) == ("unknown", "sum_insured is not a number")
    assert totals[0][0] == "Not certified"
    assert ("All", 60, 58, 0, 1, 1, "failed") in [row[:7] for row in totals]
    assert ("endowment", "premium", 19, 0, pytest.approx(37_520.46 - 877.30)) in [row[:5] for row in totals]


def test_the_report_has_what_a_sign_off_needs_and_users_text_stays_text(rows):
    edit("exceptions.csv", "Staff", "<b>Staff")
    without_totals()
    rows.loc[1, "Beitrag"], rows.loc[2, "Reserve"] = "970,90", "126.600,00"
    gpmigrate.certify(rows, **PROJECT)
    text = page(**PROJECT)
    fingerprint = Run(Path("runs/term")).ledger.sources.present().sha256
    assert all(words in text for words in ("Valuation date 2026-12-31", f"legacy.py:term fingerprint {fingerprint}"))
    assert re.search(r"Result 000413 annuity reserve 126,600.00 [\d,.]+ 97.\d\d failed 000411 term", text)
    assert "&lt;b&gt;Staff discount" in text
    assert "Not certified. Role Name Date Signature Prepared by" in text


def test_a_project_is_reconciled_reported_and_verified_without_torch(rows):
    script = """if True:
        import sys, gpmigrate
        assert gpmigrate.certify("in.csv", out="out.xlsx", project="project.toml").certified
        gpmigrate.predict_file("in.csv", "out.csv", project="project.toml")
        gpmigrate.report("r.html", project="project.toml")
        print("torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
