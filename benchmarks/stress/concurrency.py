"""Many connections at once, cancelled queries, and a long life."""

import os
import random
import signal
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import headrace
from benchmarks.timing import process_figure

_ACCOUNTS, _FACTS = 1000, 2_000_000
_SET_UP = f"""
    CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL)
    INSERT account SELECT value, 100 FROM GENERATE_SERIES(1, {_ACCOUNTS})
    CREATE TABLE transfer (source int, target int, amount int)
    CREATE TABLE fact (id int PRIMARY KEY, name varchar(30))
    INSERT fact SELECT value, CONCAT('fact number ', value) FROM GENERATE_SERIES(1, {_FACTS})"""
_TRANSFER = """
    BEGIN TRAN
    UPDATE account SET balance -= @amount WHERE id = @source
    UPDATE account SET balance += @amount WHERE id = @target
    INSERT transfer VALUES (@source, @target, @amount)
    COMMIT"""
# It finds an account that is off unless it sees both tables as of one commit.
_AUDIT = """
    SELECT COUNT(*) FROM account a WHERE balance <> 100
        + ISNULL((SELECT SUM(amount) FROM transfer WHERE target = a.id), 0)
        - ISNULL((SELECT SUM(amount) FROM transfer WHERE source = a.id), 0)"""
_LONG = [
    ("SELECT COUNT(*) FROM fact a JOIN fact b ON a.name = b.name", _FACTS),
    ("SELECT COUNT(DISTINCT name) FROM fact", _FACTS),
    ("SELECT MAX(n) FROM (SELECT ROW_NUMBER() OVER (ORDER BY id % 977, id) n FROM fact) q", _FACTS),
]


def _work(kind: str, connection: headrace.Connection, rng: random.Random) -> None:
    if kind == "write":
        source, target = rng.sample(range(1, _ACCOUNTS + 1), 2)
        connection.execute(_TRANSFER, {"source": source, "target": target, "amount": source % 9})
        return
    id = rng.randint(1, _FACTS)
    query, answer = {
        "short": ("SELECT name FROM fact WHERE id = @id", f"fact number {id}"),
        "audit": (_AUDIT, 0),
        "long": rng.choice(_LONG),
    }[kind]
    found = connection.execute(query, {"id": id}).fetchall()
    assert found == [(answer,)], f"{query} gave {found}"


def run_mixed(folder: Path, connections: int, seconds: float) -> None:
    first = headrace.connect(folder, max_memory="1GB")
    first.execute(_SET_UP)
    times: dict[str, list[float]] = defaultdict(list)
    deadline = time.monotonic() + seconds

    def run(number: int) -> None:
        kind, rng = ("short", "write", "audit", "long")[number % 4], random.Random(number)
        with first.session() as own:
            while not times[kind] or time.monotonic() < deadline:
                start = time.perf_counter()
                _work(kind, own, rng)
                times[kind].append((time.perf_counter() - start) * 1000)
                time.sleep(rng.uniform(0, 0.05))

    with ThreadPoolExecutor(connections) as threads:
        list(threads.map(run, range(connections)))
    assert first.execute("SELECT COUNT(*) FROM transfer").fetchall() == [(len(times["write"]),)]
    first.close()
    for kind, taken in sorted(times.items()):
        median, worst = statistics.median(taken), max(taken)
        print(f"{kind:<6}{len(taken):>8,} done, median {median:,.0f} ms, worst {worst:,.0f} ms")
    print(f"Every answer was right. Peak resident memory: {process_figure('VmHWM') >> 10} MB")


_MANY = "GENERATE_SERIES(1, 2000000000)"
_ENDLESS = {
    "cross join": f"""SELECT COUNT_BIG(*) FROM GENERATE_SERIES(1, 900000) a, {_MANY} b
                      WHERE a.value ^ b.value <> 5""",
    "sort": f"SELECT value FROM {_MANY} ORDER BY value % 99991, value",
    "aggregate": f"SELECT COUNT(DISTINCT value) FROM {_MANY}",
    "hash join": f"SELECT COUNT_BIG(*) FROM {_MANY} a JOIN {_MANY} b ON a.value = -b.value",
    "insert": f"SELECT value, CONCAT('row number ', value) s INTO #t FROM {_MANY}",
    "in Python": f"SELECT MAX(FORMAT(value, 'N2')) FROM {_MANY}",
    "recursion": """WITH r AS (SELECT 1 n UNION ALL SELECT n FROM r)
                    SELECT COUNT_BIG(*) FROM r OPTION (MAXRECURSION 0)""",
    "loop": "DECLARE @n int WHILE 1 = 1 SET @n = 1",
}


def _delay(
    connection: headrace.Connection, sql: str, stop: Callable[[], object], at: float
) -> float:
    time.sleep(0.3)  # The last query's memory is freed in the background.
    threading.Timer(at, stop).start()
    start = time.perf_counter()
    with suppress(KeyboardInterrupt):
        try:
            connection.execute(sql)
        except headrace.OperationalError as error:
            assert error.number == 3617, error
    return (time.perf_counter() - start - at) * 1000


def time_cancels() -> None:
    """The worst delay of each way to stop, at two moments, in memory and while spilling."""
    print(f"{'ms':<12}{'cancel()':>10}{'Ctrl-C':>10}{'timeout':>10}")
    connections = [headrace.connect(max_memory=size) for size in (None, "256MB")]
    for name, sql in _ENDLESS.items():
        delays = []
        for connection in connections:
            for at in (0.4, 2.5):
                connection.timeout = at
                timed_out = _delay(connection, sql, lambda: None, at)
                connection.timeout = 0
                stops = connection.cancel, lambda: os.kill(os.getpid(), signal.SIGINT)
                delays.append([*(_delay(connection, sql, stop, at) for stop in stops), timed_out])
        print(f"{name:<12}" + "".join(f"{max(each):>10.0f}" for each in zip(*delays, strict=True)))


def watch_growth(count: int) -> None:
    connection = headrace.connect()
    connection.execute(
        "SELECT value n, CONCAT('s', value % 50) s INTO t FROM GENERATE_SERIES(1, 900)"
    )
    shapes = [
        "SELECT SUM(n % {0}) FROM t",
        "SELECT s, MAX(n + {0}) FROM t GROUP BY s ORDER BY 2",
        "SELECT COUNT(*) FROM t a JOIN t b ON a.n = b.n + {0} WHERE a.s <> 's{0}'",
    ]
    for number in range(1, count + 1):
        connection.execute(shapes[number % len(shapes)].format(number)).fetchall()
        if number % (count // 10) == 0:
            memory, threads = process_figure("VmRSS") >> 10, process_figure("Threads")
            print(f"{number:>8,} queries: {memory} MB, {threads} threads", flush=True)
