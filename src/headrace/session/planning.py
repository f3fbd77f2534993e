"""From a statement to something that can run, through the plan cache."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from headrace import binder
from headrace.binder import BoundChange, ChangeLayout
from headrace.codegen import compile_plan
from headrace.nesting import deep_recursion
from headrace.optimizer import PlanSettings, optimize
from headrace.plan.common import Hints, Target
from headrace.plan.expressions import Expr
from headrace.plan.logical import Query
from headrace.plan.physical import Plan
from headrace.runtime import Program
from headrace.session.calculation import Calculation
from headrace.session.catalog import Dependencies, RecordingCatalog, Tables
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.session.variables import Variables
from headrace.storage import Table
from headrace.syntax.statements import Change, Insert, Select, ValueRows
from headrace.syntax.tree import SelectBlock
from headrace.types.sqltype import Field

_ONLY_MAXDOP = re.compile(r"\bOPTION\s*\(\s*MAXDOP\s+\d+\s*\)\Z", re.IGNORECASE)
_ONLY_MAXDOP_LENGTH = 64  # How far from a statement's end to look for that.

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
class Prepared:
    """An entry of the plan cache."""

    dependencies: Dependencies
    work: CompiledQuery | Calculation


class Runnable(NamedTuple):
    work: CompiledQuery | Calculation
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
    """Prepares the statements of one batch."""

    def __init__(self, namespace: Namespace, variables: Variables) -> None:
        self._namespace = namespace
        self._engine = namespace.engine
        self._variables = variables

    def catalog(self) -> RecordingCatalog:
        """For binding what no plan will be made of."""
        return RecordingCatalog(Moment(self._namespace, self._variables))

    def prepare(self, job: Job) -> Runnable:
        """The job, ready for the present tables. It is serial if workers are too few."""
        runnable = self._prepare(job, self._settings(job.hints))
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
            self._settings(job.hints),
        )
        if cached := self._cached(self._key(job, settings), moment, settings.dop):
            return work.plan if isinstance(work := cached[0].work, CompiledQuery) else None
        catalog = RecordingCatalog(moment)
        with deep_recursion:
            bound = job.bind(catalog)
            bound = bound.query if isinstance(bound, BoundChange) else bound
            return (
                optimize(bound, catalog.tables.__getitem__, settings)
                if isinstance(bound, Query)
                else None
            )

    def _settings(self, hints: Hints) -> PlanSettings:
        configuration, forced = self._engine.configuration, self._namespace.workspace.forced_dop
        hints = replace(hints, maxdop=forced) if forced else hints
        settings = PlanSettings(configuration.dop(hints), configuration.cost_threshold.in_use)
        if self._engine.schedulers == 1 and hints.maxdop != 1:
            return replace(settings, serial_reason="EstimatedDOPIsOne")
        return settings

    def _key(self, job: Job, settings: PlanSettings) -> Hashable:
        """A parallel plan serves every DOP."""
        kind = settings.cost_threshold if settings.dop > 1 else settings.serial_reason
        return job.text, job.part, self._variables.signature(job.text), kind

    def _cached(self, key: Hashable, moment: Moment, dop: int) -> tuple[Prepared, Tables] | None:
        prepared = self._engine.plans.get(key) or self._engine.calculations.get(key)
        if prepared is None:
            return None
        work, tables = prepared.work, prepared.dependencies.resolve(moment)
        if tables is None:
            return None
        if isinstance(work, Calculation):
            return prepared, tables
        fits = work.plan.only_dop in (None, dop) and work.program.holds_for(tables)
        return (prepared, tables) if fits else None

    def _build(
        self, job: Job, catalog: RecordingCatalog, settings: PlanSettings
    ) -> CompiledQuery | Calculation:
        start = time.perf_counter()
        bound = job.bind(catalog)
        if isinstance(bound, Calculation):
            return bound
        if isinstance(bound, Expr):
            return Calculation.of_value(bound)
        layout = None
        if isinstance(bound, BoundChange):
            layout = bound.layout
            bound = bound.query
        plan = optimize(bound, catalog.tables.__getitem__, settings)
        planning_seconds = time.perf_counter() - start
        program = compile_plan(
            plan, catalog.tables, self._engine.code_options, self._engine.runtime.trusted_bytes
        )
        return CompiledQuery(plan, program, bound.target, planning_seconds, layout)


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
