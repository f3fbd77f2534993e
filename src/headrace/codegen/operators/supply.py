"""What Python does for a scan: it points the page supplier at a table, and loads segments."""

from __future__ import annotations

from array import array
from collections.abc import Mapping

from headrace.codegen.builder import State
from headrace.codegen.operators.ranges import Limit, allowed_words
from headrace.functions import qualifying_partitions
from headrace.plan import physical
from headrace.plan.expressions import Column
from headrace.runtime.program import Context, Service, Setup
from headrace.runtime.scan_records import Scan, ScanColumn, Supplier
from headrace.runtime.supplier import MORSEL_ROWS
from headrace.storage.reading import Reading
from headrace.types.sqltype import Value

_CLAIMS_PER_TASK = 8


def _partition_numbers(node: physical.Scan, parameters: Mapping[str, Value]) -> list[int]:
    partitioning, column = node.source.partitioning, node.partitioning_column
    if partitioning is None or column is None:
        return list(range(1, node.source.partition_count + 1))
    function, predicate = partitioning.function, node.partition_filter
    return sorted(qualifying_partitions(function, column, predicate, parameters))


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
        starts, numbers = table.partition_starts, _partition_numbers(node, context.parameters)
        ranges = range_words(context.parameters) if fixed is None else fixed
        partitions = [word for n in numbers for word in (n, starts[n - 1], starts[n])]
        reading = table.read(list(ordinals.values()), is_copied=context.keep is not None)
        context.pinned[state, Reading] = reading
        words = array("q", [*reading.directories, *ranges, *partitions])
        context.pinned[state] = words
        supplier = state.host(context)
        supplier.directory_array = words.buffer_info()[0]
        supplier.range_array = supplier.directory_array + len(ordinals) * 8
        supplier.range_count = len(ranges) // 3
        supplier.partition_array = supplier.range_array + len(ranges) * 8
        supplier.partition_count = len(numbers)
        supplier.segment_start_array = table.segment_starts.buffer_info()[0]
        supplier.segment_count = table.segment_count

        tasks = 1 if branch is None else context.task_counts[branch]
        supplier.claims_per_seek = claims = tasks * _CLAIMS_PER_TASK if tasks > 1 else 1
        rows = sum(starts[n] - starts[n - 1] for n in numbers)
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
