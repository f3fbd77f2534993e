"""What each of the four Python clients must be able to do."""

import threading
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
import serving
from serving import ENDLESS, eventually, is_running, rows

CLIENTS = [serving.python_tds, serving.pymssql, serving.pyodbc, serving.mssql_python]
GUID = UUID("6F9619FF-8B86-D011-B42D-00C04FC964FF")

# A type, a value as SQL spells it, and the same as Python has it.
VALUES = [
    ("bit", "1", True),
    ("tinyint", "255", 255),
    ("smallint", "-32768", -32768),
    ("int", "2147483647", 2**31 - 1),
    ("bigint", "-9223372036854775807", 1 - 2**63),
    ("decimal(5, 2)", "-123.45", Decimal("-123.45")),
    ("decimal(18, 0)", "999999999999999999", Decimal(10**18 - 1)),
    ("decimal(28, 9)", "1234567890123456789.123456789", Decimal("1234567890123456789.123456789")),
    ("decimal(38, 10)", "-0.0000012345", Decimal("-0.0000012345")),
    ("money", "-922337203685.4775", Decimal("-922337203685.4775")),
    ("smallmoney", "214748.3647", Decimal("214748.3647")),
    ("real", "1.5", 1.5),
    ("float", "-1.25e100", -1.25e100),
    ("date", "'1969-07-20'", date(1969, 7, 20)),
    ("time(0)", "'23:59:58'", time(23, 59, 58)),
    ("time(7)", "'01:02:03'", time(1, 2, 3)),
    ("smalldatetime", "'2079-06-06 23:59'", datetime(2079, 6, 6, 23, 59)),
    ("datetime", "'1753-01-01 10:20:30.120'", datetime(1753, 1, 1, 10, 20, 30, 120000)),
    ("datetime2(3)", "'1969-12-31 23:59:59.999'", datetime(1969, 12, 31, 23, 59, 59, 999000)),
    ("datetime2(7)", "'9999-12-31 01:02:03.123456'", datetime(9999, 12, 31, 1, 2, 3, 123456)),
    ("char(4)", "'ab'", "ab  "),
    ("varchar(20)", "'café €5'", "café €5"),
    ("varchar(5)", "''", ""),
    ("varchar(max)", "REPLICATE(CAST('xé' AS varchar(max)), 9000)", "xé" * 9000),
    ("nchar(3)", "N'日本'", "日本 "),
    ("nvarchar(20)", "N'it''s 😀'", "it's 😀"),
    ("nvarchar(2)", "N'😀'", "😀"),
    ("nvarchar(max)", "N''", ""),
    ("nvarchar(max)", "REPLICATE(CAST(N'語' AS nvarchar(max)), 20000)", "語" * 20000),
    ("binary(3)", "0xFF01", b"\xff\x01\x00"),
    ("varbinary(9)", "0x00FF", b"\x00\xff"),
    ("varbinary(max)", "0x" + "FE00" * 9000, b"\xfe\x00" * 9000),
    ("uniqueidentifier", f"'{GUID}'", GUID),
]
TABLE = f"CREATE TABLE t ({', '.join(f'c{n} {each[0]}' for n, each in enumerate(VALUES))})"
EXPECTED = [each[2] for each in VALUES]
NULLS = (None,) * len(VALUES)


@pytest.fixture(params=CLIENTS)
def connect(request, port):
    opened = []

    def connect(**options):
        opened.append(request.param(port, **options))
        return opened[-1]

    connect.client = request.param
    yield connect
    for connection in opened:
        connection.close()


def comparable(row):
    *others, guid = row
    return [*others, UUID(str(guid))]


def test_every_type_as_a_result(connect):
    db = connect()
    rows(db, TABLE)
    rows(db, f"INSERT t VALUES ({', '.join(each[1] for each in VALUES)}) INSERT t DEFAULT VALUES")
    nulls, values = rows(db, "SELECT * FROM t ORDER BY c0")
    assert comparable(values) == EXPECTED
    assert nulls == NULLS


def test_every_type_as_a_parameter(connect, db):
    own, given, blanks = connect(), EXPECTED, NULLS
    if connect.client is serving.pymssql:  # It writes no more of a datetime than milliseconds.
        given = [str(each) if getattr(each, "microsecond", 0) % 1000 else each for each in given]
    if connect.client is serving.pyodbc:
        # With FreeTDS it sends None as varchar, which T-SQL does not convert to binary.
        binary_null = serving.odbc_driver().BinaryNull
        blanks = [binary_null if isinstance(each, bytes) else None for each in given]
    if connect.client is serving.python_tds:
        import pytds

        given = [pytds.Binary(each) if isinstance(each, bytes) else each for each in given]
    rows(own, TABLE)
    insert = f"INSERT t VALUES ({', '.join('?' * len(VALUES))})"
    rows(own, insert, *given)
    rows(own, insert, *blanks)
    nulls, values = rows(db, "SELECT * FROM t ORDER BY c0")
    assert comparable(values) == EXPECTED
    assert nulls == NULLS


