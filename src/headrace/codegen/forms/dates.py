"""Date arithmetic. Days are counted from 0000-03-01 inside it, so that nothing is negative and
a leap day ends its year."""

from __future__ import annotations

from typing import NamedTuple

from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.value import SqlValue
from headrace.jit import Int
from headrace.types.sqltype import FIRST_DAY, LAST_DAY, TICKS_PER_DAY, TICKS_PER_SECOND, Kind
from headrace.types.temporal import TICKS_PER_HOUR, TICKS_PER_MINUTE

_DAYS_BEFORE_1970 = 719_468
_DAYS_IN_400_YEARS = 146_097
_DAYS_IN_4_YEARS = 1_461
_DAYS_FROM_A_SUNDAY_TO_1970 = 719_163  # 0000-12-31 was one.
_MONTH_NUMBERS = 12, 9999 * 12 + 11
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1, "dayofyear": 1, "weekday": 1}
_CLOCK = {
    "hour": (TICKS_PER_HOUR, 24),
    "minute": (TICKS_PER_MINUTE, 60),
    "second": (TICKS_PER_SECOND, 60),
}


class _Civil(NamedTuple):
    month_number: Int  # The year times 12, plus the month counted from 0.
    day: Int  # Counted from 0.


def _floor(exact: Exact, unit: int, origin: int) -> Exact:
    """`exact // unit`, where `origin * unit` is below it."""
    low, high = exact.low // unit, exact.high // unit
    return Exact((exact.number - origin * unit).quotient(unit) + origin, low, high)


def day_of(value: SqlValue) -> Exact:
    exact = Exact.of(value)
    return exact if value.type.kind is Kind.DATE else _floor(exact, TICKS_PER_DAY, FIRST_DAY)


