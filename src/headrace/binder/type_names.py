"""From a type as it is written to the type that it means."""

from headrace.binder.messages import refusal
from headrace.errors import not_supported
from headrace.syntax.lexer import incorrect_syntax
from headrace.syntax.tree import TypeName
from headrace.types import rules, sqltype
from headrace.types.sqltype import MAX_LENGTH, MAX_PRECISION, Kind, SqlType

_PLAIN = {
    "bit": sqltype.BIT,
    "tinyint": sqltype.TINYINT,
    "smallint": sqltype.SMALLINT,
    "int": sqltype.INT,
    "integer": sqltype.INT,
    "bigint": sqltype.BIGINT,
    "smallmoney": sqltype.SMALLMONEY,
    "money": sqltype.MONEY,
    "real": sqltype.REAL,
    "double precision": sqltype.FLOAT,
    "date": sqltype.DATE,
    "smalldatetime": sqltype.SMALLDATETIME,
    "datetime": sqltype.DATETIME,
    "uniqueidentifier": sqltype.GUID,
    "sysname": sqltype.nvarchar(128),
    "text": sqltype.varchar(),
    "ntext": sqltype.nvarchar(),
    "national text": sqltype.nvarchar(),
    "image": sqltype.varbinary(),
}
_WITH_ARGUMENTS = {
    **dict.fromkeys(["decimal", "dec", "numeric"], Kind.DECIMAL),
    **dict.fromkeys(["char", "character"], Kind.CHAR),
    **dict.fromkeys(["varchar", "char varying", "character varying"], Kind.VARCHAR),
    **dict.fromkeys(["nchar", "national char", "national character"], Kind.NCHAR),
    **dict.fromkeys(
        ["nvarchar", "nchar varying", "national char varying", "national character varying"],
        Kind.NVARCHAR,
    ),
    **dict.fromkeys(["varbinary", "binary varying"], Kind.VARBINARY),
    "binary": Kind.BINARY,
    "float": Kind.FLOAT,
    "time": Kind.TIME,
    "datetime2": Kind.DATETIME2,
}
_UNSUPPORTED = frozenset(
    [
        "datetimeoffset",
        *("xml", "json", "vector", "sql_variant", "hierarchyid", "geometry", "geography"),
        *("timestamp", "rowversion"),
    ]
)
_VARYING = (Kind.VARCHAR, Kind.NVARCHAR, Kind.VARBINARY)
_DEFAULT_PRECISION = 18
_MAX_TIME_SCALE = 7
_CAST_LENGTH = 30


def bind_type(name: TypeName, *, in_cast: bool = False) -> SqlType:
    """A string type without a length has the length 30 in a cast, and 1 anywhere else."""
    if name.name in _UNSUPPORTED:
        raise not_supported(f"The type {name.name}", name.line)
    kind = _WITH_ARGUMENTS.get(name.name)
    if kind is None and name.name not in _PLAIN:
        raise refusal(243 if in_cast else 2715, name, name.name)
    most_arguments = 0 if kind is None else 2 if kind is Kind.DECIMAL else 1
    if len(name.arguments) > most_arguments:
        raise refusal(291 if in_cast else 2716, name, name.name)
    if kind is None:
        return _PLAIN[name.name]
    if MAX_LENGTH in name.arguments and kind not in _VARYING:
        raise incorrect_syntax("max", name.line)
    if kind in (Kind.TIME, Kind.DATETIME2):
        return _time(name, kind, *name.arguments)
    if name.arguments[:1] == (0,):
        raise refusal(1001, name, name.line, 0)
    if kind is Kind.DECIMAL:
        return _decimal(name, *name.arguments)
    if kind is Kind.FLOAT:
        return _float(name, *name.arguments)
    default_length = _CAST_LENGTH if in_cast else 1
    return _string(name, kind, name.arguments[0] if name.arguments else default_length)


def _time(name: TypeName, kind: Kind, scale: int = _MAX_TIME_SCALE) -> SqlType:
    if scale > _MAX_TIME_SCALE:
        raise refusal(1002, name, name.line, scale)
    return SqlType(kind, scale=scale)


def _decimal(name: TypeName, precision: int = _DEFAULT_PRECISION, scale: int = 0) -> SqlType:
    if precision > MAX_PRECISION:
        raise refusal(2750, name, precision, MAX_PRECISION)
    if scale > precision:
        raise refusal(192, name)
    return sqltype.decimal(precision, scale)


def _float(name: TypeName, bits: int = sqltype.FLOAT.precision) -> SqlType:
    if bits > sqltype.FLOAT.precision:
        raise refusal(2750, name, bits, sqltype.FLOAT.precision)
    return sqltype.REAL if bits <= sqltype.REAL.precision else sqltype.FLOAT


def _string(name: TypeName, kind: Kind, length: int) -> SqlType:
    type = SqlType(kind, length=length)
    if length > rules.longest(type):
        raise refusal(131, name, length, name.name, rules.longest(type))
    return type
