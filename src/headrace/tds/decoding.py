"""The types and values that a client sends. No value gets past here that its type cannot hold."""

import math
import struct
from codecs import charmap_decode
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from uuid import UUID

from headrace.errors import not_supported
from headrace.tds.type_codes import (
    CODE_PAGE,
    LONG_NULL,
    SIZED,
    STEPS_PER_DAY,
    UNLIMITED,
    Code,
)
from headrace.tds.wire import COLLATION, ProtocolError, Reader, decoded, invalid_value
from headrace.types import guids, rules, sqltype, temporal
from headrace.types.sqltype import DAY_ZERO, FIRST_DAY, TICKS_PER_DAY, Kind, SqlType, Value

_NULL_TYPE = 0x1F
# The types that cannot be NULL, whose values have no length in front.
_FIXED = {
    0x30: sqltype.TINYINT, 0x32: sqltype.BIT, 0x34: sqltype.SMALLINT, 0x38: sqltype.INT,
    0x3A: sqltype.SMALLDATETIME, 0x3B: sqltype.REAL, 0x3C: sqltype.MONEY, 0x3D: sqltype.DATETIME,
    0x3E: sqltype.FLOAT, 0x7A: sqltype.SMALLMONEY, 0x7F: sqltype.BIGINT,
}  # fmt: skip
_STRINGS: dict[int, Kind] = {
    **dict.fromkeys([Code.BINARY, Code.VARBINARY, Code.IMAGE], Kind.VARBINARY),
    **dict.fromkeys([Code.CHAR, Code.VARCHAR, Code.TEXT], Kind.VARCHAR),
    **dict.fromkeys([Code.NCHAR, Code.NVARCHAR, Code.NTEXT], Kind.NVARCHAR),
}
_UNSUPPORTED = {
    0x2B: "The type datetimeoffset", 0x62: "The type sql_variant", 0xF0: "A CLR type",
    0xF1: "The type xml", 0xF3: "A table-valued parameter", 0xF4: "The type json",
    0xF5: "The type vector",
}  # fmt: skip
_LEGACY_NULL = 2**32 - 1
_TIMESTAMP_BYTES = 8


class Decoder(NamedTuple):
    type: SqlType
    value: Callable[[Reader], Value]


def read_type(reader: Reader, *, in_rows: bool = False) -> Decoder:
    """text, ntext and image have another form in the rows of a bulk load."""
    code = reader.number(1)
    if code == _NULL_TYPE:
        return Decoder(sqltype.nvarchar(1), lambda reader: None)
    if code in _FIXED:
        type, size = _FIXED[code], rules.storage_bytes(_FIXED[code])
        return Decoder(type, lambda reader: _checked(reader.take(size), type))
    if code in _STRINGS:
        return _string_decoder(reader, code, in_rows)
    if code in _UNSUPPORTED:
        raise not_supported(_UNSUPPORTED[code])
    type = _scalar_type(reader, code)
    return Decoder(type, partial(_scalar, type))


def _scalar_type(reader: Reader, code: int) -> SqlType:
    if code == Code.DATE:
        return sqltype.DATE
    argument = reader.number(1)
    if code in (Code.TIME, Code.DATETIME2) and argument <= temporal.TICK_DIGITS:
        return sqltype.time(argument) if code == Code.TIME else sqltype.datetime2(argument)
    if code in (Code.DECIMAL, Code.NUMERIC):
        precision, scale = reader.take(2)
        if not max(scale, 1) <= precision <= sqltype.MAX_PRECISION:
            raise invalid_value(f"decimal({precision},{scale})")
        return sqltype.decimal(precision, scale)
    if (code, argument) not in SIZED:
        raise ProtocolError(f"There is no type {code:#x} of size {argument}.")
    return SIZED[code, argument]


def _scalar(type: SqlType, reader: Reader) -> Value:
    size = reader.number(1)
    if size and type.kind is not Kind.DECIMAL and size != rules.storage_bytes(type):
        raise ProtocolError(f"A value of type {type} has {size} bytes.")
    return _checked(reader.take(size), type) if size else None


