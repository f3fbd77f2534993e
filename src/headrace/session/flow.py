"""Runs one batch or one call of a procedure: its variables, control flow and errors."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

from headrace import binder
from headrace.errors import Error, InternalError, NotSupportedError, ProgrammingError
from headrace.functions.programs import Jump
from headrace.runtime.execution import CANCELLED
from headrace.session import calls, raising
from headrace.session.batch import estimated_plan, run_statement
from headrace.session.failures import placed, reported_at
from headrace.session.queries import Runner
from headrace.session.reports import described, plan_text, plan_xml
from headrace.session.results import Event, ResultSet, RowCount, raw_columns
from headrace.session.writes import Writes, numbered_table
from headrace.syntax import procedural, statements, tree
from headrace.syntax.procedural import TransactionStep
from headrace.syntax.statements import Statement
from headrace.types.sqltype import INT, Value

_Run: TypeAlias = Generator[Event, None, Jump | None]


class Flow:
    """`status` is what a RETURN gave."""

    def __init__(self, runner: Runner, first_line: int = 1) -> None:
        self.status: Value = 0
        self._runner = runner
        self._state = runner.state
        self._variables = runner.variables
        self._first_line = first_line
        self._declared: set[Statement] = set()

    def events(self, batch: Sequence[Statement]) -> Iterator[Event]:
        for statement in batch:
            if _sets_showplan(statement) and len(batch) > 1:
                message = "The SET SHOWPLAN statements must be the only statements in the batch."
                raise placed(ProgrammingError(message, 1067), statement.line, self._first_line)
        if self._state.options.only_plans and not _sets_showplan(batch[0]):
            yield from self._show_plans(batch)
            return
        for statement in batch:
            # A variable exists from its DECLARE on, whether or not that is ever reached.
            if isinstance(
                statement, procedural.If | procedural.While | procedural.Try | procedural.Block
            ):
                self._declare_all(statement)
            if (yield from self._run([statement])):
                return

    def _run(self, body: Sequence[Statement]) -> _Run:
        state, runner = self._state, self._runner
        for statement in body:
            try:
                runner.cancellation.check()
                state.start_statement()
                if isinstance(statement, procedural.SetVariable):
                    runner.figures = state.last_query = None
                    target = self._variables.target(statement.name)
                    self._variables.assign(
                        target, runner.value(statement, statement.value, target.type)
                    )
                    state.row_count = 1
                elif jump := (yield from self._step(statement)):
                    return jump
                state.error_number = 0
            except Exception as failure:
                error = placed(failure, statement.line, self._first_line)
                if error is failure:
                    raise
                raise error from failure if isinstance(error, InternalError) else None
        return None

    def _step(self, statement: Statement) -> _Run:
        runner, state = self._runner, self._state
        match statement:
            case procedural.Block():
                return (yield from self._run(statement.body))
            case procedural.If():
                arms = enumerate(statement.arms)
                taken = (then for n, (test, then) in arms if runner.test(statement, test, n))
                chosen, state.row_count = next(taken, statement.otherwise), 0
                return (yield from self._run([chosen] if chosen else []))
            case procedural.While():
                return (yield from self._loop(statement))
            case procedural.Break():
                return Jump.BREAK
            case procedural.Continue():
                return Jump.CONTINUE
            case procedural.Return():
                if statement.value:
                    self.status = runner.value(statement, statement.value, INT) or 0
                return Jump.RETURN
            case procedural.Try():
                return (yield from self._try(statement))
            case procedural.Declare():
                self._initialize(statement)
            case statements.CreateTable() if _is_declaration(statement):
                self._declare(statement)
            case procedural.Print() | procedural.Throw() | procedural.Raiserror():
                yield raising.message_of(runner, statement)
                state.row_count = 0
            case procedural.Transaction():
                self._transaction(statement)
            case statements.Execute():
                yield from calls.execute(runner, statement, _call)
            case statements.Insert(source=statements.Execute() as source):
                yield from self._insert_results(statement, source)
            case _:
                yield from run_statement(runner, statement, self._first_line)
        return None

    def _loop(self, statement: procedural.While) -> _Run:
        inner = statement.body
        body = inner.body if isinstance(inner, procedural.Block) else (inner,)
        while self._runner.test(statement, statement.condition):
            jump = yield from self._run(body)
            if jump is Jump.RETURN:
                return jump
            if jump is Jump.BREAK:
                break
            self._state.start_statement()
        return None

    def _try(self, statement: procedural.Try) -> _Run:
        state = self._state
        try:
            return (yield from _with_rows_read(self._run(statement.body)))
        except (NotSupportedError, InternalError):
            raise  # SQL Server would have had no error to handle.
        except Error as error:
            if error.number == CANCELLED:
                raise
            home = self._runner.namespace.home
            error.procedure = error.procedure or (home.base if home else None)
            around, state.caught = state.caught, error
            state.error_number, state.row_count = error.number, 0
        try:
            return (yield from self._run(statement.handler))
        finally:
            state.caught = around

    def _declare_all(self, statement: Statement) -> None:
        for part in tree.descendants(statement):
            if isinstance(part, Statement) and _is_declaration(part):
                with reported_at(part.line, self._first_line):
                    self._declare(part)

    def _declare(self, statement: Statement) -> None:
        if statement in self._declared:
            return
        self._declared.add(statement)
        if isinstance(statement, procedural.Declare):
            for variable in statement.variables:
                self._variables.declare(variable.name, binder.bind_type(variable.type), None)
        else:
            for _ in run_statement(self._runner, statement, self._first_line):
                pass

    def _initialize(self, statement: procedural.Declare) -> None:
        """A variable is not in scope for the rest of its own DECLARE."""
        values = [
            (
                each.name,
                self._runner.value(statement, each.value, binder.bind_type(each.type), part),
            )
            for part, each in enumerate(statement.variables)
            if each.value is not None
        ]
        self._declare(statement)
        for name, value in values:
            self._variables.assign(self._variables.target(name), value)
            self._state.row_count = 1

    def _transaction(self, statement: procedural.Transaction) -> None:
        workspace, self._state.row_count = self._state.workspace, 0
        match statement.step:
            case TransactionStep.BEGIN:
                if workspace.options.implicit_transactions and not workspace.transaction_count:
                    workspace.begin(None)
                workspace.begin(statement.name)
            case TransactionStep.COMMIT:
                workspace.commit()
            case TransactionStep.ROLLBACK:
                workspace.rollback(statement.name)
            case TransactionStep.SAVE:
                workspace.save(statement.name)

    def _insert_results(
        self, statement: statements.Insert, source: statements.Execute
    ) -> Iterator[Event]:
        if statement.outputs:
            message = "The OUTPUT clause cannot be used in an INSERT...EXEC statement."
            raise ProgrammingError(message, 483)
        tables = []
        for event in calls.execute(self._runner, source, _call):
            if isinstance(event, ResultSet):
                tables.append(numbered_table(event.fields, raw_columns(event.fields, event.chunks)))
            elif not isinstance(event, RowCount):
                yield event
        with self._runner.writing(statement.table):
            writes = Writes(self._runner)
            count = sum(writes.insert_rows(statement.table, statement.columns, t) for t in tables)
        self._state.row_count = count
        if not self._state.options.nocount:
            yield RowCount(count)

    def _show_plans(self, batch: Sequence[Statement]) -> Iterator[Event]:
        planned, options = [], self._state.options
        for whole in batch:
            self._declare_all(whole)
            parts = [whole] if isinstance(whole, statements.Module) else tree.descendants(whole)
            for statement in parts:
                if not isinstance(statement, Statement) or _is_call(statement):
                    continue
                with reported_at(statement.line, self._first_line):
                    self._runner.cancellation.check()
                    planned.append(described(statement, estimated_plan(self._runner, statement)))
                    if options.showplan_text:
                        yield from plan_text(planned[-1])
        if options.showplan_xml:
            yield plan_xml(planned)


def _call(runner: Runner, body: Sequence[Statement]) -> Generator[Event, None, Value]:
    flow = Flow(runner)
    if body:
        yield from flow.events(body)
    return flow.status


def _with_rows_read(run: _Run) -> _Run:
    """A query fails while its rows are read, which must be here for a CATCH to see it."""
    with closing(run):
        while True:
            try:
                event = next(run)
            except StopIteration as end:
                jump: Jump | None = end.value
                return jump
            if isinstance(event, ResultSet):
                try:
                    event = replace(event, chunks=iter(list(event.chunks)))
                except Error as error:
                    run.throw(error)  # It passes out through the procedures that it arose in.
            yield event


def _is_declaration(statement: Statement) -> bool:
    is_table = (
        isinstance(statement, statements.CreateTable) and statement.text[:7].upper() == "DECLARE"
    )
    return is_table or isinstance(statement, procedural.Declare)


def _is_call(statement: Statement) -> bool:
    return isinstance(statement, statements.Insert) and isinstance(
        statement.source, statements.Execute
    )


def _sets_showplan(statement: Statement) -> bool:
    options = statement.options if isinstance(statement, statements.SetOption) else ()
    return "SHOWPLAN_TEXT" in options or "SHOWPLAN_XML" in options
