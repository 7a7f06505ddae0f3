"""The certificate, and the list of all attempts at one."""

import platform
from contextlib import suppress
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel

from gpmigrate.calculators.new import NewCalculator
from gpmigrate.certification.bounds import SHARE
from gpmigrate.certification.subject import Subject, new_of
from gpmigrate.certification.tally import OutputErrors, Tally
from gpmigrate.errors import InputError
from gpmigrate.portfolio.delivery import Accepted, Control, Delivery
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256

Scope = Literal["exhaustive", "sampled", "portfolio"]

_LOG = "attempts.json"
_LIBRARIES = ("gpmigrate", "torch", "gpytorch", "numpy", "pandas")


class Attempt(BaseModel):
    number: int
    scope: Scope
    model_sha256: str  # or the fingerprint of `new`
    new: NewCalculator | None = None  # where the attempt is about that, and not about the model
    # An attempt that is neither certified nor failed has no certificate; a refuted one has lost it.
    outcome: Literal["open", "ended early", "abandoned", "certified", "failed", "refuted"] = "open"
    draw: int | None = None  # k, for a sampled attempt that has spent its share of the risk
    draws: int | None = None
    share: float = SHARE  # of the domain, which a draw bounds
    portfolio: str | None = None  # identifies the file and how it was read
    withdrawn: str | None = None  # why the portfolio's own values do not count
    accepted: int | None = None  # contracts whose own values do not count, being exceptions
    calculator: int = 0  # the ledger's present source when it began
    turn: int = 0  # the ledger's when the certificate was issued
    upheld: tuple[int, int] = (0, 0)  # no answer up to this turn contradicts it, and no portfolio up to this attempt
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
    share: float = SHARE
    draw_violations: int
    hunt: int
    hunt_violations: int


class Portfolio(BaseModel):
    name: str
    sha256: str
    truth: dict[str, Literal["file", "calculator"]]
    columns: dict[str, str] = {}  # the heading of each output that the file has
    sheet: str | None = None
    decimal: str | None = None
    account: str = ""  # what was read, and what else the file holds
    read: int
    passed: int
    failed: int
    refused: int
    accepted: int = 0  # read = passed + failed + refused + accepted
    refusals: list[dict[str, Any]]
    exceptions: list[Accepted] = []
    valuation_date: date | None = None
    tariff: str | None = None  # where it is about that tariff's contracts in a project's file
    delivery: Delivery = Delivery()

    @property
    def disagreements(self) -> list[Control]:
        return [control for control in self.delivery.controls_of(self.tariff) if not control.agrees]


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
    new: NewCalculator | None = None  # where the certificate is about that, and not about the model
    sources: list[dict[str, Any]] = []  # of the ledger's answers that count
    declarations: list[str] = []  # what the user has vouched for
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

    @property
    def is_old(self) -> bool:
        """Issued by a release that kept no fingerprint."""
        return "calculator" not in self.hashes

    @property
    def has_own_values(self) -> bool:
        return bool(self.portfolio and "file" in self.portfolio.truth.values())

    @property
    def rests_on_the_ledger(self) -> bool:
        return not self.portfolio or "calculator" in self.portfolio.truth.values()


class _Log(BaseModel):
    attempts: list[Attempt] = []


