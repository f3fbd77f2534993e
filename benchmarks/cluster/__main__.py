"""The command behind `make cluster`."""

import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

import click

import headrace
from benchmarks.cluster.measure import bitmap_savings, crossed_bytes, race
from benchmarks.cluster.projection import NODES, Measured, print_projection
from benchmarks.speed.answers import WrongAnswer
from benchmarks.speed.engines import quoted
from benchmarks.speed.measure import Table
from benchmarks.speed.queries import Query, own_queries
from benchmarks.speed.suites import SUITES
from benchmarks.timing import alone
from headrace.cli import scenarios

_PARTS = ("bitmaps", "race", "projection")


@click.command(context_settings={"show_default": True})
@click.argument("parts", type=click.Choice(_PARTS), nargs=-1)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=10.0, help="Of TPC-H.")
@click.option("-q", "--query", "names", multiple=True, help="Run only this query, such as Q6.")
def main(parts: tuple[str, ...], scale: float, names: tuple[str, ...]) -> None:
    """Run queries on Ray nodes on this machine, check the answers, and print times in ms.

    With no part named, this measures all that docs/cluster.md reports.
    """
    parts = parts or _PARTS
    queries = [query for query in own_queries("tpch") if not names or query.name in names]
    print(f"Headrace {version('headrace')}, Ray {version('ray')}, {platform.platform()}")
    try:
        if "bitmaps" in parts:
            _measure_bitmaps()
        if "projection" in parts:
            small, large = _race(scale / 10, queries), _race(scale, queries)
            crossed = alone(crossed_bytes, SUITES["tpch"].tables(scale), queries, NODES)[0]
            print_projection(Measured(scale / 10, small, scale, large, crossed))
        elif "race" in parts:
            _race(scale, queries)
    except WrongAnswer as wrong:
        raise click.ClickException(str(wrong)) from wrong
    print("\nEvery answer agrees.")


def _race(scale: float, queries: list[Query]) -> Table:
    # In a new process, so that no first run finds code that another race has compiled.
    table: Table = alone(race, f"TPC-H {scale:g}", SUITES["tpch"].tables(scale), queries)[0]
    for run in ("first", "warm"):
        total, local = (sum(table[name].values()) / 1000 for name in (run, f"local {run}"))
        print(f"All the {run} runs: {total:.1f} s, {total / local:.2f} times the local engine's")
    return table


def _measure_bitmaps() -> None:
    with tempfile.TemporaryDirectory() as folder, headrace.connect() as connection:
        connection.execute(scenarios.STAR)
        for table in ("Fact", "Dim2", "Dim3"):
            path = Path(folder, f"{table}.parquet")
            connection.execute(f"SELECT * INTO {quoted(path)} FROM {table}")
        star_join = [Query("Star join", scenarios.STAR_JOIN)]
        alone(bitmap_savings, "Bytes between nodes", Path(folder), star_join)
    title = "Bytes between nodes, Star Schema 1"
    alone(bitmap_savings, title, SUITES["ssb"].tables(1), own_queries("ssb"))


if __name__ == "__main__":
    main()
