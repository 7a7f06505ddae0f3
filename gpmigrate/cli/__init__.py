"""The command line: a thin layer on the package's verbs."""

import json
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from gpmigrate.cli import comparing, learning, using
from gpmigrate.cli.terminal import say, warn
from gpmigrate.errors import GpmigrateError, InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _group in (learning, using, comparing):
    app.add_typer(_group.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"gpmigrate {version('gpmigrate')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn a legacy life-insurance calculator to the cent, and certify the result.

    Try it in an empty folder: gpmigrate fit; gpmigrate refine --budget 10000; gpmigrate certify

    Exit codes: 0 done or certified, 1 not certified or rows refused, 2 bad input, 3 the calculator failed.
    """


def main() -> None:
    try:
        app(prog_name="gpmigrate")
    except (GpmigrateError, OSError) as failure:
        error = (
            failure
            if isinstance(failure, GpmigrateError)
            else InputError(f"{failure}. Check the path and its permissions.")
        )
        warn(f"Error: {error}")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
        sys.exit(error.exit_code)
