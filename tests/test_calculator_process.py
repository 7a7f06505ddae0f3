"""A calculator's process: what it keeps to itself, which files it consists of, and that it never outlives a command."""

import hashlib
import json
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
import pytest
from toys import ANNUITY, Toy, eventually

import gpmigrate
from gpmigrate.calculators.base import ChunkError
from gpmigrate.calculators.kinds import Request, answer, ready, warm_up
from gpmigrate.errors import InputError
from gpmigrate.workers import open_workers

GOOD = 'return pd.DataFrame({"worth": p.start + 2.0 * p.years})'
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


@pytest.fixture
def workers():
    with open_workers() as opened:
        yield opened


def toy_with(body, options="", folder="."):
    toy = Toy(folder, **ANNUITY | {"body": body})
    toy.path.write_text(toy.path.read_text().replace("[inputs]", f"{options}\n[inputs]"))
    return toy


def request(toy, session="one"):
    return Request(session, toy.tariff, toy.tariff.domain.enumerate()[:2])


def hashes(*names):
    return {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in names}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def noted_processes():
    return [int(path.suffix[1:]) for path in Path().glob("pid.*")]


def test_two_tariffs_in_one_process_each_have_their_own_modules():
    for fee in (1000, 2000):
        toy = toy_with("import rates\n" + GOOD + " + rates.FEE", folder=f"t{fee}")
        (toy.folder / "rates.py").write_text(f"FEE = {fee}")
        gpmigrate.fit(toy.path, run=toy.folder / "run")
        policy = pd.DataFrame({"kind": ["a"], "start": [3], "years": [5]})
        assert gpmigrate.predict(policy, run=toy.folder / "run").worth_predicted[0] == pytest.approx(fee + 13)
    assert "rates" not in sys.modules


def test_bytecode_never_hides_an_edit(workers):
    toy, rates = toy_with("import rates\n" + GOOD + " + rates.FEE"), Path("rates.py")
    for fee in (1000, 2000):
        rates.write_text(f"FEE = {fee}")
        os.utime(rates, (1e9, 1e9))
        if fee == 1000:
            subprocess.run([sys.executable, "-m", "py_compile", rates], check=True)
        assert answer(request(toy, str(fee))).outputs[0, 0] == fee + 4


@pytest.mark.parametrize(("files", "ours"), [((), "import tariffs.commutation"), (("__init__.py",), "")])
def test_a_users_own_tariffs_folder_is_found(workers, files, ours):
    toy = toy_with(f"from tariffs.mortality import FEE\n{GOOD} + FEE")
    Path("tariffs").mkdir()
    Path("tariffs/mortality.py").write_text("FEE = 7\nFloats = None\n" + ours)
    for name in files:
        Path("tariffs", name).touch()
    reply = answer(request(toy))
    assert reply.outputs[0, 0] == 11
    assert "tariffs/mortality.py" in reply.files


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("os._exit(0)", "exited with code 0"),
        pytest.param("os.kill(os.getpid(), 11)", "was ended by SIGSEGV", marks=posix_only),
        pytest.param("os.fork() and os._exit(7); time.sleep(600)", "exited with code 7", marks=posix_only),
        ("time.sleep(600)", "ran into its timeout of 2 seconds"),
    ],
)
def test_a_process_that_ends_or_hangs_fails_its_chunk_and_is_replaced(workers, fault, reason):
    toy = toy_with(f"import os, time\nif os.path.exists('broken'): {fault}\n{GOOD}", "timeout = 2")
    Path("broken").touch()
    with pytest.raises(ChunkError, match=reason):
        answer(request(toy))
    Path("broken").unlink()
    assert answer(request(toy)).outputs[:, 0].tolist() == [4, 6]


def test_a_crash_on_one_policy_rejects_only_that_policy():
    toy_with(f"import os\nif ((p.kind == 'a') & (p.start + p.years == 2)).any(): os._exit(0)\n{GOOD}", "retries = 0")
    status = gpmigrate.fit()
    assert status.rejected == 1
    assert "For kind a, start 0, years 2 it exited with code 0" in status.notices[0]


def test_a_crash_while_loading_is_bad_input(cli):
    Toy(".", **ANNUITY)
    Path("legacy.py").write_text("import os; os._exit(0)")
    outcome = cli("fit")
    assert (outcome.code, gpmigrate.status().calls["total"]) == (2, 0)
    assert "it exited with code 0" in outcome.err


def test_nothing_that_a_calculator_prints_reaches_stdout():
    toy_with("import os, sys\nos.system('echo child'); os.write(1, b'native'); print(sys.stdin.read())\n" + GOOD)
    ended = subprocess.run([sys.executable, "-m", "gpmigrate", "fit", "--json"], capture_output=True, check=True)
    assert json.loads(ended.stdout)["calls"]["unanswered"] == 0
    assert b"child" in ended.stderr
    assert b"native" in ended.stderr


