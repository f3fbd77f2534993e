import math
import os
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace
from headrace.errors import DataError, Error, NotSupportedError, OperationalError, ProgrammingError
from headrace.files import open_files
from headrace.files.source import ColumnFacts
from headrace.types import sqltype
from tests.files.reading import open_path, rows, schema


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


MOMENTS = [datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 2, 29, 12)]
TYPES = [
    (pa.bool_(), "bit", [False, True]),
    (pa.int8(), "smallint", [-128, 127]),
    (pa.uint8(), "tinyint", [0, 255]),
    (pa.uint16(), "int", [0, 65535]),
    (pa.uint32(), "bigint", [1, 2**32 - 1]),
    (pa.int64(), "bigint", [-(2**63), 2**63 - 1]),
    (pa.uint64(), "decimal(20,0)", [1, 2**64 - 1]),
    (pa.float32(), "real", [-1.5, 2.25]),
    (pa.float64(), "float", [-0.1, math.inf]),
    (pa.decimal128(5, 2), "decimal(5,2)", [Decimal("-999.99"), Decimal("0.10")]),
    (pa.decimal64(12, 2), "decimal(12,2)", [Decimal("-1.25"), Decimal("7.00")]),
    (pa.decimal128(38, 0), "decimal(38,0)", [Decimal(1 - 10**38), Decimal(10**38 - 1)]),
    (pa.decimal256(20, 1), "decimal(20,1)", [Decimal("-0.5"), Decimal("3.0")]),
    (pa.date32(), "date", [date(1, 1, 1), date(9999, 12, 31)]),
    (pa.date64(), "date", [date(1969, 1, 1), date(2024, 1, 1)]),
    (pa.time32("s"), "time(3)", [time(0, 0, 1), time(23, 59, 59)]),
    (pa.time64("us"), "time(6)", [time(0, 0, 0, 1), time(23, 59, 59)]),
    (pa.time64("ns"), "time(7)", [time(0, 0, 0, 1), time(23, 59, 59)]),
    (pa.timestamp("s"), "datetime2(3)", MOMENTS),
    (pa.timestamp("us"), "datetime2(6)", [datetime.min, datetime.max]),
    (pa.timestamp("ns"), "datetime2(7)", MOMENTS),
    (pa.string(), "nvarchar(max)", ["", "日本"]),
    (pa.large_string(), "nvarchar(max)", ["a", "b"]),
    (pa.string_view(), "nvarchar(max)", ["short", "longer than twelve bytes"]),
    (pa.dictionary(pa.int8(), pa.string()), "nvarchar(max)", ["a", "b"]),
    (pa.binary(), "varbinary(max)", [b"", b"\xff"]),
    (pa.binary(2), "varbinary(max)", [b"ab", b"\xff\x00"]),
    (pa.null(), "nvarchar(max)", [None, None]),
]


@pytest.mark.parametrize(("arrow_type", "name", "values"), TYPES, ids=[str(t[0]) for t in TYPES])
@pytest.mark.parametrize("copies", [1, 200])
def test_types_keep_their_values(tmp_path, arrow_type, name, values, copies):
    values = [*values, None] * copies
    source = open_path(write(tmp_path / "t.parquet", {"v": pa.array(values, arrow_type)}))
    assert schema(source) == {"v": name}
    assert rows(source) == [(value,) for value in values]
    has_bounds = source.pieces[0].facts(0).low is not None
    assert has_bounds == (not source.fields[0].type.is_string)


def test_special_values(tmp_path):
    columns = {
        "half": pa.array([1.5, math.nan], pa.float32()).cast(pa.float16()),
        "nan": [math.nan, 2.0],
        "zoned": [datetime(2024, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))), None],
        "nanos": pa.array([-1, 199], pa.timestamp("ns")),
    }
    source = open_path(write(tmp_path / "t.parquet", columns))
    assert rows(source, "half", "nan", "zoned") == [
        (1.5, None, datetime(2024, 1, 1)),
        (None, 2.0, None),
    ]
    assert source.pieces[0].read([3])[1][0].to_pylist() == [-1, 1]


def test_int96_reaches_the_year_9999(tmp_path):
    columns = {"t": [datetime(9999, 12, 31, tzinfo=UTC)]}
    path = write(tmp_path / "t.parquet", columns, use_deprecated_int96_timestamps=True)
    assert rows(open_path(path)) == [(datetime(9999, 12, 31),)]


