"""Finding one string in another, whatever their case. A match has as many bytes as is sought."""

from __future__ import annotations

from headrace.codegen.values.text import count_characters, give, scratch, skip_characters
from headrace.jit import Bool, Function, Int, Ptr, routine
from headrace.runtime.characters import byte_at, fold, lower_ascii, read_character
from headrace.runtime.memory import Buffer
from headrace.runtime.records import Task
from headrace.storage.views import View

_LANES = 16
_LONGEST_REPLACED = 1 << 20


def _literal_is_at(fn: Function, data: Ptr, position: Int, literal: Ptr, width: Int) -> Bool:
    matches = fn.variable(fn.bool(False))
    with fn.block() as check:
        with fn.range(0, width) as index:
            found, wanted = byte_at(data, position + index), byte_at(literal, index)
            check.leave_if(lower_ascii(found) != lower_ascii(wanted))
        matches.value = fn.bool(True)
    return matches.value


@routine
def find_ascii(fn: Function, text: Ptr, length: Int, start: Int, sought: Ptr, width: Int) -> Int:
    """The end of the first place from `start` on that holds an ASCII literal, or -1.

    SIMD finds the places where both its first and last byte could fit.
    """
    data, literal = text.spanning(length), sought.spanning(width)
    places = length - width + 1

    def finish_if_at(position: Int) -> None:
        fn.ret_if(_literal_is_at(fn, data, position, literal, width), position + width)

    with fn.when(places < _LANES):
        with fn.range(start, places) as position:
            finish_if_at(position)
        fn.ret(-1)
    first, last = (((literal + at).load(8) | 0x20).splat(_LANES) for at in (fn.int(0), width - 1))
    with fn.range(start, places, _LANES) as position:
        block = position.min(places - _LANES)  # The last block overlaps the one before.
        starts = ((data + block).load(8, _LANES) | 0x20) == first
        ends = ((data + (block + width - 1)).load(8, _LANES) | 0x20) == last
        candidates = fn.counter((starts & ends).packed().unsigned() >> (position - block))
        with fn.loop() as each:
            each.leave_if(candidates.value == 0)
            finish_if_at(position + candidates.value.trailing_zeros())
            candidates.value &= candidates.value - 1
    return fn.int(-1)


@routine
def _find(fn: Function, text: Ptr, length: Int, start: Int, sought: Ptr, width: Int) -> Int:
    """As `find_ascii`, for any text that is not empty."""
    data, literal, seen = text.spanning(length), sought.spanning(width), fn.counter()
    with fn.range(0, width) as position:
        seen.value |= (literal + position).load(8).unsigned()
    with fn.when(seen.value < 0x80):
        fn.ret(find_ascii(fn, data, length, start, literal, width))
    place = fn.counter(start)
    with fn.loop() as places:
        places.leave_if(place.value + width > length)
        in_text, in_literal = fn.counter(place.value), fn.counter()
        with fn.loop() as characters:
            fn.ret_if(in_literal.value == width, in_text.value)
            characters.leave_if(in_text.value == length)
            found = read_character(fn, data, length, in_text)
            characters.leave_if(fold(found) != fold(read_character(fn, literal, width, in_literal)))
        read_character(fn, data, length, place)
    return fn.int(-1)


@routine
def position_of(
    fn: Function, sought_head: Int, sought_tail: Int, head: Int, tail: Int, skipped: Int
) -> Int:
    """In characters, from 1; 0 if it is not there."""
    sought, view = View(sought_head, sought_tail), View(head, tail)
    fn.ret_if(sought.length == 0)
    data, start = view.data(), fn.counter()
    with fn.when(skipped > 0):
        start.value = skip_characters(fn, data, view.length, 0, skipped)
    end = _find(fn, data, view.length, start.value, sought.data(), sought.length)
    fn.ret_if(end < 0)
    return count_characters(fn, data, end - sought.length) + 1


@routine
def replace_all(fn: Function, out: Ptr, task: Task, buffer: Buffer, view_array: Ptr) -> Int:
    """Of three views: the text, the old and the new. Gives 2 if that is long, 0 with no memory."""
    view, old, new = (View.load(view_array.spanning(48) + offset) for offset in (0, 16, 32))
    data, old_data, new_data = view.data(), old.data(), new.data()
    most_matches = view.length.quotient(old.length.max(1))
    most_bytes = view.length + most_matches * (new.length - old.length).max(0)
    give(fn, out, data, fn.int(0))
    fn.ret_if(most_bytes > _LONGEST_REPLACED, 2)
    text, read, written = scratch(fn, task, buffer, most_bytes), fn.counter(), fn.counter()

    def append(source: Ptr, size: Int) -> None:
        (text + written.value).copy_from(source, size)
        written.value += size

    with fn.when(old.length > 0), fn.loop() as matches:
        end = _find(fn, data, view.length, read.value, old_data, old.length)
        matches.leave_if(end < 0)
        append(data + read.value, end - old.length - read.value)
        append(new_data, new.length)
        read.value = end
    append(data + read.value, view.length - read.value)
    give(fn, out, text, written.value)
    return fn.int(1)
