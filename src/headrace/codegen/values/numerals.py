"""Exact numbers that fit a word, to and from their plainest spelling."""

from __future__ import annotations

from headrace.codegen.values.text import give, scratch
from headrace.jit import Function, Int, Ptr, routine
from headrace.runtime.characters import byte_at
from headrace.runtime.memory import Buffer
from headrace.runtime.records import Task
from headrace.storage.views import View
from headrace.storage.words import WORD_MIN
from headrace.types.sqltype import MAX_PRECISION

_MOST_DIGITS = 18
_LONGEST = MAX_PRECISION + len("-0.")


@routine
def write_number(
    fn: Function, out: Ptr, task: Task, buffer: Buffer, number: Int, places: Int
) -> Int:
    """In `buffer`. Gives 0 if there was no memory for it."""
    text = scratch(fn, task, buffer, fn.int(_LONGEST))
    position, left, written = fn.counter(_LONGEST), fn.counter(number), fn.counter()

    def prepend(byte: Int) -> None:
        position.value -= 1
        (text + position.value).store(byte.unsigned(8))

    with fn.loop() as digits:
        prepend(abs(left.value.remainder(10)) + ord("0"))
        left.value = left.value.quotient(10)
        written.value += 1
        digits.leave_if((left.value == 0) & (written.value > places))
        with fn.when(written.value == places):
            prepend(fn.int(ord(".")))
    with fn.when(number < 0):
        prepend(fn.int(ord("-")))
    give(fn, out, text + position.value, _LONGEST - position.value)
    return fn.int(1)


@routine
def read_number(fn: Function, head: Int, tail: Int, places: Int) -> Int:
    """Of digits, perhaps after a minus, with at most `places` after a point. Else WORD_MIN.

    If `places` is negative, there may be no point.
    """
    view = View(head, tail)
    data, number, point = view.data(), fn.counter(), fn.counter(-1)
    fn.ret_if((view.length == 0) | (view.length + places.max(0) > _MOST_DIGITS), WORD_MIN)
    is_negative = (byte_at(data, 0) == ord("-")) & (view.length > 1)
    with fn.range(is_negative.unsigned(), view.length) as position:
        byte = byte_at(data, position)
        with fn.when((byte - ord("0")).below(10)):
            number.value = number.value * 10 + byte - ord("0")
        with fn.otherwise():
            is_point = (byte == ord(".")) & (point.value < 0) & (position + 1 < view.length)
            fn.ret_if(~is_point | (view.length - position - 1 > places), WORD_MIN)
            point.value = position
    with fn.range((point.value >= 0).select(view.length - point.value - 1, 0), places):
        number.value *= 10
    return is_negative.select(-number.value, number.value)
