"""Compares spreadsheet engines: first on formulas with known results, then in policies a second.

The known results follow from Excel's documented rules, such as its 15 digits. They were not taken from Excel.
An engine that is not installed is skipped: pip install formualizer ironcalc formulas, and LibreOffice with python3-uno.
"""

import argparse
import importlib.util
import json
import runpy
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import xlsxwriter

from gpmigrate.tariff import load_tariff

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "workbook"
RUNNING = ExitStack()
DATA = [[1, 10, "a"], [2, 20, "B"], [4, 40, "c"], [12, 120, "01"]]  # in C1:E4, and F1 is empty
KNOWN = {
    "ROUND(2.675,2)": 2.68,
    "ROUND(1.005,2)": 1.01,
    "ROUND(-2.5,0)": -3,
    "ROUND(1234.5,-1)": 1230,
    "ROUNDUP(0.1*3,1)": 0.3,
    "ROUNDDOWN(4.35*100,0)": 435,
    "TRUNC(4.35,2)": 4.35,
    "INT(-1.5)": -2,
    "MOD(-3,2)": 1,
    "CEILING(1.12,0.05)": 1.15,
    "FLOOR(0.3,0.1)": 0.3,
    "MROUND(1.3,0.2)": 1.4,
    "-2^2": 4,
    "2^3^2": 64,
    "IF(0.1+0.2=0.3,1,0)": 1,
    'IF("a"="A",1,0)': 1,
    "IF(E4=1,1,0)": 0,
    'IF(E4="1",1,0)': 0,
    "IF(E1>5,1,0)": 1,
    "IF(F1=0,1,0)": 1,
    'IF(F1="",1,0)': 1,
    "E4+1": 2,
    "SUM(C1:E4)": 209,
    "VLOOKUP(3,C1:D4,2)": 20,
    "IFERROR(VLOOKUP(3,C1:D4,2,FALSE),-1)": -1,
    "IFERROR(VLOOKUP(0,C1:D4,2),-1)": -1,
    "IFERROR(MATCH(1,E1:E4,0),-1)": -1,
    "HLOOKUP(10,C1:D4,3,FALSE)": 40,
    "LOOKUP(5,C1:C4,D1:D4)": 40,
    'INDEX(D1:D4,MATCH("b",E1:E4,0))': 20,
    "INDEX(D1:D4,2.9)": 20,
    "SUM(INDEX(D1:D4,2):INDEX(D1:D4,3))": 60,
    "SUM(OFFSET(D1,1,0,2,1))": 60,
    'INDIRECT("D"&C2)': 20,
    'INDIRECT("rate")': 20,
    "half*4": 2,
    "VLOOKUP(4,IF(C2=2,C1:D4,C1:D2),2,FALSE)": 40,
    'SUMPRODUCT(ROW(INDIRECT("1:"&C2)))': 3,
    "G3": 80,
    "SUMPRODUCT((C1:C4>1)*D1:D4)": 180,
    "SUMPRODUCT(D1:D2,2^-C1:C2)": 10,
    'SUMIF(C1:C4,">="&C3,D1:D4)': 160,
    'SUMIFS(D1:D4,C1:C4,">1",C1:C4,"<12")': 60,
    "CHOOSE(C2,5,6,7)": 6,
    "PRODUCT(C1:C4)": 96,
    "PV(0.25,2,-25)": 36,
    "NPV(0.25,D1:D2)": 20.8,
    'DATEDIF(DATE(1980,2,29),DATE(2021,2,28),"Y")': 40,
    "YEAR(EDATE(DATE(2020,11,30),3))": 2021,
    "YEARFRAC(DATE(2020,1,1),DATE(2020,7,1))": 0.5,
    "IF(ISERROR(1/0),1,0)": 1,
    'LEN(1/4&"")': 4,
}


def formualizer(path):
    import formualizer

    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False
    config = formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
    book = formualizer.Workbook.from_path(str(path), config=config)

    def compute(inputs, rows):
        for row, value in inputs.items():
            book.set_value("Calculator", row, 2, value)
        book.evaluate_all()
        return [book.get_value("Calculator", row, 2) for row in rows]

    return compute


