"""Parquet, through Arrow."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from logitkit._lazy import lazy
from logitkit._spill import Spill
from logitkit._storage import Array, spans
from logitkit.io._cells import Kind
from logitkit.io._sheet import Dialect, Sheet, distinct_names

MAGIC = b"PAR1"
_BATCH_BYTES = 2**23
# Each column that is being decoded holds some megabytes of pages.
AT_ONCE = 16


def is_parquet(content: Any) -> bool:
    return bool(content[:4] == MAGIC and b"\0" in content[:1000])


class ParquetSheet(Sheet):
    """`size` is about the bytes that the cells take once they are read."""

    typed = True

    def __init__(self, content: Any, dialect: Dialect, max_bytes: int) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        super().__init__(dialect)
        with _damage_named():
            self._file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)
            about, schema = self._file.metadata, self._file.schema_arrow
            stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        self.n_rows, self._cells = about.num_rows, about.num_rows * about.num_columns
        self.size, self._max_bytes = max(stored, 8 * self._cells), max_bytes
        self._order = _index_first(schema)
        self.fields = [schema.field(at) for at in self._order]
        self.names = distinct_names(field.name for field in self.fields)

    @lazy
    def _stored(self) -> dict[int, Any]:
        if self._cells > self._max_bytes // 4:
            raise ValueError(f"it claims {self._cells:,} cells, over a quarter of max_bytes")
        with _damage_named():
            table = self._file.read()
        return {place: table.column(at) for place, at in enumerate(self._order)}

    def batches(self, places: Collection[int]) -> Iterator[dict[int, Any]]:
        """Some columns, as they are stored, a few rows at a time."""
        names = {place: self.fields[place].name for place in places}
        if len({field.name for field in self.fields}) < len(self.fields):
            raise ValueError("two of its columns have the same name")
        with _damage_named():
            if len(names) <= AT_ONCE + 1:
                found = self._file.iter_batches(self._height(names), columns=list(names.values()))
            else:
                groups = range(self._file.num_row_groups)
                found = (part for at in groups for part in self._rejoined(at, list(names.values())))
            for batch in found:
                yield {at: batch.column(name).cast(self.type_of(at)) for at, name in names.items()}

    def type_of(self, place: int) -> Any:
        """A column's type in a batch. Arrow has few functions for those that are replaced."""
        import pyarrow as pa

        stored = self.fields[place].type
        plainer = {
            "string_view": pa.string(),
            "binary_view": pa.binary(),
            "halffloat": pa.float32(),
        }
        return plainer.get(str(stored), stored)

    def _height(self, columns: Collection[Any]) -> int:
        row_bytes = self.size / max(self.n_rows, 1) * len(columns) / len(self.fields)
        return int(min(max(_BATCH_BYTES / (row_bytes + 1), 1000), 2**18))

    def _rejoined(self, row_group: int, names: list[str]) -> Any:
        """Many columns, which are decoded a few at a time into a temporary file."""
        import pyarrow as pa

        spill, parts, fields = Spill(np.uint8), [], {field.name: field for field in self.fields}
        for span in spans(len(names), AT_ONCE):
            start, some = spill.length, names[span]
            with pa.ipc.new_stream(spill, pa.schema(fields[name] for name in some)) as writer:
                for batch in self._file.iter_batches(self._height(some), [row_group], some):
                    writer.write(batch.select(some))
            parts.append(slice(start, spill.length))
        content = spill.mapped()
        tables = (pa.ipc.open_stream(pa.py_buffer(content[part])).read_all() for part in parts)
        whole = pa.table([column for table in tables for column in table.columns], names)
        return whole.to_batches(self._height(names))

    def of_cells(self, cells: dict[int, Any], rows: dict[int, Array]) -> Self:
        """A sheet of other `cells` for some columns, which come from those `rows` of the file."""
        import pyarrow as pa

        part = copy.copy(self)
        vars(part)["_stored"] = {place: pa.chunked_array([own]) for place, own in cells.items()}
        part.row_numbers = rows
        return part

    def _columns(self, kinds: dict[int, Kind]) -> list[Any]:
        import pyarrow as pa
        import pyarrow.compute as pc

        def prepared(place: int, kind: Kind) -> Any:
            column, types = self._stored[place], pa.types
            declared = types.is_dictionary(column.type)
            others = types.is_temporal, types.is_nested, types.is_binary
            if kind is Kind.NUMBER and any(is_other(column.type) for is_other in others):
                name = self.names[place]
                raise ValueError(f"column {name!r} must hold numbers, not {column.type}")
            if types.is_nested(column.type) or (declared and kind is Kind.AUTO):
                return column
            if is_text(column.type, kind):
                return pc.fill_null(column.cast("string"), "" if kind is Kind.VERBATIM else "\\N")
            inexact = types.is_decimal(column.type) or types.is_null(column.type)
            return column.cast("float64") if inexact else column

        return [prepared(*item) for item in kinds.items()]


def is_text(stored: Any, kind: Kind) -> bool:
    """Whether a column of a `stored` type is read as text."""
    import pyarrow as pa

    if pa.types.is_nested(stored):
        return False
    worded = "string" in str(stored) or (kind is Kind.LABEL and stored == "binary")
    asked = kind in (Kind.CATEGORY, Kind.TEXT, Kind.VERBATIM)
    return bool(worded or asked or pa.types.is_dictionary(stored))


@contextmanager
def _damage_named() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"the Parquet data is cut off or damaged ({error})") from None


def _index_first(schema: Any) -> list[int]:
    """As in a CSV file. pandas stores its index last, where the target is often looked for."""
    places, names = list(range(len(schema))), schema.names
    with suppress(LookupError, TypeError, ValueError):
        index = schema.pandas_metadata["index_columns"]
        return sorted(places, key=lambda at: names[at] not in index)
    return places
