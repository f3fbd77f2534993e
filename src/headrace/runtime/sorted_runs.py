"""A sort that outgrows its memory: sorted runs on disk, and their merge.

The merge makes pages on demand, and a few of them stay in memory. A page that is pushed out while
its rows are still wanted, as a window's partition is, goes back to disk. Ties keep their order.
"""

from __future__ import annotations

from headrace.jit import (
    Array,
    Bool,
    Function,
    Int,
    Number,
    Pointer,
    Ptr,
    Ref,
    Struct,
    StructArray,
    routine,
)
from headrace.runtime.memory import Buffer, allocate_or_return, extend, release, working_bytes
from headrace.runtime.pages import Page, Rows, add_page, close_page, release_pages
from headrace.runtime.radix import SortEntry
from headrace.runtime.records import Task
from headrace.runtime.row_order import RowOrder
from headrace.runtime.scheduler import poll
from headrace.runtime.sorting import Sorter, precedes, sort
from headrace.runtime.spill import (
    Reader,
    RowFormat,
    copy_row,
    load_page,
    read_row,
    should_spill,
    spill_page,
    spill_rows,
)

_PAGES_PER_RUN = 4  # The memory that a run may take while it is merged, with its strings.


class _Head(SortEntry):
    """The next row of a run."""

    run = Number()


class _Made(Struct):
    """A page of merged rows."""

    first = Number()
    stub = Ref(lambda: Page)


class _Frame(Struct):
    """A page of merged rows that is in memory."""

    first = Number()
    end = Number()
    number = Number()
    page = Ref(lambda: Page)
    used_at = Number()


class Merge(Struct):
    """Its arrays follow it."""

    run_count = Number()
    reader_array = Pointer()
    heap_array = Pointer()
    head_count = Number()
    frame_array = Pointer()
    frame_count = Number()
    clock = Number()
    made = Buffer.embedded()
    made_pages = Number()
    made_rows = Number()

    @property
    def readers(self) -> StructArray[Reader]:
        return StructArray(Reader, self.reader_array, self.run_count)

    @property
    def heap(self) -> StructArray[_Head]:
        return StructArray(_Head, self.heap_array, self.run_count)

    @property
    def frames(self) -> StructArray[_Frame]:
        return StructArray(_Frame, self.frame_array, self.frame_count)

    @property
    def pages(self) -> StructArray[_Made]:
        return StructArray(_Made, self.made.data, self.made_pages)


def _runs(sorter: Sorter) -> Array:
    return Array(sorter.runs.data, sorter.run_count)


def _new_rows(fn: Function) -> Rows:
    rows = Rows(fn.buffer(Rows.SIZE))
    rows.memory.clear(Rows.SIZE)
    return rows


def _write_row(fn: Function, task: Task, run: Rows, row: Ptr, format: RowFormat) -> None:
    with fn.when(run.cursor == run.limit):
        fn.ret_if(spill_rows(fn, task, run, format) == 0)
    fn.ret_if(copy_row(fn, task, run, row, format).is_null())


@routine
def _spill_run(fn: Function, task: Task, sorter: Sorter, format: RowFormat, order: RowOrder) -> Int:
    fn.ret_if(sort(fn, task, sorter, format.row_size, order) == 0)
    run, entries = _new_rows(fn), sorter.entries
    with fn.range(0, sorter.count) as index:
        entries[(index + 8).min(sorter.count - 1)].row.prefetch()
        _write_row(fn, task, run, entries[index].row, format)
    fn.ret_if(spill_rows(fn, task, run, format) == 0)
    used = sorter.run_count * 8
    with fn.when(used == sorter.runs.capacity):
        fn.ret_if(extend(fn, task, sorter.runs, used, used + 8) == 0)
    sorter.run_count += 1
    _runs(sorter).address(sorter.run_count - 1).store(run.first.ptr)
    sorter.spilled_rows += sorter.count
    release(fn, task.query, sorter.entry_array)
    release_pages(fn, task.query, sorter.rows.first)
    sorter.entry_array = None
    sorter.rows.forget_pages()
    return fn.int(1)


def _is_short(fn: Function, task: Task, sorter: Sorter, format: RowFormat) -> Bool:
    entry_bytes = close_page(fn, sorter.rows).quotient(format.row_size) * 2 * SortEntry.SIZE
    return should_spill(fn, task, sorter.rows.ptr, 1, entry_bytes) != 0


@routine
def add_page_or_run(
    fn: Function, task: Task, sorter: Sorter, format: RowFormat, order: RowOrder
) -> Int:
    with fn.when(_is_short(fn, task, sorter, format)):
        fn.ret_if(_spill_run(fn, task, sorter, format, order) == 0)
    return add_page(fn, task, sorter.rows, format.row_size)


