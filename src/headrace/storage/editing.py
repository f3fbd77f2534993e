"""Finding, removing, replacing and inserting single rows. Only their segments are rewritten."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from headrace.functions import evaluator, partition_number, row_key
from headrace.plan.expressions import Column
from headrace.storage.chunk import Chunk
from headrace.storage.decoding import decode
from headrace.storage.encoding import encode
from headrace.storage.growth import joined
from headrace.storage.segment import SEGMENT_ROWS, HeldColumn, Keeper, Segment, segments_of
from headrace.storage.sketch import Sketch
from headrace.storage.stored import StoredTable
from headrace.types.arrow import from_values
from headrace.types.sqltype import BIGINT, Field, Value

if TYPE_CHECKING:
    import pyarrow as pa

Row = Sequence[Value]

LOCATOR = Field("Bmk1000", BIGINT, nullable=False)


class LocatedTable(StoredTable):
    """A table with one more column, which holds each row's number."""

    def __init__(self, table: StoredTable) -> None:
        starts = iter(table.segment_starts)
        partitions = [
            [
                Segment(segment.rows, (*segment.columns, _numbers(next(starts), segment.rows)))
                for segment in partition
            ]
            for partition in table.partitions
        ]
        super().__init__((*table.fields, LOCATOR), partitions, table.index)

    def _estimate_distinct(self, ordinal: int) -> float:
        is_locator = ordinal == len(self.fields) - 1
        return self.row_count if is_locator else super()._estimate_distinct(ordinal)


@lru_cache(maxsize=1)
def _counting() -> Chunk:
    return encode(from_values(range(SEGMENT_ROWS), BIGINT), BIGINT)


def _numbers(start: int, count: int) -> HeldColumn:
    """All such chunks share their values, and differ in the base that is added to those."""
    shared = _counting()
    record = type(shared.record).from_buffer_copy(shared.record)
    record.rows, record.base, record.low, record.high = count, start, start, start + count - 1
    return HeldColumn(replace(shared, record=record, bounds=(record.low, record.high)), Sketch())


def _by_segment(
    table: StoredTable,
    numbers: Sequence[int],
    edit: Callable[[Segment, slice, int], Segment | None],
) -> StoredTable:
    """`edit` gets each segment that has some of the rows, which of `numbers`, and its first."""
    starts = iter(table.segment_starts)

    def edited(segment: Segment) -> Segment | None:
        start = next(starts)
        span = slice(bisect_left(numbers, start), bisect_left(numbers, start + segment.rows))
        return edit(segment, span, start) if span.start < span.stop else segment

    partitions = [list(filter(None, map(edited, partition))) for partition in table.partitions]
    return StoredTable(table.fields, partitions, table.index, table.copies)


def _marks(segment: Segment, numbers: Sequence[int], start: int) -> pa.Array:
    import pyarrow as pa

    flags = bytearray(segment.rows)
    for number in numbers:
        flags[number - start] = 1
    return pa.Array.from_buffers(pa.uint8(), len(flags), [None, pa.py_buffer(flags)]).cast("bool")


def without_rows(table: StoredTable, numbers: Sequence[int], keep: Keeper) -> StoredTable:
    """`numbers` ascend. The table's copies are left as they were."""
    import pyarrow.compute as pc

    def edit(segment: Segment, span: slice, start: int) -> Segment | None:
        if span.stop - span.start == segment.rows:
            return None
        kept = pc.invert(_marks(segment, numbers[span], start))
        arrays = [decode(chunk).filter(kept) for chunk in segment.chunks()]
        return keep(Segment.of(arrays, segment.types))

    partitions = [joined((), each) for each in _by_segment(table, numbers, edit).partitions]
    return StoredTable(table.fields, partitions, table.index, table.copies)