def ironcalc(path):
    import ironcalc

    book = ironcalc.load_from_xlsx(str(path), "en", "UTC")

    def compute(inputs, rows):
        for row, value in inputs.items():
            (book.update_cell_with_text if isinstance(value, str) else book.update_cell_with_number)(0, row, 2, value)
        book.evaluate()
        return [book.get_cell_value(0, row, 2) for row in rows]

    return compute


def formulas(path):
    import formulas

    book = formulas.ExcelModel().loads(str(path)).finish()
    cell = f"'[{path.name}]CALCULATOR'!B{{}}".format

    def compute(inputs, rows):
        found = book.calculate({cell(row): value for row, value in inputs.items()}, list(map(cell, rows)))
        return [found[cell(row)].value[0, 0] for row in rows]

    return compute


def libreoffice(path):
    command = ["/usr/bin/python3", Path(__file__).with_name("workbook_engines_uno.py"), path]
    bridge = RUNNING.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    bridge.stdout.readline()

    def compute(inputs, rows):
        print(json.dumps([list(inputs.values()), rows]), file=bridge.stdin, flush=True)
        return json.loads(bridge.stdout.readline())

    return compute


def cpu_seconds():
    return sum(sum(one.cpu_times()[:2]) for one in (psutil.Process(), *psutil.Process().children(recursive=True)))


def wrong_results(engine, folder):
    with xlsxwriter.Workbook(path := folder / "known.xlsx") as book:
        sheet = book.add_worksheet("Calculator")
        for row, cells in enumerate(DATA):
            sheet.write_row(row, 2, cells)
        sheet.write_array_formula("G1:G4", "{=D1:D4*2}", None, "")
        book.define_name("rate", "=Calculator!$D$2")
        book.define_name("half", "=0.5")
        for row, formula in enumerate(KNOWN):
            sheet.write_formula(row, 1, formula, None, "")
    compute, found = engine(path), []
    for row in range(1, len(KNOWN) + 1):
        try:
            found += compute({}, [row])
        except Exception as error:
            found.append(error)
    return [
        f"{formula} gives {result!r}, not {known}"
        for (formula, known), result in zip(KNOWN.items(), found, strict=True)
        if not (isinstance(result, int | float) and abs(result - known) <= 1e-12)
    ]


def speed(engine, folder, seconds):
    example, domain = runpy.run_path(str(EXAMPLE / "make_workbook.py")), load_tariff(EXAMPLE / "tariff.toml").domain
    example["write"](path := folder / "Rechner.xlsx")
    policies = [domain.record(levels) for levels in domain.sample(20_000, np.random.default_rng(0))]
    compute, answers = engine(path), []
    began, cpu = time.monotonic(), cpu_seconds()
    while len(answers) < len(policies) and time.monotonic() < began + seconds:
        answers.append(compute(dict(enumerate(policies[len(answers)].values(), 1)), (11, 12)))
    wall, cpu = time.monotonic() - began, cpu_seconds() - cpu
    error = np.abs(np.array(answers) - [example["by_summation"](**policy) for policy in policies[: len(answers)]]).max()
    count = len(answers)
    return f"{count / wall:,.0f} policies a second ({count / cpu:,.0f} a CPU second), worst error {error:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each engine's speed")
    parser.add_argument("--engines", default="formualizer,ironcalc,formulas,libreoffice")
    options = parser.parse_args()
    for name in options.engines.split(","):
        engine = globals()[name]
        if not (shutil.which("soffice") if engine is libreoffice else importlib.util.find_spec(name)):
            print(f"{name}: not installed")
            continue
        with tempfile.TemporaryDirectory() as folder:
            with RUNNING:
                wrong = wrong_results(engine, Path(folder))
            print(f"{name}: {len(KNOWN) - len(wrong)} of {len(KNOWN)} known results", *wrong, sep="\n  ")
            with RUNNING:
                print(f"  {speed(engine, Path(folder), options.seconds)}")


if __name__ == "__main__":
    main()
