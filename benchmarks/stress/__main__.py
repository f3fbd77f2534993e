"""The command behind `make stress`. Each check ends with an error if an answer is wrong."""

import tempfile
from pathlib import Path

import click

from benchmarks.stress import concurrency, durability, limits
from benchmarks.tpch.data import DATA_FOLDER, generate


def _tpch(scale: float, data: Path | None) -> Path:
    folder = data or DATA_FOLDER / f"tpch-{scale:g}"
    generate(folder, scale)
    return folder


_data = click.option("--data", type=click.Path(path_type=Path), help="TPC-H's Parquet files.")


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
def disk(data: Path | None) -> None:
    """Load TPC-H at scale factor 1 into a folder, beside DuckDB."""
    limits.load_to_disk(_tpch(1, data))


@main.command()
@click.option("--scale", default=10.0)
@click.option("--max-memory", default="1GB")
@_data
def memory(scale: float, max_memory: str, data: Path | None) -> None:
    """Run TPC-H on Parquet, a skewed join and huge results under max_memory."""
    limits.run_tpch(_tpch(scale, data), max_memory)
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
