"""Spreads a serial plan over the nodes of a cluster, by placing transfers.

From the leaves up, each operator gets its cheapest plan that gives all its rows in one portion, and
its cheapest ones that give a share of them in every portion. Costs are elapsed time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from headrace import interruption
from headrace.functions import split_aggregation
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.orders import Order, needed_orders
from headrace.optimizer.properties import hash_alike
from headrace.optimizer.streams import Parallel
from headrace.optimizer.transfers import (
    Forms,
    TransferBuilder,
    best_of_each,
    cheapest,
    in_stage,
    needs_own_stage,
)
from headrace.plan.common import Hints, UseHint
from headrace.plan.distributed import ClusterShape, Transfer
from headrace.plan.expressions import Column, conjunction
from headrace.plan.physical import (
    Aggregate,
    Bitmap,
    Compute,
    Concatenation,
    Filter,
    Generate,
    IndexJoin,
    Join,
    JoinKey,
    JoinOutput,
    Operator,
    Phase,
    Routing,
    Scan,
    SequenceProject,
    Sort,
    Top,
    Window,
)

_MINOR_SCAN_SHARE = 1 / 8  # Of the largest scan's rows. Any scan with more is dealt out.
_FEW_ROWS = 100_000  # So many may be gathered, and by the driver too, for work that gives fewer.
_USEFUL_REDUCTION = 0.5  # Of a partial aggregate.
_KEPT_PLANS = 3


def rows_read(plan: Operator) -> float:
    """By its largest scan."""
    return max((each.rows_read for each in plan.walk() if isinstance(each, Scan)), default=0.0)


class TransferPlacer(TransferBuilder):
    def __init__(self, estimator: Estimator, cluster: ClusterShape, hints: Hints) -> None:
        super().__init__(estimator, cluster)
        self._hints = hints.use_hints
        self._known: dict[tuple[Operator, Order], Forms] = {}
        self._dealt_rows = 0.0

    def place(self, root: Operator, order: Order) -> Operator:
        self._dealt_rows = rows_read(root) * _MINOR_SCAN_SHARE
        plan = self._forms(root, order).whole
        taken_in = (
            each.rows_read if isinstance(each, Scan) else each.rows
            for each in in_stage(plan)
            if isinstance(each, Scan | Transfer)
        )
        if max(taken_in, default=0.0) > max(_FEW_ROWS, 2 * plan.rows):
            return self._transfer(plan, order=order)
        return plan

    def _forms(self, operator: Operator, order: Order = ()) -> Forms:
        if (operator, order) not in self._known:
            interruption.check()
            self._known[operator, order] = self._find_forms(operator, order)
        return self._known[operator, order]

    def _find_forms(self, operator: Operator, order: Order) -> Forms:
        spread: tuple[Parallel, ...] = ()
        if not operator.reads_last_round:
            spread = best_of_each(self._spread_plans(operator, order))[:_KEPT_PLANS]
        wholes = list(self._whole_plans(operator, order, is_spread=bool(spread)))
        wholes += [self._gathered(each, order) for each in spread[:1]]
        return Forms(cheapest(wholes), spread)

    def _inputs(self, operator: Operator, order: Order) -> list[Forms]:
        return list(map(self._forms, operator.inputs, _input_orders(operator, order)))

    def _whole_plans(self, operator: Operator, order: Order, is_spread: bool) -> Iterator[Operator]:
        """Those in which the operator itself runs in one portion."""
        if isinstance(operator, Scan) and operator.rows_read >= self._dealt_rows:
            return
        if isinstance(operator, IndexJoin):
            outer = self._forms(operator.outer, order).whole
            yield self._in_one(operator, outer, self._in_one(operator.inner))
            return
        inputs = self._inputs(operator, order)
        wholes = [each.whole for each in inputs]
        match operator:
            case Join():
                if is_spread and self._is_routing_forced:
                    return
                if needs_own_stage(*wholes):
                    build = self._forms(_unsorted(operator.build))
                    wholes[0] = self._routed(build, needed_orders(operator, ())[0], None)
            case Aggregate() if operator.can_be_split and inputs[0].spread:
                partial, combining = self._halves(operator, inputs[0].spread[0])
                yield self._in_one(combining, self._gathered(partial, operator.order))
            case Top(offset=None) if inputs[0].spread and not isinstance(operator.input, Sort):
                rows = min(operator.rows * self._cluster.nodes, operator.input.rows)
                each = replace(operator, columns=operator.input.columns, rows=rows)
                limited = Parallel(self._in_all(each, inputs[0].spread[0].plan))
                yield self._in_one(operator, self._gathered(limited, operator.order))
                return
            case Sort(limit=None) if inputs[0].spread:
                yield from self._sorted_in_ranges(operator, inputs[0])
        # Many rows on one node could save a stage, but at the risk of an estimate that is low.
        if not (is_spread and any(each.spread and each.whole.rows > _FEW_ROWS for each in inputs)):
            yield self._in_one(operator, *wholes)

    def _sorted_in_ranges(self, sort: Sort, source: Forms) -> Iterator[Operator]:
        """The portions' rows then follow one another, and need no merging."""
        if splits := self._estimator.splits(sort.order):
            ranges = self._routed(source, (), Routing.RANGE, range_keys=sort.order, splits=splits)
            yield self._transfer(Parallel(self._in_all(sort, ranges)), order=sort.order)

    def _spread_plans(self, operator: Operator, order: Order) -> Iterator[Parallel]:
        match operator:
            case Scan():
                yield Parallel(self._in_all(_dealt(operator)))
            case Filter() | Compute() | Bitmap() | Generate() | Sort(limit=None):
                yield from self._above(operator, self._inputs(operator, order)[0].spread)
            case Sort():
                rows = min(operator.rows * self._cluster.nodes, operator.input.rows)
                sources = self._forms(operator.input).spread
                yield from self._above(replace(operator, rows=rows), sources)
            case IndexJoin():
                inner = self._in_one(operator.inner)
                for outer in self._spread(self._forms(operator.outer, order), order):
                    yield Parallel(self._in_all(operator, outer.plan, inner), outer.partitions)
            case Concatenation():
                inputs = self._inputs(operator, order)
                if any(each.spread for each in inputs):
                    branches = (self._spread(each, ())[0].plan for each in inputs)
                    yield Parallel(self._in_all(operator, *branches))
            case Join():
                yield from self._joins(operator, order)
            case Aggregate(keys=keys) if keys:
                yield from self._aggregates(operator)
            case SequenceProject(partition=keys) | Window(partition=keys) if keys:
                (sorting,) = _input_orders(operator, order)
                yield from self._above(operator, self._grouped(operator.input, sorting, keys))

    def _above(self, operator: Operator, sources: Sequence[Parallel]) -> Iterator[Parallel]:
        return (Parallel(self._in_all(operator, each.plan), each.partitions) for each in sources)

    def _grouped(self, source: Operator, order: Order, keys: Sequence[Column]) -> list[Parallel]:
        """With equal keys in the same portion."""
        together = [each for each in self._forms(source, order).spread if each.keeps_together(keys)]
        return together or [self._hashed(self._forms(_unsorted(source)), order, keys)]

    # Aggregates.

    def _aggregates(self, aggregate: Aggregate) -> Iterator[Parallel]:
        keys, order = aggregate.keys, aggregate.input_order
        sources = self._forms(aggregate.input, order).spread
        if not sources:
            return
        reduces = aggregate.rows <= aggregate.input.rows * _USEFUL_REDUCTION
        splits = aggregate.can_be_split and reduces and not sources[0].keeps_together(keys)
        if splits:
            partial, combining = self._halves(aggregate, sources[0])
            shares = self._hashed(Forms(self._gathered(partial, ()), (partial,)), order, keys)
            yield from self._above(combining, [shares])
        if not splits or any(each.keeps_together(keys) for each in sources):
            yield from self._above(aggregate, self._grouped(aggregate.input, order, keys))

    def _halves(self, aggregate: Aggregate, source: Parallel) -> tuple[Parallel, Aggregate]:
        """An aggregate of each portion's rows, and one that combines their results."""
        halves = list(map(split_aggregation, aggregate.aggregations))
        early, late = (tuple(pair[side] for pair in halves) for side in range(2))
        groups = aggregate.rows * self._cluster.nodes
        partial = replace(
            aggregate,
            phase=Phase.PARTIAL,
            aggregations=early,
            columns=(*aggregate.keys, *(each.column for each in early)),
            rows=min(groups, source.plan.rows) if aggregate.keys else groups,
        )
        return Parallel(self._in_all(partial, source.plan)), replace(aggregate, aggregations=late)

    # Joins.

    @property
    def _is_routing_forced(self) -> bool:
        return bool({UseHint.FORCE_BROADCAST, UseHint.FORCE_HASH_PARTITIONING} & self._hints)

    def _joins(self, join: Join, order: Order) -> list[Parallel]:
        if not any(each.spread for each in self._inputs(join, order)):
            return []
        partitioned, shared = list(self._partitioned(join)), list(self._shared(join))
        if partitioned and UseHint.FORCE_HASH_PARTITIONING in self._hints:
            return partitioned
        if shared and UseHint.FORCE_BROADCAST in self._hints:
            return shared
        return partitioned + shared

    def _everywhere(self, side: Operator, order: Order) -> list[Operator]:
        """All of an input in every portion."""
        broadcast = self._routed(self._forms(_unsorted(side)), order, Routing.BROADCAST)
        if UseHint.FORCE_BROADCAST in self._hints:
            return [broadcast]
        return [broadcast, *filter(None, [self._repeated(self._forms(side, order).whole)])]

    def _shared(self, join: Join) -> Iterator[Parallel]:
        """One input is in every portion, so it cannot be one whose rows come out on their own."""
        build_order, probe_order = needed_orders(join, ())
        if not join.build_output.is_independent:
            builds = self._everywhere(join.build, build_order)
            for probe in self._spread(self._forms(join.probe, probe_order), probe_order):
                build = cheapest(each for each in builds if not needs_own_stage(each, probe.plan))
                plan = self._in_all(join, build, probe.plan)
                yield Parallel(self._dearer(plan, self._building_in_each(join)), probe.partitions)
        if not join.probe_output.is_independent:
            for whole in self._everywhere(join.probe, probe_order):
                for share in self._forms(join.build, build_order).spread:
                    if not needs_own_stage(share.plan, whole):
                        yield Parallel(self._in_all(join, share.plan, whole), share.partitions)

    def _partitioned(self, join: Join) -> Iterator[Parallel]:
        """By all the keys, or by those that an input is partitioned by already."""
        keys = tuple(key for key in join.keys if hash_alike(key.build, key.probe))
        if not keys:
            return
        build_order, probe_order = orders = needed_orders(join, ())
        builds, probes = (forms.spread for forms in map(self._forms, join.inputs, orders))
        choices = [keys, *_keys_of(builds, {key.build: key for key in keys})]
        choices += _keys_of(probes, {key.probe: key for key in keys})
        for chosen in dict.fromkeys(choices):
            build_keys, probe_keys = tuple(k.build for k in chosen), tuple(k.probe for k in chosen)
            probe = self._partitioned_by(join.probe, probe_order, probe_keys)[0]
            build = next(
                each
                for each in self._partitioned_by(join.build, build_order, build_keys)
                if not needs_own_stage(each.plan, probe.plan)
            )
            # The rows that an outer join pads have NULL keys in every portion.
            sides = (build, join.probe_output), (probe, join.build_output)
            kept = (side for side, other in sides if other is not JoinOutput.OUTER)
            partitions = tuple(dict.fromkeys(each for side in kept for each in side.partitions))
            yield Parallel(self._in_all(join, build.plan, probe.plan), partitions)

    def _partitioned_by(
        self, side: Operator, order: Order, keys: tuple[Column, ...]
    ) -> list[Parallel]:
        """The cheapest first."""
        plans = [each for each in self._forms(side, order).spread if keys in each.partitions]
        plans.append(self._hashed(self._forms(_unsorted(side)), order, keys))
        return sorted(plans, key=lambda each: each.plan.cost)


def _keys_of(
    plans: Sequence[Parallel], keys: dict[Column, JoinKey]
) -> Iterator[tuple[JoinKey, ...]]:
    for plan in plans:
        for partition in plan.partitions:
            if keys.keys() >= set(partition):
                yield tuple(keys[column] for column in partition)


def _input_orders(operator: Operator, order: Order) -> list[Order]:
    if isinstance(operator, SequenceProject | Window) and isinstance(operator.input, Sort):
        return [operator.input.order]
    return needed_orders(operator, order)


def _unsorted(plan: Operator) -> Operator:
    return plan.input if isinstance(plan, Sort) and plan.limit is None else plan


def _dealt(scan: Scan) -> Scan:
    """A seek would have to load every segment that it is dealt. A predicate can skip them."""
    predicate = conjunction([*scan.seek_terms, scan.predicate])
    return replace(scan, seek=None, predicate=predicate, is_dealt=True)
