"""The unknowns and their covariance, taken from the centred columns to those that the user has."""

from dataclasses import dataclass

import numpy as np

from logitkit._lazy import lazy
from logitkit._solvers.rank import NullSpace
from logitkit._storage import Array

DEPENDENT, SEPARATED = "dependent", "separated"
_NOISE = 1e-6


@dataclass(frozen=True)
class Estimates:
    """`unseen` holds the `aliased` directions and those of any separation."""

    beta: Array
    covariance: Array
    center: Array
    intercept: bool
    aliased: NullSpace
    unseen: NullSpace

    @lazy
    def transform(self) -> Array:
        """Reported coefficients x unknowns. Each class's intercept comes first."""
        side = len(self.center) + 1
        block = np.vstack([np.append(-self.center, 1), np.eye(side)[:-1]])[1 - self.intercept :]
        return block if len(self.beta) == side else np.kron(np.eye(len(self.beta) // side), block)

    @lazy
    def unbounded(self) -> Array:
        """The directions of separation that remain once the dependent columns are left out."""
        new = (self.unseen.dependent[:, None] != self.aliased.dependent).all(axis=1)
        return self.unseen.basis[:, new]

    def depends_on(self, combinations: Array, directions: Array) -> Array:
        """Which of some combinations of the unknowns change along any of the `directions`."""
        moves, sizes = combinations @ directions, abs(combinations) @ abs(directions)
        return np.asarray((abs(moves) > _NOISE * sizes).any(axis=1))

    @lazy
    def status(self) -> Array:
        status = np.where(self.depends_on(self.transform, self.unbounded), SEPARATED, "")
        own = len(self.beta) - 1 - (self.transform[:, ::-1] != 0).argmax(axis=1)
        # Information that has rounded to nothing leaves an unknown as open as separation does.
        fixed = (own[:, None] == self.unseen.dependent).any(axis=1)
        status[(self.covariance.diagonal()[own] == 0) & ~fixed] = SEPARATED
        status[(own[:, None] == self.aliased.dependent).any(axis=1)] = DEPENDENT
        return status

    @property
    def coef(self) -> Array:
        return np.where(self.status == "", self.transform @ self.beta, np.nan)

    @lazy
    def reported_covariance(self) -> Array:
        known = self.status == ""
        covariance = self.transform @ self.covariance @ self.transform.T
        return np.where(known & known[:, None], (covariance + covariance.T) / 2, np.nan)
