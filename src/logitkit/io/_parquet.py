"""Parquet, through Arrow."""

from contextlib import suppress
from typing import Any

from logitkit.io._cells import Kind
from logitkit.io._sheet import Dialect, Sheet, distinct_names

MAGIC = b"PAR1"


class ParquetSheet(Sheet):
    typed = True

    def __init__(self, content: bytes, dialect: Dialect, max_bytes: int) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        super().__init__(dialect)
        try:
            file = pq.ParquetFile(pa.BufferReader(content))
            cells = file.metadata.num_rows * file.metadata.num_columns
            if cells > max_bytes // 4:
                raise ValueError(f"it claims {cells:,} cells, over a quarter of max_bytes")
            self.table = _index_first(file.read())
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"the Parquet data is cut off or damaged ({error})") from None
        self.names = distinct_names(self.table.column_names)

    def _columns(self, kinds: dict[int, Kind]) -> list[Any]:
        import pyarrow as pa
        import pyarrow.compute as pc

        def prepared(place: int, kind: Kind) -> Any:
            column, types = self.table.column(place), pa.types
            declared = types.is_dictionary(column.type)
            others = types.is_temporal, types.is_nested, types.is_binary
            if kind is Kind.NUMBER and any(is_other(column.type) for is_other in others):
                name = self.names[place]
                raise ValueError(f"column {name!r} must hold numbers, not {column.type}")
            if types.is_nested(column.type) or (declared and kind is Kind.AUTO):
                return column
            worded = "string" in str(column.type) or (
                kind is Kind.LABEL and column.type == "binary"
            )
            if declared or worded or kind in (Kind.CATEGORY, Kind.TEXT, Kind.VERBATIM):
                return pc.fill_null(column.cast("string"), "" if kind is Kind.VERBATIM else "\\N")
            inexact = types.is_decimal(column.type) or types.is_null(column.type)
            return column.cast("float64") if inexact else column

        return [prepared(*item) for item in kinds.items()]


def _index_first(table: Any) -> Any:
    """As in a CSV file. pandas stores its index last, where the target is often looked for."""
    with suppress(LookupError, TypeError, ValueError):
        index, names = table.schema.pandas_metadata["index_columns"], table.column_names
        return table.select(sorted(range(len(names)), key=lambda at: names[at] not in index))
    return table
