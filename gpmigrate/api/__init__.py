"""The verbs, a file for each. They check their arguments before torch loads, so that a mistake is answered at once."""

ASKING = "gpmigrate.calculators.kinds"  # what a worker needs to ask a calculator
