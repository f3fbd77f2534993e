"""Reads showplan XML. Operators are known by their structure, so unknown ones draw too."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError

from headrace.errors import DataError
from headrace.viewer.model import Operator, Probe, Statement, Thread

MOST_OPERATORS = 20_000
_PAGE_BYTES = 8192
_LONGEST_DETAIL = 4000
_BITMAP = re.compile(r"(Opt_)?Bitmap\d+")
_WORD_STARTS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NOT_DETAILS = ("RunTimeInformation", "MemoryFractions", "InternalInfo")


def read_statements(text: str) -> list[Statement]:
    """Those that have a plan."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(text.strip(), forbid_dtd=True)
    except DefusedXmlException:
        raise DataError("It declares a DTD or entities, which no plan does.") from None
    except ParseError as error:
        raise DataError(f"It is not XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if next(root.iter("ShowPlanXML"), None) is None:
        raise DataError(f"It is XML of <{root.tag[:80]}>, where a plan has <ShowPlanXML>.")
    if sum(1 for _ in root.iter("RelOp")) > MOST_OPERATORS:
        raise DataError(f"It has more than {MOST_OPERATORS:,} operators.")
    statements, pending = [], [(root, root)]
    while pending:
        element, statement = pending.pop()
        statement = element if "StatementText" in element.attrib else statement
        if element.tag == "QueryPlan" and (top := element.find("RelOp")) is not None:
            statements.append(_statement(statement, element, top))
        else:
            pending += [(child, statement) for child in reversed(element)]
    if not statements:
        raise DataError("None of its statements has a plan.")
    return statements


def _number(element: Element | None, name: str, unit: float = 1) -> float | None:
    written = None if element is None else element.get(name)
    if written is None:
        return None
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise DataError(f"Its {name} is '{written[:40]}', which is no quantity.")
    return min(number, 1e100) * unit


def _statement(statement: Element, plan: Element, top: Element) -> Statement:
    times, dop = plan.find("QueryTimeStats"), _number(plan, "DegreeOfParallelism")
    cluster = next(plan.iterfind("InternalInfo/Cluster"), Element(""))
    return Statement(
        text=statement.get("StatementText", "").strip(),
        operators=_operators(top),
        cost=_number(statement, "StatementSubTreeCost"),
        dop=None if dop is None else max(int(dop), 1),
        serial_reason=plan.get("NonParallelPlanReason", ""),
        elapsed=_number(times, "ElapsedTime"),
        cpu=_number(times, "CpuTime"),
        compile=_number(plan, "CompileTime"),
        memory_bytes=_number(plan.find("MemoryGrantInfo"), "MaxUsedMemory", 1024),
        waits={
            wait.get("WaitType", ""): _number(wait, "WaitTimeMs") or 0.0
            for wait in plan.iterfind("WaitStats/Wait")
        },
        nodes=[node.get("Name", "") for node in cluster],
        local_reason=cluster.get("LocalPlanReason", ""),
    )


def _within(element: Element, ends: Iterable[str] = ()) -> Iterator[Element]:
    """All that is below an element, in order, but not what is below a RelOp or one of `ends`."""
    closed, pending = {"RelOp", *ends}, list(reversed(element))
    while pending:
        part = pending.pop()
        yield part
        if part.tag not in closed:
            pending += reversed(part)


def _operators(top: Element) -> list[Operator]:
    operators: list[Operator] = []
    pending: list[tuple[Element, int | None, int, bool]] = [(top, None, 0, False)]
    branches = 0
    while pending:
        element, parent, branch, is_parallel = pending.pop()
        parts = list(_within(element))
        operator = _operator(element, parts, len(operators), parent)
        operator.branch, operator.is_parallel = branch, is_parallel
        operators.append(operator)
        if operator.is_exchange:
            branch = branches = branches + 1
            is_parallel = operator.logical != "Distribute Streams"
        inputs = [part for part in parts if part.tag == "RelOp"]
        pending += [(each, operator.id, branch, is_parallel) for each in reversed(inputs)]
    return operators


def _operator(element: Element, parts: list[Element], id: int, parent: int | None) -> Operator:
    def named(*tags: str) -> list[Element]:
        return [part for part in parts if part.tag in tags]

    executions = 1 + sum(_number(element, f"Estimate{n}") or 0 for n in ("Rebinds", "Rewinds"))
    writes = [_number(part, "WritesToTempDb", _PAGE_BYTES) for part in parts]
    tests = [part for part in named("Intrinsic") if part.get("FunctionName") == "PROBE"]
    threads = sorted(
        map(_thread, named("RunTimeCountersPerThread")), key=lambda t: (t.node, t.number)
    )
    cluster = next(iter(named("Cluster")), Element(""))
    if len(threads) > 1 and threads[0].number == 0 and not threads[0].rows:
        del threads[0]  # The coordinator, which SQL Server lists under parallel operators too.
    return Operator(
        id,
        parent,
        physical=element.get("PhysicalOp", "Unknown"),
        logical=element.get("LogicalOp", ""),
        node_id=element.get("NodeId", str(id)),
        subject=next((_unquoted(part.get("Table", "")) for part in named("Object")), ""),
        estimated_rows=(_number(element, "EstimateRows") or 0) * executions,
        threads=threads,
        routing=next((part.get("PartitioningType", "") for part in named("Parallelism")), ""),
        keys=", ".join(map(_text, named("PartitionColumns"))),
        bitmaps=_bitmaps(part[0] for part in named("DefinedValue") if len(part)),
        probes=[Probe(name) for name in _bitmaps([*tests, *named("ProbeColumn")])],
        has_spilled=any(writes) or bool(named("SpillToTempDb")),
        spilled_bytes=sum(filter(None, writes)) or None,
        is_between_nodes="BetweenNodes" in cluster.attrib,
        is_repeated="InEveryPortion" in cluster.attrib,
        sent_bytes=_number(cluster, "SentBytes"),
        bytes_between_nodes=_number(cluster, "BytesBetweenNodes"),
        details=_details(element),
    )


def _thread(counters: Element) -> Thread:
    number, rows = (_number(counters, name) or 0 for name in ("Thread", "ActualRows"))
    rows_read, cpu = _number(counters, "ActualRowsRead"), _number(counters, "ActualCPUms")
    has_run, node = _number(counters, "ActualExecutions") != 0, _number(counters, "BrickId") or 0
    return Thread(int(number), rows, rows_read, cpu, has_run, int(node))


def _bitmaps(elements: Iterable[Element]) -> list[str]:
    names = (part.get("Column", "") for each in elements for part in (each, *_within(each)))
    return list(dict.fromkeys(filter(_BITMAP.fullmatch, names)))


def _unquoted(name: str) -> str:
    return name[1:-1].replace("]]", "]") if name.startswith("[") and name.endswith("]") else name


def _column(reference: Element) -> str:
    owner = reference.get("Alias") or reference.get("Table")
    return ".".join(map(_unquoted, filter(None, [owner, reference.get("Column")])))


def _text(element: Element) -> str:
    """Its columns and expressions, or else its attributes."""
    if element.tag == "DefinedValues":
        return ", ".join(filter(None, (_terms(each, " = ") for each in element)))
    attributes = (
        f"{name}={value}"
        for part in (element, *_within(element))
        for name, value in part.attrib.items()
    )
    return _terms(element, ", ") or ", ".join(attributes)


def _terms(element: Element, separator: str) -> str:
    terms = []
    for part in _within(element, ["ScalarOperator", "ColumnReference", "OrderByColumn"]):
        if part.tag == "OrderByColumn":
            is_ascending = part.get("Ascending") in ("true", "1")
            terms += [f"{_column(each)} {'ASC' if is_ascending else 'DESC'}" for each in part]
        elif part.tag == "ColumnReference":
            terms.append(_column(part))
        elif part.tag == "ScalarOperator":
            terms.append(part.get("ScalarString", ""))
    return separator.join(filter(None, terms))


def _details(element: Element) -> list[tuple[str, str]]:
    """The last child of a RelOp says what it does."""
    *common, own = [child for child in element if child.tag not in _NOT_DETAILS] or [element]
    parts = [child for child in (*own, *common) if child.tag != "RelOp"]
    details = [(_WORD_STARTS.sub(" ", part.tag).capitalize(), _text(part)) for part in parts]
    details.append(("Estimated cost, with inputs", element.get("EstimatedTotalSubtreeCost", "")))
    return [
        (name, text if len(text) <= _LONGEST_DETAIL else text[:_LONGEST_DETAIL] + "…")
        for name, text in details
        if text
    ]
