"""Comparing and hashing values of any type."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cmp_to_key, reduce

from headrace.codegen.values.exact import aligned
from headrace.codegen.values.value import SqlValue, any_null, constant, string_bytes, truth
from headrace.functions.comparison import OPERATORS
from headrace.jit import Array, Bool, Float, Function, Int, Ptr, routine
from headrace.plan.expressions import Comparison
from headrace.runtime import collating
from headrace.storage.views import View
from headrace.storage.words import float_to_word, hash_words, host_float_to_word
from headrace.types import collation
from headrace.types.sqltype import Value

_NULL_WORD = 0x5BD1E9955BD1E995
_SHORT_LIST = 8


def _apply(op: Comparison, left: Int | Float, right: Int | Float | int) -> Bool:
    result: Bool = OPERATORS[op](left, right)
    return result


def _string_order(left: SqlValue, right: SqlValue) -> Int:
    compare = collating.compare_text if left.type.is_text else collating.compare_binary
    return compare(left.fn, *left.view, *right.view)


def test(op: Comparison, left: SqlValue, right: SqlValue) -> Bool:
    """Compares the data, whether or not it lies under a NULL."""
    if left.type.is_string:
        if op not in (Comparison.EQ, Comparison.NE):
            return _apply(op, _string_order(left, right), 0)
        equal = collating.equal_strings(left.view, right.view, left.type.is_text)
        return equal if op is Comparison.EQ else ~equal
    if left.type.is_float:
        return _apply(op, left.real, right.real)
    first, second = (side.number for side in aligned(left, right))
    bits = max(first.bits, second.bits, 64)
    return _apply(op, first.signed(bits), second.signed(bits))


def same(left: SqlValue, right: SqlValue) -> Bool:
    """Equality under which NULL equals NULL."""
    equal = test(Comparison.EQ, left, right)
    either = any_null(left.null, right.null)
    return equal if either is None else either.select(left.is_null() & right.is_null(), equal)


def compare(op: Comparison, left: SqlValue, right: SqlValue) -> SqlValue:
    if op is Comparison.IS:
        return truth(same(left, right))
    return truth(test(op, left, right), any_null(left.null, right.null))


def order(left: SqlValue, right: SqlValue) -> Int:
    """-1, 0 or 1, with NULL first."""
    if left.type.is_string:
        sign = _string_order(left, right)
    else:
        greater, less = (test(op, left, right) for op in (Comparison.GT, Comparison.LT))
        sign = greater.unsigned() - less.unsigned()
    either = any_null(left.null, right.null)
    if either is None:
        return sign
    return either.select(right.is_null().unsigned() - left.is_null().unsigned(), sign)


def word_of(value: SqlValue) -> Int:
    """The same for equal values of one scale, however wide. For a number, as segments have it."""
    if value.type.is_string:
        return collating.string_word(value.view, value.type.is_text)
    return float_to_word(value.real) if value.type.is_float else value.number.signed()


def hash_values(values: Sequence[SqlValue]) -> Int:
    words = [
        word_of(value) if value.null is None else (~value.null).select(word_of(value), _NULL_WORD)
        for value in values
    ]
    return hash_words(*words)


def _search(fn: Function, count: Int, order_at: Callable[[Int], Int]) -> Int:
    low, high = fn.counter(), fn.counter(count)
    with fn.loop() as loop:
        loop.leave_if(low.value == high.value)
        middle = (low.value + high.value) >> 1
        sign = order_at(middle)
        fn.ret_if(sign == 0, 1)
        high.value = (sign < 0).select(middle, high.value)
        low.value = (sign < 0).select(low.value, middle + 1)
    return fn.int(0)


@routine
def _search_words(fn: Function, word: Int, sorted_array: Ptr, count: Int) -> Int:
    words = Array(sorted_array, count)
    return _search(
        fn, count, lambda at: (word > words[at]).unsigned() - (word < words[at]).unsigned()
    )


@routine
def _search_text(
    fn: Function, head: Int, tail: Int, offset_array: Ptr, count: Int, text: Ptr
) -> Int:
    offsets = Array(offset_array, count + 1)

    def order_at(at: Int) -> Int:
        start = text.spanning(offsets[count]) + offsets[at]
        candidate = View.of(fn, start, offsets[at + 1] - offsets[at])
        return collating.compare_text(fn, head, tail, *candidate)

    return _search(fn, count, order_at)


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}q", *words)


def is_among(value: SqlValue, choices: Sequence[Value]) -> Bool:
    """A short list is compared in turn, and a long one searched."""
    fn, type, shape = value.fn, value.type, value.shape
    if len(choices) > _SHORT_LIST and type.is_text:
        texts = sorted(map(str, choices), key=cmp_to_key(collation.compare))
        offsets = [0]
        for text in texts:
            offsets.append(offsets[-1] + len(string_bytes(text)))
        data = fn.data(string_bytes("".join(texts)))
        return _search_text(fn, *value.view, fn.data(_pack(offsets)), len(texts), data) != 0
    if len(choices) > _SHORT_LIST and not type.is_binary and shape.bits == 64:
        numbers = [choice for choice in choices if isinstance(choice, int | float)]
        if type.is_float:
            words = sorted(map(host_float_to_word, numbers))
        else:
            words = sorted(int(number) for number in numbers if shape.low <= number <= shape.high)
        return _search_words(fn, word_of(value), fn.data(_pack(words)), len(words)) != 0
    tests = (test(Comparison.EQ, value, constant(fn, choice, type)) for choice in choices)
    return reduce(Int.__or__, tests, fn.bool(False))


def row_order(
    fn: Function, left: Sequence[SqlValue], right: Sequence[SqlValue], descending: Sequence[bool]
) -> Int:
    """-1, 0 or 1, by the first pair of values that differ."""
    sign = fn.counter()
    with fn.block() as block:
        for first, second, is_reversed in zip(left, right, descending, strict=True):
            sign.value = order(second, first) if is_reversed else order(first, second)
            block.leave_if(sign.value != 0)
    return sign.value
