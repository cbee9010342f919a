"""Whether a row names the columns, judged by the rows below it."""

import math
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from logitkit import _words
from logitkit._numerals import is_number
from logitkit.io._cells import is_missing

_MOST_COLUMNS, _MOST_ROWS = 200, 20


class Expected(NamedTuple):
    """What the caller already knows: some columns' names, some cells of the data in case-folded
    form, and whether such a file came without a header before."""

    names: Collection[str] = ()
    levels: Collection[str] = ()
    headless: bool = False

    @classmethod
    def target(cls, column: str | int | None) -> "Expected":
        return cls([column] if isinstance(column, str) and not is_number(column) else [])

    def is_header(self, cells: list[str]) -> bool:
        """Names that are numbers could be cells of the data, so then all must be there."""
        names = set(map(_words.folded, self.names))
        found = names.intersection(map(_words.folded, cells if names else ()))
        return 2 * len(found) > len(names) and (found == names or not all(map(is_number, found)))


def is_header(cells: list[str], body: list[list[str]], expected: Expected) -> bool:
    levels = expected.levels
    if all(map(is_missing, cells)):
        return False
    if not body:
        return not any(is_number(cell) or cell.casefold() in levels for cell in cells)
    words, new_levels, old_levels, numeric = 0, 0, 0, []
    columns = zip(cells[:_MOST_COLUMNS], *body, strict=False)
    for place, (cell, *column) in enumerate(columns):
        below = [value for value in column if not is_missing(value)]
        if is_missing(cell) or not below:
            continue
        if 2 * sum(map(is_number, below[:_MOST_ROWS])) <= len(below[:_MOST_ROWS]):
            seen = cell in below or cell.casefold() in levels
            old_levels += seen
            new_levels += not seen and 2 * len(set(below)) <= len(below)
        elif is_number(cell):
            numeric.append(place)
        else:
            words += 1
    like_data = old_levels + len(numeric)
    scale = _is_scale(cells, numeric) and not any(_is_scale(row, numeric) for row in body[:5])
    by_default = not (like_data or expected.headless)
    if words > like_data or by_default or (scale and (words or new_levels > old_levels)):
        return True
    counts_off = new_levels and [cells[place] for place in numeric] in (["0", "1"], ["1", "2"])
    doubt = words or counts_off or not like_data
    if not doubt and new_levels <= like_data and (old_levels or not scale):
        return False
    raise ValueError(
        f"its first row, {_words.listed(cells, 5)}, could be a header or data. Pass header=True "
        "or False (--header or --no-header)"
    )


def is_foreign(cells: list[str], body: list[list[str]], expected: Expected) -> bool:
    """Whether every cell is new to its column, and chance would hardly do that in two of them."""
    chances = []
    for cell, *column in zip(cells[:_MOST_COLUMNS], *body, strict=False):
        counts = Counter(value for value in column if not is_missing(value))
        if is_missing(cell) or not counts:
            continue
        if cell in counts or cell.casefold() in expected.levels or _is_among_numbers(cell, counts):
            return False
        # A new value is about as likely as all that were seen once, but no word among numbers.
        once = 0 if all(map(is_number, counts)) else list(counts.values()).count(1)
        chances.append((once + 0.25) / (counts.total() + 1))
    some_word = not all(is_number(cell) or is_missing(cell) for cell in cells[:_MOST_COLUMNS])
    rare = [chance for chance in chances if chance < 0.3]
    return len(body) >= 8 and some_word and len(rare) > 1 and math.prod(rare) < 0.005


def _is_among_numbers(cell: str, below: Collection[str]) -> bool:
    """A year in a title is not, above a few small codes."""
    size = abs(_words.number_in(cell))
    dwarfs = len(below) <= 10 and all(size > 100 * abs(_words.number_in(one)) for one in below)
    return is_number(cell) and not (dwarfs and 1900 < size < 2100)


def _is_scale(cells: list[str], places: list[int]) -> bool:
    """Columns are often named by positions, years or wavelengths."""
    numbers = [_words.number_in(cells[place]) for place in places]
    steps = [after - before for before, after in pairwise(numbers)]
    if not steps or not all(step > 0 for step in steps):
        return False
    return len(steps) > 6 or (len(set(steps)) == 1 and (len(steps) > 1 or 1900 < numbers[0] < 2100))
