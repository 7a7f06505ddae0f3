"""Records that a portfolio's own values were wrong."""

from pathlib import Path

from gpmigrate.api.arguments import checked_reason
from gpmigrate.api.status import Status, status
from gpmigrate.certification.records import Attempts
from gpmigrate.errors import InputError
from gpmigrate.places import DEFAULT_RUN
from gpmigrate.run import Run


def withdraw(certificate: int, reason: str, *, run: str | Path = DEFAULT_RUN) -> Status:
    """Declare that the values of the portfolio with this certificate's number were wrong. It stays on record."""
    reason, folder = checked_reason(reason), Run(Path(run))
    with Run.lock(folder.path):
        attempts = Attempts(folder)
        own = {a.number: a for a in attempts.all if a.has_certificate and attempts.certificate(a).has_own_values}
        if certificate not in own:
            raise InputError(
                f"Certificate {certificate} is not about a portfolio with its own values. `gpmigrate status"
                f"{folder.option}` lists the portfolios with their numbers."
            )
        for attempt in own.values():
            if attempt.portfolio == own[certificate].portfolio:
                attempt.withdrawn = reason
        attempts.save()
    return status(run)
