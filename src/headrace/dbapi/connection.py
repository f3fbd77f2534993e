"""`connect`, and PEP 249's connection."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Self

from headrace import errors
from headrace.dbapi import frames
from headrace.dbapi.cursor import Cursor, start_script
from headrace.session import Arguments, Engine, Session

if TYPE_CHECKING:
    import pyarrow as pa


def connect(
    database: str | os.PathLike[str] | None = None,
    *,
    schedulers: int | None = None,
    max_memory: int | str | None = None,
    cluster: str | None = None,
    autocommit: bool = True,
    paths: Mapping[str, str | os.PathLike[str]] | None = None,
    clock: datetime | None = None,
    timeout: float = 0,
) -> Connection:
    """Open the database in a folder, which is made if need be, or else a new one in memory.

    `schedulers` is how many workers run at once, by default one for each usable CPU.
    `max_memory` is a number of bytes, or text such as "512MB".
    `cluster` is the HOST:PORT of a Ray cluster to run queries on, or "auto".
    `paths` maps folders that scripts name, such as `C:\\data`, to local ones.
    `clock` pins what GETDATE and its kin give.
    `timeout` is the seconds after which a script is cancelled.
    """
    engine = Engine.open(database, schedulers, max_memory, cluster)
    connection = Connection(Session(engine, paths, clock))
    connection.autocommit, connection.timeout = autocommit, timeout
    return connection


class Connection:
    """For one thread at a time, except for `cancel`. Leaving a `with` block closes it."""

    Warning = errors.Warning
    Error = errors.Error
    InterfaceError = errors.InterfaceError
    DatabaseError = errors.DatabaseError
    DataError = errors.DataError
    OperationalError = errors.OperationalError
    IntegrityError = errors.IntegrityError
    InternalError = errors.InternalError
    ProgrammingError = errors.ProgrammingError
    NotSupportedError = errors.NotSupportedError

    def __init__(self, session: Session) -> None:
        self._session: Session | None = session

    @property
    def autocommit(self) -> bool:
        """If False, a change begins a transaction, which `commit` or `rollback` ends."""
        return self._open_session().autocommit

    @autocommit.setter
    def autocommit(self, enabled: bool) -> None:
        if not isinstance(enabled, bool):
            raise errors.ProgrammingError(f"autocommit must be True or False, not {enabled!r}.")
        self._open_session().autocommit = enabled

    @property
    def timeout(self) -> float:
        """The seconds after which a script is cancelled. Zero is no limit."""
        return self._open_session().timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        if not (isinstance(seconds, int | float) and 0 <= seconds <= threading.TIMEOUT_MAX):
            raise errors.ProgrammingError(f"timeout must be a number of seconds, not {seconds!r}.")
        self._open_session().timeout = seconds

    def cursor(self) -> Cursor:
        self._open_session()
        return Cursor(self)

    def execute(self, sql: str, parameters: Arguments | None = None) -> Cursor:
        """Run a script on a new cursor. `?` takes a sequence, and `@name` a mapping."""
        return Cursor(self).execute(sql, parameters)

    def executemany(self, sql: str, parameter_sets: Iterable[Arguments]) -> Cursor:
        return Cursor(self).executemany(sql, parameter_sets)

    def stream(self, sql: str, parameters: Arguments | None = None) -> pa.RecordBatchReader:
        """A script's first result set, produced as it is read. Dropping the reader stops it."""
        return frames.arrow_reader(start_script(self._open_session(), sql, parameters))

    def register(self, name: str, frame: object) -> None:
        """Name anything that has `__arrow_c_stream__` as a table, for this connection only."""
        self._open_session().register(name, frame)

    def session(self) -> Connection:
        """Another connection to the same tables and views, for another thread."""
        return Connection(self._open_session().another())

    def cancel(self) -> None:
        """Stop what this connection is running, if anything. From any thread."""
        if session := self._session:
            session.cancel()

    def commit(self) -> None:
        """Commit the open transaction, if there is one."""
        self._open_session().end_transaction(commit=True)

    def rollback(self) -> None:
        self._open_session().end_transaction(commit=False)

    def close(self) -> None:
        """The engine is freed once all of its connections are closed or dropped."""
        session, self._session = self._session, None
        if session:
            session.close()

    def __enter__(self) -> Self:
        self._open_session()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_session(self) -> Session:
        session = self._session
        if session is None:
            raise errors.InterfaceError("The connection is closed.")
        return session
