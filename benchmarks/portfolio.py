"""Times a project's commands on a million contracts of 20 tariffs, in a German CSV file with dates and control totals.

The three tariffs of examples/portfolio are learned once, and their runs are copied to make up the number.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import ROOT, command, truth_of

import gpmigrate
from gpmigrate.tariff import load_tariff

KINDS = ("term", "endowment", "annuity")
HEADINGS = {"term": "Laufzeit", "sum_insured": "Summe", "premium": "Beitrag", "pension": "Rente", "reserve": "Reserve"}
GERMAN = {"sep": ";", "decimal": ",", "float_format": "%.2f", "index": False}
COMMANDS = (
    "certify --portfolio contracts.csv --out reconciliation.csv",
    "predict contracts.csv --out priced.csv",
    "status",
    "verify",
    "report --out report.html",
    "compare --portfolio contracts.csv --out compared.csv",
)


def contracts_of(tariff, count, rng):
    levels = tariff.domain.sample(count, rng)
    rows = pd.DataFrame(
        tariff.domain.native(levels) | dict(zip(tariff.outputs, truth_of(tariff, levels).T, strict=True))
    )
    year = pd.Series(2026 if tariff.name == "annuity" else rng.integers(2005, 2026, count), index=rows.index)
    day = pd.Series([f"{d:02}.{m:02}." for d in range(1, 29) for m in range(1, 13)]).sample(
        count, replace=True, random_state=rng
    )
    day = day.reset_index(drop=True)
    dates = {"Geburtsdatum": day + (year - rows.pop("age")).astype(str), "Beginn": day + year.astype(str)}
    return rows.assign(**dates).rename(columns=HEADINGS)


def set_up(folder, tariffs, contracts):
    shutil.copytree(ROOT / "examples/portfolio", folder, dirs_exist_ok=True)
    for kind in KINDS:
        gpmigrate.fit(folder / f"{kind}.toml", run=folder / kind)
        gpmigrate.refine(600, run=folder / kind)
    rng, parts, entries = np.random.default_rng(0), [], []
    for number in range(tariffs):
        kind, code = KINDS[number % len(KINDS)], f"T{number + 1}"
        shutil.copytree(folder / kind, folder / code)
        entries.append(f'{code} = {{ run = "{code}", new = "legacy.py:{kind}" }}')
        parts.append(contracts_of(load_tariff(folder / f"{kind}.toml"), contracts // tariffs, rng).assign(Tarif=code))
    rows = pd.concat(parts).sample(frac=1, random_state=0).astype({"Laufzeit": "Int64"})
    rows.insert(0, "Vertrag", [f"{number:09}" for number in range(1, len(rows) + 1)])
    rows.to_csv(folder / "contracts.csv", **GERMAN)
    sums = {"Contracts": ("Vertrag", "size"), "Beitrag": ("Beitrag", "sum"), "Reserve": ("Reserve", "sum")}
    rows.groupby("Tarif", as_index=False).agg(**sums).to_csv(folder / "totals.csv", **GERMAN)
    rows[:100][["Vertrag"]].assign(Reason="Under review").to_csv(folder / "exceptions.csv", **GERMAN)
    head = (folder / "project.toml").read_text("utf-8").partition("[tariffs]")[0]
    (folder / "project.toml").write_text("\n".join([head, "[tariffs]", *entries]), "utf-8")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tariffs", type=int, default=20)
    arguments.add_argument("--contracts", type=int, default=1_000_000)
    arguments.add_argument("--verbs", nargs="+", default=[words.split()[0] for words in COMMANDS])
    arguments.add_argument("--keep", type=Path, metavar="DIR", help="work in this folder, and leave it")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        set_up(folder, options.tariffs, options.contracts)
        for words in COMMANDS:
            if words.split()[0] in options.verbs:
                seconds, gigabytes, printed = command(*words.split(), "--project", "project.toml", cwd=folder)
                print(f"{words}: {seconds:.1f} s, {gigabytes:.2f} GB\n  {printed.splitlines()[0]}", flush=True)


if __name__ == "__main__":
    main()
