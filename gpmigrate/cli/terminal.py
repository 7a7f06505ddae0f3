"""Results on stdout; progress and warnings on stderr. Users' text never acts as markup or control codes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from gpmigrate.cli import words

if TYPE_CHECKING:
    from gpmigrate.learning.progress import Listener, Progress

_LOG_SECONDS = 5.0


def _printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


def say(*lines: str) -> None:
    for line in lines:
        print(_printable(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(_printable(line), file=sys.stderr)


@contextmanager
def live_progress() -> Iterator["Listener"]:
    """A line for each round. In between, a terminal gets a spinner, and a log a line now and then."""
    console, last_line = Console(stderr=True), time.monotonic()
    with console.status("starting") as spinner:

        def show(progress: "Progress") -> None:
            nonlocal last_line
            line = words.progress(progress)
            spinner.update(Text(_printable(line)))
            if progress.round or (not console.is_terminal and time.monotonic() > last_line + _LOG_SECONDS):
                console.print(Text(_printable(line)), soft_wrap=True)
                last_line = time.monotonic()

        try:
            yield show
        except KeyboardInterrupt:
            warn("Stopped. Every answer so far is kept. Repeat the command to go on.")
            raise
