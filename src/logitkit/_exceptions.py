"""Errors and warnings. While scikit-learn is loaded, ours are also instances of its namesakes."""

import functools
import os
import sys
import warnings
from collections.abc import Hashable
from typing import Any, TypeVar, cast

Problem = TypeVar("Problem", bound=Exception)


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """A fit ended above the optimum."""


class SeparationWarning(ConvergenceWarning):
    """The classes are separated, so an unpenalised fit has no finite optimum."""


class CollinearityWarning(UserWarning):
    """Columns depend on each other, so their unpenalised coefficients are not unique."""


class GridEdgeWarning(UserWarning):
    """Cross-validation chose the smallest or the largest C that it tried."""


class UnseenCategoryWarning(UserWarning):
    """X has a category, or a sparse column, that the fit never saw."""


class DataConversionWarning(UserWarning):
    """Input was read in another shape or type than it came in."""


def compatible(kind: type[Problem], message: str) -> Problem:
    """An instance of `kind` that scikit-learn's handlers and filters catch too."""
    if "sklearn.exceptions" in sys.modules:
        kind = _joined(cast(Hashable, kind))
    return kind(message)


def warn(kind: type[Warning], message: str) -> None:
    """Warn at the line that called into the package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(compatible(kind, message), stacklevel=level)


@functools.cache
def _joined(kind: type[Exception]) -> type[Any]:
    theirs = vars(sys.modules["sklearn.exceptions"])
    namesakes = [theirs[base.__name__] for base in kind.__mro__ if base.__name__ in theirs]

    def reduce(self: Exception) -> tuple[object, ...]:
        return compatible, (kind, *self.args)

    return type(kind.__name__, (kind, *namesakes), {"__reduce__": reduce, "__module__": "logitkit"})
