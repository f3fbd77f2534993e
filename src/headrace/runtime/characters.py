"""Reading UTF-8 in generated code, and the collation's weights for what is read."""

from __future__ import annotations

import ctypes
import unicodedata
from array import array
from functools import cache
from pathlib import Path

from headrace.jit import Array, Bool, Function, Int, Ptr, Variable
from headrace.jit.cache import cached
from headrace.types import collation

SPACE = ord(" ")
EACH_BYTE = 0x0101010101010101
HIGH_BITS = 0x80 * EACH_BYTE
CASE_BITS = 0x20 * EACH_BYTE


@cache
def _weights() -> ctypes.Array[ctypes.c_char]:
    """The primary weight and the folded form of each character, side by side."""

    def make() -> bytes:
        weights = array("H")
        for code in range(collation.TABLE_SIZE):
            is_surrogate = 0xD800 <= code < 0xE000
            weights.extend(
                (0, 0) if is_surrogate else (collation.primary(code), collation.fold(code))
            )
        return weights.tobytes()

    key = unicodedata.unidata_version + Path(collation.__file__).read_text(encoding="utf-8")
    return ctypes.create_string_buffer(cached("collation", key, make))


def _weight(code: Int, which: int) -> Int:
    start = code.fn.outside_data("headrace.weights", lambda: ctypes.addressof(_weights()))
    table = Array(start, 2 * collation.TABLE_SIZE, 16)
    listed = table[(code & (collation.TABLE_SIZE - 1)) * 2 + which].unsigned()
    return (code < collation.TABLE_SIZE).select(listed, code)


def primary(code: Int) -> Int:
    return _weight(code, 0)


def fold(code: Int) -> Int:
    return _weight(code, 1)


def byte_at(data: Ptr, position: Int | int) -> Int:
    return (data + position).load(8).unsigned()


def continues_character(byte: Int) -> Bool:
    return (byte & 0xC0) == 0x80


def lower_ascii(byte: Int) -> Int:
    return byte + ((byte - ord("A")).below(26).unsigned() << 5)


def read_character(fn: Function, data: Ptr, length: Int, position: Variable[Int]) -> Int:
    """The code point at `position`, which moves past it. Bad UTF-8 is never read past its end."""
    code = fn.counter(byte_at(data, position.value))
    position.value += 1
    with fn.when(code.value >= 0x80, unlikely=True):
        lead_bits = (~(code.value << 56)).leading_zeros()
        code.value &= fn.int(0x7F) >> lead_bits
        with fn.loop() as loop:
            loop.leave_if(position.value == length)
            byte = byte_at(data, position.value)
            loop.leave_if(~continues_character(byte))
            code.value = ((code.value << 6) | (byte & 0x3F)) & 0x1FFFFF
            position.value += 1
    return code.value


def read_padded(fn: Function, data: Ptr, length: Int, position: Variable[Int]) -> Int:
    """Like `read_character`, but a space once the string has ended."""
    code = fn.counter(SPACE)
    with fn.when(position.value < length):
        code.value = read_character(fn, data, length, position)
    return code.value


def trimmed_length(fn: Function, data: Ptr, length: Int, padding: int = SPACE) -> Int:
    end = fn.counter(length)
    with fn.loop() as loop:
        loop.leave_if(end.value == 0)
        loop.leave_if(byte_at(data, end.value - 1) != padding)
        end.value -= 1
    return end.value
