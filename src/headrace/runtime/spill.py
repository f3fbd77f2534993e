"""Writes pages to a query's temporary file when memory is short, and reads them back.

A page goes to disk as its rows, followed by the bytes of their transient strings. Other strings
point into tables in memory, which outlive the query. All tasks draw on one budget, so one spills
only when the engine as a whole is short, and only if it holds enough to make a difference.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headrace.jit import (
    Array,
    Function,
    Int,
    Number,
    Pointer,
    Ptr,
    Ref,
    Struct,
    StructArray,
    routine,
    system,
)
from headrace.runtime.callbacks import OPEN_SPILL_FILE, call_python
from headrace.runtime.memory import allocate_or_return, arena_allocate, release, spare_bytes
from headrace.runtime.pages import (
    PARTITIONS,
    Page,
    PartitionedRows,
    Partitions,
    Rows,
    add_page,
    close_page,
    each_page,
    each_row_of,
    hand_over,
    release_pages,
)
from headrace.runtime.records import Failure, Task
from headrace.runtime.scheduler import fail, poll
from headrace.storage.views import View


class SpillCount(Struct):
    """What all the tasks of one operator have moved, in bytes."""

    written = Number()
    read = Number()
    tasks = Number()  # A bit for each task that wrote, by its index modulo 64.


class RowFormat(Struct):
    """The offsets of the row's transient strings follow it."""

    row_size = Number()
    count_offset = Number()  # Of the `SpillCount` in the query's state.
    string_count = Number()

    @staticmethod
    def constant(fn: Function, size: int, count_offset: int, strings: Sequence[int]) -> RowFormat:
        words = size, count_offset, len(strings), *strings
        return RowFormat(fn.data(struct.pack(f"<{len(words)}q", *words)))

    def count(self, task: Task) -> SpillCount:
        return SpillCount(task.query.ptr + self.count_offset)


@contextmanager
def each_long_string(fn: Function, row: Ptr, format: RowFormat) -> Iterator[tuple[Ptr, Int]]:
    """Where the string's address is stored, and its length."""
    offsets = Array(format.ptr + RowFormat.SIZE, format.string_count)
    with fn.range(0, format.string_count) as number:
        view = View.load(row + offsets[number])
        with fn.when(~view.is_inline()):
            yield row + offsets[number] + 8, view.length


@routine
def copy_row(fn: Function, task: Task, rows: Rows, row: Ptr, format: RowFormat) -> Ptr:
    """Append a row and its strings. Null if there is no memory."""
    size = format.row_size
    copy = rows.add(fn, task, size)
    copy.copy_from(row.spanning(size), size)
    with each_long_string(fn, copy, format) as (pointer, length):
        text = arena_allocate(fn, task, rows.last.strings, length)
        fn.ret_if(text.is_null())
        text.spanning(length).copy_from(pointer.load_ptr().spanning(length), length)
        pointer.store(text)
        rows.end_page_if_heavy(fn)
    return copy


@routine
def _transfer(fn: Function, task: Task, data: Ptr, size: Int, offset: Int, writes: Int) -> Int:
    """Gives 0 if that failed the query."""
    query, done = task.query, fn.counter()
    with fn.when(query.address_of("has_spill_file").load_atomic() == 0):
        call_python(fn, task, OPEN_SPILL_FILE, fn.null())
    with fn.loop() as loop:
        loop.leave_if(done.value == size)
        rest = query.spill_file, data + done.value, size - done.value, offset + done.value
        moved = fn.counter()
        with fn.when(writes != 0):
            moved.value = system.write_at(fn, *rest)
        with fn.otherwise():
            moved.value = system.read_at(fn, *rest)
        with fn.when(moved.value <= 0):
            fail(fn, query, Failure.SPILL_FAILED)
            fn.ret()
        done.value += moved.value
    return fn.int(1)


def _count_writing(fn: Function, task: Task, count: SpillCount, size: Int) -> None:
    count.address_of("written").fetch_add(size)
    with fn.loop() as loop:
        tasks = count.address_of("tasks").peek()
        loop.leave_if(
            count.address_of("tasks").compare_exchange(tasks, tasks | 1 << (task.index & 63))
        )


