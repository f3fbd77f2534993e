"""From a statement to something that can run, through the plan cache."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from headrace import binder
from headrace.binder import BoundChange, ChangeLayout
from headrace.cluster import ShippedPlan
from headrace.codegen import compile_plan
from headrace.nesting import deep_recursion
from headrace.optimizer import PlanSettings, optimize
from headrace.plan.common import Hints, TableRef, Target
from headrace.plan.distributed import DistributedPlan
from headrace.plan.expressions import Expr
from headrace.plan.logical import Query
from headrace.plan.physical import Plan
from headrace.runtime import Program
from headrace.runtime.program import similar_row_counts
from headrace.session.calculation import Calculation
from headrace.session.catalog import Dependencies, RecordingCatalog, Tables
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.session.variables import Variables
from headrace.storage import Table
from headrace.storage.shipping import reach_of
from headrace.syntax.statements import Change, Insert, Select, ValueRows
from headrace.syntax.tree import SelectBlock
from headrace.types.sqltype import Field

_ONLY_MAXDOP = re.compile(r"\bOPTION\s*\(\s*MAXDOP\s+\d+\s*\)\Z", re.IGNORECASE)
_ONLY_MAXDOP_LENGTH = 64  # How far from a statement's end to look for that.
_WRITES_HERE = "It maintains a table, which only this process does."

Bound: TypeAlias = Query | BoundChange | Expr | Calculation


@dataclass
class CompiledQuery:
    """`planning_seconds` is what binding and optimizing took.

    `program` is replaced if it turns out to need more memory than it expected.
    """

    plan: Plan
    program: Program
    target: Target | None
    planning_seconds: float
    layout: ChangeLayout | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.plan.fields


@dataclass(frozen=True)
class DistributedQuery:
    """Its stages are compiled where they run, once their inputs are there."""

    shipped: ShippedPlan
    target: Target | None
    planning_seconds: float
    row_counts: Mapping[TableRef, int]

    @property
    def plan(self) -> Plan:
        return self.shipped.plan

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.plan.fields

    def suits(self, tables: Tables) -> bool:
        """Whether the tables are of about the sizes that it was planned for."""
        counts = ((tables[name].row_count, rows) for name, rows in self.row_counts.items())
        return all(now in similar_row_counts(then) for now, then in counts)


Work: TypeAlias = CompiledQuery | DistributedQuery | Calculation


@dataclass(frozen=True)
class Prepared:
    """An entry of the plan cache."""

    dependencies: Dependencies
    work: Work


class Runnable(NamedTuple):
    work: Work
    tables: Tables
    dop: int
    cache_hit: bool
    hints: Hints
    is_timeless: bool = False  # It depends on nothing but the types of its variables.


class Job(NamedTuple):
    """What `bind` makes of `part` of the statement `text`, or of the `given` rows."""

    text: str
    bind: Callable[[RecordingCatalog], Bound]
    hints: Hints = Hints()
    part: Hashable = 0
    given: Table | None = None

    @staticmethod
    def of(statement: Select | Insert | Change) -> Job:
        return Job(_text_without_maxdop(statement), partial(_bind, statement), statement.hints)


class Planner:
    """Prepares the statements of one batch. Those that the engine wrote stay off the cluster."""

    def __init__(self, namespace: Namespace, variables: Variables) -> None:
        self.is_internal = False
        self._namespace = namespace
        self._engine = namespace.engine
        self._variables = variables

    def catalog(self) -> RecordingCatalog:
        """For binding what no plan will be made of."""
        return RecordingCatalog(Moment(self._namespace, self._variables))

    def prepare(self, job: Job) -> Runnable:
        """The job, ready for the present tables. It is serial if workers are too few."""
        runnable = self._prepare(job, self._settings(job))
        work, free = runnable.work, self._engine.runtime.free_workers
        if isinstance(work, CompiledQuery) and len(work.program.branches) > max(free, 1):
            return self._prepare(job, PlanSettings(1, serial_reason="EstimatedDOPIsOne"))
        return runnable

    def _prepare(self, job: Job, settings: PlanSettings) -> Runnable:
        moment, key = Moment(self._namespace, self._variables, job.given), self._key(job, settings)
        if not job.hints.recompile and (cached := self._cached(key, moment, settings.dop)):
            prepared, tables = cached
            is_timeless = not prepared.dependencies
            return Runnable(prepared.work, tables, settings.dop, True, job.hints, is_timeless)
        catalog = RecordingCatalog(moment)
        with deep_recursion:
            work = self._build(job, catalog, settings)
        if not job.hints.recompile:
            engine = self._engine
            cache = engine.calculations if isinstance(work, Calculation) else engine.plans
            cache.put(key, Prepared(catalog.dependencies, work))
        return Runnable(work, catalog.tables, settings.dop, False, job.hints)

    def estimated_plan(self, job: Job) -> Plan | None:
        """The plan that the job would run, if it needs one. Nothing is compiled."""
        moment, settings = (
            Moment(self._namespace, self._variables, job.given),
            self._settings(job),
        )
        if cached := self._cached(self._key(job, settings), moment, settings.dop):
            return None if isinstance(work := cached[0].work, Calculation) else work.plan
        catalog = RecordingCatalog(moment)
        with deep_recursion:
            bound = job.bind(catalog)
            if isinstance(bound, Query | BoundChange):
                return _plan_of(bound, catalog.tables, settings)
        return None

    def _settings(self, job: Job) -> PlanSettings:
        configuration, forced = self._engine.configuration, self._namespace.workspace.forced_dop
        hints = replace(job.hints, maxdop=forced) if forced else job.hints
        settings = PlanSettings(configuration.dop(hints), configuration.cost_threshold.in_use)
        if self._engine.schedulers == 1 and hints.maxdop != 1:
            settings = replace(settings, serial_reason="EstimatedDOPIsOne")
        if (cluster := self._engine.cluster) is None:
            return settings
        if self.is_internal or job.given is not None:
            return replace(settings, local_reason=_WRITES_HERE)
        if (limit := configuration.dop_limit(hints)) == 1:
            return replace(settings, local_reason="MAXDOP is 1.")
        return replace(settings, cluster=cluster.shape(limit))

    def _key(self, job: Job, settings: PlanSettings) -> Hashable:
        """A parallel plan serves every DOP."""
        kind = settings.cost_threshold if settings.dop > 1 else settings.serial_reason
        place = (settings.cluster, settings.cost_threshold) if settings.cluster else None
        return job.text, job.part, self._variables.signature(job.text), kind, place

    def _cached(self, key: Hashable, moment: Moment, dop: int) -> tuple[Prepared, Tables] | None:
        prepared = self._engine.plans.get(key) or self._engine.calculations.get(key)
        if prepared is None:
            return None
        work, tables = prepared.work, prepared.dependencies.resolve(moment)
        if tables is None:
            return None
        if isinstance(work, Calculation):
            return prepared, tables
        if isinstance(work, DistributedQuery):
            return (prepared, tables) if work.suits(tables) else None
        fits = work.plan.only_dop in (None, dop) and work.program.holds_for(tables)
        return (prepared, tables) if fits else None

    def _build(self, job: Job, catalog: RecordingCatalog, settings: PlanSettings) -> Work:
        start = time.perf_counter()
        bound = job.bind(catalog)
        if isinstance(bound, Calculation):
            return bound
        if isinstance(bound, Expr):
            return Calculation.of_value(bound)
        plan = _plan_of(bound, catalog.tables, settings)
        planning_seconds = time.perf_counter() - start
        layout = None
        if isinstance(bound, BoundChange):
            layout = bound.layout
            bound = bound.query
        if isinstance(plan, DistributedPlan):
            row_counts = {name: table.row_count for name, table in catalog.tables.items()}
            shipped = ShippedPlan(plan, self._engine.code_options)
            return DistributedQuery(shipped, bound.target, planning_seconds, row_counts)
        program = compile_plan(
            plan, catalog.tables, self._engine.code_options, self._engine.runtime.trusted_bytes
        )
        return CompiledQuery(plan, program, bound.target, planning_seconds, layout)


def _plan_of(bound: Query | BoundChange, tables: Tables, settings: PlanSettings) -> Plan:
    if settings.cluster and isinstance(bound, BoundChange):
        settings = replace(settings, cluster=None, local_reason=_WRITES_HERE)
    elif settings.cluster:
        settings = replace(settings, reach=lambda name: reach_of(tables[name]))
    return optimize(
        bound.query if isinstance(bound, BoundChange) else bound, tables.__getitem__, settings
    )


def _bind(statement: Select | Insert | Change, catalog: RecordingCatalog) -> Bound:
    if isinstance(statement, Change):
        return binder.bind_change(statement, catalog)
    if isinstance(statement, Insert):
        rows = binder.bind_insert(statement, catalog)
        if isinstance(rows, Query) and isinstance(statement.source, ValueRows):
            return Calculation.of_query(rows) or rows
        return rows
    query = binder.bind_query(statement, catalog)
    body = statement.query.body
    if isinstance(body, SelectBlock) and not body.sources and query.target is None:
        return Calculation.of_query(query) or query
    return query


def _text_without_maxdop(statement: Select | Insert | Change) -> str:
    """A plan holds no DOP, so statements that differ only in this hint can share one."""
    text = statement.text
    if statement.hints.maxdop is None:
        return text
    hint = _ONLY_MAXDOP.search(text, max(len(text) - _ONLY_MAXDOP_LENGTH, 0))
    return text[: hint.start()].rstrip() if hint else text
