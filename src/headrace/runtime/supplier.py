"""The page supplier: which rows each task of a scan reads next.

It is an atomic cursor over the rows of an index, which the tasks of a branch share. A task moves it
past a range of one segment to claim that, and past whole segments and partitions that cannot hold
a wanted row. For a seek, each task finds the same rows of each partition by binary search.
On the inner side of nested loops, a task has a cursor of its own.
"""

from __future__ import annotations

from headrace.jit import Function, Int, routine
from headrace.runtime.callbacks import call_python
from headrace.runtime.records import Task
from headrace.runtime.scan_records import PartitionRows, Scan, bitmap_of
from headrace.runtime.vectors import VECTOR_ROWS
from headrace.storage.chunk import ChunkRecord

MORSEL_ROWS = 32 * VECTOR_ROWS


@routine
def rewind(fn: Function, scan: Scan, only_partition: Int) -> None:
    """Start again, and read all the rows in this task."""
    scan.cursor = scan.address_of("own_cursor")
    scan.only_partition = only_partition
    scan.own_cursor = scan.next_partition = scan.span_end = 0
    scan.position = scan.morsel_end = scan.claim_end = scan.vector.count = 0


@routine
def _locate(fn: Function, scan: Scan, row: Int) -> Int:
    """Move to the segment of a row, and give the row's number in it."""
    starts = scan.supplier.segment_starts
    with fn.when((row < starts[scan.segment]) | (row >= starts[scan.segment + 1])):
        low, count = fn.counter(), fn.counter(scan.supplier.segment_count)
        with fn.loop() as search:
            search.leave_if(count.value == 1)
            half = count.value >> 1
            low.value += (starts[low.value + half] <= row).select(half, 0)
            count.value -= half
        scan.segment = low.value
    return row - starts[scan.segment]


def _side_of(fn: Function, task: Task, scan: Scan, row: Int) -> Int:
    code = task.query.slots[scan.seek_slot].address_of("code").load_atomic()
    position = _locate(fn, scan, row)
    with fn.when(scan.loader >= 0):
        fn.ret_if(_load(fn, task, scan) == 0)
    return fn.call_pointer(fn.pointer(code), task.ptr, scan.ptr, position)


def _first_row_on(fn: Function, task: Task, scan: Scan, side: int, start: Int, end: Int) -> Int:
    low, high = fn.counter(start), fn.counter(end)
    with fn.loop() as search:
        search.leave_if(low.value == high.value)
        middle = (low.value + high.value) >> 1
        is_earlier = _side_of(fn, task, scan, middle) < side
        low.value = is_earlier.select(middle + 1, low.value)
        high.value = is_earlier.select(high.value, middle)
    return low.value


def _seek(fn: Function, task: Task, scan: Scan, partition: PartitionRows) -> None:
    start = _first_row_on(fn, task, scan, 0, partition.start, partition.end)
    # Most ranges are short, so gallop towards the end.
    inside, reach = fn.counter(start), fn.counter(start)
    with fn.loop() as gallop:
        gallop.leave_if(reach.value == partition.end)
        gallop.leave_if(_side_of(fn, task, scan, reach.value) > 0)
        inside.value = reach.value + 1
        reach.value = (reach.value * 2 - start + 1).min(partition.end)
    end = _first_row_on(fn, task, scan, 1, inside.value, reach.value)
    scan.span_start = start
    scan.span_end = (end > start).select(end, 0)
    share = (end - start).quotient(scan.supplier.claims_per_seek) + 1
    scan.claim_rows = share.min(MORSEL_ROWS)


@routine
def _enter_partition(fn: Function, task: Task, scan: Scan, partition: PartitionRows) -> None:
    fn.ret_if((scan.only_partition != 0) & (scan.only_partition != partition.number))
    with fn.when(scan.visits_offset != 0):
        (task.ptr + (scan.visits_offset + partition.number - 1)).spanning(1).store(fn.int(1, 8))
    fn.ret_if(partition.start == partition.end)
    scan.span_start, scan.span_end = partition.start, partition.end
    scan.claim_rows = scan.supplier.claim_rows
    with fn.when(scan.seek_slot >= 0):
        _seek(fn, task, scan, partition)


