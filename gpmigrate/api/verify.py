"""Checks a run that was handed over. It loads no calculator, and runs nothing that the folder holds."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpmigrate.api.arguments import open_project
from gpmigrate.certification.comparisons import comparisons_of
from gpmigrate.certification.standing import Judge, about_the_domain, is_signed_off, judge_of_new
from gpmigrate.certification.verdict import PortfolioVerdict, verdicts_of
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.portfolio.project import Project
from gpmigrate.run import Run
from gpmigrate.run.seal import SEAL


class Verification(BaseModel):
    """`verified` says that the files are unchanged and the certificates true. One may not stand."""

    verified: bool
    certified: bool
    faults: list[str]
    certificates: list[dict[str, Any]]
    verdicts: list[PortfolioVerdict] = []  # of a project


def verify(run: str | Path = DEFAULT_RUN, *, project: str | Path | None = None, device: str = "auto") -> Verification:
    """Check every file's hash, and recompute the certificates of the model and of new calculators."""
    if project is not None:
        return verify_project(open_project(project, run), device)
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


def verify_project(project: Project, device: str) -> Verification:
    """Of the runs that its verdicts rest on."""
    faults, checked, verdicts = [], list[dict[str, Any]](), []
    try:
        if not (verdicts := verdicts_of(project)):
            faults.append("The project has no certificate to verify. Check a --portfolio with `gpmigrate certify`.")
    except InputError as error:
        faults.append(str(error))
    counted = [tariff for verdict in verdicts for tariff in verdict.tariffs if tariff.certificate]
    states: list[str] = [verdict.state for verdict in verdicts]
    for name in dict.fromkeys(tariff.name for tariff in counted if tariff.state != "stale"):
        found = verify(project.runs[name].path, device=device)
        faults += (f"{name}: {fault}" for fault in found.faults)
        files = {tariff.certificate.file for tariff in counted if tariff.certificate and tariff.name == name}
        checked += (
            certificate | {"tariff": name} for certificate in found.certificates if certificate["file"] in files
        )
    is_certified = not faults and is_signed_off(states + [certificate["state"] for certificate in checked])
    return Verification(
        verified=not faults, certified=is_certified, faults=faults, certificates=checked, verdicts=verdicts
    )