def _small_quotient(number: Int, divisor: int) -> Int:
    """Exact below 2**24, and cheap even in unoptimised code, which would really divide."""
    shift = 24 + divisor.bit_length()
    return (number * (-(-(1 << shift) // divisor))) >> shift


def _civil(day: Int) -> _Civil:
    quarter_days = (day + _DAYS_BEFORE_1970) * 4 + 3
    century = _small_quotient(quarter_days, _DAYS_IN_400_YEARS)
    in_century = (quarter_days - century * _DAYS_IN_400_YEARS) | 3
    year = _small_quotient(in_century, _DAYS_IN_4_YEARS)
    day_of_year = (in_century - year * _DAYS_IN_4_YEARS) >> 2
    month = _small_quotient(day_of_year * 5 + 2, 153)
    day_of_month = day_of_year - _small_quotient(month * 153 + 2, 5)
    return _Civil((century * 100 + year) * 12 + month + 2, day_of_month)


def _first_day(month_number: Int) -> Int:
    year = _small_quotient(month_number - 2, 12)
    month = month_number - 2 - year * 12
    century = _small_quotient(year, 100)
    days = year * 365 + (year >> 2) - century + (century >> 2)
    return days + _small_quotient(month * 153 + 2, 5) - _DAYS_BEFORE_1970


def _weeks_and_weekday(day: Int) -> tuple[Int, Int]:
    since_sunday = day + _DAYS_FROM_A_SUNDAY_TO_1970
    weeks = _small_quotient(since_sunday, 7)
    return weeks, since_sunday - weeks * 7 + 1


def _datepart(site: CallSite) -> SqlValue | None:
    (value,), part = site.arguments, site.call.options[0]
    if part in _CLOCK:
        unit, count = _CLOCK[str(part)]
        units = (value.number - FIRST_DAY * TICKS_PER_DAY).quotient(unit)
        return site.exact_result(Exact(units.remainder(count), 0, count - 1))
    if part not in {*_MONTHS, *_DAYS} or site.call.options[1:]:
        return None
    day = day_of(value).number
    weekday = _weeks_and_weekday(day)[1]
    if part == "weekday":
        return site.exact_result(Exact(weekday, 1, 7))
    civil = _civil(day)
    year = _small_quotient(civil.month_number, 12)
    if part == "year":
        return site.exact_result(Exact(year, 1, 9999))
    if part == "day":
        return site.exact_result(Exact(civil.day + 1, 1, 31))
    if part in _DAYS:
        day_of_year = day - _first_day(year * 12) + 1
        if part == "week":
            return site.exact_result(Exact(_small_quotient(day_of_year - weekday + 13, 7), 1, 54))
        return site.exact_result(Exact(day_of_year, 1, 366))
    month = _small_quotient(civil.month_number - year * 12, _MONTHS[str(part)])
    return site.exact_result(Exact(month + 1, 1, 12))


def _months_on(site: CallSite, civil: _Civil, months: Exact) -> Int:
    target = Exact(civil.month_number, *_MONTH_NUMBERS).plus(months)
    site.fail_if(target.is_outside(*_MONTH_NUMBERS))
    return target.number.signed()


def _eomonth(site: CallSite) -> SqlValue:
    day, months = site.arguments
    month_number = _months_on(site, _civil(day.number), Exact.of(months))
    return site.result(_first_day(month_number + 1) - 1)


def _datefromparts(site: CallSite) -> SqlValue:
    year, month, day = (each.number for each in site.arguments)
    site.fail_if(~(year - 1).below(9999) | ~(month - 1).below(12))
    first, next_first = (_first_day(year * 12 + month - back) for back in (1, 0))
    site.fail_if(~(day - 1).below(next_first - first))
    return site.result(first + day - 1)


def _datetrunc(site: CallSite) -> SqlValue | None:
    (value,), part = site.arguments, str(site.call.options[0])
    if part in _CLOCK:
        periods = _period(value, part)
        return site.result(periods.number * _CLOCK[part][0])
    if part not in {*_MONTHS, *_DAYS} or site.call.options[1:]:
        return None
    day = day_of(value)
    if part in _MONTHS:
        first = _first_day(_period(value, part).number * _MONTHS[part])
        day = Exact(first, FIRST_DAY, LAST_DAY)
    elif part == "week":
        day = day.minus(Exact(_weeks_and_weekday(day.number)[1] - 1, 0, 6))
    unit = 1 if value.type.kind is Kind.DATE else TICKS_PER_DAY
    return site.exact_result(day.times(day.constant(unit)))


def _dateadd(site: CallSite) -> SqlValue | None:
    (count, value), part = site.arguments, str(site.call.options[0])
    number, start = Exact.of(count), Exact.of(value)
    if value.type.kind in (Kind.TIME, Kind.SMALLDATETIME):
        return None
    if part in _CLOCK:
        return site.exact_result(start.plus(number.times(number.constant(_CLOCK[part][0]))))
    if part in _DAYS:
        days = number.times(number.constant(_DAYS[part]))
    elif part in _MONTHS:
        day = day_of(value).number
        civil = _civil(day)
        month_number = _months_on(site, civil, number.times(number.constant(_MONTHS[part])))
        new_day = (_first_day(month_number) + civil.day).min(_first_day(month_number + 1) - 1)
        days = Exact(new_day - day, FIRST_DAY - LAST_DAY, LAST_DAY - FIRST_DAY)
    else:
        return None
    unit = 1 if value.type.kind is Kind.DATE else TICKS_PER_DAY
    return site.exact_result(start.plus(days.times(days.constant(unit))))


def _period(value: SqlValue, part: str) -> Exact:
    """The number of the year, week, hour or other part that a moment lies in."""
    if part in _CLOCK:
        ticks = Exact.of(value)
        if value.type.kind is Kind.DATE:
            ticks = ticks.times(ticks.constant(TICKS_PER_DAY))
        unit = _CLOCK[part][0]
        return _floor(ticks, unit, FIRST_DAY * TICKS_PER_DAY // unit)
    day = day_of(value)
    if part in _MONTHS:
        return Exact(_small_quotient(_civil(day.number).month_number, _MONTHS[part]), 0, 120_000)
    return Exact(_weeks_and_weekday(day.number)[0], 0, 530_000) if part == "week" else day


def _datediff(site: CallSite) -> SqlValue | None:
    (start, end), part = site.arguments, str(site.call.options[0])
    if Kind.TIME in (start.type.kind, end.type.kind) or part not in {*_MONTHS, *_DAYS, *_CLOCK}:
        return None
    return site.exact_result(_period(end, part).minus(_period(start, part)))


FORMS: dict[str, Form] = {
    **dict.fromkeys(("datediff", "datediff_big"), _datediff),
    "datepart": _datepart,
    "dateadd": _dateadd,
    "datetrunc": _datetrunc,
    "eomonth": _eomonth,
    "datefromparts": _datefromparts,
}
