"""Runs the statements that read, change or define data."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing

from headrace.errors import ProgrammingError, not_supported
from headrace.files.paths import access_denied
from headrace.plan.physical import Plan
from headrace.session.alterations import Alteration
from headrace.session.assignments import assign
from headrace.session.bulk import loading_statement
from headrace.session.calculation import Calculation
from headrace.session.checking import check_database
from headrace.session.describing import description_of
from headrace.session.export import export
from headrace.session.failures import reported_at
from headrace.session.objects import ObjectStatements
from headrace.session.partitioning import PartitionStatements
from headrace.session.planning import Job
from headrace.session.queries import Runner
from headrace.session.reports import Stopwatch, statistics
from headrace.session.results import Chunk, Event, Message, ResultSet, RowCount
from headrace.session.tables import TableStatements
from headrace.session.workspace import Workspace
from headrace.session.writes import Writes
from headrace.syntax import statements
from headrace.syntax.statements import Change, Insert, ObjectKind, Select, Statement
from headrace.syntax.tree import ObjectName, OpenRowset


def run_statement(runner: Runner, statement: Statement, first_line: int) -> Iterator[Event]:
    state = runner.state
    runner.figures = state.last_query = None
    runner.command, runner.preparing = statement.command, (0.0, 0.0)
    watch = Stopwatch() if state.options.statistics_time else None
    count = yield from _execute(runner, statement, first_line)
    state.row_count = count or 0
    if runner.figures:
        state.queries.append((statement, runner.figures))
    is_assignment = isinstance(statement, Select) and statement.assignments
    if count is not None and not (state.options.nocount or is_assignment):
        yield RowCount(count, statement.command, _returns_rows(statement))
    yield from statistics(statement, runner.figures, state.options, watch, runner.preparing)


def _returns_rows(statement: Statement) -> bool:
    if isinstance(statement, Insert | Change):
        return any(clause.into is None for clause in statement.outputs)
    return isinstance(statement, Select) and not (statement.into or statement.assignments)


def _execute(
    runner: Runner, statement: Statement, first_line: int
) -> Generator[Event, None, int | None]:
    """Gives the number of rows, if the statement has one."""
    engine = runner.namespace.engine
    keeps_rows = isinstance(statement, Select) and (statement.into or statement.assignments)
    if runner.state.options.row_limit and (keeps_rows or isinstance(statement, Insert | Change)):
        raise not_supported("SET ROWCOUNT for a statement that stores or assigns")
    if runner.state.options.format_only and not isinstance(statement, statements.SetOption):
        if isinstance(statement, Select) and not keeps_rows:
            yield description_of(runner, statement)
        return None
    match statement:
        case Select(into=ObjectName() as into):
            with runner.writing(into):
                return TableStatements(runner).select_into(statement, into)
        case Select(into=OpenRowset() as file):
            return _export(runner, statement, file)
        case Select() if statement.assignments:
            return assign(runner, statement)
        case Select():
            return (yield from _select(runner, statement, first_line))
        case Insert() | Change():
            target = statement.table if isinstance(statement, Insert) else statement.target.name
            with runner.writing(target, *(each.into for each in statement.outputs if each.into)):
                written = Writes(runner).write(statement)
            if written.output:
                yield written.output
            return written.rows
        case statements.BulkInsert():
            with runner.writing(statement.table):
                return _bulk_insert(runner, statement)
        case statements.InsertBulk():
            if runner.state.workspace.client is None:
                raise not_supported("INSERT BULK, other than from a client of the server,")
            TableStatements(runner).definition(statement.table, 208)
            runner.state.announced_load = statement
        case statements.Kill():
            _kill(runner.state.workspace, statement.session_id)
        case statements.SetOption():
            is_remote = runner.state.workspace.client is not None
            runner.state.options.set(statement.options, statement.value, is_remote=is_remote)
        case statements.SetIdentityInsert():
            TableStatements(runner).set_identity_insert(statement)
        case statements.Use():
            name = ObjectStatements(runner).database(statement.database).name.database
            runner.namespace.workspace.database = name
            yield Message(f"Changed database context to '{name}'.")
        case statements.Upkeep():
            if statement.table:
                TableStatements(runner).definition(statement.table, 2706)
            if statement.database:
                ObjectStatements(runner).database(statement.database)
        case statements.Reconfigure():
            engine.reconfigure()
        case statements.AlterScopedConfiguration():
            with runner.configuring():
                engine.configuration.set_database_maxdop(statement.maxdop)
        case statements.CheckDatabase():
            yield from check_database(runner, statement)
        case statements.ClearWaits():
            engine.runtime.clear_waits()
        case _:
            with runner.writing(*_defined_tables(statement)):
                _define(runner, statement)
    return None


def _kill(asker: Workspace, session_id: int) -> None:
    if asker.transaction_count:
        raise ProgrammingError("KILL command cannot be used inside user transactions.", 6115)
    victim = asker.engine.workspaces.get(session_id)
    if victim is asker:
        raise ProgrammingError("Cannot use KILL to kill your own process.", 6104)
    if victim is None:
        raise ProgrammingError(f"Process ID {session_id} is not an active process ID.", 6106)
    if victim.client is None:
        raise not_supported("KILL of a session that is no client of the server")
    victim.client.disconnect()


def _defined_tables(statement: Statement) -> tuple[ObjectName, ...]:
    match statement:
        case statements.CreateTable() | statements.TruncateTable():
            return (statement.name,)
        case statements.CreateIndex() | statements.AlterTable():
            return (statement.table,)
        case statements.Drop(kind=ObjectKind.TABLE):
            return statement.names
    return ()


def _define(runner: Runner, statement: Statement) -> None:
    tables, objects = TableStatements(runner), ObjectStatements(runner)
    match statement:
        case statements.CreateTable():
            tables.create_table(statement)
        case statements.AlterTable():
            Alteration(runner, statement).run()
        case statements.TruncateTable():
            tables.truncate(statement)
        case statements.CreateIndex():
            tables.add_index(tables.definition(statement.table, 1088), statement.index)
        case statements.DropIndex():
            for index in statement.indexes:
                tables.drop_index(index, statement.if_exists)
        case statements.Module():
            objects.create_module(statement)
        case statements.CreateDatabase():
            objects.create_database(statement.name)
        case statements.CreateSchema():
            objects.create_schema(statement.name)
        case statements.CreatePartitionFunction():
            PartitionStatements(runner).create_partition_function(statement)
        case statements.CreatePartitionScheme():
            PartitionStatements(runner).create_partition_scheme(statement)
        case statements.Drop():
            is_partitioning = statement.kind.name.startswith("PARTITION")
            owner = PartitionStatements(runner) if is_partitioning else objects
            for name in statement.names:
                owner.drop(statement.kind, name, statement.if_exists)
        case _:
            raise TypeError(statement)


def _bulk_insert(runner: Runner, statement: statements.BulkInsert) -> int:
    table = TableStatements(runner).definition(statement.table, 208)
    entry, _ = runner.namespace.stored(table.name)
    keeps_identity = "KEEPIDENTITY" in dict(statement.options)
    with runner.namespace.workspace.inserting_identity(entry.id if keeps_identity else None):
        return Writes(runner).run_sql(loading_statement(statement, table))


def _export(runner: Runner, statement: Select, file: OpenRowset) -> int:
    runnable, count = runner.prepare(Job.of(statement)), 0

    def counted(chunk: Chunk) -> Chunk:
        nonlocal count
        count += len(chunk)
        return chunk

    paths = runner.namespace.workspace.paths
    if not paths.allows(path := paths.local(file.paths[0])):
        raise access_denied(path)
    with closing(runner.chunks(runnable)) as chunks:
        export(ResultSet(runnable.work.fields, map(counted, chunks)), path, dict(file.options))
    return count


def _select(
    runner: Runner, statement: Select, first_line: int
) -> Generator[Event, None, int | None]:
    runnable = runner.prepare(Job.of(statement))
    work = runnable.work
    if isinstance(work, Calculation):
        rows = work.rows(runner.variables.values)
        yield ResultSet.of_rows(work.fields, rows)
        return len(rows)
    count, limit = 0, runner.state.options.row_limit

    def counted() -> Generator[Chunk, None, None]:
        nonlocal count
        with reported_at(statement.line, first_line), closing(runner.chunks(runnable)) as chunks:
            for chunk in chunks:
                kept = chunk.first(limit - count) if limit else chunk
                count += len(kept)
                yield kept
                if limit and count == limit:
                    return

    with closing(counted()) as chunks:
        yield ResultSet(work.fields, chunks)
        # A statement runs to its end, and can fail, whether or not its rows are wanted.
        for _ in chunks:
            pass
    return count if runner.figures or limit else None


def estimated_plan(runner: Runner, statement: Statement) -> Plan | None:
    match statement:
        case Select() | Insert() | Change():
            return runner.planner.estimated_plan(Job.of(statement))
        case statements.CreateIndex():
            tables = TableStatements(runner)
            job, _, _ = tables.index_build(
                tables.definition(statement.table, 1088), statement.index
            )
            return runner.planner.estimated_plan(job)
    return None
