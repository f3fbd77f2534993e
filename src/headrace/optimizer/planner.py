"""Chooses a serial algorithm for each logical operator, and drops what nothing reads."""

from __future__ import annotations

from dataclasses import replace

from headrace import interruption
from headrace.optimizer.access import best_scan
from headrace.optimizer.algorithms import Algorithms
from headrace.optimizer.eager import eager_forms
from headrace.optimizer.join_graph import is_join_tree
from headrace.optimizer.joins import plan_joins
from headrace.optimizer.operators import add_compute, add_filter, only
from headrace.optimizer.orders import add_sort, sorted_by
from headrace.optimizer.simplify import simplify
from headrace.plan import logical, physical
from headrace.plan.common import SortKey
from headrace.plan.expressions import (
    TRUE,
    Call,
    Case,
    Column,
    Compare,
    Comparison,
    Constant,
    Expr,
    columns_of,
    conjuncts,
)
from headrace.plan.physical import Operator
from headrace.types.sqltype import BIGINT

_GENERATED_ROWS = 10.0
_ROUND_ROWS = 10.0
_ROUNDS = 10.0
_UNKNOWN_LIMIT = 100.0  # The rows that a TOP is taken to keep when its count is a variable.


class Planner:
    def __init__(self, algorithms: Algorithms) -> None:
        self._algorithms = algorithms
        self._estimator = algorithms.estimator

    def ordered(
        self, node: logical.Relation, needed: frozenset[Column], order: tuple[SortKey, ...]
    ) -> Operator:
        """A plan whose rows come in `order`."""
        return sorted_by(self.plan(node, needed.union(key.column for key in order)), order)

    def plan(self, node: logical.Relation, needed: frozenset[Column]) -> Operator:
        interruption.check()
        match node:
            case logical.Get():
                return self._scan(node, TRUE, needed)
            case logical.Filter(input=logical.Get() as get):
                return self._scan(get, node.predicate, needed)
            case logical.Values():
                return self._values(node, needed)
            case logical.Compute():
                definitions = [d for d in node.definitions if d[0] in needed]
                source = self.plan(node.input, needed | columns_of(*(e for _, e in definitions)))
                return add_compute(source, definitions, needed, self._estimator)
            case logical.Filter() if not is_join_tree(node):
                source = self.plan(node.input, needed | columns_of(node.predicate))
                rows = max(1.0, source.rows * self._estimator.selectivity(node.predicate))
                return add_filter(source, conjuncts(node.predicate), needed, rows)
            case logical.Join() | logical.Filter():
                return plan_joins(node, needed, self.plan, self._algorithms)
            case logical.Aggregate():
                return self._cheapest_aggregate(node, needed)
            case logical.Limit():
                return self._limit(node, needed)
            case logical.Rank():
                return self._rank(node, needed)
            case logical.Window():
                return self._window(node, needed)
            case logical.Generate():
                return self._generate(node, needed)
            case logical.Recursion():
                return self._recursion(node, needed)
            case logical.LastRound():
                for column in node.outputs:
                    self._estimator.set_domain(column, _ROUND_ROWS)
                columns = only(node.outputs, needed)
                return physical.LastRound(outputs=node.outputs, columns=columns, rows=_ROUND_ROWS)
            case logical.UnionAll():
                return self._union(node, needed)
        raise TypeError(node)

    def _scan(self, get: logical.Get, predicate: Expr, needed: frozenset[Column]) -> Operator:
        read = needed | columns_of(predicate)
        scan = physical.Scan(
            table=get.table,
            bindings=tuple(binding for binding in get.bindings if binding[0] in read),
            alias=get.alias,
            predicate=predicate,
            columns=only(get.columns, needed),
        )
        return best_scan(get, scan, self._estimator)

    def _values(self, node: logical.Values, needed: frozenset[Column]) -> Operator:
        kept = [index for index, column in enumerate(node.outputs) if column in needed]
        for column in node.outputs:
            self._estimator.set_domain(column, len(node.rows))
        return physical.ConstantScan(
            values=tuple(tuple(row[index] for index in kept) for row in node.rows),
            columns=only(node.outputs, needed),
            rows=max(1.0, len(node.rows)),
        )

    def _cheapest_aggregate(self, node: logical.Aggregate, needed: frozenset[Column]) -> Operator:
        node = replace(node, aggregations=tuple(a for a in node.aggregations if a.column in needed))
        if not node.keys and not node.aggregations:
            return physical.ConstantScan(values=((),), columns=())
        plans = [self._aggregate(node, needed)]
        plans += [self.plan(form, needed) for form in eager_forms(node)]
        return self._algorithms.cheapest(plans)

    def _aggregate(self, node: logical.Aggregate, needed: frozenset[Column]) -> Operator:
        arguments = (expr for aggregation in node.aggregations for expr in aggregation.reads)
        source = self.plan(node.input, columns_of(*node.keys, *arguments))
        aggregate = physical.Aggregate(
            input=source,
            keys=node.keys,
            aggregations=node.aggregations,
            columns=only(node.columns, needed),
            rows=self._estimator.groups(source, node.keys),
        )
        self._estimator.define_aggregates(aggregate)
        return self._algorithms.aggregate(aggregate)

    def _limit(self, node: logical.Limit, needed: frozenset[Column]) -> Operator:
        source = self.ordered(node.input, needed, node.order)
        skipped = 0.0 if node.offset is None else _row_count(node.offset)
        wanted = source.rows if node.count is None else _row_count(node.count)
        rows = max(1.0, min(source.rows - skipped, wanted))
        if isinstance(source, physical.Sort) and (limit := _last_row(node)) is not None:
            source = replace(source, limit=limit, rows=max(1.0, min(source.rows, skipped + wanted)))
        columns = only(source.columns, needed)
        return physical.Top(
            input=source,
            count=node.count,
            offset=node.offset,
            order=node.order,
            columns=columns,
            rows=rows,
        )

    def _partitions(
        self, node: logical.Windowed, needed: frozenset[Column]
    ) -> tuple[Operator, tuple[Column, ...]]:
        """The node's input, sorted, and the columns that order each partition."""
        order = tuple(key for key in node.order if key.column not in node.partition)
        keys = (*map(SortKey, node.partition), *order)
        source = add_sort(self.plan(node.input, needed.union(key.column for key in keys)), keys)
        return source, tuple(key.column for key in order)

    def _window(self, node: logical.Window, needed: frozenset[Column]) -> Operator:
        calls = tuple(call for call in node.calls if call.column in needed)
        if not calls:
            return self.plan(node.input, needed)
        source, order = self._partitions(node, needed.union(*(call.reads for call in calls)))
        for call in calls:
            self._estimator.set_domain(call.column, source.rows)
        return physical.Window(
            input=source,
            partition=node.partition,
            order=order,
            calls=calls,
            columns=only((*source.columns, *(call.column for call in calls)), needed),
            rows=source.rows,
        )

    def _generate(self, node: logical.Generate, needed: frozenset[Column]) -> Operator:
        source = self.plan(node.input, needed | columns_of(*node.arguments))
        self._estimator.set_domain(node.value, source.rows * _GENERATED_ROWS)
        self._estimator.set_domain(node.ordinal, _GENERATED_ROWS)
        return physical.Generate(
            input=source,
            function=node.function,
            arguments=node.arguments,
            value=node.value,
            ordinal=node.ordinal,
            columns=only((*source.columns, node.value, node.ordinal), needed),
            rows=source.rows * _GENERATED_ROWS,
        )

    def _recursion(self, node: logical.Recursion, needed: frozenset[Column]) -> Operator:
        anchor, step = map(self.plan, node.inputs, map(frozenset, node.sources))
        rows = anchor.rows + _ROUNDS * step.rows
        for column in node.outputs:
            self._estimator.set_domain(column, rows)
        return physical.Recursion(
            outputs=node.outputs,
            anchor=anchor,
            step=_with_spools(step),
            sources=node.sources,
            limit=self._algorithms.hints.max_recursion,
            columns=only(node.outputs, needed),
            rows=rows,
        )

    def _rank(self, node: logical.Rank, needed: frozenset[Column]) -> Operator:
        if node.column not in needed:
            return self.plan(node.input, needed)
        source, order = self._partitions(node, needed)
        partitions = self._estimator.groups(source, node.partition)
        self._estimator.set_domain(node.column, source.rows / partitions)
        return physical.SequenceProject(
            input=source,
            function=node.function,
            partition=node.partition,
            order=order,
            column=node.column,
            columns=only((*source.columns, node.column), needed),
            rows=source.rows,
        )

    def _union(self, node: logical.UnionAll, needed: frozenset[Column]) -> Operator:
        kept = [index for index, column in enumerate(node.outputs) if column in needed]
        sources = tuple(tuple(source[index] for index in kept) for source in node.sources)
        branches = tuple(map(self.plan, node.branches, map(frozenset, sources)))
        columns = only(node.outputs, needed)
        for column, feeds in zip(columns, zip(*sources, strict=True), strict=True):
            self._estimator.unite(column, feeds)
        rows = sum(branch.rows for branch in branches)
        return physical.Concatenation(
            branches=branches, sources=sources, columns=columns, rows=rows
        )


def _with_spools(step: Operator) -> Operator:
    """The step of a recursion, with all that is the same in every round worked out once."""
    if not step.reads_last_round:
        return physical.Spool(input=step, columns=step.columns, rows=step.rows)
    if isinstance(step, physical.IndexJoin):
        return replace(step, outer=_with_spools(step.outer))
    return step.with_inputs(tuple(map(_with_spools, step.inputs)))


def _row_count(count: Expr) -> float:
    return (
        count.value
        if isinstance(count, Constant) and isinstance(count.value, int)
        else _UNKNOWN_LIMIT
    )


def _last_row(limit: logical.Limit) -> Expr | None:
    """How many rows a sort must keep."""
    count, offset = limit.count, limit.offset
    if count is None or offset is None:
        return count
    most = Constant(BIGINT.bounds[1], BIGINT)
    fits = Compare(Comparison.LE, count, Call("subtract", (most, offset), BIGINT))
    return simplify(Case(((fits, Call("add", (count, offset), BIGINT)),), most, BIGINT))
