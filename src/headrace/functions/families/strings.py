"""String functions. Positions and lengths count characters, from 1; searches ignore case."""

from collections.abc import Callable
from typing import AnyStr

from headrace.errors import DataError, not_supported
from headrace.functions import faults
from headrace.functions.binary_casts import CODE_PAGE, to_code_page
from headrace.functions.collations import folder_of
from headrace.functions.conversion import NULL, as_integer, as_text, convert
from headrace.functions.registry import MAX_ARGUMENTS, Definition, builtin, defines
from headrace.plan.expressions import Call, Coalesce, Constant, Expr
from headrace.types import rules
from headrace.types.collation import fold_case
from headrace.types.sqltype import BIGINT, INT, MAX_LENGTH, Kind, SqlType, nvarchar, varchar

MAX_STRING_BYTES = 2**31 - 1
_SURROGATES = range(0xD800, 0xE000)
_LAST_UTF16_UNIT = 0xFFFF


def _capacity(type: SqlType) -> int | None:
    """Where a result of this type is cut, as the end of a slice."""
    return None if type.length == MAX_LENGTH else type.length


def _check_size(length: int, type: SqlType) -> None:
    """Refuse a string that no type can hold, before building it."""
    if length * (2 if rules.is_unicode(type) else 1) > MAX_STRING_BYTES:
        raise DataError(
            f"Attempting to grow LOB beyond maximum allowed size of {MAX_STRING_BYTES} bytes.", 7119
        )


def _count(expr: Expr) -> int | None:
    """The value of a constant that is not negative."""
    if isinstance(expr, Constant) and isinstance(expr.value, int) and expr.value >= 0:
        return expr.value
    return None


def _position_type(text: Expr) -> SqlType:
    return BIGINT if text.type.length == MAX_LENGTH else INT


def _part_type(text: Expr, length: Expr) -> SqlType:
    type, count = rules.varying(text.type), _count(length)
    if count is None or type.length == MAX_LENGTH:
        return type
    return rules.sized(type, min(count, type.length))


@defines("concatenate")
def _define_concatenate(call: Call) -> Definition:
    capacity = _capacity(call.type)
    return Definition(lambda left, right: (left + right)[:capacity])


@builtin("CONCAT", 2, MAX_ARGUMENTS)
def _concat(*values: Expr) -> Expr:
    """Written with +, which generated code has, over parts that are never NULL."""
    texts = [as_text(value) for value in values]
    type = rules.varying(rules.concatenation_type(*(text.type for text in texts)))
    parts: list[Expr] = []
    for text in texts:
        part_type = rules.varying(text.type)
        parts.append(Coalesce((convert(text, part_type), Constant("", part_type)), part_type))
    return _join(parts, type)


