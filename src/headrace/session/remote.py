"""A session of the server: batches without GO, typed calls, bulk loads and transaction requests."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.errors import ProgrammingError
from headrace.functions.families.metadata import name_parts
from headrace.functions.families.server import DIALECT_VERSION
from headrace.session.bulk import receiving_statement
from headrace.session.cancellation import Cancellation
from headrace.session.describing import undeclared_parameters
from headrace.session.engine import Engine
from headrace.session.entries import MASTER
from headrace.session.failures import reported_at
from headrace.session.flow import Flow
from headrace.session.namespace import Namespace
from headrace.session.options import ISOLATION_LEVELS, Options
from headrace.session.path_map import PathMap
from headrace.session.queries import Runner
from headrace.session.results import Chunk, Event, RowCount, raw_columns
from headrace.session.scripts import statements_of
from headrace.session.session import Session
from headrace.session.state import SessionState
from headrace.session.tables import TableStatements
from headrace.session.variables import Variables
from headrace.session.workspace import Client
from headrace.session.writes import Writes, numbered_table
from headrace.syntax import Batch
from headrace.syntax.quoting import quoted_name
from headrace.types.sqltype import INT, Field, SqlType, Value

__all__ = [
    "DIALECT_VERSION",
    "ISOLATION_LEVELS",
    "Client",
    "Passed",
    "RemoteSession",
    "Returned",
]

_PARAMETER_NAME = re.compile(r"@[\w@#$]+")
_STATUS = "@status"


class Passed(NamedTuple):
    """An argument of a call. Without a name, it goes by its position."""

    name: str
    type: SqlType
    value: Value
    is_output: bool = False
    is_default: bool = False


class Returned(NamedTuple):
    """Ends a call. `values` are those of its arguments afterwards."""

    status: int
    values: Sequence[Value]


class RemoteSession(Session):
    """A request is stopped through `cancellation`, even before it has begun to run."""

    def __init__(
        self,
        engine: Engine,
        client: Client,
        database: str,
        paths: Mapping[str, str | os.PathLike[str]],
        allowed_folders: Sequence[Path],
    ) -> None:
        super().__init__(engine)
        self.cancellation = Cancellation()
        workspace = self._workspace
        workspace.paths, workspace.client = PathMap(paths, allowed_folders), client
        entry = Namespace(workspace).container(database or MASTER)
        workspace.forget_snapshot()
        if entry is None:
            self.close()
            message = f'Cannot open database "{database}" requested by the login. The login failed.'
            raise ProgrammingError(message, 4060)
        workspace.database = self._first_database = entry.name.database

    @property
    def id(self) -> int:
        return self._workspace.session_id

    @property
    def database(self) -> str:
        return self._workspace.database

    @property
    def text_size(self) -> int | None:
        return self._state.options.text_size

    @property
    def transaction(self) -> int:
        """The number of the open one, or zero."""
        return self._workspace.transactions_begun if self._workspace.transaction_count else 0

    def was_committed(self, transaction: int) -> bool:
        return self._workspace.last_commit >= transaction

    def expect_request(self) -> None:
        """What was cancelled before does not carry over."""
        self.cancellation = Cancellation()

    def _runner(self, arguments: Mapping[str, tuple[Value, SqlType]]) -> Runner:
        variables = Variables(self._state, {})
        for name, (value, type) in arguments.items():
            variables.declare(name, type, value)
        return Runner(self._state, Namespace(self._workspace), variables, self.cancellation)

    def batch(self, text: str) -> Generator[Event, None, None]:
        def events() -> Iterator[Event]:
            if statements := statements_of(Batch(text, 1)):
                yield from Flow(self._runner({})).events(statements)

        self._state.announced_load = None
        return self._guarded(events(), self.cancellation)

    def call(
        self, procedure: str, arguments: Sequence[Passed]
    ) -> Generator[Event | Returned, None, None]:
        def events() -> Iterator[Event | Returned]:
            given = {f"@{number}": (each.value, each.type) for number, each in enumerate(arguments)}
            runner = self._runner(given | {_STATUS: (0, INT)})
            name = ".".join(part and quoted_name(part) for part in name_parts(procedure))
            listed = ", ".join(map(_written, given, arguments))
            statements = statements_of(Batch(f"EXEC {_STATUS} = {name} {listed}", 1))
            yield from Flow(runner).events(statements)
            values = runner.variables.values
            yield Returned(int(values[_STATUS] or 0), [values[name] for name in given])

        return self._guarded(events(), self.cancellation)

    def load(
        self, fields: Sequence[Field], chunks: Iterable[Chunk]
    ) -> Generator[Event, None, None]:
        """Store the rows that INSERT BULK announced: all of them, or none."""
        statement, self._state.announced_load = self._state.announced_load, None

        def events() -> Iterator[Event]:
            if statement is None:
                raise ProgrammingError("Bulk load data was sent without an INSERT BULK.", 4022)
            if len(fields) != len(statement.columns):
                raise ProgrammingError("The bulk load's columns are not INSERT BULK's.", 4816)
            runner = self._runner({})
            self._state.start_statement()
            rows = numbered_table(fields, raw_columns(fields, chunks))
            with reported_at(1, 1), runner.writing(statement.table):
                table = TableStatements(runner).definition(statement.table, 208)
                sql = receiving_statement(statement, table)
                named = [table.fields[n] for n in table.ordinals_of(statement.columns)]
                table_id = runner.namespace.stored(table.name)[0].id
                keeps_identity = any(map(table.is_identity, named))
                with self._workspace.inserting_identity(table_id if keeps_identity else None):
                    count = Writes(runner).run_sql(sql, rows)
            yield RowCount(count, "INSERT BULK")

        return self._guarded(events(), self.cancellation)

    def undeclared_parameters(self, text: str, declared: str) -> dict[str, SqlType]:
        try:
            return undeclared_parameters(Namespace(self._workspace), text, declared)
        finally:
            self._workspace.forget_snapshot()

    def begin(self, name: str, isolation: str | None) -> None:
        self._state.options.isolation = isolation or self._state.options.isolation
        self._workspace.begin(name or None)

    def commit(self) -> None:
        self._workspace.commit()

    def rollback(self, name: str) -> None:
        self._workspace.rollback(name or None)

    def save(self, name: str) -> None:
        self._workspace.save(name)

    def reset(self, *, keeps_transaction: bool) -> None:
        """As it was after the login, for the next user of a pooled connection."""
        workspace = self._workspace
        if not keeps_transaction:
            self.end_transaction(commit=False)
        workspace.own, workspace.options, workspace.identity_insert = {}, Options(), None
        workspace.database = self._first_database
        self._state = SessionState(workspace)


def _written(variable: str, argument: Passed) -> str:
    if argument.name and not _PARAMETER_NAME.fullmatch(argument.name):
        raise ProgrammingError(f"{argument.name!r} is not a valid parameter name.", 8145)
    value = f"{variable} OUTPUT" if argument.is_output else variable
    name = f"{argument.name} = " if argument.name else ""
    return name + ("DEFAULT" if argument.is_default else value)
