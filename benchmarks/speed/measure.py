"""Times a suite's queries on both engines in turn, and prints the tables of results."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.answers import Answer
from benchmarks.speed.engines import Storage, open_duckdb, open_headrace, touch_tables
from benchmarks.speed.queries import Query
from benchmarks.timing import WARM_UP_RUNS, timed
from headrace.runtime import finish_background_compiles

TIMED_RUNS = 5

Table = dict[str, dict[str, float]]  # By heading, then by query.
Run = Callable[[], Any]


def warm_in_turn(*runs: Run) -> list[float]:
    """The median warm time of each. They take turns, to share any noise."""
    for run in runs:
        for _ in range(WARM_UP_RUNS - 1):
            run()
    finish_background_compiles()
    rounds = [[timed(run)[0] for run in runs] for _ in range(TIMED_RUNS)]
    finish_background_compiles()
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


@dataclass(frozen=True)
class Workload:
    folder: Path
    queries: Sequence[Query]
    storage: Storage
    threads: int
    as_arrow: bool


class Race:
    """Both engines, with the same tables. A time runs from sending text to holding rows."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        setup = (workload.folder, workload.storage, workload.threads)
        self._duckdb = open_duckdb(*setup)  # First, as it needs most memory while it loads.
        self._headrace, self._session = open_headrace(*setup)
        finish_background_compiles()

    def close(self) -> None:
        self._headrace.close()
        self._duckdb.close()

    def _ours(self, text: str) -> Any:
        cursor = self._headrace.execute(text)
        return cursor.arrow() if self._workload.as_arrow else cursor.fetchall()

    def _theirs(self, text: str) -> Any:
        if self._workload.as_arrow:
            return self._duckdb.sql(text).to_arrow_table()
        return self._duckdb.execute(text).fetchall()

    def _runs(self, query: Query) -> tuple[Run, Run]:
        return partial(self._ours, query.text), partial(self._theirs, query.duckdb_text)

    def against_duckdb(self, query: Query) -> dict[str, float]:
        ours, theirs = self._runs(query)
        if self._workload.storage is Storage.PARQUET:
            touch_tables(self._workload.folder)
        their_first = timed(theirs)[0]
        our_first, first_rows = timed(ours)
        our_warm, their_warm = warm_in_turn(ours, theirs)
        answer = Answer(query, self._duckdb)
        answer.check(first_rows)
        answer.check(ours())
        return {
            "first": our_first,
            "DuckDB first": their_first,
            "first ratio": our_first / their_first,
            "warm": our_warm,
            "DuckDB warm": their_warm,
            "warm ratio": our_warm / their_warm,
        }

    def against_serial(self, query: Query) -> dict[str, float]:
        """Two serial queries at once share nothing, so they show what the two CPUs can give."""
        serial_text = query.at_maxdop(1)
        with self._headrace.session() as other, ThreadPoolExecutor(1) as pool:

            def side_by_side() -> None:
                beside = pool.submit(lambda: other.execute(serial_text).fetchall())
                self._ours(serial_text)
                beside.result()

            serial, parallel, both = warm_in_turn(
                *(partial(self._ours, query.at_maxdop(count)) for count in (1, 2)), side_by_side
            )
        return {
            "MAXDOP 1": serial,
            "MAXDOP 2": parallel,
            "speed-up": serial / parallel,
            "two at once": 2 * serial / both,
        }

    def serial_time(self, query: Query) -> dict[str, float]:
        """All of the calling thread's CPU time counts as under the GIL."""
        self._ours(query.text)
        process, caller = time.process_time(), time.thread_time()
        self._ours(query.text)
        caller, process = time.thread_time() - caller, time.process_time() - process
        assert self._session.last_query is not None
        tasks = self._session.last_query.profile.tasks
        sizes = Counter(task.branch for task in tasks)
        zones = sum(task.running_seconds for task in tasks if sizes[task.branch] == 1)
        return {"CPU": process * 1000, "serial": (caller + zones) * 1000, "GIL": caller * 1000}

    def timeline_cost(self, query: Query) -> dict[str, float]:
        def run(records: bool) -> None:
            self._session.engine.runtime.record_timelines(records)
            self._ours(query.text)

        times = warm_in_turn(*(partial(run, records) for records in [False, True] * 6))
        without, recording = statistics.median(times[::2]), statistics.median(times[1::2])
        return {"without": without, "with": recording, "ratio": recording / without}

    def beside_busy_thread(self, query: Query) -> dict[str, float]:
        with _busy_python_thread():
            ours, theirs = warm_in_turn(*self._runs(query))
        return {"warm": ours, "DuckDB warm": theirs, "warm ratio": ours / theirs}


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


def tabulate(
    title: str, queries: Sequence[Query], measure: Callable[[Query], dict[str, float]]
) -> Table:
    """Print each query's line as soon as it is measured, then each column's summary."""

    def print_line(label: str, figures: Sequence[float]) -> None:
        print(f"{label:<10}" + "".join(f"{figure:>14.2f}" for figure in figures), flush=True)

    table: Table = {}
    for query in queries:
        line = measure(query)
        if not table:
            print(f"\n{title}\n{'':<10}" + "".join(f"{heading:>14}" for heading in line))
        for heading, figure in line.items():
            table.setdefault(heading, {})[query.name] = figure
        print_line(query.name, list(line.values()))
    print_line("geomean", [statistics.geometric_mean(each.values()) for each in table.values()])
    print_line("max", [max(each.values()) for each in table.values()])
    return table


def race(title: str, workload: Workload, extras: Sequence[str]) -> Table:
    with closing(Race(workload)) as engines:
        table = tabulate(title, workload.queries, engines.against_duckdb)
        if "parallel" in extras:
            times = tabulate(f"{title}, serial time", workload.queries, engines.serial_time)
            share = sum(times["serial"].values()) / sum(times["CPU"].values())
            allowed = [f"{1 / (share + (1 - share) / cores):.1f} on {cores}" for cores in (16, 64)]
            print(f"Serial share {share:.2%}; projected speed-up {', '.join(allowed)} cores")
            tabulate(f"{title}, by DOP", workload.queries, engines.against_serial)
        if "timeline" in extras:
            tabulate(f"{title}, recording timelines", workload.queries, engines.timeline_cost)
        if "busy" in extras:
            tabulate(f"{title}, beside busy Python", workload.queries, engines.beside_busy_thread)
    return table
