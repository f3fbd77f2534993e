import csv
import io
import random
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from headrace.errors import DataError, NotSupportedError, OperationalError, ProgrammingError
from headrace.files.csv import records
from headrace.types import sqltype
from tests.files.reading import open_path, rows, schema

TEXT = "nvarchar(max)"


@pytest.fixture
def read(tmp_path):
    paths = (tmp_path / f"t{number}.csv" for number in range(1000))

    def open_text(content, columns=None, **options):
        path = next(paths)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_path(path, columns, **options)

    return open_text


@pytest.fixture(params=[1, 2**20], ids=["a range a row", "one range"])
def any_ranges(request, monkeypatch):
    monkeypatch.setattr(records, "RANGE_BYTES", request.param)


def one_column(cells, delimiter=","):
    return f"id{delimiter}v\n" + "".join(f'{n}{delimiter}"{c}"\n' for n, c in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "type", "expected"),
    [
        (["1", " -20 ", "", "NULL"], "bigint", [1, -20, None, None]),
        (["9223372036854775807", "1"], "bigint", [2**63 - 1, 1]),
        (["1", "9223372036854775808"], "decimal(19,0)", [1, 2**63]),
        (["3", "12.50", "-.5"], "decimal(18,2)", [3, Decimal("12.50"), Decimal("-0.5")]),
        (["1,234.50", "7"], "decimal(18,2)", [Decimal("1234.50"), 7]),
        (["1,234,567", "1,234"], "bigint", [1234567, 1234]),
        (["0.5", "1e-05", "NaN"], "float", [0.5, 1e-5, None]),
        (["true", "FALSE"], "bit", [True, False]),
        (["2024-02-29", "2024/3/1"], "date", [date(2024, 2, 29), date(2024, 3, 1)]),
        (["15 Apr 2024", "May 2, 2024"], "date", [date(2024, 4, 15), date(2024, 5, 2)]),
        (["01/02/2024", "13/02/2024"], "date", [date(2024, 2, 1), date(2024, 2, 13)]),
        (["01/02/2024", "02/13/2024"], "date", [date(2024, 1, 2), date(2024, 2, 13)]),
        (["05.05.2024"], "date", [date(2024, 5, 5)]),
        (
            ["2024-01-01", "2024-01-01T10:20:30.25"],
            "datetime2(2)",
            [datetime(2024, 1, 1), datetime(2024, 1, 1, 10, 20, 30, 250000)],
        ),
        (["2024-01-01 09:00:00+09:00"], "datetime2(0)", [datetime(2024, 1, 1)]),
        (["1/31/2024 4:05 PM"], "datetime2(0)", [datetime(2024, 1, 31, 16, 5)]),
        (["1/31/2024 4:05:06.5"], "datetime2(1)", [datetime(2024, 1, 31, 4, 5, 6, 500000)]),
        (
            ["2.3.2024 4:05", "31.1.2024 14:05", "2024/2/3 4:05"],
            "datetime2(0)",
            [datetime(2024, 3, 2, 4, 5), datetime(2024, 1, 31, 14, 5), datetime(2024, 2, 3, 4, 5)],
        ),
        (["10:20:30"], "time(0)", [time(10, 20, 30)]),
    ],
)
def test_inferred_types(read, any_ranges, cells, type, expected):
    source = read(one_column(cells))
    assert schema(source)["v"] == type
    assert rows(source, "v") == [(value,) for value in expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "n/a"],
        ["1", "00501"],
        ["1", "+4712345678"],
        ["1", "0x10"],
        ["12E3", "7"],
        ["1.5", "1e999"],
        ["1", "9" * 39],
        ["1.5e3", "12345678901234567891"],
        ["2024-01-01", "2024-02-30"],
        ["2024-01-01", "0000-01-01"],
        ["13/01/2024", "01/13/2024"],
        ["2024-01-01 10:00:00Z", "2024-01-01 10:00:00"],
        ["1", "true"],
        ["NULL", " padded ", ""],
    ],
)
def test_what_a_type_would_change_stays_text(read, any_ranges, cells):
    source = read(one_column(cells))
    assert schema(source)["v"] == TEXT
    assert rows(source, "v") == [(cell,) for cell in cells]


def test_seven_digits_of_a_second(read):
    source = read("t\n1970-01-01 00:00:00.1234567\n1970-01-01 00:00:01.5\n1969-12-31\n")
    assert source.pieces[0].read([0])[1][0].to_pylist() == [1234567, 15 * 10**6, -864 * 10**9]


