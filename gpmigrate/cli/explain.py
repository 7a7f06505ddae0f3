"""`gpmigrate explain`."""

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli.status import standing_lines, standing_of
from gpmigrate.places import DEFAULT_RUN


def explain(run: o.RunOption = DEFAULT_RUN, device: o.Device = "auto", as_json: o.AsJson = False) -> None:
    """Write the tariff down: its basis, its formulas, and what else the model has learned."""
    status, found = standing_of(run), gpmigrate.explain(run, device=device)
    result = {"outputs": found, "basis": found.basis, "formulas": found.formulas, "notation": found.notation}
    o.finish(as_json, result | {"certified": status.certified}, [*str(found).split("\n"), *standing_lines(status)])
