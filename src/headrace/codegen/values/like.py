"""LIKE and PATINDEX."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from enum import IntEnum

from headrace.codegen.values.searching import find_ascii
from headrace.codegen.values.text import count_characters, scratch
from headrace.functions import CharacterClass, LikeToken, Wildcard
from headrace.functions.patterns import MAX_PATTERN_LENGTH
from headrace.jit import Array, Bool, Function, Int, Ptr, routine
from headrace.runtime.characters import (
    byte_at,
    fold,
    lower_ascii,
    primary,
    read_character,
    trimmed_length,
)
from headrace.runtime.memory import Buffer
from headrace.runtime.records import Task
from headrace.storage.views import View
from headrace.types import collation

# In a general pattern, a word is a folded code point or one of these.
_ANY = -1
_ONE = -2
_CLASS = -3  # Followed by whether it is negated, a count, and that many ranges of ranks.
_END = -4


class Verdict(IntEnum):
    MATCH = 1
    MISMATCH = 2
    UNDECIDED = 3


@routine
def _least_end(fn: Function, text: Ptr, length: Int) -> Int:
    return trimmed_length(fn, text.spanning(length), length)


def _match_literals(view: View, tokens: Sequence[LikeToken], ignores_padding: bool) -> Bool:
    """For ASCII literals and `%` alone, bytes can be searched with no regard to characters."""
    fn = view.head.fn
    data, length = view.data(), view.length
    matches = fn.variable(fn.bool(False))
    with fn.block() as match:
        position = fn.int(0)
        ends_open = bool(tokens) and tokens[-1] is Wildcard.ANY
        least_end = _least_end(fn, data, length) if ignores_padding and not ends_open else length
        for index, token in enumerate(tokens):
            if not isinstance(token, str):
                continue
            end = length.min(len(token)) if index == 0 else length
            if index == len(tokens) - 1:
                position = position.max(least_end - len(token))
            position = find_ascii(fn, data, end, position, fn.data(token.encode()), len(token))
            match.leave_if(position < 0)
        matches.value = fn.bool(True) if ends_open else position >= least_end
    return matches.value


def _rank(primary_weight: Int, folded: Int) -> Int:
    return (primary_weight << 21) | folded


def _encode(tokens: Sequence[LikeToken]) -> bytes:
    words: list[int] = []
    for token in tokens:
        if isinstance(token, str):
            words += map(ord, token)
        elif isinstance(token, CharacterClass):
            codes = [ord(end) for ends in token.ranges for end in ends]
            ranks = [collation.primary(code) << 21 | collation.fold(code) for code in codes]
            words += [_CLASS, token.negated, len(token.ranges), *ranks]
        else:
            words.append(_ANY if token is Wildcard.ANY else _ONE)
    return struct.pack(f"<{len(words) + 1}q", *words, _END)


@routine
def _match(fn: Function, text: Ptr, length: Int, least_end: Int, encoded: Ptr, words: Int) -> Int:
    """Gives 0, or one more than the bytes that a leading `%` takes.

    On a mismatch, the last `%` takes one more character; earlier ones never need to.
    """
    data, pattern = text.spanning(length), Array(encoded, words)
    position, step = fn.counter(), fn.counter()
    retry_position, retry_step, skipped = fn.counter(), fn.counter(-1), fn.counter()
    with fn.loop() as loop:
        token = pattern[step.value]
        step.value += 1
        with fn.when(token == _ANY):
            fn.ret_if(pattern[step.value] == _END, skipped.value + 1)
            retry_position.value, retry_step.value = position.value, step.value
            loop.repeat()
        with fn.when(token == _END):
            fn.ret_if(position.value >= least_end, skipped.value + 1)
        with fn.when((token != _END) & (position.value < length)):
            code = read_character(fn, data, length, position)
            loop.repeat_if((token == _ONE) | (token == fold(code)))
            with fn.when(token == _CLASS):
                rank, inside = _rank(primary(code), fold(code)), fn.variable(fn.bool(False))
                is_negated, ranges = pattern[step.value] != 0, step.value + 2
                step.value = ranges + pattern[step.value + 1] * 2
                with fn.range(ranges, step.value, 2) as at:
                    inside.value |= (pattern[at] <= rank) & (rank <= pattern[at + 1])
                loop.repeat_if(inside.value ^ is_negated)
        loop.leave_if((retry_step.value < 0) | (retry_position.value >= length))
        read_character(fn, data, length, retry_position)
        wanted = pattern[retry_step.value]
        with fn.when(wanted.below(0x80)), fn.loop() as search:
            fn.ret_if(retry_position.value == length)
            search.leave_if(lower_ascii(byte_at(data, retry_position.value)) == wanted)
            retry_position.value += 1
        position.value, step.value = retry_position.value, retry_step.value
        skipped.value = ((step.value == 1) & (pattern[0] == _ANY)).select(
            position.value, skipped.value
        )
    return fn.int(0)


def _first_match(view: View, tokens: Sequence[LikeToken], ignores_padding: bool) -> Int:
    """As `_match`, which few strings reach: most lack one of the pattern's literals."""
    fn = view.head.fn
    data, pattern, start = view.data(), _encode(tokens), fn.counter()
    with fn.block() as search:
        position = fn.int(0)
        for token in tokens[tokens.index(Wildcard.ANY) :] if Wildcard.ANY in tokens else ():
            if isinstance(token, str) and token.isascii() and len(token) > 1:
                literal = fn.data(token.encode())
                position = find_ascii(fn, data, view.length, position, literal, len(token))
                search.leave_if(position < 0)
        least_end = _least_end(fn, data, view.length) if ignores_padding else view.length
        start.value = _match(fn, data, view.length, least_end, fn.data(pattern), len(pattern) // 8)
    return start.value


def match_position(view: View, tokens: Sequence[LikeToken], ignores_padding: bool) -> Int:
    start = _first_match(view, tokens, ignores_padding)
    return count_characters(view.head.fn, view.data(), start - 1) + (start != 0).unsigned()


def matches(view: View, tokens: Sequence[LikeToken], ignores_padding: bool) -> Bool:
    if all(
        token is Wildcard.ANY or (isinstance(token, str) and token.isascii()) for token in tokens
    ):
        return _match_literals(view, tokens, ignores_padding)
    return _first_match(view, tokens, ignores_padding) != 0


@routine
def match_written(
    fn: Function,
    task: Task,
    buffer: Buffer,
    head: Int,
    tail: Int,
    pattern_head: Int,
    pattern_tail: Int,
    ignores_padding: Int,
) -> Int:
    """For a pattern that is not constant: a `Verdict`, or 0 if there was no memory."""
    view, written = View(head, tail), View(pattern_head, pattern_tail)
    fn.ret_if(written.length > MAX_PATTERN_LENGTH, Verdict.UNDECIDED)
    words = Array(scratch(fn, task, buffer, (written.length + 1) * 8), written.length + 1)
    data, characters, position, count = view.data(), written.data(), fn.counter(), fn.counter()
    with fn.loop() as each:
        each.leave_if(position.value == written.length)
        code = read_character(fn, characters, written.length, position)
        fn.ret_if(code == ord("["), Verdict.UNDECIDED)
        literal_or_one = (code != ord("_")).select(fold(code), _ONE)
        words[count.value] = (code != ord("%")).select(literal_or_one, _ANY)
        count.value += 1
    words[count.value] = _END
    least_end = (ignores_padding != 0).select(_least_end(fn, data, view.length), view.length)
    start = _match(fn, data, view.length, least_end, words.start, count.value + 1)
    return (start != 0).select(fn.int(Verdict.MATCH), Verdict.MISMATCH)
