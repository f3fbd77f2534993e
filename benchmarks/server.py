"""`headrace serve`, as Microsoft's own driver sees it.

python -m benchmarks.server
"""

import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier
from typing import Any

import mssql_python

import headrace
from benchmarks.timing import process_figure

ROWS, LOOKUPS, CLIENTS, ROUNDS = 1_000_000, 2_000, 64, 50
TABLE = f"""
CREATE TABLE t (id int PRIMARY KEY, total bigint, price decimal(9, 2), day date, name nvarchar(20))
INSERT t SELECT value, value * 1000, value % 9973 / 4.0, DATEADD(day, value % 3000, '2015-01-01'),
    CONCAT('item ', value)
FROM GENERATE_SERIES(1, {ROWS})"""
LOOKUP = "SELECT name, price FROM t WHERE id = ?"


def lookup_milliseconds(cursor: Any) -> float:
    times = []
    for key in range(100_000, 100_000 + 7 * LOOKUPS, 7):
        start = time.perf_counter()
        ((name, _),) = cursor.execute(LOOKUP, (key,)).fetchall()
        times.append(time.perf_counter() - start)
        assert name == f"item {key}"
    return statistics.median(times) * 1000


def rows_a_second(read: Callable[[], int]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        assert read() == ROWS
        times.append(time.perf_counter() - start)
    return ROWS / statistics.median(times)


def mixed_work(connect: Callable[[], Any], together: Barrier, number: int) -> None:
    cursor = connect().cursor()
    together.wait(60)
    for turn in range(ROUNDS):
        key = number * ROUNDS + turn + 1
        cursor.execute("INSERT visits VALUES (?)", (number,))
        assert cursor.execute(LOOKUP, (key,)).fetchall()[0][0] == f"item {key}"
        cursor.execute("SELECT COUNT(*) FROM visits WHERE client = ?", (number,))
        assert cursor.fetchall()[0][0] == turn + 1


def measure(connect: Callable[[], Any], server: int) -> None:
    cursor = connect().cursor()
    cursor.execute("SELECT COUNT(*) FROM GENERATE_SERIES(1, 9)").fetchall()
    print(f"Idle, after a first query: {process_figure('VmRSS', server) / 1024:.0f} MB")
    cursor.execute(f"SET NOCOUNT ON CREATE TABLE visits (client int) {TABLE}")
    embedded = headrace.connect()
    embedded.execute(TABLE)
    served, direct = lookup_milliseconds(cursor), lookup_milliseconds(embedded.cursor())
    print(f"A prepared point query: {served:.2f} ms, {served / direct:.1f} times the embedded")
    sent = rows_a_second(lambda: len(cursor.execute("SELECT * FROM t").arrow()))
    fetched = rows_a_second(lambda: len(embedded.execute("SELECT * FROM t").fetchall()))
    print(f"{ROWS:,} rows: {sent:,.0f} a second, {sent / fetched:.2f} of the embedded fetchall's")
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(partial(mixed_work, connect, Barrier(CLIENTS)), range(CLIENTS)))
    seconds = time.perf_counter() - start
    print(f"{CLIENTS} clients at once: {3 * CLIENTS * ROUNDS:,} right answers in {seconds:.1f} s")


def main() -> None:
    password, start = secrets.token_hex(), time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "headrace", "serve", "--port", "0"],
        env=os.environ | {"HEADRACE_SA_PASSWORD": password},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            address = server.stdout.readline().split()[-1].replace(":", ",")
            print(f"Ready after {time.perf_counter() - start:.2f} s")
            text = f"Server={address};UID=sa;PWD={password};TrustServerCertificate=yes"
            measure(partial(mssql_python.connect, text, autocommit=True), server.pid)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