@routine
def spill_page(fn: Function, task: Task, page: Page, format: RowFormat) -> Page:
    """Write a closed page and free it. Gives its stub, which is in no list, or null if stopped."""
    row_bytes, text_bytes = page.end - page.start, fn.counter()
    with fn.when(format.string_count > 0), each_row_of(fn, page, format.row_size) as row:
        with each_long_string(fn, row, format) as (_, length):
            text_bytes.value += length
    size = row_bytes + text_bytes.value
    offset = task.query.address_of("spill_file_bytes").fetch_add(size)
    fn.ret_if(_transfer(fn, task, page.start, row_bytes, offset, 1) == 0)
    with fn.when(text_bytes.value > 0):
        text, used = allocate_or_return(fn, task, text_bytes.value), fn.counter()
        with each_row_of(fn, page, format.row_size) as row:
            with each_long_string(fn, row, format) as (pointer, length):
                (text + used.value).copy_from(pointer.load_ptr().spanning(length), length)
                used.value += length
        fn.ret_if(_transfer(fn, task, text, used.value, offset + row_bytes, 1) == 0)
        release(fn, task.query, text)
    _count_writing(fn, task, format.count(task), size)
    stub = Page(arena_allocate(fn, task, task.strings, Page.SIZE))
    fn.ret_if(stub.is_null())
    stub.memory.clear(Page.SIZE)
    stub.end, stub.strings.size, stub.place = stub.start + row_bytes, text_bytes.value, offset + 1
    page.next = None
    release_pages(fn, task.query, page)
    return stub


@routine
def load_page(fn: Function, task: Task, stub: Page, format: RowFormat) -> Page:
    """A new page with the stub's rows, or null if stopped. Its strings lie in the same block."""
    row_bytes = stub.end - stub.start
    size = row_bytes + stub.strings.size
    page = Page(allocate_or_return(fn, task, size + Page.SIZE))
    page.memory.clear(Page.SIZE)
    page.end = page.start + row_bytes
    fn.ret_if(_transfer(fn, task, page.start, size, stub.place - 1, 0) == 0)
    format.count(task).address_of("read").fetch_add(size)
    text = fn.variable(page.end)
    with fn.when(format.string_count > 0), each_row_of(fn, page, format.row_size) as row:
        with each_long_string(fn, row, format) as (pointer, length):
            pointer.store(text.value)
            text.value += length
    return page


def _first_resident(fn: Function, rows: Rows) -> Page:
    first = fn.variable(rows.first.ptr)
    with fn.when(~rows.last_stub.is_null()):
        first.value = rows.last_stub.next.ptr
    return Page(first.value)


@routine
def spill_rows(fn: Function, task: Task, rows: Rows, format: RowFormat) -> Int:
    """Replace each page with its stub. Appending may go on. Gives 0 if stopped."""
    close_page(fn, rows)
    with each_page(fn, _first_resident(fn, rows)) as page:
        stub = spill_page(fn, task, page, format)
        fn.ret_if(stub.is_null())
        with fn.when(rows.last_stub.is_null()):
            rows.first = stub
        with fn.otherwise():
            rows.last_stub.next = stub
        rows.last = rows.last_stub = stub
        poll(fn, task)
    rows.cursor = rows.limit = None
    return fn.int(1)


@routine
def spill_partitions(fn: Function, task: Task, source: PartitionedRows, format: RowFormat) -> Int:
    with fn.range(0, PARTITIONS) as number:
        rows = source.partitions[number]
        fn.ret_if(spill_rows(fn, task, rows, format) == 0)
        rows.page_bytes >>= 2  # Or the next page of each would soon take as much again.
    return fn.int(1)


@routine
def _resident_bytes(fn: Function, lists: Ptr, count: Int) -> Int:
    total = fn.counter()
    with fn.range(0, count) as number:
        rows = StructArray(Rows, lists, count)[number]
        close_page(fn, rows)
        with each_page(fn, _first_resident(fn, rows)) as page:
            total.value += (page.end - page.start) + page.strings.size
    return total.value


