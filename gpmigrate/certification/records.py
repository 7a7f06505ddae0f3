"""The certificate, and the list of all attempts at one."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel

from gpmigrate.certification.errors import OutputErrors, Tally
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256

Scope = Literal["exhaustive", "sampled", "portfolio"]

_LOG = "attempts.json"
_LIBRARIES = ("gpmigrate", "torch", "gpytorch", "numpy", "pandas")


class Attempt(BaseModel):
    number: int
    scope: Scope
    model_sha256: str
    # An attempt that is neither certified nor failed has no certificate; a refuted one has lost it.
    outcome: Literal["open", "ended early", "abandoned", "certified", "failed", "refuted"] = "open"
    draw: int | None = None  # k, for a sampled attempt that has spent its share of the risk
    draws: int | None = None
    portfolio: str | None = None  # identifies the file and how it was read
    hunt: list[list[int]] = []

    @property
    def file(self) -> str:
        return f"certificates/{self.number:03}.json"

    @property
    def evidence(self) -> str:
        return f"certificates/{self.number:03}.parquet"

    @property
    def has_certificate(self) -> bool:
        return self.outcome in ("certified", "failed")


class Sample(BaseModel):
    attempt: int
    risk_spent: float
    seed: list[int]
    draws: int
    draw_violations: int
    hunt: int
    hunt_violations: int


class Portfolio(BaseModel):
    name: str
    sha256: str
    truth: dict[str, Literal["file", "calculator"]]
    read: int
    passed: int
    failed: int
    refused: int
    refusals: list[dict[str, Any]]


class Certificate(BaseModel):
    verdict: Literal["certified", "failed"]
    scope: Scope
    statement: str
    checked: int
    failed: int
    rejected: int = 0  # policies that the calculator would not price
    outputs: dict[str, OutputErrors]
    sample: Sample | None = None
    portfolio: Portfolio | None = None
    tariff: str
    domain_size: int
    model: str
    parameters: dict[str, Any]
    seed: int
    calls: dict[str, int]
    hashes: dict[str, Any]
    versions: dict[str, str]
    created: str
    file: str
    attempts: list[dict[str, Any]]

    @property
    def certified(self) -> bool:
        return self.verdict == "certified"


class _Log(BaseModel):
    attempts: list[Attempt] = []


class Attempts:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._log = run.read(_LOG, _Log) if (run.path / _LOG).exists() else _Log()
        self.all = self._log.attempts

    def save(self) -> None:
        self._run.write(_LOG, self._log, indent=None)

    @property
    def next_draw(self) -> int:
        return 1 + max((attempt.draw or 0 for attempt in self.all), default=0)

    def of(self, model_sha256: str, *scopes: Scope) -> list[Attempt]:
        return [a for a in self.all if a.model_sha256 == model_sha256 and (not scopes or a.scope in scopes)]

    def open(self, model_sha256: str, scope: Scope) -> Attempt | None:
        return next((attempt for attempt in self.of(model_sha256, scope) if attempt.outcome == "open"), None)

    def begin(self, model_sha256: str, scope: Scope, **details: Any) -> Attempt:
        for attempt in self.all:
            if attempt.outcome == "open" and attempt.model_sha256 != model_sha256:
                attempt.outcome = "abandoned"
        self.all.append(Attempt(number=len(self.all) + 1, scope=scope, model_sha256=model_sha256, **details))
        self.save()
        return self.all[-1]

    def summaries(self) -> list[dict[str, Any]]:
        return [attempt.model_dump(exclude={"hunt"}, exclude_none=True) for attempt in self.all]

    def certificate(self, attempt: Attempt) -> Certificate:
        return self._run.read(attempt.file, Certificate)

    def standing(self, model_sha256: str) -> list[tuple[Attempt, Certificate]]:
        """A model's certificates, oldest first. A later one of the same scope and file replaces an earlier one."""
        latest = {(a.scope, a.portfolio): a for a in self.of(model_sha256) if a.has_certificate}
        return [(a, self.certificate(a)) for a in sorted(latest.values(), key=lambda attempt: attempt.number)]

    def issue(self, attempt: Attempt, tally: Tally, *, passed: bool, statement: str, **details: Any) -> Certificate:
        run, setup = self._run, self._run.setup
        verdict: Literal["certified", "failed"] = "certified" if passed else "failed"
        attempt.outcome = verdict
        certificate = Certificate(
            verdict=verdict,
            scope=attempt.scope,
            statement=statement,
            checked=tally.checked,
            failed=tally.failed,
            outputs=tally.outputs,
            tariff=run.tariff.name,
            domain_size=run.tariff.domain.count,
            model=setup.model,
            parameters=setup.parameters,
            seed=setup.seed,
            calls=run.ledger.calls().summary(),
            hashes={
                "tariff": setup.tariff_sha256,
                "parameters": setup.parameters_sha256,
                "parameter_files": setup.parameter_files,
                "model": attempt.model_sha256,
                "answers": run.ledger.sha256(),
                "evidence": file_sha256(run.path / attempt.evidence),
            },
            versions={"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            file=attempt.file,
            attempts=self.summaries(),
            **details,
        )
        run.write(attempt.file, certificate)
        self.save()
        return certificate
