"""Data frames, sliced into pieces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from headrace.errors import DataError, ProgrammingError
from headrace.files import arrays
from headrace.files.arrays import PIECE_ROWS
from headrace.files.layout import Rowset, unique_names
from headrace.files.source import ColumnFacts, Source
from headrace.types.sqltype import Field


def frame_source(name: str, frame: Any) -> Source:
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ProgrammingError(
            f"Cannot register '{name}': a {type(frame).__name__} is not a data frame. Pass a "
            "pyarrow table, a pandas or Polars frame, or another object with __arrow_c_stream__."
        )
    if any(base.__module__.startswith("pandas") for base in type(frame).__mro__):
        frame = frame.copy()  # pandas lends Arrow its memory, and may later write to it.
    try:
        table = pa.RecordBatchReader.from_stream(frame).read_all()
    except (pa.ArrowException, ValueError, TypeError, OverflowError, OSError) as error:
        raise DataError(f"Cannot register '{name}': {'; '.join(map(str, error.args))}") from None
    if not table.num_columns:
        raise DataError(f"Cannot register '{name}': it has no columns.")
    fields = tuple(
        Field(column_name, arrays.sql_type(type) or arrays.TEXT)
        for column_name, type in zip(
            unique_names(table.column_names), table.schema.types, strict=True
        )
    )
    starts = range(0, table.num_rows, PIECE_ROWS)
    return Frame(fields, [_Slice(name, fields, table, start) for start in starts], name, table)


@dataclass(frozen=True, eq=False)
class Frame(Rowset):
    name: str
    table: pa.Table

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a slice of a table would copy all that it was cut from."""
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, self.table.schema) as writer:
            writer.write_table(self.table)
        return _frame_of_stream, (self.name, stream.getvalue())


def _frame_of_stream(name: str, stream: pa.Buffer) -> Source:
    return frame_source(name, pa.ipc.open_stream(stream))


class _Slice:
    def __init__(self, name: str, fields: tuple[Field, ...], table: pa.Table, start: int) -> None:
        self._fields = fields
        self._table = table
        self._start = start
        self._facts: dict[int, ColumnFacts] = {}
        self.name = name
        self.row_count: int = min(PIECE_ROWS, table.num_rows - start)
        self.key: Hashable = object()

    def facts(self, ordinal: int) -> ColumnFacts:
        if ordinal not in self._facts:
            self._facts[ordinal] = self._find_facts(ordinal)
        return self._facts[ordinal]

    def _find_facts(self, ordinal: int) -> ColumnFacts:
        type = self._fields[ordinal].type
        if type.is_string:
            column = self._column(ordinal)
            # A dictionary can hold a NULL that the count of its indices misses.
            return ColumnFacts(
                nullable=column.null_count > 0 or pa.types.is_dictionary(column.type)
            )
        try:
            return arrays.facts_of(self._raw(ordinal), type)
        except DataError:
            return ColumnFacts()  # The error is for `read` to raise, if these rows are needed.

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        return self.row_count, [self._raw(ordinal) for ordinal in ordinals]

    def _column(self, ordinal: int) -> pa.ChunkedArray:
        return self._table.column(ordinal).slice(self._start, self.row_count)

    def _raw(self, ordinal: int) -> pa.Array:
        field, column = self._fields[ordinal], self._column(ordinal)
        if arrays.sql_type(column.type) is None:
            raise arrays.unsupported_column(field.name, column.type, self.name)
        try:
            return arrays.to_raw(column, field.type)
        except arrays.BadValueError as error:
            raise error.at(f"'{self.name}', row {self._start + error.row + 1}", field) from None
        except pa.ArrowException as error:
            raise DataError(
                f"Cannot read column '{field.name}' of '{self.name}': {error}"
            ) from None
