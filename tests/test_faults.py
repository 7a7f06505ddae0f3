"""Crashes, Ctrl-C and a full disk."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.run import Run

RUN = Path("gpmigrate-run")


def slow(toy, seconds):
    return toy | {"body": f"\n        import time; time.sleep({seconds} * len(p))" + toy["body"]}


def answers():
    return (
        Run(RUN).ledger.answered()
        if (RUN / "ledger.sqlite").exists() and (RUN / "ledger.sqlite").stat().st_size > 20_000
        else 0
    )


def test_killed_at_twenty_random_moments_it_resumes_within_budget_and_certifies():
    toy, rng = Toy(".", **slow(SAVINGS, 0.002)), np.random.default_rng(0)
    context = multiprocessing.get_context("forkserver")  # so that a start does not wait for torch
    context.set_forkserver_preload(
        ["gpmigrate.learning.loop", "gpmigrate.surrogates.auto.model", "gpmigrate.api.certify"]
    )
    steps = [(gpmigrate.fit, (), 6, 0.25), (gpmigrate.refine, (1_200,), 7, 0.8), (gpmigrate.certify, (), 7, 1.2)]
    for verb, arguments, kills, longest in steps:
        for _ in range(kills):
            before, asked = answers(), len(toy.asked())
            process = context.Process(target=verb, args=arguments)
            process.start()
            process.join(rng.uniform(0.1, 1) * longest)
            process.kill()
            process.join()
            assert process.exitcode in (-signal.SIGKILL, 0)
            assert 0 <= (len(toy.asked()) - asked) - (answers() - before) <= 505  # a second's chunk, and rechecks
        outcome = verb(*arguments)
        assert verb is gpmigrate.certify or len(toy.asked()) <= outcome.calls["total"] <= 1_200
    assert outcome.certified
    assert gpmigrate.verify().certified
    assert not list(RUN.rglob("*.part"))


def start(*arguments, **options):
    command = [sys.executable, "-m", "gpmigrate", *map(str, arguments)]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    )


@pytest.mark.parametrize(("workers", "how"), [(1, signal.SIGINT), (2, signal.SIGINT), (2, signal.SIGKILL)])
def test_a_signal_stops_the_command_and_its_workers(workers, how):
    toy = Toy(".", **slow(ANNUITY, 0.05))
    # A shell ignores SIGINT for a job in the background, and its children would inherit that.
    process = start("fit", "--workers", workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while len(toy.asked()) < 30 and process.poll() is None:
        time.sleep(0.05)
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    errors = process.communicate(timeout=60)[1]  # which ends only when every worker has closed its pipes
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert errors.strip().endswith("Repeat the command to go on.")
        assert "Traceback" not in errors
    assert bool(gpmigrate.status().notices) == (how == signal.SIGKILL)
    toy.rewrite(ANNUITY["body"])
    assert gpmigrate.fit().rounds


@pytest.mark.parametrize(("command", "most_bytes"), [("certify", 150_000), ("report --out r.html", 9_000)])
def test_a_full_disk_is_explained_and_damages_nothing(savings, command, most_bytes):
    Path("legacy.py").write_text(Path("legacy.py").read_text().replace("p.to_csv(", "dict(path="))
    process = start(*command.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes,) * 2))
    errors = process.communicate()[1]
    assert process.returncode == 2
    assert "free space" in errors
    assert "Traceback" not in errors
    assert not list(Path().rglob("*.part"))
    assert gpmigrate.certify().certified
    assert gpmigrate.verify().certified


def too_many_rows(path):
    pd.DataFrame({"kind": "a", "start": 1, "years": 2, "worth": np.ones(1_000_001)}).to_csv(path, index=False)


def too_many_cells(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("in.csv", too_many_rows, "over 1,000,000 rows"),
        ("in.csv", lambda path: path.write_text("x" * 5_000_000), "a line of over 4,000,000 bytes"),
        ("in.csv", lambda path: path.write_text("x," * 20_000), "over 16,384 columns"),
        ("in.xlsx", too_many_cells, "over 50,000,000 cells"),
    ],
)
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(name, write, message):
    Toy(".", **ANNUITY)
    write(Path(name))
    process = start("fit", "--data", name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31,) * 2))
    assert message in process.communicate()[1]
    assert process.returncode == 2


def test_a_log_that_the_calculator_never_closes_is_still_written():
    body = 'globals().setdefault("log", open("own.log", "a")).write("asked")\n' + "return p.assign(worth=1.0 * p.start)"
    Toy(".", **ANNUITY | {"body": body})
    subprocess.run([sys.executable, "-m", "gpmigrate", "fit"], check=True, capture_output=True)
    assert "asked" in Path("own.log").read_text()
