"""Pages of fixed-size rows: what joins, aggregates and sorts store, and what exchanges send."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace.jit import (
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
from headrace.runtime.memory import allocate_or_return, release, release_arena
from headrace.runtime.records import Arena, Condition, Query, Task, WaitType
from headrace.runtime.scheduler import holding, is_stopped, notify, wait_until

PARTITION_BITS = 6
PARTITIONS = 1 << PARTITION_BITS
_FIRST_PAGE_BYTES = 1024
_MOST_STRING_BYTES = 256 << 10


class Page(Struct):
    """The header before the rows. `end` is set when the page is closed.

    A page that was spilled leaves a stub in its list: a header alone, with the same sizes.
    """

    next = Ref(lambda: Page)
    end = Pointer()
    strings = Arena.embedded()  # For strings that are freed with these rows.
    place = Number()  # Of a stub: one more than its offset in the spill file.

    @property
    def is_stub(self) -> Bool:
        return self.place != 0

    @property
    def start(self) -> Ptr:
        return self.ptr + Page.SIZE


class Rows(Struct):
    """A list of pages that one task appends to."""

    cursor = Pointer()
    limit = Pointer()
    first = Ref(lambda: Page)
    last = Ref(lambda: Page)
    last_stub = Ref(lambda: Page)  # All the pages up to this one have been spilled.
    closed_bytes = Number()
    page_bytes = Number()

    def end_page_if_heavy(self, fn: Function) -> None:
        """Memory is looked at only when a page ends, so its strings must not grow far."""
        with fn.when(self.last.strings.size > _MOST_STRING_BYTES, unlikely=True):
            self.limit = self.cursor

    def append(self, fn: Function, row_size: Int | int, make_room: Callable[[], Int]) -> Ptr:
        """Space for one more row. `make_room` gives 0 if the task must stop."""
        with fn.when(self.cursor == self.limit, unlikely=True):
            fn.ret_if(make_room() == 0)
        row = self.cursor
        self.cursor = row + row_size
        return row.spanning(self.limit - row).spanning(row_size)

    def add(self, fn: Function, task: Task, row_size: Int | int) -> Ptr:
        return self.append(fn, row_size, lambda: add_page(fn, task, self, row_size))

    def forget_pages(self) -> None:
        """Start a new list, once the old one has a new owner."""
        self.first = None
        self.last = None
        self.last_stub = None
        self.cursor = None
        self.limit = None
        self.closed_bytes = 0


@routine
def close_page(fn: Function, rows: Rows) -> Int:
    """Make every row readable, and give their bytes. Appending may go on."""
    page = rows.last
    with fn.when(~rows.cursor.is_null()):
        rows.closed_bytes += rows.cursor - page.end
        page.end = rows.cursor
    return rows.closed_bytes


@routine
def add_page_up_to(fn: Function, task: Task, rows: Rows, row_size: Int, full_bytes: Int) -> Int:
    """Pages double up to `full_bytes`, so that few rows take little memory."""
    close_page(fn, rows)
    rows.page_bytes = (rows.page_bytes * 2).max(_FIRST_PAGE_BYTES).min(full_bytes)
    room = (rows.page_bytes - Page.SIZE).quotient(row_size).max(1) * row_size
    page = Page(allocate_or_return(fn, task, room + Page.SIZE))
    page.memory.clear(Page.SIZE)
    page.end = page.start
    with fn.when(rows.last.is_null()):
        rows.first = page
    with fn.otherwise():
        rows.last.next = page
    rows.last = page
    rows.cursor = page.start
    rows.limit = page.start + room
    return fn.int(1)


@routine
def add_page(fn: Function, task: Task, rows: Rows, row_size: Int) -> Int:
    return add_page_up_to(fn, task, rows, row_size, task.dispatcher.pool.page_bytes)


@routine
def release_pages(fn: Function, query: Query, first: Page) -> None:
    with each_page(fn, first) as page, fn.when(~page.is_stub):
        release_arena(fn, query, page.strings)
        release(fn, query, page.ptr)


@contextmanager
def each_page(fn: Function, first: Page) -> Iterator[Page]:
    """The body may free the page."""
    following = fn.variable(first.ptr)
    with fn.loop() as loop:
        page = Page(following.value)
        loop.leave_if(page.is_null())
        following.value = page.next.ptr
        yield page


@contextmanager
def each_row_of(fn: Function, page: Page, row_size: Int | int) -> Iterator[Ptr]:
    size = page.end - page.start
    rows = page.start.spanning(size)
    with fn.range(0, size, row_size) as offset:
        yield (rows + offset).spanning(row_size)


@contextmanager
def each_row(fn: Function, first: Page, row_size: Int | int) -> Iterator[Ptr]:
    with each_page(fn, first) as page, each_row_of(fn, page, row_size) as row:
        yield row


def partition_of(digest: Int) -> Int:
    return digest >> (64 - PARTITION_BITS)


class PartitionedRows(Struct):
    """One task's rows, split by the top bits of the hash that each starts with."""

    storage = Rows.embedded(PARTITIONS)

    @property
    def partitions(self) -> StructArray[Rows]:
        return StructArray(Rows, self.storage.ptr, PARTITIONS)


class Partition(Struct):
    first = Ref(lambda: Page)
    row_count = Number()
    strings = Arena.embedded()  # Those of its pages, once their rows have moved to a table.


class Partitions(Struct):
    """Where tasks leave their partitioned pages, uncopied, for the tasks that read them."""

    finished_producers = Number()
    row_count = Number()
    resident_bytes = Number()
    has_spilled = Number()
    changed = Condition.embedded()
    storage = Partition.embedded(PARTITIONS)

    @property
    def partitions(self) -> StructArray[Partition]:
        return StructArray(Partition, self.storage.ptr, PARTITIONS)


@routine
def hand_over(
    fn: Function, task: Task, source: PartitionedRows, target: Partitions, row_size: Int
) -> Int:
    """Gives the number of rows handed over."""
    dispatcher = task.dispatcher
    total = fn.counter()
    with holding(fn, dispatcher.lock):
        with fn.range(0, PARTITIONS) as number:
            rows, partition = source.partitions[number], target.partitions[number]
            with fn.when(~rows.first.is_null()):
                count = close_page(fn, rows).quotient(row_size)
                rows.last.next = partition.first
                partition.first = rows.first
                partition.row_count += count
                total.value += count
        target.row_count += total.value
        target.finished_producers += 1
        with fn.when(target.finished_producers == task.branch.task_count):
            notify(fn, dispatcher, target.changed)
    source.memory.clear(PartitionedRows.SIZE)
    return total.value


@routine
def await_partitions(fn: Function, task: Task, source: Partitions, branch: Int) -> Int:
    """Wait until every task of `branch` has handed its pages over. Gives 0 if stopped."""
    producers = task.query.branches[branch].task_count
    with holding(fn, task.dispatcher.lock):
        wait_until(
            fn,
            task,
            source.changed,
            WaitType.CXCONSUMER,
            lambda: source.finished_producers == producers,
            branch,
        )
    return (~is_stopped(task)).unsigned()
