"""Colours, figures and names that the pictures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, RED, GREY = "#2166ac", "#c43c3c", "#b8b8b8"
MOST_COLOURS = 10  # matplotlib's colours repeat after ten.


def require_matplotlib() -> None:
    """Raise an `ImportError` that names the extra, unless matplotlib is installed."""
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'logitkit[plot]'") from error


def new_axes(width: float, height: float) -> Axes:
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def check_fitted(model: Any) -> None:
    if not hasattr(model, "coef_"):
        raise ValueError(f"this {type(model).__name__} is not fitted: call fit before plotting")


def name_classes(model: Any, names: Sequence[str] | None) -> list[str]:
    if names is not None and len(names) != len(model.classes_):
        raise ValueError(f"there are {len(names)} class_names for {len(model.classes_)} classes")
    return [str(name) for name in (model.classes_ if names is None else names)]


def name_classifiers(model: Any, class_names: Sequence[str] | None) -> list[str]:
    """Name each row of `coef_` by what it tells apart."""
    classes = name_classes(model, class_names)
    if len(model.coef_) == 1:
        return [f"{classes[1]} vs {classes[0]}"]
    if getattr(model, "code_", None) is None:
        return classes
    names = []
    for index, column in enumerate(np.transpose(model.code_)):
        positive, negative = np.flatnonzero(column > 0), np.flatnonzero(column < 0)
        if len(positive) == 1 and len(negative) == len(classes) - 1:
            names.append(classes[positive[0]])
        elif len(positive) == len(negative) == 1:
            names.append(f"{classes[positive[0]]} vs {classes[negative[0]]}")
        else:
            names.append(f"code {index}")
    return names
