"""The directions of the coefficients that no row sees: linearly dependent columns."""

import functools
from typing import NamedTuple

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._storage import Array

MOST_UNKNOWNS = 4000
# A combination of columns must keep this share of its terms' squared lengths.
_THRESHOLD = 1e-12
# A smaller part in a dependence is rounding.
_NOISE = 1e-7


class NullSpace(NamedTuple):
    """The unknowns run class by class, each with its intercept last. A vector of the `basis` is 1
    at one `dependent` unknown, and 0 at the others."""

    basis: Array
    dependent: Array

    def cleared(self, beta: Array) -> Array:
        """`beta` with the same margins, and zero at the dependent unknowns."""
        return np.asarray(beta - self.basis @ beta[self.dependent])

    def columns(self, side: int) -> Array:
        """The columns that take part, of `side` - 1."""
        return np.flatnonzero(np.bincount(self.basis.nonzero()[0] % side)[: side - 1])


@functools.lru_cache(8)
def present_unknowns(side: int, columns: int, intercept: bool) -> Array:
    """The intercepts come first, if there are any."""
    unknowns = np.arange(columns * side).reshape(columns, side)
    present = np.append(unknowns[:, side - intercept :], unknowns[:, :-1])
    present.flags.writeable = False
    return present


def without(unknowns: Array, others: Array) -> Array:
    """Sorted. On a few numbers, `np.setdiff1d` takes twenty times as long."""
    return np.array(sorted(set(unknowns.tolist()).difference(others.tolist())), np.int64)


def unpenalised_part(design: Design, penalty: Array) -> tuple[Design, Array]:
    """The columns without a penalty, in float64, and their numbers."""
    free = np.flatnonzero(penalty[:-1] == 0)
    return (design if len(free) == design.n_features else design.columns(free)).in_double(), free


def null_space(design: Design, intercept: bool, in_play: Array | None = None) -> NullSpace:
    """Of columns that depend on each other, the later ones count as dependent.

    `in_play`, classes x rows, limits each row to telling some of the classes apart.
    """
    n, side = design.n_rows, design.n_features + 1
    columns, weights = 1, _core.ones(n)
    if in_play is not None and len(in_play) == 2:
        weights, in_play = (in_play[0] & in_play[1]).astype(np.float32), None
    elif in_play is not None:
        columns = len(in_play) - 1

    def search(design: Design, rows: Array | slice, weights: Array) -> NullSpace:
        if in_play is None:
            gram = design.gram(weights[rows])
        else:
            gram = design.hessian(weights[rows], in_play[:, rows].astype(float), np.zeros(side))[0]
        return _of_gram(gram, side, intercept, design)

    step = n // (3 * side * columns + 200 + n // 300) + 1
    rows, enough = np.arange(0, n, step), None
    if len(rows) < n / 4:
        found = search(design.take(rows), rows, weights)
        if not len(found.dependent):
            return found
        enough = with_rare_rows(design, step, found)
    if enough is None:
        found = search(design, slice(None), weights)
    else:
        found = search(design.take(enough), enough, weights)
    if np.count_nonzero(found.basis) == len(found.dependent):
        return found
    # Rows of equal length have the same dependences, and no outlier can hide the others.
    squares = design.column_squares()
    lengths = design.row_sums(1 / np.maximum(squares, 1e-290), squared=True)[:, 0] + 1 / n
    return search(design, slice(None), weights / np.maximum(lengths / np.median(lengths), 1))


def with_rare_rows(design: Design, step: int, unseen: NullSpace) -> Array | None:
    """Every `step`th row, and all that could see what is `unseen` by those; None if they are many.

    What a sample misses is mostly rare columns. Rows without those can add nothing.
    """
    side = design.n_features + 1
    if unseen.basis[side - 1 :: side].any():
        return None
    rare = design.few_rows_with(unseen.columns(side))
    if rare is None:
        return None
    return np.concatenate([np.arange(0, design.n_rows, step), rare[rare % step > 0]])


def _of_gram(gram: Array, side: int, intercept: bool, design: Design) -> NullSpace:
    order = present_unknowns(side, len(gram) // side, intercept)
    factor = _core.Cholesky(
        _core.restricted(gram, order), _THRESHOLD, design.workers, of_terms=True
    )
    if factor.least_share:
        return NullSpace(np.zeros((len(gram), 0)), order[:0])
    ordered, left_out = _core.restricted(gram, order), np.flatnonzero(factor.inverse_pivots == 0)
    mixes, norms = ordered[:, left_out], np.sqrt(ordered.diagonal())
    factor.solve(mixes)
    basis = np.zeros((len(gram), len(left_out)))
    terms = abs(mixes) * norms[:, None]
    basis[order] = -mixes * (terms > _NOISE * terms.max(axis=0))
    basis[order[left_out], np.arange(len(left_out))] = 1
    return NullSpace(basis, order[left_out])


def dependent_columns(design: Design, penalty: Array) -> Array:
    """The unpenalised columns that are constant, or take part in a linear dependence."""
    space, free = _of_unpenalised(design, penalty)
    return np.asarray(free[space.columns(len(free) + 1)])


def redundant_columns(design: Design, penalty: Array) -> Array:
    """The later ones of those, without which the rest are independent."""
    space, free = _of_unpenalised(design, penalty)
    return np.asarray(free[space.dependent])


def _of_unpenalised(design: Design, penalty: Array) -> tuple[NullSpace, Array]:
    if not 0 < np.count_nonzero(penalty[:-1] == 0) <= MOST_UNKNOWNS:
        none = np.zeros(0, np.int64)
        return NullSpace(np.zeros((1, 0)), none), none
    design, free = unpenalised_part(design, penalty)
    return null_space(design, not penalty[-1]), free
