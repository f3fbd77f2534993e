"""Arrow arrays of raw values into chunks. The loops are generated code, and need no GIL."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from headrace.jit import Array, Bool, Function, Int, Ptr, routine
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


_ValueConsumer: TypeAlias = Callable[[Int, Int, Bool], None]


@routine
def _unpack_nulls(fn: Function, chunk: ChunkRecord, validity: Ptr, first_bit: Int) -> None:
    rows, flags = chunk.rows, chunk.null_flags
    bits = Array(validity, (first_bit + rows + 7) >> 3, 8)
    with fn.range(0, rows) as row:
        bit = first_bit + row
        flags[row] = ~(bits[bit >> 3].unsigned() >> (bit & 7)) & 1


def _each_value(
    fn: Function, chunk: ChunkRecord, read: Callable[[Int], Int], body: _ValueConsumer
) -> None:
    """Calls `body` with each row, its value and whether it has one."""
    rows = chunk.rows
    with fn.when(chunk.nulls.is_null()), fn.range(0, rows) as row:
        body(row, read(row), fn.bool(True))
    with fn.otherwise():
        flags = chunk.null_flags
        with fn.range(0, rows) as row:
            body(row, read(row), flags[row] == 0)


def _with_integers(
    fn: Function, chunk: ChunkRecord, source: Ptr, width: Int, body: _ValueConsumer
) -> None:
    def read(bits: int) -> None:
        values = Array(source, chunk.rows, bits)
        _each_value(fn, chunk, lambda row: values[row].signed(), body)

    with fn.when(width == 4):
        read(32)
    with fn.otherwise():
        read(64)


@routine
def _floats_to_words(fn: Function, rows: Int, source: Ptr, out: Ptr) -> None:
    with fn.range(0, rows) as row:
        Array(out, rows)[row] = float_to_word(Array(source, rows)[row].bits_as_float())


@routine
def _decimals_to_words(fn: Function, chunk: ChunkRecord, source: Ptr, out: Ptr) -> Int:
    """Gives 0 if one does not fit a word."""
    halves, words, excess = Array(source, chunk.rows * 2), Array(out, chunk.rows), fn.counter()

    def take(row: Int, low: Int, is_present: Bool) -> None:
        excess.value |= is_present.select(halves[row * 2 + 1] ^ low.shift_signed(63), 0)
        words[row] = low

    _each_value(fn, chunk, lambda row: halves[row * 2], take)
    return (excess.value == 0).unsigned()


@routine
def _find_bounds(fn: Function, chunk: ChunkRecord, source: Ptr, width: Int) -> None:
    low, high = fn.counter(WORD_MAX), fn.counter(WORD_MIN)

    def include(row: Int, word: Int, is_present: Bool) -> None:
        low.value = low.value.min(is_present.select(word, WORD_MAX))
        high.value = high.value.max(is_present.select(word, WORD_MIN))

    _with_integers(fn, chunk, source, width, include)
    chunk.low, chunk.high = low.value, high.value


@routine
def _narrow(fn: Function, chunk: ChunkRecord, source: Ptr, width: Int, null_word: Int) -> None:
    base = chunk.base

    def store(values: Array, row: Int, word: Int, is_present: Bool) -> None:
        values[row] = is_present.select(word, null_word) - base

    for narrow_width in NARROW_WIDTHS:
        with fn.when(chunk.width == narrow_width):
            _with_integers(fn, chunk, source, width, partial(store, chunk.narrow(narrow_width)))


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

        is_decimal, is_float = pa.types.is_decimal(array.type), pa.types.is_floating(array.type)
        if not (is_decimal or is_float or array.type in (pa.int32(), pa.int64())):
            array = array.cast(pa.int64())
        self._take_nulls(array)
        record, width = self.record, min(array.type.byte_width, 8)
        source = array.buffers()[1].address + array.offset * array.type.byte_width
        if is_decimal or is_float:
            words = pa.allocate_buffer(self._rows * 8)
            if is_float:
                _floats_to_words.run(self._rows, source, words.address)
            elif not _decimals_to_words.run(self._address, source, words.address):
                self._own(array.buffers()[1])
                record.width, record.values = WIDE, source
                return
            source = words.address
        _find_bounds.run(self._address, source, width)
        low, high = record.low, record.high
        if null_code is not None:
            low, high = 0, null_code if array.null_count else null_code - 1
        record.base = low if low <= high else 0
        record.width = next(w for w in (0, *NARROW_WIDTHS) if high - low < 1 << 8 * w)
        record.values = self._allocate((self._rows + PADDING_ROWS) * record.width)
        _narrow.run(self._address, source, width, record.base if null_code is None else null_code)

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

        array = best_string_form(array)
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


def best_string_form(array: pa.Array) -> pa.Array:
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
