"""Queries that are large, or deeply nested, still get a sound plan or a clear refusal."""

import random
from itertools import pairwise

import pytest
from imagined_tables import PRICE, TEXT, ImaginedTable, Uniform, plan_of
from plan_rules import check_plan
from query_generator import LARGE_TABLE, TABLE_ROWS, Generator

import headrace
from headrace.plan.physical import Join, Scan


def count(plan, kind):
    return sum(isinstance(operator, kind) for operator in plan.operators)


def test_64_tables_in_any_order_are_joined_on_their_keys():
    numbers = random.Random(0).sample(range(64), 64)
    tables = ", ".join(f"shop s{number}" for number in range(64))
    links = " AND ".join(f"s{a}.id = s{b}.size" for a, b in pairwise(numbers))
    plan = plan_of(f"SELECT s0.name FROM {tables} WHERE {links} AND s9.id = 5")
    check_plan(plan)
    joins = [operator for operator in plan.operators if isinstance(operator, Join)]
    assert len(joins) == 63
    assert sum(not join.keys for join in joins) <= 1


def test_each_of_a_run_of_subqueries_copies_only_the_outer_table():
    tests = (f"(SELECT COUNT(*) FROM region WHERE id < s.size + {n}) > 1" for n in range(20))
    plan = plan_of(f"SELECT id FROM shop s WHERE {' AND '.join(tests)}")
    assert count(plan, Scan) == 1 + 2 * 20


def test_a_plan_that_keeps_doubling_is_refused():
    tests = (f"(SELECT SUM(1 / id) FROM region WHERE id < s.size + {n}) > 1" for n in range(30))
    with pytest.raises(headrace.Error) as raised:
        plan_of(f"SELECT id FROM shop s WHERE {' AND '.join(tests)}")
    assert raised.value.number == 8623


@pytest.mark.parametrize(
    ("column", "reason"), [("weight", "CouldNotGenerateValidParallelPlan"), ("price", None)]
)
def test_a_sum_of_floats_that_is_read_twice_is_serial(column, reason):
    totals = f"SELECT SUM({column}) AS total FROM sale GROUP BY shop"
    larger = f"SELECT COUNT(*) FROM sale WHERE {column} > t.total"
    plan = plan_of(f"SELECT ({larger}) FROM ({totals}) AS t", dop=8)
    assert plan.serial_reason == reason
    assert bool(plan.exchanges) == (reason is None)


@pytest.mark.parametrize(("outer", "is_serial"), [("SELECT DISTINCT", True), ("SELECT", False)])
def test_a_choice_among_equal_strings_that_is_read_twice_is_serial(outer, is_serial):
    spelled = "SELECT COUNT(*) FROM sale WHERE shop > ASCII(t.name)"
    plan = plan_of(f"SELECT ({spelled}) FROM ({outer} name FROM shop) AS t", dop=8)
    assert (plan.serial_reason == "CouldNotGenerateValidParallelPlan") == is_serial


@pytest.mark.parametrize("seed", range(100))
def test_generated_query_has_a_sound_plan(seed):
    rng = random.Random(seed)

    def table():
        rows = rng.choice([1, 300, 50_000, 9_000_000])
        few = Uniform(min(rows, 10), nullable=True)
        d, s = Uniform(rows, PRICE, nullable=True), Uniform(rows, TEXT, nullable=True)
        return ImaginedTable(rows, id=Uniform(rows), k=few, n=Uniform(rows), v=few, d=d, s=s)

    sql, _ = Generator(seed, tsql=True).statement()
    check_plan(plan_of(sql, 8, {name: table() for name in [*TABLE_ROWS, LARGE_TABLE]}))
