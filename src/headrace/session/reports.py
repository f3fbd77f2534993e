"""What the SHOWPLAN and STATISTICS options report of a statement."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from headrace import showplan, viewer
from headrace.cluster import RemoteWork, whole_profile
from headrace.errors import Error
from headrace.nesting import deep_recursion
from headrace.plan.common import TableRef
from headrace.plan.physical import Plan
from headrace.plan.profile import Profile
from headrace.runtime import Execution
from headrace.session.options import Options
from headrace.session.planning import CompiledQuery
from headrace.session.results import ActualPlan, Chunk, Event, Message, ResultSet
from headrace.storage import Table
from headrace.syntax.statements import Statement
from headrace.types.sqltype import Field, Value, nvarchar

_TEXT_FIELDS = (Field("StmtText", nvarchar(), nullable=False),)
_XML_FIELDS = (Field("Microsoft SQL Server 2005 XML Showplan", nvarchar(), nullable=False),)


@dataclass(frozen=True)
class QueryFigures:
    """How a compiled query was prepared, and what its execution did."""

    query: CompiledQuery
    execution: Execution
    cache_hit: bool
    tables: Mapping[TableRef, Callable[[], Table | None]]  # Weak references.
    asked_dop: int
    schedulers: int
    cost_threshold: float
    remote: RemoteWork | None = None  # If so, `query` is the last stage.

    @cached_property
    def profile(self) -> Profile:
        """Read on demand, as that costs more than the rest of a warm statement."""
        profile = self.execution.profile()
        if self.remote is None:
            return profile
        return whole_profile(self.remote, profile, self.execution.started - self.remote.started)

    @property
    def plan(self) -> Plan:
        return self.remote.plan if self.remote else self.query.plan

    @property
    def planning_seconds(self) -> float:
        return self.query.planning_seconds

    @property
    def compile_seconds(self) -> float:
        """Grows when the code is optimized in the background."""
        return self.query.program.compile_seconds

    def planned(self, statement: Statement) -> showplan.PlannedStatement:
        return showplan.PlannedStatement(
            statement.text, statement.command, self.plan, self.profile, self.cache_hit
        )

    def run_of(self, statement: Statement) -> viewer.Run:
        program = self.query.program
        compiling = program.generation_seconds + program.code.first_compile_seconds
        return viewer.Run(
            self.planned(statement),
            0.0 if self.cache_hit else self.planning_seconds,
            0.0 if self.cache_hit or self.remote else compiling,
            self.profile.dop if self.remote else self.asked_dop,
            self.schedulers,
            self.cost_threshold,
            self._sample,
        )

    def _sample(self, name: TableRef, ordinal: int) -> Sequence[Value]:
        with suppress(Error):  # Its file may have changed since.
            if (table := self.tables[name]()) is not None:
                return table.sample(ordinal)
        return ()


def plan_of(queries: Sequence[tuple[Statement, QueryFigures]]) -> viewer.QueryPlan | None:
    runs = [partial(figures.run_of, statement) for statement, figures in queries]
    return viewer.plan_of_runs(runs) if runs else None


class Stopwatch:
    """Elapsed time, and the CPU time of the thread that runs the statement."""

    def __init__(self) -> None:
        self._started = time.perf_counter(), time.thread_time()

    def read(self) -> tuple[float, float]:
        return time.perf_counter() - self._started[0], time.thread_time() - self._started[1]


def described(statement: Statement, plan: Plan | None) -> showplan.PlannedStatement:
    return showplan.PlannedStatement(statement.text, statement.command, plan)


def plan_text(statement: showplan.PlannedStatement) -> Iterator[Event]:
    yield ResultSet.of_rows(_TEXT_FIELDS, [(statement.text,)])
    if statement.plan is not None:
        with deep_recursion:
            lines = showplan.plan_lines(statement.plan)
        yield ResultSet.of_rows(_TEXT_FIELDS, [(line,) for line in lines])


def plan_xml(statements: Sequence[showplan.PlannedStatement]) -> Event:
    with deep_recursion:
        return ResultSet.of_rows(_XML_FIELDS, [(showplan.plan_xml(statements),)])


def _tree(figures: QueryFigures, statement: Statement, is_rich: bool) -> list[str]:
    with deep_recursion:
        lines = showplan.actual_plan_lines(figures.plan, figures.profile, with_bars=is_rich)
        findings = (
            viewer.plan_of_runs([partial(figures.run_of, statement)]).findings if is_rich else []
        )
    return lines + [line for finding in findings for line in ("", *str(finding).split("\n", 2))]


def statistics(
    statement: Statement,
    figures: QueryFigures | None,
    options: Options,
    watch: Stopwatch | None,
    preparing: tuple[float, float],
) -> Iterator[Event]:
    """`preparing` is the part of the watch's times that went into planning and compiling."""
    times = watch and watch.read()
    if figures and (options.statistics_profile or options.statistics_xml):
        run = figures.planned(statement)
        if options.statistics_profile:
            with deep_recursion:
                fields, rows = showplan.profile_rows(run)
            tree = partial(_tree, figures, statement)
            yield ActualPlan(fields, iter([Chunk.of_rows(fields, rows)]), tree)
        if options.statistics_xml:
            yield plan_xml([run])
    if times and options.statistics_time:
        elapsed, cpu = (total - part for total, part in zip(times, preparing, strict=True))
        cpu += figures.profile.running_seconds if figures else 0.0
        yield Message(
            "SQL Server parse and compile time: \n"
            f"   CPU time = {preparing[1] * 1000:.0f} ms, "
            f"elapsed time = {preparing[0] * 1000:.0f} ms."
        )
        yield Message(
            " SQL Server Execution Times:\n"
            f"   CPU time = {cpu * 1000:.0f} ms,  elapsed time = {elapsed * 1000:.0f} ms."
        )
