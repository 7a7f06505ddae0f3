"""One contract for local processes and for a Dask cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster
from toys import ANNUITY, Toy, eventually, worst_excess

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.workers import open_workers

LOGGING = 'import os\nopen(f"pid-{os.getpid()}", "w").close()\n'


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as started:
        yield started


@pytest.fixture(params=["local", "dask"])
def where(request):
    return (
        {"workers": 2}
        if request.param == "local"
        else {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    )


def stored(run):
    return [part.tolist() for part in Run(Path(run)).ledger.answers()]


def test_workers_give_the_same_answers_and_the_same_model(where):
    Toy(".", **ANNUITY | {"body": LOGGING + ANNUITY["body"].replace("\n        ", "\n")})
    gpmigrate.migrate(budget=220, run="spread", **where)
    assert len(list(Path().glob("pid-*"))) >= 2
    assert not Path(f"pid-{os.getpid()}").exists()
    gpmigrate.migrate(budget=220, run="here")
    assert stored("spread") == stored("here")
    assert Run(Path("spread")).require_model().sha256 == Run(Path("here")).require_model().sha256


def test_a_failed_chunk_is_narrowed_down_on_workers_too(where):
    body = 'assert not (p.start + p.years == 2).any()\nreturn pd.DataFrame({"worth": p.start + 2.0 * p.years})'
    toy = Toy(".", **ANNUITY | {"body": body})
    status = gpmigrate.fit(model="gp", **where)
    assert (status.rejected, status.calls["total"]) == (2, len(toy.asked()))


def test_portfolios_and_benchmarks_come_out_the_same(where, savings, monkeypatch):
    monkeypatch.setattr("gpmigrate.files.reading.BATCH_ROWS", 37)
    rows = savings.labelled(300)
    rows.loc[::50, "age"] = 1
    gpmigrate.predict_file(rows, "out.parquet", std=True, **where)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), gpmigrate.predict(rows, std=True), rtol=1e-6)
    portfolio = gpmigrate.certify(rows, **where).portfolio
    assert (portfolio.passed, portfolio.refused) == (294, 6)
    options = {"target": "premium", "models": "rf", "hp": {"trees": 5}, "folds": 2, "trials": 2}
    spread, here = (
        gpmigrate.benchmark(rows, out=out, **options, **how).results for out, how in (("a", where), ("b", {}))
    )
    assert [result.mse for result in spread] == pytest.approx([result.mse for result in here])


def test_losing_a_worker_loses_nothing(where):
    dying = """
        import os, signal
        if len(open("asked.csv").readlines()) > 60 and not os.path.exists("died"):
            open("died", "w")
            os.kill(os.getppid(), signal.SIGKILL)"""
    toy = Toy(".", **ANNUITY | {"body": dying + ANNUITY["body"]})
    status = gpmigrate.fit(model="gp", run="spread", **where)
    assert Path("died").exists()
    assert (status.rejected, status.calls["total"] >= len(toy.asked())) == (0, True)
    gpmigrate.fit(model="gp", run="here")
    assert stored("spread") == stored("here")


def test_a_cluster_takes_as_many_tasks_at_a_time_as_asked(cluster):
    for asked, expected in ((None, 2), (1, 1), (3, 3)):
        with open_workers(asked, cluster.scheduler_address) as workers:
            assert workers.count == expected


@pytest.mark.parametrize(("victim", "message"), [("worker", "has had no workers"), ("scheduler", "stopped answering")])
def test_a_cluster_that_dies_during_a_command_is_named_and_loses_no_answer(victim, message):
    stalling = 'import os, time\nwhile os.path.exists("stall") and len(open("asked.csv").readlines()) > 20:\n'
    toy = Toy(
        ".",
        **ANNUITY
        | {"body": stalling + '    open("stalled", "w"); time.sleep(0.1)\nreturn p.eval("worth = start")[["worth"]]'},
    )
    Path("stall").touch()
    dask, local = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--scheduler-file", "at.json"]
    local += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    impatient = "from gpmigrate import cli, cluster; cluster._PATIENCE_SECONDS = 6; cli.main()"
    processes = {
        "scheduler": subprocess.Popen([*dask, "scheduler", "--port", "0", *local]),
        "worker": subprocess.Popen([*dask, "worker", "--no-nanny", "--nthreads", "1", *local]),
    }
    try:
        eventually(lambda: Path("at.json").exists() and Path("at.json").stat().st_size)
        address = json.loads(Path("at.json").read_text())["address"]
        command = processes["command"] = subprocess.Popen(
            [sys.executable, "-c", impatient, "fit", "--scheduler", address], stderr=subprocess.PIPE, text=True
        )
        eventually(Path("stalled").exists)
        processes[victim].kill()
        errors = command.communicate(timeout=60)[1]
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
    assert command.returncode == 2
    assert message in errors
    assert "Traceback" not in errors
    assert len(stored("gpmigrate-run")[0]) == 10
    Path("stall").unlink()
    assert gpmigrate.fit().rejected == 0
    assert worst_excess(toy.labelled(50)) <= 1


def test_a_scheduler_that_is_gone_is_named(cli, savings, monkeypatch):
    monkeypatch.setattr("gpmigrate.cluster._CONNECT_SECONDS", 0.3)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        address = empty.scheduler_address
        assert "has no workers" in cli("refine", "--budget", 900, "--scheduler", address).err
    assert "Cannot reach a Dask scheduler" in cli("refine", "--budget", 900, "--scheduler", address).err
    assert "0 workers cannot be used" in cli("certify", "--workers", 0).err