def _join(parts: list[Expr], type: SqlType) -> Expr:
    """A balanced tree: shallow, and copying each character only a few times."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return Call("concatenate", (_join(parts[:middle], type), _join(parts[middle:], type)), type)


@builtin("SUBSTRING", 3)
def _substring(text: Expr, start: Expr, length: Expr) -> Expr:
    if text is NULL:
        text = as_text(text)
    if not text.type.is_string or text.type.kind is Kind.GUID:
        raise faults.invalid_argument(text.type, 1, "substring")
    start, length = as_integer(start, 2, "substring"), as_integer(length, 3, "substring")
    return Call("substring", (text, start, length), _part_type(text, length))


@builtin("LEFT", 2)
def _left(text: Expr, length: Expr) -> Expr:
    text, length = as_text(text), as_integer(length, 2, "left")
    return Call("left", (text, length), _part_type(text, length))


@builtin("RIGHT", 2)
def _right(text: Expr, length: Expr) -> Expr:
    text, length = as_text(text), as_integer(length, 2, "right")
    return Call("right", (text, length), _part_type(text, length))


def _slice(text: AnyStr, start: int, length: int) -> AnyStr:
    """Places before the first character count toward the length."""
    if length < 0:
        raise DataError("Invalid length parameter passed to the LEFT or SUBSTRING function.", 537)
    return text[max(start - 1, 0) : max(start - 1 + length, 0)]


def _last(text: str, length: int) -> str:
    if length < 0:
        raise DataError("Invalid length parameter passed to the RIGHT function.", 536)
    return text[max(len(text) - length, 0) :]


_PARTS: dict[str, Callable[..., str | bytes]] = {
    "substring": _slice,
    "left": lambda text, length: _slice(text, 1, length),
    "right": _last,
}


@defines(*_PARTS)
def _define_part(call: Call) -> Definition:
    return Definition(_PARTS[call.function], can_fail=_count(call.arguments[-1]) is None)


@builtin("LEN", 1)
def _len(text: Expr) -> Expr:
    text = as_text(text)
    return Call("len", (text,), _position_type(text))


@defines("len")
def _define_len(call: Call) -> Definition:
    return Definition(lambda text: len(text.rstrip(" ")))


def _each_character(change: Callable[[str], str]) -> Callable[[str], str]:
    """Change case one for one: the upper case of 'ß' is 'ß', and not 'SS'."""

    def apply(text: str) -> str:
        if text.isascii():
            return change(text)
        return "".join(new if len(new := change(old)) == 1 else old for old in text)

    return apply


def _text_function(name: str, function: Callable[..., str], most_arguments: int = 1) -> None:
    """Register a function from text to text that is no longer."""

    @builtin(name.upper(), 1, most_arguments)
    def bind(*values: Expr) -> Expr:
        texts = tuple(map(as_text, values))
        return Call(name, texts, rules.varying(texts[0].type))

    @defines(name)
    def define(call: Call) -> Definition:
        return Definition(function)


def _trim_start(text: str, characters: str = " ") -> str:
    return text[len(text) - len(fold_case(text).lstrip(fold_case(characters))) :]


def _trim_end(text: str, characters: str = " ") -> str:
    return text[: len(fold_case(text).rstrip(fold_case(characters)))]


def _trim(text: str, characters: str = " ") -> str:
    return _trim_end(_trim_start(text, characters), characters)


_text_function("upper", _each_character(str.upper))
_text_function("lower", _each_character(str.lower))
_text_function("reverse", lambda text: text[::-1])
_text_function("ltrim", _trim_start, most_arguments=2)
_text_function("rtrim", _trim_end, most_arguments=2)
_text_function("trim", _trim, most_arguments=2)  # TRIM(characters FROM text)


def _growing_type(text: Expr, *others: Expr) -> SqlType:
    """The type of a result that may outgrow `text`: it is max only if `text` is."""
    is_unicode = any(rules.is_unicode(part.type) for part in (text, *others))
    type = nvarchar() if is_unicode else varchar()
    return type if text.type.length == MAX_LENGTH else rules.sized(type, rules.longest(type))


@builtin("REPLACE", 3)
def _replace(*values: Expr) -> Expr:
    texts = tuple(map(as_text, values))
    return Call("replace", texts, _growing_type(*texts))


@defines("replace", "collated_replace")
def _define_replace(call: Call) -> Definition:
    capacity, fold = _capacity(call.type), folder_of(call)

    def apply(text: str, old: str, new: str) -> str:
        if not old:
            return text
        # Folding keeps positions, so the folded text shows where to cut the real one.
        kept, position = [], 0
        for part in fold(text).split(fold(old)):
            kept.append(text[position : position + len(part)])
            position += len(part) + len(old)
        new = new[:capacity]
        _check_size(len(text) + (len(kept) - 1) * (len(new) - len(old)), call.type)
        return new.join(kept)[:capacity]

    return Definition(apply, can_fail=capacity is None)


@builtin("REPLICATE", 2)
def _replicate(text: Expr, times: Expr) -> Expr:
    text, times = as_text(text), as_integer(times, 2, "replicate")
    type, count = _growing_type(text), _count(times)
    if count is not None and type.length != MAX_LENGTH:
        type = rules.sized(type, count * text.type.length)
    return Call("replicate", (text, times), type)


@defines("replicate")
def _define_replicate(call: Call) -> Definition:
    capacity = _capacity(call.type)

    def apply(text: str, times: int) -> str | None:
        if times < 0:
            return None
        if text and capacity is not None:
            times = min(times, capacity // len(text))  # Only whole copies are kept.
        _check_size(len(text) * times, call.type)
        return text * times

    return Definition(apply, can_fail=capacity is None, makes_null=True)


@builtin("CHARINDEX", 2, 3)
def _charindex(sought: Expr, text: Expr, start: Expr | None = None) -> Expr:
    if sought is not NULL and not sought.type.is_string:
        raise faults.invalid_argument(sought.type, 1, "charindex")
    text, start = as_text(text), as_integer(start or Constant(1, INT), 3, "charindex")
    return Call("charindex", (as_text(sought), text, start), _position_type(text))


@defines("charindex", "collated_charindex")
def _define_charindex(call: Call) -> Definition:
    fold = folder_of(call)

    def apply(sought: str, text: str, start: int) -> int:
        return fold(text).find(fold(sought), max(start - 1, 0)) + 1 if sought else 0

    return Definition(apply)


@builtin("ASCII", 1)
def _ascii(text: Expr) -> Expr:
    return Call("ascii", (as_text(text),), INT)


@defines("ascii")
def _define_ascii(call: Call) -> Definition:
    return Definition(lambda text: to_code_page(text[0])[0] if text else None, makes_null=True)


@builtin("UNICODE", 1)
def _unicode(text: Expr) -> Expr:
    return Call("unicode", (as_text(text),), INT)


@defines("unicode")
def _define_unicode(call: Call) -> Definition:
    def first_utf16_unit(text: str) -> int | None:
        return int.from_bytes(text[0].encode("utf-16-be")[:2]) if text else None

    return Definition(first_utf16_unit, makes_null=True)


@builtin("CHAR", 1)
def _char(code: Expr) -> Expr:
    return Call("char", (as_integer(code, 1, "char"),), SqlType(Kind.CHAR, length=1))


@defines("char")
def _define_char(call: Call) -> Definition:
    return Definition(
        lambda code: CODE_PAGE[code] if 0 <= code < len(CODE_PAGE) else None, makes_null=True
    )


@builtin("NCHAR", 1)
def _nchar(code: Expr) -> Expr:
    return Call("nchar", (as_integer(code, 1, "nchar"),), SqlType(Kind.NCHAR, length=1))


@defines("nchar")
def _define_nchar(call: Call) -> Definition:
    def apply(code: int) -> str | None:
        if code in _SURROGATES:
            raise not_supported("NCHAR of half a surrogate pair")
        return chr(code) if 0 <= code <= _LAST_UTF16_UNIT else None

    return Definition(apply, can_fail=True, makes_null=True)
