"""PEP 249 and Headrace's additions to it, through `headrace.connect`."""

import datetime
import sys
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import headrace

NUMBERS = "SELECT value FROM GENERATE_SERIES(1, {}) ORDER BY value"
TYPED_VALUES = [
    ("CAST(1 AS bit)", True, pa.bool_(), headrace.NUMBER),
    ("CAST(200 AS tinyint)", 200, pa.uint8(), headrace.NUMBER),
    ("-7", -7, pa.int32(), headrace.NUMBER),
    ("CAST(9007199254740993 AS bigint)", 2**53 + 1, pa.int64(), headrace.NUMBER),
    ("CAST(-1.5 AS decimal(30, 3))", Decimal("-1.500"), pa.decimal128(30, 3), headrace.NUMBER),
    ("CAST(2 AS money)", Decimal("2.0000"), pa.decimal128(19, 4), headrace.NUMBER),
    ("25e-1", 2.5, pa.float64(), headrace.NUMBER),
    ("N'Tromsø'", "Tromsø", pa.string(), headrace.STRING),
    ("0x00FF", b"\0\xff", pa.binary(), headrace.BINARY),
    ("CAST('1969-12-31' AS date)", datetime.date(1969, 12, 31), pa.date32(), headrace.DATETIME),
    ("CAST('01:02:03' AS time)", datetime.time(1, 2, 3), pa.time64("us"), headrace.DATETIME),
    (
        "CAST('2024-02-29 13:14:15.5' AS datetime2)",
        datetime.datetime(2024, 2, 29, 13, 14, 15, 500_000),
        pa.timestamp("us"),
        headrace.DATETIME,
    ),
]


@pytest.fixture
def con():
    with headrace.connect(schedulers=2) as connection:
        yield connection


def test_module_has_what_pep_249_requires():
    assert (headrace.apilevel, headrace.threadsafety, headrace.paramstyle) == ("2.0", 1, "qmark")
    assert all(hasattr(headrace, name) for name in headrace.__all__)
    assert issubclass(headrace.DataError, headrace.DatabaseError)
    assert not issubclass(headrace.Warning, headrace.Error)
    moment = datetime.datetime(2020, 5, 6, 7, 8, 9)
    assert headrace.TimestampFromTicks(moment.timestamp()) == moment
    assert headrace.DateFromTicks(moment.timestamp()) == headrace.Date(2020, 5, 6)
    assert headrace.TimeFromTicks(moment.timestamp()) == headrace.Time(7, 8, 9)


@pytest.mark.parametrize("source", ["", "FROM GENERATE_SERIES(1, 1)"], ids=["python", "compiled"])
def test_each_type_arrives_as_python_and_as_arrow(con, source):
    expressions, values, arrow_types, type_objects = zip(*TYPED_VALUES, strict=True)
    sql = f"SELECT {', '.join(expressions)} {source}"

    cursor = con.execute(sql)
    assert [column[1] for column in cursor.description] == list(type_objects)
    assert [column[1] for column in cursor.description] == list(map(type, values))
    assert repr(cursor.fetchall()) == repr([values])

    table = con.execute(sql).arrow()
    assert table.schema.types == list(arrow_types)
    assert tuple(column[0].as_py() for column in table.columns) == values


@pytest.mark.parametrize("value", [value for _, value, _, _ in TYPED_VALUES] + [None], ids=repr)
def test_a_parameter_comes_back_unchanged(con, value):
    assert repr(con.execute("SELECT ?", [value]).fetchone()) == repr((value,))


def test_description(con):
    cursor = con.execute("SELECT CAST(NULL AS decimal(9, 2)) AS price, 'abc'")
    assert cursor.description == (
        ("price", Decimal, None, None, 9, 2, True),
        ("", str, None, 3, None, None, False),
    )
    assert cursor.description[0][1] != headrace.STRING
    assert con.execute("DECLARE @unused int").description is None


def test_fetches_share_one_position_across_chunks(con):
    cursor = con.execute(NUMBERS.format(200_000))
    assert cursor.rowcount == 200_000
    assert cursor.fetchone() == (1,)
    assert cursor.fetchmany() == [(2,)]
    assert cursor.fetchmany(0) == []
    assert next(cursor) == (3,)
    assert cursor.fetchmany(149_997) == [(value,) for value in range(4, 150_001)]
    assert cursor.arrow()["value"].to_pylist() == list(range(150_001, 200_001))
    assert (cursor.fetchone(), cursor.fetchall(), list(cursor)) == (None, [], [])


