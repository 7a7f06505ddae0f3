"""The verbs. Each checks its arguments before it loads torch, so that a mistake is answered at once."""

from pathlib import Path

DEFAULT_RUN = Path("gpmigrate-run")
DEFAULT_BENCHMARK = Path("gpmigrate-benchmark")
