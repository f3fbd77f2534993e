"""Kernels that filter and decode one vector of a chunk. They are compiled once, for every query.

A vector's live rows are a mask, with a bit for each, and when a kernel needs it also a selection:
their positions, in order. Unless the CPU can compress, later filters narrow only the selection.
Kernels prefetch the next vector, as the CPU loses track of columns that are read in turns.
"""

from __future__ import annotations

import struct
from collections.abc import Callable

from headrace.jit import Array, Function, Int, Number, Pointer, Ptr, Struct, can_compress, routine
from headrace.runtime.bitmap import Bitmap, bloom_contains, exact_contains
from headrace.storage.chunk import MAX_DICTIONARY, NARROW_WIDTHS, WIDE, ChunkRecord
from headrace.storage.views import VIEW_BYTES, View

VECTOR_ROWS = 1024
MASK_WORDS = VECTOR_ROWS // 64
VECTOR_SLOTS = VECTOR_ROWS + 64  # Kernels read and write whole SIMD blocks, past the last live row.
_SPARSE_SHARE = 8  # With fewer than one live row in this many, reading the others is a waste.

# For each byte of a mask, the positions of its set bits.
_POSITIONS = b"".join(
    struct.pack("<8H", *[*(bit for bit in range(8) if byte >> bit & 1), *[0] * 8][:8])
    for byte in range(256)
)


class Vector(Struct):
    """`rows` rows of a segment from `start`. `count` are live; if all, no mask is kept."""

    start = Number()
    rows = Number()
    count = Number()
    has_selection = Number()
    mask_array = Pointer()
    selection_array = Pointer()

    @property
    def mask(self) -> Array:
        return Array(self.mask_array, MASK_WORDS)

    @property
    def selection(self) -> Array:
        return Array(self.selection_array, VECTOR_SLOTS, 16)


def _compresses(fn: Function) -> bool:
    """Checked code never does, so that the tests run both ways on one machine."""
    return can_compress() and not fn.module.checked


def _prefetch_after(values: Array, row: Int, width: int) -> None:
    """For the 64 rows that lie a vector after these."""
    for line in range(width):
        (values.address(row + VECTOR_ROWS) + line * 64).prefetch()


def _each_live(
    fn: Function,
    vector: Vector,
    body: Callable[[Int, Int], None],
    prefetch: Callable[[Int], None] = lambda row: None,
) -> None:
    """Calls `body` with each live row's number among the live ones, and in its segment."""
    start, rows, count, selection = vector.start, vector.rows, vector.count, vector.selection
    with fn.when(count == rows), fn.range(0, rows, 64) as block:
        prefetch(start + block)
        with fn.range(block, (block + 64).min(rows)) as index:
            body(index, start + index)
    with fn.otherwise():
        with fn.when(vector.has_selection == 0):
            _select(fn, vector)
        with fn.when(count * _SPARSE_SHARE * 2 > rows), fn.range(0, rows, 64) as block:
            prefetch(start + block)
        with fn.range(0, count) as index:
            body(index, start + selection[index].unsigned())


@routine
def fill_mask(fn: Function, vector: Vector) -> None:
    mask, rows = vector.mask, vector.rows
    with fn.range(0, MASK_WORDS) as word:
        live = (rows - word * 64).max(0)
        mask[word] = (live >= 64).select(fn.int(-1), (1 << (live & 63)) - 1)


def _and_mask(fn: Function, vector: Vector, passes: Callable[[Int], Int]) -> None:
    """`passes` tests the 64 rows from a given one."""
    mask, start = vector.mask, vector.start
    with fn.range(0, (vector.rows + 63) >> 6) as word:
        mask[word] &= passes(start + word * 64).packed()


@routine
def mask_nulls(fn: Function, vector: Vector, chunk: ChunkRecord) -> None:
    with fn.when(~chunk.nulls.is_null()):
        flags = chunk.null_flags
        _and_mask(fn, vector, lambda row: flags.address(row).load(8, 64) == 0)


