"""Checks for races in which both sides do the same arithmetic: descent and prediction."""

import functools

import numpy as np

from bench.data import Array, Matrix
from bench.measure import best_time
from bench.report import Row


def compare(row: Row, ours: Array, theirs: Array) -> None:
    """Record the largest difference, relative to the peer's largest value."""
    row.error = float(np.abs(ours - theirs).max() / np.abs(theirs).max())
    row.correct = row.error < (1e-9 if theirs.dtype == np.float64 else 1e-3)


@functools.cache
def _peak_flops(dtype: str) -> float:
    A = np.ones((1536, 1536), dtype)
    B = A.copy()
    return 2 * len(A) ** 3 / best_time(lambda: A @ B)[0]


def note_products(
    row: Row, X: Matrix, logits: int, products: int, seconds: float, share: float
) -> None:
    """Note the `share` of the peer's time, `seconds`, that its `products` with all of X take.

    A peer that is nearly all matrix product, near the machine's peak, need only be matched.
    """
    flops, peak = 2 * X.size * logits * products / seconds, _peak_flops(X.dtype.name)
    row.note = f"peer {share:.0%} in products, at {flops / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s"
    if share > 0.8 and flops > 0.7 * peak:
        row.must = 1
