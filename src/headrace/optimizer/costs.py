"""What operators cost, in nanoseconds of one fast core. It is their proportions that matter."""

from __future__ import annotations

import math
from collections.abc import Iterable

from headrace.plan.distributed import ClusterShape, Transfer
from headrace.plan.expressions import (
    Call,
    Column,
    Compare,
    Constant,
    Expr,
    Parameter,
    conjuncts,
    walk,
)
from headrace.plan.physical import (
    Aggregate,
    Bitmap,
    Compute,
    Exchange,
    Filter,
    IndexJoin,
    Insert,
    Join,
    MergeJoin,
    Operator,
    PartitionLoop,
    Phase,
    Routing,
    Scan,
    Sort,
    Streams,
    Window,
)

# Plans show costs in this unit. Scanning a few hundred thousand rows then costs 5.
NANOSECONDS_PER_UNIT = 100_000.0

PASS_ROW = 0.5
BITMAP_INSERT = 2.0
BITMAP_PROBE = 1.0
_SCAN_ROW = 0.5
_RANGE_TEST = 0.1
_DECODE_VALUE = 0.7
_READ_FILE_VALUE = 4.0
_LIKE = 15.0
_STRING_FUNCTION = 8.0
_BUILD_ROW = 10.0
_COPY_BYTE = 0.2
_LOOP_PAIR = 1.5
_VISIT_BUILD_ROW = 2.0
_SORT_COMPARISON = 3.0
_WINDOW_CALL = 4.0
_INSERT_VALUE = 10.0
_EXCHANGE_ROW = 1.5
_EXCHANGE_BYTE = 0.1
_MERGE_STREAMS_ROW = 3.0
_MERGE_ROW = 1.0
_SEEK = 250.0
_JOIN_SHARES = 64
_START_ONE_TASK = 30_000.0
_START_ALL_TASKS = 60_000.0
_START_STAGE = 8_000_000.0
_PACK_VALUE = 4.0
_UNPACK_VALUE = 2.0
_NETWORK_BYTE = 1.0
_MERGE_RUNS_COMPARISON = 12.0

# A hash table's cost rises between these sizes, as it outgrows the cache.
_CACHED_ROWS = 20_000
_UNCACHED_ROWS = 400_000


def row_bytes(columns: Iterable[Column]) -> int:
    return sum(16 if column.type.is_string else 8 for column in columns)


def evaluation(expr: Expr) -> float:
    """The cost of an expression for one row."""
    return sum(_step(part) for part in walk(expr) if part.operands)


def _step(part: Expr) -> float:
    if not isinstance(part, Call):
        return 0.5
    if part.function == "like":
        return _LIKE
    return _STRING_FUNCTION if part.type.is_string else 1.0


def _cache_misses(table_rows: float) -> float:
    """From 0 for a table that fits in the cache to 1 for one that is far from it."""
    growth = math.log(max(table_rows, _CACHED_ROWS) / _CACHED_ROWS)
    return min(1.0, growth / math.log(_UNCACHED_ROWS / _CACHED_ROWS))


def build_row(width: int, is_output: bool) -> float:
    """Storing one row. A side whose own rows are output is read again after the probe."""
    return _BUILD_ROW + _COPY_BYTE * width + (_VISIT_BUILD_ROW if is_output else 0.0)


def probe_row(build_rows: float, has_keys: bool) -> float:
    return 3.0 + 18.0 * _cache_misses(build_rows) if has_keys else _LOOP_PAIR * build_rows


def reading(scan: Scan) -> float:
    """The part of a scan's cost that no bitmap can save."""
    per_row = _SCAN_ROW + BITMAP_PROBE * len(scan.probes)
    for term in conjuncts(scan.predicate):
        match term:
            case Compare(_, Column() as column, Constant() | Parameter()):
                per_row += 1.0 if column.type.is_string else _RANGE_TEST
            case _:
                per_row += evaluation(term)
    if scan.table.is_file:
        per_row += _READ_FILE_VALUE * len(scan.bindings)
    return scan.rows_read * per_row


def decoding(scan: Scan) -> float:
    return scan.rows * (PASS_ROW + _DECODE_VALUE * len(scan.columns))


