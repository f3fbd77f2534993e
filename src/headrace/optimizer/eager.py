"""Eager aggregation: one side of a join is aggregated before the join, and again after it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from headrace.functions import can_fail, is_volatile, split_aggregation
from headrace.optimizer.domain import counts_repaired
from headrace.optimizer.expand import expand
from headrace.optimizer.properties import equated_columns, is_null_with, spelled_columns
from headrace.optimizer.pushdown import push_down
from headrace.optimizer.trees import column_set, computed, filtered, in_order
from headrace.plan.common import AggregateFunction
from headrace.plan.expressions import Coalesce, Column, Constant, Expr, columns_of, conjuncts
from headrace.plan.logical import Aggregate, Filter, Get, Join, JoinKind, Relation


def eager_forms(node: Aggregate) -> Iterator[Relation]:
    """Other forms of an aggregate of joined tables.

    Rows of one side that agree in the columns that the join and the grouping read meet the same
    partners and fall into the same groups. One row with their partial results can stand for them.
    """
    join: Relation | None = node.input
    if not (isinstance(join, Join) and join.kind in (JoinKind.INNER, JoinKind.LEFT)):
        return
    sides: Sequence[Relation] = join.inputs
    if not all(map(_is_table, sides)):
        if not (join := _with_labels_last(join, node.keys)):
            return
        sides = [join.left]
    if is_volatile(join.condition):
        return
    if not all(aggregation.can_be_split for aggregation in node.aggregations):
        return
    arguments = [a.argument for a in node.aggregations if a.argument is not None]
    if any(can_fail(argument) or is_volatile(argument) for argument in arguments):
        return
    for side in sides:
        columns = column_set(side)
        keys = in_order(columns & columns_of(join.condition, *node.keys))
        is_padded = join.kind is JoinKind.LEFT and side is join.right
        if (
            keys
            and columns_of(*arguments) <= columns
            and columns.isdisjoint(spelled_columns(join.condition))
            and (not is_padded or all(is_null_with(argument, columns) for argument in arguments))
        ):
            yield _aggregated_early(node, join, side, keys)


def _is_table(node: Relation) -> bool:
    return isinstance(node.input if isinstance(node, Filter) else node, Get)


def _with_labels_last(join: Join, keys: Sequence[Column]) -> Join | None:
    """The same inner joins, with the table that gives the groups their text joined last.

    The others can then be grouped by the one number that leads to it. That table has no filter, so
    putting it off costs no rejection of rows.
    """
    if not any(key.type.is_text for key in keys):
        return None
    tables: list[Relation] = []
    conditions: list[Expr] = []
    pending: list[Relation] = [join]
    while pending:
        part = pending.pop()
        if _is_table(part):
            tables.append(part)
        elif (
            isinstance(part, Join)
            and part.kind is JoinKind.INNER
            and not (part.algorithm or part.lateral)
        ):
            pending += reversed(part.inputs)
            conditions += conjuncts(part.condition)
        else:
            return None
    labels = next((t for t in tables if isinstance(t, Get) and column_set(t) >= set(keys)), None)
    if labels is None or any(can_fail(each) or is_volatile(each) for each in conditions):
        return None
    links = [each for each in conditions if not column_set(labels).isdisjoint(columns_of(each))]
    if len(links) != 1 or not equated_columns(links[0]):
        return None
    others = reduce(partial(Join, JoinKind.INNER), (t for t in tables if t is not labels))
    rest = push_down(filtered(others, (each for each in conditions if each is not links[0])))
    return Join(JoinKind.INNER, rest, labels, links[0])


def _aggregated_early(
    node: Aggregate, join: Join, side: Relation, keys: tuple[Column, ...]
) -> Relation:
    node, repairs = counts_repaired(node)
    early, late = [], []
    for whole in node.aggregations:
        part, combined = split_aggregation(whole)
        if whole.function is AggregateFunction.COUNT and whole.argument is None:
            # A row that an outer join pads counts once.
            one = Constant(1, part.column.type)
            combined = replace(combined, argument=Coalesce((part.column, one), one.type))
        early.append(part)
        late.append(combined)
    grouped = expand(Aggregate(side, keys, tuple(early)))
    inputs = tuple(grouped if child is side else child for child in join.inputs)
    final = Aggregate(join.with_inputs(inputs), node.keys, tuple(late))
    return computed(final, repairs)
