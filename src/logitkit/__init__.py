"""Logistic regression that reaches the true optimum, fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitkit._exceptions import (
    CollinearityWarning,
    ConvergenceWarning,
    DataConversionWarning,
    GridEdgeWarning,
    NotFittedError,
    SeparationWarning,
    UnseenCategoryWarning,
)
from logitkit._runtime import build_info

__version__ = "0.1.0"
__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "DataConversionWarning",
    "FirthLogisticRegression",
    "GradientDescentClassifier",
    "GridEdgeWarning",
    "LogisticPath",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MSEClassifier",
    "NotFittedError",
    "SeparationWarning",
    "Summary",
    "UnseenCategoryWarning",
    "build_info",
    "datasets",
    "io",
    "load",
    "logistic_path",
    "plot",
    "recipes",
]

# These are imported at their first use, which keeps `import logitkit` quick.
_PACKAGES = ("datasets", "io", "plot", "recipes")
_HOMES = {
    "FirthLogisticRegression": "_estimators.firth",
    "GradientDescentClassifier": "_estimators.descent",
    "LogisticPath": "_estimators.path",
    "LogisticRegression": "_estimators.logistic",
    "LogisticRegressionCV": "_estimators.cross_validation",
    "MSEClassifier": "_estimators.descent",
    "Summary": "_inference.summary",
    "load": "_archive",
    "logistic_path": "_estimators.path",
}

if TYPE_CHECKING:
    from logitkit import datasets, io, plot, recipes
    from logitkit._archive import load
    from logitkit._estimators.cross_validation import LogisticRegressionCV
    from logitkit._estimators.descent import GradientDescentClassifier, MSEClassifier
    from logitkit._estimators.firth import FirthLogisticRegression
    from logitkit._estimators.logistic import LogisticRegression
    from logitkit._estimators.path import LogisticPath, logistic_path
    from logitkit._inference.summary import Summary
else:

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return import_module(f"logitkit.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
