"""Routines that cut and make strings. One that gives a string writes its view to `out`."""

from __future__ import annotations

from headrace.jit import Function, Int, Ptr, routine
from headrace.runtime.characters import (
    HIGH_BITS,
    SPACE,
    byte_at,
    continues_character,
    read_character,
    trimmed_length,
)
from headrace.runtime.memory import Buffer, arena_allocate, reserve
from headrace.runtime.records import Arena, Task
from headrace.storage.views import VIEW_BYTES, View


def give(fn: Function, out: Ptr, start: Ptr, length: Int) -> None:
    View.of(fn, start, length).store(out.spanning(VIEW_BYTES))


def scratch(fn: Function, task: Task, buffer: Buffer, size: Int) -> Ptr:
    memory = reserve(fn, task, buffer, size)
    fn.ret_if(memory.is_null())
    return memory.spanning(size)


@routine
def skip_characters(fn: Function, text: Ptr, length: Int, start: Int, count: Int) -> Int:
    data, position, left = text.spanning(length), fn.counter(start), fn.counter(count)
    with fn.loop() as words:
        words.leave_if((left.value < 8) | (position.value + 8 > length))
        words.leave_if(((data + position.value).load() & HIGH_BITS) != 0)
        position.value += 8
        left.value -= 8
    with fn.loop() as rest:
        rest.leave_if(position.value == length)
        with fn.when(~continues_character(byte_at(data, position.value))):
            rest.leave_if(left.value <= 0)
            left.value -= 1
        position.value += 1
    return position.value


def count_characters(fn: Function, data: Ptr, length: Int) -> Int:
    count = fn.counter()
    with fn.range(0, length) as position:
        count.value += (~continues_character(byte_at(data, position))).unsigned()
    return count.value


@routine
def length_of(fn: Function, head: Int, tail: Int, counts_padding: Int) -> Int:
    view = View(head, tail)
    data = view.data()
    end = (counts_padding != 0).select(view.length, trimmed_length(fn, data, view.length))
    return count_characters(fn, data, end)


@routine
def cut(fn: Function, out: Ptr, head: Int, tail: Int, skipped: Int, taken: Int) -> None:
    view = View(head, tail)
    data = view.data()
    start = skip_characters(fn, data, view.length, 0, skipped)
    end = skip_characters(fn, data, view.length, start, taken)
    give(fn, out, data + start, end - start)


@routine
def cut_end(fn: Function, out: Ptr, head: Int, tail: Int, taken: Int) -> None:
    view = View(head, tail)
    cut(fn, out, head, tail, count_characters(fn, view.data(), view.length) - taken, taken)


@routine
def trim(fn: Function, out: Ptr, head: Int, tail: Int, at_start: Int, at_end: Int) -> None:
    view = View(head, tail)
    data, start = view.data(), fn.counter()
    end = (at_end != 0).select(trimmed_length(fn, data, view.length), view.length)
    with fn.loop() as loop:
        loop.leave_if((at_start == 0) | (start.value == end))
        loop.leave_if(byte_at(data, start.value) != SPACE)
        start.value += 1
    give(fn, out, data + start.value, end - start.value)


# The routines below build their string in `buffer`, and give 0 if there was no memory for it.


@routine
def concatenate(
    fn: Function, out: Ptr, task: Task, buffer: Buffer, head: Int, tail: Int, head2: Int, tail2: Int
) -> Int:
    first, second = View(head, tail), View(head2, tail2)
    length = first.length + second.length
    text = scratch(fn, task, buffer, length)
    text.copy_from(first.data(), first.length)
    (text + first.length).copy_from(second.data(), second.length)
    give(fn, out, text, length)
    return fn.int(1)


@routine
def pad(
    fn: Function, out: Ptr, task: Task, buffer: Buffer, head: Int, tail: Int, width: Int
) -> Int:
    view = View(head, tail)
    data = view.data()
    length = view.length + width - count_characters(fn, data, view.length)
    text = scratch(fn, task, buffer, length)
    text.copy_from(data, view.length)
    with fn.range(view.length, length) as position:
        (text + position).store(fn.int(SPACE, 8))
    give(fn, out, text, length)
    return fn.int(1)


@routine
def flip_case(
    fn: Function, out: Ptr, task: Task, buffer: Buffer, head: Int, tail: Int, first_letter: Int
) -> Int:
    """Changes the ASCII letters from `first_letter` on. Gives 2 if there are other bytes too."""
    view = View(head, tail)
    data, seen = view.data(), fn.counter()
    text = scratch(fn, task, buffer, view.length)
    with fn.range(0, view.length) as position:
        byte = byte_at(data, position)
        seen.value |= byte
        (text + position).store(
            (byte ^ ((byte - first_letter).below(26).unsigned() << 5)).unsigned(8)
        )
    give(fn, out, text, view.length)
    return (seen.value >> 7) + 1


@routine
def reverse(fn: Function, out: Ptr, task: Task, buffer: Buffer, head: Int, tail: Int) -> Int:
    view = View(head, tail)
    data, position = view.data(), fn.counter()
    text = scratch(fn, task, buffer, view.length)
    with fn.loop() as characters:
        start = position.value
        characters.leave_if(start == view.length)
        read_character(fn, data, view.length, position)
        with fn.range(start, position.value) as at:
            (text + (view.length - position.value + at - start)).store((data + at).load(8))
    give(fn, out, text, view.length)
    return fn.int(1)


@routine
def copy_to_arena(fn: Function, task: Task, arena: Arena, head: Int, tail: Int) -> Ptr:
    view = View(head, tail)
    copy = arena_allocate(fn, task, arena, view.length)
    fn.ret_if(copy.is_null())
    copy.spanning(view.length).copy_from(view.data(), view.length)
    return copy
