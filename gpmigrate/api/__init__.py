"""The verbs. Each checks its arguments before it loads torch, so that a mistake is answered at once."""

ASKING = "gpmigrate.calculators.kinds"  # what a worker needs to ask a calculator
