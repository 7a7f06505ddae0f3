"""A plan as files that another system can load: each table as CSV, and everything else as JSON."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.csv

from gpmigrate.exporting.destination import INDEX
from gpmigrate.exporting.plan import Grid, Match, Names, Plan
from gpmigrate.exporting.syntax import Python
from gpmigrate.files.writing import for_spreadsheets
from gpmigrate.formula import Reference
from gpmigrate.run.folder import sha256

_MATCHES = {Match.LISTED: "equal", Match.FROM: "from", Match.NEAREST: "nearest"}


def _csv(grid: Grid) -> bytes:
    """One row for each cell."""
    keys = [(*row, *heading) for row in grid.labels for heading in grid.headings]
    columns = [*map(pa.array, zip(*keys, strict=True)), pa.array(grid.cells.ravel())]
    table = pa.table(columns, names=[*_key_names(grid), "value"])
    pyarrow.csv.write_csv(for_spreadsheets(table), file := pa.BufferOutputStream())
    return bytes(file.getvalue())


def _key_names(grid: Grid) -> list[str]:
    names = Names()
    names.new("value")
    return [names.new(axis.name) for axis in grid.axes]


def files_of(plan: Plan) -> dict[str, bytes]:
    """By name. The `INDEX` holds the SHA-256 of the others."""
    syntax, tariff = Python(plan), plan.tariff
    files = {f"{name.name}.csv": _csv(grid) for name, grid in plan.tables.items()}

    def step(name: Reference) -> dict[str, Any]:
        node, meaning = plan.steps[name]
        entry = {"name": syntax.reference(name), "formula": syntax.text(node), "by_year": name in plan.yearly}
        return entry | ({"meaning": meaning} if meaning else {})

    def table(name: Reference, grid: Grid) -> dict[str, Any]:
        keys = {key: _MATCHES[axis.match] for key, axis in zip(_key_names(grid), grid.axes, strict=True)}
        file = f"{name.name}.csv"
        return {"file": file, "sha256": sha256(files[file]), "meaning": grid.meaning, "keys": keys}

    inputs = zip(tariff.domain.names, plan.inputs, tariff.domain.inputs, strict=True)
    index = {
        "tariff": tariff.name,
        "model_sha256": plan.sha256,
        "in_words": [f"{label}: {text}" if label else text for label, text in plan.in_words],
        "parameters": {syntax.reference(name): vars(plan.steps[name].node)["value"] for name in plan.parameters},
        "tables": {syntax.reference(name): table(name, grid) for name, grid in plan.tables.items()},
        "inputs": {
            label: {"name": syntax.name(name)}
            | spec.model_dump(include={"min", "max", "step"}, exclude_none=True)
            | ({"values": spec.listed} if spec.listed else {})
            for label, name, spec in inputs
        },
        "constraints": [rule.text for rule in tariff.domain.constraints],
        "year": {"name": syntax.name(plan.year), "count": plan.years},
        "steps": list(map(step, plan.leading_to(plan.finals))),
        "outputs": {label: syntax.reference(result.final) for label, result in plan.results.items()},
    }
    return files | {INDEX: json.dumps(index, indent=2, ensure_ascii=False).encode() + b"\n"}
