"""The command line: a thin layer on the package's verbs."""

import atexit
import gc
import io
import json
import sys
from concurrent.futures import BrokenExecutor
from importlib.metadata import version
from typing import Annotated

import typer

from gpmigrate.cli import comparing, learning, using
from gpmigrate.cli.terminal import say, warn
from gpmigrate.errors import GpmigrateError, InputError, WaitingError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _group in (learning, using, comparing):
    app.add_typer(_group.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"gpmigrate {version('gpmigrate')}")
        raise typer.Exit


@app.callback()
def _main(
    context: typer.Context,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn a legacy life-insurance calculator to the cent, and certify the result.

    Try it in an empty folder: gpmigrate fit; gpmigrate refine --budget 10000; gpmigrate certify

    Exit codes: 0 done or certified, 1 not certified or rows refused, 2 bad input, 3 the calculator failed,
    4 waiting for a batch of answers.
    """
    # Skipping the last sweep saves a third of a second, but would leave a calculator's own files unflushed.
    if context.invoked_subcommand in ("predict", "explain", "report", "verify", "export"):
        atexit.register(gc.freeze)


def _explained(failure: Exception) -> GpmigrateError:
    if isinstance(failure, GpmigrateError):
        return failure
    if isinstance(failure, OSError):
        return InputError(f"{failure}. Check the path, its permissions and the disk's free space.")
    cause = (
        "Memory ran out" if isinstance(failure, MemoryError) else "A worker process died, perhaps for lack of memory"
    )
    return InputError(f"{cause}. Paid answers are kept. Use fewer workers, a smaller file or a larger machine.")


def main() -> None:
    # Sweeping torch's objects again and again while it loads would slow every short command.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not know every letter of a tariff
    try:
        app(prog_name="gpmigrate")
    except (GpmigrateError, OSError, MemoryError, BrokenExecutor) as failure:
        error = _explained(failure)
        warn(str(error) if isinstance(error, WaitingError) else f"Error: {error}")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
        sys.exit(error.exit_code)
