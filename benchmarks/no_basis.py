"""What the search for a basis costs on tariffs that have none: `migrate` with that family, and without it."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import command

TARIFF = """
[calculator]
python = "calculator.py:price"
[inputs]
age = { min = 18, max = 65 }
term = { min = 5, max = 35 }
sex = { values = ["m", "f"] }
amount = { min = 10000, max = 500000, step = 1000 }
[outputs]
premium = { abs = 0.02, rel = 1e-6, round = 0.01 }
"""
CALCULATOR = """
import numpy as np

FACTORS = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))

def price(p):
    men = np.where(p.sex == "m", 1.3, 1)
    return (p.amount * ({rate}) + 30).round(2).to_frame("premium")
"""
RATES = {
    "rating factors": "men * 0.01 * FACTORS[p.age] / FACTORS[3 * p.term]",
    "a loan": "0.04 / (1 - 1.04**-p.term) * (1 + 0.003 * np.maximum(p.age - 40, 0))",
    "a wave": "0.01 * (2 + np.sin(p.age / 7) * np.cos(p.term / 5))",
    "an average hazard": "men * 0.001 * (1.08 ** (p.age + p.term) - 1.08**p.age) / p.term",
    "a rate book": "(1 + men * 0.03 * 1.09 ** (p.age + p.term / 2) * (1 + np.sin(p.age * p.term) / 30)).round(2) / 1e3",
}


def seconds(rate, seed, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tariff.toml").write_text(TARIFF, "utf-8")
        Path(folder, "calculator.py").write_text(CALCULATOR.format(rate=rate), "utf-8")
        return command("migrate", "--budget", 10_000, "--seed", seed, *options, cwd=folder)[0]


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0])
    seeds = arguments.parse_args().seeds
    for name, rate in RATES.items():
        pairs = [(seconds(rate, seed), seconds(rate, seed, "--hp", "families=ratio,gp")) for seed in seeds]
        whole, without = np.array(pairs).T
        shares = 1 - without / whole
        print(f"{name}: {np.median(whole):.1f} s, of which {np.median(shares):.0%} and at most {shares.max():.0%}")


if __name__ == "__main__":
    main()
