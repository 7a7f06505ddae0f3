"""One contract for local processes and for a Dask cluster."""

import os
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster
from toys import ANNUITY, Toy

import gpmigrate
from gpmigrate.run import Run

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
            os.kill(os.getpid(), signal.SIGKILL)"""
    toy = Toy(".", **ANNUITY | {"body": dying + ANNUITY["body"]})
    status = gpmigrate.fit(model="gp", run="spread", **where)
    assert Path("died").exists()
    assert (status.rejected, status.calls["total"] >= len(toy.asked())) == (0, True)
    gpmigrate.fit(model="gp", run="here")
    assert stored("spread") == stored("here")


def test_a_scheduler_that_is_gone_is_named(cli, savings, monkeypatch):
    monkeypatch.setattr("gpmigrate.workers._CONNECT_SECONDS", 0.3)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        address = empty.scheduler_address
        assert "has no workers" in cli("refine", "--budget", 900, "--scheduler", address).err
    assert "Cannot reach a Dask scheduler" in cli("refine", "--budget", 900, "--scheduler", address).err
    assert "0 workers cannot be used" in cli("certify", "--workers", 0).err
