"""What bounds an engine besides its queries: memory, bandwidth and the time to start."""

import compileall
import ctypes
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import headrace
from benchmarks.speed.engines import open_duckdb, open_headrace
from benchmarks.speed.measure import Workload
from benchmarks.timing import WARM_UP_RUNS, alone
from headrace.runtime import finish_background_compiles

_ROUNDS = 9
_SCANNED_BYTES = 2**31  # Far more than any cache holds.


def _median_seconds(*jobs: Callable[[], object]) -> list[float]:
    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    rounds = [[seconds(job) for job in jobs] for _ in range(WARM_UP_RUNS + _ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds[WARM_UP_RUNS:], strict=True)]


def _load_and_run(engine: str, workload: Workload, texts: Sequence[str]) -> None:
    setup = (workload.folder, workload.storage, workload.threads)
    with closing(open_duckdb(*setup) if engine == "DuckDB" else open_headrace(*setup)[0]) as opened:
        for text in texts:
            for _ in range(WARM_UP_RUNS):
                opened.execute(text).fetchall()
        finish_background_compiles()


def report_peak_memory(workload: Workload) -> None:
    """Each engine loads and runs alone in a new process."""
    bare = Workload(workload.folder, [], workload.storage, workload.threads, workload.as_arrow)
    ours = alone(_load_and_run, "Headrace", bare, [each.text for each in workload.queries])[1]
    theirs = alone(_load_and_run, "DuckDB", bare, [q.duckdb_text for q in workload.queries])[1]
    figures = f"{ours / 2**20:,.0f} MB, DuckDB {theirs / 2**20:,.0f} MB"
    print(f"\nPeak resident memory: {figures}, ratio {ours / theirs:.2f}", flush=True)


def report_bandwidth(threads: int) -> None:
    """Against the C library's memchr, on as many bytes and threads."""
    shares = [ctypes.create_string_buffer(_SCANNED_BYTES // threads) for _ in range(threads)]
    for share in shares:
        ctypes.memset(share, 1, len(share))
    memchr = ctypes.CDLL(None).memchr
    with headrace.connect(schedulers=threads) as connection, ThreadPoolExecutor(threads) as pool:
        connection.execute(
            "SELECT CAST(CAST(value AS bigint) * 1103515245 % 2147483647 AS int) AS amount"
            f" INTO amounts FROM GENERATE_SERIES(1, {_SCANNED_BYTES // 4})"
        )
        query = "SELECT SUM(CAST(amount AS bigint)) FROM amounts WHERE amount < 1000000000"
        ours, memory = _median_seconds(
            lambda: connection.execute(query).fetchall(),
            lambda: list(pool.map(lambda s: memchr(s, 0, ctypes.c_size_t(len(s))), shares)),
        )
    rates = f"{_SCANNED_BYTES / ours / 1e9:.1f} GB/s of {_SCANNED_BYTES / memory / 1e9:.1f} GB/s"
    print(f"\nA filtered sum reads {rates}: {memory / ours:.0%}", flush=True)


def report_start_up() -> None:
    compileall.compile_dir(Path(headrace.__file__).parent, quiet=1)  # As installing a wheel does.
    command = [str(Path(sysconfig.get_path("scripts"), "headrace")), "-Q", "SELECT 1"]
    peer = [sys.executable, "-c", "import duckdb; print(duckdb.execute('SELECT 1').fetchall())"]
    ours, theirs = _median_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True),
        lambda: subprocess.run(peer, check=True, capture_output=True),
    )
    figures = f"{ours * 1000:.0f} ms, DuckDB {theirs * 1000:.0f} ms"
    print(f"\nSELECT 1 in a new process: {figures}, ratio {ours / theirs:.2f}", flush=True)
