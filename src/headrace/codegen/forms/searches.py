"""LIKE, and the functions that search text."""

from __future__ import annotations

from headrace.codegen.forms.site import CallSite, Form
from headrace.codegen.forms.strings import build_string, cut_to_length
from headrace.codegen.values import like, searching
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.like import Verdict
from headrace.codegen.values.value import SqlValue
from headrace.errors import DataError
from headrace.functions import LikeToken, like_ignores_padding, parse_like_pattern
from headrace.runtime.memory import Buffer
from headrace.storage.views import MAX_STRING_BYTES, VIEW_BYTES


def _tokens(site: CallSite, *positions: int) -> tuple[LikeToken, ...] | None:
    """Of a constant pattern and escape. The definition raises a bad one's error, if it is met."""
    texts = list(map(site.constant, positions))
    try:
        return None if None in texts else parse_like_pattern(*map(str, texts))
    except DataError:
        return None


def _like(site: CallSite) -> SqlValue | None:
    fn, (value, pattern, *escape) = site.fn, site.arguments
    ignores_padding = like_ignores_padding(site.call)
    if (tokens := _tokens(site, *range(1, len(site.arguments)))) is not None:
        return site.result(like.matches(value.view, tokens, ignores_padding))
    if escape:
        return None
    buffer = fn.branch.state(Buffer).at(fn)
    verdict = like.match_written(fn, fn.task, buffer, *value.view, *pattern.view, ignores_padding)
    fn.ret_if(verdict == 0)
    return site.unless(verdict == Verdict.UNDECIDED, site.result(verdict == Verdict.MATCH))


def _patindex(site: CallSite) -> SqlValue | None:
    if (tokens := _tokens(site, 0)) is None:
        return None
    position = like.match_position(site.arguments[1].view, tokens, like_ignores_padding(site.call))
    return site.exact_result(Exact(position, 0, MAX_STRING_BYTES))


def _charindex(site: CallSite) -> SqlValue:
    sought, value, start = site.arguments
    skipped = start.number.max(1).min(MAX_STRING_BYTES).signed() - 1
    position = searching.position_of(site.fn, *sought.view, *value.view, skipped)
    return site.exact_result(Exact(position, 0, MAX_STRING_BYTES))


def _replace(site: CallSite) -> SqlValue:
    views = site.fn.buffer(3 * VIEW_BYTES)
    for number, argument in enumerate(site.arguments):
        argument.view.store(views + number * VIEW_BYTES)
    replaced, status = build_string(site, searching.replace_all, views)
    return site.unless(status != 1, cut_to_length(site, replaced))


FORMS: dict[str, Form] = {
    "like": _like,
    "patindex": _patindex,
    "charindex": _charindex,
    "replace": _replace,
}
