"""What the arithmetic and bitwise operators compute."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

from headrace.functions import faults
from headrace.functions.registry import Definition, defines
from headrace.plan.expressions import Call, Constant, Expr
from headrace.types import temporal
from headrace.types.numbers import divide_truncating, power_of_ten, rescale, to_single
from headrace.types.sqltype import Kind, SqlType


def _remainder(dividend: int, divisor: int) -> int:
    """It has the dividend's sign."""
    return dividend - divisor * divide_truncating(dividend, divisor)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "modulo": _remainder,
    "negate": operator.neg,
    "abs": abs,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
}


@defines("bit_and", "bit_or", "bit_xor")
def _bitwise(call: Call) -> Definition:
    return Definition(_OPERATIONS[call.function])


@defines("add", "subtract", "multiply", "divide", "modulo", "negate", "abs")
def _arithmetic(call: Call) -> Definition:
    if call.type.is_float:
        return _float_arithmetic(call)
    arguments = tuple((argument.type.scale, _ends(argument)) for argument in call.arguments)
    return _exact_arithmetic(call.function, call.type, arguments)


@lru_cache(maxsize=1024)
def _exact_arithmetic(
    name: str, type: SqlType, arguments: tuple[tuple[int, tuple[int, int]], ...]
) -> Definition:
    """Of each argument's scale and ends. Planning asks about one call many times."""
    scales, ends = zip(*arguments, strict=True)
    compute = _exact_operation(name, type.scale, scales)
    low, high = type.bounds

    def apply(*operands: int) -> int:
        try:
            result = compute(*operands)
        except ZeroDivisionError:
            raise faults.division_by_zero() from None
        if not low <= result <= high:
            raise faults.overflow(type)
        return result

    # With a divisor of one sign, an operation is greatest and least at the ends of its operands.
    may_divide_by_zero = name in ("divide", "modulo") and ends[1][0] <= 0 <= ends[1][1]
    can_fail = may_divide_by_zero or any(
        not low <= compute(*corner) <= high for corner in product(*ends)
    )
    return Definition(apply, can_fail)


def _ends(operand: Expr) -> tuple[int, int]:
    if isinstance(operand, Constant) and isinstance(operand.value, int):
        return operand.value, operand.value
    return operand.type.bounds


def _exact_operation(name: str, scale: int, scales: Sequence[int]) -> Callable[..., int]:
    """The operation on raw operands, giving a raw result of any size."""
    operation = _OPERATIONS[name]
    if len(scales) == 1:
        return lambda operand: rescale(operation(operand), scales[0], scale)
    left_scale, right_scale = scales
    if name == "multiply":
        return lambda left, right: rescale(left * right, left_scale + right_scale, scale)
    if name == "divide":
        up, down = power_of_ten(scale + right_scale), power_of_ten(left_scale)
        return lambda left, right: divide_truncating(left * up, right * down)
    common = max(scales)
    left_unit, right_unit = power_of_ten(common - left_scale), power_of_ten(common - right_scale)
    return lambda left, right: rescale(
        operation(left * left_unit, right * right_unit), common, scale
    )


def finite(number: float, type: SqlType) -> float:
    """A computed float as a value of `type`."""
    if type.kind is Kind.REAL:
        number = to_single(number)
    if not math.isfinite(number):
        raise faults.overflow(type)
    return number


def _float_arithmetic(call: Call) -> Definition:
    operation = _OPERATIONS[call.function]
    if len(call.arguments) == 1:
        return Definition(operation)

    def apply(left: float, right: float) -> float:
        try:
            return finite(operation(left, right), call.type)
        except ZeroDivisionError:
            raise faults.division_by_zero() from None

    return Definition(apply, can_fail=True)


@defines("add_days", "subtract_days")
def _day_arithmetic(call: Call) -> Definition:
    sign = 1 if call.function == "add_days" else -1
    low, high = call.type.bounds

    def apply(left: int, right: int) -> int:
        result = temporal.from_moment(left + sign * (right - temporal.TICK_ZERO), call.type)
        if not low <= result <= high:
            raise faults.overflow(call.type)
        return result

    return Definition(apply, can_fail=True)
