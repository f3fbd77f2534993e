"""Mathematical functions, and GREATEST and LEAST."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from headrace.codegen.forms.casts import from_float
from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.values import comparing
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.floats import LAST_EXACT_POWER, is_finite, scaled_to_whole
from headrace.codegen.values.value import Shape, SqlValue, ValueVariable, unless_null
from headrace.jit import Float, Int
from headrace.jit.system import mathematical
from headrace.plan.expressions import Comparison
from headrace.types.numbers import power_of_ten
from headrace.types.sqltype import MAX_PRECISION

_OF_FLOATS: dict[str, Callable[..., Float]] = {
    **{
        name: partial(mathematical, name)
        for name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
    },
    "atn2": partial(mathematical, "atan2"),
    "cot": lambda angle: angle.fn.float(1.0) / mathematical("tan", angle),
    "square": lambda number: number * number,
    "degrees": lambda angle: angle * (180 / math.pi),
    "radians": lambda angle: angle * (math.pi / 180),
}


def _finite(site: CallSite, result: Float) -> SqlValue:
    site.fail_if(~is_finite(result))
    return site.result(result)


def _of_floats(site: CallSite) -> SqlValue:
    return _finite(site, _OF_FLOATS[site.call.function](*(each.real for each in site.arguments)))


def _log(site: CallSite) -> SqlValue:
    logs = [mathematical("log", each.real) for each in site.arguments]
    result = reduce(Float.__truediv__, logs)
    is_easy = reduce(Int.__and__, map(is_finite, (result, *logs)))
    return site.unless(~is_easy, site.result(result))


def _power(site: CallSite) -> SqlValue | None:
    result = mathematical("pow", *(each.real for each in site.arguments))
    return _finite(site, result) if site.type.is_float else from_float(site, result)


def _sign(site: CallSite) -> SqlValue:
    (value,) = site.arguments
    if site.type.is_float:
        sign = (value.real > 0.0).unsigned() - (value.real < 0.0).unsigned()
        return site.result(sign.to_float())
    sign = (value.number > 0).unsigned() - (value.number < 0).unsigned()
    return site.exact_result(Exact(sign, -1, 1).scaled_up(site.type.scale))


def _whole(site: CallSite) -> SqlValue:
    (value,), is_floor = site.arguments, site.call.function == "floor"
    if site.type.is_float:
        return site.result(mathematical("floor" if is_floor else "ceil", value.real) + 0.0)
    exact = Exact.of(value)
    whole, rest = exact.divided(exact.constant(power_of_ten(value.type.scale)))
    step = (rest.number < 0).signed() if is_floor else (rest.number > 0).unsigned()
    return site.exact_result(whole.plus(Exact(step, -1, 1)).scaled_up(site.type.scale))


def _round(site: CallSite) -> SqlValue | None:
    value, places, truncates = site.arguments[0], site.constant(1), site.constant(2)
    if not isinstance(places, int) or truncates is None:
        return None
    if site.type.is_float:
        if not 0 <= places <= LAST_EXACT_POWER:
            return None
        whole, fits = scaled_to_whole(value.real, places, bool(truncates))
        return site.unless(~fits, site.result(whole.to_float() / float(power_of_ten(places))))
    exact, digits = Exact.of(value), min(max(site.type.scale - places, 0), MAX_PRECISION + 1)
    if truncates:
        units = exact.divided(exact.constant(power_of_ten(digits)))[0]
    else:
        units = exact.rescaled(digits, 0)
    return site.exact_result(units.scaled_up(digits))


def _extreme(site: CallSite) -> SqlValue:
    op = Comparison.GT if site.call.function == "greatest" else Comparison.LT
    best = ValueVariable(site.fn, Shape.union(site.type, [each.shape for each in site.arguments]))
    best.set(site.arguments[0])
    for value in site.arguments[1:]:
        beats = best.get().is_null() | comparing.test(op, value, best.get())
        with site.fn.when(unless_null(beats, value.null)):
            best.set(value)
    return best.get()


FORMS: dict[str, Form] = {
    **dict.fromkeys(_OF_FLOATS, _of_floats),
    **dict.fromkeys(("floor", "ceiling"), _whole),
    **dict.fromkeys(("greatest", "least"), _extreme),
    "log": _log,
    "power": _power,
    "sign": _sign,
    "round": _round,
}
