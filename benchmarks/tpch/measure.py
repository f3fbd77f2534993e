"""Times the queries on both engines in turn, and prints the tables of results."""

import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.timing import WARM_UP_RUNS, alone, in_turn, milliseconds
from benchmarks.tpch.answers import Answer, Row
from benchmarks.tpch.data import Storage, open_duckdb, open_headrace
from benchmarks.tpch.queries import Query
from headrace.runtime import finish_background_compiles

TIMED_RUNS = 5


@dataclass(frozen=True)
class Timing:
    """Milliseconds from sending the text to holding the rows as Python tuples."""

    first: float
    warm: float
    results: list[list[Row]]


def time_query(connection: Any, text: str) -> Timing:
    """The first run counts as one of the warm-up runs."""
    times, results = [], []
    for _ in range(WARM_UP_RUNS + TIMED_RUNS):
        elapsed, rows = milliseconds(connection, text)
        times.append(elapsed)
        results.append(rows)
    # Whatever is timed next must have the CPUs to itself.
    finish_background_compiles()
    return Timing(times[0], statistics.median(times[WARM_UP_RUNS:]), results)


def run_benchmark(folder: Path, queries: Sequence[Query], storage: Storage, threads: int) -> None:
    headrace, session = open_headrace(folder, storage, threads)
    finish_background_compiles()
    with closing(headrace), open_duckdb(folder, storage, threads) as duckdb:
        answers: dict[Query, Answer] = {}

        def time_headrace(query: Query, text: str) -> Timing:
            timing = time_query(headrace, text)
            if query not in answers:
                answers[query] = Answer(query, duckdb)
            for rows in timing.results:
                answers[query].check(rows)
            return timing

        def against_duckdb(query: Query) -> list[float]:
            # DuckDB goes first, or fetching its answer would spoil its first run.
            theirs = time_query(duckdb, query.duckdb_text)
            ours = time_headrace(query, query.text)
            assert session.last_query is not None
            return [
                *_with_ratio(ours.first, theirs.first),
                *_with_ratio(ours.warm, theirs.warm),
                session.last_query.planning_seconds * 1000,
                session.last_query.compile_seconds * 1000,
            ]

        def against_serial(query: Query) -> list[float]:
            times, results = in_turn(headrace, [query.at_maxdop(1), query.at_maxdop(2)], TIMED_RUNS)
            for rows in results:
                answers[query].check(rows)
            # The CPUs of a shared machine are not always two, so show what DuckDB gets of them.
            switched = [f"SET threads = {count}; {query.duckdb_text}" for count in (1, 2)]
            serial, parallel = in_turn(duckdb, switched, TIMED_RUNS)[0]
            duckdb.execute(f"SET threads = {threads}")
            return [*_with_ratio(*times), serial / parallel]

        def beside_busy_thread(query: Query) -> list[float]:
            with _busy_python_thread():
                theirs = time_query(duckdb, query.duckdb_text)
                ours = time_headrace(query, query.text)
            return _with_ratio(ours.warm, theirs.warm)

        title = f"{storage.value.capitalize()} tables"
        headings = ["first", "DuckDB", "ratio", "warm", "DuckDB", "ratio", "plan", "compile"]
        _print_table(f"{title}, in ms", headings, queries, against_duckdb)
        if threads > 1:
            headings = ["MAXDOP 1", "MAXDOP 2", "speed-up", "DuckDB's"]
            _print_table(f"{title}, warm, in ms", headings, queries, against_serial)
        title = f"{title}, warm, beside a busy Python thread, in ms"
        _print_table(title, ["Headrace", "DuckDB", "ratio"], queries, beside_busy_thread)


def peak_memory(folder: Path, queries: Sequence[Query], storage: Storage, threads: int) -> int:
    """The most bytes resident in a new process in which only Headrace loads and runs."""
    return alone(_run_alone, folder, queries, storage, threads)[1]


def _run_alone(folder: Path, queries: Sequence[Query], storage: Storage, threads: int) -> None:
    connection, _ = open_headrace(folder, storage, threads)
    with closing(connection):
        for query in queries:
            for _ in range(WARM_UP_RUNS):
                connection.execute(query.text).fetchall()
        finish_background_compiles()


@contextmanager
def _busy_python_thread() -> Iterator[None]:
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _with_ratio(numerator: float, denominator: float) -> list[float]:
    return [numerator, denominator, numerator / denominator]


def _print_table(
    title: str,
    headings: Sequence[str],
    queries: Sequence[Query],
    measure: Callable[[Query], list[float]],
) -> None:
    """Print each query's line as soon as it is measured, then each column's summary."""

    def print_line(label: str, figures: Sequence[float]) -> None:
        print(f"{label:<8}" + "".join(f"{figure:>10.2f}" for figure in figures), flush=True)

    print(f"\n{title}\n{'':<8}" + "".join(f"{heading:>10}" for heading in headings))
    lines = []
    for query in queries:
        lines.append(measure(query))
        print_line(query.name, lines[-1])
    columns = list(zip(*lines, strict=True))
    print_line("geomean", [statistics.geometric_mean(column) for column in columns])
    print_line("max", [max(column) for column in columns])
