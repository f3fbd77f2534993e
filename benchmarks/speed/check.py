"""Checks every query's answer at several degrees of parallelism, without timing anything."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.speed.answers import Answer, WrongAnswer
from benchmarks.speed.engines import Storage, open_duckdb, open_headrace
from benchmarks.speed.queries import Query
from headrace import Error

MAXDOPS = (1, 2, 8)


def check_answers(
    folder: Path, queries: Sequence[Query], storages: Sequence[Storage]
) -> Iterator[tuple[str, Exception | None]]:
    """Name each case as it is run, with what was wrong, if anything."""
    with open_duckdb(folder, Storage.PARQUET, threads=2) as oracle:
        answers = {query: Answer(query, oracle) for query in queries}
    for storage in storages:
        connection, _ = open_headrace(folder, storage, threads=max(MAXDOPS))
        with closing(connection):
            for query, answer in answers.items():
                for maxdop in MAXDOPS:
                    case = f"{query.name}, {storage.value}, MAXDOP {maxdop}"
                    try:
                        answer.check(connection.execute(query.at_maxdop(maxdop)).arrow())
                    except (WrongAnswer, Error) as problem:
                        yield case, problem
                    else:
                        yield case, None
