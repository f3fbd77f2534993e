"""SQL types, and the one raw form that a value of each has throughout the engine.

| Types                              | Raw value                                    |
|------------------------------------|----------------------------------------------|
| bit, integers                      | int                                          |
| decimal, money                     | int: the value times 10 ** scale             |
| float, real                        | float (a real is rounded to single precision)|
| date                               | int: days since 1970-01-01                   |
| time                               | int: ticks of 100 ns since midnight          |
| datetime, datetime2, smalldatetime | int: ticks of 100 ns since 1970-01-01        |
| character types                    | str (char and nchar are padded)              |
| binary types                       | bytes                                        |
| uniqueidentifier                   | bytes: see `guids`                           |
| predicates                         | bool                                         |

NULL, and a predicate's UNKNOWN, is None.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

Value: TypeAlias = int | float | str | bytes | None

MAX_PRECISION = 38
MAX_LENGTH = -1  # The length of varchar(max) and its kin.
TICKS_PER_SECOND = 10_000_000
TICKS_PER_DAY = 86_400 * TICKS_PER_SECOND
FIRST_DAY = -719_162  # 0001-01-01
LAST_DAY = 2_932_896  # 9999-12-31
DAY_ZERO = -25_567  # 1900-01-01, which T-SQL counts datetime from.


class Kind(Enum):
    """A type without its arguments. Listed from the lowest precedence to the highest."""

    BOOLEAN = "boolean"  # A predicate: no column or variable has this type.
    BINARY = "binary"
    VARBINARY = "varbinary"
    CHAR = "char"
    VARCHAR = "varchar"
    NCHAR = "nchar"
    NVARCHAR = "nvarchar"
    GUID = "uniqueidentifier"
    BIT = "bit"
    TINYINT = "tinyint"
    SMALLINT = "smallint"
    INT = "int"
    BIGINT = "bigint"
    SMALLMONEY = "smallmoney"
    MONEY = "money"
    DECIMAL = "decimal"
    REAL = "real"
    FLOAT = "float"
    TIME = "time"
    DATE = "date"
    SMALLDATETIME = "smalldatetime"
    DATETIME = "datetime"
    DATETIME2 = "datetime2"


INTEGER_KINDS = (Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT)
MONEY_KINDS = (Kind.SMALLMONEY, Kind.MONEY)
EXACT_KINDS = (Kind.BIT, *INTEGER_KINDS, *MONEY_KINDS, Kind.DECIMAL)
FLOAT_KINDS = (Kind.REAL, Kind.FLOAT)
TIMESTAMP_KINDS = (Kind.SMALLDATETIME, Kind.DATETIME, Kind.DATETIME2)
TEMPORAL_KINDS = (Kind.TIME, Kind.DATE, *TIMESTAMP_KINDS)
TEXT_KINDS = (Kind.CHAR, Kind.VARCHAR, Kind.NCHAR, Kind.NVARCHAR)
BINARY_KINDS = (Kind.BINARY, Kind.VARBINARY, Kind.GUID)

# As sys.types numbers them.
TYPE_IDS = {
    "date": 40, "time": 41, "datetime2": 42, "tinyint": 48, "smallint": 52, "int": 56,
    "smalldatetime": 58, "real": 59, "money": 60, "datetime": 61, "float": 62, "bit": 104,
    "decimal": 106, "smallmoney": 122, "bigint": 127, "varbinary": 165, "varchar": 167,
    "binary": 173, "char": 175, "nvarchar": 231, "nchar": 239, "uniqueidentifier": 36,
}  # fmt: skip

_LAST_TICK = (LAST_DAY + 1) * TICKS_PER_DAY - 1
_BOUNDS = {
    Kind.BOOLEAN: (0, 1),
    Kind.BIT: (0, 1),
    Kind.TINYINT: (0, 255),
    Kind.SMALLINT: (-(2**15), 2**15 - 1),
    Kind.INT: (-(2**31), 2**31 - 1),
    Kind.BIGINT: (-(2**63), 2**63 - 1),
    Kind.SMALLMONEY: (-(2**31), 2**31 - 1),
    Kind.MONEY: (-(2**63), 2**63 - 1),
    Kind.TIME: (0, TICKS_PER_DAY - 1),
    Kind.DATE: (FIRST_DAY, LAST_DAY),
    Kind.SMALLDATETIME: (DAY_ZERO * TICKS_PER_DAY, 39_969 * TICKS_PER_DAY - 1),  # to 2079-06-06
    Kind.DATETIME: (-79_257 * TICKS_PER_DAY, _LAST_TICK),  # from 1753-01-01
    Kind.DATETIME2: (FIRST_DAY * TICKS_PER_DAY, _LAST_TICK),
}


@dataclass(frozen=True, slots=True)
class SqlType:
    """A type. Exact numbers all have a precision and scale; times have a scale."""

    kind: Kind
    precision: int = 0
    scale: int = 0
    length: int = 0

    @property
    def is_integer(self) -> bool:
        return self.kind in INTEGER_KINDS

    @property
    def is_exact(self) -> bool:
        """Whether this is a bit, an integer, money or a decimal."""
        return self.kind in EXACT_KINDS

    @property
    def is_float(self) -> bool:
        return self.kind in FLOAT_KINDS

    @property
    def is_temporal(self) -> bool:
        return self.kind in TEMPORAL_KINDS

    @property
    def is_text(self) -> bool:
        return self.kind in TEXT_KINDS

    @property
    def is_binary(self) -> bool:
        return self.kind in BINARY_KINDS

    @property
    def is_string(self) -> bool:
        """Whether values are sequences of bytes: text or binary."""
        return self.is_text or self.is_binary

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest raw value of a type whose raw values are integers."""
        if self.kind is Kind.DECIMAL:
            return 1 - 10**self.precision, 10**self.precision - 1
        return _BOUNDS[self.kind]

    def __str__(self) -> str:
        name = self.kind.value
        if self.kind is Kind.DECIMAL:
            return f"{name}({self.precision},{self.scale})"
        if self.kind in (Kind.TIME, Kind.DATETIME2):
            return f"{name}({self.scale})"
        if self.is_string and self.kind is not Kind.GUID:
            return f"{name}({'max' if self.length == MAX_LENGTH else self.length})"
        return name


