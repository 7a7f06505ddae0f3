"""Words that the statements of `explain` share."""

from collections.abc import Sequence


def listed(words: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def figure(number: float) -> str:
    """Three digits, or a whole number."""
    return f"{number:,.0f}" if 100 <= number < 1e9 else f"{number:.3g}"
