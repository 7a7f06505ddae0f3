"""What the benchmark scripts share."""

import argparse
from pathlib import Path

import numpy as np

from gpmigrate.calculators.python import PythonCalculator

ROOT = Path(__file__).resolve().parents[1]
DAV_TABLES = {"k2204": "dav2008t.csv", "klv": "dav2008t.csv", "r1_08": "dav2004r.csv"}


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