@pytest.mark.parametrize(
    "content",
    [
        "name,price\nÅse,1.50\nBo,20.00\n",
        "\ufeffname,price\r\nÅse,1.50\r\nBo,20.00",
        "name,price\rÅse,1.50\rBo,20.00\r",
        "name;price\nÅse;1,50\nBo;20,00\n",
        "name\tprice\nÅse\t1.50\nBo\t20.00\n",
        "name,price,\nÅse,1.50,\nBo,20.00,\n",
        "name|price\nÅse|1.50\nBo|20.00\n",
        '"name","price"\n"Åse","1.50"\n"Bo","20.00"\n',
        "\n name , price\n\nÅse, 1.50\n  \n,\nBo,20.00\n,\n\n",
    ],
)
def test_ways_of_saving_one_table(read, any_ranges, content):
    source = read(content)
    assert schema(source) == {"name": TEXT, "price": "decimal(18,2)"}
    assert rows(source) == [("Åse", Decimal("1.50")), ("Bo", 20)]


@pytest.mark.parametrize("seed", range(20))
def test_ranges_end_between_records(read, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(records, "RANGE_BYTES", rng.randint(1, 80))
    parts = ["a", "é", '"', ",", "\n", "\r\n", " ", "\n,\n", "\ufeff"]
    table = [
        (f"k{n}", *("x" + "".join(rng.choices(parts, k=rng.randint(0, 6))) for _ in range(2)))
        for n in range(40)
    ]
    text = io.StringIO(newline="")
    csv.writer(text).writerows([("k", "a", "b"), *table])
    source = read(text.getvalue())
    assert len(source.pieces) > 1
    assert rows(source) == table


def test_a_quote_inside_a_field_is_text(read, any_ranges):
    assert rows(read('a,b\n5" nail,x\n"two\nlines",3" nail\n')) == [
        ('5" nail', "x"),
        ("two\nlines", '3" nail'),
    ]


def test_a_space_after_every_delimiter_is_part_of_it(read, any_ranges):
    content = 'id, name\n1, Bo\n2, "Smith,\n Jo"\n3, \n'
    assert rows(read(content)) == [(1, "Bo"), (2, "Smith,\n Jo"), (3, None)]
    assert rows(read("id, name\n1, Bo\n", FIELDTERMINATOR=",")) == [(1, " Bo")]


def test_empty_is_null_unless_quoted(read):
    assert rows(read('a,b\nx,\ny,""\n')) == [("x", None), ("y", "")]


@pytest.mark.parametrize(
    ("content", "names", "count"),
    [
        ("a,b\n", ["a", "b"], 0),
        ("a,b\nc,d\n", ["a", "b"], 1),
        ("1,x\n2,y\n", ["C1", "C2"], 2),
        ("2024-01-01,5\n2024-01-02,6\n", ["C1", "C2"], 2),
        ("id,2023,2024\n1,5,6\n", ["id", "2023", "2024"], 1),
        (",a,A\n0,1,2\n", ["C1", "a", "A_2"], 1),
        ("word\none;two\nthree\nfour\n", ["word"], 3),
    ],
)
def test_headers(read, content, names, count):
    source = read(content)
    assert (list(schema(source)), len(rows(source))) == (names, count)


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        (
            "d,n\n01/02/2024,1\n",
            "'01/02/2024' on line 2.*DATEFORMAT",
            {"DATEFORMAT": "dmy"},
            (date(2024, 2, 1), 1),
        ),
        (
            "a;n\nx;1.234\n",
            "'1.234' on line 2.*DECIMAL_SEPARATOR",
            {"DECIMAL_SEPARATOR": ","},
            ("x", 1234),
        ),
        (
            'a,n\nx,"1,234"\n',
            "'1,234' on line 2.*DECIMAL_SEPARATOR",
            {"DECIMAL_SEPARATOR": "."},
            ("x", 1234),
        ),
        ("Sales\n\na;b\n1;2\n", "title.*FIRSTROW = 3", {"FIRSTROW": 3, "HEADER_ROW": True}, (1, 2)),
        ("Sales,\na,b\n1,2\n", "title.*FIRSTROW = 2", {"FIRSTROW": 2, "HEADER_ROW": True}, (1, 2)),
        ("a,b;c\nd,e;f\n", "FIELDTERMINATOR", {"FIELDTERMINATOR": ";"}, ("d,e", "f")),
        ("land,2023\nNorway,5\n", "HEADER_ROW", {"HEADER_ROW": True}, ("Norway", 5)),
        (b"a,b\nx,caf\xe9\n", "Line 2 is not UTF-8.*CODEPAGE", {"CODEPAGE": "1252"}, ("x", "café")),
        ("a,b\n1,é\n".encode("utf-16"), "widechar", {"DATAFILETYPE": "widechar"}, (1, "é")),
        ('a,b\n"x" y,1\n', "Line 2 has text after.*FIELDQUOTE", {"FIELDQUOTE": "`"}, ('"x" y', 1)),
    ],
)
def test_a_doubt_names_the_option_that_ends_it(read, content, message, options, first_row):
    with pytest.raises(OperationalError, match=r"t0\.csv.*" + message):
        rows(read(content))
    assert rows(read(content, **options)) == [first_row]


