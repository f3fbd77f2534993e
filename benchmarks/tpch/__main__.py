"""The command behind `make bench`."""

import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.tpch.answers import WrongAnswer
from benchmarks.tpch.check import check_answers
from benchmarks.tpch.data import DATA_FOLDER, Storage, generate
from benchmarks.tpch.measure import peak_memory, run_benchmark
from benchmarks.tpch.queries import NUMBERS, Query
from headrace.runtime import usable_cpus


@click.command()
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="The scale factor of generated data.  [default: 1]",
)
@click.option(
    "--threads",
    type=click.IntRange(1),
    default=usable_cpus,
    help="Threads for each engine.  [default: the usable CPUs]",
)
@click.option(
    "-q",
    "--query",
    "numbers",
    type=click.IntRange(NUMBERS[0], NUMBERS[-1]),
    multiple=True,
    help="Run only this query. May be repeated.",
)
@click.option(
    "--storage",
    type=click.Choice([storage.value for storage in Storage]),
    multiple=True,
    help="May be repeated.  [default: loaded; both with --check]",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="The Parquet files' folder; missing tables are generated.  [default: .data/tpch-SCALE]",
)
@click.option("--check", is_flag=True, help="Only check the answers, at MAXDOP 1, 2 and 8.")
def main(
    scale: float,
    threads: int,
    numbers: Sequence[int],
    storage: Sequence[str],
    data: Path | None,
    check: bool,
) -> None:
    """Run TPC-H on Headrace and DuckDB in turn, check the answers, and print the times.

    A warm time is the median of 5 runs after 3. A ratio is Headrace's time over DuckDB's.
    "plan" is the time to bind and optimize a query; "compile" is the time to generate and
    compile its code in both tiers, part of which passes in the background.
    """
    folder = data or DATA_FOLDER / f"tpch-{scale:g}"
    generate(folder, scale)
    queries = [Query.load(number) for number in numbers or NUMBERS]
    storages = [Storage(name) for name in storage]
    if check:
        _check(folder, queries, storages or list(Storage))
    else:
        _benchmark(folder, queries, storages or [Storage.LOADED], threads)


def _check(folder: Path, queries: Sequence[Query], storages: Sequence[Storage]) -> None:
    passed = failed = 0
    for case, problem in check_answers(folder, queries, storages):
        if problem is None:
            passed += 1
        else:
            failed += 1
            print(f"{case}: {problem}", flush=True)
    print(f"{passed} passed, {failed} failed")
    sys.exit(1 if failed else 0)


def _benchmark(
    folder: Path, queries: Sequence[Query], storages: Sequence[Storage], threads: int
) -> None:
    print(f"TPC-H from {folder}, {threads} threads, {platform.system()} {platform.machine()}")
    engines = f"Headrace {version('headrace')}, DuckDB {version('duckdb')}"
    print(f"{engines}, Python {platform.python_version()}", flush=True)
    peaks = [peak_memory(folder, queries, storage, threads) for storage in storages]
    for storage, peak in zip(storages, peaks, strict=True):
        try:
            run_benchmark(folder, queries, storage, threads)
        except WrongAnswer as wrong:
            raise click.ClickException(str(wrong)) from wrong
        print(f"\nEvery answer agrees. Headrace's peak resident memory: {peak / 2**20:,.0f} MB")


if __name__ == "__main__":
    main()
