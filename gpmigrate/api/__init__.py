"""The verbs. Each checks its arguments before it loads torch, so that a mistake is answered at once."""
