"""A segment: some rows of a heap or an index, by column, in memory or in a file."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from headrace.storage.chunk import Chunk
from headrace.storage.encoding import encode
from headrace.storage.filed import FiledColumn, SegmentFile
from headrace.storage.sketch import Sketch
from headrace.types.arrow import from_values
from headrace.types.sqltype import SqlType, Value

if TYPE_CHECKING:
    import pyarrow as pa

SEGMENT_ROWS = 1 << 17


class HeldColumn:
    """A column of a segment in memory. `is_charged` once the buffer pool has made room for it."""

    def __init__(self, chunk: Chunk, sketch: Sketch | None = None) -> None:
        self._chunk, self._sketch = chunk, sketch or Sketch.of(chunk)
        self.type, self.size = chunk.type, chunk.size
        self.bounds, self.has_nulls = chunk.bounds, chunk.has_nulls
        self.record = chunk.record
        self.is_charged = False

    def load(self, *, is_passing: bool = False) -> Chunk:
        return self._chunk

    def sketch(self) -> Sketch:
        return self._sketch


SegmentColumn: TypeAlias = HeldColumn | FiledColumn


@dataclass(frozen=True, eq=False)
class Segment:
    """At least one row. It has a `file` if that holds all of its columns."""

    rows: int
    columns: tuple[SegmentColumn, ...]
    file: SegmentFile | None = None

    @staticmethod
    def of(arrays: Sequence[pa.Array], types: Sequence[SqlType]) -> Segment:
        return Segment(len(arrays[0]), tuple(map(HeldColumn, map(encode, arrays, types))))

    @staticmethod
    def of_rows(rows: Sequence[Sequence[Value]], types: Sequence[SqlType]) -> Segment:
        return Segment.of(list(map(from_values, zip(*rows, strict=True), types)), types)

    @property
    def types(self) -> list[SqlType]:
        return [column.type for column in self.columns]

    @cached_property
    def is_paged(self) -> bool:
        """Whether a column must be read before it is used."""
        return any(isinstance(column, FiledColumn) for column in self.columns)

    def chunks(self) -> list[Chunk]:
        return [column.load() for column in self.columns]

    def values(self, row: int, positions: Sequence[int]) -> list[Value]:
        return [self.columns[position].load().value(row) for position in positions]


Partitions: TypeAlias = Sequence[Sequence[Segment]]
Keeper: TypeAlias = Callable[[Segment], Segment]
"""Takes a new segment, and gives it back, or the same rows in a file."""


def segments_of(arrays: Sequence[pa.Array], types: Sequence[SqlType]) -> list[Segment]:
    """As few as will hold the rows, of about equal sizes."""
    rows = len(arrays[0])
    if not rows:
        return []
    size = math.ceil(rows / math.ceil(rows / SEGMENT_ROWS))
    return [
        Segment.of([array.slice(start, size) for array in arrays], types)
        for start in range(0, rows, size)
    ]
