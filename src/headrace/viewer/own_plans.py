"""A query that ran here: what its showplan XML says, and what that has no place for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headrace.plan.common import TableRef
from headrace.plan.physical import Exchange, Plan, Routing
from headrace.plan.profile import Profile, Span, ThreadCounters
from headrace.showplan import PlannedStatement, nodes_of, plan_xml
from headrace.showplan.expressions import Writer, literal
from headrace.showplan.nodes import writer_for
from headrace.types.sqltype import Value
from headrace.viewer.model import Lane, Probe, PythonFunction, Statement, thread_name
from headrace.viewer.sqlplan import read_statements

_COMMON_SHARE = 0.05


@dataclass(frozen=True)
class Run:
    """`sample` gives some values of a table's column, if the table is still there."""

    statement: PlannedStatement
    planning_seconds: float
    compile_seconds: float
    asked_dop: int
    schedulers: int
    cost_threshold: float
    sample: Callable[[TableRef, int], Sequence[Value]]


def statement_of(run: Run) -> Statement:
    plan, profile = run.statement.plan, run.statement.profile
    assert plan is not None and profile is not None
    (statement,) = read_statements(plan_xml([run.statement]))
    statement.is_own, statement.cost_threshold = True, run.cost_threshold
    statement.asked_dop, statement.schedulers = run.asked_dop, run.schedulers
    statement.elapsed, statement.cpu = profile.elapsed_seconds * 1e3, profile.running_seconds * 1e3
    statement.compile = (run.planning_seconds + run.compile_seconds) * 1e3
    statement.lanes = _lanes(run, profile)
    writer = writer_for(plan)
    statement.python_functions = _python_functions(plan, profile, writer)
    for operator, node, threads in zip(
        statement.operators, plan.operators, profile.operators, strict=True
    ):
        operator.branch, operator.probes = profile.branches[operator.id], _probes(threads)
        for thread, counters in zip(operator.threads, threads, strict=True):
            thread.cpu = counters.running_seconds * 1e3
        if spill := profile.spills.get(operator.id):
            operator.spilled_bytes = spill.written
        if isinstance(node, Exchange) and node.routing is Routing.HASH and node.keys:
            operator.common_key = _common_key(node, writer, run)
    return statement


def _probes(threads: Sequence[ThreadCounters]) -> list[Probe]:
    return [
        Probe(counts[0].bitmap, sum(c.tested for c in counts), sum(c.removed for c in counts))
        for counts in zip(*(thread.probes for thread in threads), strict=True)
    ]


def _lanes(run: Run, profile: Profile) -> list[Lane]:
    def in_milliseconds(spans: Sequence[Span]) -> list[Span]:
        return [Span(state, round(a * 1e3, 4), round(b * 1e3, 4)) for state, a, b in spans]

    planned = -run.compile_seconds
    preparing = [Span("PLANNING", planned - run.planning_seconds, planned)]
    preparing += [Span("COMPILING", planned, 0.0), *profile.optimizations]
    spans = in_milliseconds([span for span in preparing if span.start < span.end])
    return [
        *([Lane("Compiler", None, spans)] if spans else []),
        *(
            Lane(
                f"Thread {thread_name(task.thread, task.node)}",
                task.branch,
                in_milliseconds(task.spans),
            )
            for task in profile.tasks
        ),
    ]


def _python_functions(plan: Plan, profile: Profile, writer: Writer) -> list[PythonFunction]:
    nodes, functions = nodes_of(plan, writer), dict[str, PythonFunction]()
    for call, calls, seconds in profile.python_calls:
        text = writer.expr(call)
        users = (node.id for node in nodes if text in node.description.argument)
        function = functions.setdefault(text, PythonFunction(text, 0, 0.0, next(users, None)))
        function.calls += calls
        function.time += seconds * 1e3
    return list(functions.values())


def _common_key(exchange: Exchange, writer: Writer, run: Run) -> str:
    """Known only if the keys are columns of one table."""
    scans = {writer.scans.get(key) for key in exchange.keys}
    if len(scans) > 1 or (scan := scans.pop()) is None:
        return ""
    samples = [run.sample(scan.table, dict(scan.bindings)[key]) for key in exchange.keys]
    counts = Counter(zip(*samples, strict=False))
    for values, count in counts.most_common(1):
        if count >= max(_COMMON_SHARE * counts.total(), 2):
            terms = (
                f"{writer.name(key)} = {literal(value, key.type).strip('()')[:60]}"
                for key, value in zip(exchange.keys, values, strict=True)
            )
            share = count / counts.total()
            return f"{share:.0%} of a sample of {scan.table.name} has {' and '.join(terms)}."
    return ""
