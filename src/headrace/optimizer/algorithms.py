"""Chooses the algorithm of a join whose inputs are planned, and that of an aggregate."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import fields, replace
from typing import Any

from headrace import interruption
from headrace.errors import ProgrammingError
from headrace.optimizer.access import inner_seeks
from headrace.optimizer.bitmaps import place_bitmaps
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.orders import Order, add_sort, free_orders, in_order, sorted_by
from headrace.plan.common import GroupAlgorithm, Hints, JoinAlgorithm, SortKey, UseHint
from headrace.plan.expressions import Column, Compare, Comparison, Expr, conjunction, conjuncts
from headrace.plan.physical import Aggregate, IndexJoin, Join, JoinKey, MergeJoin, Operator, Scan


class Algorithms:
    def __init__(self, estimator: Estimator, hints: Hints) -> None:
        self.estimator = estimator
        self.hints = hints
        self.uses_bitmaps = UseHint.DISABLE_BITMAP_FILTERS not in hints.use_hints

    def cheapest(self, plans: list[Operator]) -> Operator:
        return plans[0] if len(plans) == 1 else min(plans, key=self._total_cost)

    def _total_cost(self, plan: Operator) -> float:
        if self.uses_bitmaps:
            plan = place_bitmaps(plan, self.estimator)
        return sum(map(self.estimator.own_cost, plan.walk()))

    def allowed_joins(self, hinted: JoinAlgorithm | None = None) -> Set[JoinAlgorithm]:
        allowed = self.hints.join_algorithms or frozenset(JoinAlgorithm)
        return allowed if hinted is None else allowed & {hinted}

    def join(self, join: Join, hinted: JoinAlgorithm | None) -> Operator:
        """`join` is the hash join, or nested loops if it has no keys."""
        interruption.check()
        allowed = self.allowed_joins(hinted)
        can_hash = bool(join.keys) and JoinAlgorithm.HASH in allowed
        plans: list[Operator] = [join] if can_hash else []
        if join.keys and JoinAlgorithm.MERGE in allowed:
            plans += _merge_joins(join, may_sort=not can_hash)
        if JoinAlgorithm.LOOP in allowed:
            plans += self._index_joins(join)
            if not can_hash:
                plans.append(replace(join, keys=(), residual=conjunction(_terms(join))))
        if not plans:
            raise ProgrammingError(
                "Query processor could not produce a query plan because of the hints defined in "
                "this query. Resubmit the query without specifying any hints and without using "
                "SET FORCEPLAN.",
                8622,
            )
        return self.cheapest(plans)

    def _index_joins(self, join: Join) -> Iterator[Operator]:
        ways = [(join.build, join.build_output, join.probe, join.probe_output)]
        if not self.hints.force_order or join.probe_output.is_independent:
            ways.append((join.probe, join.probe_output, join.build, join.build_output))
        for outer, output, scan, inner_output in ways:
            if not isinstance(scan, Scan) or inner_output.is_independent:
                continue
            for inner, rest in inner_seeks(scan, _terms(join), set(outer.columns), self.estimator):
                yield IndexJoin(
                    outer=outer,
                    inner=inner,
                    residual=conjunction(rest),
                    output=output,
                    mark=join.mark,
                    columns=join.columns,
                    rows=join.rows,
                )

    def aggregate(self, aggregate: Aggregate) -> Operator:
        """`aggregate` is the hash aggregate. Sorted input is always cheaper to stream."""
        allowed, keys = self.hints.group_algorithms or frozenset(GroupAlgorithm), aggregate.keys
        if not aggregate.can_be_split:
            stream = replace(aggregate, order=tuple(map(SortKey, keys)))
            return replace(stream, input=sorted_by(stream.input, stream.input_order))
        if not keys or GroupAlgorithm.ORDER not in allowed:
            return aggregate
        for order, source in free_orders(aggregate.input):
            if {key.column for key in order[: len(keys)]} == set(keys):
                return replace(aggregate, input=source, order=order[: len(keys)])
        if GroupAlgorithm.HASH in allowed:
            return aggregate
        order = tuple(map(SortKey, keys))
        return replace(aggregate, input=add_sort(aggregate.input, order), order=order)


def _terms(join: Join) -> list[Expr]:
    ops = {False: Comparison.EQ, True: Comparison.IS}
    equalities = (Compare(ops[key.null_safe], key.build, key.probe) for key in join.keys)
    return [*equalities, *conjuncts(join.residual)]


def _parts(join: Join) -> dict[str, Any]:
    return {field.name: getattr(join, field.name) for field in fields(Join)}


def as_hash_join(join: Join) -> Join:
    return Join(**_parts(join))


def _merge_joins(join: Join, may_sort: bool) -> Iterator[Operator]:
    """One for each order that an input has anyway, and if it `may_sort`, one for any order."""
    orders = {order: None for side in join.inputs for order, _ in free_orders(side)}
    for order in [*orders, *([()] if may_sort else [])]:
        merge = _merge_join(join, order)
        arrange = sorted_by if may_sort else in_order
        build, probe = (
            arrange(join.build, merge.build_order),
            arrange(join.probe, merge.probe_order),
        )
        if build is not None and probe is not None:
            yield merge.with_inputs((build, probe))


def _merge_join(join: Join, order: Order) -> MergeJoin:
    """With its keys arranged as far as possible in `order`, which is of either input."""
    places: dict[Column, tuple[int, bool]] = {
        key.column: (place, key.descending) for place, key in enumerate(order)
    }

    def place_of(key: JoinKey) -> tuple[int, bool]:
        return places.get(key.build) or places.get(key.probe) or (len(order), False)

    keys = tuple(sorted(join.keys, key=place_of))
    descending = tuple(place_of(key)[1] for key in keys)
    return MergeJoin(**_parts(replace(join, keys=keys)), descending=descending)