def test_a_script_stands_on_its_first_result_set(con):
    cursor = con.execute(
        "SELECT 1 AS a INTO t; PRINT 'stored'; SELECT a FROM t\nGO\nPRINT 2.50; SELECT 2 AS b"
    )
    assert [str(text) for _, text in cursor.messages] == ["stored", "2.50"]
    assert cursor.fetchall() == [(1,)]
    assert cursor.nextset() is True
    assert (cursor.description[0][0], cursor.fetchall()) == ("b", [(2,)])
    assert cursor.nextset() is None


def test_rowcount_of_statements_without_rows(con):
    assert con.cursor().rowcount == -1
    assert con.execute("SELECT value INTO a FROM GENERATE_SERIES(1, 7)").rowcount == 7
    assert con.execute("DROP TABLE a").rowcount == -1
    assert con.execute("SET NOCOUNT ON; SELECT 1 AS one INTO b").rowcount == -1


def test_executemany(con):
    cursor = con.executemany("SELECT ? + 1", iter([(1,), (2,)]))
    assert (cursor.fetchall(), cursor.nextset(), cursor.fetchall()) == ([(2,)], True, [(3,)])
    store = "DROP TABLE IF EXISTS t; SELECT value INTO t FROM GENERATE_SERIES(1, ?)"
    assert con.executemany(store, [[2], [3]]).rowcount == 5


def test_parameters(con):
    assert con.execute("SELECT ?, '?' -- ?", ["'; DROP TABLE t"]).fetchall() == [
        ("'; DROP TABLE t", "?")
    ]
    assert con.execute("SELECT @a + @B", {"A": 1, "@b": 2, "unused": 3}).fetchall() == [(3,)]
    assert con.execute("SELECT ISNULL(?, 1.5)", [None]).fetchall() == [(Decimal("1.5"),)]
    cursor = con.execute("SELECT ?; SELECT ?\nGO\nSELECT ?", (1, 2, 3))
    for value in (1, 2, 3):
        assert cursor.fetchall() == [(value,)]
        cursor.nextset()


@pytest.mark.parametrize(
    ("sql", "parameters", "complaint"),
    [
        ("SELECT ?", None, "1 '.' marker"),
        ("SELECT ?", [1, 2], "2 positional"),
        ("SELECT ?", {"P1": 1}, "0 positional"),
        ("SELECT 1 AS a INTO t\nGO\nSELECT ?, ?", [1], "2 '.' marker"),
        ("SELECT ?", "a", "sequence or a mapping, not str"),
        ("SELECT ?", 5, "sequence or a mapping, not int"),
        ("SELECT ?", [object()], "Python type object"),
        ("SELECT @a", {"a b": 1}, "not a valid parameter name"),
        ("SELECT @a", {"a": 1, "@a": 2}, "multiple times"),
        ("SELECT @a", {"b": 1}, '"@a"'),
        (b"SELECT 1", None, "must be a str"),
    ],
)
def test_unfit_parameters_are_refused_before_anything_runs(con, sql, parameters, complaint):
    with pytest.raises(headrace.ProgrammingError, match=complaint):
        con.execute(sql, parameters)
    with pytest.raises(headrace.ProgrammingError, match="Invalid object name"):
        con.execute("SELECT * FROM t")


def test_a_cluster_without_ray_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(headrace.NotSupportedError, match=r'pip install "headrace\[ray\]"'):
        headrace.connect(cluster="127.0.0.1:6379")


@pytest.mark.parametrize(
    ("arguments", "error", "complaint"),
    [
        ({"database": 7}, headrace.ProgrammingError, "path of a folder"),
        ({"timeout": -1}, headrace.ProgrammingError, "number of seconds"),
        ({"schedulers": 0}, headrace.ProgrammingError, "from 1 to"),
        ({"schedulers": True}, headrace.ProgrammingError, "from 1 to"),
        ({"schedulers": 10**6}, headrace.ProgrammingError, "from 1 to"),
        ({"max_memory": "plenty"}, headrace.ProgrammingError, "512MB"),
        ({"max_memory": "512"}, headrace.ProgrammingError, "at least"),
        ({"max_memory": -1}, headrace.ProgrammingError, "at least"),
    ],
)
def test_connect_refuses(arguments, error, complaint):
    with pytest.raises(error, match=complaint):
        headrace.connect(**arguments)


