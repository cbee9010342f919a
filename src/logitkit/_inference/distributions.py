"""Tail probabilities that keep their relative accuracy down to the smallest float."""

import math
from statistics import NormalDist

import numpy as np

from logitkit._storage import Array


def critical_value(level: float) -> float:
    """The z of a two-sided interval."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def normal_p_values(z: Array) -> Array:
    """Two-sided."""
    return np.array([math.erfc(abs(one) / math.sqrt(2)) for one in z.tolist()])


def chi_squared_p_value(statistic: float, df: int) -> float:
    """For whole degrees of freedom the tail is a finite sum, of positive terms."""
    if not df or math.isnan(statistic):
        return math.nan
    if statistic <= 0:
        return 1.0
    half, powers = statistic / 2, (k + df % 2 / 2 for k in range(df // 2))
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(1.0, sum(terms) + df % 2 * math.erfc(math.sqrt(half)))
