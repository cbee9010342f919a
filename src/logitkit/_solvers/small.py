"""Ridge problems so small that compiled steps solve them before the general solver is set up."""

from collections.abc import Callable

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._loss import select
from logitkit._solvers.curvature import centred_diagonal
from logitkit._solvers.objective import Moments
from logitkit._solvers.result import End, Fit, side_by_side
from logitkit._solvers.smooth import Goal
from logitkit._storage import Array

Steps = Callable[[_core.Targets, Array], Fit | None]


def by_newton(design: Design, targets: _core.Targets, penalty: Array, theta: Array) -> Fit | None:
    """None if the problem is not tiny, or its optimum is not proven."""
    size = len(theta) * (targets.columns if targets.code is None else 1)
    # The steps need a penalty's bound, or the largest value of a dense X, to end.
    bounded = penalty[0] > 0 or not design.matrix.sparse
    if size * size * (design.n_rows + size) >= 5e6 or design.single or not bounded:
        return None

    def steps(own: _core.Targets, start: Array) -> Fit | None:
        count, value, gap, regular = _core.newton(matrix, own, penalty, start, 20, design.workers)
        return (
            None
            if gap is None
            else Fit(start, value, gap / value, [count], End.OPTIMUM, None, regular)
        )

    matrix = design.matrix.by_columns()
    return _each(steps, targets, theta)


def suits_quasi_newton(design: Design, columns: int, penalty: Array) -> bool:
    """Like short texts: few entries, in many columns that seldom meet."""
    p, entries = design.n_features, design.entries
    small = (entries + 3 * p) * columns < 500_000 and p > 200 and not design.single
    return small and entries < 0.05 * design.n_rows * p and bool(penalty[:-1].all())


def by_quasi_newton(
    design: Design, targets: _core.Targets, penalty: Array, theta: Array, goal: Goal
) -> Fit | None:
    def diagonal(curvature: Array) -> tuple[Array, Array]:
        squares, sums = design.column_sums(curvature, squared=True), design.column_sums(curvature)
        return centred_diagonal(design, Moments(curvature.sum(axis=1), squares, sums), penalty)

    # The goal leaves a margin for estimates, which a proof does not need.
    relative = 3 * goal.relative

    def steps(own: _core.Targets, start: Array) -> Fit | None:
        count, value, gap = _core.quasi_newton(
            design.matrix,
            own,
            penalty,
            start,
            relative,
            goal.absolute,
            100,
            diagonal,
            design.workers,
        )
        return None if gap is None else Fit(start, value, gap / value, [count], End.OPTIMUM)

    return _each(steps, targets, theta)


def _each(steps: Steps, targets: _core.Targets, theta: Array) -> Fit | None:
    """Binary classifiers are solved one by one."""
    if targets.code is None or targets.columns == 1:
        return steps(targets, theta.copy())
    fits = []
    for column in np.arange(targets.columns)[:, None]:
        if not (fit := steps(select(targets, slice(None), column), theta[:, column].copy())):
            return None
        fits.append(fit)
    return side_by_side(fits)
