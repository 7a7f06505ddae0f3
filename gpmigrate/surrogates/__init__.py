"""Surrogates: one protocol, a registry, and the frozen predictor that is certified and served."""
