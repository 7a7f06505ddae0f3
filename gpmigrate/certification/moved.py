"""A model of an older format is rebuilt from the domain at each load, so a corrected constraint can move it."""

from safetensors.numpy import load

from gpmigrate.arrays import spread_evenly
from gpmigrate.certification.records import Attempts
from gpmigrate.errors import InputError
from gpmigrate.run import Run
from gpmigrate.run.upgrade import FORMAT
from gpmigrate.surrogates.predictor import Predictor

_ROWS = 200
_ROOM = 10  # times its last recorded error, which some models only estimate


def has_moved(run: Run, predictor: Predictor) -> bool:
    """Whether it misses its own training answers by far more than it did when it was stored."""
    stored = run.require_model()
    if stored.format >= FORMAT or not run.tariff.domain.constraints:
        return False
    answers = load(run.read_model_files(stored)[1]).get("answers")
    if answers is None:  # only `auto` keeps them, and only it takes grids from the constraints
        return False
    rows = spread_evenly(len(predictor.trained), _ROWS)
    has_passed = any(a.outcome == "certified" for a in Attempts(run).of(stored.sha256, "exhaustive", "sampled"))
    recorded = max(output["worst"] for output in stored.notes["rounds"][-1]["outputs"].values())
    worst = run.tariff.excess(predictor.predict(predictor.trained[rows]), answers[rows]).max()
    return bool(worst > (1 if has_passed else max(1, _ROOM * recorded)))


def unmoved(run: Run, predictor: Predictor) -> Predictor:
    if has_moved(run, predictor):
        raise InputError(
            f"The model in {run.path} no longer gives the answers that it was fitted to, as happens where the release "
            "that fitted it misread a constraint. "
            f"Refit it on the kept answers: `gpmigrate refine --budget N{run.option}`."
        )
    return predictor
