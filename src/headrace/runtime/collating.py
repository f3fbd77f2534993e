"""Comparing, hashing and ordering strings under the collation, with fast paths for ASCII.

Equal strings have equally many bytes once trailing spaces are cut, and are both ASCII or neither.
"""

from __future__ import annotations

from collections.abc import Callable

from headrace.jit import Bool, Function, Int, Ptr, routine
from headrace.runtime.characters import (
    CASE_BITS,
    HIGH_BITS,
    byte_at,
    continues_character,
    fold,
    primary,
    read_character,
    read_padded,
    trimmed_length,
)
from headrace.storage.views import INLINE_BYTES, View
from headrace.storage.words import mix

_PREFIX_CASE_BITS = CASE_BITS & ~0xFFFFFFFF
_PREFIX_HIGH_BITS = HIGH_BITS & ~0xFFFFFFFF
_SPREAD = 0xC2B2AE3D27D4EB4F


def _sign(difference: Int) -> Int:
    return (difference > 0).unsigned() - (difference < 0).unsigned()


def _shared_prefix(fn: Function, left: Ptr, right: Ptr, length: Int) -> Int:
    """How many leading bytes are the same."""
    position = fn.counter()
    with fn.block() as search:
        with fn.loop() as words:
            words.leave_if(position.value + 8 > length)
            difference = (left + position.value).load() ^ (right + position.value).load()
            with fn.when(difference != 0):
                position.value += difference.trailing_zeros() >> 3
                search.leave()
            position.value += 8
        with fn.loop() as rest:
            rest.leave_if(position.value == length)
            rest.leave_if(byte_at(left, position.value) != byte_at(right, position.value))
            position.value += 1
    return position.value


@routine
def compare_text(fn: Function, head: Int, tail: Int, other_head: Int, other_tail: Int) -> Int:
    """-1, 0 or 1."""
    left, right = View(head, tail), View(other_head, other_tail)
    left_data, right_data = left.data(), right.data()
    start = fn.counter(_shared_prefix(fn, left_data, right_data, left.length.min(right.length)))
    with fn.loop() as back:
        back.leave_if((start.value == 0) | (start.value == left.length))
        back.leave_if(~continues_character(byte_at(left_data, start.value)))
        start.value -= 1
    left_at, right_at = fn.counter(start.value), fn.counter(start.value)
    accents = fn.counter()
    with fn.loop() as loop:
        loop.leave_if((left_at.value >= left.length) & (right_at.value >= right.length))
        first = read_padded(fn, left_data, left.length, left_at)
        second = read_padded(fn, right_data, right.length, right_at)
        loop.repeat_if(first == second)
        difference = primary(first) - primary(second)
        fn.ret_if(difference != 0, _sign(difference))
        accents.value = (accents.value == 0).select(fold(first) - fold(second), accents.value)
    return _sign(accents.value)


@routine
def compare_binary(fn: Function, head: Int, tail: Int, other_head: Int, other_tail: Int) -> Int:
    left, right = View(head, tail), View(other_head, other_tail)
    left_data, right_data = left.data(), right.data()
    left_length = trimmed_length(fn, left_data, left.length, 0)
    right_length = trimmed_length(fn, right_data, right.length, 0)
    shorter = left_length.min(right_length)
    position = _shared_prefix(fn, left_data, right_data, shorter)
    fn.ret_if(position == shorter, _sign(left_length - right_length))
    return _sign(byte_at(left_data, position) - byte_at(right_data, position))


@routine
def _equal_text(fn: Function, head: Int, tail: Int, other_head: Int, other_tail: Int) -> Int:
    with fn.when(((head | other_head) & _PREFIX_HIGH_BITS) == 0):
        fn.ret_if(((head | _PREFIX_CASE_BITS) ^ (other_head | _PREFIX_CASE_BITS)) >> 32 != 0, 0)
    return (compare_text(fn, head, tail, other_head, other_tail) == 0).unsigned()


def equal_strings(left: View, right: View, is_text: bool) -> Bool:
    fn = left.head.fn
    equal = fn.variable((left.head == right.head) & (left.tail == right.tail))
    with fn.when(~equal.value):
        if is_text:
            equal.value = _equal_text(fn, *left, *right) != 0
        else:
            equal.value = compare_binary(fn, *left, *right) == 0
    return equal.value


def _is_short_ascii(view: View) -> Bool:
    return view.is_inline() & (((view.head | view.tail) & HIGH_BITS) == 0)


def _short_ascii_word(view: View) -> Int:
    """Setting the case bit of every byte also makes a trailing space look like the padding."""
    return ((view.head | CASE_BITS) >> 32) + (view.tail | CASE_BITS) * _SPREAD


def _each_word(fn: Function, data: Ptr, length: Int, body: Callable[[Int], None]) -> None:
    """Of at least eight bytes. The last word overlaps the one before."""
    with fn.range(0, length, 8) as position:
        body((data + position.min(length - 8)).load())


@routine
def _text_word(fn: Function, head: Int, tail: Int) -> Int:
    data = View(head, tail).data()
    length = trimmed_length(fn, data, View(head, tail).length)
    word = fn.counter(length)
    with fn.when(length <= INLINE_BYTES):
        short = View.of(fn, data, length)
        fn.ret_if(_is_short_ascii(short), _short_ascii_word(short))
    with fn.otherwise():
        seen = fn.counter()

        def add(bytes: Int) -> None:
            seen.value |= bytes
            word.value = mix(word.value ^ (bytes | CASE_BITS))

        _each_word(fn, data, length, add)
        fn.ret_if((seen.value & HIGH_BITS) == 0, word.value)
    word.value = length
    position = fn.counter()
    with fn.loop() as loop:
        loop.leave_if(position.value >= length)
        word.value = mix(word.value ^ fold(read_character(fn, data, length, position)))
    return word.value


@routine
def _binary_word(fn: Function, head: Int, tail: Int) -> Int:
    data = View(head, tail).data()
    length = trimmed_length(fn, data, View(head, tail).length, 0)
    with fn.when(length <= INLINE_BYTES):
        short = View.of(fn, data, length)
        fn.ret(mix(short.head) ^ short.tail)
    word = fn.counter(length)

    def add(bytes: Int) -> None:
        word.value = mix(word.value ^ bytes)

    _each_word(fn, data, length, add)
    return word.value


def string_word(view: View, is_text: bool) -> Int:
    """A word that is the same for equal strings, and seldom for others."""
    fn = view.head.fn
    if not is_text:
        return _binary_word(fn, *view)
    word = fn.counter(_short_ascii_word(view))
    with fn.when(~_is_short_ascii(view)):
        word.value = _text_word(fn, *view)
    return word.value


@routine
def text_sort_prefix(fn: Function, head: Int, tail: Int) -> Int:
    """A byte for each of the first eight primary weights, until one does not fit a byte."""
    view = View(head, tail)
    data, position, prefix = view.data(), fn.counter(), fn.counter()
    with fn.range(0, 64, 8) as used:
        weight = primary(read_padded(fn, data, view.length, position))
        fn.ret_if(weight >= 0xFF, prefix.value | (fn.int(-1) >> used))
        prefix.value |= weight << (56 - used)
    return prefix.value


@routine
def binary_sort_prefix(fn: Function, head: Int, tail: Int) -> Int:
    view = View(head, tail)
    first = (view.head >> 32) | (view.tail << 32)
    fn.ret_if(view.is_inline(), first.byte_swapped())
    return view.data().load().byte_swapped()
