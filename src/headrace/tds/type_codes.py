"""How the protocol names types, and what its two directions share of their forms."""

import codecs
from enum import IntEnum

from headrace.types import sqltype
from headrace.types.sqltype import Kind, SqlType

UNLIMITED = 0xFFFF  # As a type's length it is (max), and as a value's it is NULL.
LONG_NULL = 2**64 - 1
STEPS_PER_DAY = 300 * 86_400  # Of a datetime.

# Windows gives the five bytes that code page 1252 leaves out their Latin-1 meanings.
CODE_PAGE = "".join(bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(256))
TO_CODE_PAGE = codecs.charmap_build(CODE_PAGE)


class Code(IntEnum):
    IMAGE = 0x22
    TEXT = 0x23
    GUID = 0x24
    INTEGER = 0x26
    DATE = 0x28
    TIME = 0x29
    DATETIME2 = 0x2A
    NTEXT = 0x63
    BIT = 0x68
    DECIMAL = 0x6A
    NUMERIC = 0x6C
    FLOAT = 0x6D
    MONEY = 0x6E
    DATETIME = 0x6F
    VARBINARY = 0xA5
    VARCHAR = 0xA7
    BINARY = 0xAD
    CHAR = 0xAF
    NVARCHAR = 0xE7
    NCHAR = 0xEF


# The types that a code and a size are enough to tell.
SIZED: dict[tuple[int, int], SqlType] = {
    (Code.BIT, 1): sqltype.BIT,
    (Code.INTEGER, 1): sqltype.TINYINT,
    (Code.INTEGER, 2): sqltype.SMALLINT,
    (Code.INTEGER, 4): sqltype.INT,
    (Code.INTEGER, 8): sqltype.BIGINT,
    (Code.FLOAT, 4): sqltype.REAL,
    (Code.FLOAT, 8): sqltype.FLOAT,
    (Code.MONEY, 4): sqltype.SMALLMONEY,
    (Code.MONEY, 8): sqltype.MONEY,
    (Code.DATETIME, 4): sqltype.SMALLDATETIME,
    (Code.DATETIME, 8): sqltype.DATETIME,
    (Code.GUID, 16): sqltype.GUID,
}
CODES: dict[Kind, int] = {
    **{kind: Code[kind.name] for kind in Kind if kind.name in Code.__members__},
    **{type.kind: code for (code, _), type in SIZED.items()},
}
