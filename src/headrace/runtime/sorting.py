"""Sorting stored rows. Each starts with a prefix: a word that orders it as far as 64 bits can.

Entries of that word and the row's address are radix sorted. Each run of ties then gets the words of
the next part of its key, or the next eight characters, and is sorted again. Only strings that words
cannot order are compared. Ties keep their order.
"""

from __future__ import annotations

from headrace.jit import Bool, Function, Int, Number, Pointer, Ptr, Struct, StructArray, routine
from headrace.runtime.characters import HIGH_BITS, SPACE, byte_at, primary
from headrace.runtime.memory import Buffer, allocate_or_return, release
from headrace.runtime.pages import Rows, close_page, each_page, each_row_of
from headrace.runtime.radix import SortEntry, each_entry, sort_by_words
from headrace.runtime.records import Task
from headrace.runtime.row_order import KeyPart, Part, RowOrder, compare_rows
from headrace.runtime.scheduler import poll
from headrace.storage.views import View

_PREFETCH_DISTANCE = 16
_DEEPEST_CHARACTER = 128
_FEW_STRINGS = 3  # So few are quicker to compare than to read eight characters at a time.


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


def precedes(fn: Function, left: SortEntry, right: SortEntry, order: RowOrder) -> Bool:
    """For entries that hold prefixes. `order` is what the prefix leaves undecided."""
    result = fn.variable(left.word.below(right.word))
    with fn.when(left.word == right.word):
        result.value = compare_rows(fn, order, 0, left.row, right.row) < 0
    return result.value


@routine
def _merge_sort(
    fn: Function, task: Task, entry_array: Ptr, spare: Ptr, count: Int, order: RowOrder, part: Int
) -> None:
    entries, merged = (StructArray(SortEntry, each, count) for each in (entry_array, spare))

    def is_before(left: Int, right: Int) -> Bool:
        return compare_rows(fn, order, part, entries[left].row, entries[right].row) < 0

    fn.ret_if(count < 2)
    middle = count >> 1
    _merge_sort(fn, task, entry_array, spare, middle, order, part)
    _merge_sort(fn, task, entries[middle].ptr, spare, count - middle, order, part)
    poll(fn, task)
    fn.ret_if(~is_before(middle, middle - 1))
    left, right = fn.counter(), fn.counter(middle)
    with each_entry(fn, task, count) as out:
        from_right = fn.variable(left.value == middle)
        with fn.when((left.value < middle) & (right.value < count)):
            from_right.value = is_before(right.value, left.value)
        merged[out].assign(entries[from_right.value.select(right.value, left.value)])
        right.value += from_right.value.unsigned()
        left.value += (~from_right.value).unsigned()
    entries.start.copy_from(merged.start, count * SortEntry.SIZE)


def _row(entries: StructArray[SortEntry], index: Int, count: Int) -> Ptr:
    entries[(index + _PREFETCH_DISTANCE).min(count - 1)].row.prefetch()
    return entries[index].row


def _weights(fn: Function, view: View, depth: Int) -> tuple[Int, Int]:
    """Of eight ASCII characters from `depth` on, and all their bits."""
    data, weights, seen = view.data(), fn.counter(), fn.counter()
    with fn.range(depth, depth + 8) as position:
        byte = fn.counter(SPACE)
        with fn.when(position < view.length):
            byte.value = byte_at(data, position)
        seen.value |= byte.value
        weights.value = (weights.value << 8) | primary(byte.value & 0x7F)
    return weights.value, seen.value


def _are_identical(
    fn: Function, task: Task, entries: StructArray[SortEntry], count: Int, part: KeyPart
) -> Bool:
    """As the strings of one dictionary entry are."""
    first, identical = part.view(fn, entries[0].row), fn.variable(fn.bool(False))
    with fn.block() as check:
        with each_entry(fn, task, count) as index:
            view = part.view(fn, _row(entries, index, count))
            check.leave_if((view.head != first.head) | (view.tail != first.tail))
        identical.value = fn.bool(True)
    return identical.value


