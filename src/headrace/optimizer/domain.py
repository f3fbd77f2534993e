"""Decorrelation in the general case, after Neumann and Kemper.

The *domain* is the set of distinct values that a subquery takes from its outer rows. The subquery
is evaluated for all of them at once: the domain is joined in at its leaves, its columns travel up
as extra keys, and each outer row then joins with the results for its own values.
"""

from __future__ import annotations

from dataclasses import replace

from headrace.errors import ProgrammingError, not_supported
from headrace.functions import is_volatile
from headrace.optimizer.expand import limit_by_rank, values_by_case, zero_if_null
from headrace.optimizer.guards import has_hazard
from headrace.optimizer.properties import spelled_columns
from headrace.optimizer.pull_up import Detached
from headrace.optimizer.trees import (
    Definition,
    column_set,
    computed,
    copy,
    descendants,
    expressions,
    filtered,
    free_columns,
    in_order,
    map_inputs,
    rename,
    unique,
)
from headrace.plan.common import AggregateFunction, RankFunction, SortKey, distinct_order
from headrace.plan.expressions import (
    Call,
    Coalesce,
    Column,
    Compare,
    Comparison,
    Expr,
    columns_of,
    conjunction,
    conjuncts,
    substitute,
)
from headrace.plan.logical import (
    Aggregate,
    Compute,
    Filter,
    Generate,
    Join,
    JoinKind,
    Limit,
    Rank,
    Relation,
    UnionAll,
    Values,
    Windowed,
)
from headrace.types.sqltype import varbinary

MAX_COPIED_OPERATORS = 5_000

# For each outer column, the column that stands for it in a rewritten relation.
Standins = dict[Column, Column]


class Copier:
    """Makes the copies that unnesting needs, for lack of an operator that shares its rows."""

    def __init__(self) -> None:
        # A sum of floats depends on the order of its rows, which only a serial plan repeats.
        # So does the spelling that stands for equal strings, such as 'a' and 'A'.
        self.needs_serial_plan = False
        self._copied = 0

    def copy(self, relation: Relation) -> tuple[Relation, dict[Column, Column]]:
        """A copy with the same rows, if `relation` is `repeatable`."""
        for node in descendants(relation):
            self._copied += 1
            if any(map(is_volatile, expressions(node))):
                raise not_supported("A subquery that reads the same nondeterministic rows twice")
            if isinstance(node, Aggregate) and any(
                a.function is AggregateFunction.SUM and a.column.type.is_float
                for a in node.aggregations
            ):
                self.needs_serial_plan = True
        if self._copied > MAX_COPIED_OPERATORS:
            raise ProgrammingError(
                "The query processor ran out of internal resources and could not produce a query "
                "plan. Please simplify the query.",
                8623,
            )
        return copy(relation)


def repeatable(node: Relation) -> Relation:
    """The relation with every tie in a TOP broken, so that two evaluations keep the same rows."""
    node = map_inputs(node, repeatable)
    match node:
        case Limit(with_ties=False) | Rank(function=RankFunction.ROW_NUMBER):
            skipped = node.partition if isinstance(node, Rank) else ()
            rest = (SortKey(column) for column in node.input.columns if column not in skipped)
            return replace(node, order=distinct_order((*node.order, *rest)))
    return node


def counts_repaired(node: Aggregate) -> tuple[Aggregate, list[Definition]]:
    """For an aggregate that an outer join will pad: its counts renamed, and then 0 if NULL."""
    names = {
        a.column: a.column.fresh()
        for a in node.aggregations
        if a.function is AggregateFunction.COUNT
    }
    aggregations = tuple(
        replace(a, column=names.get(a.column, a.column)) for a in node.aggregations
    )
    repairs = [(column, zero_if_null(padded)) for column, padded in names.items()]
    return replace(node, aggregations=aggregations), repairs


def _supplier(node: Relation, needed: frozenset[Column], exact: bool) -> Relation:
    """A part of `node` with all its values of `needed`, and, unless `exact`, maybe more.

    Leaving out the joins for earlier subqueries keeps a run of them from doubling the plan.
    """
    match node:
        case Compute() if needed <= column_set(node.input):
            return _supplier(node.input, needed, exact)
        case Join(kind=kind) if needed <= column_set(node.left):
            keeps_all = kind in (JoinKind.LEFT, JoinKind.MARK)
            if keeps_all or (kind in (JoinKind.SEMI, JoinKind.ANTI) and not exact):
                return _supplier(node.left, needed, exact)
        case Filter() if not exact:
            below = _supplier(node.input, needed, exact)
            if below is not node.input:
                gone = column_set(node.input) - column_set(below)
                terms = conjuncts(node.predicate)
                kept = filtered(below, (t for t in terms if gone.isdisjoint(columns_of(t))))
                return below if has_hazard(kept) else kept
    return node


