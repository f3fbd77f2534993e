"""Pages of rows as Arrow arrays, in the raw form of `types.arrow.raw_arrow_type`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headrace.jit import Array, Function, Int, Ptr, Routine, routine
from headrace.runtime.pages import Page, each_page, each_row
from headrace.storage.packets import Packet
from headrace.storage.views import View
from headrace.types.arrow import raw_arrow_type
from headrace.types.sqltype import SqlType

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_WORTH_RELEASING_THE_GIL = 1 << 15


@dataclass(frozen=True, slots=True)
class StoredColumn:
    """Where a column lies in a row: a float, a view, or an integer of 4 bytes or more.

    If it can be NULL, a byte says whether it is present, so that a row of zeros is all NULL.
    """

    type: SqlType
    offset: int
    width: int
    flag_offset: int | None


@routine
def _count_bytes(fn: Function, pages: Page) -> Int:
    total = fn.counter()
    with each_page(fn, pages) as page:
        total.value += page.end - page.start
    return total.value


@routine
def _copy_validity(fn: Function, pages: Page, row_size: Int, count: Int, at: Int, out: Ptr) -> Int:
    """`out` starts as zeros. Gives the number of NULLs."""
    bits = Array(out, (count + 7) >> 3, 8)
    index, nulls = fn.counter(), fn.counter()
    with each_row(fn, pages, row_size) as row:
        present = (row + at).load(8).unsigned()
        bits[index.value >> 3] |= (present << (index.value & 7)).unsigned(8)
        nulls.value += 1 - present
        index.value += 1
    return nulls.value


@routine
def _copy_numbers(
    fn: Function, pages: Page, row_size: Int, count: Int, at: Int, width: Int, out: Ptr, wide: Int
) -> None:
    for source_width in (4, 8, 16):
        for bits in (64, 128):
            with fn.when((width == source_width) & (wide == int(bits == 128))):
                target, index = Array(out, count, bits), fn.counter()
                with each_row(fn, pages, row_size) as row:
                    target[index.value] = (row + at).load(source_width * 8).signed(bits)
                    index.value += 1


@routine
def _fits_words(fn: Function, pages: Page, row_size: Int, at: Int) -> Int:
    """Of a column of 16 bytes."""
    with each_row(fn, pages, row_size) as row:
        fn.ret_if((row + at + 8).load() != (row + at).load().shift_signed(63))
    return fn.int(1)


@routine
def _copy_offsets(fn: Function, pages: Page, row_size: Int, count: Int, at: Int, out: Ptr) -> Int:
    offsets, index, total = Array(out, count + 1), fn.counter(), fn.counter()
    with each_row(fn, pages, row_size) as row:
        total.value += View.load(row + at).length
        index.value += 1
        offsets[index.value] = total.value
    return total.value


@routine
def _copy_text(fn: Function, pages: Page, row_size: Int, size: Int, at: Int, out: Ptr) -> None:
    text, used = out.spanning(size), fn.counter()
    with each_row(fn, pages, row_size) as row:
        view = View.load(row + at)
        (text + used.value).copy_from(view.data(), view.length)
        used.value += view.length


def to_packet(pages: int, row_size: int, columns: Sequence[StoredColumn]) -> Packet:
    arrays = to_arrow(pages, row_size, columns, prefers_words=True)
    count = _count_bytes.run_briefly(pages) // row_size
    return Packet.of(count, arrays, [column.type for column in columns])


def to_arrow(
    pages: int, row_size: int, columns: Sequence[StoredColumn], prefers_words: bool = False
) -> list[pa.Array]:
    """The rows of a list of closed pages. If it `prefers_words`, decimals that fit are integers."""
    import pyarrow as pa

    count = _count_bytes.run_briefly(pages) // row_size

    def run(kernel: Routine[Int] | Routine[None], *arguments: int) -> int:
        call = kernel.run if count >= _ROWS_WORTH_RELEASING_THE_GIL else kernel.run_briefly
        return call(pages, row_size, *arguments)

    def zeros(size: int) -> pa.Buffer:
        return pa.py_buffer(bytearray(size))

    arrays = []
    for column in columns:
        validity, nulls = None, 0
        if column.flag_offset is not None:
            validity = zeros((count + 7) // 8)
            nulls = run(_copy_validity, count, column.flag_offset, validity.address)
        arrow_type = raw_arrow_type(column.type)
        may_narrow = prefers_words and pa.types.is_decimal(arrow_type)
        if may_narrow and (column.width <= 8 or run(_fits_words, column.offset)):
            arrow_type = pa.int64()
        if column.type.is_string:
            offsets = zeros((count + 1) * 8)
            text = pa.allocate_buffer(run(_copy_offsets, count, column.offset, offsets.address))
            run(_copy_text, text.size, column.offset, text.address)
            buffers = [offsets, text]
        else:
            values = pa.allocate_buffer(count * arrow_type.byte_width)
            is_wide = arrow_type.byte_width == 16
            run(_copy_numbers, count, column.offset, column.width, values.address, is_wide)
            buffers = [values]
        arrays.append(pa.Array.from_buffers(arrow_type, count, [validity, *buffers], nulls))
    return arrays
