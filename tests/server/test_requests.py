"""Calls, bulk loads, sessions and the files that a client may use."""

import socket
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytds
import pytest
import serving
from serving import ENDLESS, eventually, is_running, rows


def number_of(db, sql):
    with pytest.raises(pytds.Error) as caught:
        rows(db, sql)
    return caught.value.number


def test_a_procedure_by_name_with_outputs_and_a_status(db):
    rows(
        db,
        "CREATE PROC dbo.[my proc] @n int, @text nvarchar(max) OUTPUT, @half decimal(9, 2) OUTPUT, "
        "@more int = 5 AS SELECT @text += '!', @half = @n / 2.0 PRINT 'hello' RETURN @n + @more",
    )
    cursor = db.cursor()
    outputs = pytds.output("hi", "nvarchar(max)"), pytds.output(param_type="decimal(9, 2)")
    found = cursor.callproc("dbo.[my proc]", (7, *outputs, pytds.default))
    assert list(found[1:3]) == ["hi!", Decimal("3.50")]
    assert cursor.get_proc_return_status() == 12
    assert [message.text for _, message in cursor.messages] == ["hello"]


@pytest.mark.parametrize(
    ("name", "arguments", "number"),
    [
        ("x; DROP TABLE t", (), 2812),
        ("sp_executesql", {"@a = 1 DROP TABLE t --": 1}, 8145),
        ("sp_execute", (99,), 8179),
        ("sp_cursoropen", (1,), 40514),
        ("sp_executesql", (1,) * 2200, 8003),
    ],
)
def test_calls_that_are_refused(db, name, arguments, number):
    rows(db, "CREATE TABLE t (n int)")
    with pytest.raises(pytds.Error) as caught:
        db.cursor().callproc(name, arguments)
    assert caught.value.number == number
    assert rows(db, "SELECT n FROM t") == []


def test_the_prepare_family(db):
    cursor, handle = db.cursor(), pytds.output(param_type="int")
    first = cursor.callproc("sp_prepare", (handle, "@n int", "SELECT @n + 1"))[0]
    cursor.callproc("sp_execute", (first, 41))
    assert cursor.fetchall() == [(42,)]
    cursor.callproc("sp_unprepare", (first,))
    with pytest.raises(pytds.Error, match="Could not find prepared statement"):
        cursor.callproc("sp_execute", (first, 41))


def test_an_error_names_its_procedure_and_line(db):
    rows(db, "CREATE PROC p AS\nSELECT 1 WHERE 1 = 1 / 0")
    with pytest.raises(pytds.Error) as caught:
        rows(db, "EXEC p")
    error = caught.value
    assert (error.number, error.procname, error.line, error.severity) == (8134, "p", 2, 16)


def test_metadata(db):
    rows(db, "CREATE TABLE t (a decimal(9, 2) NOT NULL, b nvarchar(7))")
    cursor = db.cursor()
    cursor.execute("SELECT * FROM t")
    a, b = cursor.description
    assert (a[0], a[4], a[5], a[6]) == ("a", 9, 2, False)
    assert (b[0], b[3], b[6]) == ("b", 7, True)


def test_textsize_cuts_only_long_types(db):
    asked = "SELECT CAST('abcdefg' AS varchar(max)), CAST('abcdefg' AS nvarchar(max)), 'abcdefg'"
    assert rows(db, f"SET TEXTSIZE 5 {asked}") == [("abcde", "ab", "abcdefg")]
    assert rows(db, f"SET TEXTSIZE -1 {asked}") == [("abcdefg",) * 3]


def test_a_value_never_exceeds_its_declared_size(db):
    assert number_of(db, "SELECT CAST(N'😀😀' AS nvarchar(3))") == 8152
    assert rows(db, "SELECT N'😀😀', N'a' + N'😀'") == [("😀😀", "a😀")]


def test_go_is_not_sql(db):
    assert number_of(db, "SELECT 1;\nGO\nSELECT 2") == 102


def test_bulk_load(db):
    rows(db, "CREATE TABLE t (id int IDENTITY, n int NOT NULL UNIQUE, s varchar(3) DEFAULT 'dft')")

    def load(data, columns=("n", "s"), **options):
        db.cursor().copy_to(table_or_view="t", columns=columns, data=data, **options)

    load([(str(n), "é") for n in range(40_000)])
    load([("-1", None)])
    load([("-2", None)], keep_nulls=True, tablock=True, order=["n DESC"])
    load([("-7", "-3")], columns=("id", "n"))
    for bad, number in [(("5", "x"), 2627), (("x", "x"), 245), (("-9", "long"), 2628)]:
        with pytest.raises(pytds.Error) as caught:
            load([("-8", "ok"), bad])
        assert caught.value.number == number
    assert rows(db, "SELECT * FROM t WHERE n <= 0 ORDER BY n") == [
        (-7, -3, "dft"),
        (40_002, -2, None),
        (40_001, -1, "dft"),
        (1, 0, "é"),
    ]
    assert rows(db, "SELECT COUNT(*) FROM t") == [(40_003,)]


