"""One connection's view of an engine."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from headrace.binder import FullName
from headrace.errors import Error, ProgrammingError
from headrace.files import open_frame
from headrace.session.cancellation import Cancellation
from headrace.session.engine import Engine
from headrace.session.entries import Entry
from headrace.session.flow import Flow
from headrace.session.namespace import Namespace, name_in_use
from headrace.session.path_map import PathMap
from headrace.session.queries import Runner
from headrace.session.reports import QueryFigures, plan_of
from headrace.session.results import Event
from headrace.session.running import progress_of
from headrace.session.scripts import batches_of, statements_of
from headrace.session.state import SessionState
from headrace.session.variables import Arguments, Variables, arguments_by_batch
from headrace.session.workspace import Workspace
from headrace.storage import ExternalTable
from headrace.syntax.lexer import MAX_NAME_LENGTH
from headrace.syntax.tree import ObjectName
from headrace.viewer import QueryPlan

_T = TypeVar("_T")


class Session:
    """#temp tables, frames and SET options. For one thread at a time, except for `cancel`."""

    def __init__(
        self,
        engine: Engine,
        paths: Mapping[str, str | os.PathLike[str]] | None = None,
        clock: datetime | None = None,
    ) -> None:
        if not isinstance(clock, datetime | None):
            raise ProgrammingError(f"clock must be a datetime, not {clock!r}.")
        self.engine = engine
        self._paths = paths or {}
        self._workspace = Workspace(engine, PathMap(self._paths))
        self._state = SessionState(self._workspace, clock)
        self.timeout: float = 0  # The seconds that a script may take; zero is no limit.
        self._running: set[Cancellation] = set()

    def another(self) -> "Session":
        """One on the same engine, with the same paths, clock, timeout and autocommit."""
        other = Session(self.engine, self._paths, self._state.clock)
        other.timeout, other.autocommit = self.timeout, self.autocommit
        return other

    @property
    def last_query(self) -> QueryFigures | None:
        """The figures of the latest statement, if it ran a compiled query to its end."""
        return self._state.last_query

    @property
    def last_plan(self) -> QueryPlan | None:
        """Of the latest script's queries."""
        return plan_of(self._state.queries)

    @contextmanager
    def at_dop(self, dop: int) -> Iterator[None]:
        """Whatever the hints and settings say."""
        self._workspace.forced_dop = dop
        try:
            yield
        finally:
            self._workspace.forced_dop = 0

    def progress(self) -> float | None:
        """The estimated share of the running query that is done. From any thread."""
        return progress_of(self.engine, self._workspace.session_id)

    def names(self) -> set[str]:
        """Of the databases, schemas, objects and columns that a statement could use."""
        entries = [*self._workspace.shared.values(), *self._workspace.own.values()]
        self._workspace.forget_snapshot()
        tables = [each.definition for each in entries if each.definition]
        columns = {field.name for table in tables for field in table.fields}
        return columns | {part for each in entries for part in each.name if part}

    def run(self, script: str, arguments: Arguments = ()) -> Generator[Event, None, None]:
        """Run a script, only as far as its events are taken.

        An error comes from this stream or from a result set's chunks. Closing the stream, or
        dropping it, stops the running query and skips the rest of the script.
        """
        cancellation = Cancellation()
        return self._guarded(self._events(script, arguments, cancellation), cancellation)

    def _guarded(
        self, events: Iterator[_T], cancellation: Cancellation
    ) -> Generator[_T, None, None]:
        self._state.queries.clear()
        self._running.add(cancellation)
        with self.engine.store.reading(), cancellation.timed(self.timeout):
            try:
                yield from events
            except Error:
                if self._state.options.xact_abort:
                    self.end_transaction(commit=False)
                raise
            finally:
                self._running.discard(cancellation)
                self._workspace.forget_snapshot()

    def _events(
        self, script: str, arguments: Arguments, cancellation: Cancellation
    ) -> Iterator[Event]:
        batches = batches_of(script)
        for batch, given in zip(batches, arguments_by_batch(batches, arguments), strict=True):
            statements = statements_of(batch)
            for _ in range(batch.repeat if statements else 0):
                namespace, variables = Namespace(self._workspace), Variables(self._state, given)
                runner = Runner(self._state, namespace, variables, cancellation)
                yield from Flow(runner, batch.first_line).events(statements)

    @property
    def autocommit(self) -> bool:
        return not self._state.options.implicit_transactions

    @autocommit.setter
    def autocommit(self, enabled: bool) -> None:
        """Turning it on commits, as in ODBC."""
        if enabled and not self.autocommit:
            self.end_transaction(commit=True)
        self._state.options.implicit_transactions = not enabled

    def register(self, name: str, frame: object) -> None:
        """Make a data frame a table of this session. It replaces only another frame."""
        if not isinstance(name, str) or not 0 < len(name.strip()) <= len(name) <= MAX_NAME_LENGTH:
            raise ProgrammingError(
                f"A frame's name must be text of 1 to {MAX_NAME_LENGTH} characters, not {name!r}."
            )
        namespace, full = Namespace(self._workspace), FullName("", "", name)
        table = ExternalTable(open_frame(name, frame), self.engine.pool)
        existing = namespace.entry(ObjectName(1, (name,)))
        self._workspace.forget_snapshot()
        if existing and not isinstance(existing.content, ExternalTable):
            raise name_in_use(name)
        full = namespace.new_name(ObjectName(1, (name,))) if name.startswith("#") else full
        self._workspace.own[full.key] = Entry(next(self.engine.store.object_ids), full, table)

    def end_transaction(self, *, commit: bool) -> None:
        """End the one that a script left open, if any."""
        while self._workspace.transaction_count:
            if commit:
                self._workspace.commit()
            else:
                self._workspace.rollback()

    def cancel(self) -> None:
        """Stop the scripts that are running, if any. From any thread."""
        for cancellation in self._running.copy():
            cancellation.request()

    def close(self) -> None:
        self.cancel()
        self._workspace.close()
