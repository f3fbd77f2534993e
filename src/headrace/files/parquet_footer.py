"""The column statistics in a Parquet footer, read from its Thrift bytes.

pyarrow has accessors for these, but some damage makes them throw a C++ exception that nothing
catches, which ends the process. Everything else in a footer is left to pyarrow. A footer can have
megabytes, so generated code walks it, and notes where the statistics lie.
"""

import ctypes
import os
import struct
from enum import IntEnum
from typing import Any, NamedTuple

from headrace.files.file import File
from headrace.jit import Function, Int, Number, Pointer, Struct, StructArray, routine

# The value types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)

_DELTA_ENCODINGS = 1 << 6 | 1 << 7  # Of strings.
_INT32, _INT64, _DECIMAL = (
    1,
    2,
    5,
)  # The last is both a converted type and a field of a logical one.
_DEEPEST = 64
_TRAILER = struct.Struct("<I4s")


class _Place(IntEnum):
    """What a value is, by where it lies."""

    SIGNED_MIN = 0
    SIGNED_MAX = 1
    MIN = 2
    MAX = 3
    NULL_COUNT = 4
    UNCOMPRESSED_SIZE = 5
    ENCODING = 6
    STATISTICS = 7
    META_DATA = 8
    CHUNK = 9
    ROW_GROUP = 10
    PHYSICAL_TYPE = 11
    CONVERTED_TYPE = 12
    LOGICAL_TYPE = 13
    COLUMN = 14
    FILE = 15
    ELSEWHERE = 16


# The fields of parquet.thrift that matter, by their struct and number.
_FIELDS = {
    (_Place.FILE, 2): _Place.COLUMN,
    (_Place.COLUMN, 1): _Place.PHYSICAL_TYPE,
    (_Place.COLUMN, 6): _Place.CONVERTED_TYPE,
    (_Place.COLUMN, 10): _Place.LOGICAL_TYPE,
    (_Place.FILE, 4): _Place.ROW_GROUP,
    (_Place.ROW_GROUP, 1): _Place.CHUNK,
    (_Place.CHUNK, 3): _Place.META_DATA,
    (_Place.META_DATA, 2): _Place.ENCODING,
    (_Place.META_DATA, 6): _Place.UNCOMPRESSED_SIZE,
    (_Place.META_DATA, 12): _Place.STATISTICS,
    (_Place.STATISTICS, 1): _Place.SIGNED_MAX,
    (_Place.STATISTICS, 2): _Place.SIGNED_MIN,
    (_Place.STATISTICS, 3): _Place.NULL_COUNT,
    (_Place.STATISTICS, 5): _Place.MAX,
    (_Place.STATISTICS, 6): _Place.MIN,
}


class _Span(Struct):
    start = Number()  # Zero if there is no such value.
    end = Number()


class _Chunk(Struct):
    uncompressed_size = Number()
    has_no_nulls = Number()
    encodings = Number()  # A bit for each.
    bounds = _Span.embedded(_Place.MAX + 1)


class _Walk(Struct):
    data = Pointer()
    size = Number()
    position = Number()
    chunk_array = Pointer()
    chunk_count = Number()
    row_group_width = Number()
    found_chunks = Number()
    is_integer = Number()  # Whether the present column is stored as one.

    def skip(self, fn: Function, size: Int | int) -> None:
        fn.ret_if(~fn.word(size).at_most(self.size - self.position))
        self.position += size

    def byte(self, fn: Function) -> Int:
        self.skip(fn, 1)
        return (self.data.spanning(self.size) + (self.position - 1)).load(8).unsigned()

    def varint(self, fn: Function) -> Int:
        number, shift = fn.counter(), fn.counter()
        with fn.loop() as groups:
            fn.ret_if(shift.value > 63)
            byte = self.byte(fn)
            number.value |= (byte & 0x7F) << shift.value
            shift.value += 7
            groups.leave_if(byte < 0x80)
        return number.value

    def integer(self, fn: Function) -> Int:
        zigzag = self.varint(fn)
        return (zigzag >> 1) ^ -(zigzag & 1)

    @property
    def chunk(self) -> _Chunk:
        return StructArray(_Chunk, self.chunk_array, self.chunk_count)[self.found_chunks - 1]


def _hide_decimal(fn: Function, walk: _Walk, place: Int, header_position: Int) -> None:
    """Of a field that was just read. Thrift skips one of another type or an unknown number."""
    header = walk.data.spanning(walk.size) + header_position
    byte, first = header.load(8), (header + 1).load(8)
    with fn.when((walk.is_integer != 0) & (byte >> 4 != 0)):
        with fn.when((place == _Place.CONVERTED_TYPE) & (first == _DECIMAL << 1)):
            header.store(byte & 0xF0 | _I64)
        with fn.when((place == _Place.LOGICAL_TYPE) & (first == _DECIMAL << 4 | _STRUCT)):
            header.store(byte | 0xF0)


