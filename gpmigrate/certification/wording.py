"""The sentences in which a portfolio's verdict is given, for one tariff and for a project alike."""

from typing import Any, NamedTuple


class Counts(NamedTuple):
    passed: int
    failed: int
    refused: int
    accepted: int


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def statement_of(whole: str, counts: Counts, controls: int, disagreeing: int, *, passes: bool) -> str:
    read = sum(counts)
    accepted = "was accepted as an exception" if counts.accepted == 1 else "were accepted as exceptions"
    if not passes:
        verb = "is" if counts.failed == 1 else "are"
        text = f"Of the {read:,} contracts read, {counts.failed:,} {verb} out of tolerance"
        text += f" and {counts.refused:,} were refused."
        text += f" {counts.accepted:,} more {accepted}." * bool(counts.accepted)
        text += " None has passed." * (counts.accepted == read)
        return text + f" The file differs from {disagreeing:,} of {counted(controls, 'control total')}." * bool(
            disagreeing
        )
    text = f"All {read:,} contracts of {whole} are within tolerance."
    if counts.accepted:
        text = (
            f"{counts.passed:,} of the {read:,} contracts of {whole} are within tolerance. "
            f"The other {counts.accepted:,} {accepted}, which is no pass."
        )
    text += f" The file agrees with {counted(controls, 'delivered control total')}." * bool(controls)
    return f"{text} It says nothing about other policies."


def refusal_text(refusal: dict[str, Any]) -> str:
    where = f", first in row {refusal['first_row']:,}" if refusal["first_row"] else ""
    if contracts := refusal.get("contracts"):
        where += f" (contract{'s' * (len(contracts) > 1)} {', '.join(contracts)})"
    return f"{refusal['rows']:,} refused{where}: {refusal['reason']}"
