"""Filtering and decoding a scan's rows, a vector at a time.

Each vector of a morsel goes through the range filters, then through the other filters in the order
that has paid best so far, and only the rows that are left are decoded.
The query's own code then loops over plain arrays, whatever the encodings were.
"""

from __future__ import annotations

from headrace.jit import (
    Array,
    Function,
    Int,
    Ptr,
    routine,
)
from headrace.runtime import vectors
from headrace.runtime.memory import allocate_or_return
from headrace.runtime.records import Task
from headrace.runtime.scan_records import Form, Scan, ScanColumn, ScanFilter, Supplier, bitmap_of
from headrace.runtime.vectors import MASK_WORDS, VECTOR_ROWS, VECTOR_SLOTS
from headrace.storage.chunk import MAX_DICTIONARY
from headrace.storage.views import VIEW_BYTES

_TRIAL_ROWS = 4 * VECTOR_ROWS
_PAUSE_VECTORS = 96


@routine
def open_scan(fn: Function, task: Task, template: Ptr, length: Int, supplier: Supplier) -> Scan:
    scan = Scan(allocate_or_return(fn, task, Scan(template).size))
    scan.ptr.spanning(length).copy_from(template.spanning(length), length)
    scan.supplier = supplier
    scan.cursor = supplier.address_of("cursor")
    scan.vector.mask_array = scan.at(scan.mask_offset, MASK_WORDS * 8)
    scan.vector.selection_array = scan.at(scan.selection_offset, VECTOR_SLOTS * 2)
    return scan


@routine
def _decode(fn: Function, scan: Scan, column: ScanColumn) -> None:
    fn.ret_if(column.decoded_at == scan.version)
    column.decoded_at = scan.version
    kernels = {
        Form.WORD: vectors.decode_words,
        Form.WIDE: vectors.decode_wide,
        Form.STRING: vectors.decode_strings,
    }
    for form, kernel in kernels.items():
        with fn.when(column.form == form):
            kernel(fn, scan.vector, column.chunk, scan.ptr + column.values_offset)
    with fn.when(column.nullable != 0):
        vectors.decode_nulls(fn, scan.vector, column.chunk, scan.ptr + column.nulls_offset)


def _run_test(fn: Function, task: Task, scan: Scan, filter: ScanFilter, count: Int) -> None:
    code = task.query.slots[filter.test_slot].address_of("code").load_atomic()
    fn.call_pointer(fn.pointer(code), task.ptr, scan.ptr, count)


@routine
def _judge_dictionary(
    fn: Function, task: Task, scan: Scan, filter: ScanFilter, column: ScanColumn
) -> None:
    """Run a test on each dictionary entry, the last of which is NULL, in place of each row."""
    filter.verdicts_segment = scan.segment
    column.decoded_at = 0
    entries = column.chunk.dictionary_size + 1
    views = column.chunk.dictionary.spanning(entries * VIEW_BYTES)
    verdicts = scan.at(filter.verdicts_offset, MAX_DICTIONARY + 1)
    with fn.range(0, entries, VECTOR_ROWS) as first:
        count = (entries - first).min(VECTOR_ROWS)
        values = scan.at(column.values_offset, VECTOR_ROWS * VIEW_BYTES)
        values.copy_from(views + first * VIEW_BYTES, count * VIEW_BYTES)
        with fn.when(column.nullable != 0):
            nulls = Array(scan.at(column.nulls_offset, VECTOR_ROWS), VECTOR_ROWS, 8)
            nulls.start.clear(count)
            nulls[count - 1] = first + count == entries
        _run_test(fn, task, scan, filter, count)
        (verdicts + first).copy_from(scan.at(scan.flags_offset, VECTOR_ROWS), count)


