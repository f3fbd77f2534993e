"""Makes a serial plan parallel where that is cheaper, by placing exchanges.

From the leaves up, each operator gets its cheapest plan that ends in a serial branch and its
cheapest that ends in a parallel one. Each operator says here what distribution it needs of its
inputs, and what it gives. An order that an operator relies on is kept by every exchange below it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from headrace import interruption
from headrace.functions import split_aggregation
from headrace.optimizer import collocation
from headrace.optimizer.algorithms import as_hash_join
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.orders import Order, needed_orders
from headrace.optimizer.properties import hash_alike
from headrace.optimizer.streams import Options, Parallel, StreamBuilder, with_costs
from headrace.plan.common import Hints, UseHint
from headrace.plan.distributed import Receive
from headrace.plan.expressions import Column, Constant
from headrace.plan.physical import (
    Aggregate,
    Bitmap,
    Compute,
    Concatenation,
    ConstantScan,
    Filter,
    Generate,
    IndexJoin,
    Insert,
    Join,
    JoinOutput,
    MergeJoin,
    Operator,
    PartitionLoop,
    Phase,
    Routing,
    Scan,
    SequenceProject,
    Sort,
    Streams,
    Window,
)
from headrace.types.sqltype import INT

# So few rows may well all lie in one of the page supplier's ranges.
_FEW_OUTER_ROWS = 10_000
_HEAVY_LOOP_ROWS = 1_000  # Stored rows that make each outer row worth dealing out.
_BUSY_SHARE = 0.75  # Of the tasks, that a collocated join must keep working.


class ExchangePlacer(StreamBuilder):
    def __init__(self, estimator: Estimator, dop: int, hints: Hints) -> None:
        super().__init__(estimator, dop, UseHint.ENABLE_PARALLEL_PLAN_PREFERENCE in hints.use_hints)
        self._hints = hints.use_hints
        self._may_hash_any_join = not (hints.join_algorithms or hints.force_order)
        self._known: dict[tuple[Operator, Order], Options] = {}
        self.only_dop: int | None = None

    def place(self, root: Operator, order: Order) -> Operator:
        return self._options(root, order).serial

    def place_in_any_branch(self, root: Operator, order: Order) -> tuple[Operator, bool]:
        """Also whether it ends in a parallel one. Rows in an order must end in one stream."""
        options = self._options(root, order)
        if order or options.parallel is None:
            return options.serial, False
        chosen = self._choose(options.serial, options.parallel.plan)
        return chosen, chosen is options.parallel.plan

    def _options(self, operator: Operator, order: Order = ()) -> Options:
        if (operator, order) not in self._known:
            interruption.check()
            self._known[operator, order] = self._find_options(operator, order)
        return self._known[operator, order]

    def _find_options(self, operator: Operator, order: Order) -> Options:
        if isinstance(operator, SequenceProject | Window) and not operator.reads_last_round:
            return self._windowed(operator)
        inputs = list(map(self._options, operator.inputs, needed_orders(operator, order)))
        serial = self._above(operator, inputs)
        if operator.reads_last_round:
            return Options(serial, None, order)
        streams = inputs[0].parallel if inputs else None
        if isinstance(operator, Aggregate) and operator.can_be_split and streams:
            two_phases = self._in_two_phases(operator, streams, Streams.GATHER)
            serial = two_phases if inputs[0].is_gathered else self._choose(serial, two_phases)
        plans = list(self._parallel_plans(operator, inputs, order))
        parallel = min(plans, key=lambda each: each.plan.cost, default=None)
        return self._either(serial, parallel, order, self._stays_parallel(operator, inputs))

    def _above(self, operator: Operator, inputs: list[Options]) -> Operator:
        """The operator in a serial branch."""
        serials = [options.serial for options in inputs]
        if isinstance(operator, IndexJoin):
            serials[1] = self._serial(operator.inner)
        return self._serial(operator, *serials)

    def _stays_parallel(self, operator: Operator, inputs: list[Options]) -> bool:
        """Above a Gather it could save an exchange, at the risk of running many rows serially."""
        match operator:
            case Join():
                forced = {UseHint.FORCE_BROADCAST, UseHint.FORCE_HASH_PARTITIONING}
                return (
                    inputs[1].is_gathered
                    or bool(forced & self._hints)
                    or self._must_collocate(operator)
                )
            case IndexJoin() | Sort():
                return inputs[0].is_gathered
        return False

    def _either(
        self, serial: Operator, parallel: Parallel | None, order: Order, is_forced: bool
    ) -> Options:
        if parallel is None:
            return Options(serial, None, order)
        gathered = self._exchange(parallel.plan, Streams.GATHER, order=order)
        return Options(gathered if is_forced else self._choose(serial, gathered), parallel, order)

    def _parallel_plans(
        self, operator: Operator, inputs: list[Options], order: Order
    ) -> Iterator[Parallel]:
        streams = inputs[0].parallel if inputs else None
        match operator:
            case Receive(ordered=True):
                pass
            case Scan():
                yield Parallel(self._parallel(operator))
            case Insert(target=target) if target.order:
                keys = target.full_order
                if splits := self._estimator.splits(keys):
                    ranges = self._sorted_shares(
                        operator.input, keys, Routing.RANGE, range_keys=keys, splits=splits
                    )
                    yield Parallel(self._parallel(operator, ranges))
            case Filter() | Compute() | Bitmap() | Generate() | Insert() if streams:
                yield Parallel(self._parallel(operator, streams.plan), streams.partitions)
            case Sort() if streams:
                yield Parallel(self._sorted(operator, streams.plan), streams.partitions)
            case Concatenation() if any(options.parallel for options in inputs):
                branches = (self._spread(options).plan for options in inputs)
                yield Parallel(self._parallel(operator, *branches))
            case Join():
                yield from self._joins(operator, order)
            case IndexJoin():
                outer = self._outer_rows(inputs[0])
                plan = self._parallel(operator, outer.plan, self._serial(operator.inner))
                yield Parallel(plan, outer.partitions)
            case Aggregate(keys=keys) if keys and streams:
                if streams.keeps_together(keys):
                    yield Parallel(self._parallel(operator, streams.plan), streams.partitions)
                elif not operator.can_be_split:
                    order = operator.input_order
                    shares = self._sorted_shares(operator.input, order, Routing.HASH, keys=keys)
                    yield Parallel(self._parallel(operator, shares), (keys,))
                else:
                    plan = self._in_two_phases(operator, streams, Streams.REPARTITION)
                    yield Parallel(plan, (keys,))

    def _in_two_phases(self, aggregate: Aggregate, source: Parallel, streams: Streams) -> Operator:
        """Aggregate in each task, and combine the results after a Gather or a Repartition."""
        early = late = aggregate.aggregations
        if aggregate.order and aggregate.aggregations:
            early, late = zip(*map(split_aggregation, aggregate.aggregations), strict=True)
        groups = aggregate.rows * self._dop
        partial = replace(
            aggregate,
            phase=Phase.PARTIAL,
            aggregations=early,
            columns=(*aggregate.keys, *(each.column for each in early)),
            rows=min(groups, source.plan.rows) if aggregate.keys else groups,
        )
        below = self._parallel(partial, source.plan)
        combining = replace(aggregate, phase=Phase.GLOBAL, aggregations=late)
        if streams is Streams.GATHER:
            return self._serial(combining, self._exchange(below, streams, order=aggregate.order))
        exchange = self._exchange(
            below, streams, routing=Routing.HASH, keys=aggregate.keys, order=aggregate.order
        )
        return self._parallel(combining, exchange)

    def _sorted(self, sort: Sort, source: Operator) -> Operator:
        rows = sort.rows if sort.limit is None else min(source.rows, sort.rows * self._dop)
        return self._parallel(replace(sort, rows=rows), source)

    def _sorted_shares(
        self, plan: Operator, order: Order, routing: Routing, **details: Any
    ) -> Operator:
        """Each task's share of an input, in order: sorted after the exchange, or merged by it."""
        if isinstance(plan, Sort | Bitmap):
            (below,) = needed_orders(plan, order)
            return self._parallel(plan, self._sorted_shares(plan.input, below, routing, **details))
        return self._routed(self._options(plan, order), routing, **details)

    def _windowed(self, sequence: SequenceProject | Window) -> Options:
        """Whole partitions are sorted and worked through by one task each."""
        sort = sequence.input
        if not (sequence.partition and isinstance(sort, Sort)):
            source = self._options(sort, sort.order if isinstance(sort, Sort) else ())
            return Options(self._serial(sequence, source.serial), None, ())
        source = self._options(sort.input)
        serial = self._serial(sequence, self._serial(sort, source.serial))
        streams = self._grouped(source, sequence.partition)
        plan = self._parallel(sequence, self._sorted(sort, streams.plan))
        return self._either(serial, Parallel(plan, streams.partitions), (), is_forced=False)

    # Joins.

    def _outer_rows(self, outer: Options) -> Parallel:
        """The outer side of nested loops, dealt out again if one task might find all its rows."""
        is_few = outer.serial.rows < _FEW_OUTER_ROWS
        if is_few and UseHint.DISABLE_FEW_OUTER_ROWS not in self._hints:
            return Parallel(self._routed(outer, Routing.ROUND_ROBIN))
        return self._spread(outer)

    def _joins(self, join: Join, order: Order) -> Iterator[Parallel]:
        if not order and (collocated := self._collocated(join)):
            yield collocated
            if self._must_collocate(join):
                return
        forms = [join]
        if isinstance(join, MergeJoin) and self._may_hash_any_join and not order:
            forms.append(as_hash_join(join))
        for form in forms:
            partitioned, broadcast = self._partitioned(form), self._broadcast(form)
            if partitioned and not (broadcast and UseHint.FORCE_BROADCAST in self._hints):
                yield partitioned
            if broadcast and not (partitioned and UseHint.FORCE_HASH_PARTITIONING in self._hints):
                yield broadcast

    def _partitioned(self, join: Join) -> Parallel | None:
        is_merge = isinstance(join, MergeJoin)
        # A hash join routes by its own hash, which brings numbers to one scale.
        keys = [key for key in join.keys if not is_merge or hash_alike(key.build, key.probe)]
        if not keys:
            return None
        columns = tuple(key.build for key in keys), tuple(key.probe for key in keys)
        inputs = [
            self._sorted_shares(side, order, Routing.HASH, keys=own)
            if is_merge
            else self._routed(self._options(side), Routing.HASH, keys=own)
            for side, order, own in zip(join.inputs, needed_orders(join, ()), columns, strict=True)
        ]
        # The rows that an outer join pads have NULL keys in every task.
        sides = zip(columns, (join.probe_output, join.build_output), strict=True)
        partitions = tuple(own for own, other in sides if other is not JoinOutput.OUTER)
        return Parallel(self._parallel(join, *inputs), partitions)

    def _broadcast(self, join: Join) -> Parallel | None:
        build, probe = map(self._options, join.inputs, needed_orders(join, ()))
        if isinstance(join, MergeJoin):
            if join.build_output.is_independent or UseHint.FORCE_BROADCAST not in self._hints:
                return None
            build = replace(build, parallel=None)
        is_heavy_loop = not join.keys and join.build.rows >= _HEAVY_LOOP_ROWS
        streams = self._outer_rows(probe) if is_heavy_loop else self._spread(probe)
        plan = self._parallel(join, self._routed(build, Routing.BROADCAST), streams.plan)
        return Parallel(plan, () if join.build_output.is_independent else streams.partitions)

    def _must_collocate(self, join: Join) -> bool:
        is_forced = UseHint.FORCE_COLLOCATED_JOIN in self._hints
        return is_forced and collocation.alignment(join) is not None

    def _collocated(self, join: Join) -> Parallel | None:
        if (aligned := collocation.alignment(join)) is None:
            return None
        tasks = collocation.busy_tasks(join, self._dop, self._estimator)
        if not self._must_collocate(join):
            is_forced = {UseHint.FORCE_BROADCAST, UseHint.FORCE_HASH_PARTITIONING} & self._hints
            if is_forced or collocation.own_bitmaps(join):
                return None
            self.only_dop = self._dop
            if tasks < _BUSY_SHARE * self._dop:
                return None
        number, count = Column("PtnId", INT), aligned.function.count
        numbers = ConstantScan(
            values=tuple((Constant(each, INT),) for each in range(1, count + 1)),
            columns=(number,),
            rows=count,
        )
        outer = self._exchange(self._serial(numbers), Streams.DISTRIBUTE, routing=Routing.DEMAND)
        inner = collocation.for_one_partition(join, number, count)
        inner = with_costs(inner, self._estimator, tasks / count)
        loop = PartitionLoop(
            outer=outer, inner=inner, partition=number, columns=join.columns, rows=join.rows
        )
        return Parallel(self._parallel(loop, outer, inner), tuple((c,) for c in aligned.columns))
