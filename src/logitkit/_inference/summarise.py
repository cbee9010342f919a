"""From a fitted model and its rows to a `Summary`."""

import copy
import math
from typing import Any

import numpy as np

from logitkit._core import Targets
from logitkit._estimators import inputs, labels
from logitkit._estimators.firth import FirthLogisticRegression
from logitkit._estimators.given import Given
from logitkit._estimators.training import Training, running
from logitkit._inference import distributions, sandwich
from logitkit._inference.estimates import Estimates
from logitkit._inference.hypotheses import Test, null_point, ratio_test, wald_test
from logitkit._inference.limit import Limit, aliases, at_maximum, in_the_limit
from logitkit._inference.profile import Profile
from logitkit._inference.request import Request
from logitkit._inference.summary import Summary
from logitkit._layouts import Work
from logitkit._solvers.likelihood import FirthLikelihood, Likelihood
from logitkit._solvers.polish import minimise
from logitkit._solvers.position import NotFinite
from logitkit._solvers.rank import MOST_UNKNOWNS, present_unknowns, without
from logitkit._storage import Array, is_narrow

_EVENT_FIRST = np.array([[1, -1]], np.int8)


def summarise(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, request: Request
) -> Summary:
    _check_model(model)
    data = model._check_like_fit(X, fitting=True)
    n = data.shape[0]
    if sample_weight is not None:
        sample_weight = inputs.check_weights(sample_weight, "sample_weight", n)
    if model._needs_offset and offset is None:
        raise ValueError("The model was fitted with an offset, so summary needs the same one")
    firth = isinstance(model, FirthLogisticRegression)
    request = request.settled(sample_weight, model.class_weight is not None, firth)
    classes, numbers = labels.encode(labels.check_y(y, n))
    given = Given(data, model.term_names_, None, classes, numbers, sample_weight, offset)
    with running(model, given) as run:
        run.workers.limit_blas()
        training = Training(model, given, 0, run)
        if firth and request.errors != "classical":
            _refuse_separation(training, request)
        return _Analysis(model, training, given, request).summary()


def _refuse_separation(training: Training, request: Request) -> None:
    if training.separating_columns(training.fit(0, lambda _: None), 0) is not None:
        raise ValueError(
            f"The classes are separated, and {request.errors} errors would be far too small there, "
            "as the residuals that they rest on vanish. Use classical errors"
        )


def _check_model(model: Any) -> None:
    model._require_fit()
    if not len(model._record):
        raise ValueError(
            "summary needs a fit without a penalty: a penalty biases the coefficients toward zero, "
            "so their errors and p-values would mislead. Fit with C=np.inf, or use "
            "FirthLogisticRegression"
        )
    if model._scheme.name not in ("binary", "softmax"):
        raise ValueError(
            'summary needs one likelihood for all the classes. Fit with multiclass="softmax"'
        )
    if not model.fit_intercept and np.any(model.intercept_):
        raise ValueError("fit_intercept has changed since the fit; fit again")
    unknowns = (len(model.classes_) - 1) * (np.shape(model.coef_)[1] + 1)
    if unknowns > MOST_UNKNOWNS + 1:
        raise ValueError(f"summary takes up to {MOST_UNKNOWNS:,} coefficients, not {unknowns:,}")


def _other_rows(how: str) -> ValueError:
    return ValueError(
        f"These are not the rows, labels, weights and offset that the model was fitted to: {how}. "
        "Standard errors hold only at their own optimum, where the score is zero. Pass summary the "
        "same arguments as fit, or fit again"
    )


