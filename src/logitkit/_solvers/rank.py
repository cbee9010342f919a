"""What an unpenalised fit cannot determine: dependent columns, and separated classes."""

import numpy as np

from logitkit import _core
from logitkit._design import Design
from logitkit._solvers.objective import Problem
from logitkit._solvers.sampling import diagonal_of, mirrored
from logitkit._storage import Array

# The share of a column's squared length that the others must leave unexplained.
_THRESHOLD = 1e-12
_MOST_FEATURES = 4000


def _left_out(matrix: Array, design: Design) -> tuple[_core.Cholesky, Array]:
    factor = _core.Cholesky(matrix, _THRESHOLD, design.workers)
    return factor, np.flatnonzero(factor.inverse_pivots == 0)


def _gram(design: Design, rows: Array, penalty: Array) -> Array:
    """Of some rows, with the penalised columns and a pinned intercept taken out of the question."""
    side = design.n_features + 1
    gram = design.take(rows).gram(np.ones(len(rows))) if len(rows) else np.zeros((side, side))
    pinned = np.flatnonzero(penalty)
    gram[pinned], gram[:, pinned] = 0, 0
    diagonal_of(gram)[pinned] = 1
    return gram


def _nullity(design: Design, rows: Array, penalty: Array, least: int = 0) -> int:
    """The number of directions that no row sees. A sample settles it if it shows only `least`."""
    sample = rows[:: len(rows) // (3 * design.n_features + 200) + 1]

    def count(rows: Array) -> int:
        gram = _gram(design, rows, penalty)
        used = np.flatnonzero(gram.diagonal())
        dependent = _left_out(gram[np.ix_(used, used)], design)[1] if len(used) else used
        return len(gram) - len(used) + len(dependent)

    found = count(sample)
    return count(rows) if found > least and len(sample) < len(rows) else found


def dependent_columns(design: Design, penalty: Array) -> list[int]:
    """The unpenalised columns that are constant, or take part in a linear dependence."""
    everything = np.arange(design.n_rows)
    if design.n_features > _MOST_FEATURES or not _nullity(design, everything, penalty):
        return []
    # Rows of equal length have the same dependences, and no outlier can hide the others.
    gram = _gram(design, everything, penalty)
    inverse = 1 / np.maximum(gram.diagonal()[:-1, None], 1e-290)
    lengths = design.row_sums(inverse, squared=True)[:, 0]
    weighted = design.gram(1 / np.maximum(lengths / (np.median(lengths) + 1e-290), 1))
    gram = np.where((penalty == 0) & (penalty[:, None] == 0), weighted, gram)
    factor, dependent = _left_out(gram.copy(), design)
    mixes = mirrored(gram)[:, dependent]
    factor.solve(mixes)
    norms = np.sqrt(gram.diagonal())
    involved = (abs(mixes) * norms[:, None] > 1e-5 * norms[dependent]).any(axis=1)
    involved[dependent] = True
    return np.flatnonzero(involved[:-1]).tolist()


def is_separated(problem: Problem, saturation: float) -> bool:
    """Whether some direction is seen only by rows whose error is under `saturation`.

    Nothing then stops the coefficients from growing along it.
    """
    design, weights, curvature, probabilities = problem.rows()
    open_rows = curvature > saturation * weights
    if open_rows.all():
        return False
    penalty = problem.penalty
    members = np.arange(design.n_rows)
    code = problem.objective.targets.code
    if code is not None and not problem.objective.loss.grouped:
        members = np.flatnonzero(code[problem.column][problem.objective.targets.labels])
    # Most often the direction is one column, which is cheap to see at any width.
    seen = design.take(members).column_sums(np.ones((1, len(members))), squared=True) > 0
    held = design.column_sums(open_rows.astype(np.float32), squared=True) > 0
    if (seen & ~held)[penalty[:-1] == 0].any():
        return True
    if design.n_features > _MOST_FEATURES:
        return False
    unseen = _nullity(design, members, penalty)
    if any(_nullity(design, np.flatnonzero(row), penalty, unseen) > unseen for row in open_rows):
        return True
    if probabilities is None or len(probabilities) < 4 or problem.columns * len(penalty) > 2000:
        return False
    # Two groups of classes can be separated while each class overlaps another.
    in_play = (probabilities > saturation).astype(float)
    matrix, squares = design.hessian(np.ones(design.n_rows), in_play, 0 * penalty)
    diagonal_of(matrix)[np.tile(penalty > 0, problem.columns - 1)] += 1 + squares.max()
    return len(_left_out(matrix, design)[1]) > unseen * (problem.columns - 1)
