"""The order of stored rows, as data that one compiled sort or merge can follow for any query."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from enum import IntEnum

from headrace.jit import Bool, Function, Int, Number, Ptr, Struct, StructArray, routine
from headrace.runtime import collating
from headrace.storage.views import VIEW_BYTES, View
from headrace.storage.words import WORD_MIN, float_to_word


class Part(IntEnum):
    """A key is its NULL flag, if it has one, and then a string or the words of a number."""

    FLAG = 0
    INT32 = 1
    INT64 = 2
    LOW_WORD = 3
    FLOAT = 4
    TEXT = 5
    BINARY = 6


_WORD_READERS: dict[Part, tuple[int, Callable[[Ptr], Int]]] = {
    Part.INT32: (4, lambda at: at.load(32).signed() ^ WORD_MIN),
    Part.INT64: (8, lambda at: at.load() ^ WORD_MIN),
    Part.FLAG: (1, lambda at: at.load(8).unsigned()),
    Part.LOW_WORD: (8, lambda at: at.load()),
    Part.FLOAT: (8, lambda at: float_to_word(at.load_float()) ^ WORD_MIN),
}


class KeyPart(Struct):
    kind = Number()
    offset = Number()
    flag_offset = Number()  # Negative if it is never NULL.
    flip = Number()  # All ones if it is descending.

    def is_present(self, fn: Function, row: Ptr) -> Bool:
        flag = (row + self.flag_offset.max(0)).spanning(1).load(8)
        return (self.flag_offset < 0) | (flag != 0)

    def word(self, fn: Function, row: Ptr) -> Int:
        """Of a number: it orders as unsigned."""
        word, kind = fn.counter(), self.kind
        with fn.block() as read:
            for part, (width, reader) in _WORD_READERS.items():
                with fn.when(kind == part):
                    word.value = reader((row + self.offset).spanning(width))
                    read.leave()
        return self.is_present(fn, row).select(word.value, 0) ^ self.flip

    def view(self, fn: Function, row: Ptr) -> View:
        """Of a string: it is empty under NULL."""
        view, is_present = (
            View.load((row + self.offset).spanning(VIEW_BYTES)),
            self.is_present(fn, row),
        )
        return View(is_present.select(view.head, 0), is_present.select(view.tail, 0))


class RowOrder(Struct):
    """Its parts follow it."""

    part_count = Number()

    @staticmethod
    def constant(fn: Function, parts: Sequence[tuple[Part, int, int, int]]) -> RowOrder:
        words = [len(parts), *(word for part in parts for word in part)]
        return RowOrder(fn.data(struct.pack(f"<{len(words)}q", *words)))

    @property
    def parts(self) -> StructArray[KeyPart]:
        return StructArray(KeyPart, self.ptr + RowOrder.SIZE, self.part_count)


@routine
def compare_rows(fn: Function, order: RowOrder, first_part: Int, left: Ptr, right: Ptr) -> Int:
    """Negative, zero or positive."""
    with fn.range(first_part, order.part_count) as number:
        part = order.parts[number]
        with fn.when(part.kind < Part.TEXT):
            first, second = part.word(fn, left), part.word(fn, right)
            fn.ret_if(first != second, second.below(first).unsigned() * 2 - 1)
        with fn.otherwise():
            one, other = part.view(fn, left), part.view(fn, right)
            with fn.when((one.head != other.head) | (one.tail != other.tail)):
                sign = fn.counter()
                with fn.when(part.kind == Part.TEXT):
                    sign.value = collating.compare_text(fn, *one, *other)
                with fn.otherwise():
                    sign.value = collating.compare_binary(fn, *one, *other)
                fn.ret_if(sign.value != 0, sign.value * (part.flip | 1))
    return fn.int(0)