@routine
def _can_skip(fn: Function, task: Task, scan: Scan, is_loaded: Int) -> Int:
    """Whether the bounds of the present segment rule all its rows out."""

    def skip_unless_overlapping(column: Int, low: Int, high: Int) -> None:
        listed, loaded = scan.listed_chunk(column, scan.segment), scan.columns[column].chunk
        chunk = ChunkRecord((is_loaded != 0).select(loaded.ptr, listed.ptr))
        fn.ret_if(low.max(chunk.low) > high.min(chunk.high), 1)

    with fn.range(0, scan.supplier.range_count) as number:
        allowed = scan.ranges[number]
        skip_unless_overlapping(allowed.column, allowed.low, allowed.high)
    with fn.range(0, scan.filter_count) as number:
        filter = scan.filters[number]
        with fn.when(filter.bitmap_offset != 0):
            bitmap = bitmap_of(task, filter)
            with fn.when(bitmap.is_ready()):
                fn.ret_if(bitmap.key_count == 0, 1)
                with fn.when(filter.test_slot < 0):
                    skip_unless_overlapping(scan.columns_of(filter)[0], bitmap.low, bitmap.high)
    return fn.int(0)


@routine
def _load(fn: Function, task: Task, scan: Scan) -> Int:
    """Give the scan's columns the chunks of its segment. Gives 0 if that failed the query."""
    fn.ret_if(scan.loaded_segment == scan.segment, 1)
    with fn.block() as loaded:
        with fn.block() as resident:
            resident.leave_if((scan.loader >= 0) & (scan.column_count == 0))
            with fn.range(0, scan.column_count) as column:
                listed = scan.listed_chunk(column, scan.segment)
                resident.leave_if(listed.address_of("rows").load_atomic() == 0)
                scan.columns[column].chunk.memory.copy_from(listed.memory, ChunkRecord.SIZE)
            loaded.leave()
        call_python(fn, task, scan.loader, scan.ptr)
    scan.loaded_segment = scan.segment
    return fn.int(1)


@routine
def _claim(fn: Function, task: Task, scan: Scan) -> Int:
    """Take the next range that may hold a wanted row. Gives 0 if there is none, or if stopped."""
    supplier, cursor = scan.supplier, scan.cursor.spanning(8)
    with fn.loop() as claims:
        seen = cursor.peek()
        with fn.when(scan.span_end <= seen):
            fn.ret_if(scan.next_partition == supplier.partition_count)
            _enter_partition(fn, task, scan, supplier.partitions[scan.next_partition])
            scan.next_partition += 1
            claims.repeat()
        start = seen.max(scan.span_start)
        position = _locate(fn, scan, start)
        rest = supplier.segment_starts[scan.segment + 1].min(scan.span_end) - start
        skips = _can_skip(fn, task, scan, 0) != 0
        rows = skips.select(rest, rest.min(scan.claim_rows))
        claims.repeat_if(~cursor.compare_exchange(seen, start + rows) | skips)
        scan.segment_rows = position + rows
        fn.ret_if(_load(fn, task, scan) == 0)
        with fn.when(scan.loader >= 0):
            claims.repeat_if(scan.segment_rows <= position)
            claims.repeat_if(_can_skip(fn, task, scan, 1) != 0)
        scan.position = position
        scan.claim_end = scan.segment_rows
        claims.leave()
    return fn.int(1)


@routine
def next_morsel(fn: Function, task: Task, scan: Scan) -> Int:
    """Gives the morsel's number of rows; 0 when the table has no more."""
    with fn.when(scan.position >= scan.claim_end):
        fn.ret_if(_claim(fn, task, scan) == 0)
    scan.morsel_end = (scan.position + MORSEL_ROWS).min(scan.claim_end)
    return scan.morsel_end - scan.position
