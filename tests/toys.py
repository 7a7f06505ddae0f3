"""Small invented tariffs whose calculators log every policy that they are asked for."""

import json
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxwriter

import gpmigrate
from gpmigrate.tariff import load_tariff

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

_CALCULATOR = """
import numpy as np
import pandas as pd

TABLE = np.cumprod(1 - np.random.default_rng(5).uniform(0.01, 0.03, 200))
SUMS = np.cumsum(TABLE[::-1])[::-1]


def truth(p):
{body}


def price(p, **parameters):
    p.to_csv("asked.csv", mode="a", header=False, index=False)
    return truth(p)


if __name__ == "__main__":
    import sys

    price(pd.read_csv(sys.stdin)).to_csv(sys.stdout, index=False)
"""

ANNUITY = {
    "inputs": 'kind = { values = ["a", "b"] }\nstart = { min = 0, max = 24 }\nyears = { min = 2, max = 25 }',
    "outputs": "worth = { abs = 2e-7, rel = 1e-6 }",
    "constraints": ["start + years <= 40"],
    "body": """
        worth = (SUMS[p.start] - SUMS[p.start + p.years]) / TABLE[p.start] + 0.1 * (p.kind == "b")
        return pd.DataFrame({"worth": worth})
    """,
}

SAVINGS = {
    "inputs": """
        sex = { values = ["male", "female"], aliases = { M = "male", W = "female" }, column = "Geschlecht" }
        age = { min = 18, max = 40 }
        term = { min = 5, max = 20 }
        amount = { min = 5000.0, max = 200000.0, step = 0.01 }
    """,
    "outputs": "premium = { abs = 0.02, rel = 1e-6, round = 0.01 }",
    "constraints": ["age + term <= 55"],
    "body": """
        rate = TABLE[p.age + p.term] / (SUMS[p.age] - SUMS[p.age + p.term])
        return pd.DataFrame({"premium": (p.amount * rate + 12).round(2)})
    """,
}


class Toy:
    def __init__(self, folder, inputs, outputs, body, constraints=(), extra=""):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(exist_ok=True)
        sections = f'[calculator]\npython = "legacy.py:price"\n[inputs]\n{inputs}\n[outputs]\n{outputs}\n{extra}'
        self.path.write_text(f"constraints = {list(constraints)}\n{sections}", encoding="utf-8")
        self.rewrite(body)

    @classmethod
    def at(cls, folder):
        toy = cls.__new__(cls)
        toy.folder = folder
        return toy

    @property
    def path(self):
        return self.folder / "tariff.toml"

    @property
    def tariff(self):
        return load_tariff(self.path)

    def rewrite(self, body):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (self.folder / "legacy.py").write_text(_CALCULATOR.format(body=body))

    def asked(self):
        log = self.folder / "asked.csv"
        return log.read_text().splitlines() if log.exists() else []

    def asked_once(self, run="gpmigrate-run"):
        """The policies asked for. Only the few, counted rechecks may repeat one."""
        asked, calls = self.asked(), gpmigrate.status(run).calls
        assert len(asked) == calls["total"]
        assert len(asked) - len(set(asked)) == calls["rechecks"] <= 10
        return list(dict.fromkeys(asked))

    def as_command(self, options=""):
        """The same calculator as a program."""
        program = json.dumps([sys.executable, "legacy.py"])
        self.path.write_text(
            self.path.read_text().replace('python = "legacy.py:price"', f"command = {program}\n{options}")
        )
        return self

    def as_workbook(self, **formulas):
        """A workbook with these formulas for the outputs, saved with one policy and its true outputs."""
        policy = fresh_policies(self.tariff, 1)
        [saved] = policy.assign(**self.truth(policy)).to_dict("records")
        with xlsxwriter.Workbook(self.folder / "legacy.xlsx") as book:
            sheet = book.add_worksheet()
            for row, (name, value) in enumerate(saved.items()):
                book.define_name(name, f"=Sheet1!$A${row + 1}")
                sheet.write(row, 0, *((formulas[name], None, value) if name in formulas else (value,)))
        self.path.write_text(self.path.read_text().replace('python = "legacy.py:price"', 'workbook = "legacy.xlsx"'))
        return self

    def as_batch(self):
        self.path.write_text(self.path.read_text().replace('python = "legacy.py:price"', "batch = true"))
        return self

    def truth(self, policies):
        namespace = {"__name__": "legacy"}
        exec((self.folder / "legacy.py").read_text(), namespace)
        return namespace["truth"](policies)

    def labelled(self, count, seed=1):
        policies = fresh_policies(self.tariff, count, seed)
        return pd.concat([policies, self.truth(policies)], axis=1)


def eventually(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def fresh_policies(tariff, count, seed=1):
    """Uniform draws, and a tenth of edges and corners."""
    rng, domain = np.random.default_rng(seed), tariff.domain
    return pd.DataFrame(
        domain.native(np.vstack([domain.sample(count - count // 10, rng), domain.edges(count // 10, rng)]))
    )


def worst_excess(labelled, run="gpmigrate-run"):
    """The largest error in tolerances, worked out without the package's own comparison."""
    model = gpmigrate.load(run)
    predicted = model.predict(labelled)
    assert (predicted.status == "ok").all()
    return max(
        (
            (predicted[f"{name}_predicted"] - labelled[name]).abs().round(12)
            / np.maximum(spec.abs, spec.rel * labelled[name].abs())
        ).max()
        for name, spec in model.tariff.outputs.items()
    )
