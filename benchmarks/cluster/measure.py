"""Times queries on a cluster against the local engine, and counts the bytes that they move."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cluster.nodes import started_cluster
from benchmarks.speed.answers import Answer
from benchmarks.speed.engines import Storage, open_duckdb, open_headrace, touch_tables
from benchmarks.speed.measure import Table, tabulate, warm_in_turn
from benchmarks.speed.queries import Query
from benchmarks.timing import process_figure, timed
from headrace.runtime import finish_background_compiles

CPUS = 2
MB = 1 << 20
_MEMORY = 12 << 30  # Of the local engine, and of all the nodes together.
_OBJECT_STORES = 4 << 30
# It takes the imports, and on a new machine the runtime's compiling, out of the first query's time.
_FIRST_OF_A_PROCESS = Query("", "SELECT MAX(c_name) FROM customer").hinted(
    "ENABLE_PARALLEL_PLAN_PREFERENCE"
)


class _Engine:
    def __init__(self, folder: Path, **options: Any) -> None:
        self._connection, self._session = open_headrace(folder, Storage.PARQUET, CPUS, **options)

    def rows(self, text: str) -> list[Any]:
        return self._connection.execute(text).fetchall()

    def crossed_bytes(self) -> int:
        """Between nodes, in the last query."""
        assert self._session.last_query is not None
        return sum(each.crossed for each in self._session.last_query.profile.traffic.values())


@contextmanager
def _on_nodes(folder: Path, nodes: int) -> Iterator[_Engine]:
    """They have one CPU each."""
    memory = _MEMORY // nodes
    with started_cluster([1] * nodes, memory, _OBJECT_STORES // nodes) as cluster:
        yield _Engine(folder, cluster=cluster.address, max_memory=memory)


def _answers(folder: Path, queries: Sequence[Query]) -> dict[Query, Answer]:
    """All at once, so that DuckDB's memory is free before the engines start."""
    with open_duckdb(folder, Storage.PARQUET, CPUS) as oracle:
        return {query: Answer(query, oracle) for query in queries}


def _bytes_read() -> int:
    """By this process, whether from the disk or from its cache."""
    return process_figure("rchar", page="io")


def race(title: str, folder: Path, queries: Sequence[Query]) -> Table:
    """Two nodes against the local engine with as many CPUs, in turn."""
    answers, local = _answers(folder, queries), _Engine(folder, max_memory=_MEMORY)

    def measure(nodes: _Engine, query: Query) -> dict[str, float]:
        there, here = partial(nodes.rows, query.text), partial(local.rows, query.text)
        touch_tables(folder)
        first, rows = timed(there)
        answers[query].check(rows)
        read_before = _bytes_read()
        local_first = timed(here)[0]
        read = _bytes_read() - read_before
        warm, local_warm = warm_in_turn(there, here)
        answers[query].check(there())
        return {
            "first": first,
            "local first": local_first,
            "first ratio": first / local_first,
            "warm": warm,
            "local warm": local_warm,
            "warm ratio": warm / local_warm,
            "MB read": read / MB,
        }

    with _on_nodes(folder, CPUS) as nodes:
        for engine in (nodes, local):
            engine.rows(_FIRST_OF_A_PROCESS)
        finish_background_compiles()
        return tabulate(title, queries, partial(measure, nodes))


def crossed_bytes(folder: Path, queries: Sequence[Query], count: int) -> int:
    """Between so many nodes, for all the queries. They share two CPUs, so nothing is timed."""
    answers, total = _answers(folder, queries), 0
    with _on_nodes(folder, count) as nodes:
        for query in queries:
            answers[query].check(nodes.rows(query.text))
            total += nodes.crossed_bytes()
    return total


def bitmap_savings(title: str, folder: Path, queries: Sequence[Query]) -> Table:
    """What hash-partitioned joins send between two nodes. The bitmaps' own bytes count."""
    answers = _answers(folder, queries)

    def measure(nodes: _Engine, query: Query) -> dict[str, float]:
        def sent(*hints: str) -> float:
            answers[query].check(nodes.rows(query.hinted("FORCE_HASH_PARTITIONING", *hints)))
            return nodes.crossed_bytes() / 1024

        filtered, unfiltered = sent(), sent("DISABLE_BITMAP_FILTERS")
        return {"KB": filtered, "KB without": unfiltered, "ratio": unfiltered / filtered}

    with _on_nodes(folder, CPUS) as nodes:
        return tabulate(title, queries, partial(measure, nodes))
