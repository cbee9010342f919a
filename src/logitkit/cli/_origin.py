"""What a model remembers of the file that it was trained on."""

from dataclasses import dataclass, field
from typing import Any

from logitkit._estimators.linear import LinearClassifier


@dataclass
class Origin:
    """`columns` are all of a table's, and `event` is the place of one of two classes.

    `deviations` are the standard deviations of the strongest `terms`.
    """

    columns: list[str] = field(default_factory=list)
    has_header: bool = True
    target: str | None = None
    decimal_comma: bool = False
    zero_based: bool | None = None
    event: int | None = None
    terms: list[int] = field(default_factory=list)
    deviations: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, model: LinearClassifier) -> "Origin":
        """Empty for a model that was fitted in Python."""
        try:
            origin = cls(**(model._origin or {}))
            whole = (
                _all_are(origin.columns, str)
                and isinstance(origin.target, str | None)
                and isinstance(origin.zero_based, bool | None)
                and (
                    origin.event is None
                    or (_all_are([origin.event], int) and 0 <= origin.event < 2)
                )
                and _all_are(origin.terms, int)
                and all(0 <= term < model.coef_.shape[1] for term in origin.terms)
                and _all_are(origin.deviations, float)
                and len(origin.deviations) == len(origin.terms)
            )
        except TypeError:
            whole = False
        if not whole:
            raise ValueError("the model's record of its training file is damaged")
        return origin


def _all_are(items: Any, kind: type) -> bool:
    return isinstance(items, list) and all(type(item) is kind for item in items)
