"""The built-in sources of rows: OPENROWSET, GENERATE_SERIES and STRING_SPLIT."""

from collections.abc import Sequence

from headrace import functions
from headrace.binder.catalog import Catalog
from headrace.binder.columns import NO_SOURCE, ColumnFactory
from headrace.binder.messages import refusal
from headrace.binder.scope import repeated_name
from headrace.binder.type_names import bind_type
from headrace.errors import not_supported
from headrace.files import FileColumn
from headrace.functions.conversion import as_text
from headrace.plan.common import RowFunction, TableRef
from headrace.plan.expressions import Case, Column, Comparison, Constant, Expr
from headrace.plan.logical import Generate, Relation
from headrace.syntax import tree
from headrace.syntax.lexer import incorrect_syntax
from headrace.types.rules import type_name, varying
from headrace.types.sqltype import BIGINT, INT, Field, Kind, SqlType, varchar


def open_rowset(node: tree.OpenRowset, catalog: Catalog) -> TableRef:
    if repeated := repeated_name([name for name, _ in node.options]):
        raise incorrect_syntax(repeated, node.line)
    options = dict(node.options)
    format = options.pop("FORMAT", None)
    columns = None
    if node.columns is not None:
        if repeated := repeated_name([column.name for column in node.columns]):
            raise refusal(8156, node, repeated, node.alias.name if node.alias else "OPENROWSET")
        columns = [
            FileColumn(Field(column.name, bind_type(column.type)), column.ordinal)
            for column in node.columns
        ]
        if any(column.field.type.kind is Kind.GUID for column in columns):
            raise not_supported("A uniqueidentifier in the WITH of OPENROWSET")
    return catalog.files(node.paths, None if format is None else str(format), options, columns)


def series_arguments(
    node: tree.TableFunction, arguments: Sequence[Expr]
) -> tuple[list[Expr], SqlType]:
    """Start, stop and perhaps step, in the type of the series."""
    if not 2 <= len(arguments) <= 3:
        raise refusal(313 if len(arguments) < 2 else 8144, node, "GENERATE_SERIES")
    types = [argument.type for argument in arguments if argument is not functions.NULL]
    are_numbers = all(type.is_integer or type.kind is Kind.DECIMAL for type in types)
    if not are_numbers or len({type.kind for type in types}) > 1:
        raise refusal(5373, node)
    return functions.unify(arguments)


def open_series(
    node: tree.TableFunction, arguments: Sequence[int | None], type: SqlType, catalog: Catalog
) -> TableRef:
    values = [value for value in arguments if value is not None]
    if len(values) < len(arguments):
        return catalog.series(1, 0, 1, type)  # A NULL argument makes the series empty.
    start, stop, *given = values
    step = given[0] if given else 10**type.scale * (1 if start <= stop else -1)
    if step == 0:
        raise refusal(4199, node, step)
    return catalog.series(start, stop, step, type)


def series(
    arguments: Sequence[Expr], type: SqlType, factory: ColumnFactory
) -> tuple[Relation, list[str], list[Column]]:
    """A series whose arguments differ from row to row."""
    start, stop, *given = arguments
    up, down, zero = (Constant(sign * 10**type.scale, type) for sign in (1, -1, 0))
    step: Expr = Case(((functions.compare(Comparison.LE, start, stop), up),), down, type)
    if given:
        message = "Argument value 0 is invalid for argument 3 of generate_series function."
        is_zero = functions.compare(Comparison.EQ, given[0], zero)
        step = Case(((is_zero, functions.refusal(type, 4199, message)),), given[0], type)
    value, ordinal = factory.new(type, "value", nullable=False), factory.new(BIGINT)
    return (
        Generate(NO_SOURCE, RowFunction.SERIES, (start, stop, step), value, ordinal),
        ["value"],
        [value],
    )


def split(
    node: tree.TableFunction, arguments: Sequence[Expr], factory: ColumnFactory
) -> tuple[Relation, list[str], list[Column]]:
    if not 2 <= len(arguments) <= 3:
        raise refusal(313 if len(arguments) < 2 else 8144, node, "STRING_SPLIT")
    text, separator = (as_text(each) if each is functions.NULL else each for each in arguments[:2])
    for position, argument in enumerate((text, separator), start=1):
        if not argument.type.is_text:
            raise refusal(8116, node, type_name(argument.type), position, "string_split")
    if not all(isinstance(each, Constant) for each in arguments[2:]):
        raise refusal(8748, node)
    message = "Procedure expects parameter 'separator' of type 'nchar(1)/nvarchar(1)'."
    padded = functions.operator("+", separator, Constant(".", varchar(1)))
    is_one = functions.compare(Comparison.EQ, functions.call("LEN", [padded]), Constant(2, INT))
    separator = Case(
        ((is_one, separator),), functions.refusal(separator.type, 214, message), separator.type
    )
    columns = [
        factory.new(varying(text.type), "value", like=[text]),
        factory.new(BIGINT, "ordinal"),
    ]
    relation = Generate(NO_SOURCE, RowFunction.SPLIT, (text, separator), *columns)
    shown = columns[: 2 if arguments[2:] and functions.evaluate(arguments[2]) else 1]
    return relation, [column.name for column in shown], shown
