"""The table of a hash aggregate, which works in two phases.

First each task groups its rows through a directory small enough for the cache. The groups lie in
partitioned pages, and a full directory is just emptied, so one key may get several. Then the
pages of each partition are merged by one task. A group starts with its hash.
"""

from __future__ import annotations

from headrace.jit import Array, Function, Int, Number, Pointer, Ptr, Struct, routine
from headrace.runtime.memory import (
    Buffer,
    allocate_or_return,
    release,
    reserve,
    spare_bytes,
    working_bytes,
)
from headrace.runtime.pages import (
    PARTITION_BITS,
    PARTITIONS,
    Page,
    Partition,
    PartitionedRows,
    Partitions,
    Rows,
    add_page,
    close_page,
    each_row,
    release_pages,
)
from headrace.runtime.records import Task
from headrace.runtime.spill import (
    RowFormat,
    bytes_of,
    copy_row,
    each_stored_row,
    should_spill,
    spill_partitions,
)
from headrace.storage.words import WORD_MAX

_FIRST_SLOT_BITS = 10
CACHED_SLOT_BITS = 15
_DIRECTORY_BYTES = 48  # For each group that is being merged, at worst.


class GroupTable(Struct):
    """A directory of pointers to groups, with linear probing, and at most half full."""

    directory_array = Pointer()
    slot_bits = Number()
    room = Number()
    wanted_bits = Number()  # The directory grows freely up to this.
    forgotten_groups = Number()
    next_review = Number()
    groups = PartitionedRows.embedded()

    @property
    def directory(self) -> Array:
        return Array(self.directory_array, 1 << self.slot_bits)


def home_slot(digest: Int, slot_bits: Int) -> Int:
    """Taken from below the partition's bits, which are the same throughout a merge."""
    return (digest << PARTITION_BITS) >> (64 - slot_bits)


@routine
def _resize(fn: Function, task: Task, table: GroupTable, slot_bits: Int) -> Int:
    old, old_slots = table.directory_array, 1 << table.slot_bits
    slots = 1 << slot_bits
    table.directory_array = allocate_or_return(fn, task, slots * 8)
    table.slot_bits = slot_bits
    table.room = slots >> 1
    directory = table.directory
    directory.start.clear(slots * 8)
    with fn.when(~old.is_null()), fn.range(0, old_slots) as number:
        group = Array(old, old_slots).address(number).load_ptr()
        with fn.when(~group.is_null()):
            slot = fn.counter(home_slot(group.spanning(8).load(), slot_bits))
            with fn.loop() as probe:
                probe.leave_if(directory[slot.value] == 0)
                slot.value = (slot.value + 1) & (slots - 1)
            directory.address(slot.value).store(group)
            table.room -= 1
    release(fn, task.query, old)
    return fn.int(1)


@routine
def open_groups(fn: Function, task: Task, table: GroupTable, wanted_bits: Int) -> None:
    table.wanted_bits = wanted_bits
    _resize(fn, task, table, _FIRST_SLOT_BITS)


@routine
def _has_many_repeats(fn: Function, task: Task, table: GroupTable, row_size: Int) -> Int:
    """Whether keys keep coming back after they are forgotten, judged by one partition."""
    sample = table.groups.partitions[0]
    count = close_page(fn, sample).quotient(row_size)
    slot_bits = 65 - count.max(1).leading_zeros()
    slots = 1 << slot_bits
    seen = Array(allocate_or_return(fn, task, slots * 8), slots)
    seen.start.clear(slots * 8)
    repeats = fn.counter()
    with each_row(fn, sample.first, row_size) as group:
        digest = group.load() | 1
        slot = fn.counter(home_slot(digest, slot_bits))
        with fn.loop() as probe:
            probe.leave_if((seen[slot.value] == 0) | (seen[slot.value] == digest))
            slot.value = (slot.value + 1) & (slots - 1)
        repeats.value += (seen[slot.value] == digest).unsigned()
        seen[slot.value] = digest
    release(fn, task.query, seen.start)
    return (repeats.value * 3 > count).unsigned()


