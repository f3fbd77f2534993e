"""T-SQL's rules for which types convert to which, and for the type of a result."""

from dataclasses import replace
from enum import Enum

from headrace.errors import ProgrammingError
from headrace.types.sqltype import MAX_LENGTH, MAX_PRECISION, Kind, SqlType, decimal

_PRECEDENCE = {kind: rank for rank, kind in enumerate(Kind)}
_VARYING = {Kind.CHAR: Kind.VARCHAR, Kind.NCHAR: Kind.NVARCHAR, Kind.BINARY: Kind.VARBINARY}
_LEAST_REDUCED_SCALE = 6


class Conversion(Enum):
    IMPLICIT = "implicit"
    EXPLICIT = "explicit"
    FORBIDDEN = "forbidden"


def type_name(type: SqlType) -> str:
    """A type as SQL Server's messages name it."""
    return "numeric" if type.kind is Kind.DECIMAL else type.kind.value


def is_number(type: SqlType) -> bool:
    return type.is_exact or type.is_float


def is_unicode(type: SqlType) -> bool:
    return type.kind in (Kind.NCHAR, Kind.NVARCHAR)


def is_padded(type: SqlType) -> bool:
    """Whether every value of a string type has the type's full length."""
    return type.kind in _VARYING


def counts_days(type: SqlType) -> bool:
    """Whether this is datetime or smalldatetime, which are also numbers of days since 1900."""
    return type.kind in (Kind.DATETIME, Kind.SMALLDATETIME)


def conversion(source: SqlType, target: SqlType) -> Conversion:
    """SQL Server's conversion chart."""
    kinds = {source.kind, target.kind}
    if Kind.BOOLEAN in kinds or kinds == {Kind.DATE, Kind.TIME}:
        return Conversion.FORBIDDEN
    if Kind.GUID in kinds:
        return (
            Conversion.IMPLICIT if source.is_string and target.is_string else Conversion.FORBIDDEN
        )
    if source.is_temporal and is_number(target):
        return Conversion.EXPLICIT if counts_days(source) else Conversion.FORBIDDEN
    if is_number(source) and target.is_temporal:
        return Conversion.IMPLICIT if counts_days(target) else Conversion.FORBIDDEN
    if source.is_binary and target.is_float:
        return Conversion.FORBIDDEN
    if target.is_binary and (source.is_text or source.is_temporal):
        return Conversion.EXPLICIT
    return Conversion.IMPLICIT


def type_clash(source: SqlType, target: SqlType) -> ProgrammingError:
    return ProgrammingError(
        f"Operand type clash: {type_name(source)} is incompatible with {type_name(target)}", 206
    )


def dominant(left: SqlType, right: SqlType) -> SqlType:
    """The type of higher precedence."""
    return left if _PRECEDENCE[left.kind] >= _PRECEDENCE[right.kind] else right


def common_type(left: SqlType, right: SqlType) -> SqlType:
    """The type that values of both take in one column, as of a CASE or a UNION."""
    if left == right:
        return left
    winner = dominant(left, right)
    loser = right if winner is left else left
    if conversion(loser, winner) is not Conversion.IMPLICIT:
        raise type_clash(loser, winner)
    if winner.is_string and winner.kind is not Kind.GUID:
        lengths = (left.length, right.length)
        return sized(winner, MAX_LENGTH if MAX_LENGTH in lengths else max(lengths))
    if winner.kind is Kind.DECIMAL and loser.is_exact:
        whole = max(_whole_digits(left), _whole_digits(right))
        scale = min(max(left.scale, right.scale), MAX_PRECISION - whole)
        return decimal(whole + scale, scale)
    if winner.kind in (Kind.TIME, Kind.DATETIME2) and loser.is_temporal:
        return replace(winner, scale=max(left.scale, right.scale))
    return winner


def longest(type: SqlType) -> int:
    """The greatest length short of max that a string type can be declared with."""
    return 4000 if is_unicode(type) else 8000


def varying(type: SqlType) -> SqlType:
    """A string type without its padding: varchar(n) for char(n)."""
    return replace(type, kind=_VARYING.get(type.kind, type.kind))


def sized(type: SqlType, length: int) -> SqlType:
    """A string type with the declarable length nearest to `length`."""
    if length == MAX_LENGTH:
        return replace(varying(type), length=MAX_LENGTH)
    return replace(type, length=max(1, min(length, longest(type))))


def concatenation_type(*types: SqlType) -> SqlType:
    winner = max(types, key=lambda type: _PRECEDENCE[type.kind])
    lengths = [type.length for type in types]
    if not all(map(is_padded, types)):
        winner = varying(winner)
    return sized(winner, MAX_LENGTH if MAX_LENGTH in lengths else sum(lengths))


def _whole_digits(type: SqlType) -> int:
    return type.precision - type.scale


def decimal_result(symbol: str, left: SqlType, right: SqlType) -> SqlType:
    """The type of `left symbol right`, for exact numbers of which one is a decimal."""
    scale = max(left.scale, right.scale)
    if symbol == "%":
        return decimal(min(_whole_digits(left), _whole_digits(right)) + scale, scale)
    if symbol in ("+", "-"):
        whole = max(_whole_digits(left), _whole_digits(right))
        # Past 38 digits the carry digit goes first, then the fraction.
        return decimal(min(whole + scale + 1, MAX_PRECISION), min(scale, MAX_PRECISION - whole))
    if symbol == "*":
        whole = _whole_digits(left) + _whole_digits(right) + 1
        scale = left.scale + right.scale
    else:
        whole = _whole_digits(left) + right.scale
        scale = max(_LEAST_REDUCED_SCALE, left.scale + right.precision + 1)
    reduced_scale = min(scale, max(MAX_PRECISION - whole, _LEAST_REDUCED_SCALE))
    return decimal(min(whole + scale, MAX_PRECISION), reduced_scale)


_FIXED_BYTES = {
    **dict.fromkeys([Kind.BOOLEAN, Kind.BIT, Kind.TINYINT], 1),
    **dict.fromkeys([Kind.INT, Kind.SMALLMONEY, Kind.REAL, Kind.SMALLDATETIME], 4),
    **dict.fromkeys([Kind.BIGINT, Kind.MONEY, Kind.FLOAT, Kind.DATETIME], 8),
    Kind.SMALLINT: 2,
    Kind.DATE: 3,
}


def clock_bytes(scale: int) -> int:
    """What the time of day takes in a time or a datetime2."""
    return 3 + (scale > 2) + (scale > 4)


def storage_bytes(type: SqlType) -> int:
    """The most that a value takes in SQL Server, or -1 for a (max) type."""
    if type.is_string:
        return type.length * 2 if is_unicode(type) and type.length > 0 else type.length
    if type.kind is Kind.DECIMAL:
        return 5 + 4 * sum(type.precision > digits for digits in (9, 19, 28))
    clock = clock_bytes(type.scale)
    return _FIXED_BYTES.get(type.kind) or clock + 3 * (type.kind is Kind.DATETIME2)
