"""Arrow arrays of raw values into chunks. The loops are generated code, and need no GIL."""

from __future__ import annotations

import ctypes
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from headrace.jit import Array, Function, Int, Ptr, routine
from headrace.storage.chunk import (
    MAX_DICTIONARY,
    NARROW_WIDTHS,
    PADDING_ROWS,
    WIDE,
    Chunk,
    ChunkRecord,
    word_bounds,
)
from headrace.storage.views import VIEW_BYTES, View
from headrace.storage.words import WORD_MAX, WORD_MIN, float_to_word
from headrace.types.sqltype import SqlType

if TYPE_CHECKING:
    import pyarrow as pa

_DICTIONARY_TRIAL_ROWS = 2 * MAX_DICTIONARY


class _Source(IntEnum):
    INT32 = 0
    INT64 = 1
    FLOAT = 2
    DECIMAL = 3


@routine
def _unpack_nulls(fn: Function, chunk: ChunkRecord, validity: Ptr, first_bit: Int) -> None:
    rows, flags = chunk.rows, chunk.null_flags
    bits = Array(validity, (first_bit + rows + 7) >> 3, 8)
    with fn.range(0, rows) as row:
        bit = first_bit + row
        flags[row] = ~(bits[bit >> 3].unsigned() >> (bit & 7)) & 1


@routine
def _read_words(fn: Function, chunk: ChunkRecord, source: Ptr, kind: Int, out: Ptr) -> Int:
    """Copy the values to `out` and find their bounds. Gives 0 if one does not fit a word."""
    rows = chunk.rows
    words = Array(out, rows)
    with fn.when(kind == _Source.INT32), fn.range(0, rows) as row:
        words[row] = Array(source, rows, 32)[row].signed()
    with fn.when(kind == _Source.INT64):
        words.start.copy_from(source.spanning(rows * 8), rows * 8)
    with fn.when(kind == _Source.FLOAT), fn.range(0, rows) as row:
        words[row] = float_to_word(Array(source, rows)[row].bits_as_float())
    with fn.when(kind == _Source.DECIMAL), fn.range(0, rows) as row:
        halves = Array(source, rows * 2)
        words[row] = halves[row * 2]
        with fn.when(halves[row * 2 + 1] != words[row].shift_signed(63), unlikely=True):
            fn.ret_if(chunk.nulls.is_null())
            fn.ret_if(chunk.null_flags[row] == 0)

    low, high = fn.counter(WORD_MAX), fn.counter(WORD_MIN)
    with fn.when(chunk.nulls.is_null()), fn.range(0, rows) as row:
        low.value = low.value.min(words[row])
        high.value = high.value.max(words[row])
    with fn.otherwise():
        flags = chunk.null_flags
        with fn.range(0, rows) as row:
            present = flags[row] == 0
            low.value = low.value.min(present.select(words[row], WORD_MAX))
            high.value = high.value.max(present.select(words[row], WORD_MIN))
    chunk.low = low.value
    chunk.high = high.value
    return fn.int(1)


@routine
def _narrow(fn: Function, chunk: ChunkRecord, source: Ptr, null_word: Int) -> None:
    rows, base = chunk.rows, chunk.base
    words = Array(source, rows)
    with fn.when(~chunk.nulls.is_null()):
        flags = chunk.null_flags
        with fn.range(0, rows) as row:
            words[row] = (flags[row] == 0).select(words[row], null_word)
    for width in NARROW_WIDTHS:
        with fn.when(chunk.width == width):
            values = chunk.narrow(width)
            with fn.range(0, rows) as row:
                values[row] = words[row] - base


@routine
def _make_dictionary_views(fn: Function, chunk: ChunkRecord) -> None:
    size = chunk.dictionary_size
    views = chunk.dictionary.spanning((size + 1) * VIEW_BYTES)
    with fn.range(0, size) as code:
        View.of(fn, *chunk.string(fn, code)).store(views + code * VIEW_BYTES)
    View.constant(fn, b"").store(views + size * VIEW_BYTES)


