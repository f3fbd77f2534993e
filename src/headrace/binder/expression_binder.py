"""Binds values and conditions. Their types come from `headrace.functions`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from headrace import functions
from headrace.binder.catalog import Catalog
from headrace.binder.columns import ColumnFactory
from headrace.binder.in_list import ConstantSets
from headrace.binder.limits import Budget
from headrace.binder.literals import bind_literal
from headrace.binder.messages import refusal
from headrace.binder.properties import has_subquery
from headrace.binder.scope import BoundQuery, Clause, Reference, Scope
from headrace.binder.type_names import bind_type
from headrace.errors import Error, not_supported
from headrace.functions.collations import collated, collation_of
from headrace.plan.expressions import (
    And,
    AnySubquery,
    Case,
    Column,
    Compare,
    Comparison,
    Constant,
    Exists,
    Expr,
    IsNull,
    Not,
    Or,
    Parameter,
    ScalarSubquery,
    walk,
)
from headrace.syntax import tree
from headrace.types.collation import equality_key
from headrace.types.rules import type_name
from headrace.types.sqltype import Value

# What makes the value of each variable, anew for each use, by the `equality_key` of its name.
Locals: TypeAlias = Mapping[str, Callable[[], Expr]]


class ExpressionBinder(ABC):
    """Binds one statement. After an error it is of no further use."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.factory = ColumnFactory()
        self.budget = Budget()
        self.view_depth = 0
        self.home: tree.ObjectName | None = None
        self.locals: Locals | None = None
        # While an aggregate's argument is being bound, the columns that it has used.
        self._aggregated: list[Reference] | None = None

    @abstractmethod
    def nested_query(
        self, query: tree.Query, outer: Scope | None, in_exists: bool = False
    ) -> BoundQuery:
        """Any query but the statement's own."""

    @abstractmethod
    def call(self, node: tree.FunctionCall, scope: Scope) -> Expr: ...

    @abstractmethod
    def user_call(self, node: tree.UserCall, scope: Scope) -> Expr: ...

    @contextmanager
    def within(self, home: tree.ObjectName | None, locals: Locals | None) -> Iterator[None]:
        """Bind part of a view, function or table, where the only variables are `locals`."""
        around = self.home, self.locals
        self.home, self.locals = home, locals
        yield
        self.home, self.locals = around

    def bind(self, node: tree.Expression | tree.Condition, scope: Scope) -> Expr:
        """A new expression each time, so that no subquery's columns are defined twice."""
        self.budget.enter(node)
        try:
            if isinstance(node, tree.Expression):
                expr = self._value(node, scope)
            else:
                expr = self._condition(node, scope)
        except Error as error:  # What `at_line_of` does, without its cost at every node.
            error.line = error.line or node.line
            raise
        self.budget.leave()
        return expr

    def use(self, reference: Reference) -> Column:
        """Note a use of a column, to be checked once it is known how its query groups."""
        if reference.scope.clause is Clause.ROW_COUNT:
            raise refusal(4115, reference.node, reference.column.name)
        if self._aggregated is not None:
            self._aggregated.append(reference)
        elif reference.scope.block is not None:
            reference.scope.block.references.append(reference)
        return reference.column

    def _value(self, node: tree.Expression, scope: Scope) -> Expr:
        match node:
            case tree.Literal():
                return bind_literal(node)
            case tree.ColumnName():
                return self.use(scope.resolve(node))
            case tree.Operation():
                operands = [self.bind(operand, scope) for operand in node.operands]
                return functions.operator(node.symbol, *operands)
            case tree.FunctionCall():
                return self.call(node, scope)
            case tree.Collate():
                operand = self.bind(node.operand, scope)
                return operand if operand is functions.NULL else collated(operand, node.name)
            case tree.UserCall():
                return self.user_call(node, scope)
            case tree.Variable():
                return self._variable(node)
            case tree.PartitionNumber():
                function = self.catalog.partition_function(node.function)
                if function is None:
                    raise refusal(208, node, node.function)
                return functions.partition_number(function, self.bind(node.operand, scope))
            case tree.Cast():
                return self._cast(node, scope)
            case tree.Case():
                return self._case(node, scope)
            case tree.Subquery():
                query = self._one_column(node.query, scope)
                return ScalarSubquery(query.relation, query.columns[0], query.columns[0].type)
        raise TypeError(node)

    def _condition(self, node: tree.Condition, scope: Scope) -> Expr:
        match node:
            case tree.Compare():
                return functions.compare(
                    node.op, self.bind(node.left, scope), self.bind(node.right, scope)
                )
            case tree.And():
                return _connect(And, [self.bind(term, scope) for term in node.terms])
            case tree.Or():
                return _connect(Or, [self.bind(term, scope) for term in node.terms])
            case tree.Not():
                return Not(self.bind(node.operand, scope))
            case tree.IsNull():
                return IsNull(self.bind(node.operand, scope))
            case tree.InList():
                return self._in_list(node, scope)
            case tree.Like():
                text, pattern = self.bind(node.operand, scope), self.bind(node.pattern, scope)
                escape = self.bind(node.escape, scope) if node.escape else None
                return functions.like(text, pattern, escape)
            case tree.Exists():
                return Exists(self._subquery(node.query, scope, in_exists=True).relation)
            case tree.Quantified():
                return self._quantified(node, scope)
        raise TypeError(node)

    def _variable(self, node: tree.Variable) -> Expr:
        is_system = node.name.startswith("@@")
        if is_system or self.locals is None:
            if (variable := self.catalog.variable(node.name)) is not None:
                return variable
        elif make := self.locals.get(equality_key(node.name)):
            return make()
        if is_system:
            raise not_supported(f"The system function {node.name.upper()}")
        raise refusal(137, node, node.name)

    def _cast(self, node: tree.Cast, scope: Scope) -> Expr:
        operand = self.bind(node.operand, scope)
        type = bind_type(node.type, in_cast=True)
        style = None
        if node.style is not None:
            bound = self.bind(node.style, scope)
            if not bound.type.is_integer:
                raise refusal(8116, node, type_name(bound.type), 3, "convert")
            style = self.present_number(bound, "A CONVERT style")
            if style is None:
                return Constant(None, type)
        return functions.convert(operand, type, explicit=True, style=style, trying=node.trying)

    def present_value(self, expr: Expr, role: str) -> Value:
        """The raw value of an expression that the shape of the plan depends on."""
        parts = list(walk(expr))
        if has_subquery(expr) or any(isinstance(part, Column) for part in parts):
            raise not_supported(f"{role} that depends on a column or a subquery")
        variables: dict[Column | Parameter, Value] = {
            part: self.catalog.value(part) for part in parts if isinstance(part, Parameter)
        }
        return functions.evaluate(expr, variables)

    def present_number(self, expr: Expr, role: str) -> int | None:
        value = self.present_value(expr, role)
        assert value is None or isinstance(value, int)
        return value

    def _case(self, node: tree.Case, scope: Scope) -> Expr:
        tests = [self.bind(test, scope) for test, _ in node.arms]
        results = [self.bind(result, scope) for _, result in node.arms]
        results.append(self.bind(node.default, scope) if node.default else functions.NULL)
        if all(result is functions.NULL for result in results):
            raise refusal(8133, node)
        (*results, default), type = functions.unify(results)
        return Case(tuple(zip(tests, results, strict=True)), default, type)

    def _in_list(self, node: tree.InList, scope: Scope) -> Expr:
        operand = self.bind(node.operand, scope)

        def copies() -> Iterator[Expr]:
            yield operand
            while True:
                yield self.bind(node.operand, scope)

        constants = ConstantSets(operand)
        items = [self.bind(item, scope) for item in node.items]
        is_collated = operand.type.is_text and bool(collation_of(operand, *items))
        others = [item for item in items if is_collated or not constants.add(item)]
        operands = copies()
        terms = constants.terms(operands)
        terms += [functions.compare(Comparison.EQ, next(operands), item) for item in others]
        return _connect(Or, terms)

    # Subqueries.

    def _subquery(self, query: tree.Query, scope: Scope, in_exists: bool = False) -> BoundQuery:
        if self._aggregated is not None:
            raise refusal(130, query)
        if scope.clause is Clause.GROUP_BY:
            raise refusal(144, query)
        return self.nested_query(query, scope, in_exists)

    def _one_column(self, query: tree.Query, scope: Scope) -> BoundQuery:
        bound = self._subquery(query, scope)
        if len(bound.columns) != 1:
            raise refusal(116, query)
        return bound

    def _quantified(self, node: tree.Quantified, scope: Scope) -> Expr:
        operand = self.bind(node.operand, scope)
        query = self._one_column(node.query, scope)
        op = node.op.opposite if node.every else node.op
        comparison = functions.compare(op, operand, query.columns[0])
        assert isinstance(comparison, Compare)
        relation, (column,) = self.factory.compute(query.relation, [comparison.right])
        test = AnySubquery(op, comparison.left, relation, column)
        return Not(test) if node.every else test


def _connect(connective: type[And | Or], terms: Iterable[Expr]) -> Expr:
    flat = [
        part for term in terms for part in (term.terms if isinstance(term, connective) else [term])
    ]
    return flat[0] if len(flat) == 1 else connective(tuple(flat))
