"""The runner that a run's calculator needs."""

from collections.abc import Callable

from gpmigrate.calculators.batch import BatchRunner
from gpmigrate.calculators.live import LiveRunner
from gpmigrate.calculators.runner import Runner
from gpmigrate.run import Run
from gpmigrate.workers import Workers


def runner_for(run: Run, limit: int | None, on_progress: Callable[[int], None], workers: Workers) -> Runner:
    return BatchRunner(run, limit) if run.tariff.is_batch else LiveRunner(run, limit, on_progress, workers)
