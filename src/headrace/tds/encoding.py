"""Types and raw values as the protocol spells them. Rows are encoded a column at a time."""

import struct
from codecs import charmap_encode, utf_16_le_encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import add
from typing import Any, NamedTuple

from headrace.errors import DataError
from headrace.tds.type_codes import (
    CODES,
    LONG_NULL,
    STEPS_PER_DAY,
    TO_CODE_PAGE,
    UNLIMITED,
)
from headrace.tds.wire import COLLATION
from headrace.types import guids, rules
from headrace.types.numbers import power_of_ten
from headrace.types.sqltype import DAY_ZERO, FIRST_DAY, TICKS_PER_DAY, Kind, SqlType, Value
from headrace.types.temporal import TICK_DIGITS, TICKS_PER_MINUTE

_PACKED = {
    Kind.BIT: "B", Kind.TINYINT: "B", Kind.SMALLINT: "h", Kind.INT: "i", Kind.BIGINT: "q",
    Kind.REAL: "f", Kind.FLOAT: "d", Kind.SMALLMONEY: "i",
}  # fmt: skip
_short_length = struct.Struct("<H").pack
_long_lengths = struct.Struct("<QI").pack
_LONG_END = bytes(4)

_Encode = Callable[[Any], bytes]
_EncodeAll = Callable[[Sequence[Any]], Iterator[bytes]]


class Encoder(NamedTuple):
    """`info` is the type's TYPE_INFO, and `size` the most bytes of a value."""

    info: bytes
    size: int
    null: bytes
    present: _EncodeAll  # For values that are not NULL.

    def column(self, values: Sequence[Value]) -> Iterable[bytes]:
        if None not in values:
            return self.present(values)
        cells = self.present([value for value in values if value is not None])
        return [self.null if value is None else next(cells) for value in values]


@lru_cache(maxsize=1024)
def encoder_of(type: SqlType, text_size: int | None = None) -> Encoder:
    """A (max) value is cut to `text_size` bytes."""
    if type.is_string and type.kind is not Kind.GUID:
        return _string_encoder(type, text_size)
    size = rules.storage_bytes(type)
    arguments = {
        Kind.DECIMAL: [size, type.precision, type.scale],
        Kind.DATE: [],
        Kind.TIME: [type.scale],
        Kind.DATETIME2: [type.scale],
    }.get(type.kind, [size])
    info = bytes([CODES[type.kind], *arguments])
    if type.kind in _PACKED:
        pack = struct.Struct(f"<B{_PACKED[type.kind]}").pack
        return Encoder(info, size, b"\0", partial(map, pack, repeat(size)))
    encode = _temporal(type, size) if type.is_temporal else _other(type, size)
    return Encoder(info, size, b"\0", partial(_each_distinct, encode))


def _each_distinct(encode: _Encode, values: Sequence[Any]) -> Iterator[bytes]:
    distinct = set(values)
    if 2 * len(distinct) > len(values):
        return map(encode, values)
    return map({value: encode(value) for value in distinct}.__getitem__, values)


def _other(type: SqlType, size: int) -> _Encode:
    if type.kind is Kind.MONEY:
        return lambda raw: struct.pack("<BiI", size, raw >> 32, raw & 0xFFFFFFFF)
    if type.kind is Kind.GUID:
        return lambda raw: bytes([size]) + guids.guid_of(raw).bytes_le
    # A decimal is its size, 1 unless it is negative, and its magnitude.
    plus = size | 1 << 8
    return lambda raw: (raw << 16 | plus if raw >= 0 else -raw << 16 | size).to_bytes(
        size + 1, "little"
    )


def _temporal(type: SqlType, size: int) -> _Encode:
    unit, clock_bits = power_of_ten(TICK_DIGITS - type.scale), 8 * rules.clock_bytes(type.scale)

    def date(raw: int) -> bytes:
        return ((raw - FIRST_DAY) << 8 | size).to_bytes(size + 1, "little")

    def time(raw: int) -> bytes:
        return (raw // unit << 8 | size).to_bytes(size + 1, "little")

    def datetime2(raw: int) -> bytes:
        day, ticks = divmod(raw, TICKS_PER_DAY)
        both = (day - FIRST_DAY) << clock_bits | ticks // unit
        return (both << 8 | size).to_bytes(size + 1, "little")

    def datetime(raw: int) -> bytes:
        day, ticks = divmod(raw, TICKS_PER_DAY)
        steps = (ticks * STEPS_PER_DAY + TICKS_PER_DAY // 2) // TICKS_PER_DAY
        return struct.pack("<BiI", size, day - DAY_ZERO, steps)

    def smalldatetime(raw: int) -> bytes:
        day, ticks = divmod(raw, TICKS_PER_DAY)
        return struct.pack("<BHH", size, day - DAY_ZERO, ticks // TICKS_PER_MINUTE)

    return {
        Kind.DATE: date,
        Kind.TIME: time,
        Kind.DATETIME2: datetime2,
        Kind.DATETIME: datetime,
        Kind.SMALLDATETIME: smalldatetime,
    }[type.kind]


def _string_encoder(type: SqlType, text_size: int | None) -> Encoder:
    is_unicode, is_long = rules.is_unicode(type), not 0 <= type.length <= rules.longest(type)
    size = UNLIMITED if is_long else max(type.length, 1) * (2 if is_unicode else 1)
    code = CODES[(rules.varying(type) if is_long else type).kind]
    info = bytes([code]) + _short_length(size) + (COLLATION if type.is_text else b"")

    kept = text_size // 2 * 2 if text_size and is_unicode else text_size

    def long(data: bytes) -> bytes:
        data = data[:kept]
        return _long_lengths(len(data), len(data)) + data + (_LONG_END if data else b"")

    def encode(values: Sequence[Any]) -> Iterator[bytes]:
        if is_unicode:
            values = [data for data, _ in map(utf_16_le_encode, values)]
        elif type.is_text:
            values = [charmap_encode(text, "replace", TO_CODE_PAGE)[0] for text in values]
        if is_long:
            return map(long, values)
        lengths = list(map(len, values))
        if max(lengths, default=0) > size:
            raise _too_long(type)
        return map(add, map(_short_length, lengths), values)

    null = LONG_NULL.to_bytes(8, "little") if is_long else _short_length(UNLIMITED)
    return Encoder(info, size, null, encode)


def _too_long(type: SqlType) -> DataError:
    """A client would cut the value short, or take the stream for broken."""
    return DataError(
        f"A value is too long to be sent as {type}, where a character such as an emoji counts "
        "twice. Cast it to a longer type.",
        8152,
    )
