"""Calculators, and the runner that pays for their answers."""
