"""Variables, SET options, and creating and dropping tables and views."""

import sys
from decimal import Decimal

import pyarrow as pa
import pytest

import headrace
from headrace.dbapi import Connection
from headrace.session import Engine, Session, is_complete


@pytest.fixture
def con():
    with headrace.connect(schedulers=2) as connection:
        yield connection


def result_sets(con, sql):
    cursor = con.execute(sql)
    results = []
    while cursor.description:
        results.append(cursor.fetchall())
        cursor.nextset()
    return results


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("DECLARE @a int; SELECT @a", [(None,)]),
        ("DECLARE @a int = 2, @b varchar(3) = 'abcdef'; SELECT @A, @b", [(2, "abc")]),
        ("DECLARE @a decimal(5, 1) = 1.26; SET @a *= 2; SELECT @a", [(Decimal("2.6"),)]),
        (
            "DECLARE @a money = (SELECT SUM(value) FROM GENERATE_SERIES(1, 4)); SELECT @a",
            [(Decimal(10),)],
        ),
        (
            "DECLARE @a int = 1; SET @a = (SELECT 5 FROM GENERATE_SERIES(1, 4) WHERE value > 4);"
            "SELECT @a",
            [(None,)],
        ),
        ("DECLARE @a int = 3; SELECT COUNT(*) FROM GENERATE_SERIES(1, 9) WHERE value > @a", [(6,)]),
        ("SELECT 1 / 0 WHERE 1 = 0", []),
        ("SELECT COUNT(*)", [(1,)]),
        ("SELECT (SELECT MAX(value) FROM GENERATE_SERIES(1, 4)) + 1", [(5,)]),
        ("SET ANSI_NULLS, QUOTED_IDENTIFIER ON; SET DATEFIRST 7; SELECT 1", [(1,)]),
        ("SELECT 1 AS a INTO dbo.T; SELECT a FROM [t]", [(1,)]),
        (
            "SELECT 1 AS a INTO #t; DROP TABLE #T; SELECT 'x' AS a INTO #t; SELECT a FROM #t",
            [("x",)],
        ),
        ("DROP TABLE IF EXISTS t; DROP VIEW IF EXISTS other.v; SELECT 1", [(1,)]),
        (
            "CREATE VIEW v AS SELECT 1 AS a\nGO\nALTER VIEW v (b) AS SELECT 2\nGO\nSELECT b FROM v",
            [(2,)],
        ),
    ],
)
def test_script(con, sql, rows):
    assert con.execute(sql).fetchall() == rows


@pytest.mark.parametrize(
    ("sql", "number", "line"),
    [
        ("DECLARE @a int\nDECLARE @A int", 134, 2),
        ("DECLARE @a int = 1, @b int = @a", 137, 1),
        ("DECLARE @a int\nGO\nSELECT @a", 137, 1),
        ("\nSET @a = 1", 137, 2),
        ("\n\nDECLARE @a tinyint = 1 / 0", 8134, 3),
        ("DECLARE @a int\nSET @a = (SELECT value FROM GENERATE_SERIES(1, 2))", 512, 2),
        ("SELECT 1\nSELECT 1 / (value - 2) FROM GENERATE_SERIES(1, 3)", 8134, 2),
        ("PRINT (SELECT 1)", 1046, 1),
        ("SELECT 1 AS a INTO t\nSELECT 1 AS a INTO T", 2714, 2),
        ("SELECT 1 AS a INTO t\nGO\nCREATE VIEW t AS SELECT 1 AS a", 2714, 1),
        ("SELECT 1 AS a INTO t\nGO\nCREATE OR ALTER VIEW t AS SELECT 1 AS a", 2010, 1),
        ("ALTER VIEW v AS SELECT 1 AS a", 208, 1),
        ("CREATE VIEW v AS SELECT a FROM missing", 208, 1),
        ("DROP TABLE missing", 3701, 1),
        ("SELECT 1 AS a INTO t\nDROP TABLE other.t", 3701, 2),
        ("SELECT 1 AS a INTO t\nDROP VIEW t", 3705, 2),
        ("SELECT 1\nSET SHOWPLAN_TEXT ON", 1067, 2),
        ("SET NO_SUCH_OPTION ON", 195, 1),
        ("SET ANSI_NULLS OFF", 40514, 1),
        ("SET NOEXEC ON", 40514, 1),
        ("SET DATEFORMAT dmy", 40514, 1),
        ("SELECT @@FETCH_STATUS", 40514, 1),
        ("SELECT 1 AS a INTO ##shared", 40514, 1),
    ],
)
def test_error_has_its_number_and_line_and_the_connection_goes_on(con, sql, number, line):
    with pytest.raises(headrace.DatabaseError) as raised:
        con.execute(sql)
    assert (raised.value.number, raised.value.line) == (number, line)
    assert con.execute("SELECT 1").fetchall() == [(1,)]


def test_batches_before_a_syntax_error_have_run(con):
    with pytest.raises(headrace.ProgrammingError) as raised:
        con.execute("SELECT 1 AS a INTO t\nGO\nSELECT 2 AS a INTO u\nSELECT FROM")
    assert raised.value.line == 2
    assert raised.value.__notes__ == ["The batch starts at line 3 of the script."]
    assert con.execute("SELECT a FROM t").fetchall() == [(1,)]
    with pytest.raises(headrace.ProgrammingError, match="Invalid object name 'u'"):
        con.execute("SELECT a FROM u")


