"""A compiled plan: what the code generator hands the runtime, and the plan cache keeps."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from headrace.errors import Error
from headrace.plan.common import TableRef
from headrace.plan.expressions import Call
from headrace.runtime.bitmap import ReceivedBitmap
from headrace.runtime.columns import StoredColumn
from headrace.runtime.records import StepTime
from headrace.runtime.tiers import TieredCode
from headrace.storage.packets import Packet
from headrace.storage.segment import Keeper, Segment
from headrace.storage.table import ColumnSummary, Table
from headrace.types.sqltype import Value

_SMALL_TABLE_ROWS = 64


@dataclass(frozen=True)
class Portion:
    """Which of the executions of a stage this is, and the bitmaps of other stages.

    It is a `repeat` if the program has run for the same query before.
    """

    number: int = 0
    count: int = 1
    bitmaps: Mapping[str, ReceivedBitmap] = field(default_factory=dict)
    is_repeat: bool = False


@dataclass
class Context:
    """One execution, as its program's set-ups and services see it."""

    address: int  # Of the `Query`, from which the offsets of shared state count.
    tables: Mapping[TableRef, Table]
    parameters: Mapping[str, Value]
    task_counts: Sequence[int]  # For each branch.
    has_tiny_queues: bool  # One packet of a few rows, so that tasks wait for each other a lot.
    page_bytes: int
    keep: Keeper | None  # For the segments of an Insert.
    portion: Portion
    pinned: dict[Hashable, object] = field(default_factory=dict)  # What native code points into.
    # What an Insert stored, each with its partition and the address of its task.
    stored: list[tuple[int, int, Segment]] = field(default_factory=list)
    # What a Send packed, by lane, and the keys of the bitmaps that are sent, by name.
    sent: dict[int | str, list[Packet]] = field(default_factory=dict)


Setup: TypeAlias = Callable[[Context], None]
Service: TypeAlias = Callable[[Context, int, int], None]  # With a task's and an argument's address.


@dataclass(frozen=True)
class BranchCode:
    tasks: int | None  # None for as many as the DOP.
    steps: array[int]
    marks: array[int]
    state_size: int
    descendants: int

    @property
    def task_size(self) -> int:
        return self.state_size + len(self.steps) * StepTime.SIZE


@dataclass
class OperatorCounters:
    """Where in its tasks an operator's work is counted. Filled in as its code is generated."""

    branch: int
    rows_offset: int
    steps: range = range(0)
    rows_read_offset: int | None = None
    executions_offset: int | None = None
    spills_offset: int | None = None  # In the query's state.
    partition_offsets: range | None = None  # A byte for each, which is set once it is read.
    # For each bitmap that a scan probes: the rows that it tested, and then those that it removed.
    probe_offsets: Sequence[tuple[str, int]] = ()


@dataclass(frozen=True)
class ResultFormat:
    port_offset: int
    row_size: int
    columns: Sequence[StoredColumn]


def similar_row_counts(rows: int) -> range:
    least = 0 if rows <= _SMALL_TABLE_ROWS else rows // 2
    return range(least, max(2 * rows, _SMALL_TABLE_ROWS) + 1)


@dataclass(frozen=True)
class Assumption:
    """What the code takes for granted about a table, or the plan was chosen for."""

    table: TableRef
    row_counts: range
    columns: Mapping[int, ColumnSummary]
    resident_index: int | None  # The index that is read, if the code cannot load its segments.

    def holds_for(self, table: Table) -> bool:
        if self.resident_index is not None and table.rowset(self.resident_index).is_paged:
            return False
        return table.row_count in self.row_counts and all(
            table.summary(o).is_within(assumed) for o, assumed in self.columns.items()
        )


@dataclass(frozen=True, eq=False)
class Program:
    code: TieredCode
    is_checked: bool
    generation_seconds: float
    branches: Sequence[BranchCode]
    shared_size: int
    setups: Sequence[Setup]
    services: Sequence[Service]
    python_functions: Mapping[int, Call]  # What some of the services compute.
    errors: Sequence[Callable[[], Error]]
    counters: Sequence[OperatorCounters]  # By node id.
    bitmap_offsets: Mapping[str, int]
    result: ResultFormat | None
    assumptions: Sequence[Assumption]
    expected_bytes: int  # Of the join tables that cannot spill.
    constants: Sequence[object]  # What the code points into.

    @property
    def compile_seconds(self) -> float:
        return self.generation_seconds + self.code.compile_seconds

    def holds_for(self, tables: Mapping[TableRef, Table]) -> bool:
        return all(each.holds_for(tables[each.table]) for each in self.assumptions)