def with_values(
    table: StoredTable, numbers: Sequence[int], columns: Mapping[int, pa.Array], keep: Keeper
) -> StoredTable:
    """New values, in the order of `numbers`, for columns that do not decide where a row is."""
    import pyarrow.compute as pc

    def edit(segment: Segment, span: slice, start: int) -> Segment:
        marks = _marks(segment, numbers[span], start)
        edited = list(segment.columns)
        for ordinal, values in columns.items():
            array = pc.replace_with_mask(decode(edited[ordinal].load()), marks, values[span])
            edited[ordinal] = HeldColumn(encode(array, edited[ordinal].type))
        return keep(Segment(segment.rows, tuple(edited)))

    return _by_segment(table, numbers, edit)


class Finder:
    """Where in a heap or an index a row belongs. Rows have all the columns of their table."""

    def __init__(self, rowset: StoredTable) -> None:
        index, fields = rowset.index, rowset.fields
        self._rowset = rowset
        self._ordinals = [key.ordinal for key in index.keys]
        self._positions = list(map(rowset.position, self._ordinals))
        types = [fields[ordinal].type for ordinal in self._ordinals]
        self._order = row_key(types, [key.descending for key in index.keys])
        self._partition: Callable[[Row], Any] = lambda row: 1
        if index.partitioning:
            columns = [Column(field.name, field.type) for field in fields]
            value = columns[index.partitioning.ordinal]
            self._partition = evaluator(
                partition_number(index.partitioning.function, value), columns
            )

    def key(self, row: Row) -> Any:
        return self._order([row[ordinal] for ordinal in self._ordinals])

    def _key_at(self, segment: Segment, number: int) -> Any:
        return self._order(segment.values(number, self._positions))

    def place(self, row: Row) -> tuple[int, int, int]:
        """The partition, segment and row that it would precede. Past the end, the row is 0."""
        partition = self._partition(row) - 1
        segments, key = self._rowset.partitions[partition], self.key(row)
        found = bisect_right(segments, key, key=lambda each: self._key_at(each, each.rows - 1))
        if found == len(segments):
            return partition, found, 0
        segment = segments[found]
        number = bisect_right(range(segment.rows), key, key=lambda n: self._key_at(segment, n))
        return partition, found, number

    def has_key_of(self, row: Row) -> bool:
        partition, found, number = self.place(row)
        if not (found or number):
            return False
        segment = self._rowset.partitions[partition][found if number else found - 1]
        return bool(self._key_at(segment, (number or segment.rows) - 1) == self.key(row))


def with_rows(rowset: StoredTable, rows: Sequence[Row], keep: Keeper) -> StoredTable:
    """A heap or an index with a few more rows."""
    finder = Finder(rowset)
    held = [ordinal for ordinal in range(len(rowset.fields)) if rowset.index.holds(ordinal)]
    additions: dict[tuple[int, int], list[tuple[int, Row]]] = defaultdict(list)
    for row in sorted(rows, key=finder.key):
        partition, found, number = finder.place(row)
        additions[partition, found].append((number, [row[ordinal] for ordinal in held]))
    types = [rowset.fields[ordinal].type for ordinal in held]
    partitions = [list(partition) for partition in rowset.partitions]
    for (partition, found), placed in sorted(additions.items(), reverse=True):
        segments = partitions[partition]
        new = Segment.of_rows([row for _, row in placed], types)
        if found == len(segments):
            partitions[partition] = joined(segments, [new])
        else:
            segments[found : found + 1] = map(
                keep, _woven(segments[found], new, [n for n, _ in placed])
            )
    return StoredTable(rowset.fields, partitions, rowset.index)


def _woven(old: Segment, new: Segment, places: Sequence[int]) -> list[Segment]:
    """Each row of `new` goes before the row of `old` that its place names."""
    import pyarrow as pa

    pieces, copied, taken = [], 0, old.rows
    for place, run in groupby(places):
        count = len(list(run))
        pieces += [(copied, place - copied), (taken, count)]
        copied, taken = place, taken + count
    pieces.append((copied, old.rows - copied))
    arrays = []
    for chunks in zip(old.chunks(), new.chunks(), strict=True):
        both = pa.concat_arrays(list(map(decode, chunks)))
        arrays.append(pa.concat_arrays([both.slice(*piece) for piece in pieces]))
    return segments_of(arrays, old.types)
