"""Tables, as a scan and the optimizer see them."""

from __future__ import annotations

import bisect
import ctypes
import itertools
import random
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from headrace.plan.tables import HEAP, Index
from headrace.storage.chunk import Chunk
from headrace.storage.reading import Reading
from headrace.types.sqltype import Field, Value

_SAMPLE_ROWS = 1024

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ColumnSummary:
    """What is certain of a whole column. Only exact numbers and times have bounds."""

    bounds: tuple[int, int] | None
    nullable: bool

    def is_within(self, other: ColumnSummary) -> bool:
        if self.nullable and not other.nullable:
            return False
        if self.bounds is None or other.bounds is None:
            return other.bounds is None
        return other.bounds[0] <= self.bounds[0] and self.bounds[1] <= other.bounds[1]


def spread(count: int, most: int) -> list[int]:
    """The numbers of some of `count` segments, evenly apart."""
    taken = min(count, most)
    return [count * (2 * index + 1) // (2 * taken) for index in range(taken)]


class Table(ABC):
    """An unchanging list of segments. Its rows are numbered through all of them."""

    indexes: tuple[Index, ...] = (Index(HEAP),)
    is_paged = False  # Whether its segments must be loaded, and stay only while they are read.

    def __init__(self, fields: Sequence[Field], segment_rows: Sequence[int]) -> None:
        self.fields = tuple(fields)
        self.row_count = sum(segment_rows)
        self.segment_count = len(segment_rows)
        self.segment_starts = array("q", itertools.accumulate(segment_rows, initial=0))
        self._known: dict[tuple[str, int], Any] = {}

    def _once(self, make: Callable[[int], T], ordinal: int) -> T:
        key = make.__name__, ordinal
        if key not in self._known:
            self._known.setdefault(key, make(ordinal))
        known: T = self._known[key]
        return known

    def rowset(self, index_id: int) -> Table:
        """The rows as an index holds them, under the same ordinals."""
        return self

    @property
    def partition_starts(self) -> Sequence[int]:
        """The first row of each partition, and then the number of rows."""
        return (0, self.row_count)

    def partition_rows(self, index_id: int) -> Sequence[int]:
        starts = self.rowset(index_id).partition_starts
        return [end - start for start, end in itertools.pairwise(starts)]

    def summary(self, ordinal: int) -> ColumnSummary:
        return self._once(self._summarize, ordinal)

    def read(self, ordinals: Sequence[int], is_copied: bool = False) -> Reading:
        """Rows that are being copied into a table are unlikely to be read here again."""
        directories = (self._once(self._make_directory, ordinal) for ordinal in ordinals)
        return Reading(list(map(ctypes.addressof, directories)), is_resident=True)

    def value_range(self, ordinal: int) -> tuple[int, int] | None:
        return self.summary(ordinal).bounds

    def distinct(self, ordinal: int) -> float:
        bounds = self.value_range(ordinal)
        possible = self.row_count if bounds is None else bounds[1] - bounds[0] + 1
        return max(1.0, min(self._once(self._estimate_distinct, ordinal), possible, self.row_count))

    def sample(self, ordinal: int) -> Sequence[Value]:
        return self._once(self._draw_sample, ordinal)

    def even_sample(self, ordinal: int) -> Sequence[Value]:
        return self.sample(ordinal)

    def _make_directory(self, ordinal: int) -> ctypes.Array[ctypes.c_char]:
        return ctypes.create_string_buffer(b"".join(map(bytes, self._chunk_records(ordinal))))

    def _draw_sample(self, ordinal: int) -> Sequence[Value]:
        return self._sample_of(self._sampled_chunks(ordinal))

    @staticmethod
    def _sample_of(chunks: Sequence[Chunk]) -> Sequence[Value]:
        starts = [0, *itertools.accumulate(chunk.record.rows for chunk in chunks)]
        total = starts.pop()
        # The seed makes the rows the same for every column, and the plan the same in every run.
        rows = sorted(random.Random(0).sample(range(total), min(total, _SAMPLE_ROWS)))
        numbers = [bisect.bisect(starts, row) - 1 for row in rows]
        return [chunks[n].value(row - starts[n]) for n, row in zip(numbers, rows, strict=True)]

    @abstractmethod
    def _summarize(self, ordinal: int) -> ColumnSummary: ...

    @abstractmethod
    def _chunk_records(self, ordinal: int) -> Sequence[Any]: ...

    @abstractmethod
    def _sampled_chunks(self, ordinal: int) -> Sequence[Chunk]: ...

    @abstractmethod
    def _estimate_distinct(self, ordinal: int) -> float: ...
