"""The records of a scan: what its tasks share, and what each has for itself."""

from __future__ import annotations

from enum import IntEnum

from headrace.jit import Array, Int, Number, Pointer, Ptr, Ref, Struct, StructArray
from headrace.runtime.bitmap import Bitmap
from headrace.runtime.records import Task
from headrace.runtime.vectors import Vector
from headrace.storage.chunk import ChunkRecord


class Form(IntEnum):
    """How a column is decoded."""

    WORD = 0
    WIDE = 1
    STRING = 2


class Range(Struct):
    """The words that a column may have, worked out for each execution."""

    column = Number()
    low = Number()
    high = Number()


class PartitionRows(Struct):
    """Rows are numbered through all the segments of an index."""

    number = Number()
    start = Number()
    end = Number()


class Supplier(Struct):
    """What the tasks of one execution share of a scan."""

    cursor = Number()  # The first row that no task has claimed.
    segment_count = Number()
    segment_start_array = Pointer()
    partition_array = Pointer()  # Those that were not eliminated.
    partition_count = Number()
    claim_rows = Number()
    claims_per_seek = Number()
    directory_array = Pointer()  # For each column, a `ChunkRecord` for each segment.
    range_array = Pointer()
    range_count = Number()

    @property
    def segment_starts(self) -> Array:
        return Array(self.segment_start_array, self.segment_count + 1)

    @property
    def partitions(self) -> StructArray[PartitionRows]:
        return StructArray(PartitionRows, self.partition_array, self.partition_count)


class ScanColumn(Struct):
    form = Number()
    nullable = Number()
    is_output = Number()
    decoded_at = Number()  # The scan's `version` when the vector was filled.
    values_offset = Number()
    nulls_offset = Number()
    chunk = ChunkRecord.embedded()


class ScanFilter(Struct):
    """A bitmap that the kernels test a column against, or a generated test of some columns.

    A generated test takes the task, the scan and a row count, and sets a flag for each row.
    """

    test_slot = Number()  # Negative if there is no generated test.
    bitmap_offset = Number()  # In the query's state; zero if this is not a bitmap's filter.
    tally_offset = Number()  # Of a bitmap: in the task, of the rows tested and those removed.
    column_list_offset = Number()
    column_count = Number()
    verdicts_offset = Number()  # For one string column: a flag for each dictionary entry.
    verdicts_segment = Number()
    cost = Number()
    seen = Number()
    passed = Number()
    rank = Number()
    pause = Number()


class Scan(Struct):
    """One task's scan. Its columns, filters and buffers follow it, at the offsets given."""

    size = Number()
    loader = Number()  # The service that loads a segment; negative for a table in memory.
    seek_slot = Number()  # Gives -1, 0 or 1 for a row before, in or after the range sought.
    visits_offset = Number()  # In the task, of a byte for each partition; zero if there is but one.
    column_count = Number()
    filter_count = Number()
    mask_offset = Number()
    selection_offset = Number()
    flags_offset = Number()
    supplier = Ref(lambda: Supplier)
    cursor = Pointer()  # The supplier's, or `own_cursor`.
    own_cursor = Number()
    only_partition = Number()  # Zero for all.
    next_partition = Number()
    span_start = Number()  # The rows that are wanted of the present partition.
    span_end = Number()
    claim_rows = Number()
    segment = Number()
    loaded_segment = Number()
    segment_rows = Number()  # Where the claim ends. A loader lowers it if a piece has fewer.
    position = Number()
    morsel_end = Number()
    claim_end = Number()
    version = Number()  # Changes whenever the live rows do.
    vector = Vector.embedded()

    def at(self, offset: Int | int, size: Int | int) -> Ptr:
        return (self.ptr.spanning(self.size) + offset).spanning(size)

    @property
    def columns(self) -> StructArray[ScanColumn]:
        return StructArray(ScanColumn, self.ptr + Scan.SIZE, self.column_count)

    @property
    def filters(self) -> StructArray[ScanFilter]:
        start = self.ptr + Scan.SIZE + self.column_count * ScanColumn.SIZE
        return StructArray(ScanFilter, start, self.filter_count)

    @property
    def ranges(self) -> StructArray[Range]:
        return StructArray(Range, self.supplier.range_array, self.supplier.range_count)

    def columns_of(self, filter: ScanFilter) -> Array:
        count = filter.column_count
        return Array(self.at(filter.column_list_offset, count * 8), count)

    def listed_chunk(self, column: Int, segment: Int) -> ChunkRecord:
        directory = Array(self.supplier.directory_array, self.column_count).address(column)
        return StructArray(ChunkRecord, directory.load_ptr(), self.supplier.segment_count)[segment]


def bitmap_of(task: Task, filter: ScanFilter) -> Bitmap:
    return Bitmap(task.query.ptr + filter.bitmap_offset)
