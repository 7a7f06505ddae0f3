"""Exports tariffs in every form, and compares the module, and the workbook in LibreOffice, with `predict`."""

import argparse
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from libreoffice import recalculated
from rough import rough

import gpmigrate
from gpmigrate.run import Run


def measured(name, budget, folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    if not (run := folder / "run").exists():
        gpmigrate.migrate(rough(int(name)).write(folder) if name.isdigit() else name, budget=budget, run=run)
    tariff, rng = Run(run).tariff, np.random.default_rng(20_27)
    levels = np.vstack([tariff.domain.sample(count, rng), tariff.domain.edges(count // 10, rng)])[-count:]
    policies, outputs = pd.DataFrame(tariff.domain.native(levels)), list(tariff.outputs)
    expected = gpmigrate.predict(policies, run=run)[[f"{output}_predicted" for output in outputs]].to_numpy()
    files = {ending: folder / f"tariff{ending}" for ending in (".py", ".xlsx", ".onnx")}
    for path in (*files.values(), folder / "tables"):
        gpmigrate.export(path, run=run)
    (in_workbook,) = recalculated((files[".xlsx"], policies.to_dict("records"), outputs))
    in_module = runpy.run_path(str(files[".py"]))["price"](policies).to_numpy()
    gaps = {"module": in_module - expected, "workbook": in_workbook - expected}
    sizes = [f"{ending} {path.stat().st_size / 1e3:,.0f} kB" for ending, path in files.items()]
    return ", ".join([*(f"{form} within {np.abs(gap).max():.1g}" for form, gap in gaps.items()), *sizes])


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("tariffs", nargs="*", default=["klv", "k2204", "r1_08", "12"], help="or seeds of rough.py")
    arguments.add_argument("--budget", type=int, default=10_000)
    arguments.add_argument("--policies", type=int, default=1_000)
    arguments.add_argument("--keep", type=Path, help="keep the runs and their exports here, and use them again")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.tariffs:
            try:
                found = measured(name, options.budget, (options.keep or Path(scratch)) / name, options.policies)
            except gpmigrate.InputError as refusal:
                found = refusal
            print(f"{name}: {found}", flush=True)


if __name__ == "__main__":
    main()