@pytest.mark.parametrize("as_integer", [False, True])
def test_each_row_group_has_its_own_facts(tmp_path, as_integer):
    prices = pa.array([Decimal("-1.50"), Decimal("2.00"), None, Decimal("9.99")])
    options = {"row_group_size": 2, "store_decimal_as_integer": as_integer}
    source = open_path(write(tmp_path / "t.parquet", {"price": prices}, **options))
    assert [piece.facts(0) for piece in source.pieces] == [
        ColumnFacts(-150, 200, nullable=False),
        ColumnFacts(999, 999, nullable=True),
    ]
    assert len({piece.key for piece in source.pieces}) == 2


def test_repeated_strings_come_as_a_dictionary(tmp_path):
    columns = {"few": ["red", "green"] * 500, "many": [f"row {n}" for n in range(1000)]}
    _, (few, many) = open_path(write(tmp_path / "t.parquet", columns)).pieces[0].read([0, 1])
    assert pa.types.is_dictionary(few.type)
    assert not pa.types.is_dictionary(many.type)


def test_nested_columns_fail_only_when_read(tmp_path):
    columns = {
        "point": [{"x": 1, "y": [2]}],
        "tags": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "point.x": [7],
    }
    source = open_path(write(tmp_path / "t.parquet", columns))
    assert list(schema(source)) == ["point", "tags", "point.x"]
    assert rows(source, "point.x") == [(7,)]
    assert source.pieces[0].facts(2) == ColumnFacts(7, 7, nullable=False)
    with pytest.raises(NotSupportedError, match=r"column 'point' of .*t\.parquet.*struct"):
        rows(source)


def test_names_that_sql_cannot_tell_apart(tmp_path):
    table = pa.table([[1], [2], [3], [4]], names=["a", "A", "", "a_2"])
    source = open_path(write(tmp_path / "t.parquet", table))
    assert list(schema(source)) == ["a", "A_3", "C3", "a_2"]
    assert rows(source) == [(1, 2, 3, 4)]


def test_files_match_by_name_and_widen(tmp_path):
    write(tmp_path / "a.parquet", {"id": pa.array([1], pa.int32()), "cost": [3], "note": [None]})
    write(tmp_path / "b.parquet", {"note": [9], "COST": [Decimal("1.25")], "id": [2], "new": ["x"]})
    source = open_path(tmp_path / "*.parquet")
    assert schema(source) == {
        "id": "bigint",
        "cost": "decimal(21,2)",
        "note": "bigint",
        "new": "nvarchar(max)",
    }
    assert rows(source) == [(1, 3, None, None), (2, Decimal("1.25"), 9, "x")]
    assert source.pieces[0].facts(1) == ColumnFacts(300, 300, nullable=False)


def test_conflicting_types_name_both_files(tmp_path):
    write(tmp_path / "a.parquet", {"id": [1]})
    write(tmp_path / "b.parquet", {"id": ["2"]})
    with pytest.raises(OperationalError, match=r"b\.parquet.*'id' is nvarchar.*a\.parquet"):
        open_path(tmp_path / "*.parquet")
    assert rows(open_path(tmp_path / "*.parquet", {"id": sqltype.INT})) == [(1,), (2,)]


def test_with_selects_and_converts(tmp_path):
    path = write(tmp_path / "t.parquet", {"n": [1, 300], "s": ["ab", "abcd"], "f": [0.5, 1.256]})
    columns = {"F": sqltype.decimal(5, 2), "first": (sqltype.varchar(3), 1)}
    assert rows(open_path(path, columns)) == [(Decimal("0.5"), "1"), (Decimal("1.26"), "300")]
    with pytest.raises(DataError, match=r"t\.parquet', row 2, column 'n'.*overflow"):
        rows(open_path(path, {"n": sqltype.TINYINT}))
    with pytest.raises(DataError, match=r"row 2, column 's'.*truncated"):
        rows(open_path(path, {"s": sqltype.varchar(3)}))
    with pytest.raises(OperationalError, match="no column named 'm'"):
        open_path(path, {"m": sqltype.INT})
    with pytest.raises(OperationalError, match="cannot become date"):
        open_path(path, {"n": sqltype.DATE})


def test_a_date_past_9999_is_named(tmp_path):
    path = write(tmp_path / "t.parquet", {"d": pa.array([0, 2**31 - 1], pa.date32())})
    with pytest.raises(DataError, match=r"row 2, column 'd'.*range of date"):
        rows(open_path(path))


