"""Sorting stored rows. Each starts with a word that orders it as far as 64 bits can.

Entries of that word and the row's address are merge sorted, and the query's own comparison is
called only when two words tie. With no comparison, the words are the whole key.
"""

from __future__ import annotations

from headrace.jit import Bool, Function, Int, Number, Pointer, Ptr, Struct, StructArray, routine
from headrace.runtime.memory import Buffer, allocate_or_return, release
from headrace.runtime.pages import Rows, close_page, each_page, each_row_of
from headrace.runtime.records import Task
from headrace.runtime.scheduler import poll

_RUN = 8  # Runs this long are sorted by insertion.
_ENTRIES_BETWEEN_POLLS = 1 << 14


class SortEntry(Struct):
    prefix = Number()
    row = Pointer()


class Sorter(Struct):
    rows = Rows.embedded()
    entry_array = Pointer()
    count = Number()
    emitted = Number()
    runs = Buffer.embedded()  # The first stub of each sorted run that was spilled.
    run_count = Number()
    spilled_rows = Number()
    merged = Pointer()  # Once the input has ended, what reads the runs, if there are any.
    first_wanted = Number()  # The rows before this one will not be asked for again.

    @property
    def entries(self) -> StructArray[SortEntry]:
        return StructArray(SortEntry, self.entry_array, self.count)


def precedes(fn: Function, left: SortEntry, right: SortEntry, compare: Ptr) -> Bool:
    result = fn.variable(left.prefix.below(right.prefix))
    with fn.when((left.prefix == right.prefix) & ~compare.is_null()):
        result.value = fn.call_pointer(compare, left.row, right.row) < 0
    return result.value


def _assign(target: SortEntry, source: SortEntry) -> None:
    target.memory.copy_from(source.memory, SortEntry.SIZE)


def _sort_runs(fn: Function, task: Task, sorter: Sorter, compare: Ptr) -> None:
    entries = sorter.entries
    moving = SortEntry(fn.buffer(SortEntry.SIZE))
    with fn.range(1, sorter.count) as index:
        poll(fn, task)
        _assign(moving, entries[index])
        place = fn.counter(index)
        with fn.loop() as loop:
            loop.leave_if((place.value & (_RUN - 1)) == 0)
            loop.leave_if(~precedes(fn, moving, entries[place.value - 1], compare))
            _assign(entries[place.value], entries[place.value - 1])
            place.value -= 1
        _assign(entries[place.value], moving)


@routine
def _merge_runs(
    fn: Function,
    task: Task,
    source_array: Ptr,
    target_array: Ptr,
    count: Int,
    run: Int,
    compare: Ptr,
) -> None:
    source = StructArray(SortEntry, source_array, count)
    target = StructArray(SortEntry, target_array, count)
    with fn.range(0, count, run * 2) as start:
        middle, end = (start + run).min(count), (start + run * 2).min(count)
        left, right, out = fn.counter(start), fn.counter(middle), fn.counter(start)
        with fn.when(middle < end):
            # Runs that are in order already, as all are in sorted input, are just copied.
            with fn.when(~precedes(fn, source[middle], source[middle - 1], compare)):
                left.value, right.value = middle, start
        with fn.loop() as loop:
            loop.leave_if((left.value == middle) | (right.value == end))
            with fn.when((out.value & (_ENTRIES_BETWEEN_POLLS - 1)) == 0, unlikely=True):
                poll(fn, task)
            from_right = precedes(fn, source[right.value], source[left.value], compare)
            _assign(target[out.value], source[from_right.select(right.value, left.value)])
            right.value += from_right.unsigned()
            left.value += (~from_right).unsigned()
            out.value += 1
        rest = (left.value == middle).select(right.value, left.value)
        size = (end - out.value) * SortEntry.SIZE
        (target.start + out.value * SortEntry.SIZE).copy_from(
            source.start + rest * SortEntry.SIZE, size
        )


@routine
def sort(fn: Function, task: Task, sorter: Sorter, row_size: Int, compare: Ptr) -> Int:
    """Fill `entries` with all the rows, in order. Gives 0 if stopped."""
    release(fn, task.query, sorter.entry_array)
    sorter.entry_array = None
    count = sorter.count = close_page(fn, sorter.rows).quotient(row_size)
    sorter.entry_array = allocate_or_return(fn, task, count * SortEntry.SIZE)
    entries, index = sorter.entries, fn.counter()
    with each_page(fn, sorter.rows.first) as page:
        poll(fn, task)
        with each_row_of(fn, page, row_size) as row:
            entries[index.value].prefix = row.load()
            entries[index.value].row = row
            index.value += 1
    _sort_runs(fn, task, sorter, compare)

    spare = fn.variable(allocate_or_return(fn, task, count * SortEntry.SIZE))
    run = fn.counter(_RUN)
    with fn.loop() as passes:
        passes.leave_if(run.value >= count)
        _merge_runs(fn, task, sorter.entry_array, spare.value, count, run.value, compare)
        poll(fn, task)
        sorter.entry_array, spare.value = spare.value, sorter.entry_array
        run.value *= 2
    release(fn, task.query, spare.value)
    return fn.int(1)
