"""Statements that read no table are evaluated in Python, which is far quicker than compiling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from headrace.binder.properties import has_subquery
from headrace.functions import evaluator
from headrace.functions.evaluation import evaluators_over
from headrace.nesting import deep_recursion
from headrace.plan import logical
from headrace.plan.expressions import Column, Expr, Parameter, walk
from headrace.types.sqltype import Field, Value

_Rows: TypeAlias = list[list[Value]]
_Operator: TypeAlias = logical.Compute | logical.Filter | logical.Rank


class Calculation:
    """Literal rows, and the operators above them. A row starts with the variables' values."""

    def __init__(
        self, query: logical.Query, values: logical.Values, operators: Sequence[_Operator]
    ) -> None:
        parts = (part for expr in _expressions(values, operators) for part in walk(expr))
        parameters = list({part for part in parts if isinstance(part, Parameter)})
        self.fields = query.fields
        self._names = [parameter.name for parameter in parameters]
        of_cell = evaluators_over(parameters)
        self._literals = [list(map(of_cell, row)) for row in values.rows]
        self._steps = [_step(each, [*parameters, *each.input.columns]) for each in operators]
        last = [*parameters, *query.relation.columns]
        self._positions = list(map(last.index, query.outputs))

    @classmethod
    def of_value(cls, expr: Expr) -> Calculation:
        values = logical.Values((Column("", expr.type),), ((expr,),))
        return cls(logical.Query(values, values.outputs, (Field("", expr.type),)), values, ())

    @classmethod
    def of_query(cls, query: logical.Query) -> Calculation | None:
        """None if it needs more than expressions and the numbering of rows."""
        operators: list[_Operator] = []
        relation = query.relation
        while isinstance(relation, _Operator):
            if isinstance(relation, logical.Rank) and (relation.order or relation.partition):
                return None
            operators.insert(0, relation)
            relation = relation.input
        if not isinstance(relation, logical.Values):
            return None
        if any(map(has_subquery, _expressions(relation, operators))):
            return None
        return cls(query, relation, operators)

    def rows(self, variables: Mapping[str, Value]) -> _Rows:
        inputs = [variables[name] for name in self._names]
        with deep_recursion:
            rows = [inputs + [cell(inputs) for cell in row] for row in self._literals]
            for step in self._steps:
                rows = step(rows)
        return [[row[position] for position in self._positions] for row in rows]

    def value(self, variables: Mapping[str, Value]) -> Value:
        """Of one that was made `of_value`. The caller allows deep recursion."""
        return self._literals[0][0]([variables[name] for name in self._names])


def _expressions(values: logical.Values, operators: Sequence[_Operator]) -> Iterable[Expr]:
    for row in values.rows:
        yield from row
    for operator in operators:
        if isinstance(operator, logical.Filter):
            yield operator.predicate
        elif isinstance(operator, logical.Compute):
            yield from (expr for _, expr in operator.definitions)


def _step(operator: _Operator, inputs: Sequence[Column | Parameter]) -> Callable[[_Rows], _Rows]:
    if isinstance(operator, logical.Rank):
        return lambda rows: [[*row, number] for number, row in enumerate(rows, start=1)]
    if isinstance(operator, logical.Filter):
        test = evaluator(operator.predicate, inputs)
        return lambda rows: list(filter(test, rows))
    makers = [evaluator(expr, inputs) for _, expr in operator.definitions]
    return lambda rows: [row + [make(row) for make in makers] for row in rows]