@pytest.mark.parametrize("max_memory", ["64MB", "0.0625 gib", 2**26])
def test_max_memory_bounds_a_query(max_memory):
    sql = "SELECT LEN(STRING_AGG(CAST('12345678' AS varchar(max)), '')) FROM GENERATE_SERIES(1, {})"
    with headrace.connect(max_memory=max_memory, schedulers=2) as con:
        with pytest.raises(headrace.OperationalError, match="memory"):
            con.execute(sql.format(30_000_000))
        assert con.execute(sql.format(1000)).fetchall() == [(8000,)]


def test_closed_things_refuse_work(con):
    with con.execute("SELECT 1") as closed:
        pass
    with pytest.raises(headrace.InterfaceError, match="cursor is closed"):
        closed.fetchall()
    cursor = con.cursor()
    with pytest.raises(headrace.ProgrammingError, match="no result set"):
        cursor.fetchone()
    con.close()
    con.close()
    con.cancel()
    for use in (con.cursor, con.commit, con.session, lambda: cursor.execute("SELECT 1")):
        with pytest.raises(headrace.InterfaceError, match="connection is closed"):
            use()


def test_a_failed_script_leaves_its_messages_and_no_rows(con):
    cursor = con.execute("SELECT 1")
    with pytest.raises(headrace.DataError):
        cursor.execute("SELECT 2; PRINT 'so far'; SELECT 1 / 0")
    assert cursor.description is None
    assert [str(text) for _, text in cursor.messages] == ["so far"]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_frames_go_in_and_come_out(con, make):
    con.register("Sales", make({"city": ["Oslo", "OSLO", "Bergen"], "units": [1, 2, 4]}))
    sql = "SELECT UPPER(city) AS city, SUM(units) AS units FROM sales GROUP BY city ORDER BY 1"
    expected = {"city": ["BERGEN", "OSLO"], "units": [4, 3]}
    assert con.execute(sql).arrow().to_pydict() == expected
    assert con.execute(sql).df().to_dict("list") == expected
    assert con.execute(sql).pl().to_dict(as_series=False) == expected


def test_frames_keep_large_integers_and_get_distinct_names(con):
    sql = "SELECT n, n, 1 FROM (VALUES (CAST(9007199254740993 AS bigint)), (NULL)) AS t(n)"
    frame = con.execute(sql).df()
    assert list(frame.columns) == con.execute(sql).pl().columns == ["n", "n_2", "column3"]
    assert frame["n"].dropna().tolist() == [2**53 + 1]


def test_an_empty_result_keeps_its_schema(con):
    table = con.execute("SELECT value FROM GENERATE_SERIES(1, 5) WHERE value > 9").arrow()
    assert (table.num_rows, table.schema) == (0, pa.schema([("value", pa.int32())]))


def test_a_missing_frame_library_is_named_and_the_rows_stay(con, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    cursor = con.execute("SELECT 1")
    with pytest.raises(headrace.InterfaceError, match="pip install polars"):
        cursor.pl()
    assert cursor.fetchall() == [(1,)]


def test_register_refuses(con):
    con.execute("SELECT 1 AS a INTO taken")
    with pytest.raises(headrace.ProgrammingError, match="already an object named 'taken'"):
        con.register("taken", pa.table({"a": [2]}))
    with pytest.raises(headrace.ProgrammingError, match="name"):
        con.register("", pa.table({"a": [2]}))
    with pytest.raises(headrace.Error, match="__arrow_c_stream__"):
        con.register("rows", [1, 2])


def test_stream_runs_the_script_around_its_first_result_set(con):
    reader = con.stream(f"DECLARE @n int = ?; {NUMBERS.format('@n')}; SELECT 1 AS a INTO t", [9])
    assert reader.schema.names == ["value"]
    assert con.execute("SELECT 'meanwhile'").fetchall() == [("meanwhile",)]
    assert reader.read_all()["value"].to_pylist() == list(range(1, 10))
    assert con.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_stream_raises_errors(con):
    with pytest.raises(headrace.ProgrammingError, match="no result set"):
        con.stream("PRINT 1")
    with pytest.raises(headrace.DataError, match="Line 2: Divide by zero"):
        con.stream("\nSELECT 1 / (value - 5) FROM GENERATE_SERIES(1, 9)").read_all()


def test_a_uuid_goes_in_and_comes_out():
    guid = UUID("6f9619ff-8b86-d011-b42d-00c04fc964ff")
    cursor = headrace.connect().execute(
        "SELECT g, CAST(g AS char(36)) FROM (VALUES (?)) v(g)", [guid]
    )
    assert cursor.description[0].type_code is UUID
    assert cursor.fetchall() == [(guid, str(guid).upper())]
