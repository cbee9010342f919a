"""Which repacked copy of X, if any, pays for itself."""

import math
from typing import NamedTuple

import numpy as np

from logitkit._costs import RowCost
from logitkit._storage import Array

_RUN = 4
_LONGEST_HEAD = 64


class Work(NamedTuple):
    """So many passes with `columns`, and so many Gram matrices."""

    columns: int
    passes: float
    grams: float = 0
    # Nothing but one-column passes will ever be asked for.
    passes_only: bool = False


class Packing(NamedTuple):
    """A sparse form of a dense matrix; see `_core.pack`. `entries` is a row's mean number."""

    cost: RowCost
    entries: float
    head: Array
    multiple: int
    runs: bool = False


def choose_packing(filled: Array, dense: RowCost, work: Work) -> Packing | None:
    """`filled` marks the non-zeros in a sample of the rows."""
    density = filled.mean(axis=0)
    entries, no_head = float(density.sum()), np.empty(0, np.int64)
    options = [
        Packing(dense._replace(non_zeros=entries), entries, no_head, 4 if entries > 48 else 1)
    ]
    if work.columns == 1 and dense.itemsize > 1:
        lanes = 8 if dense.single else 4
        size = math.ceil(np.count_nonzero(density > 0.5) / lanes) * lanes
        if 0 < size <= min(_LONGEST_HEAD, dense.features):
            head = np.sort(np.argsort(-density, kind="stable")[:size])
            rest = entries - float(density[head].sum())
            options.append(
                Packing(dense._replace(non_zeros=rest + 0.4 * size), rest + size, head, 1)
            )
        if work.passes_only and dense.features >= _RUN:
            starts = np.arange(0, dense.features, _RUN)
            runs = float(np.logical_or.reduceat(filled, starts, axis=1).sum()) / len(filled) + 1
            options.append(Packing(dense._replace(non_zeros=1.9 * runs), runs, no_head, 2, True))

    def total(cost: RowCost) -> float:
        return work.passes * cost.in_pass(work.columns) + work.grams * cost.in_gram()

    best = min(options, key=lambda option: total(option.cost))
    packing = 2.5 * dense.features + 4 * best.entries + 30
    return best if total(best.cost) + packing < total(dense) else None


def choose_panel_rows(n_rows: int, entries: int, cost: RowCost, work: Work) -> int | None:
    """The height of the panels of a sparse matrix's transpose; see `_core.with_panels`."""
    line = 32 * cost.vectors(work.columns)
    in_first_cache = 26_000 // line
    if cost.features * line > 2**20:
        # A gradient this large is out of cache, so it should be written only once.
        rows = 2**16
    elif work.passes > 40 and in_first_cache * entries >= 16 * n_rows * cost.features:
        rows = in_first_cache
    else:
        return None
    return rows if math.ceil(n_rows / rows) * cost.features <= entries else None
