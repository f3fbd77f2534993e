"""Rows on their way from one stage to another, as Arrow, and the table that they make there."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from headrace.files.layout import Rowset
from headrace.files.source import ColumnFacts
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.encoding import best_string_form
from headrace.storage.external import ExternalTable
from headrace.storage.reading import Reading
from headrace.types.sqltype import Field, SqlType

if TYPE_CHECKING:
    import pyarrow as pa

_LONGEST_SHORT_TEXT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Packet:
    """A `Piece`, whose arrays are as narrow as their values allow."""

    row_count: int
    arrays: Sequence[pa.Array]
    column_facts: Sequence[ColumnFacts]
    name = "a packet"

    @staticmethod
    def of(row_count: int, arrays: Sequence[pa.Array], types: Sequence[SqlType]) -> Packet:
        from headrace.files.arrays import facts_of

        facts = list(map(facts_of, arrays, types))
        return Packet(row_count, list(map(_narrowed, arrays, types, facts)), facts)

    @property
    def key(self) -> Hashable:
        return self

    @property
    def size(self) -> int:
        return sum(array.get_total_buffer_size() for array in self.arrays)

    def facts(self, ordinal: int) -> ColumnFacts:
        return self.column_facts[ordinal]

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        return self.row_count, [self.arrays[ordinal] for ordinal in ordinals]


def _narrowed(array: pa.Array, type: SqlType, facts: ColumnFacts) -> pa.Array:
    import pyarrow as pa

    if type.is_string:
        if array.buffers()[2].size <= _LONGEST_SHORT_TEXT:
            array = array.cast(pa.string() if type.is_text else pa.binary())
        array = best_string_form(array)
        if pa.types.is_dictionary(array.type):
            codes = _narrowest(array.indices, 0, len(array.dictionary))
            return pa.DictionaryArray.from_arrays(codes, array.dictionary, safe=False)
    elif array.type == pa.int64():
        return _narrowest(array, facts.low or 0, facts.high or 0)
    return array


def _narrowest(integers: pa.Array, low: float, high: float) -> pa.Array:
    import pyarrow as pa

    bits = next(b for b in (8, 16, 32, 64) if -(1 << b - 1) <= low and high < 1 << b - 1)
    return integers.cast(pa.type_for_alias(f"int{bits}"), safe=False)


class ReceivedTable(ExternalTable):
    """Each of `runs` is a partition."""

    def __init__(self, fields: tuple[Field, ...], runs: Sequence[Sequence[Packet]]) -> None:
        super().__init__(Rowset(fields, [each for run in runs for each in run]), BufferPool(0))
        sizes = (sum(packet.row_count for packet in run) for run in runs)
        self._partition_starts = tuple(accumulate(sizes, initial=0))

    @property
    def partition_starts(self) -> Sequence[int]:
        return self._partition_starts

    def read(self, ordinals: Sequence[int], is_copied: bool = False) -> Reading:
        return super().read(ordinals, is_copied=True)
