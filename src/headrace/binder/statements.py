"""What the session binds: queries, view definitions and single values."""

from collections.abc import Sequence
from functools import partial

from headrace import functions
from headrace.binder.catalog import Catalog
from headrace.binder.columns import NO_SOURCE
from headrace.binder.messages import at_line_of, refusal
from headrace.binder.properties import has_subquery
from headrace.binder.query_binder import QueryBinder
from headrace.binder.scope import Clause, Scope, repeated_name
from headrace.binder.source_binder import column_names
from headrace.binder.type_names import bind_type
from headrace.plan.common import Target
from headrace.plan.expressions import Column, Expr, Parameter
from headrace.plan.logical import Query
from headrace.syntax import tree
from headrace.syntax.procedural import CreateTableFunction
from headrace.syntax.statements import CreateView, Select
from headrace.syntax.tree import ObjectName
from headrace.types.collation import equality_key
from headrace.types.sqltype import Field, SqlType


def bind_query(statement: Select, catalog: Catalog) -> Query:
    binder = QueryBinder(catalog)
    bound = binder.statement_query(statement.query)
    target = None
    if isinstance(statement.into, ObjectName):
        into = statement.into.base
        if "" in bound.names:
            raise refusal(1038, statement)
        if repeated := repeated_name(bound.names):
            raise refusal(2705, statement, repeated, into)
        target = Target(into, order=bound.order)
    fields = _fields(binder, bound.names, bound.columns)
    hints = binder.hints(statement.hints)
    return Query(bound.relation, tuple(bound.columns), fields, bound.order, hints, target)


def bind_view(statement: CreateView | CreateTableFunction, catalog: Catalog) -> tuple[Field, ...]:
    """Check a view before it is kept, and describe its columns."""
    name = statement.name.base
    if name.startswith("#"):
        raise refusal(4103, statement, name)
    binder = QueryBinder(catalog)
    parameters = statement.parameters if isinstance(statement, CreateTableFunction) else ()
    listed = statement.columns if isinstance(statement, CreateView) else ()
    arguments = {
        equality_key(each.name): partial(Parameter, each.name, bind_type(each.type))
        for each in parameters
    }
    bound = binder.view_query(statement, arguments)
    names = listed or bound.names
    if "" in names:
        raise refusal(4511, statement, names.index("") + 1)
    if repeated := repeated_name(names):
        raise refusal(4506, statement, repeated, name)
    names = column_names(bound.names, listed, name, statement)
    return _fields(binder, names, bound.columns)


def bind_scalar(
    expression: tree.Expression, catalog: Catalog, type: SqlType | None = None
) -> Expr | Query:
    """The value of a DECLARE, SET or PRINT, converted to `type` if that is given.

    If it holds a subquery, it is a query of one row and one column.
    """
    binder = QueryBinder(catalog)
    expr = binder.bind(expression, Scope((), Clause.WHERE, None))
    if type is not None:
        with at_line_of(expression):
            expr = functions.convert(expr, type)
    if not has_subquery(expr):
        return expr
    relation, columns = binder.factory.compute(NO_SOURCE, [expr])
    return Query(relation, tuple(columns), _fields(binder, [""], columns))


def bind_condition(condition: tree.Condition, catalog: Catalog) -> Expr | Query:
    """The test of an IF or a WHILE, as 1 if it is true and otherwise 0."""
    yes, no = (tree.Literal(condition.line, tree.LiteralKind.NUMBER, digit) for digit in "10")
    return bind_scalar(tree.Case(condition.line, ((condition, yes),), no), catalog)


def _fields(
    binder: QueryBinder, names: Sequence[str], columns: Sequence[Column]
) -> tuple[Field, ...]:
    return tuple(
        Field(name, column.type, binder.factory.is_nullable(column), column.collation)
        for name, column in zip(names, columns, strict=True)
    )
