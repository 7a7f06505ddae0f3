"""What a certificate records about a file of contracts, besides the errors."""

from datetime import date
from typing import Any

from pydantic import BaseModel


class Document(BaseModel):
    name: str
    sha256: str


class Control(BaseModel):
    """A delivered count or sum, and that of the file's rows, whatever became of them."""

    rows: str | None  # the tariff or code, as the totals file gives it; None for the whole file
    tariff: str | None  # that those rows belong to
    measure: str
    delivered: float
    found: float
    decimals: int  # to which the two are compared
    unreadable: int = 0  # cells that hold no number

    @property
    def agrees(self) -> bool:
        return not self.unreadable and not round(self.found - self.delivered, self.decimals)

    def show(self, number: float) -> str:
        return f"{number:,.{self.decimals}f}"

    @property
    def statement(self) -> str:
        unreadable = f", and cells with no number: {self.unreadable:,}" * bool(self.unreadable)
        return (
            f"{self.measure} of {self.rows or 'the whole file'}: delivered {self.show(self.delivered)}, "
            f"found {self.show(self.found)}{unreadable}"
        )


class Accepted(BaseModel):
    """A contract of the exceptions file. It is no evidence, for the model or against it."""

    contract: str
    row: int
    reason: str
    finding: str  # what its check would have said
    truth: dict[str, float] = {}  # of each output, where the contract could be priced
    errors: dict[str, float] = {}


class Routing(BaseModel):
    """How a project has divided the file. The certificate of each tariff carries it, so no other record is needed."""

    project: str
    fingerprint: str
    number: int = 0  # rises whenever the project checks another file, or the same on other terms
    file: Document
    account: str
    decimal: str | None
    new: dict[str, str] = {}  # how each tariff's new calculator is called, where those were checked
    contracts: dict[str, int]  # of each tariff
    refusals: list[dict[str, Any]]  # of the contracts that no tariff claims
    accepted: list[Accepted]  # likewise


class Delivery(BaseModel):
    """The terms on which the whole file was checked."""

    valuation_date: date | None = None  # where the user has given one
    contract_column: str | None = None
    exceptions: Document | None = None
    unused_exceptions: list[str] = []  # contract numbers that the file does not hold
    totals: Document | None = None
    controls: list[Control] = []
    routing: Routing | None = None

    def controls_of(self, tariff: str | None) -> list[Control]:
        return [control for control in self.controls if tariff is None or control.tariff == tariff]
