"""Collations other than the default. Text is compared under one by way of a binary key."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

from headrace.errors import ProgrammingError, not_supported
from headrace.functions.registry import Definition, defines
from headrace.plan.expressions import Call, Column, Expr, ScalarSubquery
from headrace.types import collation
from headrace.types.rules import type_name
from headrace.types.sqltype import varbinary

_NAME = re.compile(r"(?:SQL_)?LATIN1_GENERAL(?:_100|_CP1)?_(C[IS]_A[IS]|BIN2?)(?:_SC)?(?:_UTF8)?")
DEFAULT = "CI_AS"
_SEARCHES = ("charindex", "patindex", "replace")
_DEFAULT_ONLY = ("greatest", "least", "translate", "ltrim", "rtrim", "trim")


def sensitivity(name: str) -> str:
    """CI_AS, CS_AS, CI_AI, CS_AI or BIN."""
    if name.upper() in ("", "DATABASE_DEFAULT", "CATALOG_DEFAULT"):
        return DEFAULT
    if known := _NAME.fullmatch(name.upper()):
        return known[1].removesuffix("2")
    raise not_supported(f"The collation {name}")


def canonical(name: str) -> str:
    """The name, or "" if the collation compares as the default does."""
    return "" if sensitivity(name) == DEFAULT else name


def collated(value: Expr, name: str) -> Expr:
    """`value COLLATE name`, which the optimizer drops once the binder has used it."""
    if not value.type.is_text:
        message = f"Expression type {type_name(value.type)} is invalid for COLLATE clause."
        raise ProgrammingError(message, 447)
    return Call("collate", (value,), value.type, (canonical(name),))


@defines("collate")
def _define_collate(call: Call) -> Definition:
    return Definition(lambda text: text)


def collation_of(*values: Expr) -> str:
    """A COLLATE clause goes before a column's collation, and that before the default."""
    explicit, implicit, pending = set(), set(), list(values)
    while pending:
        value = pending.pop()
        if not value.type.is_text:
            continue
        if isinstance(value, Call) and value.function == "collate":
            explicit.add(str(value.options[0]))
        elif isinstance(value, Column) and (value.collation or value.table):
            implicit.add(value.collation)
        else:
            pending += [value.column] if isinstance(value, ScalarSubquery) else value.operands
    names = explicit or implicit
    if len(names) > 1 and len(set(map(sensitivity, names))) > 1:
        first, *_, last = sorted(name or collation.NAME for name in names)
        message = f'Cannot resolve the collation conflict between "{first}" and "{last}".'
        raise ProgrammingError(message, 468)
    return min(names, default="")


def rule_of(*values: Expr) -> str:
    return sensitivity(collation_of(*values))


def comparable(value: Expr, rule: str | None = None) -> Expr:
    """What compares, groups and sorts as the value does under `rule`, by default its own."""
    rule = rule or rule_of(value)
    return value if rule == DEFAULT else Call("collation_key", (value,), varbinary(), (rule,))


def extreme(text: Expr, choose: Callable[[Expr], Expr]) -> Expr:
    """MIN or MAX: the text travels behind its key."""
    chosen = choose(Call("keyed_text", (text,), varbinary(), (rule_of(text),)))
    return collated(Call("text_behind_key", (chosen,), text.type), collation_of(text))


@defines("keyed_text")
def _define_keyed_text(call: Call) -> Definition:
    rule = str(call.options[0])
    return Definition(lambda text: _key(text, rule) + b"\0" + text.encode().hex().encode() + b".")


@defines("text_behind_key")
def _define_text_behind_key(call: Call) -> Definition:
    return Definition(
        lambda keyed: bytes.fromhex(keyed.rpartition(b"\0")[2][:-1].decode()).decode()
    )


def searching(call: Expr) -> Expr:
    """A function that looks for text, under the collation of its arguments."""
    if not (isinstance(call, Call) and call.function in _SEARCHES + _DEFAULT_ONLY):
        return call
    # With one argument, nothing is compared.
    if len(call.arguments) == 1 or (rule := rule_of(*call.arguments)) == DEFAULT:
        return call
    if call.function in _DEFAULT_ONLY:
        raise not_supported(f"{call.function.upper()} under a collation other than the default")
    return Call(f"collated_{call.function}", call.arguments, call.type, (rule,))


def folder_of(call: Call) -> Callable[[str], str]:
    return partial(fold, rule=str(call.options[0])) if call.options else collation.fold_case


@defines("collation_key")
def _define(call: Call) -> Definition:
    return Definition(partial(_key, rule=str(call.options[0])))


def _key(text: str, rule: str) -> bytes:
    text = text.rstrip(" ")
    codes = list(map(ord, text))
    levels = [codes if rule == "BIN" else list(map(collation.primary, codes))]
    if rule.endswith("AS"):
        levels.append(list(map(collation.fold, codes)))
    if rule.startswith("CS"):
        levels.append([character.isupper() for character in text])
    # A level ends with less than any weight, and the key with a byte that is not padding.
    ended = (b"".join((weight + 1).to_bytes(3) for weight in each) + bytes(3) for each in levels)
    return b"".join(ended) + b"\1"


def compare(left: str, right: str, rule: str) -> int:
    if rule == DEFAULT:
        return collation.compare(left, right)
    left_key, right_key = _key(left, rule), _key(right, rule)
    return (left_key > right_key) - (left_key < right_key)


def fold(text: str, rule: str) -> str:
    """`text` without what the collation ignores, character for character."""
    if rule.endswith("AI"):
        text = "".join(unicodedata.normalize("NFD", character)[0] for character in text)
    return collation.fold_case(text) if rule.startswith("CI") else text
