"""Which old calculator a run has learned, in words for a report."""

import shlex

from gpmigrate.run import Run


def calculator_of(run: Run) -> list[str]:
    section, present = run.tariff.calculator, run.ledger.sources.present()
    if not section:
        return ["none: the true values are those of labelled rows"]
    lines = [section.python or section.workbook or shlex.join(section.command or []) or "a batch job"]
    lines += (f"{key} = {value}" for key, value in run.setup.parameters.items())
    lines += [f"fingerprint {present.sha256}" if present.files else "no file of it has a fingerprint"]
    return lines + [f"{name}: {digest or 'absent'}" for name, digest in present.files.items()]