class _Analysis:
    """Unknowns are in the order of `Likelihood`, for the design's centred columns."""

    def __init__(self, model: Any, training: Training, given: Given, request: Request) -> None:
        self.fitted, self.request, self.intercept = model, request, training.intercept
        if training.classes.tolist() != model.classes_.tolist():
            raise _other_rows(f"the classes are {training.classes.tolist()}")
        self.order, self.factors = request.class_order(model.classes_), request.factor_terms(model)
        design, targets = training.design, _reference_last(training.targets, self.order)
        rows = slice(None) if design.rows is None else design.rows
        clusters = request.cluster_numbers(len(given.numbers))
        self.clusters = None if clusters is None else clusters[rows]
        counts = given.weights if request.weights == "counts" else None
        self.counts = None if counts is None else counts[rows]
        self.n = design.n_rows if self.counts is None else round(self.counts.sum())
        design.use_double()
        design.repack(Work(targets.columns, 10, 3))

        self.firth = isinstance(model, FirthLogisticRegression)
        self.side = design.n_features + 1
        self.unknowns = np.arange((len(self.order) - 1) * self.side).reshape(-1, self.side)
        present = present_unknowns(self.side, len(self.unknowns), self.intercept)
        self.whole = (FirthLikelihood if self.firth else Likelihood)(design, targets, present)
        theta = model._theta(design.center)
        theta = theta if targets.code is None else np.column_stack([0 * theta, theta])
        beta = (theta[:, self.order[:-1]] - theta[:, self.order[-1:]]).T.ravel()
        self.allowance = self._check_rows(beta, is_narrow(given.data))
        self.aliased = aliases(self.whole, self.intercept, len(self.order))
        self.whole.free = without(present, self.aliased.dependent)
        self.limit = self._maximum(self.aliased.cleared(beta))

    def _check_rows(self, beta: Array, narrow: bool) -> float:
        """Returns how much of the loss the fit may have left."""
        rows, weight, loss, _ = self.fitted._record
        whole = self.whole
        found = Likelihood.evaluate(whole, beta)[0]
        if not math.isfinite(found):
            raise NotFinite
        if whole.design.n_rows != rows:
            raise _other_rows(f"there are {whole.design.n_rows:,} rows, not {rows:,.0f}")
        if not math.isclose(whole.weights.sum(), weight):
            raise _other_rows(f"the weights add up to {whole.weights.sum():g}, not {weight:g}")
        allowance = float((3e-6 if narrow else 3e-7) * loss)
        if abs(found - loss) > allowance + 1e-9 * weight / rows:
            raise _other_rows(f"the log-likelihood is {-found:.8g}, not {-loss:.8g}")
        return allowance

    def _maximum(self, beta: Array) -> Limit:
        if math.isnan(self.fitted.optimality_gap_):
            # A fit may stop at the first sign of separation.
            gap, enough = self.fitted._record[3], 1e-3 * float(self.whole.weights.mean())
            if not gap <= enough:
                near = minimise(self.whole, beta, enough / 10)
                beta, gap = near.beta, 3 * near.gain
            limit = in_the_limit(self.whole, beta, self.intercept, gap)
            return limit or at_maximum(self.whole, beta, self.aliased)
        limit = at_maximum(self.whole, beta, self.aliased)
        # Leaving out a column that is only nearly dependent moves the optimum too.
        converged = len(self.aliased.dependent) and self.fitted._record[3] < self.allowance
        if limit.first_gain > 10 * self.allowance and not converged:
            raise ValueError(
                "The score is not zero at the model's coefficients, so standard errors do not "
                "hold. Either the fit did not converge, and needs a higher max_iter, or these are "
                "not its rows and weights"
            )
        if limit.best.steps > 8 and not self.firth:
            # Steps that go on and on follow a separation that the fit stopped short of.
            return in_the_limit(self.whole, limit.best.beta, self.intercept, 0) or limit
        return limit

    def summary(self) -> Summary:
        limit, request, design = self.limit, self.request, self.whole.design
        loss, residual_part = limit.model.loss, self._score_covariance()
        covariance = limit.inverse
        if residual_part is not None:
            covariance = limit.inverse @ residual_part @ limit.inverse
        estimates = Estimates(
            limit.best.beta, covariance, design.center, self.intercept, self.aliased, limit.unseen
        )
        z = distributions.critical_value(request.level)
        coef, error = estimates.coef, np.sqrt(estimates.reported_covariance.diagonal())
        p_value = distributions.normal_p_values(coef / error)
        conf_int = np.column_stack([coef - z * error, coef + z * error])
        if request.intervals == "profile":
            self._profile(estimates, z, p_value, conf_int)
        null = null_point(self.whole, self.intercept)

        def test(terms: Array | slice) -> Test:
            tested = self.unknowns[:, terms].ravel()
            if request.errors == "classical":
                return ratio_test(tested, self.whole, self.aliased, limit, null)
            return wald_test(np.intersect1d(tested, self.whole.free), estimates)

        null_loss = null.value
        if self.firth:
            plain = Likelihood(design, self.whole.targets, self.whole.free)
            null_loss = null_point(plain, self.intercept).value
        shape = (-1,) if len(self.order) == 2 else (len(self.unknowns), -1)
        true_likelihood = request.weights != "sampling" and self.fitted.class_weight is None
        return Summary(
            names=["intercept"] * self.intercept + self.fitted.term_names_.tolist(),
            events=self.fitted.classes_[self.order[:-1]].tolist(),
            reference_class=self.fitted.classes_.tolist()[self.order[-1]],
            coef=coef.reshape(shape),
            std_error=error.reshape(shape),
            p_value=p_value.reshape(shape),
            conf_int=conf_int.reshape(*shape, 2),
            status=estimates.status.reshape(shape),
            covariance=estimates.reported_covariance,
            level=request.level,
            errors=str(request.errors),
            intervals=str(request.intervals),
            n_rows=self.n,
            n_clusters=None if self.clusters is None else len(np.unique(self.clusters)),
            n_parameters=len(self.whole.free),
            log_likelihood=-loss,
            null_log_likelihood=-null_loss,
            penalised_log_likelihood=-limit.best.value if self.firth else None,
            model_test=test(slice(-1)),
            factor_tests={name: test(terms) for name, terms in self.factors.items()},
            _is_likelihood=true_likelihood,
            _estimates=estimates,
            _model=copy.copy(self.fitted),
            _order=self.order,
        )

    def _score_covariance(self) -> Array | None:
        if self.clusters is not None:
            return sandwich.of_clusters(
                self.limit.model, self.clusters, self.n, len(self.whole.free)
            )
        if self.request.errors == "robust":
            return sandwich.of_rows(self.limit.model, self.counts)
        return None

    def _profile(self, estimates: Estimates, z: float, p_value: Array, conf_int: Array) -> None:
        limit = self.limit
        for term in np.flatnonzero(estimates.status == ""):
            profile = Profile(limit.model, limit.best, limit.inverse, estimates.transform[term])
            conf_int[term] = profile.bound(-z), profile.bound(z)
            p_value[term] = distributions.chi_squared_p_value(profile.statistic(0), 1)


def _reference_last(targets: Targets, order: Array) -> Targets:
    numbers, offset = order.argsort().astype(np.int32)[targets.labels], targets.offset
    if targets.code is None:
        offset = None if offset is None else offset[:, order]
        return Targets("softmax", len(order), numbers, None, targets.weights, offset)
    offset = offset if offset is None or order[0] == 1 else -offset
    return Targets("logistic", 1, numbers, _EVENT_FIRST, targets.weights, offset)
