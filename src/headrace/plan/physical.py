"""How a query runs: algorithms, exchanges and bitmaps, with the optimizer's estimates.

Exchanges cut a plan into branches. The root's branch is serial; the branch below a Gather or a
Repartition is parallel, and the one below a Distribute is serial. A plan holds no DOP.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

from headrace.plan.common import (
    Aggregation,
    RankFunction,
    RowFunction,
    SortKey,
    TableRef,
    Target,
    WindowCall,
    distinct_order,
)
from headrace.plan.expressions import TRUE, Column, Compare, Comparison, Expr
from headrace.plan.tables import Index
from headrace.types.sqltype import Field, Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    """`columns` are those that operators above use. `cost` includes the inputs' costs.

    `rows` are those of all tasks, and on the inner side of nested loops those of one execution.
    """

    columns: tuple[Column, ...]
    rows: float = 1.0
    cost: float = 0.0

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return ()

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        return self

    @cached_property
    def reads_last_round(self) -> bool:
        """Whether it must run again in each round of a recursion above it."""
        if isinstance(self, LastRound | Recursion):
            return isinstance(self, LastRound)
        return any(child.reads_last_round for child in self.inputs)

    def walk(self) -> Iterator[Operator]:
        """This operator and all below it, parents first."""
        pending: list[Operator] = [self]
        while pending:
            operator = pending.pop()
            yield operator
            pending.extend(reversed(operator.inputs))


@dataclass(frozen=True, eq=False, kw_only=True)
class Unary(Operator):
    input: Operator

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return (self.input,)

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        changes: dict[str, Any] = {"input": inputs[0]}
        return replace(self, **changes)


@dataclass(frozen=True)
class BitmapProbe:
    """Drops rows whose `keys` are NULL or not in the named bitmap. May pass any other row."""

    bitmap: str
    keys: tuple[Column, ...]


@dataclass(frozen=True)
class SeekBound:
    value: Expr
    inclusive: bool


@dataclass(frozen=True)
class Seek:
    """The rows whose first keys equal `prefix`, and whose next lies between `low` and `high`.

    Each is compared as by `Compare`, so a NULL finds nothing. `low` is the lesser value even
    if the key is descending. The scan's predicate need not repeat any of this.
    """

    prefix: tuple[Expr, ...] = ()
    low: SeekBound | None = None
    high: SeekBound | None = None

    @property
    def has_range(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def values(self) -> tuple[Expr, ...]:
        return (*self.prefix, *(bound.value for bound in (self.low, self.high) if bound))


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Operator):
    """In a parallel branch, the tasks share the table's rows through the page supplier.

    Each task gets its rows in the index's order; `ordered` says that the plan relies on it.
    A partition is skipped if no row of it can pass `partition_filter`, which is implied by the
    seek and the predicate, and uses the partitioning column, constants and parameters alone.
    The keys that a seek uses and the partitioning column are among `bindings` if they are used.
    """

    table: TableRef
    bindings: tuple[tuple[Column, int], ...]
    alias: str = ""
    predicate: Expr = TRUE
    probes: tuple[BitmapProbe, ...] = ()
    index: Index | None = None  # By default, the table's first.
    seek: Seek | None = None
    ordered: bool = False
    partition_filter: Expr = TRUE
    partition: Column | None = None  # Under a `PartitionLoop`: read this one, all in one task.
    rows_read: float = 1.0  # Estimated: those that the seek and the partitions leave.
    is_dealt: bool = False  # On a cluster, each portion of its stage reads a part of the table.

    @property
    def source(self) -> Index:
        return self.index or self.table.indexes[0]

    def column_of(self, ordinal: int) -> Column | None:
        return next((column for column, bound in self.bindings if bound == ordinal), None)

    @property
    def partitioning_column(self) -> Column | None:
        partitioning = self.source.partitioning
        return self.column_of(partitioning.ordinal) if partitioning else None

    @property
    def seek_terms(self) -> list[Expr]:
        """The comparisons that the seek stands for."""
        seek, keys = self.seek or Seek(), [key.column for key in self.sought_keys]
        terms: list[Expr] = [
            Compare(Comparison.EQ, key, value)
            for key, value in zip(keys, seek.prefix, strict=False)
        ]
        if low := seek.low:
            terms.append(
                Compare(Comparison.GE if low.inclusive else Comparison.GT, keys[-1], low.value)
            )
        if high := seek.high:
            terms.append(
                Compare(Comparison.LE if high.inclusive else Comparison.LT, keys[-1], high.value)
            )
        return terms

    @property
    def sought_keys(self) -> tuple[SortKey, ...]:
        """The index's keys that the seek compares."""
        count = len(self.seek.prefix) + self.seek.has_range if self.seek else 0
        columns = {ordinal: column for column, ordinal in self.bindings}
        return tuple(SortKey(columns[k.ordinal], k.descending) for k in self.source.keys[:count])


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstantScan(Operator):
    """Each row has an expression for each of `columns`. Only in a serial branch."""

    values: tuple[tuple[Expr, ...], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Filter(Unary):
    predicate: Expr


@dataclass(frozen=True, eq=False, kw_only=True)
class Compute(Unary):
    definitions: tuple[tuple[Column, Expr], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bitmap(Unary):
    """Passes its rows on, and records their `keys` for scans that start after it has ended.

    Directly above an exchange, its tasks wait for each other, so that it is whole when they go on.
    Each key has the same raw form and scale as the one it is probed with.
    """

    name: str
    keys: tuple[Column, ...]
    is_sent: bool = False  # Its scans are in other stages, which are given the keys.


class JoinOutput(Enum):
    """What a join emits for the rows of one side."""

    MATCHED = "matched"  # A row for each matching pair.
    OUTER = "outer"  # Those, and each row without a match, padded with NULLs.
    SEMI = "semi"  # Each row that has a match, once.
    ANTI = "anti"  # Each row that has none.
    MARK = "mark"  # Every row, once, with `mark` true or false.
    NOTHING = "nothing"  # The other side is SEMI, ANTI or MARK.

    @property
    def keeps_unmatched(self) -> bool:
        return self in (JoinOutput.OUTER, JoinOutput.ANTI, JoinOutput.MARK)

    @property
    def is_independent(self) -> bool:
        """Whether a row may be emitted other than as part of a matching pair."""
        return self not in (JoinOutput.MATCHED, JoinOutput.NOTHING)


@dataclass(frozen=True)
class JoinKey:
    """Compared as by `Compare`: with IS if `null_safe`, otherwise with EQ."""

    build: Column
    probe: Column
    null_safe: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Join(Operator):
    """A hash join; with no keys, nested loops over the stored build rows.

    All of `build` is read before `probe` starts. In a parallel branch, either `build` is a
    broadcast exchange, which serves every kind of join, or both sides are exchanges that
    hash all the keys. Those move pages, routed by the join's own hash.
    """

    build: Operator
    probe: Operator
    keys: tuple[JoinKey, ...]
    residual: Expr = TRUE
    build_output: JoinOutput = JoinOutput.MATCHED
    probe_output: JoinOutput = JoinOutput.MATCHED
    mark: Column | None = None
    # Whether it stores both inputs by hash, and joins one share that fits the cache at a time.
    in_shares: bool = False

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return (self.build, self.probe)

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        return replace(self, build=inputs[0], probe=inputs[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class MergeJoin(Join):
    """Both inputs are sorted on `keys`, each in the direction that `descending` gives.

    Probe rows drive it, and build rows are pulled as they are needed: straight from a scan, a
    Sort or an exchange, or else from pages that they are all read into first. Rows come out in
    probe order, except that independent build rows come after all others. In a parallel branch
    both sides are hash partitioned, or `build` is a broadcast Distribute and not independent.
    """

    descending: tuple[bool, ...]

    @property
    def build_order(self) -> tuple[SortKey, ...]:
        return distinct_order(map(SortKey, (key.build for key in self.keys), self.descending))

    @property
    def probe_order(self) -> tuple[SortKey, ...]:
        return distinct_order(map(SortKey, (key.probe for key in self.keys), self.descending))


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexJoin(Operator):
    """Nested loops that seek `inner` for each outer row, in that row's task and order.

    Only the inner seek and `residual` use the outer columns. `output` is for the outer side.
    """

    outer: Operator
    inner: Scan
    residual: Expr = TRUE
    output: JoinOutput = JoinOutput.MATCHED
    mark: Column | None = None

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return (self.outer, self.inner)

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        assert isinstance(inputs[1], Scan)
        return replace(self, outer=inputs[0], inner=inputs[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionLoop(Operator):
    """Nested loops for a collocated join: `inner` runs whole for each partition number.

    `outer` is a Distribute with demand routing, whose one column is `partition`. `inner` has
    only scans of that partition, filters, computes, sorts, and hash and merge joins.
    """

    outer: Operator
    inner: Operator
    partition: Column

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return (self.outer, self.inner)

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        return replace(self, outer=inputs[0], inner=inputs[1])


class Phase(Enum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    GLOBAL = "global"


@dataclass(frozen=True, eq=False, kw_only=True)
class Aggregate(Unary):
    """A hash aggregate; with no keys, a stream aggregate.

    A GLOBAL one stands directly on an exchange, and that directly on a PARTIAL one with the
    same keys and aggregations. The exchange is a Gather or, given keys, a Repartition hashed on
    all of them. It moves the partial states themselves, routed by the aggregate's own hash, so
    its output is not aligned with that of any other exchange.

    With `order`, which is of all the keys, it is a stream aggregate: rows arrive and leave in that
    order. The halves of a split one are ordinary aggregates, with any merging exchange between.
    """

    keys: tuple[Column, ...]
    aggregations: tuple[Aggregation, ...]
    phase: Phase = Phase.COMPLETE
    order: tuple[SortKey, ...] = ()

    @property
    def input_order(self) -> tuple[SortKey, ...]:
        return distinct_order([*self.order, *(key for a in self.aggregations for key in a.order)])

    @property
    def can_be_split(self) -> bool:
        """One that cannot is a stream aggregate."""
        return all(aggregation.can_be_split for aggregation in self.aggregations)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sort(Unary):
    """With `limit`, a bigint, a Top N Sort: each task keeps that many rows."""

    order: tuple[SortKey, ...]
    limit: Expr | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Top(Unary):
    """Only in a serial branch. Once satisfied, it stops everything below it."""

    count: Expr | None
    offset: Expr | None = None
    order: tuple[SortKey, ...] = ()  # That of its input.


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceProject(Unary):
    """Numbers rows that arrive sorted by `partition` and then by `order`."""

    function: RankFunction
    partition: tuple[Column, ...]
    order: tuple[Column, ...]
    column: Column


@dataclass(frozen=True, eq=False, kw_only=True)
class Window(Unary):
    """Rows arrive sorted by `partition` and then by `order`. It reads all of them first."""

    partition: tuple[Column, ...]
    order: tuple[Column, ...]
    calls: tuple[WindowCall, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Generate(Unary):
    function: RowFunction
    arguments: tuple[Expr, ...]
    value: Column
    ordinal: Column


@dataclass(frozen=True, eq=False, kw_only=True)
class LastRound(Operator):
    outputs: tuple[Column, ...]  # One for each of its recursion's.


@dataclass(frozen=True, eq=False, kw_only=True)
class Spool(Unary):
    """Keeps its input's rows, and gives them again in each round of a recursion."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Recursion(Operator):
    """Only in a serial branch. If `step` gives a row in round `limit` + 1, that is error 530.

    In `step`, whatever does not depend on the last round is under a Spool, or is an inner seek.
    """

    outputs: tuple[Column, ...]
    anchor: Operator
    step: Operator
    sources: tuple[tuple[Column, ...], ...]
    limit: int

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return (self.anchor, self.step)

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        return replace(self, anchor=inputs[0], step=inputs[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenation(Operator):
    """`sources[i]` lists the columns of `branches[i]` that feed `columns`."""

    branches: tuple[Operator, ...]
    sources: tuple[tuple[Column, ...], ...]

    @property
    def inputs(self) -> tuple[Operator, ...]:
        return self.branches

    def with_inputs(self, inputs: tuple[Operator, ...]) -> Operator:
        return replace(self, branches=inputs)


class Streams(Enum):
    GATHER = "Gather Streams"
    REPARTITION = "Repartition Streams"
    DISTRIBUTE = "Distribute Streams"


class Routing(Enum):
    HASH = "Hash"
    BROADCAST = "Broadcast"  # Only as the build input of a join.
    ROUND_ROBIN = "RoundRobin"
    DEMAND = "Demand"  # A row at a time, to whichever task asks.
    RANGE = "Range"


@dataclass(frozen=True, eq=False, kw_only=True)
class Exchange(Unary):
    """A Gather has no routing. With `order`, it merges streams that are each in that order.

    Hash routing sends equal keys to the same task if they have the same raw form and scale.
    Range routing cuts the order of `range_keys` at some of `splits`, which are rows of their
    raw values in that order, evenly spread: task 1 gets the first range, and so on.
    """

    streams: Streams
    routing: Routing | None = None
    keys: tuple[Column, ...] = ()
    order: tuple[SortKey, ...] = ()
    range_keys: tuple[SortKey, ...] = ()
    splits: tuple[tuple[Value, ...], ...] = ()

    @property
    def routing_columns(self) -> tuple[Column, ...]:
        return (*self.keys, *(key.column for key in self.range_keys))


@dataclass(frozen=True, eq=False, kw_only=True)
class Insert(Unary):
    """Stores `values` as segments of `target`, and emits nothing. Any branch may do it.

    Each task's rows arrive sorted by the target's partition and order. If it has an order, the
    tasks have consecutive ranges of that.
    """

    values: tuple[Column, ...]
    target: Target


@dataclass(frozen=True, eq=False)
class Plan:
    """`fields[i]` describes `outputs[i]` or, if the plan has an Insert, its `values[i]`."""

    root: Operator
    outputs: tuple[Column, ...]
    fields: tuple[Field, ...]
    serial_reason: str | None = None
    only_dop: int | None = None  # Set if a choice was made that another DOP could well reverse.
    local_reason: str | None = None  # Why it does not run on the connection's cluster.

    @cached_property
    def operators(self) -> tuple[Operator, ...]:
        """Every operator; its index here is its node id."""
        return tuple(self.root.walk())

    @cached_property
    def exchanges(self) -> tuple[Exchange, ...]:
        return tuple(operator for operator in self.operators if isinstance(operator, Exchange))