def _read_struct(fn: Function, walk: _Walk, place: Int, depth: Int) -> None:
    earlier_chunks, number = walk.found_chunks, fn.counter()
    with fn.when(place == _Place.CHUNK):
        fn.ret_if(walk.found_chunks == walk.chunk_count)
        walk.found_chunks += 1
    with fn.loop() as fields:
        header_position, header = walk.position, walk.byte(fn)
        fields.leave_if(header == 0)
        number.value += header >> 4
        with fn.when(header >> 4 == 0):
            number.value = walk.integer(fn)
        inner = fn.int(_Place.ELSEWHERE)
        for (outer, field), known in _FIELDS.items():
            inner = ((place == outer) & (number.value == field)).select(fn.int(known), inner)
        with fn.when(header & 0xF > _FALSE):
            fn.ret_if(_read_value(fn, walk, header & 0xF, inner, depth + 1) == 0)
            _hide_decimal(fn, walk, inner, header_position)
    with fn.when(place == _Place.COLUMN):
        walk.is_integer = 0
    is_whole = walk.found_chunks - earlier_chunks == walk.row_group_width
    fn.ret_if((place == _Place.ROW_GROUP) & ~is_whole)


@routine
def _read_value(fn: Function, walk: _Walk, type: Int, place: Int, depth: Int) -> Int:
    """Gives 0 if the footer is damaged."""
    fn.ret_if((depth > _DEEPEST) | (type == 0) | (type == _MAP) | (type > _STRUCT))
    with fn.when(type == _STRUCT):
        _read_struct(fn, walk, place, depth)
    with fn.when((type >= _I16) & (type <= _I64)):
        number = walk.integer(fn)
        with fn.when(place == _Place.PHYSICAL_TYPE):
            walk.is_integer = ((number == _INT32) | (number == _INT64)).unsigned()
        with fn.when(place == _Place.NULL_COUNT):
            walk.chunk.has_no_nulls = (number == 0).unsigned()
        with fn.when(place == _Place.UNCOMPRESSED_SIZE):
            walk.chunk.uncompressed_size = number
        with fn.when(place == _Place.ENCODING):
            walk.chunk.encodings |= 1 << (number & 63)
    with fn.when(type == _BINARY):
        size = walk.varint(fn)
        walk.skip(fn, size)
        with fn.when(place <= _Place.MAX):
            span = StructArray(_Span, walk.chunk.bounds.ptr, _Place.MAX + 1)[place]
            span.start, span.end = walk.position - size, walk.position
    with fn.when((type == _LIST) | (type == _SET)):
        header = walk.byte(fn)
        count = fn.counter(header >> 4)
        with fn.when(count.value == 0xF):
            count.value = walk.varint(fn)
        with fn.range(0, count.value):
            fn.ret_if(_read_value(fn, walk, header & 0xF, place, depth + 1) == 0)
    with fn.when((type <= _BYTE) | (type == _DOUBLE)):
        walk.skip(fn, (type == _DOUBLE).select(fn.int(8), 1))
    return fn.int(1)


class ChunkStatistics(NamedTuple):
    """Of one column in one row group. Bounds are in the column's plain encoding."""

    uncompressed_size: int
    may_have_nulls: bool
    bounds: tuple[bytes, bytes] | None
    signed_bounds: tuple[bytes, bytes] | None  # Older writers' form, right only for signed numbers.
    has_deltas: bool  # pyarrow cannot read such strings as a dictionary.


class Statistics:
    """Of a file whose footer pyarrow has accepted, with that many row groups and leaf columns.

    `plain_footer` is a file of the footer alone, in which decimals stored as integers are integers.
    pyarrow would widen each to 16 bytes, only for a segment to narrow it again.
    """

    def __init__(self, file: File, row_groups: int, leaves: int) -> None:
        with file.open() as stream:
            stream.seek(-_TRAILER.size, os.SEEK_END)
            size, magic = _TRAILER.unpack(stream.read(_TRAILER.size))
            stream.seek(-_TRAILER.size - size, os.SEEK_END)
            self._footer = stream.read(size)
        self._leaves, count = leaves, row_groups * leaves
        if count > len(self._footer):
            raise file.error("Its footer is damaged")
        self._chunks = ctypes.create_string_buffer(count * _Chunk.SIZE)
        data = ctypes.create_string_buffer(self._footer)
        walk = _Walk.new(size=len(self._footer), chunk_count=count, row_group_width=leaves)
        walk.data, walk.chunk_array = ctypes.addressof(data), ctypes.addressof(self._chunks)
        is_read = _read_value.run_briefly(ctypes.addressof(walk), _STRUCT, _Place.FILE, 0)
        if not is_read or walk.found_chunks != count:
            raise file.error("Its footer is damaged")
        plain = data.raw[:-1]
        self.plain_footer = None
        if plain != self._footer:
            self.plain_footer = magic + plain + _TRAILER.pack(size, magic)

    def of(self, row_group: int, leaf: int) -> ChunkStatistics:
        number = row_group * self._leaves + leaf
        chunk = _Chunk.host(ctypes.addressof(self._chunks) + number * _Chunk.SIZE)
        signed_min, signed_max, low, high = chunk.bounds
        return ChunkStatistics(
            chunk.uncompressed_size,
            not chunk.has_no_nulls,
            self._pair(low, high),
            self._pair(signed_min, signed_max),
            bool(chunk.encodings & _DELTA_ENCODINGS),
        )

    def _pair(self, low: Any, high: Any) -> tuple[bytes, bytes] | None:
        if not (low.start and high.start):
            return None
        return self._footer[low.start : low.end], self._footer[high.start : high.end]