def test_a_doubtful_column_leaves_the_others_readable(read):
    assert rows(read("d,n\n01/02/2024,1\n"), "n") == [(1,)]


def test_a_certain_column_settles_a_doubtful_one(read):
    assert rows(read("a;b;c;d\n01.02.2024;13.02.2024;1.234;0,5\n")) == [
        (date(2024, 2, 1), date(2024, 2, 13), 1234, Decimal("0.5"))
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "no rows"),
        pytest.param("a," * 30_000 + "a\n", "more than 30,000 fields", id="too wide"),
        ("Who,,Sums,\na,b,c,d\nx,y,1,2\n", "looks like a title"),
        ('a,b\n"x\ny",1\n\n2\n3,4\n', "Line 5 has 1 field"),
        ('a,b\n1,2\n3,"open\n4,5\n', "Line 3 opens a quote"),
        ('a,"b\n1,2\n', "Line 1 opens a quote"),
    ],
)
def test_malformed_files(read, any_ranges, content, message):
    with pytest.raises(OperationalError, match=r"t0\.csv.*" + message):
        rows(read(content))


def test_with_reads_by_position_name_or_ordinal(read):
    content = "code,price\n007,1.256\n"
    expected = [("007", Decimal("1.26"))]
    price = sqltype.decimal(5, 2)
    assert rows(read(content, {"a": sqltype.varchar(3), "b": price}, FIRSTROW=2)) == expected
    assert rows(read(content, {"PRICE": price}, HEADER_ROW=True)) == [(Decimal("1.26"),)]
    assert rows(read(content, {"b": (price, 2), "a": (sqltype.INT, 1)}, FIRSTROW=2)) == [
        (Decimal("1.26"), 7)
    ]
    with pytest.raises(DataError, match=r"line 1, column 'a'.*FIRSTROW = 2"):
        rows(read(content, {"a": sqltype.INT}))


@pytest.mark.parametrize(
    ("type", "cell", "expected"),
    [
        (sqltype.MONEY, "$1,234.5", Decimal("1234.5")),
        (sqltype.REAL, "0.25", 0.25),
        (sqltype.BIT, "1", True),
        (sqltype.DATE, "01/02/2024", date(2024, 1, 2)),
        (sqltype.DATETIME, "2024-01-01 23:59:59.999", datetime(2024, 1, 2)),
        (sqltype.datetime2(0), "2024-01-01 10:00:00.5", datetime(2024, 1, 1, 10, 0, 1)),
        (sqltype.SqlType(sqltype.Kind.CHAR, length=3), "é", "é  "),
        (sqltype.varbinary(4), "0x0aFF", b"\x0a\xff"),
    ],
)
def test_with_converts_as_cast_does(read, type, cell, expected):
    assert rows(read(one_column([cell]), {"v": type}, HEADER_ROW=True)) == [(expected,)]


@pytest.mark.parametrize(
    ("type", "cell"),
    [
        (sqltype.INT, "x"),
        (sqltype.INT, "0x10"),
        (sqltype.INT, "3000000000"),
        (sqltype.BIGINT, "9" * 20),
        (sqltype.decimal(4, 2), "100.00"),
        (sqltype.FLOAT, "inf"),
        (sqltype.DATE, "2023-02-29"),
        (sqltype.DATETIME, "1700-01-01"),
        (sqltype.varchar(2), "abc"),
    ],
)
def test_a_bad_value_names_file_line_and_column(read, any_ranges, type, cell):
    content = f'id,v\n"two\nlines",\n\n,\nlast,{cell}\n'
    with pytest.raises(DataError, match=r"t0\.csv', line 6, column 'v'"):
        rows(read(content, {"v": type}, HEADER_ROW=True))


def test_files_share_their_types(tmp_path):
    (tmp_path / "a.csv").write_text("id,cost\n1,2\n")
    (tmp_path / "b.csv").write_text("cost;id\n2.5;x\n")
    assert rows(open_path(tmp_path / "*.csv")) == [("1", 2), ("x", Decimal("2.5"))]


def test_options_are_checked(read):
    assert rows(
        read("1\t2\n", FIELDTERMINATOR="\\t", ROWTERMINATOR="0x0a", PARSER_VERSION="2.0")
    ) == [(1, 2)]
    for options in [{"FIRSTROW": 0}, {"HEADER_ROW": "maybe"}, {"FIELDTERMINATOR": '"'}]:
        with pytest.raises(ProgrammingError, match=next(iter(options))):
            read("a\n", **options)
    for options in [{"LASTROW": 5}, {"FIELDQUOTE": "||"}, {"CODEPAGE": "9"}]:
        with pytest.raises(NotSupportedError, match=next(iter(options))):
            read("a\n", **options)
