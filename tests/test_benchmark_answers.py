"""The benchmarks' queries on little data against DuckDB, and the check that compares them."""

from decimal import Decimal

import duckdb
import pytest

from benchmarks.speed.answers import Answer, WrongAnswer
from benchmarks.speed.check import check_answers
from benchmarks.speed.engines import Storage
from benchmarks.speed.queries import Query, own_queries
from benchmarks.speed.suites import SUITES


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize(
    ("suite", "storage", "count"),
    [
        ("tpch", Storage.LOADED, 22),
        ("tpch", Storage.PARQUET, 22),
        ("ssb", Storage.LOADED, 13),
        ("jobs", Storage.LOADED, 17),
    ],
)
def test_all_queries_give_duckdbs_answers(root, suite, storage, count):
    folder = SUITES[suite].tables(0.05, root)
    outcomes = dict(check_answers(folder, own_queries(suite), [storage]))
    assert len(outcomes) == count * 3
    assert {case: problem for case, problem in outcomes.items() if problem} == {}


@pytest.fixture(scope="module")
def top_two():
    text = """SELECT TOP (2) name, id, id / 3 AS third
FROM (VALUES ('B', 1), ('a', 2), ('b', 3), ('c', 4)) AS t(name, id)
ORDER BY name"""
    return Answer(Query("top two", text), duckdb.connect())


FIRST = ("a", 2, Decimal("0.666666"))
TIED = [("B", 1, Decimal("0.333333")), ("b", 3, Decimal("1.000000"))]


@pytest.mark.parametrize("second", TIED)
def test_the_check_allows_either_tied_row_but_only_in_order(top_two, second):
    top_two.check([FIRST, second])
    with pytest.raises(WrongAnswer):
        top_two.check([second, FIRST])


@pytest.mark.parametrize(
    "rest",
    [
        [],
        TIED,
        [FIRST],
        [("c", 4, Decimal("1.333333"))],
        [("B", 1, Decimal("0.333350"))],
        [("B", 3, Decimal("1.000000"))],
        [("B", 1, None)],
    ],
)
def test_the_check_refuses_wrong_rows(top_two, rest):
    with pytest.raises(WrongAnswer):
        top_two.check([FIRST, *rest])
