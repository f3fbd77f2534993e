"""Binds queries. A SELECT's operators stack up in the order in which SQL applies its clauses:

FROM, WHERE, GROUP BY, HAVING, window functions, the select list, DISTINCT, ORDER BY with TOP.
"""

from collections.abc import Sequence
from dataclasses import replace

from headrace import functions
from headrace.binder.block import Block
from headrace.binder.limits import MAX_SELECT_ITEMS
from headrace.binder.literals import bind_literal
from headrace.binder.messages import at_line_of, refusal
from headrace.binder.properties import has_subquery, is_constant
from headrace.binder.scope import BoundQuery, Clause, Scope, SelectList
from headrace.binder.set_operations import combine
from headrace.binder.source_binder import Rows, SourceBinder
from headrace.errors import not_supported
from headrace.plan.common import AggregateFunction, Hints, RankFunction, SortKey, WindowCall
from headrace.plan.expressions import (
    And,
    Call,
    Case,
    Column,
    Comparison,
    Constant,
    Expr,
    Parameter,
    columns_of,
)
from headrace.plan.logical import Filter, Limit, Rank, Relation, Window
from headrace.syntax import tree
from headrace.types.collation import equality_key
from headrace.types.sqltype import BIGINT, FLOAT, INT, Kind


class QueryBinder(SourceBinder):
    def statement_query(self, query: tree.Query) -> BoundQuery:
        self.open_common_tables(query.common_tables)
        bound = self._query(query, None)
        self.check_unused_common_tables()
        return bound

    def hints(self, written: Hints) -> Hints:
        """Those of the statement, once it is bound: a join's own hint fixes the order of all."""
        return replace(written, force_order=True) if self.has_join_hint else written

    def nested_query(
        self, query: tree.Query, outer: Scope | None, in_exists: bool = False
    ) -> BoundQuery:
        if query.order_by and query.offset is None and _top(query) is None:
            raise refusal(1033, query.order_by[0])
        return self._query(query, outer, in_exists)

    def _query(self, query: tree.Query, outer: Scope | None, in_exists: bool = False) -> BoundQuery:
        self.budget.enter_query(query)
        if isinstance(query.body, tree.SelectBlock):
            bound = self._select(query.body, query.order_by, outer, in_exists)
        else:
            bound = self._set_operation(query.body, query.order_by, outer)
        if query.offset is not None or _top(query) is not None:
            bound = replace(bound, relation=self._limit(query, bound))
        self.budget.leave_query()
        return bound

    def _select(
        self,
        node: tree.SelectBlock,
        order_by: Sequence[tree.OrderItem],
        outer: Scope | None,
        in_exists: bool,
    ) -> BoundQuery:
        rows = self.from_clause(node, outer)
        relation = rows.relation
        if node.where is not None:
            where = self.bind(node.where, Scope(rows.tables, Clause.WHERE, outer))
            relation = Filter(relation, where)
        sets = self._grouping_sets(node.group_by, rows, outer)

        block = Block(self.factory, [key for keys in sets for key in keys])
        having = None
        if node.having is not None:
            having = self.bind(node.having, Scope(rows.tables, Clause.HAVING, outer, block))
        items = SelectList(Scope(rows.tables, Clause.SELECT, outer, block))
        # EXISTS asks only for rows, so its `*` names no column, not even an ungrouped one.
        self.fill(items, node.items, skip_stars=in_exists and not node.distinct and not order_by)
        width = len(items.exprs)
        positions, extras = self._ordering(order_by, items, 145 if node.distinct else None)

        if sets or having is not None or block.has_aggregates:
            relation = block.group(relation, sets)
        if having is not None:
            relation = Filter(relation, block.regroup(having, Clause.HAVING))
        exprs = [block.regroup(expr, Clause.SELECT) for expr in items.exprs]
        exprs += [block.regroup(expr, Clause.ORDER_BY) for expr in extras]
        relation, columns = self.factory.compute(block.rank(relation), exprs, items.names)
        if node.distinct:
            relation, columns = self.factory.grouped(relation, columns)
        values = [
            expr if isinstance(expr, Constant) else column
            for expr, column in zip(items.exprs, columns, strict=False)
        ]
        relation, order = self._sorted(relation, order_by, [columns[at] for at in positions])
        return BoundQuery(relation, columns[:width], values, items, order)

    def _grouping_sets(
        self, sets: Sequence[Sequence[tree.Expression]], rows: Rows, outer: Scope | None
    ) -> list[list[Expr]]:
        scope = Scope(rows.tables, Clause.GROUP_BY, outer)
        nodes = dict.fromkeys(node for each in sets for node in each)
        keys = {node: self.bind(node, scope) for node in nodes}
        for node, key in keys.items():
            if has_subquery(key):
                raise not_supported("Grouping by a function that has a query", node.line)
            if columns_of(key).isdisjoint(rows.relation.columns):
                raise refusal(164, node)
        return [[keys[node] for node in each] for each in sets]

    def fill(
        self, items: SelectList, nodes: Sequence[tree.SelectItem | tree.Star], skip_stars: bool
    ) -> None:
        for node in nodes:
            if isinstance(node, tree.SelectItem):
                written = node.expression
                own_name = written.parts[-1] if isinstance(written, tree.ColumnName) else ""
                items.names.append(node.alias or own_name)
                items.exprs.append(self.bind(written, items.scope))
            elif not skip_stars:
                for name, reference in items.scope.expand(node):
                    items.names.append(name)
                    items.exprs.append(self.use(reference))
            elif node.qualifier:
                items.scope.expand(node)
            if len(items.exprs) > MAX_SELECT_ITEMS:
                raise refusal(1056, node, MAX_SELECT_ITEMS)

    def _set_operation(
        self, node: tree.SetOperation, order_by: Sequence[tree.OrderItem], outer: Scope | None
    ) -> BoundQuery:
        is_union = node.operator in (tree.SetOperator.UNION, tree.SetOperator.UNION_ALL)
        before = most = self.budget.tables
        operands = []
        for operand in node.operands:
            if is_union:
                # Branches are not joined to each other, so only the largest counts.
                self.budget.tables = before
            operands.append(self.nested_query(operand, outer))
            most = max(most, self.budget.tables)
        self.budget.tables = most
        bound = combine(node, operands, self.factory)
        positions, _ = self._ordering(order_by, bound.select_list, 104)
        keys = [bound.columns[position] for position in positions]
        relation, order = self._sorted(bound.relation, order_by, keys)
        return replace(bound, relation=relation, order=order)

    def _sorted(
        self, relation: Relation, order_by: Sequence[tree.OrderItem], columns: Sequence[Column]
    ) -> tuple[Relation, tuple[SortKey, ...]]:
        relation, keys = self.factory.comparable(relation, columns)
        return relation, tuple(map(SortKey, keys, (item.descending for item in order_by)))

    def _ordering(
        self, order_by: Sequence[tree.OrderItem], items: SelectList, unlisted_error: int | None
    ) -> tuple[list[int], list[Expr]]:
        """Each key's position in the select list, and the expressions that must extend the list.

        A number is a position, and a bare name is first that of an item. All else is an expression
        over the columns of FROM, in which the items' aliases mean nothing.
        """
        if not order_by:
            return [], []
        scope = replace(items.scope, clause=Clause.ORDER_BY)
        known = {expr: position for position, expr in reversed(list(enumerate(items.exprs)))}
        keys = list(map(equality_key, items.names))
        positions: dict[int, None] = {}
        extras: list[Expr] = []
        for number, item in enumerate(order_by, 1):
            position = _listed_position(item.expression, keys)
            if position is None:
                expr = self.bind(item.expression, scope)
                if isinstance(expr, Parameter) or is_constant(expr):
                    raise refusal(1008 if isinstance(expr, Parameter) else 408, item, number)
                if expr not in known:
                    if unlisted_error:
                        raise refusal(unlisted_error, item)
                    known[expr] = len(items.exprs) + len(extras)
                    extras.append(expr)
                position = known[expr]
            if position in positions:
                raise refusal(169, item)
            positions[position] = None
        return list(positions), extras

    def _limit(self, query: tree.Query, bound: BoundQuery) -> Relation:
        scope = replace(bound.select_list.scope, clause=Clause.ROW_COUNT, block=None)
        top = _top(query)
        if top is not None:
            if query.offset is not None:
                raise refusal(10741, query.offset)
            if top.with_ties and not query.order_by:
                raise refusal(1062, top)
            return self.top_rows(top, bound.relation, bound.order, scope)
        offset = self._row_count(query.offset, scope, "offset") if query.offset else None
        fetch = self._row_count(query.fetch, scope, "fetch") if query.fetch else None
        return Limit(bound.relation, bound.order, fetch, offset)

    def top_rows(
        self, top: tree.Top, relation: Relation, order: tuple[SortKey, ...], scope: Scope
    ) -> Relation:
        if top.percent:
            return self._percent(top, relation, order, scope)
        count = self._row_count(top.count, scope, "top")
        return Limit(relation, order, count, with_ties=top.with_ties)

    def _percent(
        self, top: tree.Top, relation: Relation, order: tuple[SortKey, ...], scope: Scope
    ) -> Relation:
        """The rows that have less than that share of all rows before them."""
        percent = functions.convert(self.bind(top.count, scope), FLOAT)
        hundred, one = Constant(100, INT), Constant(1, INT)
        if percent == Constant(100.0, FLOAT):
            return relation
        message = "Percent values must be between 0 and 100."
        limits = ((Comparison.GE, Constant(0, INT)), (Comparison.LE, hundred))
        is_valid = And(tuple(functions.compare(op, percent, limit) for op, limit in limits))
        percent = Case(((is_valid, percent),), functions.refusal(FLOAT, 1031, message), FLOAT)
        total, number = self.factory.new(BIGINT), self.factory.new(BIGINT)
        counted = Window(relation, (), (), (WindowCall(total, AggregateFunction.COUNT, None),))
        function = RankFunction.RANK if top.with_ties else RankFunction.ROW_NUMBER
        before = functions.operator("*", functions.operator("-", number, one), hundred)
        is_within = functions.compare(
            Comparison.LT, before, functions.operator("*", percent, total)
        )
        return Filter(Rank(counted, (), order, function, number), is_within)

    def _row_count(self, node: tree.Expression, scope: Scope, clause: str) -> Expr:
        count = self.bind(node, scope)
        is_whole = count.type.is_integer or (
            count.type.kind is Kind.DECIMAL and not count.type.scale
        )
        if not is_whole or count is functions.NULL:
            raise refusal(10743 if clause == "offset" else 1060, node)
        checked = Call("row_limit", (functions.convert(count, BIGINT),), BIGINT, (clause,))
        if not is_constant(count):
            return checked
        with at_line_of(node):
            value = functions.evaluate(checked)
        if clause == "fetch" and value == 0:
            raise refusal(10744, node)
        return Constant(value, BIGINT)


def _top(query: tree.Query) -> tree.Top | None:
    return query.body.top if isinstance(query.body, tree.SelectBlock) else None


def _listed_position(node: tree.Expression, name_keys: Sequence[str]) -> int | None:
    """The item of the select list that an ORDER BY key names by its number or its name."""
    if isinstance(node, tree.Literal) and node.kind is tree.LiteralKind.NUMBER:
        number = bind_literal(node)
        if isinstance(number, Constant) and number.type == INT and isinstance(number.value, int):
            if not 1 <= number.value <= len(name_keys):
                raise refusal(108, node, number.value)
            return number.value - 1
    if isinstance(node, tree.ColumnName) and len(node.parts) == 1:
        key = equality_key(node.parts[0])
        matches = name_keys.count(key)
        if matches > 1:
            raise refusal(209, node, node.parts[0])
        return name_keys.index(key) if matches else None
    return None
