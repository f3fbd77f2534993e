"""The grammar of queries: SELECT, set operators, ORDER BY and common table expressions."""

import math
from dataclasses import replace
from itertools import chain, product
from typing import TypeAlias

from headrace.errors import ProgrammingError, not_supported
from headrace.syntax import lexer, tree
from headrace.syntax.expression_parser import ASSIGNMENTS
from headrace.syntax.source_parser import SourceParser
from headrace.syntax.tree import Query, SetOperator

_Sets: TypeAlias = list[tuple[tree.Expression, ...]]

MAX_GROUPING_SETS = 4096
_ALIAS_KINDS = (lexer.NAME, lexer.STRING, lexer.UNICODE)


class QueryParser(SourceParser):
    """A statement's own query is `outermost`. In any other, each SELECT may have an ORDER BY."""

    into: tree.ObjectName | tree.OpenRowset | None = None
    _into_allowed = False

    def query_with_into(self, common_tables: tuple[tree.CommonTable, ...]) -> Query:
        """The query of a SELECT statement. Sets `into`, which only its first SELECT may have."""
        self.into, self._into_allowed = None, True
        return replace(self.query(outermost=True), common_tables=common_tables)

    def query(self, outermost: bool = False) -> Query:
        query = self._set_operations(outermost)
        if self.token.kind == "ORDER":
            query = self._ordered(query)
        if self.token.kind == "FOR" and self.peek().word in ("XML", "JSON", "BROWSE"):
            raise not_supported(f"FOR {self.peek().word}", self.token.line)
        return query

    def subquery(self) -> Query:
        around, self._case_depth = self._case_depth, 0
        query = self.parenthesized(self.query)
        self._case_depth = around
        return query

    def common_tables(self) -> tuple[tree.CommonTable, ...]:
        """An optional WITH clause."""
        self.refuse("WITH XMLNAMESPACES", "WITH", "XMLNAMESPACES", "(")
        return self.comma_list(self._common_table) if self.accept("WITH") else ()

    def _common_table(self) -> tree.CommonTable:
        line = self.token.line
        name, columns = self.name(), self.column_names()
        self.expect("AS")
        return tree.CommonTable(line, name, columns, self.subquery())

    def _set_operations(self, outermost: bool) -> Query:
        operands = [self._intersections(outermost)]
        current = SetOperator.UNION_ALL
        while self.token.kind in ("UNION", "EXCEPT"):
            operator = self._set_operator()
            if operator is not current:
                operands, current = [_combine(current, operands)], operator
            operands.append(self._intersections(outermost))
        return _combine(current, operands)

    def _intersections(self, outermost: bool) -> Query:
        operands = [self._set_operand(outermost)]
        while self.token.kind == "INTERSECT":
            self._set_operator()
            operands.append(self._set_operand(outermost))
        return _combine(SetOperator.INTERSECT, operands)

    def _set_operator(self) -> SetOperator:
        operator = self.advance()
        if not self.accept("ALL"):
            return SetOperator(operator.kind)
        if operator.kind != "UNION":
            message = f"The 'ALL' version of the {operator.kind} operator is not supported."
            raise ProgrammingError(message, 324, operator.line)
        return SetOperator.UNION_ALL

    def _set_operand(self, outermost: bool) -> Query:
        if self.token.kind == "(":
            if outermost:
                return self.parenthesized(lambda: self._set_operations(outermost))
            return self.subquery()
        block = self._select_block()
        query = Query(block.line, block)
        if block.top is not None and not outermost and self.token.kind == "ORDER":
            return self._ordered(query)
        return query

    def _ordered(self, query: Query) -> Query:
        if query.order_by:
            raise self.unexpected()
        order_by = self.order_by()
        offset = fetch = None
        if self.accept("OFFSET"):
            offset = self._row_count()
        if self.at("FETCH") and self.peek().word in ("FIRST", "NEXT"):
            if offset is None:
                message = f"Invalid usage of the option {self.peek().text} in the FETCH statement."
                raise ProgrammingError(message, 153, self.token.line)
            self.advance()
            self.advance()
            fetch = self._row_count()
            self.expect("ONLY")
        return Query(query.line, query.body, order_by, offset, fetch)

    def _row_count(self) -> tree.Expression:
        count = self.expression()
        self.expect("ROW", "ROWS")
        return count

    def _select_block(self) -> tree.SelectBlock:
        line = self.expect("SELECT").line
        into_allowed, self._into_allowed = self._into_allowed, False
        distinct = not self.accept("ALL") and self.accept("DISTINCT")
        top = self.top()
        items = self.comma_list(lambda: self.select_item(may_assign=into_allowed))
        assigned = [item for item in items if isinstance(item, tree.SelectItem) and item.variable]
        if into_allowed and self.accept("INTO"):
            self.into = self.file_target() or self.object_name()
        sources = self.comma_list(self.source) if self.accept("FROM") else ()
        where = self.condition() if self.accept("WHERE") else None
        group_by = self._group_by() if self.accept("GROUP") else ()
        having = self.condition() if self.accept("HAVING") else None
        self.refuse("The WINDOW clause", "WINDOW")
        is_combined = self.into or self.token.kind in ("UNION", "EXCEPT", "INTERSECT")
        if assigned and (len(assigned) < len(items) or is_combined):
            raise ProgrammingError(
                "A SELECT statement that assigns a value to a variable must not be combined with "
                "data-retrieval operations.",
                141,
                line,
            )
        return tree.SelectBlock(line, distinct, top, items, sources, where, group_by, having)

    def top(self) -> tree.Top | None:
        if self.token.kind != "TOP":
            return None
        line = self.advance().line
        count: tree.Expression
        if self.at_query_in_parentheses():
            count = tree.Subquery(line, self.subquery())
        elif self.token.kind == "(":
            count = self.parenthesized(self.expression)
        else:
            count = tree.Literal(line, tree.LiteralKind.NUMBER, self.expect(lexer.NUMBER).text)
        percent = self.accept("PERCENT")
        return tree.Top(line, count, self.accept("WITH", "TIES"), percent)

    def select_item(self, may_assign: bool = False) -> tree.SelectItem | tree.Star:
        token = self.token
        if self._at_star():
            qualifier = []
            while not self.accept("*"):
                qualifier.append(self.name())
                self.advance()
            return tree.Star(token.line, tuple(qualifier))
        following = self.peek().kind
        if token.kind == lexer.VARIABLE and following in ASSIGNMENTS:
            if not may_assign:
                raise lexer.incorrect_syntax(following, token.line)
            variable = tree.Variable(token.line, self.advance().text)
            return tree.SelectItem(token.line, self.assigned_value(variable), None, token.text)
        if token.kind in _ALIAS_KINDS and following == "=":
            alias = self._column_alias()
            self.advance()
            return tree.SelectItem(token.line, self.expression(), alias)
        expression = self.expression()
        has_alias = self.accept("AS") or self.token.kind in _ALIAS_KINDS
        return tree.SelectItem(token.line, expression, self._column_alias() if has_alias else None)

    def _at_star(self) -> bool:
        distance = 0
        while self.peek(distance).kind == lexer.NAME and self.peek(distance + 1).kind == ".":
            distance += 2
        return self.peek(distance).kind == "*"

    def _column_alias(self) -> str:
        if self.token.kind not in _ALIAS_KINDS:
            raise self.unexpected()
        alias = self.advance()
        return lexer.check_name(alias.text, alias.line)

    def _group_by(self) -> tuple[tuple[tree.Expression, ...], ...]:
        self.expect("BY")
        self.refuse("GROUP BY ALL", "ALL")
        parts = self.comma_list(self._grouping_sets)
        if self.at("WITH", "ROLLUP") or self.at("WITH", "CUBE"):
            self.advance()
            return tuple(self._subsets(self.advance().word, [sets[0] for sets in parts]))
        self._check_set_count(math.prod(map(len, parts)))
        return tuple(tuple(chain.from_iterable(choice)) for choice in product(*parts))

    def _grouping_sets(self) -> _Sets:
        if self.at("ROLLUP", "(") or self.at("CUBE", "("):
            word = self.advance().word
            return self._subsets(word, list(self.parenthesized_list(self._grouping_keys)))
        if self.accept("GROUPING", "SETS"):
            return list(chain.from_iterable(self.parenthesized_list(self._grouping_sets)))
        return [self._grouping_keys()]

    def _grouping_keys(self) -> tuple[tree.Expression, ...]:
        if self.accept("(", ")"):
            return ()
        if self.at_list_in_parentheses():
            return self.parenthesized_list(self.expression)
        return (self.expression(),)

    def _subsets(self, word: str, parts: _Sets) -> _Sets:
        if word == "ROLLUP":
            return [
                tuple(chain.from_iterable(parts[:count])) for count in range(len(parts), -1, -1)
            ]
        self._check_set_count(2 ** len(parts))
        return [tuple(chain.from_iterable(choice)) for choice in product(*((p, ()) for p in parts))]

    def _check_set_count(self, count: int) -> None:
        if count > MAX_GROUPING_SETS:
            message = f"Too many grouping sets. The maximum number is {MAX_GROUPING_SETS}."
            raise ProgrammingError(message, 10703, self.token.line)


def _combine(operator: SetOperator, operands: list[Query]) -> Query:
    first = operands[0]
    if len(operands) == 1:
        return first
    return Query(first.line, tree.SetOperation(first.line, operator, tuple(operands)))
