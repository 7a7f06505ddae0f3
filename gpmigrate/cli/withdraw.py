"""`gpmigrate withdraw`."""

from typing import Annotated

from typer import Argument

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.places import DEFAULT_RUN


def withdraw(
    certificate: Annotated[int, Argument(metavar="NUMBER", help="The number of the portfolio's certificate.")],
    reason: o.Reason,
    run: o.RunOption = DEFAULT_RUN,
    as_json: o.AsJson = False,
) -> None:
    """Declare that a portfolio's own values were wrong."""
    o.finish_with_status(as_json, gpmigrate.withdraw(certificate, reason, run=run))