@routine
def mask_range(fn: Function, vector: Vector, chunk: ChunkRecord, low: Int, high: Int) -> None:
    """Compares the narrow values themselves. The range overlaps the chunk's."""
    mask_nulls(fn, vector, chunk)
    fn.ret_if((low <= chunk.low) & (high >= chunk.high))
    first = low.max(chunk.low)
    offset, span = first - chunk.base, high.min(chunk.high) - first

    def compare(width: int) -> None:
        values = chunk.narrow(width)
        offsets, spans = (bound.unsigned(width * 8).splat(64) for bound in (offset, span))

        def passes(row: Int) -> Int:
            _prefetch_after(values, row, width)
            return (values.address(row).load(width * 8, 64) - offsets).at_most(spans)

        _and_mask(fn, vector, passes)

    for width in NARROW_WIDTHS:
        with fn.when(chunk.width == width):
            compare(width)


@routine
def count_mask(fn: Function, vector: Vector) -> None:
    """Once it has changed."""
    mask, count = vector.mask, fn.counter()
    with fn.range(0, MASK_WORDS) as word:
        count.value += mask[word].count_ones()
    vector.count, vector.has_selection = count.value, 0


@routine
def _select(fn: Function, vector: Vector) -> None:
    mask, selection, count = vector.mask, vector.selection, fn.counter()
    positions = fn.data(_POSITIONS)
    vector.has_selection = 1
    with fn.range(0, MASK_WORDS) as word:
        bits = mask[word]
        with fn.when(bits != 0):
            for shift in range(0, 64, 8):
                byte = (bits >> shift) & 0xFF
                first = (word * 64 + shift).unsigned(16).splat(8)
                selection.address(count.value).store((positions + byte * 16).load(16, 8) + first)
                count.value += byte.count_ones()


@routine
def select_flags(fn: Function, vector: Vector, flag_array: Ptr) -> None:
    """Keep the live rows whose flag is set. There is a flag for each live row."""
    flags = Array(flag_array, VECTOR_SLOTS, 8)
    with fn.when(vector.count == vector.rows):
        fill_mask(fn, vector)
        start = vector.start
        _and_mask(fn, vector, lambda row: flags.address(row - start).load(8, 64) != 0)
        count_mask(fn, vector)
        fn.ret()
    mask, selection, passed = vector.mask, vector.selection, fn.counter()
    if _compresses(fn):
        with fn.range(0, MASK_WORDS) as word:
            live = mask[word]
            mask[word] = (flags.address(passed.value).load(8, 64) != 0).packed().deposited(live)
            passed.value += live.count_ones()
        count_mask(fn, vector)
        return
    with fn.when(vector.has_selection == 0):
        _select(fn, vector)
    with fn.range(0, vector.count) as index:
        selection[passed.value] = selection[index]
        passed.value += (flags[index] != 0).unsigned()
    vector.count = passed.value


def _each_word(
    fn: Function, vector: Vector, chunk: ChunkRecord, body: Callable[[Int, Int], None]
) -> None:
    """Calls `body` with each live row's number and its stored value, before `base` is added."""

    def read(width: int) -> None:
        values = chunk.narrow(width)
        _each_live(
            fn,
            vector,
            lambda index, row: body(index, values[row].unsigned()),
            lambda row: _prefetch_after(values, row, width),
        )

    with fn.when(chunk.width == 0), fn.range(0, vector.count) as index:
        body(index, fn.int(0))
    for width in NARROW_WIDTHS:
        with fn.when(chunk.width == width):
            read(width)


@routine
def decode_nulls(fn: Function, vector: Vector, chunk: ChunkRecord, out: Ptr) -> None:
    target = Array(out, VECTOR_ROWS, 8)
    with fn.when(chunk.nulls.is_null()):
        target.start.clear(vector.count)
    with fn.otherwise():
        flags = chunk.null_flags
        _each_live(
            fn,
            vector,
            lambda index, row: target.set(index, flags[row]),
            lambda row: _prefetch_after(flags, row, 1),
        )


def _compress_words(
    fn: Function, vector: Vector, chunk: ChunkRecord, width: int, target: Array
) -> None:
    values, bases, count = chunk.narrow(width), chunk.base.splat(8), fn.counter()
    mask, start = vector.mask, vector.start
    with fn.range(0, (vector.rows + 63) >> 6) as word:
        row, live = start + word * 64, mask[word]
        _prefetch_after(values, row, width)
        for first in range(0, 64, 8):
            chosen = (live >> first).unsigned(8)
            words = values.address(row + first).load(width * 8, 8).unsigned() + bases
            target.address(count.value).store(words.compressed(chosen))
            count.value += chosen.unsigned().count_ones()


