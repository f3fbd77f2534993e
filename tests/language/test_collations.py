"""Columns and expressions under other collations than the default."""

import pytest
from modes import open_session

import headrace

CS, BIN, AI = (f"COLLATE Latin1_General_{name}" for name in ("CS_AS", "BIN2", "CI_AI"))


@pytest.fixture(scope="module")
def con():
    connection, _ = open_session()
    connection.execute(f"""
        CREATE TABLE t (n int, plain nvarchar(9), cs nvarchar(9) {CS}, ai nvarchar(9) {AI},
                        CHECK (cs <> 'c'), INDEX i (cs))
        INSERT t SELECT n, s, s, s
        FROM (VALUES (1, 'a'), (2, 'A'), (3, 'B'), (4, N'á'), (5, 'a '), (6, NULL),
                     (7, 'C')) v(n, s)
        SELECT cs INTO copied FROM t""")
    return connection


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT n FROM t WHERE cs = 'a' ORDER BY n", [1, 5]),
        ("SELECT n FROM t WHERE ai = 'A' ORDER BY n", [1, 2, 4, 5]),
        ("SELECT n FROM t WHERE cs IN ('A', 'b', 'x')", [2]),
        ("SELECT n FROM t WHERE LEFT(cs, 1) + 'x' LIKE 'A%'", [2]),
        ("SELECT n FROM t WHERE cs COLLATE DATABASE_DEFAULT = 'b'", [3]),
        ("SELECT n FROM t WHERE n > 5 AND 'c' NOT IN (SELECT cs FROM t WHERE n <> 6)", [6, 7]),
        ("SELECT COUNT(*) FROM t a JOIN t b ON a.cs = b.cs", [8]),
        ("SELECT COUNT(*) FROM copied WHERE cs = 'A'", [1]),
        ("SELECT COUNT(*) FROM t GROUP BY cs ORDER BY cs", [1, 2, 1, 1, 1, 1]),
        ("SELECT COUNT(*) FROM t GROUP BY ai HAVING ai = 'a'", [4]),
        (f"SELECT COUNT(DISTINCT plain {BIN}) FROM t", [5]),
        (f"SELECT DISTINCT plain {BIN} x FROM t WHERE n < 5 ORDER BY x", ["A", "B", "a", "á"]),
        (f"SELECT MAX(plain {BIN}) FROM t WHERE n < 4", ["a"]),
        ("SELECT MIN(cs) OVER () FROM t WHERE n < 3", ["a", "a"]),
        ("SELECT COUNT(*) OVER (PARTITION BY cs) FROM t WHERE n < 3", [1, 1]),
        ("SELECT RANK() OVER (ORDER BY ai) FROM t WHERE n IN (1, 4)", [1, 1]),
        ("SELECT cs FROM t WHERE n = 1 UNION SELECT 'A' ORDER BY 1", ["a", "A"]),
        ("SELECT cs FROM t WHERE n < 3 EXCEPT SELECT 'a'", ["A"]),
        ("SELECT STRING_AGG(n, '') WITHIN GROUP (ORDER BY cs DESC) FROM t WHERE n < 4", ["321"]),
        ("SELECT CHARINDEX(cs, 'aA') FROM t WHERE n = 2", [2]),
        (f"SELECT REPLACE('aAa' {BIN}, 'A', '-')", ["a-a"]),
        (f"SELECT PATINDEX('%[A-Z]%', 'abCd' {BIN})", [3]),
    ],
)
def test_rows(con, query, expected):
    assert [value for (value,) in con.execute(query)] == expected


@pytest.mark.parametrize(
    ("statement", "number"),
    [
        ("SELECT n FROM t WHERE cs = plain", 468),
        (f"SELECT 1 WHERE 'a' {CS} = 'a' {BIN}", 468),
        (f"CREATE TABLE u (n int {CS})", 447),
        ("INSERT t (cs) VALUES ('c')", 547),
        ("CREATE UNIQUE INDEX u ON t (cs)", 40514),
        ("SELECT GREATEST(cs, 'a') FROM t", 40514),
    ],
)
def test_errors(con, statement, number):
    with pytest.raises(headrace.Error) as failure:
        con.execute(statement)
    assert failure.value.number == number


def test_a_folder_keeps_a_columns_collation(tmp_path):
    with headrace.connect(tmp_path) as first:
        first.execute(f"CREATE TABLE t (s char {BIN}) INSERT t VALUES ('a')")
    with headrace.connect(tmp_path) as second:
        assert second.execute("SELECT * FROM t WHERE s = 'A'").fetchall() == []
