"""Queries that outgrow max_memory: spilling, its files, and waiting for a turn."""

import os
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest
from modes import CHECKED, SWAPPING, open_session, operators

import headrace
from headrace.codegen import CodeOptions

ROWS = 150_000
DATA = f"""
    SELECT i AS id, CASE WHEN i % 2 = 0 THEN 7 WHEN i % 101 > 0 THEN i * 7919 % 100003 END AS k,
           i % 3 AS few, 'a text of some length ' || lpad((i * 31 % 50021)::varchar, 6, '0') AS s
    FROM range({ROWS}) r(i)"""
# Each is SQL of both dialects, with the operator that must spill.
SPILLING = [
    ("SELECT s, id FROM t ORDER BY s DESC, id", "Sort"),
    ("SELECT id, s FROM t ORDER BY k + 0, id OFFSET 90000 ROWS FETCH NEXT 9 ROWS ONLY", "Sort"),
    ("SELECT s, few, COUNT(*), MIN(CONCAT(s, id)), SUM(k) FROM t GROUP BY s, few", "Hash Match"),
    ("SELECT a.id, b.s FROM t a JOIN t b ON a.id = b.k", "Hash Match"),
    ("SELECT a.s, b.s FROM t a FULL JOIN t b ON a.k = b.id + 5", "Hash Match"),
    ("SELECT a.s, b.s FROM t a LEFT JOIN t b ON a.id = b.k AND a.s < b.s", "Hash Match"),
    (
        "SELECT s FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.k = a.id AND b.s > a.s)",
        "Hash Match",
    ),
    (
        """SELECT id, MAX(s) OVER (PARTITION BY few ORDER BY id ROWS 3 PRECEDING),
                  LEAD(s, 20000) OVER (PARTITION BY few ORDER BY id),
                  MIN(s) OVER (PARTITION BY few ORDER BY id) FROM t""",
        "Sort",
    ),
    ("SELECT id, LAG(s) OVER (ORDER BY s, id), MIN(s) OVER () FROM t", "Sort"),
]
HINTS = [
    "MAXDOP 1, FORCE ORDER",
    "USE HINT('FORCE_BROADCAST', 'ENABLE_PARALLEL_PLAN_PREFERENCE')",
    "USE HINT('FORCE_HASH_PARTITIONING', 'ENABLE_PARALLEL_PLAN_PREFERENCE')",
]


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect() as connection:
        connection.execute(f"SET default_null_order = 'nulls_first'; CREATE TABLE t AS {DATA}")
        yield connection


def rows_of(table, is_ordered):
    table = table.rename_columns([f"c{number}" for number in range(table.num_columns)])
    table = pa.table({name: table[name].cast("string") for name in table.column_names})
    return table if is_ordered else table.sort_by([(n, "ascending") for n in table.column_names])


def spilled(session):
    spills = session.last_query.profile.spills
    return {each.name for id, each in enumerate(operators(session)) if id in spills}


@pytest.mark.parametrize("hints", HINTS)
@pytest.mark.parametrize(("query", "operator"), SPILLING)
def test_a_query_past_max_memory_spills_and_is_right(oracle, query, operator, hints):
    con, session = open_session(3, CHECKED, max_memory="6MB", always_spills=False)
    con.register("t", oracle.table("t").to_arrow_table())
    found = con.execute(f"{query} OPTION ({hints})").arrow()
    is_ordered = "FROM t ORDER BY" in query
    expected = oracle.sql(query).to_arrow_table()
    assert rows_of(found, is_ordered).equals(rows_of(expected, is_ordered))
    assert operator in spilled(session)
    assert session.engine.runtime.memory_in_use == 0


def test_a_join_that_was_expected_to_be_small_is_run_again_in_code_that_spills():
    con, session = open_session(2, SWAPPING, max_memory="32MB", always_spills=False)
    many = "(SELECT s.value FROM (VALUES (1)) v(n) CROSS APPLY GENERATE_SERIES(n, 2000000) s)"
    query = f"SELECT COUNT(*) FROM {many} a JOIN {many} b ON a.value = b.value"
    assert con.execute(query).fetchall() == [(2_000_000,)]
    assert "Hash Match" in spilled(session)


def test_plans_tell_of_a_spill():
    con = headrace.connect(max_memory="4MB")
    cursor = con.execute("""SET STATISTICS PROFILE ON SET STATISTICS XML ON
        SELECT value FROM GENERATE_SERIES(1, 300000) ORDER BY -value""")
    cursor.nextset()
    profile = cursor.arrow().to_pylist()
    (warning,) = [row["Warnings"] for row in profile if row["PhysicalOp"] == "Sort"]
    assert warning.startswith("SpillToTempDb: spilled ")
    cursor.nextset()
    assert "<SortSpillDetails WritesToTempDb=" in cursor.fetchone()[0]


def test_spill_files_have_no_name_and_are_closed(tmp_path):
    con = headrace.connect(tmp_path, max_memory="4MB")
    before = set(tmp_path.rglob("*")), len(os.listdir("/proc/self/fd"))
    reader = con.stream("SELECT value FROM GENERATE_SERIES(1, 500000) ORDER BY -value")
    assert reader.read_next_batch()[0][0].as_py() == 500_000
    assert (set(tmp_path.rglob("*")), len(os.listdir("/proc/self/fd")) - 1) == before
    del reader
    deadline = time.monotonic() + 10
    while len(os.listdir("/proc/self/fd")) > before[1]:
        assert time.monotonic() < deadline


def test_a_full_disk_fails_only_the_query_that_spills():
    con, session = open_session(2, CodeOptions(), max_memory="4MB", always_spills=False)
    query = "SELECT COUNT(DISTINCT value) FROM GENERATE_SERIES(1, 1000000)"
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, usual[1]))
    try:
        with pytest.raises(headrace.OperationalError, match="Could not spill"):
            con.execute(query)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert session.engine.runtime.memory_in_use == 0
    assert con.execute(query).fetchall() == [(1_000_000,)]


def test_tables_in_memory_go_to_a_temporary_file_when_they_outgrow_it():
    con, session = open_session(2, CodeOptions(), max_memory="8MB")
    con.execute("""CREATE TABLE #t (id int PRIMARY KEY, s varchar(40))
        INSERT #t SELECT value, CONCAT('a text of some length ', value)
        FROM GENERATE_SERIES(1, 400000)
        DELETE #t WHERE id % 1000 = 1""")
    assert next(iter(session._workspace.own.values())).content.table.is_paged
    query = "SELECT COUNT(*), MAX(s), (SELECT s FROM #t WHERE id = 333333) FROM #t"
    texts = "a text of some length 99999", "a text of some length 333333"
    assert con.execute(query).fetchall() == [(399_600, *texts)]


def test_queries_wait_for_memory_rather_than_fail():
    con = headrace.connect(max_memory="6MB", schedulers=2)
    query = """SELECT COUNT(*) FROM GENERATE_SERIES(1, 200000) a
               JOIN GENERATE_SERIES(1, 200000) b ON a.value = b.value + 1"""
    start = threading.Barrier(16)

    def run(own):
        start.wait()
        return own.execute(query).fetchall()

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(run, [con.session() for _ in range(16)])) == [[(199_999,)]] * 16
    waits = "SELECT waiting_tasks_count FROM sys.dm_os_wait_stats WHERE wait_type = ?"
    assert con.execute(waits, ["RESOURCE_SEMAPHORE"]).fetchone()[0] > 0
