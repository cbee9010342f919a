"""Values of C that span what the data can show, from almost no model to almost no penalty."""

from typing import Any

import numpy as np

from logitkit._centering import spread
from logitkit._estimators import inputs, settings
from logitkit._estimators.training import Training
from logitkit._loss import class_totals
from logitkit._solvers.result import NotFinite
from logitkit._storage import Array, Csr

MOST_CS = 100_000


def check_Cs(Cs: Any) -> Array | int:
    """The values, or how many to choose."""
    if np.ndim(Cs) == 0:
        values: Array | int = settings.count("Cs, unless a list of values,", Cs)
    else:
        values = inputs.check_finite(Cs, "Cs", (len(Cs),)).copy()
        if not len(values) or values.min() < 1e-300:
            raise ValueError(f"Cs must hold one or more positive numbers, not {Cs!r}")
    if (values if isinstance(values, int) else len(values)) > MOST_CS:
        raise ValueError(f"Cs may have at most {MOST_CS:,} values")
    return values


def lasso_ends(top: float, span: float) -> tuple[float, float]:
    """From the last C at which all is zero, given the strength `top` that holds it so."""
    # The margin keeps rounding from letting the first coefficient in.
    first = (1 - 1e-10) / top if top > 1e-290 else 1.0
    return first, first * span


def useful_ends(training: Training) -> list[float]:
    """Values of C that the best one should lie between, whatever the columns' scales."""
    if not training.l1_ratio:
        return list(ridge_ends(training))
    tall = _rows_worth(training) > training.design.n_features
    ends = list(lasso_ends(training.lasso(0).top, 1e4 if tall else 1e3))
    # The smallest column, too, must be able to come in on a slope of well under its noise.
    noise = np.sqrt(_curvatures(training)) / training.task().l1
    noise = noise[_usable(noise) & _common(training)]
    if len(noise):
        ends.append(max(ends[1], (100 if tall else 10) / noise.min()))
    return ends + [ridge_ends(training)[1]] * (training.l1_ratio < 0.1)


def ridge_ends(training: Training) -> tuple[float, float]:
    """The penalty falls from the curvature of all the rows to far below that of one."""
    curvatures = _curvatures(training) / training.ridge().penalty[:-1]
    usable = _usable(curvatures)
    if not usable.any():
        return 1e-4, 1e4
    n, p, total = _rows_worth(training), int(usable.sum()), curvatures[usable].sum()
    typical = np.median(curvatures[usable]) if n > p else total / p
    least = curvatures[usable & _common(training)].min(initial=typical)
    return 1 / total, n / (p * least * (1e-2 if n > p else 1e-3))


def _usable(values: Array) -> Array:
    """Constant and unpenalised columns say nothing about C."""
    return (values > 0) & (values < np.inf)


def _curvatures(training: Training) -> Array:
    """The loss's along each centred column, at the base rates."""
    totals = class_totals(training.targets)
    shares = totals / totals.sum()
    variances = training.ridge().variances()
    if not np.isfinite(variances).all():
        raise NotFinite
    return np.asarray(totals.sum() * (shares * (1 - shares)).mean() * variances)


def _common(training: Training) -> Array:
    """Marks the columns that vary in more than a few rows in a hundred.

    A rare word or pixel has a small variance too, but that calls for no weaker penalty.
    """
    design, weights = training.design, training.targets.weights
    rows = spread(design.n_rows, min(2000, max(50, 2**20 // design.n_features)), None)
    sample, columns = design.take(rows), np.arange(design.n_features)
    if isinstance(design.source, Csr):
        counts = np.bincount(design.source.take(sample.rows).indices, minlength=len(columns))
        columns = np.flatnonzero(counts >= 0.03 * len(rows))
    common = np.zeros(design.n_features, bool)
    if len(columns):
        cells = sample.columns(columns).dense_rows(np.arange(len(rows)))
        weights = None if weights is None else weights[rows]
        cells = abs(cells - np.average(cells, 0, weights))
        common[columns] = np.average(cells, 0, weights) ** 2 > 0.15 * np.average(
            cells**2, 0, weights
        )
    return common


def _rows_worth(training: Training) -> float:
    """Whole weights count as repeated rows, and small ones as one row each."""
    weights = training.targets.weights
    return max(training.design.n_rows, 0 if weights is None else float(weights.sum()))
