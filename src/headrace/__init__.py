"""Headrace: an embedded, parallel, analytical SQL engine for T-SQL, as a PEP 249 module."""

from importlib import import_module
from typing import TYPE_CHECKING

from headrace.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "Finding",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "QueryPlan",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]

apilevel = "2.0"
threadsafety = 1  # Threads share the module; each takes its own connection with `session()`.
paramstyle = "qmark"

if TYPE_CHECKING:
    from headrace.dbapi.connection import Connection, connect
    from headrace.dbapi.cursor import Cursor
    from headrace.dbapi.typeobjects import (
        BINARY,
        DATETIME,
        NUMBER,
        ROWID,
        STRING,
        Binary,
        Date,
        DateFromTicks,
        Time,
        TimeFromTicks,
        Timestamp,
        TimestampFromTicks,
    )
    from headrace.session import Finding, QueryPlan
else:
    # The engine loads on first use, so that `headrace --help` need not wait for it.

    def __getattr__(name: str) -> object:
        if name in ("connect", "Connection", "Cursor"):
            return getattr(import_module("headrace.dbapi"), name)
        if name in ("Finding", "QueryPlan"):
            return getattr(import_module("headrace.session"), name)
        if name in __all__:
            return getattr(import_module("headrace.dbapi.typeobjects"), name)
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