def _set_flags(fn: Function, task: Task, scan: Scan, filter: ScanFilter) -> Int:
    """Gives what that cost for each row."""
    vector, flags = scan.vector, scan.ptr + scan.flags_offset
    numbers = scan.columns_of(filter)
    first = scan.columns[numbers[0]]
    cost = fn.counter(filter.cost)
    with fn.block() as choice:
        with fn.when(filter.test_slot < 0):
            vectors.flag_members(fn, vector, first.chunk, bitmap_of(task, filter), flags)
            choice.leave()
        with fn.when((filter.verdicts_offset != 0) & ~first.chunk.dictionary.is_null()):
            with fn.when(filter.verdicts_segment != scan.segment):
                _judge_dictionary(fn, task, scan, filter, first)
            vectors.flag_codes(fn, vector, first.chunk, scan.ptr + filter.verdicts_offset, flags)
            cost.value = 1
            choice.leave()
        with fn.range(0, filter.column_count) as index:
            _decode(fn, scan, scan.columns[numbers[index]])
        _run_test(fn, task, scan, filter, vector.count)
    return cost.value


@routine
def _apply(fn: Function, task: Task, scan: Scan, filter: ScanFilter) -> None:
    with fn.when(filter.bitmap_offset != 0):
        fn.ret_if(~bitmap_of(task, filter).is_ready())
        with fn.when(filter.pause > 0):
            filter.pause -= 1
            fn.ret()
    vector = scan.vector
    before = vector.count
    cost = _set_flags(fn, task, scan, filter)
    vectors.select_flags(fn, vector, scan.ptr + scan.flags_offset)
    scan.version += (vector.count != before).unsigned()
    with fn.when(filter.bitmap_offset != 0):
        tally = Array(task.ptr + filter.tally_offset, 2)
        tally[0] += before
        tally[1] += before - vector.count
    filter.seen += before
    filter.passed += vector.count
    with fn.when(filter.seen >= _TRIAL_ROWS):
        rejected = filter.seen - filter.passed
        filter.rank = (cost * filter.seen * 16).quotient(rejected + 1)
        # A bitmap that rejects little costs more than the join spends on those rows.
        filter.pause = (rejected * 8 < filter.seen).select(fn.int(_PAUSE_VECTORS), 0)
        filter.seen = 0
        filter.passed = 0


def _reorder(fn: Function, scan: Scan) -> None:
    """One pass of a bubble sort, which moves cheap and selective filters forward."""
    filters = scan.filters
    spare = fn.buffer(ScanFilter.SIZE)
    with fn.range(1, scan.filter_count) as number:
        earlier, later = filters[number - 1], filters[number]
        with fn.when(later.rank < earlier.rank):
            spare.copy_from(earlier.memory, ScanFilter.SIZE)
            earlier.memory.copy_from(later.memory, ScanFilter.SIZE)
            later.memory.copy_from(spare, ScanFilter.SIZE)


@routine
def next_vector(fn: Function, task: Task, scan: Scan) -> Int:
    """Decode the morsel's next rows that pass the filters. Gives their number, or 0 at its end."""
    vector = scan.vector
    with fn.loop() as search:
        fn.ret_if(scan.position >= scan.morsel_end)
        vector.start = scan.position
        vector.rows = (scan.morsel_end - scan.position).min(VECTOR_ROWS)
        vector.count = vector.rows
        scan.position += vector.rows
        scan.version += 1
        with fn.when(scan.supplier.range_count > 0):
            vectors.fill_mask(fn, vector)
            with fn.range(0, scan.supplier.range_count) as number:
                allowed = scan.ranges[number]
                chunk = scan.columns[allowed.column].chunk
                vectors.mask_range(fn, vector, chunk, allowed.low, allowed.high)
            vectors.count_mask(fn, vector)
        _reorder(fn, scan)
        with fn.range(0, scan.filter_count) as number:
            search.repeat_if(vector.count == 0)
            _apply(fn, task, scan, scan.filters[number])
        search.leave_if(vector.count > 0)
    with fn.range(0, scan.column_count) as number:
        column = scan.columns[number]
        with fn.when(column.is_output != 0):
            _decode(fn, scan, column)
    return vector.count
