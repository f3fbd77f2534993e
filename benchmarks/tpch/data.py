"""Generates the tables as Parquet, and sets each engine up over them."""

from __future__ import annotations

import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headrace.dbapi import Connection
from headrace.session import Engine, Session

if TYPE_CHECKING:
    import duckdb

DATA_FOLDER = Path(__file__).parents[2] / ".data"
TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")


class Storage(Enum):
    LOADED = "loaded"
    PARQUET = "parquet"


def generate(folder: Path, scale: float) -> None:
    """Write the tables that `folder` lacks. An interrupted run leaves no partial file there."""
    missing = [table for table in TABLES if not (folder / f"{table}.parquet").exists()]
    if not missing:
        return
    folder.mkdir(parents=True, exist_ok=True)
    generator = shutil.which("tpcgen-cli", path=sysconfig.get_path("scripts")) or "tpcgen-cli"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        options = [f"--scale-factor={scale}", f"--tables={','.join(missing)}", "--quiet"]
        subprocess.run([generator, "tpch", "parquet", *options, "-o", scratch], check=True)
        for file in Path(scratch).iterdir():
            file.rename(folder / file.name)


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

    connection = duckdb.connect(database, config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    kind = "TABLE" if storage is Storage.LOADED else "VIEW"
    for table, path in _quoted_paths(folder):
        connection.execute(f"CREATE {kind} {table} AS SELECT * FROM read_parquet({path})")
    return connection


def _quoted_paths(folder: Path) -> Iterator[tuple[str, str]]:
    for table in TABLES:
        path = str(folder / f"{table}.parquet").replace("'", "''")
        yield table, f"'{path}'"
