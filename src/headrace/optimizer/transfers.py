"""The forms that a plan can have on a cluster, and the transfers that turn one into another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace.functions import is_volatile
from headrace.optimizer import costs
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.orders import Order, add_sort
from headrace.optimizer.streams import Parallel, costed
from headrace.plan.distributed import ClusterShape, Transfer
from headrace.plan.expressions import Column, Expr
from headrace.plan.physical import (
    Bitmap,
    Compute,
    Concatenation,
    ConstantScan,
    Filter,
    Join,
    Operator,
    Routing,
    Scan,
    Sort,
    Streams,
)

_USUAL_PORTIONS = 2  # Of a stage, on each node.


@dataclass(frozen=True)
class Forms:
    """Plans that give the same rows: all in one portion, or `spread` over the portions.

    There is a spread plan for each useful partitioning, the cheapest first. Two partitions that
    pair equal columns in the same order also put those in portions of the same number.
    """

    whole: Operator
    spread: tuple[Parallel, ...] = ()


def cheapest(plans: Iterable[Operator]) -> Operator:
    return min(plans, key=lambda plan: plan.cost)


def best_of_each(plans: Iterable[Parallel]) -> tuple[Parallel, ...]:
    best: dict[object, Parallel] = {}
    for each in sorted(plans, key=lambda each: each.plan.cost):
        best.setdefault(each.partitions, each)
    return tuple(best.values())


def in_stage(root: Operator) -> Iterator[Operator]:
    """The operators of the root's stage, and the transfers that feed it."""
    pending = [root]
    while pending:
        operator = pending.pop()
        yield operator
        if not isinstance(operator, Transfer):
            pending += operator.inputs


def needs_own_stage(build: Operator, probe: Operator) -> bool:
    """Whether a stage that must end before the join's starts probes a bitmap that this makes."""
    names = set()
    while isinstance(build, Sort | Bitmap):
        names |= {build.name} if isinstance(build, Bitmap) else set()
        build = build.input
    earlier = (each for top in in_stage(probe) if isinstance(top, Transfer) for each in top.walk())
    return bool(names) and any(
        test.bitmap in names for scan in earlier if isinstance(scan, Scan) for test in scan.probes
    )


def _gives_the_same_again(operator: Operator) -> bool:
    exprs: Iterable[Expr]
    match operator:
        case Scan() | Filter():
            exprs = [operator.predicate]
        case Compute():
            exprs = (expr for _, expr in operator.definitions)
        case Join():
            exprs = [operator.residual]
        case ConstantScan():
            exprs = (value for row in operator.values for value in row)
        case Bitmap() | Concatenation() | Sort(limit=None):
            exprs = ()
        case _:
            return False
    return not any(map(is_volatile, exprs))


class TransferBuilder:
    def __init__(self, estimator: Estimator, cluster: ClusterShape) -> None:
        self._estimator = estimator
        self._cluster = cluster

    def _in_one(self, operator: Operator, *inputs: Operator) -> Operator:
        return costed(operator.with_inputs(inputs), self._estimator, self._cluster.dop)

    def _in_all(self, operator: Operator, *inputs: Operator) -> Operator:
        tasks = self._cluster.nodes * self._cluster.dop
        return costed(operator.with_inputs(inputs), self._estimator, tasks)

    @staticmethod
    def _dearer(plan: Operator, nanoseconds: float) -> Operator:
        return replace(plan, cost=plan.cost + nanoseconds / costs.NANOSECONDS_PER_UNIT)

    def _transfer(self, source: Operator | Parallel, **details: Any) -> Operator:
        """From one portion, or from all. `details` are the transfer's own fields."""
        is_from_one = isinstance(source, Operator)
        plan = source if isinstance(source, Operator) else source.plan
        streams = Streams.DISTRIBUTE if is_from_one else Streams.REPARTITION
        transfer = Transfer(
            input=plan,
            streams=streams if details.get("routing") else Streams.GATHER,
            columns=plan.columns,
            rows=plan.rows,
            cost=plan.cost,
            **details,
        )
        return self._dearer(transfer, costs.transferring(transfer, self._cluster, is_from_one))

    def _gathered(self, source: Parallel, order: Order) -> Operator:
        gather = self._transfer(source, order=order)
        return self._dearer(gather, bool(order) * costs.merging_runs(gather.rows, self._cluster))

    def _routed(
        self, source: Forms, order: Order, routing: Routing | None, **details: Any
    ) -> Operator:
        """Gathered, if there is no routing. Rows are put in `order` where they arrive."""
        origins: list[Operator | Parallel] = [*source.spread[:1], source.whole]
        moved = cheapest(self._transfer(each, routing=routing, **details) for each in origins)
        return self._in_all(add_sort(moved, order), moved) if order else moved

    def _hashed(self, source: Forms, order: Order, keys: Sequence[Column]) -> Parallel:
        plan = self._routed(source, order, Routing.HASH, keys=tuple(keys))
        return Parallel(plan, (tuple(keys),))

    def _spread(self, source: Forms, order: Order) -> tuple[Parallel, ...]:
        return source.spread or (Parallel(self._routed(source, order, Routing.ROUND_ROBIN)),)

    def _repeated(self, plan: Operator) -> Operator | None:
        """A plan that every portion can run for itself, instead of being sent its rows."""
        if not all(map(_gives_the_same_again, in_stage(plan))):
            return None
        return replace(plan, cost=plan.cost * _USUAL_PORTIONS)

    def _building_in_each(self, join: Join) -> float:
        """What it costs that each portion builds all of a join's table, and not just its share."""
        row = costs.build_row(costs.row_bytes(join.build.columns), is_output=False)
        times = _USUAL_PORTIONS - 1 / self._cluster.nodes
        return join.build.rows * row * times / self._cluster.dop
