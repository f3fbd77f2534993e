"""Hive folders, terminators of a file's own, and results written as files."""

import subprocess
import sys
from contextlib import nullcontext
from datetime import date
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace

SALES = [(1, 2023, "São Paulo", date(2023, 5, 1)), (2, 2024, "a/b=c", date(2024, 5, 1))]
NAMES = ["id", "year", "city", "day"]


@pytest.fixture
def con(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with headrace.connect() as connection:
        yield connection


def rows(con, sql):
    return con.execute(sql).fetchall()


def by_duckdb(frame, format):
    duckdb.from_df(frame).create_view("frame")
    duckdb.sql(f"COPY frame TO 'sales' (FORMAT {format}, PARTITION_BY (year, city, day))")


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_parquet("sales", partition_cols=NAMES[1:]),
        lambda frame: pl.from_pandas(frame).write_parquet("sales", partition_by=NAMES[1:]),
        lambda frame: by_duckdb(frame, "parquet"),
        lambda frame: by_duckdb(frame, "csv"),
    ],
)
def test_hive_folders_become_columns(con, write):
    sales = [*SALES, (3, 2024, None, date(2024, 5, 2))]
    write(pd.DataFrame(sales, columns=NAMES))
    assert rows(con, "SELECT id, year, city, day FROM 'sales' ORDER BY id") == sales
    declared = "OPENROWSET(BULK 'sales') WITH (year smallint) s"
    assert rows(con, f"SELECT SUM(year) FROM {declared} WHERE year > 2023") == [(4048,)]


def test_a_folders_code_keeps_its_zeros_and_a_bad_value_names_its_path(con, tmp_path):
    for code in ("007", "x1"):
        (tmp_path / f"code={code}").mkdir()
        (tmp_path / f"code={code}/part.csv").write_text("n\n1\n")
    assert rows(con, "SELECT n, code FROM 'code=007/*.csv'") == [(1, "007")]
    with pytest.raises(headrace.DataError, match=r"code=x1/part\.csv', column 'code'"):
        con.execute("SELECT * FROM OPENROWSET(BULK '*/*.csv') WITH (code int) s")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('n||s\r\n1||a,|b\r\n2||"x||\ny"\r\n3||\r\n', "FIELDTERMINATOR = '||'"),
        ("n§s~1§a,|b~2§x||\ny~3§~\n", "FIELDTERMINATOR = '§', ROWTERMINATOR = '~'"),
        ('n|s|\r\n1|"a,|b"|\n2|"x||\ny"|\n3||\n', r"FIELDTERMINATOR = '|', ROWTERMINATOR = '|\n'"),
    ],
)
@pytest.mark.parametrize("block", [3, 1 << 20])
def test_terminators_of_a_files_own(con, tmp_path, monkeypatch, text, options, block):
    monkeypatch.setattr("headrace.files.csv.terminators._BLOCK", block)
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = rows(con, f"SELECT n, s FROM OPENROWSET(BULK 't.csv', {options}) t ORDER BY n")
    assert found == [(1, "a,|b"), (2, "x||\ny"), (3, None)]


VALUES = """(VALUES (1, N'a,"b"	', 1.50, CAST('2024-02-29' AS date)), (2, '', NULL, NULL))
            v(n, s, price, day)"""
WRITTEN = [(1, 'a,"b"\t', Decimal("1.50"), date(2024, 2, 29)), (2, "", None, None)]


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv"])
def test_select_into_a_file(con, name):
    assert con.execute(f"SELECT * INTO '{name}' FROM {VALUES} ORDER BY n").rowcount == 2
    assert rows(con, f"SELECT * FROM '{name}' ORDER BY n") == WRITTEN
    assert duckdb.sql(f"SELECT n, price, day FROM '{name}'").fetchall()[0][1:] == WRITTEN[0][2:]


def test_a_file_is_replaced_only_by_a_whole_result(con, tmp_path):
    target = "OPENROWSET(BULK 'n.dat', FORMAT = 'CSV', FIELDTERMINATOR = ';', HEADER_ROW = FALSE)"
    con.execute(f"SELECT 1, 'x' INTO {target}")
    with pytest.raises(headrace.DataError):
        con.execute(f"SELECT 1 / (value - 900000) INTO {target} FROM GENERATE_SERIES(1, 900000)")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("n.dat", "1;x\n")]
    with pytest.raises(headrace.ProgrammingError, match="FORMAT"):
        con.execute("SELECT 1 INTO 'n.dat'")
    with pytest.raises(headrace.OperationalError, match="Cannot write 'no/n"):
        con.execute("SELECT 1 INTO 'no/n.csv'")
    with pytest.raises(headrace.NotSupportedError, match="Writing to the URL 'gs://lake/n"):
        con.execute("SELECT 1 INTO 'gs://lake/n.csv'")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_command_writes_parquet_from_a_script_as_management_studio_saves_it(tmp_path, encoding):
    (tmp_path / "q.sql").write_text(f"PRINT N'é'\r\nGO\r\nSELECT * FROM {VALUES}", encoding)
    command = [sys.executable, "-m", "headrace", "-i", "q.sql", "-o", "out.parquet"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    table = pq.read_table(tmp_path / "out.parquet")
    assert [tuple(row.values()) for row in table.to_pylist()] == WRITTEN


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_strings_in_a_delta_encoding(con, encoding):
    table = pa.table({"s": ["a", "b"] * 500})
    pq.write_table(table, "t.parquet", use_dictionary=False, column_encoding=encoding)
    assert con.execute("SELECT s FROM 't.parquet'").arrow().equals(table)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("n,day\n1,2024-01-01\n2,2024-02-30\n", "file 't.csv', line 3, column 'day'"),
        ("n;day\n1;2024-01-01\n", "1 field.*FIELDTERMINATOR"),
        ("n,day,more\n1,2024-01-01,lost\n", "3 field.*FIELDTERMINATOR"),
        ("n,day\n", None),
    ],
)
def test_bulk_insert_names_what_is_wrong_with_a_file(con, tmp_path, text, complaint):
    (tmp_path / "t.csv").write_text(text)
    con.execute("CREATE TABLE t (n int, day date)")
    with pytest.raises(headrace.Error, match=complaint) if complaint else nullcontext():
        con.execute("BULK INSERT t FROM 't.csv' WITH (FORMAT = 'CSV', FIRSTROW = 2)")
    assert rows(con, "SELECT * FROM t") == []
