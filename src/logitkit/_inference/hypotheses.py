"""Tests that several unknowns are all zero."""

import math
from typing import NamedTuple

import numpy as np

from logitkit._core import invert
from logitkit._inference.distributions import chi_squared_p_value
from logitkit._inference.estimates import Estimates
from logitkit._inference.limit import Limit
from logitkit._inference.profile import ENOUGH
from logitkit._loss import base_rates, class_totals
from logitkit._solvers.likelihood import Likelihood
from logitkit._solvers.minima import lowest
from logitkit._solvers.polish import minimise
from logitkit._solvers.rank import NullSpace, without
from logitkit._storage import Array


class Test(NamedTuple):
    """A χ² test. `kind` is "likelihood ratio", "penalised likelihood ratio" or "Wald"."""

    statistic: float
    df: int
    p_value: float
    kind: str


class Null(NamedTuple):
    """The best with the intercepts alone. A last step would still `gain` so much."""

    beta: Array
    value: float
    gain: float


def null_point(model: Likelihood, intercept: bool) -> Null:
    targets, side, start = model.targets, model.side, np.zeros(model.size)
    if intercept:
        totals = class_totals(targets)
        # Without slopes, Firth's penalty is that of half a row of each class for each unknown.
        rates = base_rates(targets, totals + len(model.free) / 2 if model.penalty else totals)
        start[side - 1 :: side] = rates[:-1] - rates[-1] if targets.code is None else rates
        if targets.offset is None and not model.penalty:
            each, total = totals.tolist(), totals.sum()
            return Null(start, sum(one * math.log(total / one) for one in each), 0)
    best = minimise(model, start, ENOUGH, free=np.arange(side - 1, model.size * intercept, side))
    return Null(best.beta, best.value, best.gain)


def ratio_test(
    tested: Array, model: Likelihood, aliased: NullSpace, limit: Limit, null: Null
) -> Test:
    """Firth's penalty stays that of the whole model, so that the two values compare."""
    free = without(model.free, tested)
    df = len(model.free) - len(free)
    if len(aliased.dependent):
        free, df = _with_stand_ins(free, df, tested, model, aliased)
    start, value, gain = null
    if any(unknown % model.side < model.side - 1 for unknown in free.tolist()):
        if limit.model is model:
            inverse = invert(limit.information, free, model.design.workers)
            near = limit.best.beta.copy()
            near[tested] = 0
            near -= inverse @ (limit.information @ (near - limit.best.beta))
            start = near if model.evaluate(near)[0] < null.value else start
        point = lowest(model, minimise(model, start, ENOUGH, free=free), ENOUGH, free=free)
        value, gain = point.value, point.gain
    statistic = max(2 * (value - limit.best.value), 0) if gain <= ENOUGH else math.nan
    kind = "penalised likelihood ratio" if model.penalty else "likelihood ratio"
    return Test(statistic, df, chi_squared_p_value(statistic, df), kind)


def _with_stand_ins(
    free: Array, df: int, tested: Array, model: Likelihood, aliased: NullSpace
) -> tuple[Array, int]:
    """A column that was left out as it depends on the tested ones can take their place."""
    spare = aliased.basis[tested].any(axis=0) & (aliased.dependent[:, None] != tested).all(axis=1)
    if not spare.any():
        return free, df
    stand_ins = aliased.basis[:, spare][without(model.free, free)]
    rank = int(np.linalg.matrix_rank(stand_ins / abs(stand_ins).max(axis=0), 1e-9))
    return np.union1d(free, aliased.dependent[spare]), df - rank


def wald_test(tested: Array, estimates: Estimates) -> Test:
    """NaN where the covariance is singular, as with fewer clusters than terms."""
    block, statistic = estimates.covariance[np.ix_(tested, tested)], math.nan
    errors = np.sqrt(block.diagonal())
    if len(tested) and errors.all() and not estimates.unbounded[tested].any():
        sizes, vectors = np.linalg.eigh(block / np.outer(errors, errors))
        if sizes[0] > 1e-12:
            statistic = float(((estimates.beta[tested] / errors @ vectors) ** 2 / sizes).sum())
    p_value = chi_squared_p_value(statistic, len(tested))
    return Test(statistic, len(tested), p_value, "Wald")
