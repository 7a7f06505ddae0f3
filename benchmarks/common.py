"""What the benchmark scripts share."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from gpmigrate.calculators.python import PythonCalculator

ROOT = Path(__file__).resolve().parents[1]
DAV_TABLES = {"k2204": "dav2008t.csv", "klv": "dav2008t.csv", "r1_08": "dav2004r.csv"}
# Run from a small process of its own: a child's peak memory starts at its parent's.
_MEASURE = """
import resource, subprocess, sys
try:
    code = subprocess.run(sys.argv[2:], timeout=float(sys.argv[1])).returncode
except subprocess.TimeoutExpired:
    code = 1
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code not in (0, 1, 4))
"""


def command(*arguments, cwd=None, seconds=86_400):
    """Runs gpmigrate, and stops it after so many `seconds`. Returns its seconds, peak memory in GB and output."""
    started, program = time.perf_counter(), [sys.executable, "-m", "gpmigrate", *map(str, arguments)]
    ended = subprocess.run(
        [sys.executable, "-c", _MEASURE, str(seconds), *program], capture_output=True, text=True, cwd=cwd, check=False
    )
    assert not ended.returncode, ended.stderr
    *printed, peak = ended.stdout.splitlines()
    return time.perf_counter() - started, int(peak) / 1e6, "\n".join(printed)


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--tables", type=Path, help="a folder with dav2008t.csv and dav2004r.csv")
    return arguments


def source_and_parameters(name, tables):
    """A built-in tariff, on the DAV tables if they are given, or else an example."""
    if name not in DAV_TABLES:
        return ROOT / "examples" / name / "tariff.toml", {}
    return name, {"table": str((tables / DAV_TABLES[name]).resolve())} if tables else {}


def test_policies(domain):
    """A small domain whole; else 200,000 fresh uniform policies and 20,000 on edges and corners."""
    if domain.count <= 200_000:
        return domain.enumerate()
    rng = np.random.default_rng(20_27)
    return np.vstack([domain.sample(200_000, rng), domain.edges(20_000, rng)])


def truth_of(tariff, levels):
    calculator = PythonCalculator(tariff)
    return np.vstack([calculator(levels[start : start + 50_000]) for start in range(0, len(levels), 50_000)])
