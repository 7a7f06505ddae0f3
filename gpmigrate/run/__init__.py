"""The run folder: the answer ledger, the model, and the certificates."""

from gpmigrate.run.folder import Run, Setup
from gpmigrate.run.ledger import Answers, Ledger

__all__ = ["Answers", "Ledger", "Run", "Setup"]
