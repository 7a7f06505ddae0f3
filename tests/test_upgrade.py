"""An old run is read without a change, and upgraded by the first command that writes to it."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import gpmigrate
from gpmigrate.run import Run, database
from gpmigrate.run.upgrade import FORMAT

SAMPLED, RUN = Path(__file__).with_name("runs") / "format-2-certified/sampled", Path("run")


def edit(name, change):
    content = json.loads((RUN / name).read_text())
    change(content)
    (RUN / name).write_text(json.dumps(content))


def in_the_ledger(script):
    with closing(sqlite3.connect(RUN / "ledger.sqlite")) as db:
        db.executescript(script)


def copy(format_):
    """Format 1 had no seal, no evidence files, and one table in its ledger."""
    shutil.rmtree(RUN, ignore_errors=True)
    shutil.copytree(SAMPLED, ".", dirs_exist_ok=True)
    if format_ == 1:
        edit("run.json", lambda setup: setup.update(format=1))
        edit("certificates/001.json", lambda certificate: certificate["hashes"].pop("evidence"))
        in_the_ledger("DROP TABLE rejections; DROP TABLE rechecks")
        for name in ("seal.json", "certificates/001.parquet"):
            (RUN / name).unlink()


def contents(pattern="*"):
    return {path: path.is_file() and path.read_bytes() for path in RUN.rglob(pattern)}


def write():
    with Run.lock(RUN):
        pass


each_format = pytest.mark.parametrize("format_", [1, 2])


@each_format
def test_reading_changes_nothing_and_writing_leaves_the_model_and_its_certificate(format_):
    copy(format_)
    before, model = contents(), contents("model*")
    assert gpmigrate.verify(RUN).certified
    assert not gpmigrate.status(RUN).notices
    assert contents() == before
    assert gpmigrate.refine(9_000, run=RUN).certified
    assert (Run(RUN).setup.format, contents("model*")) == (FORMAT, model)
    assert gpmigrate.verify(RUN).certified


def test_a_run_that_was_opened_before_the_upgrade_writes_to_the_real_ledger():
    copy(2)
    early = Run(RUN)
    policy = early.ledger.answers().levels[:1]
    with Run.lock(RUN):
        early.ledger.reject(policy, ["refused"])
    assert Run(RUN).ledger.rejections().reasons == ["refused"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ledger.sqlite", lambda: in_the_ledger("UPDATE policies SET calls = 2 WHERE id = 1")),
        ("run.json", lambda: edit("run.json", lambda setup: setup.update(tune=1))),
        ("attempts.json", lambda: edit("attempts.json", lambda log: log.update(more=1))),
    ],
)
def test_an_upgrade_hides_no_change(name, change):
    copy(2)
    change()
    assert gpmigrate.verify(RUN).faults == [f"{name} has changed."]
    write()
    assert gpmigrate.verify(RUN).faults == [f"{name} has changed."]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text(path.read_text() + " ")])
def test_reading_an_older_run_mends_no_seal(damage):
    copy(2)
    damage(RUN / "seal.json")
    assert gpmigrate.verify(RUN).faults[0].startswith("seal.json")


@each_format
def test_an_upgrade_that_is_cut_off_at_any_rename_is_finished_by_the_next_command(format_, monkeypatch):
    def upgrade_until(renames):
        done, replace = count(), Path.replace

        def failing(path, target):
            if next(done) == renames:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                Run(RUN)._upgrade.in_place()
            except KeyboardInterrupt:
                return False
        return True

    for renames in count():
        copy(format_)
        if upgrade_until(renames):
            break
        assert (Run(RUN).broken_seal(), Run(RUN).ledger.answered()) == ([], 5_042)
        write()
        assert (Run(RUN).broken_seal(), Run(RUN).ledger.answered()) == ([], 5_042)
        assert (Run(RUN).setup.format, list(RUN.glob(".upgr*"))) == (FORMAT, [])
    assert renames >= 5


def test_a_new_column_of_the_ledger_gets_its_default(monkeypatch):
    copy(2)
    monkeypatch.setattr(database, "_SCHEMA", database._SCHEMA.replace("purpose TEXT", "new DEFAULT 7, purpose TEXT"))
    write()
    with closing(sqlite3.connect(RUN / "ledger.sqlite")) as db:
        assert db.execute("SELECT DISTINCT new FROM policies").fetchall() == [(7,)]


def test_a_model_is_served_in_spite_of_a_damaged_ledger_which_others_name(cli):
    copy(2)
    (RUN / "ledger.sqlite").write_text("torn" * 100)
    assert cli("predict", "predictions.csv", "--out", "out.csv", "--run", RUN).code == 0
    for command in (["status"], ["refine", "--budget", 9_000]):
        outcome = cli(*command, "--run", RUN)
        assert (outcome.code, str(RUN / "ledger.sqlite") in outcome.err) == (2, True)


def test_a_portfolio_certificate_without_evidence_is_issued_anew():
    copy(2)
    rows = gpmigrate.predict("predictions.csv", run=RUN).iloc[:5, :6]
    first = gpmigrate.certify(rows, run=RUN)
    edit("run.json", lambda setup: setup.update(format=1))
    edit(first.file, lambda certificate: certificate["hashes"].pop("evidence"))
    for name in ("seal.json", first.file.replace("json", "parquet")):
        (RUN / name).unlink()
    assert "repeat `gpmigrate certify --portfolio FILE --run run`" in gpmigrate.verify(RUN).faults[0]
    assert gpmigrate.certify(rows, run=RUN).file != first.file
    assert gpmigrate.verify(RUN).verified
