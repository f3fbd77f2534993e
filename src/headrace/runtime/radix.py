"""A stable radix sort of entries by their words, from the highest bits that differ."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.jit import Array, Function, Int, Number, Pointer, Ptr, Struct, StructArray, routine
from headrace.runtime.records import Task
from headrace.runtime.scheduler import poll

_FEW_ENTRIES = 24  # These are sorted by insertion.
_MOST_DIGIT_BITS = 11
_ENTRIES_BETWEEN_POLLS = 1 << 14


class SortEntry(Struct):
    word = Number()  # Orders as unsigned.
    row = Pointer()

    def assign(self, source: SortEntry) -> None:
        self.memory.copy_from(source.memory, SortEntry.SIZE)


@contextmanager
def each_entry(fn: Function, task: Task, count: Int) -> Iterator[Int]:
    with fn.range(0, count, _ENTRIES_BETWEEN_POLLS) as first:
        poll(fn, task)
        with fn.range(first, (first + _ENTRIES_BETWEEN_POLLS).min(count)) as index:
            yield index


def _insert(fn: Function, task: Task, source_array: Ptr, target_array: Ptr, count: Int) -> None:
    """The arrays may be the same."""
    source, target = (StructArray(SortEntry, each, count) for each in (source_array, target_array))
    with each_entry(fn, task, count) as index:
        word, row, place = source[index].word, source[index].row, fn.counter(index)
        with fn.loop() as loop:
            loop.leave_if(place.value == 0)
            loop.leave_if(target[place.value - 1].word.at_most(word))
            target[place.value].assign(target[place.value - 1])
            place.value -= 1
        target[place.value].word, target[place.value].row = word, row


@routine
def _distribute(
    fn: Function, task: Task, source_array: Ptr, other_array: Ptr, count: Int, moves: Int
) -> None:
    """The sorted entries end in the other array if it `moves` them. Either is overwritten."""
    source, other = (StructArray(SortEntry, each, count) for each in (source_array, other_array))
    low, high, last, descents = fn.counter(-1), fn.counter(), fn.counter(), fn.counter()
    with each_entry(fn, task, count) as index:
        word = source[index].word
        low.value = word.below(low.value).select(word, low.value)
        high.value = high.value.below(word).select(word, high.value)
        descents.value |= word.below(last.value).unsigned()
        last.value = word
    with fn.when(descents.value == 0):
        with fn.when(moves != 0):
            other.start.copy_from(source.start, count * SortEntry.SIZE)
        fn.ret()
    least = low.value
    span_bits = 64 - (high.value - least).leading_zeros()
    digit_bits = (63 - count.leading_zeros()).min(_MOST_DIGIT_BITS).min(span_bits)
    shift, digits = span_bits - digit_bits, 1 << digit_bits
    ends = Array(fn.buffer(8 << _MOST_DIGIT_BITS), digits)
    ends.start.clear(digits * 8)
    with each_entry(fn, task, count) as index:
        ends[(source[index].word - least) >> shift] += 1
    total, largest = fn.counter(), fn.counter()
    with fn.range(0, digits) as digit:
        largest.value = largest.value.max(ends[digit])
        ends[digit], total.value = total.value, total.value + ends[digit]
    with each_entry(fn, task, count) as index:
        digit = (source[index].word - least) >> shift
        other[ends[digit]].assign(source[index])
        ends[digit] += 1

    target = (moves != 0).select(other_array, source_array)
    with fn.when((largest.value <= _FEW_ENTRIES) | (shift == 0)):
        _insert(fn, task, other_array, target, count)
        fn.ret()
    start = fn.counter()
    with fn.range(0, digits) as digit:
        size, offset = ends[digit] - start.value, start.value * SortEntry.SIZE
        start.value = ends[digit]
        with fn.when(size <= _FEW_ENTRIES):
            _insert(fn, task, other_array + offset, target + offset, size)
        with fn.otherwise():
            _distribute(fn, task, other_array + offset, source_array + offset, size, 1 - moves)
            poll(fn, task)


def sort_by_words(fn: Function, task: Task, entry_array: Ptr, spare_array: Ptr, count: Int) -> None:
    """Returns from the function if the task is stopped."""
    with fn.when(count <= _FEW_ENTRIES):
        _insert(fn, task, entry_array, entry_array, count)
    with fn.otherwise():
        _distribute(fn, task, entry_array, spare_array, count, 0)
        poll(fn, task)
