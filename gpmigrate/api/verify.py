"""Checks a run that was handed over. It loads no calculator, and runs nothing that the folder holds."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpmigrate.certification.comparisons import comparisons_of
from gpmigrate.certification.standing import Judge, about_the_domain, judge_of_new
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run
from gpmigrate.run.seal import SEAL


class Verification(BaseModel):
    """`verified` says that the files are unchanged and the certificates true. One may not stand."""

    verified: bool
    certified: bool
    faults: list[str]
    certificates: list[dict[str, Any]]


def verify(run: str | Path = DEFAULT_RUN, *, device: str = "auto") -> Verification:
    """Check every file's hash, and recompute the certificates of the model and of new calculators."""
    path, checked = Path(run), list[dict[str, Any]]()
    if not (path / SEAL).exists():
        Run(path)

    from gpmigrate.certification.audit import faults_of
    from gpmigrate.certification.moved import unmoved
    from gpmigrate.surrogates.predictor import Predictor
    from gpmigrate.surrogates.registry import check_device

    check_device(device)
    faults, is_lost = [], False
    try:
        folder = Run(path)
        if not (faults := folder.broken_seal()):
            judge = Judge.of(folder, unmoved(folder, Predictor.load(folder, device)), thorough=True)
            certificates = [(judge, judged) for judged in judge.all()]
            is_lost = bool((domain := about_the_domain([judged for _, judged in certificates])) and domain.reason)
            for found in comparisons_of(folder):
                if found.attempt:
                    own = judge_of_new(folder, found.new, found.sha256, judge.attempts, thorough=True)
                    certificates.append((own, judged := own.judge(judge.attempts.all[found.attempt - 1])))
                    is_lost |= bool(judged.reason and judged.issued.certified and not judged.issued.portfolio)
            for own, judged in certificates:
                faults += (f"{judged.attempt.file} {fault}." for fault in faults_of(folder, own.subject, judged))
                shown = {"file", "scope", "verdict", "checked", "statement", "declarations"}
                now = {"state": judged.state, "new": judged.attempt.new and judged.attempt.new.name}
                checked.append(judged.certificate.model_dump(include=shown) | now)
            if not checked:
                faults.append(f"The model has no certificate to verify. Run `gpmigrate certify{folder.option}`.")
    except InputError as error:
        faults.append(str(error))
    is_certified = not (faults or is_lost) and any(found["state"] == "certified" for found in checked)
    return Verification(verified=not faults, certified=is_certified, faults=faults, certificates=checked)
