"""Which rows train and which are held out, in each fold."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit._estimators import settings
from logitkit._storage import Array


def make_folds(cv: Any, X: Any, y: Array, numbers: Array, groups: Any) -> list[tuple[Array, Array]]:
    """`numbers` are the classes of the labels `y`."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        pairs = cv.split(X, y) if groups is None else cv.split(X, y, groups)
    elif groups is not None:
        raise ValueError("groups need a splitter that keeps them whole as cv, such as GroupKFold")
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        pairs = cv
    else:
        count = settings.count(
            "cv, unless a splitter or a list of folds,", 5 if cv is None else cv, 2
        )
        fold = _stratified(numbers, count)
        pairs = ((fold != own, fold == own) for own in range(count))
    folds = [(_rows(train, len(y)), _rows(test, len(y))) for train, test in pairs]
    if not folds:
        raise ValueError("cv gave no folds. A generator of folds is used up by the first fit")
    return folds


def _stratified(numbers: Array, count: int) -> Array:
    """Each row's fold, as scikit-learn's `StratifiedKFold` has it, so that scores compare."""
    _, firsts, sizes = np.unique(numbers, return_index=True, return_counts=True)
    if count > sizes.max():
        raise ValueError(f"cv={count} is more than the {sizes.max()} rows of the largest class")
    # Rows are dealt out in turn, class after class, to fix each class's share of each fold.
    order = np.argsort(firsts[numbers], kind="stable")
    dealt = np.arange(len(numbers)) % count
    fold = np.empty(len(numbers), np.int64)
    fold[order] = dealt[np.lexsort((dealt, firsts[numbers[order]]))]
    return fold


def _rows(given: Any, n: int) -> Array:
    try:
        rows: Array = np.arange(n, dtype=np.int64)[np.asarray(given)]
    except IndexError as error:
        raise ValueError(f"cv must give the numbers of some of the {n} rows: {error}") from None
    if rows.ndim != 1 or not len(rows):
        raise ValueError("Each fold of cv needs a list of rows to train on and one to hold out")
    return rows
