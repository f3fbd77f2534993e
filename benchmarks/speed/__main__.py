"""The command behind `make bench`."""

import platform
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.speed.answers import WrongAnswer
from benchmarks.speed.chart import chart
from benchmarks.speed.check import check_answers
from benchmarks.speed.engines import Storage
from benchmarks.speed.limits import report_bandwidth, report_peak_memory, report_start_up
from benchmarks.speed.measure import Table, Workload, race
from benchmarks.speed.queries import labelled_queries, own_queries
from benchmarks.speed.suites import DATA_FOLDER, SUITES
from benchmarks.timing import alone
from headrace.runtime import usable_cpus

_EXTRAS = ("parallel", "timeline", "busy", "memory", "bandwidth", "start")


@dataclass(frozen=True)
class Case:
    suite: str
    scale: float = 1
    storage: Storage = Storage.LOADED
    extras: Sequence[str] = ()

    def __str__(self) -> str:
        place = " on Parquet" if self.storage is Storage.PARQUET else ""
        return f"{SUITES[self.suite].title} {self.scale:g}{place}"


_EVERYTHING = (
    Case("tpch", extras=["timeline", "busy"]),
    Case("tpch", 10, extras=["parallel", "memory"]),
    Case("tpch", 10, Storage.PARQUET),
    Case("ssb"),
    Case("tpcds"),
    Case("jobs", extras=["bandwidth", "start"]),
)


@click.command(context_settings={"show_default": True})
@click.argument("suites", type=click.Choice(list(SUITES)), nargs=-1)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0)
@click.option("--parquet", is_flag=True, help="Query the files, without loading them.")
@click.option("--extra", "extras", type=click.Choice(_EXTRAS), multiple=True)
@click.option("-q", "--query", "names", multiple=True, help="Run only this query, such as Q6.")
@click.option("--threads", type=click.IntRange(1), default=usable_cpus(), help="For each engine.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA_FOLDER,
    help="Where tables are generated.",
)
@click.option(
    "--tpcds-queries",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of TPC-DS's queries in T-SQL. Without it, that suite is left out.",
)
@click.option("--chart", "image", type=click.Path(path_type=Path), help="An SVG file to draw.")
@click.option("--check", is_flag=True, help="Only check the answers, at MAXDOP 1, 2 and 8.")
def main(
    suites: Sequence[str],
    scale: float,
    parquet: bool,
    extras: Sequence[str],
    names: Sequence[str],
    threads: int,
    data: Path,
    tpcds_queries: Path | None,
    image: Path | None,
    check: bool,
) -> None:
    """Run suites on Headrace and DuckDB in turn, check the answers, and print times in ms.

    With no suite named, this measures all that docs/benchmarks.md reports.
    """
    storage = Storage.PARQUET if parquet else Storage.LOADED
    cases = [Case(suite, scale, storage, extras) for suite in suites] or _EVERYTHING

    def workloads() -> Iterator[tuple[Case, Workload]]:
        for case in cases:
            if case.suite != "tpcds":
                queries = own_queries(case.suite)
            else:
                queries = labelled_queries(tpcds_queries) if tpcds_queries else []
            queries = [query for query in queries if not names or query.name in names]
            if not queries:
                print(f"\n{case} is left out: it has no queries. See --help.")
                continue
            suite = SUITES[case.suite]
            folder = suite.tables(case.scale, data)
            yield case, Workload(folder, queries, case.storage, threads, suite.as_arrow)

    if check:
        verdicts = [_check(workload) for _, workload in workloads()]
        sys.exit(0 if all(verdicts) else 1)
    engines = f"Headrace {version('headrace')}, DuckDB {version('duckdb')}, {threads} threads"
    print(f"{engines}, Python {platform.python_version()}, {platform.platform()}", flush=True)
    try:
        tables = {str(case): _measure(case, workload) for case, workload in workloads()}
    except WrongAnswer as wrong:
        raise click.ClickException(str(wrong)) from wrong
    if {"TPC-H 1", "TPC-H 10"} <= tables.keys():
        small, large = (tables[f"TPC-H {size}"]["warm"].values() for size in (1, 10))
        growth = statistics.geometric_mean(large) / statistics.geometric_mean(small)
        print(f"\nTen times TPC-H's data takes {growth:.1f} times as long")
    print("\nEvery answer agrees.")
    if image:
        rows = {
            f"{title}, {run}": table[f"{run} ratio"]
            for run in ("warm", "first")
            for title, table in tables.items()
        }
        image.write_text(chart(rows), encoding="utf-8")


def _check(workload: Workload) -> bool:
    outcomes = dict(check_answers(workload.folder, workload.queries, list(Storage)))
    problems = [f"{case}: {problem}" for case, problem in outcomes.items() if problem]
    print(*problems, f"{len(outcomes) - len(problems)} passed, {len(problems)} failed", sep="\n")
    return not problems


def _measure(case: Case, workload: Workload) -> Table:
    # In a new process, so that no first run finds code that another case has compiled.
    table: Table = alone(race, str(case), workload, case.extras)[0]
    if "memory" in case.extras:
        report_peak_memory(workload)
    if "bandwidth" in case.extras:
        report_bandwidth(workload.threads)
    if "start" in case.extras:
        report_start_up()
    return table


if __name__ == "__main__":
    main()
