"""The options of `summary`, checked and with their defaults filled in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from logitkit import _words
from logitkit._estimators import labels, settings
from logitkit._estimators.given import Given
from logitkit._estimators.linear import LinearClassifier
from logitkit._storage import Array


class Sample(NamedTuple):
    """How the rows with weight were drawn. `n_rows` includes those that the `counts` stand for."""

    n_rows: int
    counts: Array | None
    clusters: Array | None


class Request(NamedTuple):
    weights: str | None
    errors: str | None
    clusters: Any
    intervals: str | None
    level: float
    reference_class: Any
    factors: Any

    def settled(self, sample_weight: Array | None, class_weights: bool, firth: bool) -> "Request":
        _check_choice("weights", self.weights, "counts", "sampling")
        _check_choice("errors", self.errors, "classical", "robust", "clustered")
        _check_choice("intervals", self.intervals, "wald", "profile")
        if not settings.positive("level", self.level) < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}")
        if sample_weight is not None and self.weights is None:
            raise ValueError(
                'Standard errors depend on what sample_weight means. Pass weights="counts" if a '
                'row stands for so many equal rows, or weights="sampling" if it is the inverse of '
                "the chance that the row was drawn"
            )
        if sample_weight is None and self.weights is not None:
            raise ValueError(f"weights={self.weights!r} needs the fit's sample_weight")
        counts = sample_weight if self.weights == "counts" else None
        if counts is not None and not np.allclose(counts, counts.round(), 0, 1e-6):
            raise ValueError('Counts must be whole numbers; for others, pass weights="sampling"')
        drawn = sample_weight if firth and self.weights == "sampling" else None
        if drawn is not None and abs(drawn[drawn > 0].mean() - 1) > 0.01:
            raise ValueError(
                "Firth's method takes a weight for so many rows, so sampling weights must have a "
                "mean of 1. Divide them by their mean, and fit again"
            )
        reweighted = class_weights or self.weights == "sampling"
        usual = "robust" if reweighted else "classical"
        errors = self.errors or (usual if self.clusters is None else "clustered")
        if errors == "robust" and self.clusters is not None:
            errors = "clustered"
        if (errors == "clustered") != (self.clusters is not None):
            raise ValueError('errors="clustered" and clusters need each other')
        if errors == "classical" and reweighted:
            raise ValueError(
                "Classical errors are wrong with sampling or class weights; leave errors out, to "
                "get robust ones"
            )
        if self.intervals == "profile" and errors != "classical":
            raise ValueError(
                f"Profile intervals trust the likelihood, which {errors} errors do not; pass "
                'intervals="wald"'
            )
        intervals = self.intervals or ("profile" if firth and errors == "classical" else "wald")
        return self._replace(errors=errors, intervals=intervals)

    def class_order(self, classes: Array) -> Array:
        """The classes' numbers, with the reference last."""
        known, place = classes.tolist(), 0
        if self.reference_class is not None:
            if self.reference_class not in known:
                raise ValueError(
                    f"reference_class is {self.reference_class!r}, but the classes are "
                    f"{_words.listed(known)}"
                )
            place = known.index(self.reference_class)
        return np.array([*range(place), *range(place + 1, len(known)), place])

    def sample(self, given: Given, rows: Array | None) -> Sample:
        n, kept = len(given.numbers), slice(None) if rows is None else rows
        clusters = None if self.clusters is None else self._cluster_numbers(n)[kept]
        if self.weights != "counts" or given.weights is None:
            return Sample(n if rows is None else len(rows), None, clusters)
        return Sample(round(given.weights.sum()), given.weights[kept], clusters)

    def _cluster_numbers(self, rows: int) -> Array:
        try:
            return labels.encode(labels.check_y(self.clusters, rows))[1]
        except ValueError as error:
            problem = str(error).replace("y ", "clusters ", 1)
            raise ValueError(f"clusters must hold one label a row: {problem}") from None

    def factor_terms(self, model: LinearClassifier) -> dict[str, Array]:
        columns = model._encoding.factor_terms() if model._encoding else {}
        if self.factors is None:
            return {name: terms for name, terms in columns.items() if len(terms) > 1}
        if not isinstance(self.factors, Mapping):
            raise ValueError(f"factors must be a dict from a name to terms, not {self.factors!r}")
        known = columns | {name: np.array([at]) for at, name in enumerate(model.term_names_)}
        chosen = {}
        for name, given in self.factors.items():
            terms = np.ravel(given).tolist()
            if not terms or any(term not in known for term in terms):
                raise ValueError(
                    f"factors[{name!r}] is {terms!r}, but must name some of {_words.listed(known)}"
                )
            chosen[str(name)] = np.unique(np.concatenate([known[term] for term in terms]))
        return chosen


def _check_choice(name: str, value: Any, *choices: str) -> None:
    if value is not None and not (isinstance(value, str) and value in choices):
        shown = f"{value!r}" if isinstance(value, str) else f"a {type(value).__name__}"
        raise ValueError(f"{name} must be one of {_words.listed(choices)}, not {shown}")