@routine
def decode_words(fn: Function, vector: Vector, chunk: ChunkRecord, out: Ptr) -> None:
    target, base = Array(out, VECTOR_SLOTS), chunk.base
    if _compresses(fn):
        with fn.when((vector.count < vector.rows) & (vector.count * _SPARSE_SHARE > vector.rows)):
            for width in NARROW_WIDTHS:
                with fn.when(chunk.width == width):
                    _compress_words(fn, vector, chunk, width, target)
                    fn.ret()
    _each_word(fn, vector, chunk, lambda index, stored: target.set(index, base + stored))


@routine
def decode_wide(fn: Function, vector: Vector, chunk: ChunkRecord, out: Ptr) -> None:
    target, count = Array(out, VECTOR_ROWS, 128), vector.count
    with fn.when(chunk.width == WIDE):
        values = Array(chunk.values, chunk.rows, 128)
        _each_live(fn, vector, lambda index, row: target.set(index, values[row]))
    with fn.otherwise():
        decode_words(fn, vector, chunk, out)
        with fn.range(0, count) as step:
            index = count - 1 - step  # From the end, to widen in place.
            target[index] = Array(out, VECTOR_ROWS)[index].signed(128)


@routine
def decode_strings(fn: Function, vector: Vector, chunk: ChunkRecord, out: Ptr) -> None:
    target = Array(out, VECTOR_ROWS, 8 * VIEW_BYTES)
    with fn.when(chunk.dictionary.is_null()):
        _each_live(
            fn,
            vector,
            lambda index, row: View.of(fn, *chunk.string(fn, row)).store(target.address(index)),
        )
    with fn.otherwise():
        entries = Array(chunk.dictionary, chunk.dictionary_size + 1, 8 * VIEW_BYTES)
        _each_word(
            fn,
            vector,
            chunk,
            lambda index, code: target.address(index).copy_from(entries.address(code), VIEW_BYTES),
        )


@routine
def flag_codes(fn: Function, vector: Vector, chunk: ChunkRecord, verdicts: Ptr, out: Ptr) -> None:
    """Give each live row the flag that its dictionary entry has in `verdicts`."""
    flags, by_code = Array(out, VECTOR_ROWS, 8), Array(verdicts, MAX_DICTIONARY + 1, 8)
    _each_word(fn, vector, chunk, lambda index, code: flags.set(index, by_code[code]))


@routine
def flag_members(
    fn: Function, vector: Vector, chunk: ChunkRecord, bitmap: Bitmap, out: Ptr
) -> None:
    """Flag the live rows that may be in a bitmap, which is not empty."""
    flags, words = Array(out, VECTOR_ROWS, 8), bitmap.words
    base, shift = chunk.base, bitmap.bloom_shift
    with fn.when(shift == 0):
        low, size = bitmap.low - base, bitmap.high - bitmap.low + 1
        _each_word(
            fn, vector, chunk, lambda i, key: flags.set(i, exact_contains(words, low, size, key))
        )
    with fn.otherwise():
        _each_word(
            fn, vector, chunk, lambda i, key: flags.set(i, bloom_contains(words, shift, base + key))
        )


@routine
def read_word(fn: Function, chunk: ChunkRecord, row: Int) -> Int:
    """One row's value, or its dictionary code."""
    for width in NARROW_WIDTHS:
        with fn.when(chunk.width == width):
            fn.ret(chunk.base + chunk.narrow(width)[row].unsigned())
    return chunk.base


@routine
def read_wide(fn: Function, chunk: ChunkRecord, row: Int, out: Ptr) -> None:
    with fn.when(chunk.width == WIDE):
        out.spanning(WIDE).store(Array(chunk.values, chunk.rows, 128)[row])
    with fn.otherwise():
        out.spanning(WIDE).store(read_word(fn, chunk, row).signed(128))


@routine
def read_string(fn: Function, chunk: ChunkRecord, row: Int, out: Ptr) -> None:
    with fn.when(chunk.dictionary.is_null()):
        View.of(fn, *chunk.string(fn, row)).store(out.spanning(VIEW_BYTES))
    with fn.otherwise():
        entries = Array(chunk.dictionary, chunk.dictionary_size + 1, 8 * VIEW_BYTES)
        out.spanning(VIEW_BYTES).store(entries[read_word(fn, chunk, row)])
