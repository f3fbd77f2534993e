"""What rewriting a query must not change: its guards, its errors, the spelling of its strings."""

import pytest

import headrace

SETUP = """
SELECT * INTO t FROM (VALUES (1, 0, 'x'), (2, 5, '7'), (3, 2, '8'), (4, NULL, NULL)) AS v(id, n, s)
SELECT * INTO u FROM (VALUES (2, 1), (3, 1), (3, 2), (9, 0)) AS v(id, n)
SELECT * INTO words FROM (VALUES (1, 'a'), (2, 'A'), (3, 'a ')) AS v(id, w)
"""

ANSWERS = {
    "a join guards a division": (
        "SELECT t.id FROM t JOIN u ON u.id = t.id WHERE 10 / t.n = 2",
        [(2,)],
    ),
    "another table's filter guards a conversion": (
        "SELECT t.id FROM t, u WHERE u.id = t.id AND u.n = 2 AND CAST(t.s AS int) > 0",
        [(3,)],
    ),
    "a derived table's filter guards its columns": (
        "SELECT id FROM (SELECT id, 10 / n AS q FROM t WHERE n <> 0) AS d WHERE q = 5",
        [(3,)],
    ),
    "a guard protects a join key": (
        "SELECT t.id FROM t JOIN u ON t.s <> 'x' AND CAST(t.s AS int) + 1 = u.id",
        [(3,)],
    ),
    "EXISTS guards what follows it": (
        "SELECT id FROM t WHERE EXISTS (SELECT * FROM u WHERE u.id = t.id) AND 10 / n = 5",
        [(3,)],
    ),
    "a correlation guards an aggregate": (
        "SELECT (SELECT SUM(10 / u.n) FROM u WHERE u.id = t.id) FROM t",
        [(None,), (10,), (15,), (None,)],
    ),
    "CASE guards a subquery": (
        "SELECT CASE WHEN n <> 0 THEN (SELECT COUNT(*) FROM u WHERE u.id / t.n > 0) END FROM t",
        [(None,), (1,), (4,), (None,)],
    ),
    "CASE guards an uncorrelated subquery": (
        "SELECT CASE WHEN id > 9 THEN (SELECT SUM(1 / n) FROM u) ELSE id END FROM t",
        [(1,), (2,), (3,), (4,)],
    ),
    "several rows are no error where they are not used": (
        "SELECT CASE WHEN id <> 3 THEN (SELECT n FROM u WHERE u.id = t.id) END FROM t",
        [(None,), (1,), (None,), (None,)],
    ),
    "a count guards a scalar subquery": (
        "SELECT id FROM t WHERE (SELECT COUNT(*) FROM u) = 1 AND id = (SELECT id FROM u)",
        [],
    ),
    "a constant that fails is no error without rows": (
        "SELECT id FROM t WHERE id > 9 AND n = 1 / 0",
        [],
    ),
    "a subquery sees each outer string as it is spelled": (
        "SELECT x FROM words CROSS APPLY"
        " (SELECT w + '!' UNION ALL SELECT s FROM t WHERE s = w) v(x)",
        [("a!",), ("A!",), ("a !",)],
    ),
    "subqueries on both sides of a full join": (
        "SELECT t.id, u.id FROM t FULL JOIN u"
        " ON EXISTS (SELECT * FROM words w WHERE w.id = t.id AND w.id = u.id AND u.n = 1)",
        [(1, None), (2, 2), (3, 3), (4, None), (None, 3), (None, 9)],
    ),
    "a subquery as the count of a TOP": (
        "SELECT TOP (SELECT MAX(n) FROM u) id FROM t ORDER BY id DESC",
        [(4,), (3,)],
    ),
    "an outer column as the count of a TOP": (
        "SELECT w.id, x.id FROM words w CROSS APPLY"
        " (SELECT TOP (w.id - 1) id FROM t ORDER BY id) AS x",
        [(2, 1), (3, 1), (3, 2)],
    ),
    "a subquery in VALUES": (
        "SELECT * FROM (VALUES ((SELECT MAX(id) FROM u)), (1)) AS v(x)",
        [(9,), (1,)],
    ),
}

ERRORS = {
    "SELECT (SELECT n FROM u WHERE u.id = t.id) FROM t": 512,
    "SELECT t.id FROM t JOIN words w ON w.id = t.id WHERE t.id = (SELECT id FROM u)": 512,
    "SELECT id FROM t WHERE 10 / n = 2": 8134,
    "SELECT id FROM t WHERE n = 1 / 0": 8134,
}


@pytest.fixture(scope="module")
def connection():
    with headrace.connect() as opened:
        opened.execute(SETUP)
        yield opened


@pytest.mark.parametrize(("sql", "expected"), ANSWERS.values(), ids=ANSWERS)
def test_answer(connection, sql, expected):
    rows = [tuple(row) for row in connection.execute(sql).fetchall()]
    assert sorted(rows, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize(("sql", "number"), ERRORS.items())
def test_error(connection, sql, number):
    with pytest.raises(headrace.Error) as raised:
        connection.execute(sql).fetchall()
    assert raised.value.number == number


def test_facts_are_grouped_before_they_meet_their_labels():
    """Labels repeat, are missing and are NULL, and two rows of them share a key."""
    labels = [(key, [None, "red", "RED ", "blue"][key % 4]) for key in [*range(40), 3]]
    facts = [(n % 50, n % 7, n) for n in range(1, 100_001)]
    query = (
        "SELECT LOWER(RTRIM(name)), total, n FROM (SELECT name, SUM(CAST(amount AS bigint)) total, "
        "COUNT(*) n FROM labels JOIN facts ON label = id JOIN days ON days.day = facts.day "
        "WHERE days.day <> 2 GROUP BY name) AS grouped ORDER BY 1"
    )
    expected = []
    for names in ([None], ["blue"], ["red", "RED "]):
        keys = [key for key, name in labels if name in names]
        amounts = [n for key in keys for label, day, n in facts if label == key and day != 2]
        expected.append((names[0], sum(amounts), len(amounts)))
    with headrace.connect() as connection:
        connection.execute(
            "SELECT value % 50 label, value % 7 day, value amount INTO facts "
            "FROM GENERATE_SERIES(1, 100000) SELECT value day INTO days FROM GENERATE_SERIES(0, 6) "
            "CREATE TABLE labels (id int, name varchar(9))"
        )
        connection.cursor().executemany("INSERT labels VALUES (?, ?)", labels)
        cursor = connection.execute(query)
        assert cursor.fetchall() == expected
        assert cursor.plan.xml().count('LogicalOp="Aggregate"') > 1
