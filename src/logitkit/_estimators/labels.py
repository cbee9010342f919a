"""From the user's labels to class numbers."""

from numbers import Real
from typing import Any

import numpy as np

from logitkit._exceptions import DataConversionWarning, warn
from logitkit._storage import Array


def check_y(y: Any, rows: int) -> Array:
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy would turn a NaN or a number among strings into a string.
        _check_objects(np.asarray(y, dtype=object).ravel())
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        raise ValueError(f"y has a missing label at row {y.mask.argmax()}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        warn(
            DataConversionWarning,
            "A column-vector y was passed when a 1d array was expected; it is read as y.ravel()",
        )
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y should be a 1d array with one label a row, but its shape is {labels.shape}"
        )
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(labels)} labels")
    return labels


def encode(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's int32 number among them."""
    kind = labels.dtype.kind
    if kind in "OT":
        classes = np.array(sorted(_check_objects(labels)), dtype=labels.dtype)
        numbers = {label: number for number, label in enumerate(classes.tolist())}
        return classes, np.fromiter(map(numbers.get, labels.tolist()), np.int32, len(labels))
    if kind == "c":
        raise ValueError("Unknown label type: Complex data not supported in y")
    if kind == "f":
        _check_whole(labels)
    if kind in "biuf":
        low, high = int(labels.min()), int(labels.max())
        if high - low < 2**16 and abs(low) < 2**30:
            # Counting is many times faster than sorting.
            shifted = labels.astype(np.intp)
            shifted -= low
            present = np.bincount(shifted) > 0
            classes = (present.nonzero()[0] + low).astype(labels.dtype)
            if len(classes) == len(present):
                return classes, shifted.astype(np.int32)
            return classes, (present.cumsum(dtype=np.int32) - 1)[shifted]
    classes, inverse = np.unique(labels, return_inverse=True)
    return classes, inverse.astype(np.int32)


def _check_whole(labels: Array) -> None:
    whole = np.isfinite(labels) & (labels == np.rint(labels))
    if not whole.all():
        row = int(whole.argmin())
        if not np.isfinite(labels[row]):
            raise ValueError(f"y contains NaN or infinity at row {row}")
        raise ValueError(
            f"Unknown label type: y is continuous ({labels[row]} at row {row}), but must hold classes"
        )


def _check_objects(labels: Array) -> set[Any]:
    """The distinct labels, which must be all text or all whole numbers."""
    cells = labels.tolist()
    distinct = set(cells)
    if all(isinstance(label, str) for label in distinct):
        return distinct
    for row, label in enumerate(cells):
        number = isinstance(label, Real | np.bool_) and label == label
        if not (isinstance(label, str) if isinstance(cells[0], str) else number):
            raise ValueError(
                f"Unknown label type: y has a missing label, or mixes types: {label!r} at row {row}"
            )
    _check_whole(labels.astype(float))
    return distinct


def require_two(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"Fitting needs at least two classes, but the rows have only one class: {classes.tolist()}"
        )


def numbers_among(classes: Array, labels: Array) -> Array:
    """Each row's number among known classes."""
    found, numbers = encode(labels)
    known = {label: number for number, label in enumerate(classes.tolist())}
    unknown = [label for label in found.tolist() if label not in known]
    if unknown:
        raise ValueError(f"y has labels {unknown} that are not among {classes.tolist()}")
    result: Array = np.array([known[label] for label in found.tolist()], np.int32)[numbers]
    return result
