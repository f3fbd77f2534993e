"""The table of a hash join, unchained: the rows of a bucket lie side by side.

Build rows arrive in partitioned pages, each starting with its hash. Tasks claim partitions, and
count, sum and scatter each into its own part of one array, so building needs no atomics. A word
of the directory holds the offset of its bucket's end, above a 16-bit Bloom filter of its hashes.
"""

from __future__ import annotations

from headrace.jit import Array, Function, Int, Number, Pointer, Ptr, Struct, routine
from headrace.runtime.memory import adopt_arena, allocate_or_return, release, release_arena
from headrace.runtime.pages import (
    PARTITION_BITS,
    PARTITIONS,
    Partition,
    Partitions,
    each_page,
    each_row_of,
)
from headrace.runtime.records import Condition, Task, WaitType
from headrace.runtime.scheduler import holding, notify, poll, wait_until

TAG_BITS = 16
_TAG_MASK = (1 << TAG_BITS) - 1
_ROWS_WORTH_SHARING = 8192


class JoinTable(Struct):
    """Shared by all tasks under a broadcast; otherwise each task has its own."""

    directory_array = Pointer()
    shift = Number()
    row_array = Pointer()
    row_bytes = Number()
    arrivals = Number()
    is_sized = Number()
    next_partition = Number()
    built_partitions = Number()
    finished_probing = Number()
    next_leftover = Number()
    departures = Number()
    changed = Condition.embedded()
    pages = Partitions.embedded()

    @property
    def bucket_count(self) -> Int:
        return 1 << (64 - self.shift)

    @property
    def directory(self) -> Array:
        """Word `n + 1` is bucket `n`'s, so that word `n` gives its start."""
        return Array(self.directory_array, self.bucket_count + 1)

    @property
    def rows(self) -> Ptr:
        return self.row_array.spanning(self.row_bytes)


def share_of(digest: Int) -> Int:
    """A row's share of a hash-partitioned join: by bits that its bucket and tag do not use."""
    return (digest >> 8) & (PARTITIONS - 1)


def tag_of(digest: Int) -> Int:
    return (1 << (digest & 15)) | (1 << ((digest >> 4) & 15))


def _size(fn: Function, task: Task, table: JoinTable, count: Int, row_size: Int) -> None:
    table.shift = (count + (count >> 2)).max(PARTITIONS - 1).leading_zeros()
    table.directory_array = allocate_or_return(fn, task, (table.bucket_count + 1) * 8)
    table.directory[0] = 0
    table.row_bytes = count * row_size
    table.row_array = allocate_or_return(fn, task, table.row_bytes)


@routine
def _fill(
    fn: Function,
    task: Task,
    table: JoinTable,
    source: Partition,
    row_size: Int,
    first_bucket: Int,
    buckets: Int,
    first_row: Int,
) -> None:
    """Move the rows of one of the table's partitions, which has all those of some buckets."""
    pages = source.first
    directory, shift, rows = table.directory, table.shift, table.rows
    first = first_bucket + 1
    directory.address(first).clear(buckets * 8)
    with each_page(fn, pages) as page:
        poll(fn, task)
        with each_row_of(fn, page, row_size + 8) as row:
            digest = row.load()
            word = (digest >> shift) + 1
            directory[word] = (directory[word] + (row_size << TAG_BITS)) | tag_of(digest)

    offset = fn.counter((first_row * row_size) << TAG_BITS)
    with fn.range(first, first + buckets) as word:
        counted = directory[word]
        directory[word] = offset.value | (counted & _TAG_MASK)
        offset.value += counted & ~_TAG_MASK

    with each_page(fn, pages) as page:
        poll(fn, task)
        with each_row_of(fn, page, row_size + 8) as row:
            word = (row.load() >> shift) + 1
            place = directory[word]
            directory[word] = place + (row_size << TAG_BITS)
            copy_words(fn, rows + (place >> TAG_BITS), row + 8, row_size)
        adopt_arena(fn, source.strings, page.strings)
        release(fn, task.query, page.ptr)


def _build_partition(
    fn: Function, task: Task, table: JoinTable, number: Int, row_size: Int
) -> None:
    partitions, first_row = table.pages.partitions, fn.counter()
    with fn.range(0, number) as earlier:
        first_row.value += partitions[earlier].row_count
    buckets = table.bucket_count >> PARTITION_BITS
    _fill(fn, task, table, partitions[number], row_size, number * buckets, buckets, first_row.value)


@routine
def build_alone(fn: Function, task: Task, table: JoinTable, row_size: Int) -> None:
    """A task's own table, of the rows in its first partition, whatever their hashes."""
    rows = table.pages.partitions[0]
    _size(fn, task, table, rows.row_count, row_size)
    _fill(fn, task, table, rows, row_size, 0, table.bucket_count, 0)


@routine
def release_table(fn: Function, task: Task, table: JoinTable, sharers: Int) -> None:
    """The last of its tasks frees the table, and leaves it ready to be built again."""
    with fn.when(table.address_of("departures").fetch_add(1) == sharers - 1):
        release(fn, task.query, table.directory_array)
        release(fn, task.query, table.row_array)
        with fn.range(0, PARTITIONS) as number:
            strings = table.pages.partitions[number].strings
            with fn.when(~strings.newest.is_null()):
                release_arena(fn, task.query, strings)
        table.memory.clear(JoinTable.SIZE)


def copy_words(fn: Function, target: Ptr, source: Ptr, size: Int) -> None:
    """Rows are a few words, for which a call of memcpy, or a vector loop, is too much."""
    with fn.range(0, size, 8) as offset:
        (target + offset).store((source + offset).peek())


@routine
def build_table(fn: Function, task: Task, table: JoinTable, row_size: Int) -> None:
    """Every task that shares the table calls this once all pages are in, and helps."""
    fn.ret_if(table.pages.has_spilled != 0)
    dispatcher = task.dispatcher

    def build_partitions() -> None:
        built = fn.counter()
        with fn.loop() as loop:
            number = table.address_of("next_partition").fetch_add(1)
            loop.leave_if(number >= PARTITIONS)
            _build_partition(fn, task, table, number, row_size)
            poll(fn, task)
            built.value += 1
        with holding(fn, dispatcher.lock):
            table.built_partitions += built.value
            with fn.when(table.built_partitions == PARTITIONS):
                notify(fn, dispatcher, table.changed)

    is_large = table.pages.row_count >= _ROWS_WORTH_SHARING
    is_first = table.address_of("arrivals").fetch_add(1) == 0
    with fn.when(is_first):
        _size(fn, task, table, table.pages.row_count, row_size)
    with fn.when(is_large):
        with holding(fn, dispatcher.lock):
            with fn.when(is_first):
                table.is_sized = 1
                notify(fn, dispatcher, table.changed)
            wait_until(fn, task, table.changed, WaitType.HTBUILD, lambda: table.is_sized != 0)
        poll(fn, task)
    with fn.when(is_large | is_first):
        build_partitions()
    with holding(fn, dispatcher.lock):
        wait_until(
            fn, task, table.changed, WaitType.HTBUILD, lambda: table.built_partitions == PARTITIONS
        )


@routine
def finish_probing(fn: Function, task: Task, table: JoinTable, tasks: Int) -> None:
    """Wait for all `tasks`: only then is it known which build rows have no match."""
    with holding(fn, task.dispatcher.lock):
        table.finished_probing += 1
        with fn.when(table.finished_probing == tasks):
            notify(fn, task.dispatcher, table.changed)
        wait_until(
            fn,
            task,
            table.changed,
            WaitType.CXSYNC_CONSUMER,
            lambda: table.finished_probing == tasks,
        )