def _picks_a_spelling(node: Relation) -> bool:
    return isinstance(node, Aggregate | Limit | Windowed) and any(
        column.type.is_text for column in node.columns
    )


class Domain:
    """Detaches `subquery` from the rows of `outer_rows`, which must be used in their place."""

    def __init__(self, outer: Relation, subquery: Relation, copier: Copier) -> None:
        used = free_columns(subquery) & column_set(outer)
        exprs = [expr for node in descendants(subquery) for expr in expressions(node)]
        # Equal strings are one value of the domain only if the subquery cannot tell them apart.
        spellings = [
            (Column("", varbinary()), Call("cast", (column,), varbinary()))
            for column in in_order(used.intersection(set().union(*map(spelled_columns, exprs))))
            if column.type.is_text
        ]
        outer = repeatable(outer)
        self.outer_rows = computed(outer, spellings)
        self._columns = (*in_order(used), *(column for column, _ in spellings))
        self._source = computed(_supplier(outer, used, has_hazard(subquery)), spellings)
        self._copier = copier
        if spellings and any(map(_picks_a_spelling, descendants(self._source))):
            copier.needs_serial_plan = True

    def detach(self, node: Relation) -> Detached:
        return self._joined_back(*self._push(node))

    def group(self, node: Aggregate) -> Detached:
        """Group by the domain too. An outer row without rows finds no group."""
        return self._joined_back(*self._grouped(node))

    def _joined_back(self, relation: Relation, standins: Standins) -> Detached:
        return Detached(relation, self._same(standins, {c: c for c in self._columns}))

    def _same(self, left: Standins, right: Standins) -> tuple[Expr, ...]:
        return tuple(Compare(Comparison.IS, left[c], right[c]) for c in self._columns)

    def _is_correlated(self, node: Relation) -> bool:
        return not free_columns(node).isdisjoint(self._columns)

    def _values(self) -> tuple[Relation, Standins]:
        rows, names = self._copier.copy(self._source)
        standins = {column: names[column] for column in self._columns}
        return Aggregate(rows, tuple(standins.values())), standins

    def _push(self, node: Relation) -> tuple[Relation, Standins]:
        """The rows of `node` for every value of the domain, each with that value."""
        if not self._is_correlated(node):
            values, standins = self._values()
            return Join(JoinKind.INNER, values, node), standins
        match node:
            case Values():
                return self._push(values_by_case(node))
            case Limit():
                return self._push(limit_by_rank(node, ()))
            case Filter() | Compute() | Windowed() | Generate():
                below, standins = self._push(node.input)
                pushed = rename(node.with_inputs((below,)), standins)
                if isinstance(pushed, Windowed):
                    pushed = replace(pushed, partition=(*standins.values(), *pushed.partition))
                return pushed, standins
            case Aggregate():
                return self._grouped(node) if node.keys else self._scalar_aggregate(node)
            case Join():
                return self._join(node)
            case UnionAll():
                return self._union(node)
        raise TypeError(node)

    def _grouped(self, node: Aggregate) -> tuple[Relation, Standins]:
        below, standins = self._push(node.input)
        grouped = Aggregate(below, unique((*self._columns, *node.keys)), node.aggregations)
        return rename(grouped, standins), standins

    def _scalar_aggregate(self, node: Aggregate) -> tuple[Relation, Standins]:
        node, repairs = counts_repaired(node)
        groups, of_groups = self._grouped(node)
        values, standins = self._values()
        padded = Join(JoinKind.LEFT, values, groups, conjunction(self._same(standins, of_groups)))
        return computed(padded, repairs), standins

    def _join(self, node: Join) -> tuple[Relation, Standins]:
        left, right = node.left, node.right
        if node.kind is JoinKind.INNER and not self._is_correlated(left):
            left, right = right, left
        left, standins = self._push(left)
        if node.kind is not JoinKind.FULL and not self._is_correlated(right):
            condition = substitute(node.condition, standins)
            return Join(node.kind, left, right, condition, mark=node.mark), standins
        right, of_right = self._push(right)
        terms = (*self._same(standins, of_right), substitute(node.condition, standins))
        joined = Join(node.kind, left, right, conjunction(terms), mark=node.mark)
        if node.kind is not JoinKind.FULL:
            return joined, standins
        either = {column: column.fresh() for column in self._columns}
        definitions = [(either[c], Coalesce((standins[c], of_right[c]), c.type)) for c in either]
        return computed(joined, definitions), either

    def _union(self, node: UnionAll) -> tuple[Relation, Standins]:
        branches, sources = [], []
        for branch, source in zip(node.branches, node.sources, strict=True):
            pushed, standins = self._push(branch)
            branches.append(pushed)
            sources.append(tuple(standins.get(c, c) for c in (*source, *self._columns)))
        merged = {column: column.fresh() for column in self._columns}
        return UnionAll((*node.outputs, *merged.values()), tuple(branches), tuple(sources)), merged