def test_one_process_serves_a_whole_command_and_ends_with_it():
    toy = toy_with(f"import os\nopen(f'pid.{{os.getpid()}}', 'w')\n{GOOD}")
    with open_workers() as workers:
        warm_up(workers, toy.tariff)
        for _ in range(3):
            answer(request(toy))
    (pid,) = noted_processes()
    assert not is_running(pid)


SLEEPER = "import os, time; open(f'pid.{os.getpid()}', 'w'); time.sleep(600)"
WITH_A_CHILD = f"import subprocess, sys\nsubprocess.Popen([sys.executable, '-c', {SLEEPER!r}])\n{SLEEPER}"


def hanging(kind, options=""):
    if kind == "python":
        return toy_with(WITH_A_CHILD, options)
    toy = Toy(".", **ANNUITY).as_command(options)
    Path("legacy.py").write_text(WITH_A_CHILD)
    return toy


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_timeout_kills_the_calculators_children_too(workers, kind):
    with pytest.raises(ChunkError, match="timeout"):
        answer(request(hanging(kind, "timeout = 3")))
    assert len(noted_processes()) == 2
    eventually(lambda: not any(map(is_running, noted_processes())))


@pytest.mark.parametrize(
    ("kind", "count", "stop"), [("python", 1, "terminate"), ("command", 1, "kill"), ("python", 2, "kill")]
)
def test_no_calculator_outlives_a_command_that_is_stopped(kind, count, stop):
    hanging(kind)
    command = subprocess.Popen([sys.executable, "-m", "gpmigrate", "fit", "--workers", str(count)])
    try:
        eventually(lambda: len(noted_processes()) == 2 * count)
    finally:
        getattr(command, stop)()
        command.wait()
    eventually(lambda: not any(map(is_running, noted_processes())))
    if stop == "terminate" and sys.platform != "win32":
        assert (command.returncode, gpmigrate.status().notices) == (128 + signal.SIGTERM, [])


READING = """
import json, sqlite3, subprocess, sys
from pathlib import Path
import helper
pd.read_csv("data/rates.csv")
sqlite3.connect("rates.db").execute("select * from fee")
Path("../elsewhere.txt").read_text()
Path("count").write_text(str(int(Path("count").read_text()) + 1))
subprocess.run([sys.executable, "step.py"])
Path("out.txt").read_text()
"""


def test_a_function_consists_of_what_it_imports_reads_and_runs_but_not_of_what_it_writes(workers, monkeypatch):
    toy = toy_with(READING + GOOD, 'files = ["listed.txt"]', "tariff")
    Path("elsewhere.txt").touch()
    monkeypatch.chdir(toy.folder)
    Path("data").mkdir()
    texts = {"helper.py": "", "data/rates.csv": "q\n1", "listed.txt": "a", "unused.txt": "b", "count": "0"}
    for name, text in (texts | {"step.py": "open('out.txt', 'a').write('x')"}).items():
        Path(name).write_text(text)
    with closing(sqlite3.connect("rates.db")) as database:
        database.execute("create table fee (amount)")
    assert ready(request(toy)).files == hashes("legacy.py", "listed.txt")
    for _ in range(2):
        reply = answer(request(toy))
        assert reply.files == hashes("legacy.py", "listed.txt", "helper.py", "data/rates.csv", "rates.db", "step.py")
        assert reply.written == {"asked.csv", "count", "out.txt"}


def test_a_files_hash_is_of_what_was_read(workers):
    toy = toy_with("import inspect; inspect.getsource(truth); open('fee').read()\n" + GOOD)
    Path("fee").write_text("1")
    loaded = ready(request(toy)).files
    Path("legacy.py").write_text(Path("legacy.py").read_text() + "\n# edited, but not loaded")
    assert answer(request(toy)).files == loaded | hashes("fee")
    Path("fee").write_text("2")
    assert answer(request(toy)).files == loaded | hashes("fee")


def test_a_program_consists_of_itself_and_the_files_that_it_is_given_but_not_of_its_log(workers):
    toy = Toy(".", **ANNUITY).as_command()
    toy.path.write_text(toy.path.read_text().replace('"legacy.py"', '"legacy.py", "--table=q.csv", "asked.csv"'))
    Path("asked.csv").touch()
    for table in "12":
        Path("q.csv").write_text(table)
        assert answer(request(toy)).files == hashes(Path(sys.executable).as_posix(), "legacy.py", "q.csv")


def test_a_script_that_is_edited_during_the_first_call_stays_part_of_the_program(workers):
    toy = toy_with(f"open('legacy.py', 'a').write('# edited')\n{GOOD}").as_command()
    first, second = (answer(request(toy)).files["legacy.py"] for _ in range(2))
    assert first != second


def test_a_listed_file_that_is_missing_is_named(workers):
    with pytest.raises(InputError, match=r"lists 'q\.csv'"):
        ready(request(toy_with(GOOD, 'files = ["q.csv"]')))


def test_a_pickled_tariff_holds_no_path_of_one_system():
    tariff = Toy(".", **ANNUITY).tariff
    assert b"pathlib" not in pickle.dumps(tariff)
    assert pickle.loads(pickle.dumps(tariff)).folder == tariff.folder
