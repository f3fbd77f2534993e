"""Seeded schedules of plans with merging exchanges, tiny queues and extreme skew.

One scheduler runs the tasks in a pseudo-random order, and a queue holds one packet of a few rows.
"""

import random
import threading
from collections import Counter

import pyarrow as pa
import pytest
from modes import CHECKED, PARALLEL, open_session, operators, outline

from headrace.runtime import Runtime

SCHEDULES_FOR_EACH_PLAN = 125
PATIENCE = 60

_rng = random.Random(0)
# Long runs of one key, a stretch of distinct ones, and NULLs.
A = [(n, 0 if n < 500 else n if n < 700 else _rng.choice([701, 702, None])) for n in range(900)]
B = [(n, n * 7) for n in range(101)] + [(101, 701), (102, None), (103, 0), (104, 9000)]


def nulls_first(rows):
    return sorted(rows, key=lambda row: [(value is not None, value) for value in row])


PAIRS = [(k, a, b) for a, k in A for b, other in B if k is not None and k == other]
PADDED = [(k, a, None) for a, k in A if k is None or k not in {other for _, other in B}]
UNMATCHED_B = [(None, None, b) for b, k in B if k is None or k not in {other for _, other in A}]
JOIN = "SELECT a.k, a.id, b.id FROM a {} JOIN b ON a.k = b.k"
# Each plan with a query, its hints, its rows, and how many of their columns are in order.
PLANS = {
    "merge join": (JOIN.format("INNER") + " ORDER BY a.k", "MERGE JOIN", PAIRS, 1),
    "left merge join": (JOIN.format("LEFT") + " ORDER BY 1, 2, 3", "MERGE JOIN", PAIRS + PADDED, 3),
    "full merge join": (
        JOIN.format("FULL") + " ORDER BY 1, 2, 3", "MERGE JOIN", PAIRS + PADDED + UNMATCHED_B, 3
    ),
    "broadcast merge join": (
        JOIN.format("INNER") + " ORDER BY a.k", "MERGE JOIN, USE HINT('FORCE_BROADCAST')", PAIRS, 1
    ),
    "two merge joins": (
        "SELECT a.k, a.id, c.id FROM a JOIN b ON a.k = b.k JOIN b c ON c.k = b.k ORDER BY a.k",
        "MERGE JOIN",
        [(k, a, c) for k, a, _ in PAIRS for c, other in B if other == k],
        1,
    ),
    "loops": (
        "SELECT b.k, b.id, a.id FROM b JOIN a ON a.k = b.k ORDER BY b.k",
        "LOOP JOIN, FORCE ORDER",
        [(k, b, a) for k, a, b in PAIRS],
        1,
    ),
    "stream aggregate": (
        "SELECT a.k, COUNT(*) FROM a JOIN b ON a.k = b.k GROUP BY a.k ORDER BY a.k",
        "MERGE JOIN, ORDER GROUP",
        list(Counter(k for k, _, _ in PAIRS).items()),
        2,
    ),
    "top": (
        "SELECT TOP (600) a.k FROM a JOIN b ON a.k = b.k ORDER BY a.k",
        "MERGE JOIN",
        sorted((k,) for k, _, _ in PAIRS)[:600],
        1,
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def database():
    connection, session = open_session(8, CHECKED)
    for name, rows in (("a", A), ("b", B)):
        connection.register(f"{name}_rows", pa.table(list(zip(*rows, strict=True)), ["id", "k"]))
        connection.execute(
            f"CREATE TABLE {name} (id int, k int, INDEX by_key CLUSTERED (k));"
            f"INSERT {name} SELECT * FROM {name}_rows"
        )
    with connection:
        yield connection, session


@pytest.mark.parametrize("name", PLANS)
def test_no_schedule_deadlocks_or_loses_repeats_or_reorders_a_row(database, name, monkeypatch):
    connection, session = database
    query, hints, expected, ordered_columns = PLANS[name]
    expected, overflows, spilled = nulls_first(expected), 0, set()
    # Cancelling turns a deadlock into an error.
    watchdog = threading.Timer(PATIENCE, connection.cancel)
    watchdog.start()
    try:
        for seed in range(SCHEDULES_FOR_EACH_PLAN):
            runtime = Runtime(1, 1 << 30, seed=seed, always_spills=seed % 5 == 4)
            monkeypatch.setattr(session.engine, "runtime", runtime)
            session.engine.configuration.set_database_maxdop(2 + seed % 7)
            rows = connection.execute(f"{query} OPTION ({hints}, {PARALLEL})").fetchall()
            assert nulls_first(rows) == expected, seed
            keys = [row[:ordered_columns] for row in rows]
            assert keys == nulls_first(keys), seed
            assert runtime.memory_in_use == 0
            overflows += session.last_query.profile.overflowed_packets
            spills = session.last_query.profile.spills
            spilled |= {each.name for id, each in enumerate(operators(session)) if id in spills}
            runtime.close()
    finally:
        watchdog.cancel()
    assert "Gather ordered" in outline(session)
    if name == "merge join":
        assert overflows, "these schedules must come to the cycles that would deadlock"
        assert any(name.startswith("Repartition") for name in spilled)


def test_a_seed_replays_its_schedule(database, monkeypatch):
    connection, session = database

    def order_of_arrival(seed):
        runtime = Runtime(1, 1 << 30, seed=seed)
        monkeypatch.setattr(session.engine, "runtime", runtime)
        rows = connection.execute(f"SELECT id FROM a OPTION (MAXDOP 8, {PARALLEL})").fetchall()
        runtime.close()
        return rows

    assert order_of_arrival(1) == order_of_arrival(1) != order_of_arrival(2)
