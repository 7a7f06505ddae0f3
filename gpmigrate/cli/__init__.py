"""The command line: a thin layer on the package's verbs."""

import atexit
import gc
import io
import json
import signal
import sys
import traceback
from concurrent.futures import BrokenExecutor
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from gpmigrate.cli.terminal import say, warn
from gpmigrate.errors import GpmigrateError, InputError, WaitingError, is_out_of_memory

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
VERBS = (  # in the order of the help; each has a file of its name here and in `api`
    "init", "fit", "refine", "certify", "migrate", "ask", "tell", "unchanged", "withdraw",
    "predict", "status", "explain", "report", "verify", "export", "compare", "models", "benchmark",
)  # fmt: skip
for _verb in VERBS:
    app.command()(getattr(import_module(f"gpmigrate.cli.{_verb}"), _verb))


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

    Exit codes: 0 done or certified, 1 not certified or rows refused, 2 bad input, 3 the calculator failed,
    4 waiting for a batch of answers, 5 an unexpected error.
    """
    atexit.register(gc.freeze)  # skipping the last sweep saves a third of a second


class _UnexpectedError(GpmigrateError):
    exit_code = 5  # Python's own, 1, would read as "not certified"


def _explained(failure: Exception) -> GpmigrateError:
    if isinstance(failure, GpmigrateError):
        return failure
    if is_out_of_memory(failure) or isinstance(failure, BrokenExecutor):
        is_worker = isinstance(failure, BrokenExecutor)
        cause = "A worker process died, perhaps for lack of memory" if is_worker else "Memory ran out"
        remedy = "--device cpu" if "cuda" in str(failure).lower() else "a larger machine"
        return InputError(f"{cause}. Paid answers are kept. Use fewer workers, a smaller file or {remedy}.")
    if isinstance(failure, OSError):
        return InputError(f"{failure}. Check the path, its permissions and the disk's free space.")
    traceback.print_exception(failure)
    return _UnexpectedError(
        f"An unexpected {type(failure).__name__} has ended the command. Paid answers are kept. "
        "Please report it, with the traceback on stderr."
    )


def _terminate(number: int, _: object) -> None:
    """As tidy as Ctrl-C. A second signal ends the process at once."""
    signal.signal(number, signal.SIG_DFL)
    sys.exit(128 + number)


def main() -> None:
    # Sweeping torch's objects again and again while it loads would slow every short command.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not know every letter of a tariff
    usual = signal.signal(signal.SIGTERM, _terminate)
    try:
        app(prog_name="gpmigrate")
    except Exception as failure:
        error = _explained(failure)
        warn(str(error) if isinstance(error, WaitingError) else f"Error: {error}")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
        sys.exit(error.exit_code)
    finally:
        signal.signal(signal.SIGTERM, usual)
