"""Negative log-likelihoods with their exact curvature, for Firth's method and for inference.

The unknowns are one vector: class by class, each with its intercept last. A softmax's are the
differences from its last class.
"""

import math

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._solvers.sampling import mirrored
from logitkit._storage import Array


class Likelihood:
    """Of one binary classifier or a softmax. Only the `free` unknowns can be told apart.

    `residuals` and `hessian` refer to the latest `evaluate`.
    """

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

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        loss, gradient = super().evaluate(beta)
        design, free = self.design, self.free
        self._information = super().information()
        root = self._information[np.ix_(free, free)]
        pivots = _core.Cholesky(root, 1e-15, design.workers).inverse_pivots
        if not (math.isfinite(loss) and pivots.all()):
            return math.inf, gradient
        inverse_root = np.zeros((self.side, len(free)))
        inverse_root[free] = np.linalg.inv(np.triu(root))
        self.leverages = self.curvature[0] * design.squared_lengths(inverse_root)
        assert self.targets.code is not None
        sides = self.targets.code[0][self.targets.labels]
        pull = self.leverages * (self.residuals[0] / self.weights + sides / 2)
        gradient = gradient + np.append(design.column_sums(pull[None]), pull.sum())
        return loss + float(np.log(pivots).sum()), gradient

    def information(self) -> Array:
        return self._information

    def hessian(self) -> Array:
        """With the leverages held fixed, which is exact where each group of rows has a term."""
        return mirrored(self.design.gram(self.curvature[0] * (1 + self.leverages / self.weights)))
