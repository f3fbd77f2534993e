"""The suites of queries, and their tables, which are generated as Parquet on first need."""

import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.engines import Storage, open_duckdb, quoted
from benchmarks.speed.queries import OWN_SQL

DATA_FOLDER = Path(__file__).parents[2] / ".data"


def _run_tpcgen(benchmark: str, scale: float, target: Path) -> None:
    generator = shutil.which("tpcgen-cli", path=sysconfig.get_path("scripts")) or "tpcgen-cli"
    options = [f"--scale-factor={scale}", "--quiet", "-o", str(target)]
    subprocess.run([generator, benchmark, "parquet", *options], check=True)


def _derive_star_schema(tpch: Path, target: Path) -> None:
    with open_duckdb(tpch, Storage.PARQUET, threads=2) as duckdb:
        duckdb.execute("RESET integer_division")
        duckdb.execute((OWN_SQL / "ssb_tables.sql").read_text(encoding="utf-8"))
        for table in ("dates", "customer", "supplier", "part", "lineorder"):
            duckdb.execute(f"COPY star.{table} TO {quoted(target / f'{table}.parquet')}")


def _generated(folder: Path, write: Callable[[Path], None]) -> Path:
    """An interrupted run leaves no partial folder."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "tables")
            draft.mkdir()
            write(draft)
            draft.rename(folder)
    return folder


@dataclass(frozen=True)
class Suite:
    title: str
    schema: str
    as_arrow: bool = False  # Millions of rows would take longer to make into tuples than to find.

    def tables(self, scale: float, root: Path = DATA_FOLDER) -> Path:
        def write(target: Path) -> None:
            if self.schema == "ssb":
                _derive_star_schema(SUITES["tpch"].tables(scale, root), target)
            else:
                _run_tpcgen(self.schema, scale, target)

        return _generated(root / f"{self.schema}-{scale:g}", write)


SUITES = {
    "tpch": Suite("TPC-H", "tpch"),
    "ssb": Suite("Star Schema", "ssb"),
    "tpcds": Suite("TPC-DS", "tpcds"),
    "jobs": Suite("Single-table jobs", "tpch", as_arrow=True),
}
