"""The cost of a database on disk, and work that is larger than max_memory."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import headrace
from benchmarks.speed.answers import Answer, Row
from benchmarks.speed.engines import Storage, open_duckdb, open_headrace
from benchmarks.speed.queries import Query, own_queries
from benchmarks.timing import alone, milliseconds, process_figure
from headrace.runtime import finish_background_compiles, usable_cpus

MB = 2**20


def load_to_disk(data: Path) -> None:
    threads, queries = usable_cpus(), own_queries("tpch")
    with tempfile.TemporaryDirectory() as scratch:
        folder, file = Path(scratch, "headrace"), Path(scratch, "duckdb")
        start = time.perf_counter()
        open_duckdb(data, Storage.LOADED, threads, file).close()
        middle = time.perf_counter()
        open_headrace(data, Storage.LOADED, threads, folder=folder)[0].close()
        ours, theirs = time.perf_counter() - middle, middle - start
        print(f"Loading: {ours:.1f} s, {ours / theirs:.2f} of DuckDB's time")
        size = sum(each.stat().st_size for each in folder.rglob("*"))
        print(f"On disk: {size / MB:.0f} MB, {size / file.stat().st_size:.2f} of DuckDB's")
        finish_background_compiles()
        start = time.perf_counter()
        with headrace.connect(folder) as connection:
            print(f"Opening: {(time.perf_counter() - start) * 1000:.0f} ms")
            _check(data, queries, [connection.execute(each.text).fetchall() for each in queries])


def _check(data: Path, queries: Sequence[Query], results: Sequence[list[Row]]) -> None:
    with open_duckdb(data, Storage.PARQUET, usable_cpus()) as oracle:
        for query, rows in zip(queries, results, strict=True):
            Answer(query, oracle).check(rows)
    print("Every answer agrees with DuckDB's.")


def _run_once(data: Path, max_memory: str | None) -> list[tuple[float, list[Row], int]]:
    """Each query's seconds, rows and spilled bytes."""
    connection, session = open_headrace(data, Storage.PARQUET, usable_cpus(), max_memory=max_memory)
    runs = []
    with closing(connection):
        for query in own_queries("tpch"):
            elapsed, rows = milliseconds(connection, query.text)
            assert session.last_query is not None
            spills = session.last_query.profile.spills.values()
            runs.append((elapsed / 1000, rows, sum(spill.written for spill in spills)))
    return runs


def run_tpch(data: Path, max_memory: str) -> None:
    """Each query once, in order, in a new process."""
    (free, free_peak), (bound, peak) = (alone(_run_once, data, each) for each in (None, max_memory))
    print(f"{'':<6}{'unbounded':>12}{max_memory:>12}{'spilled MB':>12}")
    for query, one, other in zip(own_queries("tpch"), free, bound, strict=True):
        print(f"{query.name:<6}{one[0]:>12.2f}{other[0]:>12.2f}{other[2] / MB:>12.0f}")
    free_time, bound_time = (sum(run[0] for run in runs) for runs in (free, bound))
    print(f"{'all':<6}{free_time:>12.2f}{bound_time:>12.2f}: {bound_time / free_time:.2f} times")
    print(f"{'MB':<6}{free_peak / MB:>12.0f}{peak / MB:>12.0f}")
    _check(data, own_queries("tpch"), [rows for _, rows, _ in bound])


def _join_skewed(max_memory: str, rows: int) -> float:
    query = f"""
        SELECT COUNT_BIG(*), SUM(CAST(b.n AS bigint))
        FROM (SELECT IIF(value % 2 = 0, 7, value) k, value n FROM GENERATE_SERIES(1, {rows})) b
        JOIN GENERATE_SERIES(1, {rows}) p ON p.value = b.k OPTION (FORCE ORDER, HASH JOIN)"""
    elapsed, found = milliseconds(headrace.connect(max_memory=max_memory), query)
    assert found == [(rows, rows * (rows + 1) // 2)], found
    return elapsed / 1000


def run_skewed_join(max_memory: str, rows: int = 100_000_000) -> None:
    seconds, peak = alone(_join_skewed, max_memory, rows)
    print(
        f"A join that builds on {rows:,} rows, half of one key: {seconds:.1f} s, {peak / MB:.0f} MB"
    )


def _rows_query(rows: int) -> str:
    return f"SELECT value, CONCAT('row number ', value) FROM GENERATE_SERIES(1, {rows})"


def _stream(rows: int) -> None:
    connection = headrace.connect(max_memory="256MB")
    assert sum(map(len, connection.stream(_rows_query(rows)))) == rows


def _pipe(rows: int) -> int:
    """The command's peak, in bytes."""
    options = ["--max-memory", "256MB", "--format", "csv", "-Q", _rows_query(rows)]
    lines = peak = 0
    with subprocess.Popen([sys.executable, "-m", "headrace", *options], stdout=-1) as command:
        while command.stdout and (text := command.stdout.read(16 * MB)):
            lines += text.count(b"\n")
            with suppress(IndexError):  # It has ended.
                peak = process_figure("VmHWM", command.pid) * 1024
    assert lines == rows + 1
    return peak


def hand_over_rows() -> None:
    for rows in (30_000_000, 100_000_000):
        streamed, piped = alone(_stream, rows)[1] / MB, _pipe(rows) / MB
        print(f"{rows:,} rows peak at {streamed:.0f} MB by stream(), {piped:.0f} MB by the command")
