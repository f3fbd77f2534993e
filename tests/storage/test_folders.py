"""A database in a folder: what it keeps, its versions, and damage to its files."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

import headrace
from headrace.storage.records import FORMAT_VERSION

HERE = Path(__file__).parent


def rows(con, sql):
    return con.execute(sql).fetchall()


def files_in(folder):
    return sorted((folder / "segments").iterdir())


@pytest.fixture
def folder(tmp_path):
    with headrace.connect(tmp_path / "db") as con:
        con.execute((HERE / "stored_database.sql").read_text())
    return tmp_path / "db"


def check_everything(con):
    con.execute("USE shop")
    (kind, other) = rows(con, "SELECT * FROM sales.kind ORDER BY code")
    assert (kind[:2], UUID(str(kind[2])).hex[:8], kind[3]) == (("a ", b"\0\xff"), "6f9619ff", 0.1)
    assert other == ("b ", None, None, -1e300)
    assert rows(con, "SELECT * FROM sales.item WHERE id = 3") == [
        (
            *(3, "b ", "Ærlig item number 3", Decimal("30000000000000000000000.75"), 0.75),
            *(datetime(2024, 1, 4, 1, 2, 3, 457000), 6),
        )
    ]
    assert rows(con, "SELECT COUNT(*), COUNT(name), SUM(id) FROM sales.item") == [(201, 173, 20301)]
    assert rows(con, "SELECT id FROM sales.item WHERE name = N'ærlig ITEM number 150'") == [(150,)]
    assert rows(con, "SELECT COUNT(*) FROM sales.item WHERE $PARTITION.halves(id) = 1") == [(99,)]
    con.execute("EXEC sales.add_item 'new'")
    assert rows(con, "SELECT * FROM sales.latest") == [(202, "new", 404), (201, "in the tail", 402)]
    assert rows(con, "SELECT sales.doubled(COUNT(*)) FROM sales.of_kind('b')") == [(200,)]
    assert rows(con, "EXEC sp_configure 'cost threshold'")[0][-1] == 17
    for broken in (
        "item (name) VALUES ('')",
        "item (code) VALUES ('z')",
        "kind (code) VALUES ('A')",
    ):
        with pytest.raises(headrace.IntegrityError):
            con.execute(f"INSERT sales.{broken}")
    assert rows(con, "DELETE sales.kind WHERE code = 'a' SELECT COUNT(*) FROM sales.item") == [
        (100,)
    ]
    con.execute("CREATE TABLE more (n int) ON by_half (n); DBCC CHECKDB")


def test_a_folder_keeps_everything(folder):
    with headrace.connect(folder) as con:
        check_everything(con)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_database_of_each_version_opens_whole(version, tmp_path):
    shutil.copytree(HERE / "versions" / str(version), tmp_path / "db")
    with headrace.connect(tmp_path / "db") as con:
        check_everything(con)


def test_a_newer_version_is_refused_by_name(folder):
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as catalog:
        catalog.execute("PRAGMA user_version = 99")
    with pytest.raises(headrace.OperationalError, match="format version 99"):
        headrace.connect(folder)


def test_the_command_keeps_a_database(tmp_path):
    def run(sql):
        command = [sys.executable, "-m", "headrace", "-d", tmp_path, "--format", "csv", "-Q", sql]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    run("CREATE TABLE t (a int) INSERT t VALUES (1) BEGIN TRAN INSERT t VALUES (2)")
    assert run("SELECT a FROM t") == "a\n1\n"


EVERYTHING = """USE shop SELECT * FROM sales.item ORDER BY id
    SELECT name, price FROM sales.item ORDER BY name DESC, id SELECT * FROM sales.kind"""


def all_results(folder):
    with headrace.connect(folder) as con:
        cursor = con.execute(EVERYTHING)
        results = [cursor.fetchall()]
        while cursor.nextset():
            results.append(cursor.fetchall())
        return results


def damaged(content, rng):
    place = rng.randrange(len(content))
    if rng.random() < 0.2:
        return content[:place]
    return content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]


def test_damage_to_a_segment_is_named_and_checkdb_finds_it(folder):
    rng, expected = random.Random(1), all_results(folder)
    for file in files_in(folder) * 4:
        content = file.read_bytes()
        file.write_bytes(damaged(content, rng))
        try:
            assert all_results(folder) == expected
        except headrace.OperationalError as error:
            assert "shop.sales.item" in error.message and str(file) in error.message
        with headrace.connect(folder) as con:
            with pytest.raises(headrace.OperationalError, match=f"(?s){file.name}.* 1 consistency"):
                con.execute("DBCC CHECKDB (shop) WITH NO_INFOMSGS")
        file.write_bytes(content)


def test_damage_to_the_catalog_is_named_and_loses_no_segment(folder):
    rng, expected, segments = random.Random(2), all_results(folder), files_in(folder)
    catalog = folder / "catalog.sqlite"
    content, refusals = catalog.read_bytes(), 0
    for version in [b"", *(damaged(content, rng) for _ in range(150))]:
        catalog.write_bytes(version)
        try:
            assert all_results(folder) == expected
        except headrace.OperationalError as error:
            assert str(catalog) in error.message
            refusals += 1
    catalog.unlink()
    with pytest.raises(headrace.OperationalError, match="is missing"):
        headrace.connect(folder)
    assert refusals > 20 and files_in(folder) == segments


def test_small_segments_are_merged_and_dead_ones_removed(tmp_path):
    con = headrace.connect(tmp_path)
    con.execute("CREATE TABLE t (n int)")
    for start in range(0, 30_000, 500):
        con.execute("INSERT t SELECT value + ? FROM GENERATE_SERIES(1, 500)", [start])
    assert len(files_in(tmp_path)) <= 5
    assert rows(con, "SELECT COUNT(DISTINCT n), MAX(n) FROM t") == [(30_000, 30_000)]
    con.execute("BEGIN TRAN SELECT * INTO u FROM t ROLLBACK DROP TABLE t")
    assert files_in(tmp_path) == []


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(headrace.OperationalError, match="Cannot open the database folder"):
        headrace.connect(tmp_path / "file")
