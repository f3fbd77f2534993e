"""Comparisons: their typing, and the order of raw values."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cmp_to_key
from typing import Any

from headrace.functions import faults
from headrace.functions.collations import comparable, rule_of
from headrace.functions.conversion import convert, type_nulls
from headrace.plan.expressions import Compare, Comparison, Expr
from headrace.types import collation, rules
from headrace.types.numbers import power_of_ten
from headrace.types.sqltype import TIMESTAMP_KINDS, Kind, SqlType, Value, datetime2
from headrace.types.temporal import TICK_DIGITS

_NAMES = {
    Comparison.EQ: "equal to",
    Comparison.NE: "not equal to",
    Comparison.LT: "less than",
    Comparison.LE: "less than or equal to",
    Comparison.GT: "greater than",
    Comparison.GE: "greater than or equal to",
    Comparison.IS: "is",
}
OPERATORS: dict[Comparison, Callable[[Any, Any], Any]] = {
    Comparison.EQ: operator.eq,
    Comparison.NE: operator.ne,
    Comparison.LT: operator.lt,
    Comparison.LE: operator.le,
    Comparison.GT: operator.gt,
    Comparison.GE: operator.ge,
    Comparison.IS: operator.eq,
}


def compare(op: Comparison, left: Expr, right: Expr) -> Expr:
    """A comparison, with a conversion only where the two raw forms differ."""
    left, right = type_nulls(left, right)
    if left.type.is_text and right.type.is_text:
        rule = rule_of(left, right)
        return Compare(op, comparable(left, rule), comparable(right, rule))
    if _raw_form(left.type) == _raw_form(right.type):
        return Compare(op, left, right)
    type = rules.dominant(left.type, right.type)
    if left.type.is_temporal and right.type.is_temporal:
        if Kind.TIME in (left.type.kind, right.type.kind):
            raise faults.incompatible_operands(left.type, right.type, _NAMES[op])
        type = datetime2()  # Unlike a datetime, it holds every date.
    elif type.kind in (Kind.TIME, Kind.DATETIME2):
        type = replace(type, scale=TICK_DIGITS)  # Text is not rounded to the other side's scale.
    elif type.is_text:
        type = rules.varying(rules.common_type(left.type, right.type))
    left, right = (
        side if _raw_form(side.type) == _raw_form(type) else convert(side, type)
        for side in (left, right)
    )
    return Compare(op, left, right)


def _raw_form(type: SqlType) -> Kind:
    """One kind for each set of types whose raw values compare with each other."""
    if type.is_exact:
        return Kind.DECIMAL
    if type.is_float:
        return Kind.FLOAT
    if type.is_string and type.kind is not Kind.GUID:
        return Kind.VARCHAR if type.is_text else Kind.VARBINARY
    return Kind.DATETIME2 if type.kind in TIMESTAMP_KINDS else type.kind


def comparer(op: Comparison, left: SqlType, right: SqlType) -> Callable[[Any, Any], bool]:
    """The test of two raw values, neither NULL."""
    test: Callable[[Any, Any], bool] = OPERATORS[op]
    if left.is_text and test in (operator.eq, operator.ne):
        return lambda a, b: test(collation.equality_key(a), collation.equality_key(b))
    if left.is_text:
        return lambda a, b: test(collation.compare(a, b), 0)
    if left.is_binary:
        return lambda a, b: test(collation.compare_binary(a, b), 0)
    if left.is_exact and left.scale != right.scale:
        left_unit, right_unit = power_of_ten(left.scale), power_of_ten(right.scale)
        return lambda a, b: test(a * right_unit, b * left_unit)
    return test


def row_key(
    types: Sequence[SqlType], descending: Sequence[bool]
) -> Callable[[Sequence[Value]], Any]:
    """A key that sorts rows of raw values as ORDER BY does."""
    tests = [comparer(Comparison.LT, type, type) for type in types]

    def order(left: Sequence[Value], right: Sequence[Value]) -> int:
        for a, b, is_less, is_reversed in zip(left, right, tests, descending, strict=True):
            if a is None or b is None:
                sign = (b is None) - (a is None)
            else:
                sign = is_less(b, a) - is_less(a, b)
            if sign:
                return -sign if is_reversed else sign
        return 0

    return cmp_to_key(order)
