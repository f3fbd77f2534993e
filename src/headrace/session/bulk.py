"""BULK INSERT, as an INSERT from the file's fields; and a client's bulk load, likewise."""

from dataclasses import replace

from headrace.binder import TableDefinition
from headrace.errors import not_supported
from headrace.files.csv.options import TABLE_WIDTH
from headrace.session.foreign_keys import ROWS
from headrace.syntax.quoting import quoted_name, quoted_string
from headrace.syntax.statements import BulkInsert, InsertBulk
from headrace.types.rules import varying
from headrace.types.sqltype import GUID, MAX_LENGTH, Field, nvarchar

_READER_OPTIONS = frozenset(
    ["FIRSTROW", "FIELDTERMINATOR", "ROWTERMINATOR", "FIELDQUOTE", "CODEPAGE", "DATAFILETYPE"]
)
# The load is always whole or nothing, and always checked.
_HARMLESS_OPTIONS = frozenset(
    [
        *("TABLOCK", "BATCHSIZE", "ROWS_PER_BATCH", "KILOBYTES_PER_BATCH", "CHECK_CONSTRAINTS"),
        *("FIRE_TRIGGERS", "MAXERRORS", "KEEPNULLS", "KEEPIDENTITY", "FORMAT"),
    ]
)
_NO_QUOTE = "0x1F"  # Unless the format is CSV, a quotation mark is text like any other.


def loading_statement(statement: BulkInsert, table: TableDefinition) -> str:
    options = dict(statement.options)
    if unknown := options.keys() - _READER_OPTIONS - _HARMLESS_OPTIONS:
        raise not_supported(f"The BULK INSERT option {min(unknown)}")
    if str(options.get("FORMAT", "CSV")).upper() != "CSV":
        raise not_supported(f"BULK INSERT with FORMAT = '{options['FORMAT']}'")
    reading = (
        {"FIELDTERMINATOR": ","}
        if "FORMAT" in options
        else {"FIELDTERMINATOR": "\t", "FIELDQUOTE": _NO_QUOTE}
    )
    reading |= {name: str(value) for name, value in options.items() if name in _READER_OPTIONS}
    names, values, fields = [], [], []
    for position, field in enumerate(table.fields, start=1):
        if field.name in table.formulas or (
            table.is_identity(field) and "KEEPIDENTITY" not in options
        ):
            continue
        name = quoted_name(field.name)
        names.append(name)
        values.append(name if "KEEPNULLS" in options else _or_default(name, field, table))
        fields.append(f"{name} {nvarchar() if field.type == GUID else field.type} {position}")
    # A file may leave out the computed columns at the table's end.
    last = max(n for n, field in enumerate(table.fields, 1) if field.name not in table.formulas)
    reading[quoted_name(TABLE_WIDTH)] = f"{last} {len(table.fields) + 1}"
    arguments = ", ".join(f"{name} = {quoted_string(value)}" for name, value in reading.items())
    return (
        f"INSERT {quoted_name(*table.name.written().parts)} ({', '.join(names)}) "
        f"SELECT {', '.join(values)} FROM OPENROWSET(BULK {quoted_string(statement.path)}, "
        f"FORMAT = 'CSV', HEADER_ROW = FALSE, {arguments}) WITH ({', '.join(fields)}) AS f"
    )


def receiving_statement(statement: InsertBulk, table: TableDefinition) -> str:
    """It reads `ROWS`, whose columns are numbered."""
    fields = [table.fields[table.ordinal(name, statement, 207)] for name in statement.columns]
    values = [
        f"c{number}" if statement.keeps_nulls else _or_default(f"c{number}", field, table)
        for number, field in enumerate(fields)
    ]
    return (
        f"INSERT {quoted_name(*table.name.written().parts)} "
        f"({', '.join(map(quoted_name, statement.columns))}) "
        f"SELECT {', '.join(values)} FROM {ROWS} OPTION (MAXDOP 1)"
    )


def _or_default(value: str, field: Field, table: TableDefinition) -> str:
    default, type = table.default_of(field), field.type
    if default is None:
        return value
    if type.is_string and type != GUID:
        # The cast must cut nothing off, so that a long value is still refused.
        type = replace(varying(type), length=MAX_LENGTH)
    return f"COALESCE(CAST({value} AS {type}), CAST({default.text} AS {field.type}))"
