"""Prepares and runs the queries that the statements of one batch or procedure need."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from headrace import binder, interruption
from headrace.binder import FullName, TableDefinition
from headrace.cluster import RemoteWork
from headrace.codegen import compile_plan
from headrace.errors import OperationalError
from headrace.nesting import deep_recursion
from headrace.runtime import Execution, Order
from headrace.runtime.execution import OUT_OF_MEMORY
from headrace.runtime.program import Portion
from headrace.session.calculation import Calculation
from headrace.session.cancellation import Cancellation
from headrace.session.catalog import RecordingCatalog
from headrace.session.namespace import Namespace
from headrace.session.planning import Bound, CompiledQuery, DistributedQuery, Job, Planner, Runnable
from headrace.session.reports import QueryFigures, Stopwatch
from headrace.session.results import Chunk
from headrace.session.running import Request, running
from headrace.session.state import SessionState
from headrace.session.variables import Variables
from headrace.storage import Keeper, Partitions, StoredTable
from headrace.syntax import tree
from headrace.syntax.statements import Statement
from headrace.types.sqltype import SqlType, Value

if TYPE_CHECKING:
    import pyarrow as pa


class Runner:
    """`command`, `figures` and `preparing` are those of the statement that is running."""

    def __init__(
        self,
        state: SessionState,
        namespace: Namespace,
        variables: Variables,
        cancellation: Cancellation,
    ) -> None:
        self.state = state
        self.namespace = namespace
        self.variables = variables
        self.cancellation = cancellation
        self.planner = Planner(namespace, variables)
        self.command = ""
        self.figures: QueryFigures | None = None
        self.preparing = (0.0, 0.0)
        self._execution: Execution | None = None  # The last that ran to its end.
        # What a loop evaluates over and over, without even a look at the plan cache.
        self._calculations: dict[tree.Node, Calculation] = {}

    def with_tables(self, tables: Mapping[str, StoredTable]) -> Runner:
        """For SQL of the engine's own, which sees `tables` as table variables."""
        namespace = Namespace(self.namespace.workspace, self.namespace.home, self.namespace.depth)
        namespace.table_variables = dict(self.namespace.table_variables)
        for name, table in tables.items():
            definition = TableDefinition(FullName("", "", name), table.fields, table.indexes)
            namespace.put_table(definition, table)
        runner = Runner(self.state, namespace, self.variables, self.cancellation)
        runner.command, runner.figures = self.command, self.figures
        runner.planner.is_internal = True
        return runner

    @contextmanager
    def writing(self, *targets: tree.ObjectName) -> Iterator[None]:
        """A statement that is known to change only the session's own tables waits for nobody."""
        only_own = bool(targets) and all(target.base[0] in "#@" for target in targets)
        table_variables, workspace = dict(self.namespace.table_variables), self.namespace.workspace
        is_variable = bool(targets) and all(target.base[0] == "@" for target in targets)
        if self.state.options.implicit_transactions and not (
            workspace.transaction_count or is_variable
        ):
            workspace.begin(None)
        try:
            with workspace.writing(self.cancellation, only_own=only_own):
                yield
        except BaseException:
            self.namespace.table_variables = table_variables
            raise

    def configuring(self) -> AbstractContextManager[None]:
        """A setting is stored by a commit, but no rollback undoes it."""
        return self.namespace.workspace.writing(self.cancellation)

    def keeper(self, table: str) -> Keeper:
        return self.namespace.engine.store.keeper(table, is_temporary=table[0] in "#@")

    def prepare(self, job: Job) -> Runnable:
        self.namespace.workspace.lock_for_reading(job.text, self.cancellation)
        watch = Stopwatch() if self.state.options.statistics_time else None
        with interruption.checked_by(self.cancellation.check):
            runnable = self.planner.prepare(job)
        if watch:
            elapsed, cpu = watch.read()
            self.preparing = self.preparing[0] + elapsed, self.preparing[1] + cpu
        return runnable

    def chunks(self, runnable: Runnable) -> Generator[Chunk, None, None]:
        work = runnable.work
        if isinstance(work, Calculation):
            yield Chunk.of_rows(work.fields, work.rows(self.variables.values))
            return
        with closing(self._batches(work, runnable)) as batches:
            for arrays in batches:
                yield Chunk(work.plan.fields, arrays)

    def store(self, job: Job) -> Partitions:
        return self.segments(self.prepare(job))

    def segments(self, runnable: Runnable) -> Partitions:
        """Run a query that has a target."""
        query = runnable.work
        assert not isinstance(query, Calculation) and query.target is not None
        for _ in self._batches(query, runnable):
            pass
        assert self._execution is not None
        return self._execution.take_segments(query.target.index.partition_count)

    def _batches(
        self, query: CompiledQuery | DistributedQuery, runnable: Runnable
    ) -> Generator[list[pa.Array], None, None]:
        """A query that runs out of memory before its first row gets one more try.

        It then runs alone, in code that can spill even the tables that were expected to be small.
        """
        engine, has_rows = self.namespace.engine, False
        remote, portion = None, Portion()
        if isinstance(query, DistributedQuery):
            query, remote, portion = self._last_stage(query, runnable)
        for is_retry in (False, True):
            try:
                with self._running(query, runnable, is_retry, portion) as execution:
                    for arrays in execution.batches():
                        self.cancellation.check()
                        has_rows = True
                        yield arrays
                break
            except OperationalError as error:
                if error.number != OUT_OF_MEMORY or has_rows or is_retry:
                    raise
            if query.program.expected_bytes:
                with deep_recursion:
                    query.program = compile_plan(
                        query.plan, runnable.tables, engine.code_options, 0
                    )
        # The figures keep the execution for its counters, which must not keep any rows alive.
        tables = {name: weakref.ref(table) for name, table in runnable.tables.items()}
        runnable.tables.clear()
        self._execution = execution
        # They are those of the statement's own query, not of one that then maintains an index.
        self.figures = self.figures or QueryFigures(
            query,
            execution,
            runnable.cache_hit,
            tables,
            asked_dop=max(runnable.dop, runnable.hints.maxdop or 0),
            schedulers=engine.schedulers,
            cost_threshold=engine.configuration.cost_threshold.in_use,
            remote=remote,
        )
        self.state.last_query = self.figures

    def _last_stage(
        self, query: DistributedQuery, runnable: Runnable
    ) -> tuple[CompiledQuery, RemoteWork, Portion]:
        """Have the cluster run all the others, and add what they give to the tables."""
        from headrace.cluster.dispatch import run_stages

        engine, last, tables = self.namespace.engine, query.shipped.last, runnable.tables
        assert engine.cluster is not None
        remote, received, bitmaps = run_stages(
            engine.cluster, query.shipped, tables, self.variables.values, self.cancellation.check
        )
        tables.update(received)
        with interruption.checked_by(self.cancellation.check):
            program = last.program(tables, engine.code_options, engine.runtime.trusted_bytes)
        compiled = CompiledQuery(last.stage.plan, program, query.target, query.planning_seconds)
        return compiled, remote, Portion(bitmaps=bitmaps)

    def _running(
        self, query: CompiledQuery, runnable: Runnable, is_sole: bool, portion: Portion
    ) -> AbstractContextManager[Execution]:
        engine, session_id = self.namespace.engine, self.namespace.workspace.session_id
        program = query.program
        order = Order(
            program,
            runnable.tables,
            self.variables.values,
            runnable.dop,
            self.cancellation.check,
            keep=self.keeper(query.target.table) if query.target else None,
            spill_folder=engine.store.scratch.folder,
            is_sole=is_sole,
            portion=portion,
        )
        request = Request(session_id, self.command, runnable.hints.label, query.plan, program)
        return running(engine, request, order, self.cancellation)

    def value(
        self, statement: Statement, node: tree.Expression, type: SqlType, part: Hashable = 0
    ) -> Value:
        """`part` tells one expression of a statement from its others."""
        if known := self._calculations.get(node):
            with deep_recursion:
                return known.value(self.variables.values)
        bind = partial(binder.bind_scalar, node, type=type)
        return self._evaluated(node, Job(statement.text, bind, part=(part, type)))

    def test(self, statement: Statement, node: tree.Condition, part: int = 0) -> bool:
        if known := self._calculations.get(node):
            with deep_recursion:
                return bool(known.value(self.variables.values))
        bind = partial(binder.bind_condition, node)
        return bool(self._evaluated(node, Job(statement.text, bind, part=part)))

    def _evaluated(self, node: tree.Node, job: Job) -> Value:
        runnable = self.prepare(job)
        work = runnable.work
        if isinstance(work, Calculation) and runnable.is_timeless and self.variables.are_all_typed:
            self._calculations[node] = work
        return self._only_value(runnable)

    def _only_value(self, runnable: Runnable) -> Value:
        (value,) = [value for chunk in self.chunks(runnable) for value in chunk.raw_values(0)]
        return value

    def typed_value(
        self, statement: Statement, bind: Callable[[RecordingCatalog], Bound], part: int = 0
    ) -> tuple[Value, SqlType]:
        runnable = self.prepare(Job(statement.text, bind, part=part))
        return self._only_value(runnable), runnable.work.fields[0].type
