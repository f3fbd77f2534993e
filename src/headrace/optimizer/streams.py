"""The serial and parallel forms of a plan, and the exchanges that turn one into another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace.optimizer import costs
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.orders import Order
from headrace.plan.expressions import Column, Constant
from headrace.plan.physical import (
    Compute,
    Exchange,
    Filter,
    IndexJoin,
    Join,
    Operator,
    Routing,
    Scan,
    Streams,
    Top,
)


@dataclass(frozen=True)
class Parallel:
    """A plan that ends in a parallel branch.

    Rows that agree in any one of `partitions` are in the same task.
    """

    plan: Operator
    partitions: tuple[tuple[Column, ...], ...] = ()

    def keeps_together(self, keys: Sequence[Column]) -> bool:
        return any(set(keys).issuperset(partition) for partition in self.partitions)


@dataclass(frozen=True)
class Options:
    """The cheapest plan of each form. The rows of every task of both are in `order`."""

    serial: Operator
    parallel: Parallel | None
    order: Order

    @property
    def is_gathered(self) -> bool:
        """Whether even the serial plan is the parallel one, under a Gather."""
        return self.parallel is not None and self.serial.inputs == (self.parallel.plan,)


def with_costs(operator: Operator, estimator: Estimator, tasks: float = 1) -> Operator:
    """A plan without exchanges, with the cost of each operator."""
    inputs = tuple(with_costs(child, estimator, tasks) for child in operator.inputs)
    return costed(operator.with_inputs(inputs), estimator, tasks)


def costed(operator: Operator, estimator: Estimator, tasks: float) -> Operator:
    if type(operator) is Join:
        operator = replace(operator, in_shares=costs.wants_shares(operator))
    own = estimator.own_cost(operator) / tasks + costs.starting(operator)
    below = sum(child.cost for child in operator.inputs)
    if isinstance(operator, Top) and _streams_rows(operator.input):
        below *= _share_read(operator)
    return replace(operator, cost=own / costs.NANOSECONDS_PER_UNIT + below)


def _streams_rows(operator: Operator) -> bool:
    """Whether a serial plan emits its first rows before it has read the rest."""
    while isinstance(operator, Filter | Compute | IndexJoin):
        operator = operator.inputs[0]
    return isinstance(operator, Scan)


def _share_read(top: Top) -> float:
    is_known = isinstance(top.count, Constant) and top.offset is None
    return min(1.0, top.rows / top.input.rows) if is_known else 1.0


class StreamBuilder:
    """If it `prefers_parallel`, all that can run in parallel does."""

    def __init__(self, estimator: Estimator, dop: int, prefers_parallel: bool) -> None:
        self._estimator = estimator
        self._dop = dop
        self._prefers_parallel = prefers_parallel

    def _choose(self, serial: Operator, parallel: Operator) -> Operator:
        return parallel if self._prefers_parallel or parallel.cost < serial.cost else serial

    def _serial(self, operator: Operator, *inputs: Operator) -> Operator:
        return costed(operator.with_inputs(inputs), self._estimator, 1)

    def _parallel(self, operator: Operator, *inputs: Operator) -> Operator:
        return costed(operator.with_inputs(inputs), self._estimator, self._dop)

    def _exchange(self, source: Operator, streams: Streams, **details: Any) -> Operator:
        """`details` are the exchange's own fields."""
        exchange = Exchange(
            input=source, streams=streams, columns=source.columns, rows=source.rows, **details
        )
        return costed(exchange, self._estimator, self._dop if streams is Streams.REPARTITION else 1)

    def _routed(self, source: Options, routing: Routing, **details: Any) -> Operator:
        """The input in a parallel branch, routed by an exchange that keeps its order."""
        details |= {"routing": routing, "order": source.order}
        distributed = self._exchange(source.serial, Streams.DISTRIBUTE, **details)
        if source.parallel is None:
            return distributed
        repartitioned = self._exchange(source.parallel.plan, Streams.REPARTITION, **details)
        return self._choose(distributed, repartitioned)

    def _spread(self, source: Options) -> Parallel:
        """The input in a parallel branch, distributed in any way."""
        return source.parallel or Parallel(self._routed(source, Routing.ROUND_ROBIN))

    def _grouped(self, source: Options, keys: tuple[Column, ...]) -> Parallel:
        """The input in a parallel branch, with equal keys in the same task."""
        if source.parallel is not None and source.parallel.keeps_together(keys):
            return source.parallel
        return Parallel(self._routed(source, Routing.HASH, keys=keys), (keys,))