def test_folders_and_globs(tmp_path):
    for number, name in enumerate(["a.parquet", "x/b.parquet", "x/y/c.parquet", "_tmp/d.parquet"]):
        write(tmp_path / "data" / name, {"n": [number]})
    (tmp_path / "data" / "_SUCCESS").touch()
    (tmp_path / "data" / "notes.txt").write_text("hello")
    assert rows(open_path(tmp_path / "data")) == [(0,), (1,), (2,)]
    assert rows(open_path(tmp_path / "data/x/**")) == [(1,), (2,)]
    assert rows(open_path(tmp_path / "data/x/*.parquet")) == [(1,)]
    assert rows(open_path(write(tmp_path / "q[1].parquet", {"n": [5]}))) == [(5,)]


def test_refusals(tmp_path):
    with pytest.raises(OperationalError, match=r"gone\.parquet' does not exist"):
        open_path(tmp_path / "gone.parquet")
    with pytest.raises(OperationalError, match="No file to read matches"):
        open_path(tmp_path / "*.parquet")
    with pytest.raises(NotSupportedError, match="URL"):
        open_files(["ftp://example/t.parquet"], None, {}, None)
    path = write(tmp_path / "t.data", {"n": [1]})
    with pytest.raises(OperationalError, match="FORMAT ="):
        open_path(path)
    with pytest.raises(ProgrammingError, match="FIRSTROW"):
        open_path(path, format="parquet", FIRSTROW=2)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(NotSupportedError, match="Delta"):
        open_path(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"id,name\n1,a\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:4] + bytes(200) + data[204:],
    ],
    ids=["empty", "text", "cut", "zeroed page"],
)
def test_damage_names_the_file(tmp_path, damage):
    path = write(tmp_path / "t.parquet", {"n": list(range(1000))})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(OperationalError, match=r"t\.parquet"):
        rows(open_path(path))


def test_no_byte_of_a_footer_can_do_worse_than_fail(tmp_path):
    path = write(tmp_path / "t.parquet", {"n": [1, None], "s": ["a", "b"]}, store_schema=False)
    data = path.read_bytes()
    footer_size = int.from_bytes(data[-8:-4], "little")
    failures = 0
    for position in range(len(data) - 8 - footer_size, len(data)):
        damaged = tmp_path / f"{position}.parquet"
        damaged.write_bytes(data[:position] + bytes([data[position] ^ 2]) + data[position + 1 :])
        try:
            source = open_path(damaged)
            ordinals = range(len(source.fields))
            for piece in source.pieces:
                assert all(isinstance(piece.facts(ordinal), ColumnFacts) for ordinal in ordinals)
                piece.read(ordinals)
        except Error as error:
            assert damaged.name in str(error)
            failures += 1
    assert failures


def test_text_that_is_not_utf8_is_damage(tmp_path):
    path = write(tmp_path / "t.parquet", {"s": pa.array([b"\xff"]).view(pa.string())})
    with pytest.raises(OperationalError, match=r"t\.parquet"):
        rows(open_path(path))


def test_a_changed_file_is_read_afresh(tmp_path):
    path = write(tmp_path / "t.parquet", {"n": [1]})
    before = open_path(path)
    assert open_path(path) is before
    os.replace(write(tmp_path / "new.parquet", {"n": [2]}), path)
    after = open_path(path)
    assert rows(after) == [(2,)]
    assert after.pieces[0].key != before.pieces[0].key
    with pytest.raises(OperationalError, match="changed"):
        rows(before)


def test_no_file_stays_open(tmp_path):
    path = write(tmp_path / "t.parquet", {"n": [1]})
    rows(open_path(write(tmp_path / "first.parquet", {"n": [1]})))
    before = len(os.listdir("/dev/fd"))
    assert rows(open_path(path)) == [(1,)]
    assert len(os.listdir("/dev/fd")) <= before


def test_decimals_stored_as_integers_keep_their_scale(tmp_path):
    prices = [Decimal("-12.34"), None, Decimal("9999999.99")]
    columns = {"small": pa.array(prices, pa.decimal128(9, 2)), "n": [1, 2, 3]}
    columns["large"] = pa.array(prices, pa.decimal128(18, 4))
    pq.write_table(pa.table(columns), tmp_path / "p.parquet", store_decimal_as_integer=True)
    rowset = f"OPENROWSET(BULK '{tmp_path}/p.parquet')"
    with headrace.connect() as connection:
        as_stored = connection.execute(f"SELECT small, large FROM {rowset} AS t ORDER BY n")
        assert as_stored.fetchall() == list(zip(prices, prices, strict=True))
        converted = connection.execute(f"SELECT small FROM {rowset} WITH (small float) AS t")
        assert converted.fetchall() == [(-12.34,), (None,), (9999999.99,)]
