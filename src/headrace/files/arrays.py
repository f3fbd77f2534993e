"""Arrow's types and arrays as SQL types and arrays of raw values.

Nothing here calls `pa.array` or `pa.scalar`, or passes a Python value to a kernel: each of those
imports pandas.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.errors import DataError, NotSupportedError, not_supported
from headrace.files.source import ColumnFacts
from headrace.functions.casts import caster
from headrace.types import rules, sqltype
from headrace.types.arrow import divide_down, from_values, integer_scalar, raw_arrow_type
from headrace.types.sqltype import MAX_LENGTH, MAX_PRECISION, Field, Kind, SqlType, Value

TEXT = sqltype.nvarchar()
PIECE_ROWS = 128 * 1024

_SIMPLE_TYPES = {
    pa.null(): TEXT,
    pa.bool_(): sqltype.BIT,
    pa.uint8(): sqltype.TINYINT,
    **dict.fromkeys((pa.int8(), pa.int16()), sqltype.SMALLINT),
    **dict.fromkeys((pa.uint16(), pa.int32()), sqltype.INT),
    **dict.fromkeys((pa.uint32(), pa.int64()), sqltype.BIGINT),
    pa.uint64(): sqltype.decimal(20, 0),
    **dict.fromkeys((pa.float16(), pa.float32()), sqltype.REAL),
    pa.float64(): sqltype.FLOAT,
    **dict.fromkeys((pa.date32(), pa.date64()), sqltype.DATE),
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), TEXT),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view()), sqltype.varbinary()),
}
_UNIT_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 7}
_TICKS_PER_UNIT = {"s": 10_000_000, "ms": 10_000, "us": 10}
_NANOSECONDS_PER_TICK = 100
_MILLISECONDS_PER_DAY = 86_400_000


class BadValueError(Exception):
    """A value that its column's type cannot hold. The reader adds the file and the column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row

    def at(self, place: str, field: Field) -> DataError:
        return DataError(f"Bad value in {place}, column '{field.name}'. {self}", 4864)


def plain_type(type: pa.DataType) -> pa.DataType:
    """A type without its extension or its dictionary."""
    if isinstance(type, pa.BaseExtensionType):
        return plain_type(type.storage_type)
    return plain_type(type.value_type) if pa.types.is_dictionary(type) else type


def sql_type(type: pa.DataType) -> SqlType | None:
    """The SQL type that holds every value of an Arrow type, if there is one."""
    type = plain_type(type)
    if pa.types.is_decimal(type):
        precision = max(type.precision, type.scale) - min(type.scale, 0)
        fits = precision <= MAX_PRECISION
        return sqltype.decimal(precision, max(type.scale, 0)) if fits else None
    if pa.types.is_timestamp(type):
        return sqltype.datetime2(_UNIT_SCALES[type.unit])
    if pa.types.is_time(type):
        return sqltype.time(_UNIT_SCALES[type.unit])
    return sqltype.varbinary() if pa.types.is_fixed_size_binary(type) else _SIMPLE_TYPES.get(type)


def unsupported_column(name: str, type: pa.DataType, owner: str) -> NotSupportedError:
    return not_supported(f"Reading column '{name}' of '{owner}', which has the type {type},")


def nulls(count: int, type: SqlType) -> pa.Array:
    return pa.nulls(count, raw_arrow_type(type))


def null_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, array.type)[0], array) if mask.true_count else array


def first_true(mask: pa.Array) -> int:
    row: int = pc.indices_nonzero(mask)[0].as_py()
    return row


def to_raw(column: pa.ChunkedArray, type: SqlType) -> pa.Array:
    """One array of raw values, from a column whose `sql_type` is `type`."""
    chunks = [_chunk_to_raw(chunk, type) for chunk in column.chunks if len(chunk)]
    if len(chunks) == 1:
        return chunks[0]
    if type.is_string:  # Chunks may differ in dictionary, and together may outgrow 2 GB.
        chunks = [chunk.cast(raw_arrow_type(type)) for chunk in chunks]
    return pa.concat_arrays(chunks) if chunks else nulls(0, type)


def _chunk_to_raw(array: pa.Array, type: SqlType) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _chunk_to_raw(array.storage, type)
    if pa.types.is_null(array.type):
        return nulls(len(array), type)
    if isinstance(array, pa.DictionaryArray):
        return _dictionary_to_raw(array, type)
    if type.is_string:
        if array.type not in (pa.string(), pa.binary()):
            array = array.cast(raw_arrow_type(type))
        array.validate(full=True)  # Parquet's reader passes on text that is not UTF-8.
        return array
    if type.is_float:
        array = array.cast(pa.float64())
        return null_where(pc.is_nan(array), array)
    if type.is_temporal:
        return times_to_raw(array, type)
    if pa.types.is_decimal(array.type):
        return array.cast(raw_arrow_type(type))
    return array.cast(pa.uint8()) if type.kind is Kind.BIT else array


