"""Functions that build, edit and search text."""

import hashlib
import re
import string
from collections.abc import Callable
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import groupby, takewhile

from headrace.errors import DataError, not_supported
from headrace.functions import faults
from headrace.functions.casts import caster
from headrace.functions.conversion import as_integer, as_text, convert
from headrace.functions.evaluation import evaluator
from headrace.functions.families.metadata import name_parts
from headrace.functions.patterns import like
from headrace.functions.registry import MAX_ARGUMENTS, Definition, builtin, call, defines
from headrace.plan.expressions import Call, Column, Constant, Expr
from headrace.types import rules
from headrace.types.collation import fold_case
from headrace.types.sqltype import (
    BIGINT,
    DATETIME,
    FLOAT,
    INT,
    MAX_LENGTH,
    MONEY,
    SqlType,
    Value,
    nvarchar,
    varbinary,
    varchar,
)

_LONGEST_NAME = 128
_QUOTES = {"[": "[]", "]": "[]", "(": "()", ")": "()", "<": "<>", ">": "<>", "{": "{}", "}": "{}"}
_HASHES = {"MD5": "md5", "SHA1": "sha1", "SHA2_256": "sha256", "SHA2_512": "sha512"}
_SOUNDEX_GROUPS = ("BFPV", "CGJKQSXZ", "DT", "L", "MN", "R")
_SOUNDEX = {letter: str(code) for code, group in enumerate(_SOUNDEX_GROUPS, 1) for letter in group}


def _growing(*texts: Expr) -> SqlType:
    type = rules.varying(rules.concatenation_type(*(text.type for text in texts)))
    return type if type.length == MAX_LENGTH else rules.sized(type, rules.longest(type))


def _cut(apply: Callable[..., str | None], type: SqlType) -> Callable[..., Value]:
    def cut(*values: Value) -> Value:
        text = apply(*values)
        return text if text is None or type.length == MAX_LENGTH else text[: type.length]

    return cut


@builtin("CONCAT_WS", 3, MAX_ARGUMENTS)
def _concat_ws(*values: Expr) -> Expr:
    texts = tuple(map(as_text, values))
    return Call("concat_ws", texts, _growing(*texts))


@defines("concat_ws")
def _define_concat_ws(call: Call) -> Definition:
    def apply(separator: str | None, *parts: str | None) -> str:
        return (separator or "").join(part for part in parts if part is not None)

    return Definition(_cut(apply, call.type), strict=False)


@builtin("SPACE", 1)
def _space(count: Expr) -> Expr:
    return call("REPLICATE", [Constant(" ", varchar(1)), count])


@builtin("STUFF", 4)
def _stuff(text: Expr, start: Expr, length: Expr, new: Expr) -> Expr:
    text, new = as_text(text), as_text(new)
    numbers = as_integer(start, 2, "stuff"), as_integer(length, 3, "stuff")
    return Call("stuff", (text, *numbers, new), _growing(text, new))


@defines("stuff")
def _define_stuff(call: Call) -> Definition:
    def apply(
        text: str | None, start: int | None, length: int | None, new: str | None
    ) -> str | None:
        if text is None or start is None or length is None:
            return None
        if length < 0 or not 1 <= start <= len(text):
            return None
        return text[: start - 1] + (new or "") + text[start - 1 + length :]

    return Definition(_cut(apply, call.type), strict=False, makes_null=True)


@builtin("TRANSLATE", 3)
def _translate(*values: Expr) -> Expr:
    texts = tuple(map(as_text, values))
    return Call("translate", texts, _growing(texts[0]))


@defines("translate")
def _define_translate(call: Call) -> Definition:
    def apply(text: str, old: str, new: str) -> str:
        if len(old) != len(new):
            raise DataError(
                "The second and third arguments of the TRANSLATE built-in function must contain "
                "an equal number of characters.",
                9828,
            )
        changes = dict(zip(fold_case(old)[::-1], new[::-1], strict=True))
        return "".join(map(changes.get, fold_case(text), text))

    return Definition(apply, can_fail=True)


@builtin("PATINDEX", 2)
def _patindex(pattern: Expr, text: Expr) -> Expr:
    if not text.type.is_text:
        raise faults.invalid_argument(text.type, 2, "patindex")
    return Call(
        "patindex", (as_text(pattern), text), BIGINT if text.type.length == MAX_LENGTH else INT
    )


@defines("patindex", "collated_patindex")
def _define_patindex(call: Call) -> Definition:
    name = f"Latin1_General_{call.options[0]!s}" if call.options else ""
    columns = [Column("", argument.type, collation=name) for argument in call.arguments]
    matches = evaluator(like(columns[1], columns[0]), columns)

    def apply(pattern: str, text: str) -> int:
        if not matches([pattern, text]):
            return 0
        anchored = pattern.lstrip("%")
        starts = range(len(text) if anchored and anchored != pattern else 0)
        return 1 + next((start for start in starts if matches([anchored, text[start:]])), 0)

    return Definition(apply)


