"""Transactions, snapshots and the one writer, within a process and between engines."""

import threading

import pytest

import headrace
from headrace.dbapi import Connection
from headrace.session import Engine, Session


@pytest.fixture(params=["memory", "one engine", "two engines"])
def pair(request, tmp_path):
    """Two engines on a folder share nothing but its files and locks, as two processes do."""
    first = headrace.connect(None if request.param == "memory" else tmp_path)
    first.execute("CREATE TABLE t (a int) INSERT t VALUES (1)")
    is_apart = request.param == "two engines"
    second = Connection(Session(Engine(folder=tmp_path))) if is_apart else first.session()
    yield first, second
    first.close()
    second.close()


def total(con):
    return con.execute("SELECT SUM(a) FROM t").fetchone()[0]


def test_without_autocommit_changes_wait_for_commit(pair):
    writer, reader = pair
    writer.autocommit = reader.autocommit = False
    writer.execute("INSERT t VALUES (2) CREATE TABLE u (b int)")
    assert (total(writer), total(reader)) == (3, 1)
    writer.rollback()
    assert writer.execute("SELECT OBJECT_ID('u'), @@TRANCOUNT").fetchall() == [(None, 0)]
    writer.execute("INSERT t VALUES (4)")
    writer.commit()
    assert total(reader) == 5
    writer.execute("DELETE t")
    writer.close()
    assert total(reader) == 5


def test_a_second_writer_waits_and_then_is_told(pair):
    first, second = pair
    first.execute("BEGIN TRAN UPDATE t SET a = 10")
    assert second.execute("BEGIN TRAN SELECT a FROM t COMMIT").fetchall() == [(1,)]
    with pytest.raises(headrace.OperationalError, match=r"1222.*Another connection is writing"):
        second.execute("SET LOCK_TIMEOUT 50 UPDATE t SET a += 1")
    threading.Timer(0.1, first.commit).start()
    second.execute("SET LOCK_TIMEOUT -1 UPDATE t SET a += 1")
    assert total(first) == 11


@pytest.mark.parametrize(
    "reading",
    [
        "BEGIN TRAN SELECT a FROM t WITH (UPDLOCK)",
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE BEGIN TRAN SELECT a FROM t",
    ],
)
def test_a_read_that_asks_for_locks_keeps_writers_out(pair, reading):
    reader, writer = pair
    reader.execute(reading)
    with pytest.raises(headrace.OperationalError, match="1222"):
        writer.execute("SET LOCK_TIMEOUT 0 DELETE t")
    reader.commit()
    assert writer.execute("DELETE t").rowcount == 1


def test_a_snapshot_transaction_keeps_its_view_and_cannot_write_over_another(pair):
    old, writer = pair
    writer.execute("INSERT t SELECT 1 FROM GENERATE_SERIES(1, 99999)")
    old.execute("SET TRANSACTION ISOLATION LEVEL SNAPSHOT BEGIN TRAN SELECT COUNT(*) FROM t")
    writer.execute("DROP TABLE t CREATE TABLE t (a int) INSERT t VALUES (7)")
    assert total(old) == 100_000
    with pytest.raises(headrace.OperationalError, match="3960"):
        old.execute("DELETE t")
    assert total(old) == 7


def test_a_stream_outlives_its_table(pair):
    reader, writer = pair
    writer.execute("INSERT t SELECT value FROM GENERATE_SERIES(2, 2000000)")
    stream = reader.stream("SELECT a FROM t OPTION (MAXDOP 1)")
    rows = len(stream.read_next_batch())
    writer.execute("DROP TABLE t")
    assert rows + len(stream.read_all()) == 2_000_000


def test_savepoints_and_partitioning_roll_back(pair):
    con, other = pair
    con.execute("""BEGIN TRAN SAVE TRAN early
        CREATE PARTITION FUNCTION f (int) AS RANGE LEFT FOR VALUES (1)
        INSERT t VALUES (2) ROLLBACK TRAN early INSERT t VALUES (4) COMMIT""")
    assert total(other) == 5
    with pytest.raises(headrace.ProgrammingError, match="208"):
        other.execute("SELECT $PARTITION.f(1)")


def test_connections_to_a_folder_share_an_engine(tmp_path):
    first, second = headrace.connect(tmp_path), headrace.connect(f"{tmp_path}/./")
    assert [con.execute("SELECT @@SPID").fetchone()[0] for con in (first, second)] == [51, 52]


@pytest.mark.parametrize(
    "script",
    [
        "SELECT COUNT_BIG(*) FROM GENERATE_SERIES(1, 9000000) a, GENERATE_SERIES(1, 900000) b"
        " WHERE a.value ^ b.value <> 5",
        "WHILE 1 = 1 BEGIN TRY DECLARE @a int = 1 END TRY BEGIN CATCH END CATCH",
    ],
)
def test_a_timeout_stops_a_script(script):
    con = headrace.connect(timeout=0.3)
    with pytest.raises(headrace.OperationalError, match="timeout expired"):
        con.execute(script)
    assert con.execute("SELECT 1").fetchall() == [(1,)]
