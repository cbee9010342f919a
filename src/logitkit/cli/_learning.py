"""A file as rows to learn from, with a note of each choice that was made."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitkit import _words
from logitkit._estimators.labels import encode
from logitkit._storage import Array
from logitkit.cli import _files, _screening
from logitkit.cli._origin import Origin
from logitkit.cli._output import tell
from logitkit.cli._screening import Column
from logitkit.io._cells import Kind
from logitkit.io._header import Expected
from logitkit.io._libsvm import parse_libsvm
from logitkit.io._sheet import Sheet, is_position
from logitkit.io._source import named_errors
from logitkit.io._table import choose_columns, holes_in, labels_of

_TABLE_OPTIONS = ("columns", "drop", "categorical", "numeric", "reference")


@dataclass
class Lesson:
    """The rest is for tables: their features' `columns`, and `extras` that are no features."""

    X: Any
    y: Array
    origin: Origin
    notes: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    reference: dict[str, str] | None = None
    extras: list[Array | None] = field(default_factory=list)


def read_lesson(
    arguments: Namespace, extras: Sequence[tuple[str | None, Kind]] = (), complete: bool = False
) -> Lesson:
    """If rows must be `complete`, those with a missing value are left out."""
    with named_errors(_files.source_of(arguments.file)):
        data = _files.open_data(arguments, Expected.target(arguments.target))
        if isinstance(data, Sheet):
            return _from_table(data, arguments, extras, complete)
        if complete:
            raise ValueError("it must be a table, not an array")
        if given := [name for name in _TABLE_OPTIONS if getattr(arguments, name)]:
            raise ValueError(f"it is no table, so --{given[0]} does not apply")
        if isinstance(data, bytes):
            X, y, zero_based = parse_libsvm(data, None, None, arguments.n_jobs)
            lesson = Lesson(X, y, Origin(zero_based=zero_based))
        else:
            column = arguments.target if is_position(arguments.target) else None
            lesson = Lesson(*_files.array_labels(data, arguments), Origin(target=column))
        _check_labels(lesson.y, "the label")
        return lesson


def _from_table(
    sheet: Sheet, arguments: Namespace, extras: Sequence[tuple[str | None, Kind]], complete: bool
) -> Lesson:
    if arguments.target is None:
        choices = (
            _words.listed(sheet.names, 30) if sheet.has_header else "from 0, or -1 for the last"
        )
        raise ValueError(f"name the column of the labels with --target: {choices}")
    target = sheet.find(arguments.target)
    others = [None if name is None else sheet.find(name) for name, _ in extras]
    features, kinds, wanted = _choose_columns(sheet, arguments, target, others)
    pairs = zip(others, extras, strict=True)
    table = sheet.read({at: kind for at, (_, kind) in pairs if at is not None} | kinds)
    name, notes = sheet.names[target], sheet.notes
    columns, reasons = [], dict[str, list[str]]()
    for place in features:
        column = Column.of(sheet.names[place], table[sheet.names[place]])
        reason = _screening.why_not_a_feature(column)
        if reason and (place not in wanted or column.values is None):
            reasons.setdefault(reason, []).append(column.name)
        else:
            columns.append(column)
    left_out = "; ".join(f"{_words.listed(names)} ({why})" for why, names in reasons.items())
    if not columns:
        raise ValueError(f"no column is left to learn from, without {left_out}")
    if left_out:
        notes.append(f"left out {left_out}. To use one, name it in --numeric or --categorical")
    used = [column.name for column in columns]
    needed = [name, *(sheet.names[at] for at in others if at is not None), *used * complete]
    if (kept := _complete_rows(table, list(dict.fromkeys(needed)), notes)) is not None:
        table = table.filter(kept)
        columns = [Column.of(column, table[column]) for column in used]
    y = labels_of(table[name])[0]
    _check_labels(y, f"the target {name!r}", kinds[target] is Kind.CATEGORY)
    notes += [
        f"read {mixed!r} as categories: it is mostly numbers, but has many words, such as {word}"
        for mixed, word in sheet.mixed.items()
        if mixed in (*used, name)
    ]
    notes += _doubts(
        columns, {sheet.names[at] for at, k in kinds.items() if k is not Kind.AUTO}, sheet.padded
    )
    return Lesson(
        table.select(used),
        y,
        Origin(sheet.names, sheet.has_header, name, "," in (sheet.dialect.decimal or sheet.proven)),
        notes,
        columns,
        _references(sheet, arguments.reference, columns),
        [None if at is None else labels_of(table[sheet.names[at]])[0] for at in others],
    )


