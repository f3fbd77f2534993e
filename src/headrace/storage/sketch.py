"""HyperLogLog sketches, which estimate a column's distinct values to within a few percent."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable

from headrace.jit import Array, Function, Int, Ptr, routine
from headrace.storage.chunk import NARROW_WIDTHS, WIDE, Chunk, ChunkRecord
from headrace.storage.views import View
from headrace.storage.words import hash_words, mix

_INDEX_BITS = 11
_REGISTERS = 1 << _INDEX_BITS


def _string_word(fn: Function, data: Ptr, length: Int) -> Int:
    word = fn.counter()
    with fn.when(length >= 8):
        word.value = mix((data + (length - 8)).load()) + length
        with fn.range(0, length - 8, 8) as position:
            word.value = mix(word.value ^ (data + position).load())
    with fn.otherwise():
        view = View.of(fn, data, length)
        word.value = mix(view.head) ^ view.tail
    return word.value


@routine
def _add_chunk(fn: Function, chunk: ChunkRecord, sketch: Ptr) -> None:
    registers = Array(sketch, _REGISTERS, 8)
    rows, base = chunk.rows, chunk.base

    def add(word: Int) -> None:
        digest = hash_words(word)
        index = digest >> (64 - _INDEX_BITS)
        rank = ((digest << _INDEX_BITS) | 1).leading_zeros() + 1
        with fn.when(rank > registers[index].unsigned()):
            registers[index] = rank

    with fn.when(~chunk.offset_array.is_null()):
        with fn.range(0, chunk.dictionary.is_null().select(rows, chunk.dictionary_size)) as index:
            add(_string_word(fn, *chunk.string(fn, index)))
        fn.ret()
    with fn.when(chunk.width == 0):
        add(base)
    with fn.when(chunk.width == WIDE), fn.range(0, rows) as row:
        add(Array(chunk.values, rows * 2)[row * 2])
    for width in NARROW_WIDTHS:
        with fn.when(chunk.width == width):
            values = chunk.narrow(width)
            with fn.range(0, rows) as row:
                add(base + values[row].unsigned())


@routine
def _merge(fn: Function, target: Ptr, source: Ptr) -> None:
    merged, added = Array(target, _REGISTERS, 8), Array(source, _REGISTERS, 8)
    with fn.range(0, _REGISTERS) as index:
        merged[index] = merged[index].max(added[index])


class Sketch:
    def __init__(self, content: bytes = b"") -> None:
        self._registers = ctypes.create_string_buffer(content, _REGISTERS)
        self._address = ctypes.addressof(self._registers)

    @staticmethod
    def of(chunk: Chunk) -> Sketch:
        sketch = Sketch()
        _add_chunk.run(chunk.address, sketch._address)
        return sketch

    @staticmethod
    def union(sketches: Iterable[Sketch]) -> Sketch:
        merged = Sketch()
        for sketch in sketches:
            _merge.run_briefly(merged._address, sketch._address)
        return merged

    def __bytes__(self) -> bytes:
        return self._registers.raw

    def estimate(self) -> float:
        registers = self._registers.raw
        harmonic = sum(registers.count(rank) / 2**rank for rank in set(registers))
        estimate: float = 0.7213 * _REGISTERS**2 / harmonic
        empty = registers.count(0)
        if empty and estimate < 2.5 * _REGISTERS:
            return _REGISTERS * math.log(_REGISTERS / empty)  # Linear counting is better here.
        return estimate
