"""Negative log-likelihoods with their exact curvature, for Firth's method and for inference.

The unknowns are one vector: class by class, each with its intercept last. A softmax's are the
differences from its last class.
"""

import math

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._solvers.leads import sides_of
from logitkit._solvers.sampling import mirrored
from logitkit._storage import Array


class Likelihood:
    """Of one binary classifier or a softmax. Only the `free` unknowns can be told apart.

    `residuals` and `hessian` refer to the latest `evaluate`.
    """

    @property
    def may_have_other_minima(self) -> bool:
        return False

    def __init__(self, design: Design, targets: _core.Targets, free: Array) -> None:
        self.design, self.targets, self.free = design, targets, free
        self.side, shape = design.n_features + 1, (targets.columns, design.n_rows)
        self.weights = (
            np.broadcast_to(1.0, shape[1]) if targets.weights is None else targets.weights
        )
        self.curvature, self.residuals = np.empty(shape), np.empty(shape)
        self.probabilities = np.empty(shape) if targets.code is None else None
        self.loss = math.nan

    def theta(self, beta: Array) -> Array:
        if self.probabilities is None:
            return beta[:, None]
        theta = np.zeros((self.side, self.targets.columns))
        theta[:, : len(beta) // self.side] = beta.reshape(-1, self.side).T
        return theta

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        theta = self.theta(beta)
        out, stored = np.empty_like(theta), (self.curvature, self.probabilities, self.residuals)
        [self.loss] = self.design.gradient(self.targets, theta, out, *stored)
        return self.loss, out.T.ravel()[: len(beta)]

    def information(self) -> Array:
        if self.probabilities is None:
            return mirrored(self.design.gram(self.curvature[0]))
        zeros = np.zeros(self.side)
        return mirrored(self.design.hessian(self.weights, self.probabilities, zeros)[0])

    def hessian(self) -> Array:
        return self.information()


class FirthLikelihood(Likelihood):
    """Less half the log-determinant of the information. For two classes."""

    def __init__(self, design: Design, targets: _core.Targets, free: Array) -> None:
        super().__init__(design, targets, np.sort(free))
        self._half_sides = 0.5 - sides_of(targets)

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        loss, gradient = super().evaluate(beta)
        design, free, curvature = self.design, self.free, self.curvature[0]
        self._upper = design.gram(curvature)
        factor = _core.Cholesky(self._upper.take(free, 0).take(free, 1), 1e-15, design.workers)
        if not (math.isfinite(loss) and factor.inverse_pivots.all()):
            return math.inf, gradient
        whitening = np.eye(self.side)[free]
        factor.solve(whitening, True)
        self.leverages = curvature * design.squared_lengths(whitening)
        # Each row is pulled toward a probability of one half.
        pull = self.leverages * (self.residuals[0] / self.weights + self._half_sides)
        gradient[:-1] += design.column_sums(pull[None])[:, 0]
        gradient[-1] += pull.sum()
        return loss + float(np.log(factor.inverse_pivots).sum()), gradient

    @property
    def may_have_other_minima(self) -> bool:
        """The penalty gains from keeping a row of high leverage uncertain, against the loss."""
        return self.count_high_leverages() > 0

    def count_high_leverages(self) -> int:
        return int(np.count_nonzero(self.leverages / self.weights > 0.3))

    def information(self) -> Array:
        return mirrored(self._upper)

    def hessian(self) -> Array:
        """With the leverages held fixed, which is exact where each group of rows has a term."""
        return mirrored(self.design.gram(self.curvature[0] * (1 + self.leverages / self.weights)))
