"""Each operator in SQL Server's terms: its names, and its arguments as text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from headrace.functions import qualifying_partitions
from headrace.plan.common import AggregateFunction, Aggregation
from headrace.plan.distributed import Transfer
from headrace.plan.expressions import TRUE, Column, columns_of, conjuncts
from headrace.plan.physical import (
    Aggregate,
    Bitmap,
    Compute,
    Concatenation,
    ConstantScan,
    Exchange,
    Filter,
    Generate,
    IndexJoin,
    Insert,
    Join,
    JoinOutput,
    LastRound,
    MergeJoin,
    Operator,
    PartitionLoop,
    Phase,
    Recursion,
    Scan,
    SequenceProject,
    Sort,
    Spool,
    Top,
    Window,
)
from headrace.plan.tables import CLUSTERED, HEAP, Index
from headrace.showplan.expressions import Writer, quoted

SHOWN_ROWS = 10  # Of a Constant Scan.
_ONE_SIDED_JOINS = {
    JoinOutput.OUTER: "Outer Join",
    JoinOutput.SEMI: "Semi Join",
    JoinOutput.MARK: "Semi Join",
    JoinOutput.ANTI: "Anti Semi Join",
}


@dataclass(frozen=True)
class Description:
    physical: str
    logical: str
    argument: str = ""
    defined: str = ""


def runs(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    groups = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(group) for _, group in groups)]


def spelled_runs(numbers: Sequence[int]) -> str:
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in runs(numbers)) or "none"


def outer_references(loop: IndexJoin | PartitionLoop) -> list[Column]:
    if isinstance(loop, PartitionLoop):
        return [loop.partition]
    used = columns_of(*loop.inner.seek_terms)
    return [column for column in loop.outer.columns if column in used]


def shown_aggregations(aggregate: Aggregate) -> Sequence[Aggregation]:
    """A global aggregate that is handed states shares its aggregations with the partial one."""
    if aggregate.phase is not Phase.GLOBAL or aggregate.order:
        return aggregate.aggregations
    combining = {AggregateFunction.COUNT: AggregateFunction.SUM}
    return [
        Aggregation(each.column, combining.get(each.function, each.function), each.column)
        for each in aggregate.aggregations
    ]


def _clauses(*clauses: tuple[str, str]) -> str:
    return ", ".join(f"{name}:({text})" for name, text in clauses if text)


def _plain(name: str, *clauses: tuple[str, str], defined: str = "") -> Description:
    return Description(name, name, _clauses(*clauses), defined)


def describe(operator: Operator, writer: Writer) -> Description:
    match operator:
        case Scan():
            return _scan(operator, writer)
        case ConstantScan():
            rows = [f"({writer.list(row)})" for row in operator.values[:SHOWN_ROWS] if row]
            more = ["…"] if rows and len(operator.values) > SHOWN_ROWS else []
            return _plain("Constant Scan", ("VALUES", ",".join(rows + more)))
        case Filter():
            return _plain("Filter", ("WHERE", writer.expr(operator.predicate)))
        case Compute():
            defined = ", ".join(
                f"{writer.column(column)}={writer.expr(expr)}"
                for column, expr in operator.definitions
            )
            return _plain("Compute Scalar", ("DEFINE", defined), defined=defined)
        case Bitmap():
            name = quoted(operator.name)
            argument = _clauses(("HASH", writer.list(operator.keys)), ("DEFINE", name))
            return Description("Bitmap", "Bitmap Create", argument, name)
        case Join():
            return _join(operator, writer)
        case IndexJoin() | PartitionLoop():
            return _loops(operator, writer)
        case Aggregate():
            return _aggregate(operator, writer)
        case Sort():
            argument = _clauses(("ORDER BY", writer.order(operator.order)))
            if operator.limit is None:
                return Description("Sort", "Sort", argument)
            return Description(
                "Sort", "TopN Sort", f"TOP {writer.expr(operator.limit)}, {argument}"
            )
        case Top():
            counts = ("OFFSET EXPRESSION", operator.offset), ("TOP EXPRESSION", operator.count)
            return _plain("Top", *((name, writer.expr(n)) for name, n in counts if n is not None))
        case SequenceProject():
            defined = f"{writer.column(operator.column)}={operator.function.value}"
            argument = _clauses(("GROUP BY", writer.list(operator.partition)), ("DEFINE", defined))
            return Description("Sequence Project", "Compute Scalar", argument, defined)
        case Window():
            defined = ", ".join(
                f"{writer.column(c.column)}={writer.window(c)}" for c in operator.calls
            )
            parts = ("PARTITION COLUMNS", writer.list(operator.partition)), ("DEFINE", defined)
            return _plain("Window Aggregate", *parts, defined=defined)
        case Generate():
            call = f"{operator.function.value}({writer.list(operator.arguments)})"
            defined = writer.list([operator.value, operator.ordinal])
            return _plain("Table-valued function", ("OBJECT", call), defined=defined)
        case Spool():
            return Description("Table Spool", "Eager Spool")
        case LastRound():
            return Description(
                "Table Spool", "Lazy Spool", "WITH STACK", writer.list(operator.outputs)
            )
        case Concatenation() | Recursion():
            outputs = operator.outputs if isinstance(operator, Recursion) else operator.columns
            feeds = zip(outputs, zip(*operator.sources, strict=True), strict=True)
            defined = ", ".join(f"{writer.column(c)} = ({writer.list(f)})" for c, f in feeds)
            return _plain("Concatenation", defined=defined)
        case Exchange():
            routing = [f"{operator.routing.value} Partitioning"] if operator.routing else []
            clauses = _clauses(
                ("PARTITION COLUMNS", writer.list(operator.routing_columns)),
                ("ORDER BY", writer.order(operator.order)),
            )
            between = ["Between Nodes"] if isinstance(operator, Transfer) else []
            argument = ", ".join(filter(None, [*between, *routing, clauses]))
            return Description("Parallelism", operator.streams.value, argument)
        case Insert():
            target = operator.target
            source = _object(target.table, target.index)
            clauses = _clauses(("OBJECT", source), ("SET", writer.list(operator.values)))
            kind = "Index" if target.is_index_build else _structure(target.index)
            return Description(f"{kind} Insert", "Insert", clauses)
    raise TypeError(operator)


def _structure(index: Index) -> str:
    return {HEAP: "Table", CLUSTERED: "Clustered Index"}.get(index.id, "Index")


def _object(table: str, index: Index) -> str:
    return ".".join(map(quoted, filter(None, [table, index.name])))


def _partitions(scan: Scan, writer: Writer) -> str:
    """Those that constants leave. Parameters may rule out more."""
    partitioning, column = scan.source.partitioning, scan.partitioning_column
    if scan.partition is not None:
        return writer.column(scan.partition)
    if partitioning is None:
        return ""
    if column is None:
        return spelled_runs(range(1, partitioning.function.count + 1))
    numbers = qualifying_partitions(partitioning.function, column, scan.partition_filter, {})
    return spelled_runs(sorted(numbers))


def _scan(scan: Scan, writer: Writer) -> Description:
    source = _object(scan.table.name, scan.source)
    if scan.alias and scan.alias != scan.table.name:
        source += f" AS {quoted(scan.alias)}"
    terms = conjuncts(scan.predicate)
    write = writer.term if len(terms) + len(scan.probes) > 1 else writer.expr
    probes = map(writer.probe, scan.probes)
    argument = _clauses(
        ("OBJECT", source),
        ("PARTITIONS", _partitions(scan, writer)),
        ("SEEK", " AND ".join(map(writer.expr, scan.seek_terms))),
        ("WHERE", " AND ".join([*map(write, terms), *probes])),
    )
    name = f"{_structure(scan.source)} {'Seek' if scan.seek else 'Scan'}"
    order = ", ORDERED FORWARD" if scan.ordered else ""
    return Description(name, name, argument + order, writer.list(c for c, _ in scan.bindings))


def _join_name(build: JoinOutput, probe: JoinOutput) -> str:
    """The build side is the left one."""
    if build is probe:
        return "Inner Join" if build is JoinOutput.MATCHED else "Full Outer Join"
    if build in _ONE_SIDED_JOINS:
        return f"Left {_ONE_SIDED_JOINS[build]}"
    return f"Right {_ONE_SIDED_JOINS[probe]}"


def _join(join: Join, writer: Writer) -> Description:
    residual = "" if join.residual == TRUE else writer.expr(join.residual)
    defined = "" if join.mark is None else f"{writer.column(join.mark)} = [PROBE VALUE]"
    name = _join_name(join.build_output, join.probe_output)
    if not join.keys:
        argument = _clauses(("WHERE", residual), ("DEFINE", defined))
        return Description("Nested Loops", name, argument, defined)
    build = writer.list(key.build for key in join.keys)
    probe = writer.list(key.probe for key in join.keys)
    physical, word = (
        ("Merge Join", "MERGE") if isinstance(join, MergeJoin) else ("Hash Match", "HASH")
    )
    argument = _clauses((word, f"{build})=({probe}"), ("RESIDUAL", residual), ("DEFINE", defined))
    return Description(physical, name, argument, defined)


def _loops(loop: IndexJoin | PartitionLoop, writer: Writer) -> Description:
    name, residual, defined = "Inner Join", "", ""
    if isinstance(loop, IndexJoin):
        name = _join_name(loop.output, JoinOutput.MATCHED)
        residual = "" if loop.residual == TRUE else writer.expr(loop.residual)
        defined = "" if loop.mark is None else f"{writer.column(loop.mark)} = [PROBE VALUE]"
    references = writer.list(outer_references(loop))
    argument = _clauses(("OUTER REFERENCES", references), ("WHERE", residual), ("DEFINE", defined))
    return Description("Nested Loops", name, argument, defined)


def _aggregate(aggregate: Aggregate, writer: Writer) -> Description:
    shown = shown_aggregations(aggregate)
    defined = ", ".join(f"{writer.column(a.column)}={writer.aggregate(a)}" for a in shown)
    is_stream = bool(aggregate.order) or not aggregate.keys
    keys = writer.list(aggregate.keys)
    argument = _clauses(("GROUP BY" if is_stream else "HASH", keys), ("DEFINE", defined))
    if is_stream:
        return Description("Stream Aggregate", "Aggregate", argument, defined)
    logical = "Partial Aggregate" if aggregate.phase is Phase.PARTIAL else "Aggregate"
    return Description("Hash Match", logical, argument, defined)
