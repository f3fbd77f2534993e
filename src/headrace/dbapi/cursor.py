"""PEP 249's cursor. It runs a whole script, and holds the results until they are fetched."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from headrace.dbapi import frames
from headrace.dbapi.typeobjects import ColumnDescription, describe
from headrace.errors import InterfaceError, ProgrammingError, Warning
from headrace.session import Arguments, Event, Message, QueryPlan, ResultSet, Session

if TYPE_CHECKING:
    import pyarrow as pa

    from headrace.dbapi.connection import Connection

Row: TypeAlias = tuple[Any, ...]


def start_script(
    session: Session, sql: str, parameters: Arguments | None
) -> Generator[Event, None, None]:
    if not isinstance(sql, str):
        raise ProgrammingError(f"The SQL must be a str, not {type(sql).__name__}.")
    if parameters is None:
        return session.run(sql)
    is_text = isinstance(parameters, str | bytes | bytearray | memoryview)
    if is_text or not isinstance(parameters, Sequence | Mapping):
        raise ProgrammingError(
            f"Parameters must be a sequence or a mapping, not {type(parameters).__name__}."
        )
    return session.run(sql, parameters)


class _HeldResult:
    """A result set that was read to its end. Rows become Python objects a chunk at a time."""

    def __init__(self, result: ResultSet) -> None:
        self.result = result
        self._chunks = deque(result.chunks)
        self.row_count = sum(map(len, self._chunks))
        self._first_rows: list[Row] | None = None  # Those of the first chunk, once converted.
        self._taken = 0  # How many rows of the first chunk have been fetched.

    def take_rows(self, count: int) -> list[Row]:
        rows: list[Row] = []
        while self._chunks and len(rows) < count:
            if self._first_rows is None:
                self._first_rows = self._chunks[0].rows()
            stop = self._taken + count - len(rows)
            rows += self._first_rows[self._taken : stop]
            self._taken = stop
            if stop >= len(self._first_rows):
                self._chunks.popleft()
                self._first_rows, self._taken = None, 0
        return rows

    def take_table(self) -> pa.Table:
        table = frames.arrow_table(self.result.fields, self._chunks).slice(self._taken)
        self._chunks.clear()
        return table


class Cursor:
    """`messages` holds what PRINT said, in PEP 249's form: `(Warning, Warning(text))`."""

    def __init__(self, connection: Connection) -> None:
        self.arraysize = 1
        self.messages: list[tuple[type[Warning], Warning]] = []
        self._connection = connection
        self._closed = False
        self._results: deque[_HeldResult] = deque()
        self._rows_stored = -1
        self._plan: QueryPlan | None = None

    @property
    def plan(self) -> QueryPlan | None:
        """The actual plans of the queries that the script ran, if any had one."""
        return self._plan

    @property
    def connection(self) -> Connection:
        return self._connection

    @property
    def description(self) -> tuple[ColumnDescription, ...] | None:
        return tuple(map(describe, self._results[0].result.fields)) if self._results else None

    @property
    def rowcount(self) -> int:
        """The rows of the current result set; without one, those last stored; or else -1."""
        return self._results[0].row_count if self._results else self._rows_stored

    def execute(self, sql: str, parameters: Arguments | None = None) -> Self:
        """Run the whole script, raise its first error, and stand on its first result set."""
        self._reset()
        results, self._rows_stored = self._run(sql, parameters)
        self._results.extend(results)
        return self

    def executemany(self, sql: str, parameter_sets: Iterable[Arguments]) -> Self:
        """Run the script once for each set of parameters. `nextset` steps through the results."""
        self._reset()
        if not isinstance(parameter_sets, Iterable):
            kind = type(parameter_sets).__name__
            raise ProgrammingError(f"executemany needs an iterable of parameter sets, not {kind}.")
        runs = [self._run(sql, parameters) for parameters in parameter_sets]
        self._results.extend(result for results, _ in runs for result in results)
        counts = [count for _, count in runs if count >= 0]
        self._rows_stored = sum(counts) if counts else -1
        return self

    def fetchone(self) -> Row | None:
        rows = self._current().take_rows(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int | None = None) -> list[Row]:
        size = self.arraysize if size is None else size
        if not isinstance(size, int) or size < 0:
            raise ProgrammingError(f"The size must be an integer of 0 or more, not {size!r}.")
        return self._current().take_rows(size)

    def fetchall(self) -> list[Row]:
        current = self._current()
        return current.take_rows(current.row_count)

    def arrow(self) -> pa.Table:
        """The rows not yet fetched, as a `pyarrow.Table`."""
        return self._current().take_table()

    def df(self) -> Any:
        """The rows not yet fetched, as a pandas DataFrame."""
        frames.require("pandas")
        return frames.pandas_frame(self._uniquely_named_table())

    def pl(self) -> Any:
        """The rows not yet fetched, as a Polars DataFrame."""
        return frames.require("polars").from_arrow(self._uniquely_named_table())

    def nextset(self) -> bool | None:
        """Move to the next result set and return True, or return None if there is no other."""
        self._session()
        if self._results:
            self._results.popleft()
        return True if self._results else None

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        self._closed = True
        self._results.clear()
        self._plan = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        row = self.fetchone()
        if row is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        self._session()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _session(self) -> Session:
        if self._closed:
            raise InterfaceError("The cursor is closed.")
        return self._connection._open_session()

    def _current(self) -> _HeldResult:
        self._session()
        if not self._results:
            raise ProgrammingError("There is no result set to fetch from.")
        return self._results[0]

    def _uniquely_named_table(self) -> pa.Table:
        current = self._current()
        return current.take_table().rename_columns(current.result.unique_names())

    def _reset(self) -> None:
        self._session()
        self.messages.clear()
        self._results.clear()
        self._rows_stored, self._plan = -1, None

    def _run(self, sql: str, parameters: Arguments | None) -> tuple[list[_HeldResult], int]:
        """The script's result sets, and the number of rows that it last stored, or -1."""
        results = []
        rows_stored = -1
        previous: Event | None = None
        with closing(start_script(self._session(), sql, parameters)) as events:
            for event in events:
                if isinstance(event, ResultSet):
                    results.append(_HeldResult(event))
                elif isinstance(event, Message):
                    self.messages.append((Warning, Warning(event.text)))
                elif not isinstance(previous, ResultSet):
                    rows_stored = event.count
                previous = event
        self._plan = self._session().last_plan
        return results, rows_stored
