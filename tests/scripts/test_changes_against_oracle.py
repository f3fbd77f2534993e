"""Seeded runs of INSERT, UPDATE and DELETE leave the same rows as they do in DuckDB."""

import random

import duckdb
import pytest
from modes import open_session

import headrace

COLUMNS = "k int NOT NULL, n bigint, d decimal(30, 2), f float, s varchar(40)"
LAYOUTS = {
    "heap": f"CREATE TABLE t ({COLUMNS})",
    "indexed": f"CREATE TABLE t ({COLUMNS}, INDEX a CLUSTERED (n DESC, s), INDEX b (s))",
    "partitioned": "CREATE PARTITION FUNCTION f (int) AS RANGE FOR VALUES (30, 60) "
    "CREATE PARTITION SCHEME p AS PARTITION f ALL TO ([PRIMARY]) "
    f"CREATE TABLE t ({COLUMNS}, INDEX a CLUSTERED (k), INDEX b (n)) ON p (k)",
}


def statement(rng):
    def maybe(text):
        return "NULL" if rng.random() < 0.2 else text

    n = maybe(str(rng.choice([rng.randrange(9), rng.randrange(-(2**62), 2**62)])))
    d = maybe(rng.choice(["1.50", "-0.25", "123456789012345678901234.50"]))
    f = maybe(f"{rng.randrange(-9, 9) / 4}e0")
    s = maybe(repr(rng.choice(["", "a", "b", f"a rather longer string {rng.randrange(99)}"])))
    where = rng.choice([f"k % 7 = {rng.randrange(7)}", "s = 'a'", "n = 3", "f < -1"])
    return rng.choice(
        [
            *[f"INSERT INTO t VALUES ({rng.randrange(99)}, {n}, {d}, {f}, {s})"] * 8,
            f"INSERT INTO t SELECT k + 1, n, d, f, s FROM t WHERE {where}",
            f"UPDATE t SET d = {d}, f = {f} WHERE {where}",
            f"UPDATE t SET s = {s}, n = {n} WHERE {where}",
            f"UPDATE t SET k = 99 - k WHERE {where}",
            f"DELETE FROM t WHERE {where}",
        ]
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_same_rows(layout):
    connection, _ = open_session(2)
    oracle, rng = duckdb.connect(), random.Random(layout)
    connection.execute(LAYOUTS[layout])
    oracle.execute(f"CREATE TABLE t ({COLUMNS.replace('float', 'double')})")
    for step in range(120):
        sql = statement(rng)
        connection.execute(sql)
        oracle.execute(sql)
        if step % 20 == 19:
            for query in ("* FROM t", "s FROM t WHERE s >= 'b'", "k, n FROM t WHERE n < 5"):
                ours, theirs = (
                    each.execute(f"SELECT {query}").fetchall() for each in (connection, oracle)
                )
                assert sorted(map(repr, ours)) == sorted(map(repr, theirs))


def test_changes_across_segments():
    connection, _ = open_session(2)
    connection.execute("CREATE TABLE t (k int PRIMARY KEY, n int)")
    connection.execute("INSERT t SELECT value * 2, 0 FROM GENERATE_SERIES(1, 300000)")
    connection.execute("INSERT t VALUES (3, 1), (262145, 1), (600001, 1), (-1, 1)")
    connection.execute("UPDATE t SET n += 10 WHERE k % 1000 = 0 DELETE t WHERE k > 599000")
    assert connection.execute("SELECT COUNT(*), SUM(n) FROM t").fetchall() == [(299503, 5993)]
    for taken in (2, 3, 262144, 262145, 599000):
        with pytest.raises(headrace.IntegrityError, match=rf"\({taken}\)"):
            connection.execute("INSERT t VALUES (?, 0)", [taken])


def test_others_see_a_transaction_only_once_it_commits(monkeypatch):
    monkeypatch.setattr("headrace.session.workspace.TRANSACTION_WAIT_SECONDS", 0.1)
    writer = headrace.connect()
    reader = writer.session()
    writer.execute("CREATE TABLE t (a int) BEGIN TRAN INSERT t VALUES (1)")
    assert reader.execute("SELECT * FROM t").fetchall() == []
    with pytest.raises(headrace.OperationalError, match="1222"):
        reader.execute("INSERT t VALUES (2)")
    writer.commit()
    writer.execute("BEGIN TRAN DELETE t")
    writer.close()
    assert reader.execute("INSERT t VALUES (2) SELECT SUM(a) FROM t").fetchall() == [(3,)]
