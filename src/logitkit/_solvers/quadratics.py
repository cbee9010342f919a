"""Quadratic models of the loss for the proximal solver, and what they cost in cycles."""

import functools
from typing import NamedTuple

import numpy as np

from logitkit import _core
from logitkit._costs import CALL_CYCLES
from logitkit._design import Design
from logitkit._solvers import sampling
from logitkit._storage import Array, Csr

_MEMORY = 2**30


class Point(NamedTuple):
    """Vectors are columns x (features + 1), and the rows' numbers columns x rows."""

    theta: Array
    gradient: Array
    curvature: Array
    probabilities: Array | None


class Cost(NamedTuple):
    """To build the model, and to move one unknown in it; and a typical fit's builds, steps, and
    moves of each non-zero."""

    build: float
    move: float
    builds: float
    steps: float
    sweeps: float


class Kind:
    """Builds models of one kind for one design."""

    # How many steps may correct a model before it is built anew.
    pairs = 0
    # How closely a model is worth minimising.
    accuracy = 1e-5

    def __init__(self, design: Design, targets: _core.Targets) -> None:
        self.design, self.columns = design, targets.columns
        self.weights = np.ones(design.n_rows) if targets.weights is None else targets.weights

    def cost(self, non_zeros: int) -> Cost | None:
        """None if the model does not suit the problem or is too large."""
        raise NotImplementedError

    def build(self, at: Point, l1: Array, pairs: int) -> _core.Quadratic:
        raise NotImplementedError

    def shift(self) -> Array | None:
        """The centre that the model takes off the features, if any."""
        return None


class Columns(Kind):
    """The exact Hessian, through the columns of X. It suits wide and sparse data."""

    accuracy = 0.1

    def cost(self, non_zeros: int) -> Cost | None:
        design, X = self.design, self.design.source
        length = design.n_rows if not isinstance(X, Csr) else len(X.values) / design.n_features
        if 8 * length * (2 * design.n_features + non_zeros) > max(_MEMORY, design.budget):
            return None
        move = 60 + length * (4 if isinstance(X, Csr) else 0.8) * min(self.columns, 2)
        return Cost(CALL_CYCLES + 2 * non_zeros * move, move, 10, 10, 200)

    @functools.cached_property
    def _transposed(self) -> tuple[Array, Array | None, Array, Array | None]:
        """Values, rows and pointers, with a last column of ones; and the centre taken off."""
        design, X, n = self.design, self.design.source, self.design.n_rows
        if isinstance(X, Csr):
            matrix = (X.to_scipy() if design.rows is None else X.to_scipy()[design.rows]).tocsc()
            matrix.sum_duplicates()
            values = np.concatenate([matrix.data, np.ones(n)], dtype=float)
            rows = np.concatenate([matrix.indices, np.arange(n)], dtype=np.int32)
            return values, rows, np.append(matrix.indptr.astype(np.int64), len(rows)), None
        values = np.ones((design.n_features + 1, n))
        np.subtract((X if design.rows is None else X[design.rows]).T, design.center[:, None], values[:-1])
        means = values[:-1].mean(axis=1) * self.centred
        values[:-1] -= means[:, None]
        return values, None, np.arange(len(values) + 1, dtype=np.int64) * n, means

    def shift(self) -> Array | None:
        return self._transposed[3]

    def build(self, at: Point, l1: Array, pairs: int) -> _core.Quadratic:
        self.centred = not l1[0, -1]
        live = np.flatnonzero((at.theta != 0) | (abs(at.gradient) >= l1))
        scales = np.sqrt(at.curvature[0] if at.probabilities is None else self.weights)
        return _core.ColumnQuadratic(*self._transposed[:3], live, scales, at.probabilities)


class Blocks(Kind):
    """A Gram matrix for each class, from a sample of the rows that matter to it."""

    pairs, accuracy = 40, 0.1

    def cost(self, non_zeros: int) -> Cost | None:
        design, side = self.design, self.design.n_features + 1
        if 16 * self.columns * side * side > _MEMORY:
            return None
        block = 2 * sampling.gram_cycles(design) + 25 * design.n_rows + 400_000
        build = self.columns * block + 2 * design.pass_cycles(self.columns)
        factors = 30 * non_zeros**3 / self.columns**2 / 20
        return Cost(build + factors / 3, 100 + side, 3, 25 if self.columns == 1 else 70, 600)

    def build(self, at: Point, l1: Array, pairs: int) -> _core.Quadratic:
        design, side = self.design, self.design.n_features + 1
        squares = design.column_sums(at.curvature, squared=True)
        sizes = sampling.row_sizes(design, squares.mean(axis=1))
        blocks = np.empty((self.columns, side, side))

        def fill(column: int) -> None:
            own = at.curvature[column], sizes, squares[:, column], at.theta[column, :-1]
            blocks[column] = sampling.gram(design, *own, single=False, draw=column)

        design.workers.each(fill, range(self.columns), self.columns * sampling.gram_cycles(design))
        return _core.GramQuadratic(blocks, pairs)


class Exact(Kind):
    """The whole Hessian. It suits few unknowns, however ill-conditioned."""

    pairs = 12

    def cost(self, non_zeros: int) -> Cost | None:
        design, size = self.design, self.columns * (self.design.n_features + 1)
        if 16 * size * size > _MEMORY:
            return None
        gram = design.n_rows * design.gram_cycles(max(1, self.columns * (self.columns - 1) // 2))
        return Cost(gram + 6 * size**2 + non_zeros**3 / 10 + 20_000, 30 + size / 2, 4, 10, 60)

    def build(self, at: Point, l1: Array, pairs: int) -> _core.Quadratic:
        weights = at.curvature[0] if at.probabilities is None else self.weights
        no_penalty = np.zeros(self.design.n_features + 1)
        matrix = self.design.hessian(weights, at.probabilities, no_penalty, every_class=True)[0]
        return _core.GramQuadratic(matrix[None], pairs)