@routine
def _break_tie(
    fn: Function,
    task: Task,
    entry_array: Ptr,
    spare: Ptr,
    count: Int,
    order: RowOrder,
    number: Int,
    depth: Int,
) -> None:
    """The rows agree in the parts before `number`, and in `depth` characters of that one."""
    fn.ret_if(number == order.part_count)
    entries, part = StructArray(SortEntry, entry_array, count), order.parts[number]
    with fn.when(part.kind < Part.TEXT):
        with each_entry(fn, task, count) as index:
            entries[index].word = part.word(fn, _row(entries, index, count))
        _sort(fn, task, entry_array, spare, count, order, number + 1, 0)
        fn.ret()
    with fn.when(_are_identical(fn, task, entries, count, part)):
        _break_tie(fn, task, entry_array, spare, count, order, number + 1, 0)
        fn.ret()
    with fn.when((part.kind == Part.TEXT) & (depth < _DEEPEST_CHARACTER) & (count > _FEW_STRINGS)):
        seen, longest = fn.counter(), fn.counter()
        head, tail, word = fn.counter(-1), fn.counter(), fn.counter()
        with each_entry(fn, task, count) as index:
            view = part.view(fn, _row(entries, index, count))
            with fn.when((view.head != head.value) | (view.tail != tail.value)):
                weights, bits = _weights(fn, view, depth)
                head.value, tail.value, word.value = view.head, view.tail, weights ^ part.flip
                seen.value |= bits
                longest.value = longest.value.max(view.length)
            entries[index].word = word.value
        with fn.when((seen.value & HIGH_BITS) == 0):
            goes_on = longest.value > depth + 8
            place = number + (~goes_on).unsigned(), goes_on.select(depth + 8, 0)
            _sort(fn, task, entry_array, spare, count, order, *place)
            fn.ret()
    _merge_sort(fn, task, entry_array, spare, count, order, number)


@routine
def _sort(
    fn: Function,
    task: Task,
    entry_array: Ptr,
    spare: Ptr,
    count: Int,
    order: RowOrder,
    number: Int,
    depth: Int,
) -> None:
    """By the entries' words, and then from that part and character of the key."""
    sort_by_words(fn, task, entry_array, spare, count)
    fn.ret_if(number == order.part_count)
    entries, start = StructArray(SortEntry, entry_array, count), fn.counter()
    with each_entry(fn, task, count) as index:
        end, last = index + 1, count - 1
        ahead, beside = (entries[(index + _PREFETCH_DISTANCE + n).min(last)] for n in (0, 1))
        for entry in (ahead, beside):
            (ahead.word == beside.word).select(entry.row, entry.ptr).prefetch()
        with fn.when((end == count) | (entries[end.min(last)].word != entries[index].word)):
            with fn.when(end - start.value > 1):
                ties = entries[start.value].ptr
                _break_tie(fn, task, ties, spare, end - start.value, order, number, depth)
                poll(fn, task)
            start.value = end


@routine
def sort(fn: Function, task: Task, sorter: Sorter, row_size: Int, order: RowOrder) -> Int:
    """Fill `entries` with all the rows, in order. Gives 0 if stopped."""
    release(fn, task.query, sorter.entry_array)
    sorter.entry_array = None
    count = sorter.count = close_page(fn, sorter.rows).quotient(row_size)
    sorter.entry_array = allocate_or_return(fn, task, count * SortEntry.SIZE)
    entries, index = sorter.entries, fn.counter()
    with each_page(fn, sorter.rows.first) as page:
        poll(fn, task)
        with each_row_of(fn, page, row_size) as row:
            entries[index.value].word = row.load()
            entries[index.value].row = row
            index.value += 1
    spare = allocate_or_return(fn, task, count * SortEntry.SIZE)
    _sort(fn, task, sorter.entry_array, spare, count, order, 0, 0)
    release(fn, task.query, spare)
    poll(fn, task)
    return fn.int(1)
