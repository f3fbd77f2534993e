"""A cached plan is reused while what it assumed holds, and never gives a stale answer."""

import gc
import weakref

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace
from headrace.dbapi import Connection
from headrace.session import Engine, Session


@pytest.fixture
def session():
    session = Session(Engine(schedulers=4))
    list(session.run("EXEC sp_configure 'cost threshold for parallelism', 0; RECONFIGURE"))
    return session


@pytest.fixture
def con(session):
    with Connection(session) as connection:
        yield connection


@pytest.fixture
def run(con, session):
    """The only value that a query gives, and whether its plan came from the cache."""

    def run(sql, parameters=None):
        ((value,),) = con.execute(sql, parameters).fetchall()
        return value, session.last_query.cache_hit

    return run


def test_a_warm_statement_is_not_parsed_bound_or_planned(run, monkeypatch):
    sql = "SELECT SUM(value) FROM GENERATE_SERIES(1, 10) WHERE value > ?"
    assert run(sql, [8]) == (19, False)
    for step in ("syntax.parse", "binder.bind_query", "session.planning.optimize"):
        monkeypatch.delattr(f"headrace.{step}")
    assert run(sql, [9]) == (10, True)


def test_parameter_types_have_their_own_plans(run):
    sql = "SELECT MAX(value) / ? FROM GENERATE_SERIES(1, 5)"
    results = [run(sql, [divisor]) for divisor in (2, 2.0, None, 5, 5.0)]
    assert results == [(2, False), (2.5, False), (None, False), (1, True), (1.0, True)]


def test_a_value_that_binding_used_is_checked(run):
    sql = "SELECT COUNT(*) FROM GENERATE_SERIES(1, ?)"
    assert [run(sql, [stop]) for stop in (3, 3, 4)] == [(3, False), (3, True), (4, False)]


def test_one_parallel_plan_serves_every_dop_above_one(run, session):
    sql = "SELECT COUNT(*) FROM GENERATE_SERIES(1, 400000) WHERE value % 2 = 0 OPTION (MAXDOP {})"
    seen = []
    for maxdop in (2, 3, 0, 64, 1):
        count, cache_hit = run(sql.format(maxdop))
        figures = session.last_query
        seen.append((count, cache_hit, bool(figures.plan.exchanges), figures.profile.dop))
    assert seen == [
        (200_000, False, True, 2),
        (200_000, True, True, 3),
        (200_000, True, True, 4),
        (200_000, True, True, 4),
        (200_000, False, False, 1),
    ]


def test_recompile_skips_the_cache(run):
    sql = "SELECT COUNT(*) FROM GENERATE_SERIES(1, 3) OPTION (RECOMPILE)"
    assert [run(sql), run(sql)] == [(3, False), (3, False)]


WIDENING = [[1, 2], [2, 1, 1], [1, 300], [-70_000, 2], [1, None], [2**40, 5], [], [1, 2]]
SQUARES = "SELECT SUM(CAST(n AS decimal(19, 0)) * n) FROM {}"


def sum_of_squares(values):
    return sum(value**2 for value in values if value is not None) if values else None


def test_answers_stay_right_as_a_frame_widens(con, run):
    for values in WIDENING:
        con.register("t", pa.table({"n": pa.array(values, pa.int64())}))
        assert run(SQUARES.format("t"))[0] == sum_of_squares(values)


def test_answers_stay_right_as_a_table_widens(con, run):
    for values in WIDENING:
        con.register("source", pa.table({"n": pa.array(values, pa.int64())}))
        con.execute("DROP TABLE IF EXISTS t; SELECT n INTO t FROM source")
        assert run(SQUARES.format("t"))[0] == sum_of_squares(values)


def test_answers_stay_right_as_a_file_widens(run, tmp_path):
    sql = SQUARES.format(f"'{tmp_path}/t.parquet'")
    for values in WIDENING:
        pq.write_table(pa.table({"n": pa.array(values, pa.int64())}), tmp_path / "t.parquet")
        assert run(sql)[0] == sum_of_squares(values)
        assert run(sql) == (sum_of_squares(values), True)


def test_a_rewritten_file_is_not_known_by_an_address_that_may_be_reused(run, tmp_path, monkeypatch):
    monkeypatch.setattr("headrace.session.catalog.id", lambda source: 1, raising=False)
    for number in (1, 2):
        pq.write_table(pa.table({"n": [number]}), tmp_path / "t.parquet")
        assert run(f"SELECT n FROM '{tmp_path}/t.parquet'")[0] == number


def test_a_glob_finds_new_files_and_misses_removed_ones(con, run, tmp_path):
    sql = f"SELECT SUM(n) FROM '{tmp_path}/*.parquet'"
    for total, name in enumerate("ab", 1):
        pq.write_table(pa.table({"n": [1]}), tmp_path / f"{name}.parquet")
        assert run(sql)[0] == total
    for file in tmp_path.iterdir():
        file.unlink()
    with pytest.raises(headrace.OperationalError, match=r"\*\.parquet"):
        con.execute(sql)


def test_a_name_is_resolved_again_through_views(con, run):
    sql = "SELECT MAX(a) FROM outer_view"
    con.execute("SELECT 1 AS a INTO t")
    con.execute("CREATE VIEW inner_view AS SELECT a FROM t")
    con.execute("CREATE VIEW outer_view AS SELECT a FROM inner_view")
    assert [run(sql), run(sql)] == [(1, False), (1, True)]
    con.execute("ALTER VIEW inner_view AS SELECT a + a AS a FROM t")
    assert run(sql) == (2, False)
    con.execute("DROP TABLE t; SELECT 'x' AS a INTO t")
    assert run(sql) == ("xx", False)
    con.execute("DROP TABLE t")
    with pytest.raises(headrace.ProgrammingError, match="Invalid object name 't'"):
        con.execute(sql)


def test_the_cache_does_not_keep_a_dropped_table(con, run, session):
    con.execute("SELECT value INTO t FROM GENERATE_SERIES(1, 100)")
    table = weakref.ref(session.engine.store.objects["master", "dbo", "t"].content.table)
    assert run("SELECT MAX(value) FROM t") == (100, False)
    con.execute("DROP TABLE t")
    gc.collect()
    assert table() is None


def test_the_least_recently_used_plan_is_evicted(monkeypatch):
    monkeypatch.setattr("headrace.session.engine.PLAN_CACHE_ENTRIES", 2)
    session = Session(Engine(1))
    con = Connection(session)
    hits = []
    for stop in (1, 2, 1, 3, 1, 2):
        con.execute(f"SELECT value FROM GENERATE_SERIES(1, {stop})")
        hits.append(session.last_query.cache_hit)
    assert hits == [False, False, True, False, True, False]
