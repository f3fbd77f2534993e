"""LIKE.

Between its `%` signs a pattern is runs of fixed width. Taking the first place where each run fits
never loses a match, so matching does not backtrack.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import groupby
from typing import TypeAlias

from headrace.errors import DataError
from headrace.functions import faults
from headrace.functions.collations import DEFAULT, compare, fold, rule_of
from headrace.functions.conversion import as_text
from headrace.functions.registry import Definition, defines
from headrace.plan.expressions import Call, Constant, Expr
from headrace.types import rules
from headrace.types.sqltype import BOOLEAN

MAX_PATTERN_LENGTH = 8000


class Wildcard(Enum):
    ANY = "%"  # Any characters, or none.
    ONE = "_"


@dataclass(frozen=True)
class CharacterClass:
    """`[...]`: one character within any of `ranges`, in the collation's order, or within none."""

    ranges: tuple[tuple[str, str], ...]
    negated: bool = False
    rule: str = DEFAULT

    def admits(self, character: str) -> bool:
        inside = any(
            compare(low, character, self.rule) <= 0 <= compare(high, character, self.rule)
            for low, high in self.ranges
        )
        return inside != self.negated


LikeToken: TypeAlias = str | Wildcard | CharacterClass
"""A `str` is literal text, folded as its collation does."""

_NOTHING = CharacterClass(())


def like(text: Expr, pattern: Expr, escape: Expr | None = None) -> Expr:
    rule = rule_of(text, pattern)
    arguments = (text, pattern) if escape is None else (text, pattern, escape)
    name, options = ("like", ()) if rule == DEFAULT else ("collated_like", (rule,))
    return Call(name, tuple(map(as_text, arguments)), BOOLEAN, options)


def like_ignores_padding(call: Call) -> bool:
    """Whether the text may have spaces after the match: so it is unless an operand is Unicode."""
    return not any(rules.is_unicode(argument.type) for argument in call.arguments)


def parse_like_pattern(
    pattern: str, escape: str | None = None, rule: str = DEFAULT
) -> tuple[LikeToken, ...]:
    """A pattern's tokens, with adjacent literals joined and repeated `%` made one."""
    if escape is not None and len(escape) != 1:
        raise DataError(
            f"The invalid escape character {faults.quoted(escape)} was specified "
            "in a LIKE predicate.",
            506,
        )
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise DataError(
            "String or binary data would be truncated. "
            f"A LIKE pattern has at most {MAX_PATTERN_LENGTH} characters.",
            8152,
        )
    tokens: list[LikeToken] = []
    for token in _scan(pattern, escape, rule):
        if isinstance(token, str) and tokens and isinstance(tokens[-1], str):
            tokens[-1] += token
        elif not (token is Wildcard.ANY and tokens[-1:] == [token]):
            tokens.append(token)
    return tuple(tokens)


def _scan(pattern: str, escape: str | None, rule: str) -> Iterator[LikeToken]:
    """A pattern that ends inside brackets or after its escape character matches nothing."""
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            yield fold(next(characters, ""), rule) or _NOTHING
        elif character == "[":
            yield _scan_class(characters, escape, rule)
        elif character in "%_":
            yield Wildcard(character)
        else:
            yield fold(character, rule)


def _scan_class(characters: Iterator[str], escape: str | None, rule: str) -> LikeToken:
    members: list[str] = []  # An escaped member keeps its escape, so that it is never '^' or '-'.
    for character in characters:
        if character == escape:
            character += next(characters, "")
        elif character == "]":
            break
        members.append(character)
    else:
        return _NOTHING
    negated = members[:1] == ["^"]
    position = int(negated)
    ranges = []
    while position < len(members):
        is_range = position + 2 < len(members) and members[position + 1] == "-"
        last = position + 2 if is_range else position
        ranges.append((members[position][-1], members[last][-1]))
        position = last + 1
    if len(members) == 1 and not negated:
        return fold(ranges[0][0], rule)
    return CharacterClass(tuple(ranges), negated, rule)


class _Run:
    """The tokens between two `%` signs, each with its distance from the first."""

    def __init__(self, tokens: list[LikeToken]) -> None:
        self.literals: list[tuple[int, str]] = []
        self.classes: list[tuple[int, _Verdicts]] = []
        self.width = 0
        for token in tokens:
            if isinstance(token, str):
                self.literals.append((self.width, token))
            elif isinstance(token, CharacterClass):
                self.classes.append((self.width, _Verdicts(token)))
            self.width += len(token) if isinstance(token, str) else 1

    def fits(self, text: str, start: int) -> bool:
        return (
            0 <= start <= len(text) - self.width
            and all(text.startswith(literal, start + at) for at, literal in self.literals)
            and all(verdicts[text[start + at]] for at, verdicts in self.classes)
        )

    def find(self, text: str, start: int) -> int | None:
        """The first place from `start` on where this fits."""
        offset, anchor = self.literals[0] if self.literals else (0, "")
        while (found := text.find(anchor, start + offset)) >= 0:
            if self.fits(text, found - offset):
                return found - offset
            start = found - offset + 1
        return None


class _Verdicts(dict[str, bool]):
    """Remembers which characters a class admits, as comparing by collation is slow."""

    def __init__(self, character_class: CharacterClass) -> None:
        self._admits = character_class.admits

    def __missing__(self, character: str) -> bool:
        self[character] = self._admits(character)
        return self[character]


@lru_cache(maxsize=256)
def _runs(pattern: str, escape: str | None, rule: str) -> list[_Run]:
    """One more run than the pattern has `%` signs; the first and last may be empty."""
    tokens = parse_like_pattern(pattern, escape, rule)
    groups = groupby(tokens, lambda token: token is Wildcard.ANY)
    runs = [_Run(list(group)) for is_any, group in groups if not is_any]
    if not tokens or tokens[0] is Wildcard.ANY:
        runs.insert(0, _Run([]))
    if tokens and tokens[-1] is Wildcard.ANY:
        runs.append(_Run([]))
    return runs


def _matches(text: str, runs: list[_Run], least_end: int) -> bool:
    """Whether the runs match from the start of `text` to `least_end` or beyond."""
    first, last = runs[0], runs[-1]
    if not first.fits(text, 0):
        return False
    position = first.width
    if len(runs) == 1:
        return position >= least_end
    for run in runs[1:-1]:
        found = run.find(text, position)
        if found is None:
            return False
        position = found + run.width
    return last.find(text, max(position, least_end - last.width)) is not None


@defines("like", "collated_like")
def _like(call: Call) -> Definition:
    ignores_padding = like_ignores_padding(call)
    rule = str(call.options[0]) if call.options else DEFAULT

    def apply(text: str, pattern: str, escape: str | None = None) -> bool:
        least_end = len(text.rstrip(" ") if ignores_padding else text)
        return _matches(fold(text, rule), _runs(pattern, escape, rule), least_end)

    _, pattern, *escapes = call.arguments
    is_safe = _is_short(pattern) and all(
        isinstance(escape, Constant) and isinstance(escape.value, str) and len(escape.value) == 1
        for escape in escapes
    )
    return Definition(apply, can_fail=not is_safe)


def _is_short(pattern: Expr) -> bool:
    return 0 <= pattern.type.length <= MAX_PATTERN_LENGTH
