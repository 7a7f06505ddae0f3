"""Evidence names its calculator, and a certificate stands only while nothing known contradicts it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from toys import Toy, worst_excess

import gpmigrate
from gpmigrate.run import Run

RUN, RUNS = Path("gpmigrate-run"), Path(__file__).with_name("runs")
BODY = """
    import os
    fee = float(open("fee.txt").read()) + 500 * os.path.exists("changed")
    return pd.DataFrame({"premium": 100 + 3.0 * p.age + 7.0 * p.term + fee})
"""
SMALL = {
    "inputs": "age = { min = 20, max = 49 }\nterm = { min = 5, max = 19 }",
    "outputs": "premium = { abs = 0.02 }",
    "body": BODY,
}


def small(**changes):
    Path("fee.txt").write_text("24")
    return Toy(".", **SMALL | changes)


@pytest.fixture(scope="module")
def _certified_folder(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("small"), **SMALL)
    (toy.folder / "fee.txt").write_text("24")
    assert gpmigrate.migrate(toy.path, budget=1_000, run=toy.folder / RUN).certified
    return toy.folder


@pytest.fixture
def certified(_certified_folder, tmp_path):
    shutil.copytree(_certified_folder, tmp_path, dirs_exist_ok=True)
    return Toy.at(tmp_path)


@pytest.fixture
def verdicts(cli):
    """What the commands that only read say of the whole domain."""

    def asked():
        Path("one.csv").write_text("age,term\n30,10\n")
        commands = "status", "verify", "predict one.csv --out o.csv", "export --out m.onnx", "report --out r.html"
        said = {json.loads(cli(*command.split(), "--json").out)["certified"] for command in commands}
        return said | {"Certified: the whole domain" in Path("r.html").read_text(encoding="utf-8")}

    return asked


def comment():
    Path("legacy.py").write_text(Path("legacy.py").read_text() + "# reviewed\n")


@pytest.mark.parametrize(
    "edit",
    [lambda toy: toy.rewrite(BODY.replace("100 +", "5076 +")), lambda _: Path("fee.txt").write_text("5000")],
    ids=["source", "table"],
)
def test_an_edited_calculator_makes_the_certificate_stale_and_is_learned_anew(certified, verdicts, edit):
    first = gpmigrate.status().certificate
    assert (verdicts(), set(first.hashes["calculator_files"])) == ({True}, {"legacy.py", "fee.txt"})
    edit(certified)
    assert (verdicts(), gpmigrate.status().certificate_state) == ({False}, "stale")
    second = gpmigrate.migrate(budget=2_000).certificate
    assert second.certified
    assert second.hashes["calculator"] != first.hashes["calculator"]
    assert sum(source["answers"] for source in second.sources) == 450
    assert gpmigrate.predict(pd.DataFrame({"age": [30], "term": [10]})).premium_predicted[0] == pytest.approx(5_260)
    assert gpmigrate.status().calls["total"] == len(certified.asked())
    assert gpmigrate.verify().certified


def test_a_change_to_a_few_policies_is_learned_in_spite_of_the_old_answers(certified):
    certified.rewrite(BODY.replace("+ fee", "+ fee + 9 * (p.age > 47)"))
    assert gpmigrate.refine(2_000).certified
    assert worst_excess(certified.labelled(300)) <= 1


def test_old_answers_guide_a_sampled_run_until_they_are_contradicted(savings):
    comment()
    status = gpmigrate.refine(7_000)
    assert (status.certified, status.calls["learning"] < 1_000) == (True, True)
    assert status.certificate.checked < Run(RUN).ledger.answered()
    Path("legacy.py").write_text(Path("legacy.py").read_text().replace("+ 12", "+ 30"))
    assert gpmigrate.refine(15_000).certified
    assert worst_excess(savings.labelled(300)) <= 1


def test_restoring_the_calculator_restores_its_evidence(certified, verdicts):
    Path("fee.txt").write_text("25")
    assert gpmigrate.certify().failed == 450
    Path("fee.txt").write_text("24")
    calls = len(certified.asked())
    assert gpmigrate.certify().certified
    assert (len(certified.asked()), verdicts()) == (calls, {True})


def test_a_missing_table_is_a_change_but_a_missing_calculator_is_none(certified):
    Path("fee.txt").unlink()
    assert "fee.txt" in gpmigrate.status().reason
    Path("legacy.py").unlink()
    assert (gpmigrate.status().certified, gpmigrate.certify().certified) == (True, True)


def test_an_edit_during_a_command_ends_it():
    small()

    def edit(progress):
        if progress.done > 20:
            Path("fee.txt").write_text("5000")

    with pytest.raises(gpmigrate.CalculatorError, match=r"while it was being asked: fee\.txt"):
        gpmigrate.fit(on_progress=edit)
    assert Run(RUN).ledger.evidence().outputs.min() > 5_000
    assert gpmigrate.migrate(budget=2_000).certified


def test_a_harmless_edit_is_declared_rechecked_and_shown(cli, certified, verdicts):
    assert "nothing to declare" in cli("unchanged", "--reason", "no edit").err
    comment()
    calls = len(certified.asked())
    assert "gpmigrate unchanged" in gpmigrate.status().next_step
    assert cli("unchanged", "--reason", " ").code == 2
    assert "a comment was added" in cli("unchanged", "--reason", "a comment was added").out
    assert (len(certified.asked()), verdicts()) == (calls + 20, {True})
    assert "a comment was added (20 answers were rechecked)" in Path("r.html").read_text(encoding="utf-8")
    assert "a comment was added" in (RUN / gpmigrate.certify().file).read_text()
    assert gpmigrate.verify().certified


def test_a_harmful_edit_cannot_be_declared_harmless(cli, certified):
    Path("fee.txt").write_text("24.01")
    for _ in range(2):
        outcome = cli("unchanged", "--reason", "only a cent")
        assert (outcome.code, "has changed" in outcome.err) == (3, True)
    assert not gpmigrate.status().certified


def test_a_failed_recheck_suspends_the_certificate_until_the_answers_are_back(cli, certified, verdicts):
    Path("changed").touch()
    with pytest.raises(gpmigrate.CalculatorError, match="has changed"):
        gpmigrate.certify(pd.DataFrame({"age": [30], "term": [10]}))
    assert (verdicts(), cli("certify").code, cli("refine", "--budget", 2_000).code) == ({False}, 3, 3)
    Path("changed").unlink()
    assert (cli("certify").code, verdicts()) == (0, {True})


def test_another_runs_answers_count_only_after_a_recheck_of_the_same_calculator(cli, certified):
    calls = len(certified.asked())
    gpmigrate.fit(data=RUN, run="same")
    assert cli("certify", "--run", "same", "--budget", 0).code == 1
    assert (gpmigrate.certify(run="same").certified, len(certified.asked())) == (True, calls + 3)

    Path("changed").touch()
    assert cli("migrate", "--data", RUN, "--run", "service", "--budget", 1_000).code == 3
    assert gpmigrate.migrate(data="service", run="afresh", budget=1_000).certified
    assert worst_excess(certified.labelled(50), "afresh") <= 1

    Path("changed").unlink()
    Path("fee.txt").write_text("524")
    gpmigrate.fit(data=RUN, run="edited")
    assert gpmigrate.certify(run="edited").failed == 450
    assert gpmigrate.migrate(data=RUN, run="relearned", budget=1_000).certified
    assert worst_excess(certified.labelled(50), "relearned") <= 1


def test_labelled_rows_are_never_the_calculators_answers():
    toy = small()
    (rows := toy.labelled(100)).assign(premium=rows.premium - 500).to_csv("last_year.csv", index=False)
    gpmigrate.fit(data="last_year.csv")
    certificate = gpmigrate.certify(rows.drop(columns="premium"))
    assert (certificate.failed, certificate.portfolio.truth) == (100, {"premium": "calculator"})
    assert gpmigrate.refine(1_000).certified
    assert {source["kind"] for source in gpmigrate.status().certificate.sources} == {"calculator"}


def test_one_wrong_labelled_row_gives_way_and_the_others_go_on_guiding():
    rows = small(inputs=SMALL["inputs"].replace("49", "9999")).labelled(200).drop_duplicates(["age", "term"])
    rows.iloc[7, -1] += 90
    assert gpmigrate.migrate(data=rows, budget=8_000).certified
    assert len(Run(RUN).ledger.guides().levels) > 150


def test_a_portfolios_own_values_contradict_every_model_until_they_are_withdrawn(cli, certified, verdicts):
    Path("p.csv").write_text("age,term,premium\n30,10,330.00\n")
    assert cli("certify", "--portfolio", "p.csv").code == 1
    Path("p.csv").write_text("age,term,premium\n31,10,287.00\n")
    assert cli("certify", "--portfolio", "p.csv").code == 0
    calls = len(certified.asked())
    assert (verdicts(), cli("certify").code, cli("refine", "--budget", 2_000).code) == ({False}, 1, 1)
    assert len(certified.asked()) == calls
    assert [portfolio.state for portfolio in gpmigrate.status().portfolios] == ["failed", "certified"]

    Path("fee.txt").write_text("25")
    assert not gpmigrate.refine(2_000).certified
    assert "p.csv" in gpmigrate.status().certificate.statement
    assert cli("withdraw", 1, "--reason", "no portfolio").code == 2
    for portfolio in gpmigrate.status().portfolios:
        assert cli("withdraw", portfolio.number, "--reason", "last year's premiums").code == 0
    assert "last year's premiums" in gpmigrate.certify().declarations[0]
    assert (verdicts(), cli("status").out.count(": withdrawn.")) == ({True}, 2)


def test_a_portfolio_is_vouched_for_by_its_hash(cli, savings):
    def is_vouched(name):
        return json.loads(cli("predict", name, "--out", "o.csv", "--json").out)["file_certified"]

    savings.labelled(20).to_csv("p.csv", index=False)
    assert cli("certify", "--portfolio", "p.csv").code == 0
    Path("p.csv").rename("moved.csv")
    savings.labelled(20, seed=2).to_csv("p.csv", index=False)
    assert (is_vouched("moved.csv"), is_vouched("p.csv")) == (True, False)


def test_a_model_that_a_misread_constraint_has_moved_is_not_served_until_it_is_refitted(cli):
    shutil.copytree(RUNS / "format-1-misread", ".", dirs_exist_ok=True)
    Path("p.csv").write_text("age,term\n25,7\n")
    assert "counted 115 policies, and the tariff has 153" in gpmigrate.status("run").reason
    for command in ("predict p.csv --out o.csv", "certify", "export --out m.onnx", "report --out r.html"):
        outcome = cli(*command.split(), "--run", "run")
        assert (outcome.code, "misread a constraint" in outcome.err) == (2, True)
    assert not gpmigrate.verify("run").certified
    assert gpmigrate.refine(200, run="run").certificate.checked == 153
    assert gpmigrate.predict("p.csv", run="run").premium_predicted[0] == 232.75


def test_an_older_runs_calculator_is_rechecked_before_its_files_are_noted(cli):
    shutil.copytree(RUNS / "format-2-certified/sampled", ".", dirs_exist_ok=True)
    source = Path("legacy.py").read_text()
    Path("legacy.py").write_text(f"{source}\n_old = price\ndef price(p, **k): return _old(p, **k) + 1\n")
    assert (cli("certify", "--run", "run").code, gpmigrate.status("run").certified) == (3, False)
    Path("legacy.py").write_text(source)
    assert cli("certify", "--run", "run").code == 0
    comment()
    assert gpmigrate.status("run").certificate_state == "stale"


def night(toy, **options):
    policies = gpmigrate.ask(**options)
    gpmigrate.tell(rows := policies.join(toy.truth(policies)), **options)
    return rows


def test_a_wrongly_told_answer_is_corrected_and_both_values_stay(cli):
    toy = small(inputs="age = { min = 20, max = 29 }\nterm = { min = 5, max = 9 }").as_batch()
    cli("fit")
    right = (policies := gpmigrate.ask()).join(toy.truth(policies))
    gpmigrate.tell(right.assign(premium=right.premium.where(right.index > 0, 2.0)))
    gpmigrate.fit()
    right.to_csv("right.csv", index=False)
    assert "--correct" in cli("tell", "right.csv").err
    assert "1 corrected" in cli("tell", "right.csv", "--correct", "the file was cut short").out
    with closing(sqlite3.connect(RUN / "ledger.sqlite")) as db:
        kept = db.execute("SELECT outputs, name, reason FROM replaced JOIN sources ON id = successor").fetchall()
    assert kept == [("[2.0]", "right.csv", "the file was cut short")]
    certificate = gpmigrate.refine(200).certificate
    assert (certificate.certified, "the file was cut short" in certificate.declarations[0]) == (True, True)
    assert [(source["kind"], source["answers"]) for source in certificate.sources] == [("told", 49), ("told", 1)]

    wrong = right[:1].assign(premium=1.0)
    with pytest.raises(gpmigrate.CalculatorError):
        gpmigrate.tell(wrong)
    assert (gpmigrate.status().certified, len(night(toy)), gpmigrate.status().certified) == (False, 1, True)
    gpmigrate.tell(wrong, correct="so it says")
    assert (gpmigrate.status().certified, gpmigrate.certify().failed) == (False, 1)


def test_told_answers_of_another_run_are_rechecked_in_a_night(cli):
    toy = small(inputs="age = { min = 20, max = 29 }\nterm = { min = 5, max = 9 }").as_batch()
    cli("fit")
    night(toy)
    gpmigrate.fit(data=RUN, run="new")
    assert cli("certify", "--run", "new").code == 4
    assert len(night(toy, run="new")) == 3
    assert gpmigrate.certify(run="new").certified


def test_a_batch_that_is_out_is_not_forgotten(cli):
    toy = small().as_batch()
    cli("fit")
    policies = gpmigrate.ask()
    toy.path.write_text(toy.path.read_text().replace("[]", '["age + term <= 60"]'))
    outcome = cli("fit")
    assert (outcome.code, f"waiting for {len(policies):,} answers" in outcome.err) == (2, True)
    assert gpmigrate.tell(policies.join(toy.truth(policies))).new == len(policies)
    assert gpmigrate.fit(data=RUN, run="new").calls["labelled_rows"] == (policies.age + policies.term <= 60).sum()


@pytest.mark.parametrize("name", ["asked.csv", "asked.xlsx"])
def test_ask_overwrites_only_what_holds_no_untold_answer(cli, name):
    toy = small().as_batch()
    cli("fit")
    assert [cli("ask", "--out", name).code for _ in range(2)] == [0, 0]
    rows = (policies := gpmigrate.ask()).join(toy.truth(policies))
    for filled in (
        rows.rename(columns={"premium": "Beitrag"}),
        rows.assign(age=rows.age + 0.5),
        rows[["premium"]],
        rows,
    ):
        (filled.to_csv if name.endswith("csv") else filled.to_excel)(name, index=False)
        content = Path(name).read_bytes()
        assert (cli("ask", "--out", name).code, Path(name).read_bytes()) == (2, content)
    assert [cli("tell", name).code, cli("ask", "--out", name).code] == [0, 0]


def test_no_output_takes_the_place_of_a_runs_own_file(cli, certified):
    Path("p.csv").write_text("age,term\n30,10\n")
    for command in (
        f"predict p.csv --out {RUN}/certificates/001.parquet",
        f"certify --portfolio p.csv --out {RUN}/../{RUN}/certificates/009.parquet",
        f"export --out {RUN}/model-new.onnx",
        f"report --out {RUN}/certificates/001.html",
    ):
        assert "its own files" in cli(*command.split()).err
    assert (cli("export", "--out", RUN / "model.onnx").code, gpmigrate.verify().certified) == (0, True)


def test_export_takes_the_lock(cli, certified):
    with FileLock(RUN / ".lock"):
        assert "Another gpmigrate process" in cli("export", "--out", "m.onnx").err
    assert not Path("m.onnx").exists()


def test_the_ledger_is_opened_by_a_path_that_no_uri_could_spoil(certified, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")
    shutil.copytree(RUNS / "format-2-certified/sampled/run", "a #?%20 run")
    assert gpmigrate.status("a #?%20 run").calls["total"] > 5_000