def test_a_default_does_not_excuse_a_long_binary_value(db):
    rows(db, "CREATE TABLE t (b binary(2) DEFAULT 0x01)")
    column = pytds.tds_base.Column("b", type=pytds.tds_types.VarBinaryType(9), flags=1)
    db.cursor().copy_to(table_or_view="t", columns=[column], data=[(None,)])
    with pytest.raises(pytds.Error, match="truncated"):
        db.cursor().copy_to(table_or_view="t", columns=[column], data=[(b"abc",)])
    assert rows(db, "SELECT b FROM t") == [(b"\x01\x00",)]


def test_each_connection_is_a_session(port, db):
    rows(db, "CREATE DATABASE shop")
    with serving.python_tds(port, appname="till", database="SHOP") as other:
        rows(other, "CREATE TABLE #t (n int) SET DATEFIRST 1")
        ((session_id, database),) = rows(other, "SELECT @@SPID, DB_NAME()")
        assert database == "shop"
        assert number_of(db, "SELECT * FROM #t") == 208
        asked = "SELECT session_id, program_name, date_first, status FROM sys.dm_exec_sessions"
        assert rows(db, f"{asked} WHERE session_id <> @@SPID") == [
            (session_id, "till", 1, "sleeping")
        ]
    with pytest.raises(Exception, match="4060"):
        serving.pymssql(port, database="nowhere")


@pytest.mark.parametrize("how", ["KILL", "hang up"])
def test_an_ended_connection_stops_its_query_and_rolls_back(port, db, how):
    rows(db, "CREATE TABLE t (n int)")
    line = socket.create_connection((serving.HOST, port))
    victim = serving.python_tds(port, sock=line)
    ((session_id,),) = rows(victim, "SELECT @@SPID")
    rows(victim, "BEGIN TRAN INSERT t VALUES (1)")
    with ThreadPoolExecutor() as threads:
        query = threads.submit(rows, victim, ENDLESS)
        eventually(lambda: is_running(db, session_id))
        if how == "KILL":
            rows(db, f"KILL {session_id}")
        else:
            line.shutdown(socket.SHUT_RDWR)
        assert isinstance(query.exception(), pytds.Error | OSError)
    eventually(lambda: rows(db, "SELECT COUNT(*) FROM sys.dm_exec_sessions") == [(1,)])
    rows(db, "INSERT t VALUES (2)")
    assert rows(db, "SELECT n FROM t") == [(2,)]
    assert number_of(db, f"KILL {session_id}") == 6106
    assert number_of(db, f"KILL {rows(db, 'SELECT @@SPID')[0][0]}") == 6104


def test_a_result_waits_for_its_reader(port, db):
    with serving.python_tds(port) as slow:
        ((session_id,),), cursor = rows(slow, "SELECT @@SPID"), slow.cursor()
        cursor.execute("SELECT value FROM GENERATE_SERIES(1, 2000000000)")
        asked = f"SELECT row_count FROM sys.dm_exec_requests WHERE session_id = {session_id}"
        counts = []

        def has_stopped():
            counts.append(rows(db, asked)[0][0])
            return len(counts) > 30 and counts[-30] == counts[-1]

        eventually(has_stopped)
        assert 0 < counts[-1] < 20_000_000
        cursor.cancel()
        assert rows(slow, "SELECT 1") == [(1,)]


@pytest.fixture
def confined(tmp_path):
    inside, outside = tmp_path / "in", tmp_path / "inside-not"
    for folder in (inside / "plain", inside / "mixed", outside):
        folder.mkdir(parents=True)
        (folder / "a.csv").write_text("n\n1\n")
    (inside / "door").symlink_to(outside)
    (inside / "mixed" / "link.csv").symlink_to(outside / "a.csv")
    (inside / "dangling.csv").symlink_to(outside / "new.csv")
    with serving.serving(allowed_folders=[inside]) as port, serving.python_tds(port) as db:
        yield db
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("a.csv", "n\n1\n")]


def test_files_under_an_allowed_folder(confined, tmp_path):
    rows(confined, f"SELECT 2 AS n INTO '{tmp_path}/in/plain/b.csv'")
    assert rows(confined, f"SELECT SUM(n) FROM '{tmp_path}/in/plain/*.csv'") == [(3,)]


def test_files_elsewhere(confined, tmp_path):
    rows(confined, "CREATE TABLE t (n int)")
    anywhere = [
        *("inside-not/a.csv", "inside-not/missing.csv", "in/../inside-not/a.csv"),
        *("in/door/a.csv", "in/mixed/link.csv", "in/dangling.csv", "*/a.csv"),
    ]
    for path in [*anywhere, "in/*/a.csv", "in/**/../*/a.csv", "in/mixed", "in/door"]:
        assert number_of(confined, f"SELECT * FROM '{tmp_path}/{path}'") == 4861, path
        assert number_of(confined, f"BULK INSERT t FROM '{tmp_path}/{path}'") == 4861, path
    for path in anywhere:
        assert number_of(confined, f"SELECT 2 AS n INTO '{tmp_path}/{path}'") == 4861, path


def test_no_urls(confined, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "in")  # As a path, the URL would be within the allowed folder.
    assert number_of(confined, "SELECT 2 AS n INTO 's3://'") == 4861
    with pytest.raises(Exception, match="Access to 's3://' is denied"):
        rows(confined, "SELECT * FROM 's3://'")


def test_no_files_by_default(db, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    assert number_of(db, f"SELECT * FROM '{tmp_path}/a.csv'") == 4861
