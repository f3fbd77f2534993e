"""The column statistics in a Parquet footer, read from its Thrift bytes.

pyarrow has accessors for these, but some damage makes them throw a C++ exception that nothing
catches, which ends the process. Everything else in a footer is left to pyarrow.
"""

import os
import struct
from typing import Any, NamedTuple

from headrace.files.paths import File

# The value types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)

# Field numbers of parquet.thrift, from FileMetaData down to Statistics.
_ROW_GROUPS, _COLUMNS, _META_DATA = 4, 1, 3
_ENCODINGS, _UNCOMPRESSED_SIZE, _STATISTICS = 2, 6, 12
_DELTA_ENCODINGS = frozenset([6, 7])  # Of strings.
_SIGNED_MAX, _SIGNED_MIN, _NULL_COUNT, _MAX, _MIN = 1, 2, 3, 5, 6

_TRAILER = struct.Struct("<I4s")


class ChunkStatistics(NamedTuple):
    """Of one column in one row group. Bounds are in the column's plain encoding."""

    uncompressed_size: int
    may_have_nulls: bool
    bounds: tuple[bytes, bytes] | None
    signed_bounds: tuple[bytes, bytes] | None  # Older writers' form, right only for signed numbers.
    has_deltas: bool  # pyarrow cannot read such strings as a dictionary.


def read_statistics(file: File) -> list[list[ChunkStatistics]]:
    """By row group and leaf column, of a file whose footer pyarrow has accepted."""
    try:
        with file.open() as stream:
            stream.seek(-_TRAILER.size, os.SEEK_END)
            size, _ = _TRAILER.unpack(stream.read(_TRAILER.size))
            stream.seek(-_TRAILER.size - size, os.SEEK_END)
            footer, _ = _struct(stream.read(size), 0)
        return [
            [_statistics(chunk.get(_META_DATA, {})) for chunk in group[_COLUMNS]]
            for group in footer[_ROW_GROUPS]
        ]
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, struct.error):
        raise file.error("Its footer is damaged") from None


def _statistics(metadata: dict[int, Any]) -> ChunkStatistics:
    fields = metadata.get(_STATISTICS, {})

    def pair(low: object, high: object) -> tuple[bytes, bytes] | None:
        return (low, high) if isinstance(low, bytes) and isinstance(high, bytes) else None

    return ChunkStatistics(
        int(metadata.get(_UNCOMPRESSED_SIZE, 0)),
        fields.get(_NULL_COUNT) != 0,
        pair(fields.get(_MIN), fields.get(_MAX)),
        pair(fields.get(_SIGNED_MIN), fields.get(_SIGNED_MAX)),
        not _DELTA_ENCODINGS.isdisjoint(metadata.get(_ENCODINGS, ())),
    )


# Each of these takes the position of a value, and gives the value and the position after it.


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) & 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
        at += 1
        if shift > 63:
            raise ValueError("overlong integer")
    return number | byte << shift, at + 1


def _struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    fields: dict[int, Any] = {}
    number = 0
    while header := data[at]:
        step, type = header >> 4, header & 0xF
        if step:
            number += step
            at += 1
        else:
            number, at = _value(data, at + 1, _I16)
        if type <= _FALSE:
            fields[number] = type == _TRUE
        elif _I16 <= type <= _I64 and not (byte := data[at]) & 0x81:
            fields[number] = byte >> 1  # Most fields are small integers, and calls are slow.
            at += 1
        else:
            fields[number], at = _value(data, at, type)
    return fields, at + 1


def _value(data: bytes, at: int, type: int) -> tuple[Any, int]:
    if _I16 <= type <= _I64:
        zigzag, at = _varint(data, at)
        return zigzag >> 1 ^ -(zigzag & 1), at
    if type == _STRUCT:
        return _struct(data, at)
    if type == _BINARY:
        size, at = _varint(data, at)
        return data[at : at + size], at + size
    if type in (_LIST, _SET):
        count, item_type = data[at] >> 4, data[at] & 0xF
        count, at = _varint(data, at + 1) if count == 0xF else (count, at + 1)
        items = []
        for _ in range(count):
            item, at = _value(data, at, item_type)
            items.append(item)
        return items, at
    if type == _DOUBLE:
        return struct.unpack("<d", data[at : at + 8])[0], at + 8
    if type in (_TRUE, _FALSE, _BYTE):
        return data[at], at + 1
    raise ValueError("no Parquet footer has a value of this type")
