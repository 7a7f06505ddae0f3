"""Where things go unless the user says otherwise."""

from pathlib import Path

DEFAULT_RUN = Path("gpmigrate-run")
DEFAULT_BENCHMARK = Path("gpmigrate-benchmark")
REPORT = "report.html"  # in the run folder, from `migrate`