def _call(new: NewCalculator | None) -> str | None:
    return new.call if new else None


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

    def is_about_this_calculator(self, attempt: Attempt) -> bool:
        return attempt.calculator in [source.id for source in self._run.ledger.sources.of_present_lineage()]

    def open(self, model_sha256: str, scope: Scope) -> list[Attempt]:
        return [a for a in self.of(model_sha256, scope) if a.outcome == "open" and self.is_about_this_calculator(a)]

    def begin(self, subject: Subject, scope: Scope, **details: Any) -> Attempt:
        new = new_of(subject)
        for attempt in filter(lambda attempt: attempt.outcome == "open", self.all):
            is_replaced = attempt.model_sha256 != subject.sha256 and _call(attempt.new) == _call(new)
            if is_replaced or not self.is_about_this_calculator(attempt):
                attempt.outcome = "abandoned"
        details |= {"number": len(self.all) + 1, "calculator": self._run.ledger.sources.present().id}
        self.all.append(Attempt(scope=scope, model_sha256=subject.sha256, new=new, **details))
        self.save()
        return self.all[-1]

    def summaries(self) -> list[dict[str, Any]]:
        own = {"hunt", "calculator", "turn", "upheld", "new"}
        return [
            a.model_dump(exclude=own if a.scope == "sampled" else {*own, "share"}, exclude_none=True)
            | ({"new": a.new.name} if a.new else {})
            for a in self.all
        ]

    def certificate(self, attempt: Attempt) -> Certificate:
        return self._run.read(attempt.file, Certificate)

    def latest(self, model_sha256: str) -> list[Attempt]:
        """A model's last certificate for each scope and file. For the domain, one of the present calculator wins."""
        issued = [attempt for attempt in self.of(model_sha256) if attempt.has_certificate]
        last = {(a.scope, a.portfolio): a for a in issued}
        with suppress(InputError):  # whoever judges them meets the damaged ledger too
            last |= {(a.scope, a.portfolio): a for a in issued if not a.portfolio and self.is_about_this_calculator(a)}
        return sorted(last.values(), key=lambda attempt: attempt.number)

    def latest_portfolios(self, *, of_models: bool = False) -> list[Attempt]:
        """The last certificate of each file, whichever model it is about, and that of each new calculator."""
        issued = (a for a in self.all if a.portfolio and a.has_certificate and not (of_models and a.new))
        return list({(a.portfolio, _call(a.new)): a for a in issued}.values())

    def declarations(self, *, with_exceptions: bool = True) -> list[str]:
        found = [
            f"The calculator {source.sha256[:12]} was declared unchanged on {source.created[:10]}: {source.reason}."
            if source.kind == "calculator"
            else f"Answers were corrected by {source.name} on {source.created[:10]}: {source.reason}."
            for source in self._run.ledger.sources.of_present_lineage()
            if source.reason
        ]
        withdrawn = {a.portfolio: a for a in self.all if a.withdrawn}.values()
        accepting = [f"{a.accepted:,} in certificate {a.number}" for a in self.latest_portfolios() if a.accepted]
        if with_exceptions and accepting:
            listed = ", ".join(accepting)
            found.append(f"Some contracts were accepted as exceptions ({listed}). Their own values are no evidence.")
        return found + [f"The portfolio of certificate {a.number} was withdrawn: {a.withdrawn}." for a in withdrawn]

    def _sources(self) -> list[dict[str, Any]]:
        ledger = self._run.ledger
        counts = ledger.counts_by_source()
        return [
            source.model_dump(include={"kind", "name", "sha256"}) | {"answers": counts[source.id or 0]}
            for source in (ledger.sources.of_present_lineage() if self._run.tariff.calculator else ledger.sources.all())
            if source.id in counts
        ]

    def issue(self, attempt: Attempt, tally: Tally, *, passed: bool, statement: str, **details: Any) -> Certificate:
        run, setup = self._run, self._run.setup
        verdict: Literal["certified", "failed"] = "certified" if passed else "failed"
        attempt.outcome, attempt.turn, calculator = verdict, run.ledger.turn(), run.ledger.sources.present()
        certificate = Certificate(
            verdict=verdict,
            scope=attempt.scope,
            statement=statement,
            checked=tally.checked,
            failed=tally.failed,
            outputs=tally.outputs,
            new=attempt.new,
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
                "calculator": None,
                "answers": run.ledger.sha256(),
                "evidence": file_sha256(run.path / attempt.evidence),
            },
            versions={"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            file=attempt.file,
            attempts=self.summaries(),
            **details,
        )
        if certificate.rests_on_the_ledger:
            certificate.sources, certificate.declarations = self._sources(), self.declarations()
            certificate.hashes |= {"calculator": calculator.sha256 or None, "calculator_files": calculator.files}
        run.write(attempt.file, certificate)
        self.save()
        return certificate