@routine
def make_room(fn: Function, task: Task, table: GroupTable, row_size: Int) -> Int:
    """Grow the full directory if that would find more groups again; otherwise empty it."""
    held = 1 << (table.slot_bits - 1)
    stored = table.forgotten_groups + held
    with fn.when((table.slot_bits >= table.wanted_bits) & (stored >= table.next_review)):
        table.next_review = stored + (stored >> 1)
        with fn.when(table.forgotten_groups >= held):
            table.wanted_bits += _has_many_repeats(fn, task, table, row_size) * 2
    slot_bits = (table.slot_bits + 3).min(table.wanted_bits)
    has_memory = spare_bytes(task) > task.branch.task_count * (8 << slot_bits)
    with fn.when((table.slot_bits < table.wanted_bits) & has_memory):
        fn.ret(_resize(fn, task, table, slot_bits))
    _forget(table)
    return fn.int(1)


def _forget(table: GroupTable) -> None:
    table.directory.start.clear(8 << table.slot_bits)
    table.forgotten_groups += (1 << (table.slot_bits - 1)) - table.room
    table.room = 1 << (table.slot_bits - 1)


@routine
def add_group_page(
    fn: Function, task: Task, table: GroupTable, rows: Rows, format: RowFormat
) -> Int:
    """If memory is short, all the groups are spilled and forgotten first."""
    with fn.when(should_spill(fn, task, table.groups.ptr, PARTITIONS, 0) != 0):
        fn.ret_if(spill_partitions(fn, task, table.groups, format) == 0)
        _forget(table)
        table.next_review = WORD_MAX  # A review would read the groups.
    return add_page(fn, task, rows, format.row_size)


class GroupReader(Struct):
    """Goes through one task's partitions. One that was spilled is read back in `parts`."""

    finished = Number()
    part = Number()
    parts = Number()
    groups = Partition.embedded()


def _read_part(
    fn: Function, task: Task, reader: GroupReader, first: Page, format: RowFormat
) -> None:
    rows = Rows(fn.buffer(Rows.SIZE))
    rows.memory.clear(Rows.SIZE)
    with each_stored_row(fn, task, first, format) as group:
        with fn.when((((group.load() >> 8) & 0xFFFFFF) * reader.parts) >> 24 == reader.part):
            fn.ret_if(copy_row(fn, task, rows, group, format).is_null())
    reader.groups.row_count = close_page(fn, rows).quotient(format.row_size)
    reader.groups.first = rows.first


@routine
def next_groups(
    fn: Function,
    task: Task,
    reader: GroupReader,
    source: Partitions,
    format: RowFormat,
    is_shared: Int,
) -> Int:
    """Free the reader's groups, and give it all those of some more keys. Gives 0 at the end."""
    groups = reader.groups
    release_pages(fn, task.query, groups.first)
    groups.first = None
    with fn.loop() as search:
        dealt = reader.finished * task.branch.task_count + task.index
        number = (is_shared != 0).select(dealt, reader.finished)
        fn.ret_if(number >= PARTITIONS)
        partition = source.partitions[number]
        with fn.when(source.has_spilled == 0):
            groups.first, groups.row_count = partition.first, partition.row_count
            reader.finished += 1
        with fn.otherwise():
            with fn.when(reader.part == 0):
                needed = bytes_of(fn, partition.first) + partition.row_count * _DIRECTORY_BYTES
                reader.parts = needed.quotient(working_bytes(task) + 1) + 1
            _read_part(fn, task, reader, partition.first, format)
            reader.part = (reader.part + 1).remainder(reader.parts)
            with fn.when(reader.part == 0):
                release_pages(fn, task.query, partition.first)
                reader.finished += 1
        search.leave_if(groups.row_count > 0)
    return fn.int(1)


@routine
def merge_directory(fn: Function, task: Task, scratch: Buffer, slot_bits: Int) -> Ptr:
    """An empty directory for merging a partition."""
    size = 8 << slot_bits
    directory = reserve(fn, task, scratch, size)
    fn.ret_if(directory.is_null())
    directory.spanning(size).clear(size)
    return directory
