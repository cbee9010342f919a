"""Which of a table's columns are no features, look like codes, or give the target away."""

import re
from typing import Any, NamedTuple

import numpy as np

from logitkit import _words
from logitkit._centering import spread
from logitkit._storage import Array

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|key)$|^(row|id)([\W_]|$)|^(index|rownames|unnamed: \d+|no\.)$)"
    r"|[a-z](Id|ID|No|Key)$|^__index_level|(?i:(patient|account|order|serial|case)[\W_]?n(um|o|r))"
)
_CODE_NAME = re.compile(r"(?i)(zip|postal|code|type|category|region|status|[\W_]id)$")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d$")
SAMPLE_ROWS = 20_000


class Column(NamedTuple):
    """Numbers, or the codes of `levels`, with NaN for what is missing. Other types have neither.

    Of a large table they are a sample. It stands for so many `rows`, or its levels are `too_many`.
    """

    name: str
    values: Array | None
    levels: list[Any] | None
    rows: int = 0
    too_many: bool = False

    @classmethod
    def of(cls, name: str, cells: Any) -> "Column":
        import pyarrow as pa

        if pa.types.is_dictionary(cells.type):
            cells = cells.combine_chunks()
            return cls(name, np.asarray(cells.indices), cells.dictionary.to_pylist())
        if pa.types.is_boolean(cells.type):
            return cls(name, np.asarray(cells.cast("int8")), [False, True])
        numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        return cls(name, np.asarray(cells) if numeric else None, None)


class Sample(NamedTuple):
    """The known values of a column, in order; of a long one, some evenly spread rows."""

    known: Array
    distinct: int
    whole: bool

    @classmethod
    def of(cls, values: Array) -> "Sample":
        known = values[:: len(values) // SAMPLE_ROWS + 1]
        known = known[known == known]
        ordered = np.sort(known)
        distinct = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(known))
        return cls(known, distinct, known.dtype.kind != "f" or bool((known == known.round()).all()))


def why_not_a_feature(column: Column) -> str | None:
    values, levels = column.values, column.levels
    if values is None:
        return "neither numbers nor text"
    if levels is not None:
        codes = values[values == values].astype(np.int64)
        distinct = np.count_nonzero(np.bincount(codes))
        if distinct > 2 and all(_DATE.match(str(level)) for level in levels[:20]):
            return "dates"
        kind = "free text" if sum(" " in str(one) for one in levels[:20]) > 10 else "identifiers"
        if column.too_many:
            return f"{kind}, too many different values"
        mostly_distinct = 2 * distinct > max(len(codes), column.rows)
        if mostly_distinct and distinct >= min(20, max(0.9 * len(values), 5)):
            return f"{kind}, {distinct:,} different values"
    sample = Sample.of(values)
    if sample.distinct < 2:
        missing = np.count_nonzero(values != values)
        if missing == len(values) or not (missing or (values != values[0]).any()):
            return "empty" if missing else "constant"
    if levels is None and sample.whole and len(sample.known) >= 5:
        rows = column.rows or int(np.count_nonzero(values == values))
        return _why_identifier(column.name, sample, rows)
    return None


def _why_identifier(name: str, sample: Sample, rows: int) -> str | None:
    known, count = sample.known, len(sample.known)
    named = bool(_ID_NAME.search(name))
    if sample.distinct == count and (count >= 20 or named or re.fullmatch(r"x\d+", name)):
        span = float(known.max()) - float(known.min()) + 1
        if span <= 1.1 * rows or (span <= 2 * rows and (known[1:] > known[:-1]).all()):
            return "row numbers"
    return "identifiers" if named and sample.distinct > 0.7 * count else None


def looks_like_codes(column: Column) -> bool:
    """Whole numbers that are few and repeat, and are not plainly counts."""
    if column.values is None or column.levels is not None:
        return False
    known, distinct, whole = Sample.of(column.values)
    if not whole or distinct < 3 or 5 * distinct > len(known) or known.min() < 0:
        return False
    if _CODE_NAME.search(column.name):
        return True
    values, counts = np.unique(known, return_counts=True)
    if distinct <= 10:
        return bool(values[0] > 0 or counts.argmax() > 0)
    # Neighbouring values of a quantity are about as common as each other; codes are not.
    jumps = abs(np.diff(counts)).sum() / counts.sum()
    uneven = jumps > 0.8 or values[-1] - values[0] > 100 * distinct
    return bool(distinct <= 60 and values[0] > 0 and uneven and len(known) > 20 * distinct)


def giveaways(columns: list[Column], truth: Array) -> list[str]:
    """The columns in whose order the class hardly ever changes, the clearest first."""
    counts = np.bincount(truth)
    most = max(20, min(2000, 2 * 10**6 // (len(columns) * len(counts))))
    by_class = np.split(truth.argsort(kind="stable"), counts.cumsum()[:-1])
    rows = np.concatenate([own[np.unique(spread(len(own), most, None))] for own in by_class])
    # Shuffled, so that among equal values the order of the file plays no part.
    rows = np.random.default_rng(0).permutation(rows)
    truth = truth[rows]
    by_chance = len(rows) - np.square(np.bincount(truth)).sum() / len(rows)
    if by_chance < 12:
        return []
    cells = np.array([column.values[rows] for column in columns if column.values is not None])
    ordered = truth[cells.argsort(axis=1, kind="stable")]
    changes = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1) - (len(counts) - 1)
    # A measurement may well be this good; a label that is, was most likely written afterwards.
    limits = [0.05 if column.levels is None else 0.15 for column in columns]
    found = np.flatnonzero(changes <= by_chance * np.array(limits))
    return [columns[at].name for at in found[changes[found].argsort(kind="stable")]]


def look_alikes(names: list[Any]) -> list[str]:
    """The first texts that differ only in letter case, spacing or a final full stop."""
    groups: dict[str, list[str]] = {}
    for name in map(str, names):
        groups.setdefault(_words.folded(name), []).append(name)
    return next((group for group in groups.values() if len(group) > 1), [])