BOOLEAN = SqlType(Kind.BOOLEAN)
GUID = SqlType(Kind.GUID, length=16)
BIT = SqlType(Kind.BIT, 1)
TINYINT = SqlType(Kind.TINYINT, 3)
SMALLINT = SqlType(Kind.SMALLINT, 5)
INT = SqlType(Kind.INT, 10)
BIGINT = SqlType(Kind.BIGINT, 19)
SMALLMONEY = SqlType(Kind.SMALLMONEY, 10, 4)
MONEY = SqlType(Kind.MONEY, 19, 4)
REAL = SqlType(Kind.REAL, 24)
FLOAT = SqlType(Kind.FLOAT, 53)
DATE = SqlType(Kind.DATE)
SMALLDATETIME = SqlType(Kind.SMALLDATETIME)
DATETIME = SqlType(Kind.DATETIME, scale=3)


def decimal(precision: int, scale: int) -> SqlType:
    return SqlType(Kind.DECIMAL, precision, scale)


def time(scale: int = 7) -> SqlType:
    return SqlType(Kind.TIME, scale=scale)


def datetime2(scale: int = 7) -> SqlType:
    return SqlType(Kind.DATETIME2, scale=scale)


def varchar(length: int = MAX_LENGTH) -> SqlType:
    return SqlType(Kind.VARCHAR, length=length)


def nvarchar(length: int = MAX_LENGTH) -> SqlType:
    return SqlType(Kind.NVARCHAR, length=length)


def varbinary(length: int = MAX_LENGTH) -> SqlType:
    return SqlType(Kind.VARBINARY, length=length)


@dataclass(frozen=True, slots=True)
class Field:
    """A named column of a table, a file or a result."""

    name: str
    type: SqlType
    nullable: bool = True
    collation: str = ""  # Its name, if it is not the default.
