"""The default surrogate. `docs/surrogates.md` describes the method."""