class _Encoder:
    def __init__(self, rows: int) -> None:
        self.record: Any = ChunkRecord.new(rows=rows, **word_bounds(None, None))
        self.buffers: list[pa.Buffer] = []
        self._address = ctypes.addressof(self.record)
        self._rows = rows

    def _own(self, buffer: pa.Buffer) -> int:
        self.buffers.append(buffer)
        return int(buffer.address)

    def _allocate(self, size: int) -> int:
        import pyarrow as pa

        return self._own(pa.allocate_buffer(size))

    def _take_nulls(self, array: pa.Array) -> None:
        if array.null_count:
            self.record.nulls = self._allocate(self._rows + PADDING_ROWS)
            _unpack_nulls.run(self._address, array.buffers()[0].address, array.offset)

    def numbers(self, array: pa.Array, null_code: int | None = None) -> None:
        """With `null_code`, the numbers are dictionary codes, and NULL takes that one."""
        import pyarrow as pa

        if pa.types.is_decimal(array.type):
            kind = _Source.DECIMAL
        elif pa.types.is_floating(array.type):
            kind = _Source.FLOAT
        elif array.type == pa.int32():
            kind = _Source.INT32
        else:
            kind = _Source.INT64
            array = array if array.type == pa.int64() else array.cast(pa.int64())
        self._take_nulls(array)
        record = self.record
        source = array.buffers()[1].address + array.offset * array.type.byte_width
        words = pa.allocate_buffer(self._rows * 8)
        if not _read_words.run(self._address, source, kind, words.address):
            self._own(array.buffers()[1])
            record.width, record.values = WIDE, source
            return
        low, high = record.low, record.high
        if null_code is not None:
            low, high = 0, null_code if array.null_count else null_code - 1
        record.base = low if low <= high else 0
        record.width = next(w for w in (0, *NARROW_WIDTHS) if high - low < 1 << 8 * w)
        record.values = self._allocate((self._rows + PADDING_ROWS) * record.width)
        _narrow.run(self._address, words.address, record.base if null_code is None else null_code)

    def _take_text(self, array: pa.Array, is_text: bool) -> None:
        import pyarrow as pa

        large = pa.large_string() if is_text else pa.large_binary()
        array = array if array.type == large else array.cast(large)
        _, offsets, text = array.buffers()
        self.record.offset_array = self._own(offsets) + array.offset * 8
        if text is not None:
            self.record.text, self.record.text_bytes = self._own(text), text.size

    def strings(self, array: pa.Array, is_text: bool) -> None:
        import pyarrow as pa

        array = _best_string_form(array)
        if not pa.types.is_dictionary(array.type):
            self._take_nulls(array)
            self._take_text(array, is_text)
            return
        size = len(array.dictionary)
        self.numbers(array.indices, null_code=size)
        self._take_text(array.dictionary, is_text)
        self._own(add_dictionary_views(self.record, size))


def add_dictionary_views(record: Any, size: int) -> pa.Buffer:
    """Make a record's strings its dictionary. It then points into what this gives."""
    import pyarrow as pa

    views = pa.allocate_buffer((size + 1) * VIEW_BYTES)
    record.dictionary, record.dictionary_size = views.address, size
    _make_dictionary_views.run_briefly(ctypes.addressof(record))
    return views


def _best_string_form(array: pa.Array) -> pa.Array:
    """A dictionary array if few values differ, and otherwise a plain one."""
    import pyarrow as pa

    encoded = array
    if not pa.types.is_dictionary(array.type):
        trial = array.slice(0, _DICTIONARY_TRIAL_ROWS)
        if len(trial.unique()) * 2 > len(trial):
            return array
        encoded = array.dictionary_encode()
    if 0 < len(encoded.dictionary) <= MAX_DICTIONARY and not encoded.dictionary.null_count:
        return encoded
    return array.dictionary_decode() if array is encoded else array


def encode(array: pa.Array, type: SqlType) -> Chunk:
    """`array` is not empty, and has the form that `files.source.Piece.read` describes."""
    encoder = _Encoder(len(array))
    record = encoder.record
    bounds: tuple[int, int] | None = None
    if type.is_string:
        encoder.strings(array, type.is_text)
    else:
        encoder.numbers(array)
        if record.width == WIDE:
            bounds = type.bounds
        elif record.low <= record.high:
            bounds = record.low, record.high
    return Chunk(type, record, tuple(encoder.buffers), bounds)
