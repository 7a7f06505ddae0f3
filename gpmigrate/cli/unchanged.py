"""`gpmigrate unchanged`."""

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.places import DEFAULT_RUN


def unchanged(reason: o.Reason, run: o.RunOption = DEFAULT_RUN, as_json: o.AsJson = False) -> None:
    """Declare that an edit to the calculator has changed no answer."""
    o.finish_with_status(as_json, gpmigrate.unchanged(reason, run=run))
