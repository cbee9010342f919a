"""The shape of a text table: its separator, where its rows begin, and whether it has a header."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from logitkit import _words
from logitkit.io._cells import is_number
from logitkit.io._header import Expected, is_header

SPACES = " "
_SEPARATORS = "\t;|,"
# The sample has this many rows or cells, but no fewer rows than a title and a header can take.
_MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 300, 50_000, 25


class Row(NamedTuple):
    cells: list[str]
    # Where it begins and ends in the text.
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    """`start` is where the data begin in the text, and `sample` is their first rows."""

    width: int
    header: list[str] | None
    titles: int
    start: int
    sample: list[list[str]]


def first_rows(text: bytes, separator: str) -> list[Row]:
    """Those that are not empty."""
    stream, rows, start, cells_seen = io.BytesIO(text), [], 0, 0
    lines = (line.decode() if separator != SPACES else line.decode().strip() for line in stream)
    # A cell above the csv module's limit on size only ends the sample.
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            row = Row([cell.strip() for cell in cells], start, stream.tell())
            rows += [row] * any(row.cells)
            start, cells_seen = row.stop, cells_seen + len(cells)
            if len(rows) >= (_LEAST_ROWS if cells_seen > _MOST_CELLS else _MOST_ROWS):
                break
    return rows


def _usual_width(rows: list[Row]) -> int:
    """Among equals the later wins, as titles come first."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def find_separator(text: bytes) -> str:
    """The one that gives the most rows of one width, and then the most numbers."""

    def merit(separator: str) -> tuple[int, float]:
        rows = first_rows(text, separator)
        width = _usual_width(rows)
        regular = [row for row in rows if len(row.cells) == width > 1]
        if not regular or 2 * len(regular) < len(rows) - rows.index(regular[0]):
            return 0, 0
        return len(regular), sum(map(is_number, regular[-1].cells)) / width

    best, separator = max(((merit(one), one) for one in _SEPARATORS), key=lambda pair: pair[0])
    if best[0] < 2:
        # Without numbers, spaces are more likely to lie within the cells of a single column.
        rows, numbers = merit(SPACES)
        if numbers and rows > best[0]:
            return SPACES
    return separator if best[0] else ","


def find_layout(
    text: bytes, separator: str, header: bool | None, expected: Expected, skipped: bool
) -> Layout:
    """If lines were `skipped`, no title is looked for."""
    rows = first_rows(text, separator)
    if not rows:
        raise ValueError("the file has no rows")
    width = _usual_width(rows)
    if 2 * sum(len(row.cells) == width for row in rows[len(rows) // 2 :]) < len(rows) // 2:
        width = len(rows[-1].cells)
    first = next(at for at, row in enumerate(rows) if len(row.cells) == width)
    fullest = max(row.filled for row in rows if len(row.cells) == width)
    # A header is full, but for the name of an index. A title is not, even if padded.
    least = max(fullest - 1, min(fullest, 2))
    full = [at for at, row in enumerate(rows) if row.filled >= least]
    bare = [at for at in full if not rows[at].cells[0].startswith("#")]
    # Known names mark the header, unless what lies above them could be data.
    openers = takewhile(lambda at: not is_number(rows[at].cells[0]), full[:4])
    tried = [0] if skipped else dict.fromkeys([*full[:1], *openers])
    named = [at for at in tried if expected.is_header(rows[at].cells)][:1]
    for at in [0] if skipped else named or dict.fromkeys([*bare[:1], *full[:1], first]):
        body = [row.cells for row in rows[at + 1 :] if len(row.cells) == width]
        if header or (
            header is None and (named or is_header(rows[at].cells, body, expected.levels))
        ):
            return Layout(width, _aligned(rows[at].cells, body, width), at, rows[at].stop, body)
    # With no header to end the title, a line of several cells may be a damaged row.
    titles = 0
    while not skipped and titles < first and _is_remark(rows[titles].cells):
        titles += 1
    body = [row.cells for row in rows[titles:] if len(row.cells) == width]
    return Layout(width, None, titles, rows[titles].start, body)


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("#") or (len(cells) == 1 and not is_number(cells[0]))


def _aligned(header: list[str], body: list[list[str]], width: int) -> list[str]:
    """A name for each cell of a row."""
    header = header[1:] if header[0] == "#" and len(header) == width + 1 else header
    header = [re.sub(r"^# ", "", header[0]), *header[1:]]
    lacking = width - len(header)
    if not any(header[width:]) and not any(any(row[len(header) :]) for row in body):
        return header[:width] + [""] * lacking
    if lacking == 1 and len({row[0] for row in body}) == len(body):
        # R writes row names without a name above them.
        return ["", *header]
    raise ValueError(
        f"its header has {len(header)} cells, but its rows have {width}. If the header is not "
        f"{_words.listed(header, 4)}, pass skip_rows= (--skip-rows) or separator= (--separator)"
    )
