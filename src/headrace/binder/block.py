"""The aggregates and window functions of one SELECT, and the operators that compute them.

HAVING, the select list and ORDER BY are first bound over the columns of FROM, with a column
standing for each aggregate or window function. Only then is it known whether the query groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from headrace.binder.columns import ColumnFactory
from headrace.binder.grouping import grouping_sets
from headrace.binder.messages import refusal
from headrace.binder.scope import Clause, Reference
from headrace.errors import not_supported
from headrace.functions.collations import comparable
from headrace.plan.common import (
    AggregateFunction,
    Aggregation,
    Frame,
    Pick,
    RankFunction,
    SortKey,
    WindowCall,
)
from headrace.plan.expressions import Coalesce, Column, Constant, Expr
from headrace.plan.logical import Compute, Rank, Relation, Window
from headrace.syntax import tree
from headrace.types.sqltype import BIGINT, TINYINT, SqlType

_UNGROUPED_ERRORS = {Clause.SELECT: 8120, Clause.HAVING: 8121, Clause.ORDER_BY: 8127}


@dataclass(frozen=True)
class Over:
    """An OVER clause. Calls at `level` 1 may use the results of those at 0."""

    partition: tuple[Expr, ...]
    order: tuple[Expr, ...]
    descending: tuple[bool, ...]
    clause: Clause = field(compare=False)
    level: int = 0


class _WindowKey(NamedTuple):
    function: AggregateFunction | Pick
    argument: Expr | None
    type: SqlType
    frame: Frame
    offset: Expr | None


class Block:
    """Collects while the clauses are bound. Then call `group`, `regroup` and `rank`, in turn."""

    def __init__(self, factory: ColumnFactory, keys: Sequence[Expr] = ()) -> None:
        self.references: list[Reference] = []  # Those that are not within an aggregate.
        self.keys = list(dict.fromkeys(keys))
        self._factory = factory
        self._aggregations: dict[tuple[object, ...], Aggregation] = {}
        self._concatenation_order: tuple[tuple[Expr, bool], ...] = ()
        self._groupings: dict[Expr, Column] = {}
        self._rankings: dict[tuple[Over, RankFunction], Column] = {}
        self._windows: dict[Over, dict[_WindowKey, tuple[Column, Clause]]] = {}
        self._computed_keys: dict[Expr, Column] = {}
        self._ungrouped: set[Column] = set()

    @property
    def has_aggregates(self) -> bool:
        return bool(self._aggregations)

    @property
    def window_count(self) -> int:
        return len(self._rankings) + len(self._windows)

    def aggregation(
        self,
        function: AggregateFunction,
        argument: Expr | None,
        type: SqlType,
        distinct: bool = False,
    ) -> Column:
        distinct = distinct and function not in (AggregateFunction.MIN, AggregateFunction.MAX)
        key = (function, argument, distinct, type)
        if key not in self._aggregations:
            column = self._factory.new(type, like=[argument] if argument else [])
            self._aggregations[key] = Aggregation(column, function, argument, distinct)
        return self._aggregations[key].column

    def order_concatenations(self, order: tuple[tuple[Expr, bool], ...], node: tree.Node) -> None:
        if order and self._concatenation_order not in ((), order):
            raise refusal(8711, node)
        self._concatenation_order = order or self._concatenation_order

    def grouping(self, key: Expr) -> Column:
        """GROUPING of one of the keys."""
        return self._groupings.setdefault(key, self._factory.new(TINYINT))

    def ranking(self, over: Over, function: RankFunction) -> Column:
        return self._rankings.setdefault((over, function), self._factory.new(BIGINT))

    def window(
        self,
        over: Over,
        function: AggregateFunction | Pick,
        argument: Expr | None,
        type: SqlType,
        frame: Frame,
        offset: Expr | None = None,
    ) -> Column:
        key = _WindowKey(function, argument, type, frame, offset)
        calls = self._windows.setdefault(over, {})
        column = self._factory.new(type, like=[argument] if argument else [])
        return calls.setdefault(key, (column, over.clause))[0]

    def group(self, relation: Relation, sets: Sequence[Sequence[Expr]]) -> Relation:
        keys, order = self.keys, self._concatenation_order
        relation, columns = self._factory.compute(
            relation, [*keys, *(comparable(expr) for expr, _ in order)]
        )
        sort_keys = tuple(map(SortKey, columns[len(keys) :], (down for _, down in order)))
        aggregations = tuple(
            replace(each, order=sort_keys) if each.function is AggregateFunction.CONCAT else each
            for each in self._aggregations.values()
        )
        whole, shown = self._factory.grouped(relation, columns[: len(keys)], aggregations)
        members = [{keys.index(key) for key in each} for each in sets]
        grouped, outputs, groupings = grouping_sets(whole, members, self._factory)
        if any(column.collation for column in shown):
            if len(sets) > 1:
                raise not_supported("Grouping sets under a collation other than the default")
            outputs = shown
        self._ungrouped = set(relation.columns).difference(outputs)
        self._computed_keys = {
            key: column for key, column in zip(keys, outputs, strict=True) if key is not column
        }
        for reference in self.references:
            if reference.correlated and reference.column in self._computed_keys:
                raise not_supported(
                    "A subquery that uses a key of grouping sets", reference.node.line
                )
            if reference.correlated and reference.column in self._ungrouped:
                number = _UNGROUPED_ERRORS[reference.scope.clause]
                raise refusal(number, reference.node, reference.label)
        definitions = [(c, groupings[keys.index(key)]) for key, c in self._groupings.items()]
        return Compute(grouped, tuple(definitions)) if definitions else grouped

    def regroup(self, expr: Expr, clause: Clause) -> Expr:
        """`expr` over the columns that remain after grouping, if there is any."""
        if not self._ungrouped:
            return expr
        if self._computed_keys and expr in self._computed_keys:
            return self._computed_keys[expr]
        if isinstance(expr, Column):
            if expr in self._ungrouped:
                culprit = next(
                    reference
                    for reference in self.references
                    if reference.column == expr and reference.scope.clause is clause
                )
                raise refusal(_UNGROUPED_ERRORS[clause], culprit.node, culprit.label)
            return expr
        operands = _reachable_choices(expr) if isinstance(expr, Coalesce) else expr.operands
        return expr.with_operands(tuple([self.regroup(part, clause) for part in operands]))

    def rank(self, relation: Relation) -> Relation:
        """Add the columns of the window functions."""
        known: dict[Expr, Column] = {}

        def column_of(expr: Expr, clause: Clause) -> Column:
            nonlocal relation
            if expr not in known:
                relation, (known[expr],) = self._factory.compute(
                    relation, [self.regroup(expr, clause)]
                )
            return known[expr]

        def keys_of(over: Over) -> tuple[tuple[Column, ...], tuple[SortKey, ...]]:
            order = [column_of(comparable(expr), over.clause) for expr in over.order]
            partition = dict.fromkeys(
                column_of(comparable(expr), over.clause) for expr in over.partition
            )
            return tuple(partition), tuple(map(SortKey, order, over.descending))

        for (over, function), column in self._rankings.items():
            partition, order = keys_of(over)
            relation = Rank(relation, partition, order, function, column)
        for over in sorted(self._windows, key=lambda each: each.level):
            partition, order = keys_of(over)
            calls = []
            for key, (column, clause) in self._windows[over].items():
                argument, offset = (
                    column_of(e, clause) if e else None for e in (key.argument, key.offset)
                )
                calls.append(WindowCall(column, key.function, argument, key.frame, offset))
            relation = Window(relation, partition, order, tuple(calls))
        return relation


def _reachable_choices(coalesce: Coalesce) -> tuple[Expr, ...]:
    """SQL Server drops the rest before it checks grouping: it accepts COALESCE(1, ungrouped)."""
    for count, choice in enumerate(coalesce.choices, 1):
        if isinstance(choice, Constant) and choice.value is not None:
            return coalesce.choices[:count]
    return coalesce.choices
