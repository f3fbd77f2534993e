"""Parquet files: a piece for each row group, with facts from the footer's statistics."""

import math
import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headrace import interruption
from headrace.errors import DataError
from headrace.files import arrays
from headrace.files.file import File
from headrace.files.layout import FileColumn, Rowset, match_columns
from headrace.files.parquet_footer import ChunkStatistics, Statistics
from headrace.files.source import ColumnFacts, Source
from headrace.functions.casts import caster
from headrace.types import rules
from headrace.types.rules import Conversion
from headrace.types.sqltype import MAX_PRECISION, Field, Kind, SqlType

# A chunk of strings this small is nearly all dictionary codes, and is best read as those.
_DICTIONARY_BYTES_PER_VALUE = 4
_PLAIN_ENCODINGS = {"BOOLEAN": "B", "INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}


@dataclass(frozen=True, slots=True)
class _Stored:
    """A top-level column of one file."""

    arrow: pa.Field
    type: SqlType | None
    leaf: int  # The number of its first column chunk in a row group.
    physical_type: str

    @property
    def is_all_null(self) -> bool:
        return bool(pa.types.is_null(self.arrow.type))


@contextmanager
def _reading(
    file: File, metadata: pq.FileMetaData | None = None, dictionaries: list[int] | None = None
) -> Iterator[pq.ParquetFile]:
    try:
        with file.open_for_arrow() as stream:
            yield pq.ParquetFile(
                stream,
                metadata=metadata,
                read_dictionary=dictionaries,
                pre_buffer=file.is_remote,  # It makes fewer reads, but on Arrow's own threads.
                coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap after the year 2262.
                page_checksum_verification=True,
            )
    except MemoryError:
        raise file.error("It is damaged, or a row group is too large for memory") from None
    except (OSError, ValueError, IndexError, pa.ArrowException) as error:
        raise file.error(error) from None


class _Footer:
    def __init__(self, file: File) -> None:
        interruption.check()
        self.file = file
        self.columns: list[_Stored] = []
        with _reading(file) as parquet:
            self.metadata = parquet.metadata
            groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
            self.row_counts = [group.num_rows for group in groups]
            leaf = 0
            for field in parquet.schema_arrow:
                physical_type = parquet.schema.column(leaf).physical_type
                self.columns.append(
                    _Stored(field, arrays.sql_type(field.type), leaf, physical_type)
                )
                leaf += _leaf_count(field.type)
            self.names = [column.arrow.name for column in self.columns]
            self.statistics = Statistics(file, len(self.row_counts), leaf)
        if not self.names:
            raise file.error("It has no columns")
        if min(self.row_counts, default=0) < 0:
            raise file.error("Its footer is damaged")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Footer, (self.file,)

    @cached_property
    def plain_metadata(self) -> pq.FileMetaData:
        """By which decimals that are stored as integers are read as those."""
        if self.statistics.plain_footer is None:
            return self.metadata
        with _reading(self.file, self.metadata):
            return pq.read_metadata(pa.BufferReader(self.statistics.plain_footer))


def _leaf_count(type: pa.DataType) -> int:
    type = arrays.plain_type(type)
    children = [type.field(index).type for index in range(type.num_fields)]
    return sum(map(_leaf_count, children)) or 1


def open_parquet(files: Sequence[File], declared: Sequence[FileColumn] | None) -> Source:
    footers = [_Footer(file) for file in files]
    layout = match_columns(files, [footer.names for footer in footers], declared)
    stored = [
        [None if position is None else footer.columns[position] for position in positions]
        for footer, positions in zip(footers, layout.positions, strict=True)
    ]
    fields = []
    for index, name in enumerate(layout.names):
        versions = [(file, columns[index]) for file, columns in zip(files, stored, strict=True)]
        types = [
            (file, column.type)
            for file, column in versions
            if column and column.type and not column.is_all_null
        ]
        type = _declared_type(declared[index].field, types) if declared else _merge(name, types)
        fields.append(Field(name, type, any(_is_nullable(column) for _, column in versions)))
    rowset_fields = tuple(fields)
    pieces = [
        _RowGroup(footer, index, rowset_fields, columns)
        for footer, columns in zip(footers, stored, strict=True)
        for index, row_count in enumerate(footer.row_counts)
        if row_count
    ]
    return Rowset(rowset_fields, pieces)


def _is_nullable(column: _Stored | None) -> bool:
    """A float always is, as NaN reads as NULL."""
    return column is None or column.type is None or column.type.is_float or column.arrow.nullable


def _declared_type(field: Field, types: list[tuple[File, SqlType]]) -> SqlType:
    for file, type in types:
        if rules.conversion(type, field.type) is Conversion.FORBIDDEN:
            raise file.error(f"Column '{field.name}' is {type}, which cannot become {field.type}")
    return field.type


def _merge(name: str, types: list[tuple[File, SqlType]]) -> SqlType:
    """The type that holds the column's values from every file, with nothing lost."""
    if not types:
        return arrays.TEXT
    first_file, first = types[0]
    widest = first
    for file, type in types:
        if not _can_widen(widest, type):
            raise file.error(
                f"Column '{name}' is {type} here and {first} in '{first_file.name}'. "
                "Give it one type in a WITH clause"
            )
        widest = rules.common_type(widest, type)
    return widest


def _can_widen(left: SqlType, right: SqlType) -> bool:
    if left.is_exact and right.is_exact:
        whole_digits = max(left.precision - left.scale, right.precision - right.scale)
        return whole_digits + max(left.scale, right.scale) <= MAX_PRECISION
    return left.kind is right.kind or (left.is_float and right.is_float)


class _RowGroup:
    def __init__(
        self,
        footer: _Footer,
        index: int,
        fields: tuple[Field, ...],
        columns: list[_Stored | None],
    ) -> None:
        self._footer = footer
        self._index = index
        self._facts: dict[int, ColumnFacts] = {}
        self._fields = fields
        self._columns = columns
        self.name = footer.file.name
        self.row_count: int = footer.row_counts[index]
        self.key: Hashable = object()  # A changed file is opened anew, with new pieces.

    def facts(self, ordinal: int) -> ColumnFacts:
        if ordinal not in self._facts:
            self._facts[ordinal] = self._read_facts(ordinal)
        return self._facts[ordinal]

    def _read_facts(self, ordinal: int) -> ColumnFacts:
        column, type = self._columns[ordinal], self._fields[ordinal].type
        if column is None or column.type is None or column.is_all_null:
            return ColumnFacts()
        statistics = self._footer.statistics.of(self._index, column.leaf)
        nullable = _is_nullable(column) and (column.type.is_float or statistics.may_have_nulls)
        bounds = None if column.type.is_string else _stored_bounds(statistics, column)
        if bounds is None:
            return ColumnFacts(nullable=nullable)
        low, high = bounds
        return ColumnFacts(*_bounds_as(low, high, column.type, type), nullable)

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        wanted = [column for ordinal in ordinals if (column := self._columns[ordinal])]
        for column in wanted:
            if column.type is None:
                raise arrays.unsupported_column(column.arrow.name, column.arrow.type, self.name)
        leaves = sorted({column.leaf for column in wanted})
        dictionaries = [column.leaf for column in wanted if self._is_dictionary(column)]
        is_converted = any(
            (column := self._columns[ordinal]) and column.type != self._fields[ordinal].type
            for ordinal in ordinals
        )
        metadata = self._footer.metadata if is_converted else self._footer.plain_metadata
        with _reading(self._footer.file, metadata, dictionaries) as parquet:
            # Unlike ParquetFile's method, this takes numbers, as names may repeat or hold dots.
            table = parquet.reader.read_row_group(self._index, leaves, use_threads=False)
            if any(len(column) != self.row_count for column in table.columns):
                raise self._footer.file.error("A row group has not as many rows as it claims")
            by_leaf = dict(zip(leaves, table.columns, strict=True))
            return self.row_count, [self._raw(ordinal, by_leaf) for ordinal in ordinals]

    def _is_dictionary(self, column: _Stored) -> bool:
        if column.type is None or not column.type.is_string:
            return False
        chunk = self._footer.statistics.of(self._index, column.leaf)
        is_small = chunk.uncompressed_size < _DICTIONARY_BYTES_PER_VALUE * self.row_count
        return is_small and not chunk.has_deltas

    def _raw(self, ordinal: int, by_leaf: dict[int, pa.ChunkedArray]) -> pa.Array:
        column, field = self._columns[ordinal], self._fields[ordinal]
        if column is None or column.type is None or column.is_all_null:
            return arrays.nulls(self.row_count, field.type)
        try:
            raw = arrays.to_raw(by_leaf[column.leaf], column.type)
            return arrays.convert(raw, column.type, field.type)
        except arrays.BadValueError as error:
            before = sum(self._footer.row_counts[: self._index])
            raise error.at(f"file '{self.name}', row {before + error.row + 1}", field) from None


def _stored_bounds(statistics: ChunkStatistics, column: _Stored) -> list[int | float] | None:
    """A chunk's least and greatest raw value, if its footer gives them in a form of use."""
    type = arrays.plain_type(column.arrow.type)
    encoding = _PLAIN_ENCODINGS.get(column.physical_type)
    if encoding is None:
        if not (pa.types.is_decimal(type) and statistics.bounds and all(statistics.bounds)):
            return None
        return [int.from_bytes(end, signed=True) for end in statistics.bounds]
    is_unsigned = pa.types.is_unsigned_integer(type)
    ends = statistics.bounds or (None if is_unsigned else statistics.signed_bounds)
    if ends is None or any(len(end) != struct.calcsize(encoding) for end in ends):
        return None
    numbers = [struct.unpack(encoding.upper() if is_unsigned else encoding, end)[0] for end in ends]
    if pa.types.is_temporal(type):
        return [arrays.time_to_raw(number, type) for number in numbers]
    return numbers


def _bounds_as(
    low: int | float, high: int | float, stored: SqlType, type: SqlType
) -> tuple[int | float | None, int | float | None]:
    """The bounds of stored values, as bounds of what they are read as."""
    least, greatest = (-math.inf, math.inf) if stored.is_float else stored.bounds
    if not least <= low <= high <= greatest:
        return None, None
    if stored == type:
        return low, high
    if type.is_string or type.kind in (Kind.BIT, Kind.TIME):  # These casts do not keep order.
        return None, None
    cast = caster(stored, type)
    try:
        cast_low, cast_high = cast(low), cast(high)
    except DataError:
        return None, None
    assert isinstance(cast_low, int | float) and isinstance(cast_high, int | float)
    return cast_low, cast_high
