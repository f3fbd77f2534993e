"""What Python does for a scan: it points the page supplier at a table, and loads segments."""

from __future__ import annotations

from array import array
from bisect import bisect
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from headrace.codegen.builder import State
from headrace.codegen.operators.ranges import Limit, allowed_words
from headrace.functions import qualifying_partitions
from headrace.plan import physical
from headrace.plan.expressions import Column
from headrace.runtime.program import Context, Portion, Service, Setup
from headrace.runtime.scan_records import Scan, ScanColumn, Supplier
from headrace.runtime.supplier import MORSEL_ROWS
from headrace.storage.reading import Reading
from headrace.storage.table import Table
from headrace.types.sqltype import Value

Span: TypeAlias = tuple[int, int, int]  # The number of a partition, and a range of its rows.

_CLAIMS_PER_TASK = 8


def _partition_numbers(
    node: physical.Scan, table: Table, parameters: Mapping[str, Value]
) -> list[int]:
    partitioning, column = node.source.partitioning, node.partitioning_column
    if partitioning is None or column is None:
        return list(range(1, len(table.partition_starts)))
    function, predicate = partitioning.function, node.partition_filter
    return sorted(qualifying_partitions(function, column, predicate, parameters))


def _dealt(spans: Sequence[Span], table: Table, portion: Portion) -> list[Span]:
    """Segments go round, so that those which a filter cannot skip are shared out too."""
    starts, number, count = table.segment_starts, portion.number, portion.count
    if table.segment_count >= count:
        own = [(starts[at], starts[at + 1]) for at in range(number, table.segment_count, count)]
    else:
        own = [(table.row_count * number // count, table.row_count * (number + 1) // count)]
    return [
        (partition, max(start, first), min(end, last))
        for partition, start, end in spans
        for first, last in own[max(bisect(own, (start,)) - 1, 0) : bisect(own, (end,))]
        if max(start, first) < min(end, last)
    ]


def supply(
    node: physical.Scan,
    branch: int | None,
    state: State[Supplier],
    ordinals: dict[Column, int],
    limits: list[Limit],
) -> Setup:
    """The tasks of `branch` share the rows. Without one, each task reads all that it wants."""

    def range_words(parameters: Mapping[str, Value]) -> list[int]:
        allowed = allowed_words(limits, parameters).items()
        return [word for column, ends in allowed for word in (list(ordinals).index(column), *ends)]

    fixed = None if any(limit.parameters for limit in limits) else range_words({})

    def set_up(context: Context) -> None:
        table = context.tables[node.table].rowset(node.source.id)
        starts = table.partition_starts
        numbers = _partition_numbers(node, table, context.parameters)
        spans = [(number, starts[number - 1], starts[number]) for number in numbers]
        if node.is_dealt:
            spans = _dealt(spans, table, context.portion)
        ranges = range_words(context.parameters) if fixed is None else fixed
        partitions = [word for span in spans for word in span]
        reading = table.read(list(ordinals.values()), is_copied=context.keep is not None)
        context.pinned[state, Reading] = reading
        words = array("q", [*reading.directories, *ranges, *partitions])
        context.pinned[state] = words
        supplier = state.host(context)
        supplier.directory_array = words.buffer_info()[0]
        supplier.range_array = supplier.directory_array + len(ordinals) * 8
        supplier.range_count = len(ranges) // 3
        supplier.partition_array = supplier.range_array + len(ranges) * 8
        supplier.partition_count = len(spans)
        supplier.segment_start_array = table.segment_starts.buffer_info()[0]
        supplier.segment_count = table.segment_count

        tasks = 1 if branch is None else context.task_counts[branch]
        supplier.claims_per_seek = claims = tasks * _CLAIMS_PER_TASK if tasks > 1 else 1
        rows = sum(end - start for _, start, end in spans)
        supplier.claim_rows = min(rows // claims + 1, MORSEL_ROWS) if reading.is_resident else rows

    return set_up


def loader(state: State[Supplier]) -> Service:
    def load(context: Context, task: int, address: int) -> None:
        reading, scan = context.pinned[state, Reading], Scan.host(address)
        assert isinstance(reading, Reading)
        rows, chunks = reading.load(scan.segment)
        scan.segment_rows = min(scan.segment_rows, rows)
        context.pinned[task, address] = chunks
        for number, chunk in enumerate(chunks):
            ScanColumn.host(address + Scan.SIZE + number * ScanColumn.SIZE).chunk = chunk.record

    return load
