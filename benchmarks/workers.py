"""Times `certify` against a calculator that waits 20 ms for each policy: one worker, eight, and eight on Dask."""

import shutil
import tempfile
from pathlib import Path

from common import command
from distributed import LocalCluster

import gpmigrate
from gpmigrate.run import Run
from gpmigrate.tariff import load_tariff

WAITING = """
import os, time
from tariffs.calculators import k2204

def price(policies, **parameters):
    time.sleep(0.02 * len(policies) * os.path.exists("wait"))
    return k2204(policies, **parameters)
"""


def timed(folder, name, *options):
    run = shutil.copytree(folder / "fitted", folder / name)
    seconds, ledger = command("certify", "--run", run, *options)[0], Run(run).ledger
    print(f"{name}: {seconds:.1f} s, {ledger.answered():,} answers with hash {ledger.sha256()[:12]}", flush=True)
    return seconds


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "waiting.py").write_text(WAITING)
        text = load_tariff("k2204").text.replace("tariffs.calculators:k2204", "waiting.py:price")
        (folder / "tariff.toml").write_text(text, encoding="utf-8")
        gpmigrate.fit(folder / "tariff.toml", run=folder / "fitted")
        (folder / "wait").touch()
        local = timed(folder, "eight", "--workers", "8")
        with LocalCluster(n_workers=8, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as dask:
            spread = timed(folder, "dask", "--scheduler", dask.scheduler_address)
        one = timed(folder, "one")
        print(f"eight workers: {one / local:.1f} times as fast; on Dask: {one / spread:.1f} times")


if __name__ == "__main__":
    main()
