"""Values of C that span what the data can show, from almost no model to almost no penalty."""

from typing import Any

import numpy as np

from logitkit._estimators import inputs, settings
from logitkit._estimators.training import Training
from logitkit._loss import class_totals
from logitkit._solvers.position import NotFinite
from logitkit._storage import Array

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


def ridge_ends(training: Training) -> tuple[float, float]:
    """The penalty falls from far above the curvature that a row brings to far below it."""
    design, targets = training.design, training.targets
    totals = class_totals(targets)
    shares = totals / totals.sum()
    mass = totals.sum() * (shares * (1 - shares)).mean()
    variances = design.mean_and_variance(targets.weights)[1]
    if not np.isfinite(variances).all():
        raise NotFinite
    curvatures = mass * variances / training.ridge().penalty[:-1]
    curvatures = curvatures[(curvatures > 0) & (curvatures < np.inf)]
    if not len(curvatures):
        return 1e-4, 1e4
    n, p = rows_worth(training), len(curvatures)
    # Raw tables have a few columns that dwarf the others. Text has mostly rare ones.
    weakest = 1e-2 * p * np.median(curvatures) if n > p else 1e-3 * curvatures.sum()
    return n / (min(n, 1000) * curvatures.sum()), n / weakest


def rows_worth(training: Training) -> float:
    """Whole weights count as repeated rows, and small ones as one row each."""
    weights = training.targets.weights
    return max(training.design.n_rows, 0 if weights is None else float(weights.sum()))