def processing(operator: Operator) -> float:
    """The cost of one operator above the scans, on all its tasks together."""
    rows_in = sum(child.rows for child in operator.inputs)
    match operator:
        case Filter():
            return rows_in * evaluation(operator.predicate)
        case Compute():
            return rows_in * sum(evaluation(expr) for _, expr in operator.definitions)
        case Bitmap():
            return rows_in * BITMAP_INSERT
        case MergeJoin():
            return rows_in * _MERGE_ROW + _joined_rows(operator)
        case Join():
            return _hash_join(operator) + _joined_rows(operator)
        case IndexJoin(inner=inner):
            each = _SEEK * inner.source.partition_count + reading(inner) + decoding(inner)
            return operator.outer.rows * each + _joined_rows(operator)
        case Aggregate():
            return rows_in * _aggregate_row(operator)
        case Sort():
            kept = operator.rows + 2
            comparisons = math.log2(kept) if operator.limit is None else 1 + kept / (rows_in + 2)
            return rows_in * _SORT_COMPARISON * comparisons + kept * row_bytes(operator.columns)
        case Insert():
            return rows_in * _INSERT_VALUE * len(operator.values)
        case Exchange():
            return rows_in * _exchange_row(operator)
        case Window():
            return rows_in * _WINDOW_CALL * len(operator.calls)
        case PartitionLoop():
            return 0.0
    return operator.rows * PASS_ROW


def starting(operator: Operator) -> float:
    """The cost that more tasks do not divide."""
    if not isinstance(operator, Exchange):
        return 0.0
    return _START_ONE_TASK if operator.streams is Streams.DISTRIBUTE else _START_ALL_TASKS


def _exchange_row(exchange: Exchange) -> float:
    below = exchange.input
    hands_over_groups = (
        isinstance(below, Aggregate) and below.phase is Phase.PARTIAL and not below.order
    )
    if exchange.routing is Routing.BROADCAST or hands_over_groups:
        return 0.0
    merges = exchange.order and exchange.streams is not Streams.DISTRIBUTE
    return _copying(exchange) + (_MERGE_STREAMS_ROW if merges else 0.0)


def transferring(transfer: Transfer, cluster: ClusterShape, is_from_one: bool) -> float:
    """The time that a transfer adds to a query. Each node has one link, whatever its DOP."""
    senders = 1 if is_from_one else cluster.nodes
    has_lanes = transfer.routing not in (None, Routing.BROADCAST)
    sent = transfer.rows / senders
    received = transfer.rows / cluster.nodes if has_lanes else transfer.rows
    values = max(len(transfer.columns), 1)
    packing = (sent * _PACK_VALUE + received * _UNPACK_VALUE) * values / cluster.dop
    moving = max(sent, received) * row_bytes(transfer.columns) * _NETWORK_BYTE
    return _START_STAGE + packing + moving


def merging_runs(rows: float, cluster: ClusterShape) -> float:
    return rows * _MERGE_RUNS_COMPARISON * math.log2(2 * cluster.nodes)


def _copying(operator: Operator) -> float:
    return _EXCHANGE_ROW + _EXCHANGE_BYTE * row_bytes(operator.columns)


def _routing(join: Join) -> Routing | None:
    return join.build.routing if isinstance(join.build, Exchange) else None


def wants_shares(join: Join) -> bool:
    """Hash partitioning cuts the inputs anyway, and a broadcast table is one for all."""
    if _routing(join) is not None:
        return _routing(join) is Routing.HASH
    return bool(join.keys) and _probe(join, in_shares=True) < _probe(join, in_shares=False)


def _probe(join: Join, in_shares: bool) -> float:
    if not in_shares:
        return probe_row(join.build.rows, bool(join.keys))
    storing = 0.0 if _routing(join) else _copying(join.probe)
    return storing + probe_row(join.build.rows / _JOIN_SHARES, has_keys=True)


def _hash_join(join: Join) -> float:
    building = build_row(row_bytes(join.build.columns), join.build_output.is_independent)
    return join.build.rows * building + join.probe.rows * _probe(join, wants_shares(join))


def _joined_rows(join: Join | IndexJoin) -> float:
    return join.rows * (PASS_ROW + evaluation(join.residual))


def _aggregate_row(aggregate: Aggregate) -> float:
    cost = PASS_ROW * len(aggregate.aggregations)
    if aggregate.phase is not Phase.GLOBAL:
        cost += sum(evaluation(a.argument) for a in aggregate.aggregations if a.argument)
    if aggregate.order:
        cost += len(aggregate.keys)
    elif aggregate.keys:
        cost += 4.0 + 21.0 * _cache_misses(aggregate.rows)
    return cost
