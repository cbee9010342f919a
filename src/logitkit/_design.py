"""The design matrix: X in any storage, centred and repacked, behind a few operations."""

import copy
import functools
import math

import numpy as np

from logitkit import _core
from logitkit._runtime import Workers
from logitkit._storage import Array, Csr, Data, as_matrix, copy_budget, is_narrow

# Under this many cells, choosing a layout takes longer than any choice saves.
_SMALL = 50_000


class Design:
    """Rows of X minus `center`, which keeps columns far from zero from cancelling.

    The centre is a sample's median. It ignores outliers, and it turns a column that is mostly one
    value, such as a standardised dummy, into mostly zeros.
    """

    def __init__(
        self,
        X: Data,
        workers: Workers,
        *,
        single: bool,
        centred: bool = True,
        rows: Array | None = None,
    ) -> None:
        self.workers, self.single, self.rows = workers, single, rows
        self.n_rows, self.n_features = X.shape[0] if rows is None else len(rows), X.shape[1]
        self.budget = copy_budget(X)
        self.center = np.zeros(self.n_features)
        self.shifted = False
        # What a stored entry costs, against one that is multiplied on its own.
        self._effort = 1.0
        # Bytes are never far from zero, and must stay bytes when they are packed.
        self.centred = centred and X.dtype != np.uint8
        if self.centred and isinstance(X, Csr):
            X = self._shift_far_columns(X)
        elif self.centred and not isinstance(X, Csr):
            self._choose_center(X)
        self.source = X
        self.matrix = self._view()

    def _view(self) -> _core.Matrix:
        matrix = as_matrix(self.source, self.single, self.center if self.shifted else None)
        return matrix if self.rows is None else matrix.take(self.rows)

    def _sample(self, count: int) -> Array:
        """Numbers of rows spread over X, at a step that no period of the data shares."""
        if count >= self.n_rows:
            picks = np.arange(self.n_rows)
        else:
            picks = (np.arange(count) * 0.6180339887498949 % 1 * self.n_rows).astype(np.int64)
        return picks if self.rows is None else self.rows[picks]

    def _quartiles(self, X: Array) -> Array:
        sample = X[self._sample(min(63, max(5, 40_000 // self.n_features)))]
        sample.sort(axis=0)
        return sample[[len(sample) // 4, len(sample) // 2, 3 * len(sample) // 4]].astype(
            float, order="C"
        )

    def _choose_center(self, X: Array) -> None:
        if X.size < _SMALL and self.rows is None:
            sample = X[:: len(X) // 7 + 1].astype(float, order="C")
            sample.sort(axis=0)
            self.center, self.shifted = sample[len(sample) // 2], True
            return
        low, median, high = self._quartiles(X)
        # Without a centre, the kernels read X where it lies.
        if (abs(median) > (30 if self.single else 1e3) * (high - low)).any():
            self.center, self.shifted = median, True

    def _shift_far_columns(self, X: Csr) -> Csr:
        """Centre the columns that have no zeros and little spread. Any others do not need it."""
        rows = [slice(*X.pointers[row : row + 2]) for row in self._sample(15)]
        indices = np.concatenate([X.indices[row] for row in rows])
        values = np.concatenate([X.values[row] for row in rows])
        columns, position, counts = np.unique(indices, return_inverse=True, return_counts=True)
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        np.minimum.at(low, position, values)
        np.maximum.at(high, position, values)
        far = (counts >= len(rows)) & (abs(low) > 30 * (high - low)) & (low != 1)
        if not far.any():
            return X
        X = X.without_repeats()
        self.center[columns[far]] = low[far]
        stored = X.indices if self.rows is None else X.to_scipy()[self.rows].indices
        self.center[np.bincount(stored, minlength=self.n_features) < self.n_rows] = 0
        self.shifted = True
        return X._replace(values=X.values - self.center.astype(X.dtype)[X.indices])

    def repack(self, columns: int, passes: float, grams: float = 0) -> None:
        """Skip zeros, if that pays for so many passes with `columns`, and so many Gram matrices."""
        X, p = self.source, self.n_features
        if self.n_rows * p < _SMALL:
            return
        if not isinstance(X, Csr) and p < 2**16:
            self._pack(X, columns, passes, grams)
        if self.matrix.sparse and columns > 1 and (self.rows is None or not isinstance(X, Csr)):
            self._add_panels(columns, passes)

    def _pack(self, X: Array, columns: int, passes: float, grams: float) -> None:
        p = self.n_features
        center = self.center
        sample = X[self._sample(min(500, max(10, 200_000 // p), self.n_rows // 16 + 10))]
        if self.centred:
            median = self._quartiles(X)[1]
            center = median * (np.count_nonzero(sample, axis=0) >= (sample != median).sum(axis=0))
        density = (sample != center).mean(axis=0)
        per_row = density.sum()
        head = np.flatnonzero(density > 0.5)
        # A few full columns among sparse ones are multiplied as vectors.
        if columns == 1 and X.itemsize > 1 and 0.3 * per_row < len(head) <= 64 and len(head) > 3:
            per_row += -len(head) % (8 if self.single else 4) + (1 - density[head]).sum()
            effective = per_row - 0.6 * len(head)
        else:
            head, effective = head[:0], per_row
        saved = passes * (self._row_cycles(columns, None) - self._row_cycles(columns, effective))
        saved += grams * (self._gram_cycles(1, None) - self._gram_cycles(1, effective))
        dtype = X.dtype if is_narrow(X) and (self.single or X.itemsize == 1) else np.dtype(float)
        multiple = 4 if per_row > 48 else 1
        wanted = int(self.n_rows * (1.35 * per_row + multiple)) + 500 * p
        capacity = min(wanted, (self.budget - 16 * self.n_rows) // (2 + dtype.itemsize))
        if saved < 2.5 * p + 4 * per_row + 30 or capacity < 1.05 * self.n_rows * per_row:
            return
        self.center, self.shifted = center, bool(center.any())
        self.matrix = self._view()
        packed = _core.pack(self.matrix, dtype, head, capacity, multiple, self.workers)
        if packed is not None:
            self.matrix, self._effort = packed, effective / max(per_row, 1e-9)
            self.budget -= capacity * (2 + dtype.itemsize) + 16 * self.n_rows

    def _add_panels(self, columns: int, passes: float) -> None:
        line = 32 * self._vectors(columns)
        density = self.matrix.entries / (self.n_rows * self.n_features)
        if self.n_features * line > 2**20:
            # A gradient this large is out of cache, so it should be written only once.
            rows = 2**16
        elif passes > 40 and density * (26_000 // line) >= 16:
            rows = 26_000 // line
        else:
            return
        if math.ceil(self.n_rows / rows) * self.n_features <= self.matrix.entries:
            self.matrix = _core.with_panels(self.matrix, rows, self.budget, self.workers)

    def take(self, rows: Array) -> "Design":
        """Some of the rows, without a copy."""
        subset = copy.copy(self)
        subset.matrix, subset.n_rows = self.matrix.take(rows), len(rows)
        vars(subset).pop("largest", None)
        subset.rows = rows if self.rows is None else self.rows[rows]
        return subset

    def dense_rows(self, rows: Array) -> Array:
        """A few centred rows, in float64."""
        X, rows = self.source, rows if self.rows is None else self.rows[rows]
        if isinstance(X, Csr):
            return np.asarray(X.to_scipy()[rows].toarray(), float)
        return np.asarray(X[rows] - self.center)

    @functools.cached_property
    def redundancy(self) -> float:
        """Roughly, the sum of a column's squared correlations with all: 1 for independent ones."""
        X, p = self.source, self.n_features
        rows, columns = self._sample(200), slice(None, None, p // 40 + 1)
        block = X.to_scipy()[rows][:, columns].toarray() if isinstance(X, Csr) else X[rows, columns]
        block = block - block.mean(axis=0, dtype=float)
        block = block[:, block.any(axis=0)]
        block /= np.sqrt(np.square(block).sum(axis=0))
        count = block.shape[1]
        others = np.square(np.einsum("ij,ik->jk", block, block)).sum() - count
        excess = others / max(count * (count - 1), 1) - 1 / len(rows)
        return 1 + p * float(excess) if excess > 0 else 1

    def use_double(self) -> None:
        """Multiply in float64 from now on."""
        self.single = False
        # Centred values were rounded when they were packed.
        self.matrix = self._view() if self.shifted else self.matrix.in_precision(False)

    @functools.cached_property
    def largest(self) -> float:
        """A bound on the absolute values, known after the first pass."""
        if self.source.dtype == np.uint8:
            return 255
        if not self.matrix.sparse:
            return self.matrix.largest
        return _core.largest(self.matrix.stored_values(), self.workers)

    def gradient(
        self,
        targets: _core.Targets,
        theta: Array,
        out: Array,
        curvature: Array | None = None,
        probabilities: Array | None = None,
    ) -> list[float]:
        """One fused pass; see `_core.gradient`."""
        return _core.gradient(
            self.matrix, targets, theta, out, self.workers, curvature, probabilities
        )

    def column_sums(self, weights: Array, *, squared: bool = False) -> Array:
        """Features x columns, for `weights` of columns x rows."""
        matrix = self.matrix.squared() if squared else self.matrix
        return _core.column_sums(matrix, weights, self.workers)

    def row_sums(self, weights: Array, *, squared: bool = False) -> Array:
        """Rows x columns, for `weights` of features x columns."""
        matrix = self.matrix.squared() if squared else self.matrix
        columns = weights.shape[1]
        out = np.empty((self.n_rows, columns))
        scores = _core.Output.SCORES
        _core.predict(
            matrix, weights.T, np.zeros(columns), None, None, scores, columns, out, self.workers
        )
        return out

    def gram(self, weights: Array, *, single: bool = False) -> Array:
        """The upper triangle of the weighted Gram matrix, with the intercept last."""
        gram: Array = _core.gram(self._for_gram(1, single), weights, self.workers)[0]
        return gram

    def hessian(
        self, weights: Array, probabilities: Array | None, penalty: Array
    ) -> tuple[Array, Array]:
        """In float64; see `_core.hessian`."""
        matrix = self._for_gram(1 if probabilities is None else len(probabilities), False)
        return _core.hessian(matrix, weights, probabilities, penalty, self.workers)

    def _for_gram(self, columns: int, single: bool) -> _core.Matrix:
        X, matrix = self.source, self.matrix
        # Packing was for the passes; the dense tiles may be better at this.
        if matrix.sparse and columns == 1 and not isinstance(X, Csr) and X.flags.c_contiguous:
            if self._gram_cycles(1, None, single) < self._gram_cycles(1, self._per_row()):
                matrix = self._view()
        return (
            matrix
            if single == self.single and matrix is self.matrix
            else matrix.in_precision(single)
        )

    def mean_and_deviation(self, weights: Array | None) -> tuple[Array, Array]:
        """Weighted means, relative to the centre, and deviations: 1 for a constant column."""
        X = self.source.without_repeats() if isinstance(self.source, Csr) else self.source
        exact = Design(X, self.workers, single=False, rows=self.rows)
        shares = (np.ones(self.n_rows) if weights is None else weights)[None]
        total = shares.sum()
        mean = exact.column_sums(shares)[:, 0] / total
        square = exact.column_sums(shares, squared=True)[:, 0] / total
        variance = square - mean**2
        deviation = np.sqrt(np.where(variance > 1e-13 * square, variance, 1))
        return mean + (
            exact.center if isinstance(X, Csr) else exact.center - self.center
        ), deviation

    # Rough costs in cycles. They steer choices, so they depend on the data alone.

    def pass_cycles(self, columns: int) -> float:
        return self.n_rows * self._row_cycles(columns, self._per_row())

    def gram_cycles(self, count: int, *, single: bool = False) -> float:
        """For one row."""
        cycles = self._gram_cycles(count, self._per_row(), single)
        if isinstance(self.source, Csr) or count > 1:
            return cycles
        return min(cycles, self._gram_cycles(1, None, single))

    def _per_row(self) -> float | None:
        return self._effort * self.matrix.entries / self.n_rows if self.matrix.sparse else None

    def _vectors(self, columns: int) -> int:
        return math.ceil(columns / (8 if self.single else 4))

    def _row_cycles(self, columns: int, non_zeros: float | None) -> float:
        link = columns * (6 if self.single else 14)
        if non_zeros is not None:
            per_entry = 2.6 if columns == 1 else 1.6 + 1.5 * self._vectors(columns)
            return link + 20 + non_zeros * per_entry
        products = (1.25 * columns + 2 * self.shifted) / (8 if self.single else 4)
        return link + self.n_features * max(products, self.source.dtype.itemsize / 6)

    def _gram_cycles(self, count: int, non_zeros: float | None, single: bool = False) -> float:
        if non_zeros is None:
            side = self.n_features + 4
            return side + count * side**2 / (24 if single else 12)
        vectors = math.ceil(count / 4)
        cache_misses = 2 if vectors * self.n_features**2 > 60_000 else 1
        return 0.7 * (non_zeros + 3) ** 2 * vectors * cache_misses
