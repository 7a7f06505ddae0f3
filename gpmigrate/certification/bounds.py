"""The statistics of a sampled certificate.

If more than a share s of the domain is out of tolerance, n independent uniform draws all pass with a
probability below (1 − s)^n. That needs a model frozen before the draw, and nothing else. Attempt k may
be wrong with probability 5% / 2^k, so that all attempts of a run together stay within 5%.
"""

import math

SHARE = 0.001
LEAST_SHARE = 1e-6
RISK = 0.05
HUNT = 1_000
LISTED_BY_DEFAULT = 20_000  # with no budget given, this many unasked policies are all checked


def risk_of(attempt: int) -> float:
    return math.ldexp(RISK, -attempt)


def draws_of(attempt: int, share: float = SHARE) -> int:
    return math.ceil((math.log(RISK) - attempt * math.log(2)) / math.log1p(-share))