def test_a_null_takes_the_type_of_its_column(port):
    with serving.mssql_python(port) as db:
        rows(db, "CREATE TABLE t (n int, b varbinary(5)) INSERT t VALUES (1, 0x01), (2, 0x02)")
        rows(db, "UPDATE t SET b = ? WHERE n < ?", None, 2)
        assert rows(db, "SELECT b FROM t ORDER BY n") == [(None,), (b"\x02",)]


def test_commit_and_rollback(connect, db):
    rows(db, "CREATE TABLE t (n int)")
    own = connect(autocommit=False)
    rows(own, "INSERT t VALUES (?)", 1)
    assert rows(db, "SELECT n FROM t") == []
    own.commit()
    rows(own, "INSERT t VALUES (?)", 2)
    own.rollback()
    rows(own, "INSERT t VALUES (3)")
    own.commit()
    assert rows(db, "SELECT n FROM t ORDER BY n") == [(1,), (3,)]


def said_by(error):
    return f"{getattr(error, 'number', '')} {getattr(error, 'native_error', '')} {error.args}"


@pytest.mark.parametrize(
    ("sql", "number", "words"),
    [
        ("SELECT * FROM nowhere", 208, "Invalid object name"),
        ("SELECT 1 / (value - 150000) FROM GENERATE_SERIES(1, 200000)", 8134, "Divide by zero"),
        ("CREATE TABLE #t (n int PRIMARY KEY) INSERT #t VALUES (1), (1)", 2627, "PRIMARY KEY"),
        ("THROW 50123, 'my own words', 7", 50123, "my own words"),
    ],
)
def test_errors_leave_the_connection_usable(connect, sql, number, words):
    db = connect()
    with pytest.raises(Exception, match=words) as caught:
        rows(db, sql)
    assert str(number) in said_by(caught.value)
    assert rows(db, "SELECT 1") == [(1,)]


def test_a_wrong_password(connect):
    with pytest.raises(Exception, match="Login failed for user") as caught:
        connect(password="guess")
    assert "18456" in said_by(caught.value)


def test_several_results_and_counts(connect):
    cursor = connect().cursor()
    cursor.execute("CREATE TABLE t (n int)")
    cursor.execute("INSERT t VALUES (1), (2), (3)")
    assert cursor.rowcount == 3
    cursor.execute("SELECT n AS first FROM t WHERE n = 2 SELECT 'b' AS second WHERE 1 = 0")
    assert (cursor.description[0][0], [row[0] for row in cursor.fetchall()]) == ("first", [2])
    assert cursor.nextset()
    assert (cursor.description[0][0], cursor.fetchall()) == ("second", [])
    assert not cursor.nextset()


@pytest.mark.parametrize("client", [serving.pyodbc, serving.mssql_python, serving.python_tds])
def test_a_timeout_cancels(client, port, db):
    own = client(port, timeout=1) if client is serving.python_tds else client(port)
    ((session_id,),) = rows(own, "SELECT @@SPID")
    if client is not serving.python_tds:
        own.timeout = 1
    with pytest.raises(Exception, match=r"(?i)time"):
        rows(own, ENDLESS)
    eventually(lambda: not is_running(db, session_id))
    assert rows(own, "SELECT @@SPID") == [(session_id,)]
    own.close()


def test_cancel_from_another_thread(port, db):
    own = serving.pyodbc(port)
    ((session_id,),), cursor = rows(own, "SELECT @@SPID"), own.cursor()

    def cancel():
        eventually(lambda: is_running(db, session_id))
        cursor.cancel()

    threading.Thread(target=cancel).start()
    with pytest.raises(Exception, match="HY008"):
        cursor.execute(ENDLESS)
    assert rows(own, "SELECT 2") == [(2,)]
    own.close()


def test_leaving_a_result_unread(connect):
    db = connect()
    cursor = db.cursor()
    cursor.execute("SELECT value FROM GENERATE_SERIES(1, 300000) OPTION (MAXDOP 1)")
    assert cursor.fetchone()[0] == 1
    cursor.close()
    assert rows(db, "SELECT 2") == [(2,)]


@pytest.mark.parametrize("client", [serving.pyodbc, serving.mssql_python])
def test_odbc_catalog_functions(client, port):
    db = client(port)
    rows(db, "CREATE TABLE t (a int, b nvarchar(7), c decimal(9, 2), PRIMARY KEY (b, a))")
    rows(db, "CREATE VIEW v AS SELECT a FROM t")
    cursor = db.cursor()
    assert [(row[2], row[3]) for row in cursor.tables().fetchall()] == [
        ("t", "TABLE"),
        ("v", "VIEW"),
    ]
    assert [row[2] for row in cursor.tables(tableType="VIEW").fetchall()] == ["v"]
    assert [tuple(row[n] for n in (3, 4, 6, 10)) for row in cursor.columns("t").fetchall()] == [
        ("a", 4, 10, 0),
        ("b", -9, 7, 0),
        ("c", 3, 9, 1),
    ]
    assert [(row[3], row[4]) for row in cursor.primaryKeys("t").fetchall()] == [("b", 1), ("a", 2)]
    db.close()
