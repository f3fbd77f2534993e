"""Sorts and filtered scans of enough rows to reach every path of their kernels."""

import random
from decimal import Decimal
from functools import cmp_to_key

import pyarrow as pa
import pytest
from modes import CHECKED, SWAPPING, open_session

from headrace.types import collation

ROWS = 6000
STEMS = ["", "Clerk#0000", "clerk#0000", "a" * 140, "résumé ", "resume ", "Жук", "eight ch"]
ENDINGS = ["", " ", "\t", "1", "10", "b", "B ", "é", "z" * 9]
DRAWS = {
    "few": lambda rng: rng.randrange(-1, 2),
    "big": lambda rng: rng.choice([-(2**63), 2**63 - 1, 0, rng.randrange(-(2**40), 2**40)]),
    "wide": lambda rng: Decimal(rng.choice([-(10**25), 0, 10**25]) + rng.randrange(-300, 300)),
    "ratio": lambda rng: rng.choice([0.0, -0.0, -1e300, rng.uniform(-2, 2)]),
    "name": lambda rng: rng.choice(STEMS) + "".join(rng.choices(ENDINGS, k=2)),
    "plain": lambda rng: f"the same long start {rng.randrange(900)}",
    "blob": lambda rng: b"12345678" + bytes(rng.choices([1, 2, 255], k=rng.randrange(7))),
}


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(3)
    return [
        {"id": id}
        | {name: draw(rng) if rng.random() > 0.05 else None for name, draw in DRAWS.items()}
        for id in range(ROWS)
    ]


@pytest.fixture(scope="module", params=[CHECKED, SWAPPING], ids=["checked", "both tiers"])
def connection(request, rows):
    connection, _ = open_session(2, request.param)
    connection.register("frame", pa.Table.from_pylist(rows))
    connection.execute("SELECT * INTO t FROM frame")
    yield connection
    connection.close()


def order_of(left, right):
    if left is None or right is None:
        return (right is None) - (left is None)
    if isinstance(left, str):
        return collation.compare(left, right)
    return (left > right) - (left < right)


@pytest.mark.parametrize("hint", ["MAXDOP 1", "USE HINT('ENABLE_PARALLEL_PLAN_PREFERENCE')"])
@pytest.mark.parametrize(
    "order",
    [
        "big",
        "name",
        "few, name DESC, ratio",
        "plain DESC, wide",
        "wide DESC, few",
        "few DESC, big DESC, ratio DESC, plain",
        "blob, name",
    ],
)
def test_rows_come_in_the_order_of_their_keys(connection, rows, order, hint):
    expected = list(rows)
    for name, *descending in reversed([key.split() for key in order.split(",")]):
        by_value = cmp_to_key(order_of)
        expected.sort(key=lambda row: by_value(row[name]), reverse=bool(descending))
    found = connection.execute(f"SELECT id FROM t ORDER BY {order}, id OPTION ({hint})").fetchall()
    assert found == [(row["id"],) for row in expected]


@pytest.mark.parametrize("bound", [-1.99, -1, 0, 1.99])
def test_filters_of_any_selectivity_keep_the_right_rows(connection, rows, bound):
    found = connection.execute(
        "SELECT id, few, big, wide FROM t"
        " WHERE id > 70 AND ratio > ? AND plain NOT LIKE '%7' AND few <> big ORDER BY id",
        [float(bound)],
    ).fetchall()
    assert found == [
        (row["id"], row["few"], row["big"], row["wide"])
        for row in rows[71:]
        if None not in (row["ratio"], row["plain"], row["few"], row["big"])
        and row["ratio"] > bound
        and not row["plain"].endswith("7")
        and row["few"] != row["big"]
    ]