def _dictionary_to_raw(array: pa.DictionaryArray, type: SqlType) -> pa.Array:
    if not type.is_string:
        return _chunk_to_raw(array.dictionary.take(array.indices), type)
    entries = _chunk_to_raw(array.dictionary, type)
    if entries.null_count or not 0 < len(entries) <= len(array):
        return entries.cast(raw_arrow_type(type)).take(array.indices)
    return pa.DictionaryArray.from_arrays(array.indices, entries)  # This checks the indices.


def time_to_raw(count: int, type: pa.DataType) -> int:
    """A date, time or timestamp of Arrow's, as a raw value."""
    if pa.types.is_date(type):
        return count if type == pa.date32() else count // _MILLISECONDS_PER_DAY
    if type.unit == "ns":
        return count // _NANOSECONDS_PER_TICK
    return count * _TICKS_PER_UNIT[type.unit]


def times_to_raw(array: pa.Array, type: SqlType) -> pa.Array:
    """`time_to_raw` of a whole array. A timestamp with a zone already counts from UTC."""
    counts = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    low, high = type.bounds
    for end in pc.min_max(counts).values():
        if end.is_valid and not low <= time_to_raw(end.as_py(), array.type) <= high:
            row = first_true(pc.equal(counts, end))
            raise BadValueError(row, f"The value is outside the range of {type.kind.value}.")
    if pa.types.is_date(array.type):
        return counts if array.type == pa.date32() else divide_down(counts, _MILLISECONDS_PER_DAY)
    if array.type.unit == "ns":
        return divide_down(counts, _NANOSECONDS_PER_TICK)
    return pc.multiply(counts, integer_scalar(_TICKS_PER_UNIT[array.type.unit]))


def facts_of(raw: pa.Array, type: SqlType) -> ColumnFacts:
    if type.is_string or raw.null_count == len(raw):
        return ColumnFacts(nullable=raw.null_count > 0)
    low, high = (end.as_py() for end in pc.min_max(_unscaled(raw)).values())
    if not type.is_float:
        low, high = int(low), int(high)
    return ColumnFacts(low, high, raw.null_count > 0)


def _unscaled(raw: pa.Array) -> pa.Array:
    """Decimals with the point moved to the end, so that their values are the raw ones."""
    return raw.view(pa.decimal128(MAX_PRECISION, 0)) if pa.types.is_decimal(raw.type) else raw


def map_distinct(raw: pa.Array, function: Callable[[Any], Value], type: SqlType) -> pa.Array:
    """Apply a Python function once to each different value. It gives raw values of `type`."""
    encoded = _unscaled(raw).dictionary_encode()
    values = encoded.dictionary.to_pylist()
    results = []
    for index, value in enumerate(map(int, values) if pa.types.is_decimal(raw.type) else values):
        try:
            results.append(function(value))
        except DataError as error:
            row = first_true(pc.equal(encoded.indices, integer_scalar(index)))
            raise BadValueError(row, error.message) from None
    return from_values(results, type).take(encoded.indices)


def convert(raw: pa.Array, source: SqlType, target: SqlType) -> pa.Array:
    """Raw values as another type, as CAST gives them, except that no string is cut short."""
    if source == target:
        return raw
    if isinstance(raw, pa.DictionaryArray):
        raw = raw.dictionary_decode()
    if target.is_string:
        whole = rules.sized(target, MAX_LENGTH)
        if not (source.is_string and source.is_text == target.is_text):
            raw = map_distinct(raw, caster(source, whole), whole)
        return _fit(raw, target)
    if _holds_unchanged(raw, source, target):
        return raw.cast(raw_arrow_type(target)) if pa.types.is_decimal(raw.type) else raw
    return map_distinct(raw, caster(source, target), target)


def _holds_unchanged(raw: pa.Array, source: SqlType, target: SqlType) -> bool:
    """Whether the raw values are already right for `target`."""
    if source.is_float:
        return target.kind is Kind.FLOAT
    if target.kind is Kind.DATETIME2:
        return source.kind is Kind.DATETIME2 and source.scale <= target.scale
    if not (source.is_exact and target.is_exact and source.scale == target.scale):
        return False
    facts, (low, high) = facts_of(raw, source), target.bounds
    return low <= (facts.low or 0) and (facts.high or 0) <= high


def _fit(raw: pa.Array, target: SqlType) -> pa.Array:
    if target.length == MAX_LENGTH:
        return raw
    lengths = pc.utf8_length(pc.ascii_rtrim(raw, " ")) if target.is_text else pc.binary_length(raw)
    too_long = pc.greater(lengths, integer_scalar(target.length))
    if too_long.true_count:
        raise BadValueError(first_true(too_long), f"The value would be truncated by {target}.")
    if target.is_binary:
        return map_distinct(raw, caster(target, target), target)
    raw = pc.utf8_slice_codeunits(raw, 0, target.length)
    return pc.utf8_rpad(raw, target.length) if rules.is_padded(target) else raw