def _is_before(fn: Function, left: _Head, right: _Head, order: RowOrder) -> Bool:
    """On a tie, the earlier run is."""
    is_earlier = left.run < right.run
    first = SortEntry(is_earlier.select(right.ptr, left.ptr))
    second = SortEntry(is_earlier.select(left.ptr, right.ptr))
    return precedes(fn, first, second, order) ^ is_earlier


@routine
def _sift_down(fn: Function, merge: Merge, start: Int, order: RowOrder) -> None:
    heap, count = merge.heap, merge.head_count
    position, moving = fn.counter(start), _Head(fn.buffer(_Head.SIZE))
    moving.memory.copy_from(heap[start].memory, _Head.SIZE)
    with fn.loop() as loop:
        child = fn.counter(position.value * 2 + 1)
        loop.leave_if(child.value >= count)
        with fn.when(child.value + 1 < count):
            child.value += _is_before(
                fn, heap[child.value + 1], heap[child.value], order
            ).unsigned()
        loop.leave_if(_is_before(fn, moving, heap[child.value], order))
        heap[position.value].memory.copy_from(heap[child.value].memory, _Head.SIZE)
        position.value = child.value
    heap[position.value].memory.copy_from(moving.memory, _Head.SIZE)


def _advance(fn: Function, task: Task, merge: Merge, head: _Head, format: RowFormat) -> Bool:
    """Whether its run had another row."""
    head.row = read_row(fn, task, merge.readers[head.run], format)
    with fn.when(~head.row.is_null()):
        head.word = head.row.spanning(8).load()
    return ~head.row.is_null()


@routine
def _open_merge(
    fn: Function, task: Task, runs: Ptr, count: Int, frames: Int, format: RowFormat, order: RowOrder
) -> Merge:
    size = count * (Reader.SIZE + _Head.SIZE) + frames * _Frame.SIZE + Merge.SIZE
    memory = allocate_or_return(fn, task, size)
    memory.clear(size)
    merge = Merge(memory)
    merge.run_count, merge.frame_count = count, frames
    merge.reader_array = merge.ptr + Merge.SIZE
    merge.heap_array = merge.reader_array + count * Reader.SIZE
    merge.frame_array = merge.heap_array + count * _Head.SIZE
    with fn.range(0, count) as run:
        merge.readers[run].start_at(Page(Array(runs, count).address(run).load_ptr()))
        head = merge.heap[merge.head_count]
        head.run = run
        merge.head_count += _advance(fn, task, merge, head, format).unsigned()
    with fn.range(0, merge.head_count) as step:
        _sift_down(fn, merge, merge.head_count - 1 - step, order)
    return merge


@routine
def _drop_least(fn: Function, task: Task, merge: Merge, format: RowFormat, order: RowOrder) -> None:
    top = merge.heap[0]
    with fn.when(~_advance(fn, task, merge, top, format)):
        merge.head_count -= 1
        fn.ret_if(merge.head_count == 0)
        top.memory.copy_from(merge.heap[merge.head_count].memory, _Head.SIZE)
    _sift_down(fn, merge, 0, order)


@routine
def _close_merge(fn: Function, task: Task, merge: Merge) -> None:
    fn.ret_if(merge.is_null())
    with fn.range(0, merge.run_count) as run:
        release_pages(fn, task.query, merge.readers[run].loaded)
    with fn.range(0, merge.frame_count) as number:
        release_pages(fn, task.query, merge.frames[number].page)
    release(fn, task.query, merge.made.data)
    release(fn, task.query, merge.ptr)


def _merge_groups(
    fn: Function, task: Task, sorter: Sorter, size: Int, format: RowFormat, order: RowOrder
) -> None:
    """Each `size` runs in a row become one."""
    runs, merged = _runs(sorter), fn.counter()
    with fn.range(0, sorter.run_count, size) as first:
        count = size.min(sorter.run_count - first)
        merge = _open_merge(fn, task, runs.address(first), count, 0, format, order)
        fn.ret_if(merge.is_null())
        run = _new_rows(fn)
        with fn.loop() as rows:
            rows.leave_if(merge.head_count == 0)
            _write_row(fn, task, run, merge.heap[0].row, format)
            _drop_least(fn, task, merge, format, order)
        fn.ret_if(spill_rows(fn, task, run, format) == 0)
        _close_merge(fn, task, merge)
        runs.address(merged.value).store(run.first.ptr)
        merged.value += 1
    sorter.run_count = merged.value