def _choose_columns(
    sheet: Sheet, arguments: Namespace, target: int, others: list[int | None]
) -> tuple[list[int], dict[int, Kind], set[int]]:
    """The features; how to read them and the target; and those that the user asked for."""
    only, dropped, categorical, numeric = (
        _files.places(sheet, getattr(arguments, option)) for option in _TABLE_OPTIONS[:4]
    )
    categorical += [_split_pair(sheet, pair)[0] for pair in arguments.reference]
    chosen = dict.fromkeys(numeric, Kind.NUMBER) | dict.fromkeys(categorical, Kind.CATEGORY)
    no_features = {at for at in others if at is not None and at not in (target, *only)}
    kinds = choose_columns(sheet, target, {*dropped, *no_features}, chosen, only)
    return [at for at in kinds if at != target], kinds, {*only, *chosen}


def _split_pair(sheet: Sheet, pair: str) -> tuple[int, str]:
    """Either side may hold an equals sign."""
    cuts = [at for at, char in enumerate(pair) if char == "="]
    found = _words.match([pair[:at] for at in cuts], sheet.names)
    cut = next((at for at, place in zip(cuts, found, strict=True) if place is not None), cuts[0])
    return sheet.find(pair[:cut]), pair[cut + 1 :]


def _references(sheet: Sheet, pairs: list[str], columns: list[Column]) -> dict[str, str] | None:
    levels, chosen = {column.name: column.levels for column in columns}, {}
    for place, typed in (_split_pair(sheet, pair) for pair in pairs):
        known = [str(level) for level in levels.get(sheet.names[place]) or []]
        [found] = _words.match([typed], known)
        chosen[sheet.names[place]] = typed if found is None else known[found]
    return chosen or None


def _complete_rows(table: Any, names: list[str], notes: list[str]) -> Array | None:
    """A mask, or None if no row lacks any of these columns."""
    holes = {name: holes_in(table[name]) for name in names}
    counts = [f"{name!r} ({hole.sum():,})" for name, hole in holes.items() if hole.any()]
    if not counts:
        return None
    lacking = np.logical_or.reduce(list(holes.values()))
    if lacking.all():
        raise ValueError(f"every row has a missing value, in {', '.join(counts)}")
    notes.append(
        f"left out {lacking.sum():,} of {len(lacking):,} rows for a missing value in "
        + ", ".join(counts)
    )
    return np.asarray(~lacking)


def _check_labels(y: Array, subject: str, insisted: bool = False) -> None:
    if y.dtype.kind == "f":
        row = int((y != y.round()).argmax())
        raise ValueError(
            f"{subject} is missing in row {row + 1} of the data"
            if np.isnan(y[row])
            else f"{subject} has fractional values, such as {y[row]:g}. Logistic regression "
            "predicts classes, not quantities"
        )
    found, numbers = encode(y)
    classes = found.tolist()
    if len(classes) < 2:
        raise ValueError(f"{subject} is always {classes[0]!r}, but two classes are needed")
    if insisted:
        return
    advice = "If they are classes as they stand, name the column in --categorical"
    if len(classes) > max(20, len(y) / 3):
        raise ValueError(
            f"{subject} has {len(classes):,} different values in {len(y):,} rows, like a quantity "
            f"or an identifier. {advice}"
        )
    if alike := _screening.look_alikes(classes):
        raise ValueError(
            f"{subject} has {_words.listed(alike)}, which look like one class. {advice}"
        )
    if lone := found[np.bincount(numbers) == 1].tolist():
        tell("warning", f"{subject} is {_words.listed(lone)} in just one row; is that a slip?")


def _doubts(columns: list[Column], settled: set[str], padded: set[str]) -> list[str]:
    open_columns, notes = [column for column in columns if column.name not in settled], []
    numbers = [column for column in open_columns if column.levels is None]
    if codes := [
        one.name for one in numbers if one.name in padded or _screening.looks_like_codes(one)
    ]:
        notes.append(
            f"used as numbers, but may be codes: {_words.listed(codes, 20)}. If so, name them in "
            "--categorical"
        )
    for column in open_columns:
        if alike := _screening.look_alikes(column.levels or []):
            tell(
                "warning",
                f"column {column.name!r} has {_words.listed(alike)}, which look alike but count as "
                "different categories",
            )
    return notes