def _checked(data: bytes, type: SqlType) -> Value:
    if type.kind is Kind.GUID:
        return guids.raw_of(UUID(bytes_le=data))
    if type.is_float:
        number: float = struct.unpack("<f" if len(data) == 4 else "<d", data)[0]
        if not math.isfinite(number):
            raise invalid_value(type)
        return number
    raw = _temporal(data, type) if type.is_temporal else _exact(data, type)
    low, high = type.bounds
    if not low <= raw <= high:
        raise invalid_value(type)
    return raw


def _exact(data: bytes, type: SqlType) -> int:
    match type.kind:
        case Kind.BIT:
            return int(any(data))
        case Kind.DECIMAL:
            return int.from_bytes(data[1:], "little") * (1 if data[0] else -1)
        case Kind.MONEY:
            data = data[4:] + data[:4]
    return int.from_bytes(data, "little", signed=type.kind is not Kind.TINYINT)


def _temporal(data: bytes, type: SqlType) -> int:
    if type.kind is Kind.DATE:
        return int.from_bytes(data, "little") + FIRST_DAY
    if type.kind is Kind.DATETIME:
        day, steps = struct.unpack("<iI", data)
        day, ticks = (
            day + DAY_ZERO,
            temporal.from_moment(steps * TICKS_PER_DAY // STEPS_PER_DAY, type),
        )
    elif type.kind is Kind.SMALLDATETIME:
        day, minutes = struct.unpack("<HH", data)
        day, ticks = day + DAY_ZERO, minutes * temporal.TICKS_PER_MINUTE
    else:
        size = rules.clock_bytes(type.scale)
        ticks = int.from_bytes(data[:size], "little") * 10 ** (temporal.TICK_DIGITS - type.scale)
        day = int.from_bytes(data[size:], "little") + FIRST_DAY if data[size:] else 0
    # Clients round the last instant of a day up to the day's end.
    if ticks > TICKS_PER_DAY:
        raise invalid_value(type)
    return int(day * TICKS_PER_DAY + ticks)


def _string_decoder(reader: Reader, code: int, in_rows: bool) -> Decoder:
    is_legacy, kind = code in (Code.TEXT, Code.NTEXT, Code.IMAGE), _STRINGS[code]
    size = reader.number(4 if is_legacy else 2)
    if kind is not Kind.VARBINARY:
        reader.take(len(COLLATION))  # A client has the server's code page from the login.
    if is_legacy and in_rows:
        reader.text(2)  # The table's name.
    length = max(size // 2 if kind is Kind.NVARCHAR else size, 1)
    is_long = is_legacy or length > rules.longest(SqlType(kind))
    type = SqlType(kind, length=sqltype.MAX_LENGTH if is_long else length)
    if is_legacy:
        read = _legacy_cell if in_rows else _legacy_bytes
    else:
        read = _long_bytes if size == UNLIMITED else partial(_short_bytes, size)

    def value(reader: Reader) -> Value:
        data = read(reader)
        if data is None or kind is Kind.VARBINARY:
            return data
        return (
            decoded(data) if kind is Kind.NVARCHAR else charmap_decode(data, "strict", CODE_PAGE)[0]
        )

    return Decoder(type, value)


def _short_bytes(most: int, reader: Reader) -> bytes | None:
    size = reader.number(2)
    if size == UNLIMITED:
        return None
    if size > most:
        raise invalid_value(f"of {most} bytes, as it has {size}")
    return reader.take(size)


def _long_bytes(reader: Reader) -> bytes | None:
    if reader.number(8) == LONG_NULL:
        return None
    parts = []
    while size := reader.number(4):
        parts.append(reader.take(size))
    return b"".join(parts)


def _legacy_bytes(reader: Reader) -> bytes | None:
    size = reader.number(4)
    return None if size == _LEGACY_NULL else reader.take(size)


def _legacy_cell(reader: Reader) -> bytes | None:
    if not (pointer_size := reader.number(1)):
        return None
    reader.take(pointer_size + _TIMESTAMP_BYTES)
    return _legacy_bytes(reader)
