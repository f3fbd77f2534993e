"""The conversions that are common in large queries."""

from __future__ import annotations

from headrace.codegen.forms.dates import day_of
from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.forms.strings import build_string, fit_text
from headrace.codegen.values import numerals
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.floats import (
    LARGEST_SCALED,
    LAST_EXACT_POWER,
    is_finite,
    scaled_to_whole,
)
from headrace.codegen.values.value import SqlValue
from headrace.jit import Float
from headrace.storage.words import WORD_MAX, WORD_MIN
from headrace.types import rules
from headrace.types.numbers import exact_text, power_of_ten
from headrace.types.sqltype import MAX_LENGTH, MONEY_KINDS, TICKS_PER_DAY, TIMESTAMP_KINDS, Kind

_EXACT_IN_A_FLOAT = 2**53


def _float_result(site: CallSite, number: Float) -> SqlValue:
    if site.type.kind is Kind.REAL:
        number = number.to_single()
        site.fail_if(~is_finite(number))
    return site.result(number)


def _from_exact(site: CallSite, value: SqlValue) -> SqlValue | None:
    source, target, exact = value.type, site.type, Exact.of(value)
    if target.kind is Kind.BIT:
        return site.result((exact.number != 0).unsigned())
    if target.is_integer and source.kind is Kind.DECIMAL:
        return site.exact_result(exact.divided(exact.constant(power_of_ten(source.scale)))[0])
    if target.is_exact:
        return site.exact_result(exact.rescaled(source.scale, target.scale))
    if target.is_float and source.scale <= LAST_EXACT_POWER:
        # One division of two exact floats is rounded correctly.
        number = exact.number.signed().to_float() / float(power_of_ten(source.scale))
        easy = site.result(number.to_single() if target.kind is Kind.REAL else number)
        limit = _EXACT_IN_A_FLOAT if source.scale else 2**63 - 1
        is_hard = exact.is_outside(-limit, limit)
        return easy if is_hard is None else site.unless(is_hard, easy)
    if target.is_text and not rules.is_padded(target) and source.kind not in MONEY_KINDS:
        view, _ = build_string(site, numerals.write_number, exact.number.signed(), source.scale)
        digits, is_hard = site.result(view, transient=True), exact.is_outside(WORD_MIN, WORD_MAX)
        longest = max(len(exact_text(end, source.scale)) for end in (exact.low, exact.high))
        if target.length != MAX_LENGTH and longest > target.length:
            is_long = view.length > target.length
            is_hard = is_long if is_hard is None else is_hard | is_long
        return digits if is_hard is None else site.unless(is_hard, digits)
    return None


def from_float(site: CallSite, number: Float) -> SqlValue | None:
    target = site.type
    if target.is_float:
        return _float_result(site, number)
    if target.kind is Kind.BIT:
        return site.result((number != 0.0).unsigned())
    if not target.is_exact or target.scale > LAST_EXACT_POWER:
        return None
    whole, fits = scaled_to_whole(number, target.scale, truncates=target.is_integer)
    low, high = (min(max(end, -LARGEST_SCALED), LARGEST_SCALED) for end in target.bounds)
    is_hard = ~fits | (whole < low) | (whole > high)
    return site.unless(is_hard, site.exact_result(Exact(whole, low, high)))


def _from_text(site: CallSite, value: SqlValue) -> SqlValue | None:
    target = site.type
    if target.is_text:
        return fit_text(site, value)
    if not target.is_exact or target.kind is Kind.BIT:
        return None
    places = -1 if target.is_integer else target.scale
    number = numerals.read_number(site.fn, *value.view, places)
    low, high = (min(max(end, -WORD_MAX), WORD_MAX) for end in target.bounds)
    return site.unless(
        (number < low) | (number > high), site.exact_result(Exact(number, low, high))
    )


def _from_temporal(site: CallSite, value: SqlValue) -> SqlValue | None:
    source, target, exact = value.type, site.type, Exact.of(value)
    if target.kind is Kind.DATE and source.kind is not Kind.TIME:
        return site.exact_result(day_of(value))
    if source.kind is Kind.DATE and target.kind in TIMESTAMP_KINDS:
        return site.exact_result(exact.times(exact.constant(TICKS_PER_DAY)))
    widens = target.kind is Kind.DATETIME2 and target.scale >= source.scale
    return site.exact_result(exact) if widens and source.kind in TIMESTAMP_KINDS else None


def _cast(site: CallSite) -> SqlValue | None:
    (value,) = site.arguments
    if site.call.options:
        return None
    if value.type.is_exact:
        return _from_exact(site, value)
    if value.type.is_float:
        return from_float(site, value.real)
    if value.type.is_text:
        return _from_text(site, value)
    return _from_temporal(site, value) if value.type.is_temporal else None


FORMS: dict[str, Form] = {"cast": _cast, "try_cast": _cast}