@builtin("QUOTENAME", 1, 2)
def _quotename(*values: Expr) -> Expr:
    return Call("quotename", tuple(map(as_text, values)), nvarchar(2 * _LONGEST_NAME + 2))


@defines("quotename")
def _define_quotename(call: Call) -> Definition:
    def apply(name: str, quote: str = "[") -> str | None:
        pair = _QUOTES.get(quote[:1], quote[:1] * 2 if quote[:1] in "'\"`" else "")
        if len(name) > _LONGEST_NAME or not pair:
            return None
        return pair[0] + name.replace(pair[1], pair[1] * 2) + pair[1]

    return Definition(apply, makes_null=True)


@builtin("PARSENAME", 2)
def _parsename(name: Expr, piece: Expr) -> Expr:
    return Call("parsename", (as_text(name), convert(piece, INT)), nvarchar(_LONGEST_NAME))


@defines("parsename")
def _define_parsename(call: Call) -> Definition:
    def apply(name: str, piece: int) -> str | None:
        parts = name_parts(name, trims=False)
        is_valid = 1 <= piece <= len(parts) <= 4 and max(map(len, parts)) <= _LONGEST_NAME
        return parts[-piece] or None if is_valid else None

    return Definition(apply, makes_null=True)


@builtin("DATALENGTH", 1)
def _datalength(value: Expr) -> Expr:
    return Call("datalength", (value,), BIGINT if value.type.length == MAX_LENGTH else INT)


@defines("datalength")
def _define_datalength(call: Call) -> Definition:
    type = call.arguments[0].type
    if rules.is_unicode(type):
        return Definition(lambda text: len(text.encode("utf-16-le")))
    return Definition(len if type.is_string else lambda value: rules.storage_bytes(type))


@builtin("STR", 1, 3)
def _str(number: Expr, *sizes: Expr) -> Expr:
    arguments = convert(number, FLOAT), *(convert(size, INT) for size in sizes)
    return Call("str", arguments, varchar(8000 if sizes else 10))


@defines("str")
def _define_str(call: Call) -> Definition:
    def apply(number: float, length: int = 10, places: int = 0) -> str | None:
        if not 0 < length <= call.type.length or places < 0:
            return None
        for shown in range(min(places, 16), -1, -1):
            with localcontext(rounding=ROUND_HALF_UP):
                text = f"{Decimal(number):.{shown}f}"
            if len(text) <= length:
                return text.rjust(length)
        return "*" * length

    return Definition(apply, makes_null=True)


@builtin("ISNUMERIC", 1)
def _isnumeric(value: Expr) -> Expr:
    return Call("isnumeric", (as_text(value),), INT)


@builtin("ISDATE", 1)
def _isdate(value: Expr) -> Expr:
    if value.type.is_temporal and not rules.counts_days(value.type):
        raise faults.invalid_argument(value.type, 1, "isdate")
    return Call("isdate", (as_text(value),), INT)


@defines("isnumeric", "isdate")
def _define_is_convertible(call: Call) -> Definition:
    targets = [DATETIME] if call.function == "isdate" else [MONEY, FLOAT]
    casts = [caster(call.arguments[0].type, target, None) for target in targets]

    def apply(text: str | None) -> int:
        for cast in casts if text and text.strip() else ():
            with suppress(DataError):
                return int(cast(text) is not None)
        return 0

    return Definition(apply, strict=False)


@builtin("SOUNDEX", 1)
def _soundex(text: Expr) -> Expr:
    return Call("soundex", (as_text(text),), varchar(5))


@defines("soundex")
def _define_soundex(call: Call) -> Definition:
    def apply(text: str) -> str:
        word = "".join(takewhile(string.ascii_uppercase.__contains__, text.upper()))
        # H and W do not part two letters of one sound, as a vowel does.
        sounds = [_SOUNDEX.get(letter, "") for letter in word[:1] + re.sub("[HW]", "", word[1:])]
        codes = [code for code, _ in groupby(sounds)]
        return (word[:1] + "".join(codes[1:])).ljust(4, "0")[:4]

    return Definition(apply)


@builtin("HASHBYTES", 2)
def _hashbytes(algorithm: Expr, value: Expr) -> Expr:
    if not value.type.is_string:
        raise faults.invalid_argument(value.type, 2, "hashbytes")
    data = convert(value, varbinary(), explicit=True)
    return Call("hashbytes", (as_text(algorithm), data), varbinary(8000))


@defines("hashbytes")
def _define_hashbytes(call: Call) -> Definition:
    def apply(algorithm: str, data: bytes) -> bytes | None:
        if algorithm.upper() in ("MD2", "MD4", "SHA"):
            raise not_supported(f"The hash {algorithm}")
        name = _HASHES.get(algorithm.upper())
        return hashlib.new(name, data, usedforsecurity=False).digest() if name else None

    return Definition(apply, can_fail=True, makes_null=True)
