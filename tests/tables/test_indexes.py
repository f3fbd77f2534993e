"""Inserts, seeks and partition elimination, against the same work done on lists."""

import operator
import random
from decimal import Decimal

import pytest
from modes import PARALLEL, open_session, operators, outline

import headrace

TESTS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# For each type, values in ascending order.
DOMAINS = {
    "int": [-5, 0, 1, 7, 300, 70_000],
    "float": [-1e9, -0.5, 0.0, 0.25, 3.0, 1e20],
    "decimal(30, 2)": [Decimal(n) for n in ("-1e25", "-1.5", "0", "0.01", "2", "1e25")],
    "nvarchar(30)": ["", "a", "B", "b is longer than twelve", "é", "Z"],
}


@pytest.fixture
def db():
    connection, session = open_session(4)
    with connection:
        yield connection, session


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
@pytest.mark.parametrize("type", DOMAINS)
def test_a_seek_reads_exactly_the_rows_in_its_range(db, type, direction):
    (con, session), domain, rng = db, DOMAINS[type], random.Random(1)
    rows = [(rng.randrange(3), rng.choice([None, *range(len(domain))])) for _ in range(120)]
    con.execute(f"CREATE TABLE t (g int, v {type}, INDEX i CLUSTERED (g, v {direction}))")
    values = [value for g, place in rows for value in (g, None if place is None else domain[place])]
    con.execute(f"INSERT t VALUES {', '.join([f'(?, CAST(? AS {type}))'] * len(rows))}", values)
    for symbol, test in TESTS.items():
        for place, value in [*enumerate(domain), (None, None)]:
            query = f"DECLARE @v {type} = ?; SELECT COUNT(*) FROM t WHERE g = 1 AND v {symbol} @v"
            count = sum(g == 1 and None not in (at, place) and test(at, place) for g, at in rows)
            assert con.execute(query, [value]).fetchall() == [(count,)], (symbol, value)
            assert operators(session, "Clustered Index Seek")[0].threads[0].rows_read == count


@pytest.mark.parametrize("side", ["LEFT", "RIGHT"])
def test_elimination_reads_just_the_partitions_that_could_qualify(db, side):
    con, session = db
    con.execute(
        f"CREATE PARTITION FUNCTION f (decimal(4, 1)) AS RANGE {side} FOR VALUES (4, 2, 6);"
        "CREATE PARTITION SCHEME s AS PARTITION f ALL TO ([PRIMARY]);"
        "CREATE TABLE t (v decimal(4, 1)) ON s (v);"
        "INSERT t SELECT value / 2.0 FROM GENERATE_SERIES(0, 16) UNION ALL SELECT NULL"
    )
    before = operator.lt if side == "LEFT" else operator.le
    numbers = {n / 2: 1 + sum(before(bound, n / 2) for bound in (2, 4, 6)) for n in range(17)}
    assert dict(con.execute("SELECT v, $PARTITION.f(v) FROM t").fetchall()) == numbers | {None: 1}
    sizes = "SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('dbo.[t]') ORDER BY 1"
    assert con.execute(sizes).fetchall() == [
        (4,),
        (4,),
        *([(4,), (6,)] if side == "LEFT" else [(5,), (5,)]),
    ]

    def check(predicate, wanted, *parameters):
        rows = con.execute(f"SELECT v FROM t WHERE {predicate}", parameters).fetchall()
        assert sorted(rows) == [(value,) for value in wanted], predicate
        read = operators(session, "Table Scan")[0].threads[0].partitions
        assert set(read) == {numbers.get(value, 1) for value in wanted}, (predicate, parameters)

    for symbol, test in TESTS.items():
        for bound in range(1, 8):
            check(f"v {symbol} ?", [value for value in numbers if test(value, bound)], bound)
    check("v IN (1, 7) OR v = 7.5", [1, 7, 7.5])
    check("v IS NULL", [None])
    check("$PARTITION.f(v) = ?", [value for value in numbers if numbers[value] == 3], 3)


def test_inserts_in_any_order_keep_every_index_sorted_and_whole(db):
    (con, session), rng, kept = db, random.Random(2), {}
    con.execute(
        "CREATE PARTITION FUNCTION f (int) AS RANGE LEFT FOR VALUES (100000, 300000);"
        "CREATE PARTITION SCHEME s AS PARTITION f ALL TO ([PRIMARY]);"
        "CREATE TABLE t (id int PRIMARY KEY, v int, INDEX by_v (v DESC) ON [PRIMARY]) ON s (id)"
    )
    insert = "INSERT t SELECT value, value % 1000 FROM GENERATE_SERIES(?, ?, ?)"
    for size in [1, 1, 300, 140_000, 1, 5000, 2, 2, 140_000, 7, 30, 1]:
        ids = range(start := rng.randrange(200_000), start + 3 * size, 3)
        try:
            assert con.execute(insert, [ids[0], ids[-1], 3]).rowcount == size
        except headrace.IntegrityError:
            assert not kept.keys().isdisjoint(ids)
        else:
            assert kept.keys().isdisjoint(ids)
            kept.update((id, id % 1000) for id in ids)
    assert con.execute(f"SELECT * FROM t ORDER BY id OPTION ({PARALLEL})").fetchall() == sorted(
        kept.items()
    )
    assert outline(session) == ["Gather ordered", "Clustered Index Scan"]
    values = con.execute("SELECT v FROM t ORDER BY v DESC").fetchall()
    assert values == [(value,) for value in sorted(kept.values(), reverse=True)]
    assert outline(session)[-1] == "Index Scan" and "Sort" not in outline(session)


def test_many_small_inserts_make_few_segments(db):
    con, session = db
    con.execute("CREATE TABLE t (id int, name varchar(9))")
    con.executemany("INSERT t VALUES (?, ?)", [(n, f"n{n}") for n in range(100)])
    assert con.execute("SELECT * FROM t").fetchall() == [(n, f"n{n}") for n in range(100)]
    assert session.engine.store.objects["master", "dbo", "t"].content.table.segment_count <= 7


def test_a_cached_plan_follows_the_indexes_and_wider_data(db):
    con, session = db
    query = "SELECT SUM(v * v) FROM t WHERE id >= 2"
    steps = [
        ("CREATE TABLE t (id int, v bigint); INSERT t VALUES (1, 1), (2, 2)", 4, "Table Scan"),
        ("INSERT t VALUES (3, 3000000000), (4, NULL)", 9 * 10**18 + 4, "Table Scan"),
        ("CREATE INDEX i ON t (id) INCLUDE (v)", 9 * 10**18 + 4, "Index Seek"),
        (
            "DROP INDEX i ON t; CREATE CLUSTERED INDEX c ON t (id)",
            9 * 10**18 + 4,
            "Clustered Index Seek",
        ),
        ("DROP INDEX t.c; TRUNCATE TABLE t", None, "Table Scan"),
    ]
    for change, total, access in steps:
        con.execute(change)
        assert (con.execute(query).fetchall(), outline(session)[-1]) == ([(total,)], access)
