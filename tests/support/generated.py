"""Generated queries and their tables, with DuckDB's answers to hold a connection to."""

from collections import Counter
from contextlib import contextmanager

import duckdb
from query_generator import Generator, canonical, make_tables, with_canonical_strings

from headrace import ProgrammingError

MOST_ROWS = 20_000
ROUTINGS = [None, "FORCE_HASH_PARTITIONING", "FORCE_BROADCAST", "FORCE_COLLOCATED_JOIN"]
ALGORITHMS = [None, "HASH JOIN, HASH GROUP", "MERGE JOIN, ORDER GROUP", "LOOP JOIN"]
COLUMNS = "id int NOT NULL, k int, n int NOT NULL, v int, d decimal(6, 2), s nvarchar(40)"
# How a table may be stored, if it is not left a frame. {0} is its name.
DESIGNS = [
    f"CREATE TABLE {{0}} ({COLUMNS}, PRIMARY KEY (id), INDEX a (k, v DESC) INCLUDE (n, d, s))",
    f"CREATE TABLE {{0}} ({COLUMNS}, INDEX a CLUSTERED (s, k), INDEX b (d) INCLUDE (id, n, v))",
    f"CREATE TABLE {{0}} ({COLUMNS}, INDEX a CLUSTERED (k, n)) ON thirds (k)",
    f"CREATE TABLE {{0}} ({COLUMNS}, INDEX a (n) INCLUDE (id, v, d, s)) ON thirds (k)",
    f"CREATE TABLE {{0}} ({COLUMNS}) ON thirds (v)",
]
TABLES = make_tables(seed=1)


class Misleading:
    """Statistics that make a table seem far larger, so that small ones get every kind of plan."""

    def __init__(self, table, rng):
        factor = rng.choice([1, 100, 100_000])
        self.row_count = table.row_count * factor
        self.partition_rows = lambda id: [rows * factor for rows in table.partition_rows(id)]
        variety = rng.choice([1, 1, 30, 1_000])
        self.distinct = lambda ordinal: table.distinct(ordinal) * variety
        self.value_range = table.value_range
        self.sample = self.even_sample = table.sample


@contextmanager
def open_oracle():
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, table in TABLES.items():
            connection.from_arrow(with_canonical_strings(table)).create(name)
        yield connection


def store_tables(connection, rng):
    connection.execute(
        "CREATE PARTITION FUNCTION f (int) AS RANGE LEFT FOR VALUES (0, 2);"
        "CREATE PARTITION SCHEME thirds AS PARTITION f ALL TO ([PRIMARY])"
    )
    for name, table in TABLES.items():
        design = rng.choice([None, *DESIGNS])
        connection.register(f"{name}_rows" if design else name, table)
        if design:
            connection.execute(f"{design.format(name)}; INSERT {name} SELECT * FROM {name}_rows")


def draw_hints(rng, algorithms):
    names = [
        rng.choice(ROUTINGS),
        rng.random() < 0.75 and "ENABLE_PARALLEL_PLAN_PREFERENCE",
        rng.random() < 0.3 and "DISABLE_BITMAP_FILTERS",
        rng.random() < 0.2 and "DISABLE_FEW_OUTER_ROWS",
    ]
    hints = [f"USE HINT('{name}')" for name in names if name]
    order = rng.random() < 0.2 and "FORCE ORDER"
    return filter(None, [f"MAXDOP {rng.randint(1, 8)}", algorithms, order, *hints])


def answered_query(rng, oracle, longest):
    """The first query drawn that DuckDB can run, and whose answer is of a handy size."""
    while True:
        seed = rng.getrandbits(32)
        text, _ = Generator(seed, tsql=False).statement()
        if len(text) > longest:
            continue
        try:
            expected = oracle.execute(text).fetchmany(MOST_ROWS)
        except (duckdb.NotImplementedException, duckdb.BinderException, duckdb.InternalException):
            continue
        if len(expected) < MOST_ROWS and (expected or rng.random() < 0.3):
            return *Generator(seed, tsql=True).statement(), expected


def check_answer(connection, rng, algorithms, sql, is_ordered, expected):
    hinted = f"{sql} OPTION ({', '.join(draw_hints(rng, algorithms))})"
    try:
        cursor = connection.execute(hinted)
    except ProgrammingError as error:
        # A join without a key can only loop.
        assert error.number == 8622 and algorithms not in (None, "LOOP JOIN"), hinted
        hinted = hinted.replace("OPTION (", "OPTION (LOOP JOIN, ")
        cursor = connection.execute(hinted)
    rows = [tuple(map(canonical, row)) for row in cursor.fetchall()]
    assert Counter(rows) == Counter(expected), hinted
    assert not is_ordered or rows == expected, hinted
