"""Arithmetic on exact numbers and on floats, and the checks that plans make."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.values.exact import Exact, aligned
from headrace.codegen.values.floats import is_finite
from headrace.codegen.values.value import SqlValue, unless_null
from headrace.jit import Float
from headrace.types.sqltype import Kind

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "abs": abs,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
}


def _float(site: CallSite) -> SqlValue:
    result: Float = _OPERATIONS[site.call.function](*(each.real for each in site.arguments))
    if len(site.arguments) == 2:
        result = result.to_single() if site.type.kind is Kind.REAL else result
        site.fail_if(~is_finite(result))  # Dividing by zero ends here too.
    return site.result(result)


def _divide(site: CallSite, dividend: Exact, divisor: Exact) -> tuple[Exact, Exact]:
    if divisor.low <= 0 <= divisor.high:
        site.fail_if(divisor.number == 0)
    return dividend.divided(divisor)


def _exact(site: CallSite) -> tuple[Exact, int]:
    """The result in full, and its scale."""
    name, scales = site.call.function, [argument.type.scale for argument in site.arguments]
    operands = [Exact.of(argument) for argument in site.arguments]
    if name in ("negate", "abs"):
        return operands[0].negated() if name == "negate" else operands[0].absolute(), scales[0]
    if name == "multiply":
        return operands[0].times(operands[1]), sum(scales)
    if name == "divide":
        shift = site.type.scale + scales[1] - scales[0]
        dividend, divisor = (
            operands[0].scaled_up(max(shift, 0)),
            operands[1].scaled_up(max(-shift, 0)),
        )
        return _divide(site, dividend, divisor)[0], site.type.scale
    left, right = aligned(*site.arguments)
    if name == "modulo":
        return _divide(site, left, right)[1], max(scales)
    return left.plus(right) if name == "add" else left.minus(right), max(scales)


def _arithmetic(site: CallSite) -> SqlValue:
    if site.type.is_float:
        return _float(site)
    result, scale = _exact(site)
    return site.exact_result(result.rescaled(scale, site.type.scale))


def _bitwise(site: CallSite) -> SqlValue:
    return site.result(_OPERATIONS[site.call.function](*(each.number for each in site.arguments)))


def _single_row(site: CallSite) -> SqlValue:
    value, count = site.arguments
    site.fail_if(unless_null(count.number > 1, count.null))
    return value.shaped(value.shape.as_type(site.type))


def _row_limit(site: CallSite) -> SqlValue:
    (count,) = site.arguments
    site.fail_if(count.is_null() | (count.number < 0))
    return site.exact_result(Exact.of(count))


FORMS: dict[str, Form] = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "modulo"), _arithmetic),
    **dict.fromkeys(("negate", "abs"), _arithmetic),
    **dict.fromkeys(("bit_and", "bit_or", "bit_xor"), _bitwise),
    "single_row": _single_row,
    "row_limit": _row_limit,
}
