"""Functions that cut and build strings."""

from __future__ import annotations

from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.values import text
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.value import SqlValue
from headrace.errors import DataError
from headrace.jit import Bool, Int, Ptr, Routine
from headrace.runtime.memory import Buffer
from headrace.storage.views import MAX_STRING_BYTES, VIEW_BYTES, View
from headrace.types import rules
from headrace.types.sqltype import MAX_LENGTH, Kind

_MOST_JOINED_PARTS = 16


def _part_of(
    site: CallSite, cut: Routine[None], value: SqlValue, *arguments: Int | int
) -> SqlValue:
    """A string that shares the bytes of `value`."""
    out = site.fn.buffer(VIEW_BYTES)
    cut(site.fn, out, *value.view, *arguments)
    return site.result(View.load(out), value.shape.transient)


def build_string(
    site: CallSite, build: Routine[Int], *arguments: Int | Ptr | int
) -> tuple[View, Int]:
    """A transient string, in a buffer that belongs to this call site, and the routine's status."""
    fn = site.fn
    out = fn.buffer(VIEW_BYTES)
    status = build(fn, out, fn.task, fn.branch.state(Buffer).at(fn), *arguments)
    fn.ret_if(status == 0)
    return View.load(out), status


def _longest(value: SqlValue) -> int:
    return MAX_STRING_BYTES if value.type.length == MAX_LENGTH else value.type.length


def fit_text(site: CallSite, value: SqlValue) -> SqlValue:
    """Cut or pad text to the length of the call's type."""
    length = site.type.length
    if length != MAX_LENGTH and _longest(value) > length:
        value = _part_of(site, text.cut, value, 0, length)
    if rules.is_padded(site.type):
        return site.result(build_string(site, text.pad, *value.view, length)[0], transient=True)
    return site.result(value.view, value.shape.transient)


def _joined(site: CallSite, left: View, right: View) -> View:
    site.fn.fail_if(left.length + right.length > MAX_STRING_BYTES, _too_long)
    return build_string(site, text.concatenate, *left, *right)[0]


def cut_to_length(site: CallSite, view: View) -> SqlValue:
    """A string that was built, as far as the call's type holds it."""
    built = site.result(view, transient=True)
    if site.type.length == MAX_LENGTH:
        return built
    return _part_of(site, text.cut, built, 0, site.type.length)


def _concatenate(site: CallSite) -> SqlValue | None:
    left, right = site.arguments
    if not site.type.is_text:
        return None
    joined = _joined(site, left.view, right.view)
    if _longest(left) + _longest(right) <= site.type.length:
        return site.result(joined, transient=True)
    return cut_to_length(site, joined)


def _only_if(condition: Bool, view: View) -> View:
    """Or else the empty string."""
    return View(condition.select(view.head, 0), condition.select(view.tail, 0))


def _concat_ws(site: CallSite) -> SqlValue | None:
    separator, *parts = site.arguments
    if len(parts) > _MOST_JOINED_PARTS:
        return None
    has_parts = ~parts[0].is_null()
    joined = _only_if(has_parts, parts[0].view)
    for part in parts[1:]:
        is_separated = has_parts & ~part.is_null() & ~separator.is_null()
        joined = _joined(site, joined, _only_if(is_separated, separator.view))
        joined = _joined(site, joined, _only_if(~part.is_null(), part.view))
        has_parts |= ~part.is_null()
    return cut_to_length(site, joined)


def _stuff(site: CallSite) -> SqlValue:
    value, start, length, new = site.arguments
    first, removed = _clamped(Exact.of(start)), _clamped(Exact.of(length))
    before = _part_of(site, text.cut, value, 0, (first - 1).max(0)).view
    after = _part_of(site, text.cut, value, (first - 1).max(0) + removed, MAX_STRING_BYTES).view
    joined = _joined(site, _joined(site, before, _only_if(~new.is_null(), new.view)), after)
    is_outside = (first < 1) | (before.length == value.view.length) | (length.number < 0)
    has_null = value.is_null() | start.is_null() | length.is_null()
    return cut_to_length(site, joined).null_if(is_outside | has_null)


def _reverse(site: CallSite) -> SqlValue:
    return site.result(build_string(site, text.reverse, *site.arguments[0].view)[0], transient=True)


def _first_code(site: CallSite) -> SqlValue:
    view = site.arguments[0].view
    byte = (view.head >> 32) & 0xFF
    return site.unless(byte >= 0x80, site.result(byte).null_if(view.length == 0))


def _too_long() -> DataError:
    return DataError(
        f"Attempting to grow LOB beyond maximum allowed size of {MAX_STRING_BYTES} bytes.", 7119
    )


def _clamped(count: Exact) -> Int:
    """To the lengths that a string can have."""
    return count.number.max(0).min(MAX_STRING_BYTES).signed()


def _part(site: CallSite) -> SqlValue | None:
    value, length = site.arguments[0], Exact.of(site.arguments[-1])
    if not value.type.is_text:
        return None
    site.fail_if(length.is_outside(0, max(length.high, 0)))
    if site.call.function == "right":
        return _part_of(site, text.cut_end, value, _clamped(length))
    if site.call.function == "left":
        return _part_of(site, text.cut, value, 0, _clamped(length))
    before = Exact.of(site.arguments[1]).minus(length.constant(1))
    skipped = _clamped(before)
    return _part_of(site, text.cut, value, skipped, _clamped(before.plus(length)) - skipped)


def _len(site: CallSite) -> SqlValue | None:
    (value,) = site.arguments
    if site.call.function == "datalength" and value.type.kind not in (Kind.CHAR, Kind.VARCHAR):
        return None
    count = text.length_of(site.fn, *value.view, site.call.function == "datalength")
    return site.exact_result(Exact(count, 0, MAX_STRING_BYTES))


def _trim(site: CallSite) -> SqlValue | None:
    name = site.call.function
    if len(site.arguments) > 1:
        return None
    return _part_of(site, text.trim, site.arguments[0], name != "rtrim", name != "ltrim")


def _change_case(site: CallSite) -> SqlValue:
    first_letter = ord("a" if site.call.function == "upper" else "A")
    view, status = build_string(site, text.flip_case, *site.arguments[0].view, first_letter)
    return site.unless(status != 1, site.result(view, transient=True))


FORMS: dict[str, Form] = {
    **dict.fromkeys(("substring", "left", "right"), _part),
    **dict.fromkeys(("trim", "ltrim", "rtrim"), _trim),
    **dict.fromkeys(("upper", "lower"), _change_case),
    "concatenate": _concatenate,
    **dict.fromkeys(("len", "datalength"), _len),
    **dict.fromkeys(("ascii", "unicode"), _first_code),
    "concat_ws": _concat_ws,
    "reverse": _reverse,
    "stuff": _stuff,
}
