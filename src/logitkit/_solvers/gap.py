"""How far the optimum still is, and the ways in which that estimate can be wrong."""

import math

import numpy as np

from logitkit._solvers.objective import Problem
from logitkit._storage import Array


def trend(gains: list[float]) -> tuple[float, float]:
    """By what factor the gains have been shrinking a step, and the latest gain, smoothed."""
    window = min(len(gains) // 2, max(2, len(gains) // 4))
    if not window:
        return 0.5, gains[-1]
    late, early = sum(gains[-window:]), sum(gains[-2 * window : -window])
    rate = min(max((late / early) ** (1 / window), 1e-9), 0.99) if early > 0 else 0.99
    return rate, late * rate ** (window - 1) * (1 - rate) / (1 - rate**window)


def _extrapolate(gains: list[float], predicted: float) -> tuple[float, float]:
    """The predicted gain and all that would follow it at the present rate; and that rate."""
    rate, latest = trend([*gains, predicted])
    return max(predicted, latest) / (1 - rate) ** 1.5, rate


def from_exact_model(gains: list[float], on_model: int, predicted: float) -> tuple[float, float]:
    """The gap and the rate, where the last `on_model` gains came after the Hessian was built."""
    gap, rate = _extrapolate(gains[-on_model:], predicted) if on_model else (predicted, 0.01)
    # A long fit is among saturated rows, where one quadratic model does not reach far.
    recent = min(len(gains) // 16, 3)
    margin = min(1 + (len(gains) / 16) ** 2, 50)
    return max(margin * gap, sum(gains[len(gains) - recent :])), rate


def from_crude_model(
    gains: list[float], on_model: int, on_kind: int, predicted: float, bound: float, softmax: bool
) -> tuple[float, float]:
    """The same, where the last `on_kind` gains came from models of this kind."""
    if on_model < 2:
        return 100 * predicted, 1.0
    gap, rate = _extrapolate(gains[-on_model:], predicted)
    if on_kind > 30:
        # Slow convergence comes in fits and starts, so a long stretch must have gained little.
        gap = max(gap, sum(gains[-(on_kind - 30) // 3 :]))
    if (softmax or rate > 0.3) and gap > 0:
        # The model can hide a flat direction, the more so the weaker the penalty.
        gap *= min(max(math.sqrt(bound / gap) / 30, 1), 300)
    return gap, rate


def allow_for_dependence(gap: float, bound: float) -> float:
    """A diagonal is blind to dependent columns, such as a full set of dummies. Only the penalty
    curves the objective along them, so its bound can be all gap. A third of it will do, as the
    target is a quarter of the tolerance."""
    return max(gap, min(bound / 3, 3000 * gap))


def rounding_error(squares: Array, theta: Array) -> float:
    """What float32 margins could hide: large terms that cancel lose their digits."""
    return 1e-12 * float(np.einsum("jk,jk,jk->", squares, theta[:-1], theta[:-1]))


def is_tame(problem: Problem, gap: float) -> bool:
    """Whether no value is large enough to matter in a row whose loss is under the gap.

    A row with a huge value can supply nearly all of a column's curvature while its own loss is
    tiny. The gap then looks tiny too, until that row saturates.
    """
    largest = problem.largest
    return largest * largest * min(gap, 1e-3) < problem.objective.least_penalty


def curvature_held(problem: Problem, before: Array, now: Array) -> bool:
    """Such a row loses most of its curvature at each Newton step, and gains it on the way in."""
    low, high = np.minimum(before, now), np.maximum(before, now)
    return bool((high <= 2 * low + problem.penalty[:-1, None]).all())
