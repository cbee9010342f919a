"""Logistic regression that reaches the true optimum, fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitkit._estimators.cross_validation import LogisticRegressionCV
from logitkit._estimators.descent import GradientDescentClassifier, MSEClassifier
from logitkit._estimators.logistic import LogisticRegression
from logitkit._estimators.path import LogisticPath, logistic_path
from logitkit._exceptions import (
    CollinearityWarning,
    ConvergenceWarning,
    DataConversionWarning,
    GridEdgeWarning,
    NotFittedError,
    SeparationWarning,
)
from logitkit._runtime import build_info

__version__ = "0.1.0.dev0"
__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "DataConversionWarning",
    "GradientDescentClassifier",
    "GridEdgeWarning",
    "LogisticPath",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MSEClassifier",
    "NotFittedError",
    "SeparationWarning",
    "build_info",
    "datasets",
    "io",
    "logistic_path",
    "plot",
    "recipes",
]

if TYPE_CHECKING:
    from logitkit import datasets, io, plot, recipes
else:

    def __getattr__(name: str) -> object:
        if name in ("datasets", "io", "plot", "recipes"):
            return import_module(f"logitkit.{name}")
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
