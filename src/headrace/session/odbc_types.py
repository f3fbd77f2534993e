"""The view that tells of each type in ODBC's terms."""

from headrace.session.moment import Moment
from headrace.session.view_registry import view
from headrace.types import rules, sqltype
from headrace.types.sqltype import INT, SMALLINT, Kind, SqlType, Value, nvarchar

_NAME = nvarchar(128)
# Each type at its largest, with ODBC 3's code for it, in the order of the codes.
_TYPES = (
    (sqltype.time(), -154),
    (sqltype.GUID, -11),
    (nvarchar(4000), -9),
    (SqlType(Kind.NCHAR, length=4000), -8),
    (sqltype.BIT, -7),
    (sqltype.TINYINT, -6),
    (sqltype.BIGINT, -5),
    (sqltype.varbinary(8000), -3),
    (SqlType(Kind.BINARY, length=8000), -2),
    (SqlType(Kind.CHAR, length=8000), 1),
    (sqltype.decimal(38, 38), 3),
    (sqltype.MONEY, 3),
    (sqltype.SMALLMONEY, 3),
    (INT, 4),
    (SMALLINT, 5),
    (sqltype.FLOAT, 6),
    (sqltype.REAL, 7),
    (sqltype.varchar(8000), 12),
    (sqltype.DATE, 91),
    (sqltype.datetime2(), 93),
    (sqltype.DATETIME, 93),
    (sqltype.SMALLDATETIME, 93),
)
_CHARACTERS = {
    Kind.GUID: 36, Kind.TIME: 16, Kind.DATE: 10, Kind.DATETIME2: 27, Kind.DATETIME: 23,
    Kind.SMALLDATETIME: 16,
}  # fmt: skip
_SQL_DATETIME, _FIRST_DATETIME_CODE = 9, 90


@view(
    TYPE_NAME=_NAME, DATA_TYPE=SMALLINT, PRECISION=INT, LITERAL_PREFIX=_NAME, LITERAL_SUFFIX=_NAME,
    CREATE_PARAMS=_NAME, NULLABLE=SMALLINT, CASE_SENSITIVE=SMALLINT, SEARCHABLE=SMALLINT,
    UNSIGNED_ATTRIBUTE=SMALLINT, MONEY=SMALLINT, AUTO_INCREMENT=SMALLINT, LOCAL_TYPE_NAME=_NAME,
    MINIMUM_SCALE=SMALLINT, MAXIMUM_SCALE=SMALLINT, SQL_DATA_TYPE=SMALLINT,
    SQL_DATETIME_SUB=SMALLINT, NUM_PREC_RADIX=INT, INTERVAL_PRECISION=SMALLINT, USERTYPE=SMALLINT,
)  # fmt: skip
def spt_datatype_info(moment: Moment) -> list[list[Value]]:
    return [_row(*each) for each in _TYPES]


def _row(type: SqlType, code: int) -> list[Value]:
    name, is_number = type.kind.value, rules.is_number(type)
    is_quoted = type.is_text or type.is_temporal or type.kind is Kind.GUID
    prefix = "N'" if rules.is_unicode(type) else "'" if is_quoted else "0x"
    has_any_scale = type.kind in (Kind.DECIMAL, Kind.TIME, Kind.DATETIME2)
    arguments = "precision,scale" if is_number else "scale" if has_any_scale else "length"
    scales = (0 if has_any_scale else type.scale, type.scale)
    is_dated = code > _FIRST_DATETIME_CODE
    return [
        *(name, code, _CHARACTERS.get(type.kind, type.precision or type.length)),
        *(None if is_number else prefix, "'" if is_quoted else None),
        arguments if "(" in str(type) else None,
        *(1, 0, 3 if type.is_text else 2, int(type.kind is Kind.TINYINT) if is_number else None),
        *(int(type.kind in sqltype.MONEY_KINDS), 0 if is_number else None, name),
        *(scales if type.is_exact or type.is_temporal else (None, None)),
        *((_SQL_DATETIME, code - _FIRST_DATETIME_CODE) if is_dated else (code, None)),
        *((2 if type.is_float else 10) if is_number else None, None, 0),
    ]
