"""Expressions evaluated in Python, as nested closures over a row of raw values."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from types import MappingProxyType
from typing import Any, TypeAlias

from headrace.errors import INTERNAL, InternalError
from headrace.functions.comparison import comparer
from headrace.functions.registry import definition
from headrace.plan.expressions import (
    And,
    Call,
    Case,
    Coalesce,
    Column,
    Compare,
    Comparison,
    Constant,
    Expr,
    InList,
    IsNull,
    Not,
    Or,
    Parameter,
    ScalarSubquery,
    walk,
)
from headrace.types import collation
from headrace.types.sqltype import Value

Row: TypeAlias = Sequence[Value]
Evaluator: TypeAlias = Callable[[Row], Value]


def evaluate(
    expr: Expr, bindings: Mapping[Column | Parameter, Value] = MappingProxyType({})
) -> Value:
    """The value of an expression without subqueries."""
    if isinstance(expr, Constant):
        return expr.value
    return evaluator(expr, list(bindings))(list(bindings.values()))


def evaluator(expr: Expr, inputs: Sequence[Column | Parameter]) -> Evaluator:
    """A function from the values of `inputs` to the value of `expr`."""
    return evaluators_over(inputs)(expr)


def evaluators_over(inputs: Sequence[Column | Parameter]) -> Callable[[Expr], Evaluator]:
    """For many expressions of the same inputs, which are then gone through only once."""
    positions: dict[Expr, int] = {source: position for position, source in enumerate(inputs)}
    return lambda expr: _compile(expr, positions)


def can_fail(expr: Expr) -> bool:
    """Whether some row could make any part raise an error."""
    return any(
        isinstance(part, ScalarSubquery) or (isinstance(part, Call) and definition(part).can_fail)
        for part in walk(expr)
    )


def is_volatile(expr: Expr) -> bool:
    return any(isinstance(part, Call) and definition(part).volatile for part in walk(expr))


def _compile(expr: Expr, positions: Mapping[Expr, int]) -> Evaluator:
    operands = [_compile(operand, positions) for operand in expr.operands]
    match expr:
        case Constant(value=value):
            return lambda row: value
        case Column() | Parameter() if expr in positions:
            return itemgetter(positions[expr])
        case Call():
            function = definition(expr)
            if function.strict:
                return _strict(function.apply, operands)
            return lambda row: function.apply(*[operand(row) for operand in operands])
        case Compare():
            test = comparer(expr.op, expr.left.type, expr.right.type)
            return _is(test, *operands) if expr.op is Comparison.IS else _strict(test, operands)
        case InList():
            return _strict(_membership(expr), operands)
        case Not():
            return _strict(lambda truth: not truth, operands)
        case IsNull():
            return lambda row: operands[0](row) is None
        case And() | Or():
            return _connective(operands, decisive=isinstance(expr, Or))
        case Case():
            return _case(operands)
        case Coalesce():
            return _coalesce(operands)
    raise InternalError(f"A {type(expr).__name__} has no value outside a query.", INTERNAL)


def _strict(apply: Callable[..., Value], operands: list[Evaluator]) -> Evaluator:
    match operands:
        case [only]:
            return lambda row: None if (value := only(row)) is None else apply(value)
        case [first, second]:

            def binary(row: Row) -> Value:
                left, right = first(row), second(row)
                return None if left is None or right is None else apply(left, right)

            return binary

    def general(row: Row) -> Value:
        values = [operand(row) for operand in operands]
        return None if None in values else apply(*values)

    return general


def _is(equal: Callable[[Any, Any], bool], first: Evaluator, second: Evaluator) -> Evaluator:
    def run(row: Row) -> Value:
        left, right = first(row), second(row)
        return left is right if left is None or right is None else equal(left, right)

    return run


def _membership(expr: InList) -> Callable[[Any], bool]:
    type = expr.operand.type
    if not type.is_string:
        return frozenset(expr.values).__contains__
    key: Callable[[Any], object]
    key = collation.equality_key if type.is_text else lambda data: data.rstrip(b"\0")
    values: tuple[Any, ...] = expr.values
    keys = frozenset(map(key, values))
    return lambda value: key(value) in keys


def _connective(terms: list[Evaluator], *, decisive: bool) -> Evaluator:
    def run(row: Row) -> Value:
        result: bool | None = not decisive
        for term in terms:
            truth = term(row)
            if truth is None:
                result = None
            elif truth == decisive:
                return decisive
        return result

    return run


def _case(operands: list[Evaluator]) -> Evaluator:
    arms = list(zip(operands[:-1:2], operands[1::2], strict=True))

    def run(row: Row) -> Value:
        for condition, result in arms:
            if condition(row):
                return result(row)
        return operands[-1](row)

    return run


def _coalesce(choices: list[Evaluator]) -> Evaluator:
    def run(row: Row) -> Value:
        for choice in choices:
            if (value := choice(row)) is not None:
                return value
        return None

    return run