@routine
def finish_sort(
    fn: Function, task: Task, sorter: Sorter, format: RowFormat, order: RowOrder, frames: Int
) -> Int:
    """Make all the rows readable in order, `frames` of them at once. Gives 0 if stopped."""
    with fn.when((sorter.run_count == 0) & ~_is_short(fn, task, sorter, format)):
        fn.ret(sort(fn, task, sorter, format.row_size, order))
    fn.ret_if(_spill_run(fn, task, sorter, format, order) == 0)
    run_bytes = task.dispatcher.pool.page_bytes * _PAGES_PER_RUN
    most_runs = working_bytes(task).quotient(run_bytes).max(2)
    with fn.loop() as passes:
        passes.leave_if(sorter.run_count <= most_runs)
        _merge_groups(fn, task, sorter, most_runs, format, order)
    merge = _open_merge(fn, task, sorter.runs.data, sorter.run_count, frames, format, order)
    sorter.merged, sorter.count = merge.ptr, sorter.spilled_rows
    return (~merge.is_null()).unsigned()


def _vacate(fn: Function, task: Task, sorter: Sorter, frame: _Frame, format: RowFormat) -> None:
    with fn.when(~frame.page.is_null()):
        made = Merge(sorter.merged).pages[frame.number]
        with fn.when(made.stub.is_null() & (frame.end > sorter.first_wanted)):
            made.stub = spill_page(fn, task, frame.page, format)
            fn.ret_if(made.stub.is_null())
        with fn.otherwise():
            release_pages(fn, task.query, frame.page)


def _make_page(
    fn: Function, task: Task, merge: Merge, frame: _Frame, format: RowFormat, order: RowOrder
) -> None:
    rows = _new_rows(fn)
    rows.page_bytes = task.dispatcher.pool.page_bytes
    with fn.loop() as loop:
        fn.ret_if(copy_row(fn, task, rows, merge.heap[0].row, format).is_null())
        _drop_least(fn, task, merge, format, order)
        loop.leave_if((merge.head_count == 0) | (rows.cursor == rows.limit))
    used = merge.made_pages * _Made.SIZE
    with fn.when(used == merge.made.capacity):
        fn.ret_if(extend(fn, task, merge.made, used, used + _Made.SIZE) == 0)
    frame.number, frame.page = merge.made_pages, rows.first
    merge.made_pages += 1
    made = merge.pages[frame.number]
    made.first, made.stub = merge.made_rows, None
    merge.made_rows += close_page(fn, rows).quotient(format.row_size)


def _reload(
    fn: Function, task: Task, merge: Merge, frame: _Frame, index: Int, format: RowFormat
) -> None:
    low, count = fn.counter(), fn.counter(merge.made_pages)
    with fn.loop() as search:
        search.leave_if(count.value == 1)
        half = count.value >> 1
        low.value += (merge.pages[low.value + half].first <= index).select(half, 0)
        count.value -= half
    frame.number = low.value
    frame.page = load_page(fn, task, merge.pages[low.value].stub, format)
    fn.ret_if(frame.page.is_null())


@routine
def merged_row(
    fn: Function, task: Task, sorter: Sorter, index: Int, format: RowFormat, order: RowOrder
) -> Ptr:
    """A row by its number, alive for as many calls as there are frames. Null if stopped."""
    merge = Merge(sorter.merged)
    merge.clock += 1

    def finish_if_in(frame: _Frame) -> None:
        with fn.when((frame.first <= index) & (index < frame.end)):
            frame.used_at = merge.clock
            fn.ret(frame.page.start + (index - frame.first) * format.row_size)

    oldest = fn.counter()
    with fn.range(0, merge.frame_count) as number:
        finish_if_in(merge.frames[number])
        is_older = merge.frames[number].used_at < merge.frames[oldest.value].used_at
        oldest.value = is_older.select(number, oldest.value)
    frame = merge.frames[oldest.value]
    with fn.loop():
        poll(fn, task)
        _vacate(fn, task, sorter, frame, format)
        with fn.when(index >= merge.made_rows):
            _make_page(fn, task, merge, frame, format, order)
        with fn.otherwise():
            _reload(fn, task, merge, frame, index, format)
        frame.first = merge.pages[frame.number].first
        frame.end = frame.first + (frame.page.end - frame.page.start).quotient(format.row_size)
        finish_if_in(frame)
    return fn.null()


@routine
def release_sorter(fn: Function, task: Task, sorter: Sorter) -> None:
    """Leave the sorter ready for other rows."""
    release(fn, task.query, sorter.entry_array)
    release(fn, task.query, sorter.runs.data)
    release_pages(fn, task.query, sorter.rows.first)
    _close_merge(fn, task, Merge(sorter.merged))
    sorter.memory.clear(Sorter.SIZE)