def test_a_failed_select_into_makes_no_table(con):
    with pytest.raises(headrace.DataError):
        con.execute("SELECT 1 / (value - 900) AS a INTO t FROM GENERATE_SERIES(1, 1000)")
    assert con.execute("SELECT 1 AS a INTO t").rowcount == 1


def test_go_repeats_a_batch_with_fresh_variables(con):
    assert result_sets(con, "DECLARE @a int = 1; SET @a += 1; SELECT @a\nGO 2") == [[(2,)], [(2,)]]


def test_print(con):
    cursor = con.execute("PRINT NULL; PRINT 0x0A; PRINT CAST('2024-01-02' AS date); PRINT N'é'")
    assert [str(text) for _, text in cursor.messages] == ["", "0x0A", "2024-01-02", "é"]


def test_sessions_share_tables_but_not_temp_tables_frames_or_options(con):
    other = con.session()
    con.execute("SELECT 1 AS a INTO shared; SELECT 1 AS a INTO #own; SET STATISTICS PROFILE ON")
    con.register("frame", pa.table({"a": [1]}))
    other.execute("SELECT 2 AS a INTO #own")
    assert con.execute("SELECT a FROM #own").fetchall() == [(1,)]
    assert other.execute("SELECT a FROM #own").fetchall() == [(2,)]
    with pytest.raises(headrace.ProgrammingError, match="Invalid object name 'frame'"):
        other.execute("SELECT a FROM frame")
    con.close()
    assert result_sets(other, "SELECT a FROM shared") == [[(1,)]]


def test_showplan_text_shows_plans_and_runs_nothing(con):
    query = "SELECT value / 0 AS a INTO t FROM GENERATE_SERIES(1, 9) WHERE value > @least"
    con.execute("SET SHOWPLAN_TEXT ON")
    declaration, statement, plan = result_sets(con, f"DECLARE @least int = 1 / 0; {query}")
    assert (declaration, statement) == ([("DECLARE @least int = 1 / 0",)], [(query,)])
    assert all("|--" in line for (line,) in plan)
    assert any("@least" in line for (line,) in plan)
    con.execute("SET SHOWPLAN_TEXT OFF")
    assert con.execute("SELECT 1 AS a INTO t").rowcount == 1


def test_statistics_profile_follows_the_rows(con):
    con.execute("SET STATISTICS PROFILE ON")
    cursor = con.execute("SELECT value FROM GENERATE_SERIES(1, 9) WHERE value > 6")
    assert sorted(cursor) == [(7,), (8,), (9,)]
    assert cursor.nextset()
    assert [column[0] for column in cursor.description[:3]] == ["Rows", "Executes", "StmtText"]
    assert cursor.fetchall()[-1][0] == 3
    assert result_sets(con, "SET STATISTICS PROFILE OFF; SELECT 1") == [[(1,)]]


def test_a_refused_set_changes_no_option(con):
    with pytest.raises(headrace.NotSupportedError):
        con.execute("SET NOCOUNT, NOEXEC ON")
    assert con.execute("SELECT 1 AS a INTO t").rowcount == 1


def test_long_expressions_run_and_the_recursion_limit_is_put_back(con):
    limit = sys.getrecursionlimit()
    assert con.execute("SELECT @one" + " + @one" * 600, {"one": 1}).fetchall() == [(601,)]
    assert sys.getrecursionlimit() == limit


def test_running_out_of_stack_is_error_8631(con, monkeypatch):
    monkeypatch.setattr("headrace.nesting.RECURSION_LIMIT", sys.getrecursionlimit())
    with pytest.raises(headrace.ProgrammingError) as raised:
        con.execute("SELECT @one" + " + @one" * 600, {"one": 1})
    assert raised.value.number == 8631


def test_a_statement_whose_rows_are_skipped_still_fails():
    events = Session(Engine(1)).run("SELECT 1 / (value - 5) FROM GENERATE_SERIES(1, 9); PRINT 1")
    next(events)
    with pytest.raises(headrace.DataError):
        next(events)


def test_statements_without_tables_compile_nothing(monkeypatch):
    monkeypatch.delattr("headrace.session.planning.compile_plan")
    con = Connection(Session(Engine(1)))
    sql = "DECLARE @a int = 2; SET @a += 1; SELECT @a * 2 AS b, UPPER('x') WHERE @a = 3 ORDER BY b"
    assert con.execute(sql).fetchall() == [(6, "X")]


@pytest.mark.parametrize(
    ("typed", "complete"),
    [
        ("SELECT 1", False),
        ("SELECT 1; ", True),
        ("SELECT 1\ngo", True),
        ("SELECT 1\nGO 3", True),
        ("SELECT 'a;", False),
        ("SELECT 'a\nGO", False),
        ("SELECT 1 /* ;", False),
        ("SELECT 1 -- wait;", False),
        ("SELECT 1; -- done", True),
        ("SELECT FROM;", True),
        ("DECLARE @a int = 1;", False),
        ("DECLARE @a int = 1;\nSELECT @a;", True),
    ],
)
def test_when_a_shell_runs_its_input(typed, complete):
    assert is_complete(typed) is complete
