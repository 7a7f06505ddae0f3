"""`gpmigrate verify`."""

import gpmigrate
from gpmigrate.cli import options as o
from gpmigrate.cli import words
from gpmigrate.places import DEFAULT_RUN


def verify(
    run: o.RunOption = DEFAULT_RUN,
    project: o.ProjectOption = None,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Check a run's hashes, and recompute its certificates without the calculator."""
    found = gpmigrate.verify(run, project=project, device=device)
    lines = ["Verified: the files are unchanged, and each certificate follows from its evidence."]
    lines += map(words.verified, found.certificates)
    lines += dict.fromkeys(f"  {text}" for c in found.certificates for text in c["declarations"])
    lines += map(words.headline, found.verdicts)
    faults = ["Not verified.", *(f"  {fault}" for fault in found.faults)]
    o.finish(as_json, found.model_dump(), lines if found.verified else faults, success=found.certified)
