"""Logistic regression, fitted to its optimum."""

import copy
import math
from typing import Any, Self

import numpy as np

from logitkit._core import Targets
from logitkit._design import Design
from logitkit._estimators import export, inputs, labels, settings
from logitkit._estimators.linear import LinearClassifier
from logitkit._estimators.schemes import make_scheme
from logitkit._exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning, warn
from logitkit._runtime import Workers
from logitkit._solvers.position import NotFinite
from logitkit._solvers.rank import dependent_columns
from logitkit._solvers.ridge import PINNED, Fit, Ridge
from logitkit._solvers.smooth import End
from logitkit._storage import Array, Data, is_narrow

_SOLVERS = (None, "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticRegression(LinearClassifier):
    """Minimises `C * sum(weight * log_loss) + sum(penalty_factor * W²) / 2`.

    The method follows from the data, and columns need no scaling.

    Parameters
    ----------
    C : the inverse of the penalty's strength; `np.inf` is no penalty.
    l1_ratio : must be 0; the L1 penalty is not available.
    fit_intercept : whether to add an unpenalised intercept.
    class_weight : "balanced", or a dict from label to weight.
    multiclass : "softmax", "ovr", "ovo", "ecoc", or a classes x classifiers matrix of -1, 0, 1.
    rescale : a factor or "std"; fit as if X had been scaled so. `coef_` stays in X's units.
    penalty_factor : a weight on each feature's penalty; 0 leaves it unpenalised.
    tol : how far above its minimum the objective may end, relatively.
    max_iter : the most steps.
    warm_start : start from the last fit.
    random_state : the seed of the "ecoc" matrix.
    n_jobs : the most threads; None or -1 is every core that the process may use.
    verbose : show progress on standard error.
    solver, penalty : scikit-learn's values. `penalty=None` is `C=np.inf`; `solver` is ignored.
    """

    optimality_gap_: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multiclass: Any = "softmax",
        rescale: float | str | None = None,
        penalty_factor: Any = None,
        tol: float = 1e-7,
        max_iter: int = 10_000,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: str | None = None,
        penalty: str | None = "l2",
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multiclass = multiclass
        self.rescale = rescale
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.penalty = penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to the optimum. `offset` is added to the margins, and prediction needs it too."""
        data, names = inputs.check_X(X), inputs.feature_names(X)
        n = data.shape[0]
        classes, numbers = labels.encode(labels.check_y(y, n))
        weights = labels.row_weights(classes, numbers, sample_weight, self.class_weight)
        rows = None
        if weights is not None and not weights.all():
            # The solver never reads rows without weight.
            inputs.refuse_non_finite(data, names)
            rows = weights.nonzero()[0]
            present, numbers = labels.encode(numbers[rows])
            classes, weights = classes[present], weights[rows]
        labels.require_two(classes)
        scheme = make_scheme(self.multiclass, len(classes), self.random_state)
        if offset is not None:
            offset = inputs.check_offset(offset, n, scheme.columns, softmax=scheme.code is None)
            offset = offset if rows is None else offset[rows]
        targets = scheme.targets(numbers, weights, offset)
        try:
            fit, design = self._solve(data, rows, targets, names)
        except NotFinite:
            inputs.refuse_non_finite(data, names)
            raise ValueError(
                "The objective overflows: X or the weights are too large, or C is too small"
            ) from None
        self._keep(fit.theta, design.center, classes, scheme, names)
        self.n_iter_, self.optimality_gap_ = np.array(fit.steps), fit.gap
        self._needs_offset = offset is not None
        # Products with many classes are bound by arithmetic, so there float32 halves the time.
        self._predicts_in_float32 = design.single and not design.shifted and scheme.columns >= 16
        return self

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn model with the same probabilities, or a ValueError if none exists.

        It is a `OneVsRestClassifier` for "ovr", and otherwise a `LogisticRegression`. Settings
        are carried over only where they mean the same, so refitting it may give another model.
        """
        self._require_fit()
        if self._needs_offset:
            raise ValueError("scikit-learn has no equivalent of a model fitted with an offset")
        shared = ("fit_intercept", "class_weight", "max_iter", "warm_start")
        carried = {name: copy.copy(getattr(self, name)) for name in shared}
        factor = settings.rescale_factor(self.rescale)
        if not self._strength():
            carried["C"] = math.inf
        elif factor is not None and self.penalty_factor is None:
            carried["C"] = self.C * factor**2
        names = getattr(self, "feature_names_in_", None)
        return export.to_sklearn(self._scheme, *self._coefficients(), self.classes_, names, carried)

    def _solve(
        self, X: Data, rows: Array | None, targets: Targets, names: Array | None
    ) -> tuple[Fit, Design]:
        intercept = settings.flag("fit_intercept", self.fit_intercept)
        tol = settings.positive("tol", self.tol, zero=True)
        max_iter = settings.count("max_iter", self.max_iter)
        strength = self._strength()
        single = is_narrow(X) and math.prod(X.shape) * targets.columns > 10**6 and tol >= 1e-9
        with (
            Workers(settings.jobs(self.n_jobs)) as workers,
            np.errstate(all="ignore"),
            settings.progress_bar(self.verbose, None, "pass") as advance,
        ):
            design = Design(X, workers, single=single, centred=intercept, rows=rows)
            penalty = self._penalty(design, strength, targets.weights, intercept)
            report = (lambda gap: advance(1, f"gap {gap:.0e}")) if self.verbose else None
            start = self._warm_start(design, targets, intercept)
            fit = Ridge(design, targets, penalty, tol, max_iter, report).fit(start)
            bounded = strength and self.penalty_factor is None
            dependent = [] if bounded or penalty[:-1].all() else dependent_columns(design, penalty)
        if not intercept:
            fit.theta[-1] = 0
        if fit.end is End.SEPARATED:
            fit.gap = math.nan
        _warn_about(fit, dependent, names)
        return fit, design

    def _strength(self) -> float:
        """1 / C, after scikit-learn's older settings are translated."""
        if self.solver not in _SOLVERS:
            raise ValueError(f"solver must be one of {_SOLVERS}, not {self.solver!r}")
        if self.penalty not in (None, "none", "l1", "l2", "elasticnet", "deprecated"):
            raise ValueError(f"penalty must be 'l2' or None, not {self.penalty!r}")
        C = settings.positive("C", self.C, infinite=True)
        ratio = settings.positive("l1_ratio", self.l1_ratio or 0, zero=True)
        if self.penalty in (None, "none") or math.isinf(C):
            return 0.0
        if ratio or self.penalty == "l1":
            raise ValueError("Only the L2 penalty is available: l1_ratio must be 0")
        return 1 / C

    def _penalty(
        self, design: Design, strength: float, weights: Array | None, intercept: bool
    ) -> Array:
        """Rescaling X is the same as rescaling each feature's penalty."""
        p, factor = design.n_features, settings.rescale_factor(self.rescale)
        penalty = np.empty(p + 1)
        penalty.fill(strength)
        if self.penalty_factor is not None:
            penalty[:p] *= inputs.check_weights(self.penalty_factor, "penalty_factor", p)
        if factor is None:
            penalty[:p] *= design.mean_and_deviation(weights)[1] ** 2
        elif factor != 1:
            penalty /= factor * factor
        penalty[p] = 0 if intercept else PINNED
        return penalty

    def _warm_start(self, design: Design, targets: Targets, intercept: bool) -> Array | None:
        if not (settings.flag("warm_start", self.warm_start) and hasattr(self, "_scheme")):
            return None
        if np.shape(self.coef_) != (targets.columns, design.n_features):
            return None
        theta = self._theta(design.center)
        theta[-1] *= intercept
        return theta - theta.mean(axis=1, keepdims=True) if targets.code is None else theta


def _warn_about(fit: Fit, dependent: list[int], names: Array | None) -> None:
    if dependent:
        shown = dependent[:100] if names is None else names[dependent[:100]].tolist()
        warn(
            CollinearityWarning,
            f"The columns {shown}{' and more' * (len(dependent) > 100)} are constant or linearly "
            "dependent, so without a penalty their coefficients are not unique. Drop the "
            "redundant ones, or use a finite C.",
        )
    if fit.end is End.SEPARATED:
        warn(
            SeparationWarning,
            "The data show complete or quasi-complete separation, so without a penalty there is no "
            "optimum: some coefficients grow without bound, and their sizes mean nothing. Use a "
            "finite C, or Firth's method.",
        )
    elif fit.end is not End.OPTIMUM:
        cause = "max_iter was reached" if fit.end is End.OUT_OF_STEPS else "rounding stopped it"
        warn(
            ConvergenceWarning,
            f"The fit did not converge, as {cause}. The gap left is about {fit.gap:.1e} of the "
            "objective.",
        )
