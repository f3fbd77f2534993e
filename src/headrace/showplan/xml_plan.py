"""Showplan XML: statements, their plans' estimates, and what each thread did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from headrace.functions.families.server import DIALECT_VERSION
from headrace.plan.distributed import Transfer
from headrace.plan.physical import Plan, Scan
from headrace.plan.profile import Profile, Spill, ThreadCounters, Traffic
from headrace.showplan.descriptions import runs
from headrace.showplan.nodes import Node, PlannedStatement, nodes_of, partitions_read, writer_for
from headrace.showplan.xml_operators import Operators
from headrace.showplan.xml_scalars import element

_NAMESPACE = "http://schemas.microsoft.com/sqlserver/2004/07/showplan"
_SCHEMA_VERSION = "1.550"


def plan_xml(statements: Sequence[PlannedStatement]) -> str:
    """One document for the statements of a batch."""
    listed = element("Statements", *(_statement(s, id) for id, s in enumerate(statements, start=1)))
    batches = element("BatchSequence", element("Batch", listed))
    root = element(
        "ShowPlanXML", batches, xmlns=_NAMESPACE, Version=_SCHEMA_VERSION, Build=DIALECT_VERSION
    )
    return tostring(root, encoding="unicode")


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _statement(statement: PlannedStatement, id: int) -> Element:
    plan = statement.plan
    return element(
        "StmtSimple",
        _query_plan(plan, statement.profile) if plan else None,
        StatementText=statement.text,
        StatementId=id,
        StatementType=statement.command,
        StatementEstRows=plan and float(plan.root.rows),
        StatementSubTreeCost=plan and float(plan.root.cost),
        RetrievedFromCache=statement.is_from_cache,
    )


def _query_plan(plan: Plan, profile: Profile | None) -> Element:
    operators = Operators(writer_for(plan))
    inputs: dict[int | None, list[Element]] = {}
    for node in reversed(nodes_of(plan, operators.writer)):
        made = _operator(node, operators, inputs.pop(node.id, []), profile)
        inputs.setdefault(node.parent, []).insert(0, made)
    return element(
        "QueryPlan",
        _cluster(plan, profile),
        *([] if profile is None else _execution(plan, profile)),
        *inputs[None],
        DegreeOfParallelism=profile and profile.dop,
        NonParallelPlanReason=plan.serial_reason,
    )


def _cluster(plan: Plan, profile: Profile | None) -> Element | None:
    """The schema has no place of its own for this, nor for what a transfer sends."""
    names = enumerate(profile.nodes if profile else (), start=1)
    nodes = [element("ClusterNode", BrickId=number, Name=name) for number, name in names]
    if not (nodes or plan.local_reason):
        return None
    return element("InternalInfo", element("Cluster", *nodes, LocalPlanReason=plan.local_reason))


def _on_cluster(node: Node, traffic: Traffic | None) -> Element | None:
    is_transfer = isinstance(node.operator, Transfer)
    if not (traffic or is_transfer or node.is_repeated):
        return None
    facts = element(
        "Cluster",
        BetweenNodes=is_transfer or None,
        InEveryPortion=node.is_repeated or None,
        SentBytes=traffic and traffic.packed,
        BytesBetweenNodes=traffic and traffic.crossed,
    )
    return element("InternalInfo", facts)


def _execution(plan: Plan, profile: Profile) -> list[Element | None]:
    threads = None
    if plan.exchanges:
        reservation = element(
            "ThreadReservation", NodeId=0, ReservedThreads=profile.reserved_workers
        )
        used = sum(task.branch > 0 for task in profile.tasks)
        threads = element("ThreadStat", reservation, Branches=len(plan.exchanges), UsedThreads=used)
    counts: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for task in profile.tasks:
        for name, wait in task.waits.items():
            counts[name] += wait.count
            seconds[name] = seconds.get(name, 0.0) + wait.seconds
    waits = [
        element("Wait", WaitType=name, WaitTimeMs=_milliseconds(seconds[name]), WaitCount=count)
        for name, count in sorted(counts.items())
    ]
    # Memory is taken as it is needed, so none is required or granted beforehand.
    memory = element(
        "MemoryGrantInfo",
        SerialRequiredMemory=0,
        SerialDesiredMemory=0,
        MaxUsedMemory=-(-profile.peak_memory // 1024),
    )
    times = element(
        "QueryTimeStats",
        CpuTime=_milliseconds(profile.running_seconds),
        ElapsedTime=_milliseconds(profile.elapsed_seconds),
    )
    return [threads, memory, element("WaitStats", *waits) if waits else None, times]


def _operator(
    node: Node, operators: Operators, inputs: Sequence[Element], profile: Profile | None
) -> Element:
    operator = node.operator
    threads = profile.operators[node.id] if profile else None
    spill = profile.spills.get(node.id) if profile else None
    scan = operator if isinstance(operator, Scan) else None
    is_partitioned = bool(scan and scan.source.partitioning)
    return element(
        "RelOp",
        element("OutputList", *map(operators.reference, operator.columns)),
        _spill_warning(node, spill) if spill else None,
        element("RunTimeInformation", *map(_thread, threads)) if threads else None,
        _partitions(threads) if threads and is_partitioned else None,
        _on_cluster(node, profile.traffic.get(node.id) if profile else None),
        operators.details(operator, inputs),
        NodeId=node.id,
        PhysicalOp=node.description.physical,
        LogicalOp=node.description.logical,
        EstimateRows=float(operator.rows),
        EstimatedRowsRead=scan and float(scan.rows_read),
        EstimateIO=0,
        EstimateCPU=node.own_cost,
        AvgRowSize=node.row_size,
        EstimatedTotalSubtreeCost=float(operator.cost),
        Parallel=node.is_parallel,
        Partitioned=is_partitioned or None,
        EstimateRebinds=node.executions - 1.0,
        EstimateRewinds=0,
        EstimatedExecutionMode="Row",
    )


def _spill_warning(node: Node, spill: Spill) -> Element:
    """SQL Server counts in pages of 8 KB."""
    written, read = (-(-size // 8192) for size in (spill.written, spill.read))
    details = None
    match node.description.physical:
        case "Parallelism":
            details = element("ExchangeSpillDetails", WritesToTempDb=written)
        case "Sort":
            details = element("SortSpillDetails", WritesToTempDb=written, ReadsFromTempDb=read)
        case "Hash Match":
            details = element("HashSpillDetails", WritesToTempDb=written, ReadsFromTempDb=read)
    return element("Warnings", element("SpillToTempDb", SpilledThreadCount=spill.threads), details)


def _thread(thread: ThreadCounters) -> Element:
    return element(
        "RunTimeCountersPerThread",
        Thread=thread.thread,
        BrickId=thread.node or None,
        ActualRows=thread.rows,
        ActualRowsRead=thread.rows_read,
        ActualExecutions=thread.executions,
        ActualEndOfScans=thread.executions if thread.has_ended else 0,
        ActualElapsedms=_milliseconds(thread.elapsed_seconds),
        ActualCPUms=_milliseconds(thread.running_seconds),
        ActualExecutionMode="Row",
    )


def _partitions(threads: Sequence[ThreadCounters]) -> Element:
    numbers = partitions_read(threads)
    ranges = (element("PartitionRange", Start=first, End=last) for first, last in runs(numbers))
    accessed = element("PartitionsAccessed", *ranges, PartitionCount=len(numbers))
    return element("RunTimePartitionSummary", accessed)
