"""The command behind `make stress`. Each check ends with an error if an answer is wrong."""

import tempfile
from pathlib import Path

import click

from benchmarks.speed.suites import DATA_FOLDER, SUITES
from benchmarks.stress import concurrency, durability, limits

_data = click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=DATA_FOLDER,
    help="Where tables are generated.",
)


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--count", default=200)
def kills(count: int) -> None:
    """Kill a writer at random moments."""
    with tempfile.TemporaryDirectory() as folder:
        steps = durability.kill_writers(Path(folder), count)
    print(f"{count} kills over {steps} commits: each was whole, and none acknowledged was lost.")


@main.command()
def faults() -> None:
    """Fail each write and sync of each kind of commit in turn. Needs strace."""
    with tempfile.TemporaryDirectory() as folder:
        count = durability.inject_faults(Path(folder))
    print(f"{count} injected failures: each commit was whole or absent.")


@main.command()
@_data
def disk(data: Path) -> None:
    """Load TPC-H at scale factor 1 into a folder, beside DuckDB."""
    limits.load_to_disk(SUITES["tpch"].tables(1, data))


@main.command()
@click.option("--scale", default=10.0)
@click.option("--max-memory", default="1GB")
@_data
def memory(scale: float, max_memory: str, data: Path) -> None:
    """Run TPC-H on Parquet, a skewed join and huge results under max_memory."""
    limits.run_tpch(SUITES["tpch"].tables(scale, data), max_memory)
    limits.run_skewed_join(max_memory)
    limits.hand_over_rows()


@main.command()
@click.option("--seconds", default=300.0)
def connections(seconds: float) -> None:
    """Run mixed queries and writes on 32 connections."""
    with tempfile.TemporaryDirectory() as folder:
        concurrency.run_mixed(Path(folder), 32, seconds)


@main.command()
def cancels() -> None:
    """Time how soon queries stop."""
    concurrency.time_cancels()


@main.command()
@click.option("--count", default=20_000)
def leaks(count: int) -> None:
    """Watch memory and threads over many different queries."""
    concurrency.watch_growth(count)


if __name__ == "__main__":
    main()
