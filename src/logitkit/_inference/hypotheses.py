"""Tests that several unknowns are all zero."""

import math
from typing import NamedTuple

import numpy as np

from logitkit._inference.distributions import chi_squared_p_value
from logitkit._inference.estimates import Estimates
from logitkit._inference.limit import Limit
from logitkit._inference.profile import ENOUGH
from logitkit._loss import class_totals
from logitkit._solvers.likelihood import FirthLikelihood, Likelihood
from logitkit._solvers.polish import Point, invert, minimise
from logitkit._solvers.rank import NullSpace, without
from logitkit._storage import Array


class Test(NamedTuple):
    """A χ² test. `kind` is "likelihood ratio", "penalised likelihood ratio" or "Wald"."""

    statistic: float
    df: int
    p_value: float
    kind: str


def null_point(model: Likelihood, intercept: bool) -> Point:
    """The best with the intercepts alone."""
    targets, totals = model.targets, class_totals(model.targets)
    start = np.zeros((len(totals) - 1) * model.side)
    intercepts = np.arange(model.side - 1, len(start) * intercept, model.side)
    if intercept:
        offset = 0 if targets.offset is None else targets.offset.mean(axis=0)
        # Without slopes, Firth's penalty is that of half a row of each class for each unknown.
        added = len(model.free) / 2 if isinstance(model, FirthLikelihood) else 0
        rates = np.log(totals + added) - (offset if targets.code is None else np.append(offset, 0))
        start[intercepts] = rates[:-1] - rates[-1]
        if targets.offset is None and type(model) is Likelihood:
            return Point(start, float(-totals @ np.log(totals / totals.sum())), 0 * start, 0, 0)
    return minimise(model, start, ENOUGH, free=intercepts)


def ratio_test(
    tested: Array, model: Likelihood, aliased: NullSpace, limit: Limit, null: Point
) -> Test:
    """Firth's penalty stays that of the whole model, so that the two values compare."""
    firth = isinstance(model, FirthLikelihood)
    free = without(model.free, tested)
    df = len(model.free) - len(free)
    # A column that was left out as it depends on the tested ones can take their place.
    spare = aliased.basis[tested].any(axis=0) & (aliased.dependent[:, None] != tested).all(axis=1)
    if spare.any():
        stand_ins = aliased.basis[:, spare][without(model.free, free)]
        df -= int(np.linalg.matrix_rank(stand_ins / abs(stand_ins).max(axis=0), 1e-9))
        free = np.union1d(free, aliased.dependent[spare])
    point, start = null, null.beta
    if (free % model.side < model.side - 1).any():
        if limit.model is model:
            near, inverse = (
                limit.best.beta.copy(),
                invert(limit.information, free, model.design.workers),
            )
            near[tested] = 0
            near -= inverse @ (limit.information @ (near - limit.best.beta))
            start = near if model.evaluate(near)[0] < null.value else start
        point = minimise(model, start, ENOUGH, free=free)
    statistic = max(2 * (point.value - limit.best.value), 0) if point.gain <= ENOUGH else math.nan
    kind = "penalised likelihood ratio" if firth else "likelihood ratio"
    return Test(statistic, df, chi_squared_p_value(statistic, df), kind)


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
