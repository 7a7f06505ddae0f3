"""Calculators, and the runners that pay for their answers."""
