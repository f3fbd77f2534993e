"""Tables that the engine holds itself. Changing one makes another, which shares its segments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

from headrace.plan.tables import HEAP, Index
from headrace.storage.chunk import Chunk
from headrace.storage.reading import PagedReading, Reading
from headrace.storage.segment import Keeper, Partitions, Segment, SegmentColumn, segments_of
from headrace.storage.sketch import Sketch
from headrace.storage.table import ColumnSummary, Table, spread
from headrace.types.sqltype import Field, Value

if TYPE_CHECKING:
    import pyarrow as pa

_SAMPLED_FILES = 16


class StoredTable(Table):
    """The rows of a heap or an index. The table's own also lists its nonclustered `copies`."""

    def __init__(
        self,
        fields: Sequence[Field],
        partitions: Partitions,
        index: Index = Index(HEAP),  # noqa: B008 (it is frozen)
        copies: Iterable[StoredTable] = (),
    ) -> None:
        self.partitions = partitions
        self.segments = tuple(chain.from_iterable(partitions))
        super().__init__(fields, [segment.rows for segment in self.segments])
        self.index = index
        self.is_paged = any(segment.is_paged for segment in self.segments)
        self.copies = tuple(copies)
        self.indexes = (index, *(copy.index for copy in self.copies))

    @staticmethod
    def empty(fields: Sequence[Field], indexes: Sequence[Index]) -> StoredTable:
        own, *others = indexes
        copies = [StoredTable.empty(fields, [index]) for index in others]
        return StoredTable(fields, [()] * own.partition_count, own, copies)

    @staticmethod
    def of_rows(fields: Sequence[Field], rows: Sequence[Sequence[Value]]) -> StoredTable:
        types = [field.type for field in fields]
        return StoredTable(fields, [[Segment.of_rows(rows, types)] if rows else []])

    @staticmethod
    def of_arrays(fields: Sequence[Field], arrays: Sequence[pa.Array]) -> StoredTable:
        return StoredTable(fields, [segments_of(arrays, [field.type for field in fields])])

    def rows(self) -> list[Sequence[Value]]:
        """For a small table."""
        return [
            segment.values(number, range(len(segment.columns)))
            for segment in self.segments
            for number in range(segment.rows)
        ]

    def with_copies(self, copies: Iterable[StoredTable]) -> StoredTable:
        return StoredTable(self.fields, self.partitions, self.index, copies)

    def kept_by(self, keep: Keeper) -> StoredTable:
        """This very table, with its statistics, unless `keep` moves one of its segments."""
        partitions = [list(map(keep, partition)) for partition in self.partitions]
        copies = tuple(copy.kept_by(keep) for copy in self.copies)
        if tuple(chain.from_iterable(partitions)) == self.segments and copies == self.copies:
            return self
        return StoredTable(self.fields, partitions, self.index, copies)

    def rowset(self, index_id: int) -> StoredTable:
        return next(each for each in (self, *self.copies) if each.index.id == index_id)

    @cached_property
    def partition_starts(self) -> Sequence[int]:
        sizes = (sum(segment.rows for segment in partition) for partition in self.partitions)
        return tuple(accumulate(sizes, initial=0))

    def position(self, ordinal: int) -> int:
        """Where a column is among a segment's chunks."""
        return ordinal if self.index.ordinals is None else self.index.ordinals.index(ordinal)

    def columns(self, ordinal: int) -> list[SegmentColumn]:
        position = self.position(ordinal)
        return [segment.columns[position] for segment in self.segments]

    def read(self, ordinals: Sequence[int], is_copied: bool = False) -> Reading:
        if not self.is_paged:
            return super().read(ordinals)
        rows = [segment.rows for segment in self.segments]
        return PagedReading(rows, [self._once(self.columns, ordinal) for ordinal in ordinals])

    def _sampled_chunks(self, ordinal: int) -> Sequence[Chunk]:
        columns, count = self.columns(ordinal), self.segment_count
        return [
            columns[n].load() for n in spread(count, _SAMPLED_FILES if self.is_paged else count)
        ]

    def _chunk_records(self, ordinal: int) -> Sequence[Any]:
        return [column.record for column in self.columns(ordinal)]

    def _summarize(self, ordinal: int) -> ColumnSummary:
        columns = self.columns(ordinal)
        nullable = any(column.has_nulls for column in columns)
        type = self.fields[ordinal].type
        if type.is_string or type.is_float:
            return ColumnSummary(None, nullable)
        ends = [end for column in columns for end in column.bounds or ()]
        return ColumnSummary((min(ends, default=0), max(ends, default=0)), nullable)

    def _estimate_distinct(self, ordinal: int) -> float:
        return Sketch.union(column.sketch() for column in self.columns(ordinal)).estimate()
