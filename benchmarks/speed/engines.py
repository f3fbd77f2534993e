"""Sets each engine up with a table for each Parquet file of a folder."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headrace.dbapi import Connection
from headrace.session import Engine, Session

if TYPE_CHECKING:
    import duckdb


class Storage(Enum):
    LOADED = "loaded"
    PARQUET = "parquet"


def open_headrace(
    data: Path, storage: Storage, threads: int, **engine: Any
) -> tuple[Connection, Session]:
    """A connection that has the tables, and its session, which has each statement's figures."""
    session = Session(Engine(schedulers=threads, **engine))
    connection = Connection(session)
    for table, path in _quoted_paths(data):
        rows = f"OPENROWSET(BULK {path}, FORMAT = 'PARQUET') AS t"
        if storage is Storage.LOADED:
            connection.execute(f"SELECT * INTO {table} FROM {rows}")
        else:
            connection.execute(f"CREATE VIEW {table} AS SELECT * FROM {rows}")
    return connection, session


def open_duckdb(
    folder: Path, storage: Storage, threads: int, database: Path | str = ":memory:"
) -> duckdb.DuckDBPyConnection:
    # Imported here to keep it out of the process that measures Headrace's memory.
    import duckdb

    from benchmarks.speed.translation import SETUP

    connection = duckdb.connect(database, config={"threads": threads})
    connection.execute(SETUP)
    kind = "TABLE" if storage is Storage.LOADED else "VIEW"
    for table, path in _quoted_paths(folder):
        connection.execute(f"CREATE {kind} {table} AS SELECT * FROM read_parquet({path})")
        connection.execute("CHECKPOINT")  # It compresses the table, which makes queries no slower.
    return connection


def touch_tables(folder: Path) -> None:
    """No engine then has a footer or a column from an earlier query."""
    for path in folder.glob("*.parquet"):
        path.touch()


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _quoted_paths(folder: Path) -> Iterator[tuple[str, str]]:
    return ((path.stem, quoted(path)) for path in sorted(folder.glob("*.parquet")))