@routine
def should_spill(fn: Function, task: Task, lists: Ptr, count: Int, coming: Int) -> Int:
    """Of `count` lists of rows side by side, for which each task will need `coming` bytes more."""
    tasks = task.branch.task_count
    fn.ret_if(spare_bytes(task) >= coming * tasks)
    held = _resident_bytes(fn, lists, count) + coming
    return (held * tasks > task.dispatcher.pool.least_spill).unsigned()


@routine
def add_page_or_spill(fn: Function, task: Task, rows: Rows, format: RowFormat) -> Int:
    with fn.when(should_spill(fn, task, rows.ptr, 1, 0) != 0):
        fn.ret_if(spill_rows(fn, task, rows, format) == 0)
    return add_page(fn, task, rows, format.row_size)


@routine
def add_partition_page(
    fn: Function, task: Task, source: PartitionedRows, rows: Rows, format: RowFormat
) -> Int:
    """For one of the source's partitions. All of them spill together."""
    with fn.when(should_spill(fn, task, source.ptr, PARTITIONS, 0) != 0):
        fn.ret_if(spill_partitions(fn, task, source, format) == 0)
    return add_page(fn, task, rows, format.row_size)


@routine
def hand_over_or_spill(
    fn: Function,
    task: Task,
    source: PartitionedRows,
    target: Partitions,
    format: RowFormat,
    copies: Int,
) -> Int:
    """Nothing can spill pages once they are handed over, so they must leave room for what follows.

    That includes as many `copies` of them all. Gives the number of rows.
    """
    own = _resident_bytes(fn, source.ptr, PARTITIONS)
    together = target.address_of("resident_bytes").fetch_add(own) + own
    pool = task.dispatcher.pool
    is_short = spare_bytes(task) < together * copies + pool.least_work
    spills = fn.variable(is_short & (together > pool.least_spill))
    with fn.range(0, PARTITIONS) as number:
        spills.value |= ~source.partitions[number].last_stub.is_null()
    with fn.when(spills.value):
        target.address_of("has_spilled").store_atomic(1)
        fn.ret_if(spill_partitions(fn, task, source, format) == 0)
    return hand_over(fn, task, source, target, format.row_size)


class Reader(Struct):
    """A place in a list of closed pages, which reading leaves as it is."""

    following = Ref(lambda: Page)
    loaded = Ref(lambda: Page)  # A copy of the last page, if that was a stub.
    row = Pointer()
    end = Pointer()

    def start_at(self, first: Page) -> None:
        self.following = first
        self.row = self.end = None


@routine
def read_page(fn: Function, task: Task, reader: Reader, format: RowFormat) -> Page:
    """The next page, alive until the next call; null after the last, or if stopped."""
    release_pages(fn, task.query, reader.loaded)
    reader.loaded = None
    page = reader.following
    fn.ret_if(page.is_null())
    reader.following = page.next
    fn.ret_if(~page.is_stub, page.ptr)
    reader.loaded = load_page(fn, task, page, format)
    return reader.loaded


@routine
def read_row(fn: Function, task: Task, reader: Reader, format: RowFormat) -> Ptr:
    """The next row, alive until the next call; null after the last, or if stopped."""
    with fn.when(reader.row == reader.end, unlikely=True):
        page = read_page(fn, task, reader, format)
        fn.ret_if(page.is_null())
        reader.row, reader.end = page.start, page.end
    row = reader.row
    reader.row = row + format.row_size
    return row


@contextmanager
def each_stored_row(fn: Function, task: Task, first: Page, format: RowFormat) -> Iterator[Ptr]:
    """Leaves the function if the task is stopped."""
    reader = Reader(fn.buffer(Reader.SIZE))
    reader.following, reader.loaded = first, None
    with fn.loop() as pages:
        page = read_page(fn, task, reader, format)
        poll(fn, task)
        pages.leave_if(page.is_null())
        with each_row_of(fn, page, format.row_size) as row:
            yield row


@routine
def bytes_of(fn: Function, first: Page) -> Int:
    """What a list's rows and strings take in memory, or would."""
    total = fn.counter()
    with each_page(fn, first) as page:
        total.value += (page.end - page.start) + page.strings.size
    return total.value
