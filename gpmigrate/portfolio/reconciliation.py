"""What has become of each contract, as columns beside the file's own."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Floats, Ints
from gpmigrate.files.policies import Batch
from gpmigrate.files.writing import with_gaps
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.portfolio.delivery import Accepted
from gpmigrate.portfolio.output import Columns
from gpmigrate.portfolio.roster import Roster
from gpmigrate.tariff import Tariff

_PASSED, _FAILED, _REFUSED, _ACCEPTED = range(4)
_WORDS = ("passed", "failed", "refused", "accepted")
_WITHIN = "within tolerance"
_MISSES = {1.0: "is too high", -1.0: "is too low", 2.0: "has no number"}


def _findings(tariff: Tariff, contracts: Contracts, batch: Batch, predicted: Floats) -> tuple[Ints, list[str]]:
    """For each row, the place of its finding among the findings; 0 where it passes."""
    is_missed, codes, findings = tariff.excess(predicted, batch.truth) > 1, batch.reasons.copy(), [*contracts.reasons]
    failed = np.flatnonzero(is_missed.any(axis=1))
    signs = np.nan_to_num(np.sign(predicted[failed] - batch.truth[failed]), nan=2) * is_missed[failed]
    kinds, places = np.unique(signs, axis=0, return_inverse=True)
    codes[np.flatnonzero(batch.reasons == 0)[failed]] = len(findings) + places.ravel()
    for kind in kinds:
        misses = (f"{name}_predicted {_MISSES[s]}" for name, s in zip(tariff.outputs, kind, strict=True) if s)
        findings.append(f"out of tolerance: {', '.join(misses)}")
    return codes, [_WITHIN, *findings[1:]]


def reconciled(tariff: Tariff, contracts: Contracts, batch: Batch, predicted: Floats) -> Columns:
    is_priced, new = batch.reasons == 0, Columns()
    for name, spec, true, own in zip(tariff.outputs, tariff.outputs.values(), batch.truth.T, predicted.T, strict=True):
        columns = {"true": true, "predicted": own, "error": spec.error(own, true), "tolerance": spec.tolerance(true)}
        new |= {f"{name}_{kind}": with_gaps(values, is_priced) for kind, values in columns.items()}
    codes, findings = _findings(tariff, contracts, batch, predicted)
    status = np.where(is_priced, np.where(codes > 0, _FAILED, _PASSED), _REFUSED)
    return new | _verdicts(contracts.roster, contracts.rows(batch), status, codes, findings)


def unclaimed(roster: Roster, rows: Ints, codes: Ints, reasons: list[str]) -> Columns:
    return _verdicts(roster, rows, np.full(len(rows), _REFUSED), codes, reasons)


def _verdicts(roster: Roster, rows: Ints, status: Ints, codes: Ints, findings: list[str]) -> Columns:
    accepted, places = np.flatnonzero(roster.is_accepted(rows)), codes.copy()
    reasons = [f"{roster.reasons[rows[i]]} ({findings[codes[i]]})" for i in accepted]
    status[accepted], places[accepted] = _ACCEPTED, len(findings) + np.arange(len(accepted))
    return {
        "status": pa.array(_WORDS).take(status),
        "reason": pa.array([None, *findings[1:], *reasons], pa.string()).take(places),
    }


def accepted_of(tariff: Tariff, contracts: Contracts, batch: Batch, predicted: Floats) -> Iterator[Accepted]:
    rows = contracts.rows(batch)
    if not len(accepted := np.flatnonzero(contracts.roster.is_accepted(rows))):
        return
    (codes, findings), priced = _findings(tariff, contracts, batch, predicted), np.cumsum(batch.reasons == 0) - 1
    errors = [spec.error(predicted[:, k], batch.truth[:, k]) for k, spec in enumerate(tariff.outputs.values())]
    for i in accepted:
        outputs = [] if batch.reasons[i] else list(enumerate(tariff.outputs))
        yield contracts.roster.accepted(
            int(rows[i]),
            findings[codes[i]],
            truth={name: batch.truth[priced[i], k] for k, name in outputs},
            errors={name: errors[k][priced[i]] for k, name in outputs if np.isfinite(errors[k][priced[i]])},
        )
