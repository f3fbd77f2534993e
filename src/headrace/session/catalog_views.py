"""The views of sys and INFORMATION_SCHEMA that describe a database."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from headrace.binder import bind_view
from headrace.errors import Error
from headrace.functions.families.metadata import CatalogObject
from headrace.nesting import deep_recursion
from headrace.session.entries import TEMPDB, Entry
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.session.view_registry import view
from headrace.storage import StoredTable, Table, TailedTable
from headrace.syntax.statements import (
    CheckDefinition,
    CreateView,
    DefaultDefinition,
    ForeignKeyDefinition,
    Module,
)
from headrace.types import collation, rules
from headrace.types.sqltype import (
    BIGINT,
    BIT,
    INT,
    SMALLINT,
    TINYINT,
    Field,
    Kind,
    Value,
    nvarchar,
    varchar,
)

_Rows: TypeAlias = Iterator[Sequence[Value]]

_NAME, _WORD, _TEXT, _CODE = nvarchar(128), nvarchar(60), nvarchar(), varchar(2)
# Each type of object: its description, and the low bits of its sysstat.
_OBJECT_TYPES = {
    "U": ("USER_TABLE", 3),
    "V": ("VIEW", 2),
    "P": ("SQL_STORED_PROCEDURE", 4),
    "FN": ("SQL_SCALAR_FUNCTION", 0),
    "IF": ("SQL_INLINE_TABLE_VALUED_FUNCTION", 0),
    "PK": ("PRIMARY_KEY_CONSTRAINT", 9),
    "UQ": ("UNIQUE_CONSTRAINT", 9),
    "F": ("FOREIGN_KEY_CONSTRAINT", 11),
    "C": ("CHECK_CONSTRAINT", 10),
    "D": ("DEFAULT_CONSTRAINT", 6),
}
_RULE_TYPES = {ForeignKeyDefinition: "F", CheckDefinition: "C", DefaultDefinition: "D"}
_CONSTRAINT_TYPES = {"PK": "PRIMARY KEY", "UQ": "UNIQUE", "F": "FOREIGN KEY", "C": "CHECK"}
_TYPE_IDS = {
    "date": 40, "time": 41, "datetime2": 42, "tinyint": 48, "smallint": 52, "int": 56,
    "smalldatetime": 58, "real": 59, "money": 60, "datetime": 61, "float": 62, "bit": 104,
    "decimal": 106, "smallmoney": 122, "bigint": 127, "varbinary": 165, "varchar": 167,
    "binary": 173, "char": 175, "nvarchar": 231, "nchar": 239, "uniqueidentifier": 36,
}  # fmt: skip


class _Object(NamedTuple):
    id: int
    name: str
    type: str
    entry: Entry  # Of a constraint, its table's.

    @property
    def parent_id(self) -> int:
        return 0 if self.id == self.entry.id else self.entry.id


def _with_constraints(entry: Entry) -> Iterator[_Object]:
    yield _Object(entry.id, entry.name.base, entry.type, entry)
    if table := entry.definition:
        keys = [
            (i.name, "PK" if i.constraint == "PRIMARY KEY" else "UQ")
            for i in table.indexes
            if i.constraint
        ]
        for name, type in (*keys, *((r.name or "", _RULE_TYPES[r.__class__]) for r in table.rules)):
            yield _Object(
                zlib.crc32(f"{entry.id} {name}".encode()) >> 2 | 1 << 30, name, type, entry
            )


def catalog_objects(names: Namespace) -> list[CatalogObject]:
    entries = [names.container(names.database), *names.entries()]
    return [
        CatalogObject(each.id, entry.name.database, entry.name.schema, each.name, each.type)
        for entry in filter(None, entries)
        for each in _with_constraints(entry)
    ]


def _objects(moment: Moment, *types: str) -> list[_Object]:
    entries = moment.namespace.entries(moment.namespace.database)
    found = (each for entry in entries if entry.name.base for each in _with_constraints(entry))
    return [each for each in found if not types or each.type in types]


def _object_view(name: str, *types: str) -> None:
    @view(
        name, name=_NAME, object_id=INT, schema_id=INT, parent_object_id=INT, type=_CODE,
        type_desc=_WORD, is_ms_shipped=BIT,
    )  # fmt: skip
    def rows(moment: Moment) -> _Rows:
        for each in _objects(moment, *types):
            schema = moment.namespace.container(*each.entry.name[:2])
            description = _OBJECT_TYPES[each.type][0]
            yield (
                each.name,
                each.id,
                schema.id if schema else None,
                each.parent_id,
                each.type,
                description,
                0,
            )


_object_view("sys.objects")
_object_view("sys.tables", "U")
_object_view("sys.views", "V")
_object_view("sys.procedures", "P")
_object_view("sys.key_constraints", "PK", "UQ")
_object_view("sys.foreign_keys", "F")
_object_view("sys.check_constraints", "C")
_object_view("sys.default_constraints", "D")


@view(name=_NAME, id=INT, xtype=_CODE, type=_CODE, parent_obj=INT, sysstat=SMALLINT)
def sysobjects(moment: Moment) -> _Rows:
    for each in _objects(moment):
        yield each.name, each.id, each.type, each.type, each.parent_id, _OBJECT_TYPES[each.type][1]


@view(name=_NAME, database_id=INT, collation_name=_NAME, state_desc=_WORD)
def databases(moment: Moment) -> _Rows:
    for entry in moment.namespace.entries():
        if entry.type == "DATABASE":
            yield entry.name.database, entry.id, collation.NAME, "ONLINE"


@view(name=_NAME, dbid=INT)
def sysdatabases(moment: Moment) -> _Rows:
    return (row[:2] for row in databases(moment))


@view(name=_NAME, schema_id=INT)
def schemas(moment: Moment) -> _Rows:
    for entry in moment.namespace.entries(moment.namespace.database):
        if entry.type == "SCHEMA":
            yield entry.name.schema, entry.id


@view(object_id=INT, definition=_TEXT)
def sql_modules(moment: Moment) -> _Rows:
    for each in _objects(moment):
        if isinstance(module := each.entry.content, Module):
            yield each.id, module.text


@view(name=_NAME, system_type_id=TINYINT, user_type_id=INT, is_user_defined=BIT)
def types(moment: Moment) -> _Rows:
    return ((name, id, id, 0) for name, id in _TYPE_IDS.items())


def _columns(moment: Moment) -> Iterator[tuple[Entry, int, Field]]:
    for each in _objects(moment, "U", "V"):
        content = each.entry.content
        fields: Sequence[Field] = ()
        if isinstance(content, CreateView):
            # A view that no longer binds, as its table is gone, has no columns to tell of.
            with suppress(Error), deep_recursion:
                fields = bind_view(content, moment.catalog())
        elif isinstance(content, TailedTable | Table):
            fields = (content.base if isinstance(content, TailedTable) else content).fields
        yield from ((each.entry, number, field) for number, field in enumerate(fields, start=1))


@view(
    object_id=INT, name=_NAME, column_id=INT, system_type_id=TINYINT, user_type_id=INT,
    max_length=SMALLINT, precision=TINYINT, scale=TINYINT, is_nullable=BIT, is_identity=BIT,
    is_computed=BIT,
)  # fmt: skip
def columns(moment: Moment) -> _Rows:
    for entry, number, field in _columns(moment):
        type, table, type_id = field.type, entry.definition, _TYPE_IDS[field.type.kind.value]
        yield (
            *(entry.id, field.name, number, type_id, type_id, rules.storage_bytes(type)),
            *(type.precision, type.scale, field.nullable),
            *(
                bool(table and table.is_identity(field)),
                bool(table and field.name in table.formulas),
            ),
        )


def _rowsets(moment: Moment) -> Iterator[tuple[int, StoredTable]]:
    """Those of #temp tables too, so that they can be asked of from any database."""
    for entry in moment.namespace.entries():
        is_shown = entry.name.database.lower() in (TEMPDB, moment.namespace.database.lower())
        if is_shown and isinstance(entry.content, TailedTable):
            table = entry.content.table
            yield from ((entry.id, rowset) for rowset in (table, *table.copies))


@view(
    partition_id=BIGINT, object_id=INT, index_id=INT, partition_number=INT, hobt_id=BIGINT,
    rows=BIGINT, data_compression=TINYINT, data_compression_desc=_WORD,
)  # fmt: skip
def partitions(moment: Moment) -> _Rows:
    for object_id, rowset in _rowsets(moment):
        index_id = rowset.index.id
        for number, rows in enumerate(rowset.partition_rows(index_id), start=1):
            id = object_id << 32 | index_id << 16 | number
            yield id, object_id, index_id, number, id, rows, 0, "NONE"


@view(
    object_id=INT, name=_NAME, index_id=INT, type=TINYINT, type_desc=_WORD, is_unique=BIT,
    is_primary_key=BIT, is_unique_constraint=BIT,
)  # fmt: skip
def indexes(moment: Moment) -> _Rows:
    for object_id, rowset in _rowsets(moment):
        index, type = rowset.index, min(rowset.index.id, 2)
        yield (
            *(object_id, index.name or None, index.id, type),
            *(("HEAP", "CLUSTERED", "NONCLUSTERED")[type], index.unique),
            *(index.constraint == "PRIMARY KEY", index.constraint == "UNIQUE KEY"),
        )


_TABLE = {"TABLE_CATALOG": _NAME, "TABLE_SCHEMA": _NAME, "TABLE_NAME": _NAME}
_CONSTRAINT = {"CONSTRAINT_CATALOG": _NAME, "CONSTRAINT_SCHEMA": _NAME, "CONSTRAINT_NAME": _NAME}


@view("INFORMATION_SCHEMA.SCHEMATA", CATALOG_NAME=_NAME, SCHEMA_NAME=_NAME)
def _schemata(moment: Moment) -> _Rows:
    return ((moment.namespace.database, name) for name, _ in schemas(moment))


@view("INFORMATION_SCHEMA.TABLES", **_TABLE, TABLE_TYPE=varchar(10))
def _tables(moment: Moment) -> _Rows:
    for each in _objects(moment, "U", "V"):
        yield *each.entry.name, "VIEW" if each.type == "V" else "BASE TABLE"


@view("INFORMATION_SCHEMA.VIEWS", **_TABLE, VIEW_DEFINITION=_TEXT)
def _views(moment: Moment) -> _Rows:
    for each in _objects(moment):
        if isinstance(module := each.entry.content, CreateView):
            yield *each.entry.name, module.text


@view(
    "INFORMATION_SCHEMA.ROUTINES", ROUTINE_CATALOG=_NAME, ROUTINE_SCHEMA=_NAME, ROUTINE_NAME=_NAME,
    ROUTINE_TYPE=_WORD, ROUTINE_DEFINITION=_TEXT,
)  # fmt: skip
def _routines(moment: Moment) -> _Rows:
    for each in _objects(moment, "P", "FN", "IF"):
        assert isinstance(each.entry.content, Module)
        yield *each.entry.name, each.entry.kind.name, each.entry.content.text


@view(
    "INFORMATION_SCHEMA.COLUMNS", **_TABLE, COLUMN_NAME=_NAME, ORDINAL_POSITION=INT,
    COLUMN_DEFAULT=_TEXT, IS_NULLABLE=varchar(3), DATA_TYPE=_NAME, CHARACTER_MAXIMUM_LENGTH=INT,
    NUMERIC_PRECISION=TINYINT, NUMERIC_SCALE=INT, DATETIME_PRECISION=SMALLINT, COLLATION_NAME=_NAME,
)  # fmt: skip
def _column_descriptions(moment: Moment) -> _Rows:
    for entry, number, field in _columns(moment):
        type = field.type
        defaults = entry.definition.rules_of(DefaultDefinition) if entry.definition else ()
        default = next((f"({each.text})" for each in defaults if each.column == field.name), None)
        is_number = rules.is_number(type) and type.kind is not Kind.BIT
        yield (
            *(*entry.name, field.name, number, default, "YES" if field.nullable else "NO"),
            *(type.kind.value, type.length if type.is_string else None),
            type.precision if is_number else None,
            type.scale if is_number and type.is_exact else None,
            type.scale if type.is_temporal else None,
            (field.collation or collation.NAME) if type.is_text else None,
        )


@view("INFORMATION_SCHEMA.TABLE_CONSTRAINTS", **_CONSTRAINT, **_TABLE, CONSTRAINT_TYPE=varchar(11))
def _table_constraints(moment: Moment) -> _Rows:
    for each in _objects(moment, *_CONSTRAINT_TYPES):
        yield *each.entry.name[:2], each.name, *each.entry.name, _CONSTRAINT_TYPES[each.type]


@view(
    "INFORMATION_SCHEMA.KEY_COLUMN_USAGE", **_CONSTRAINT, **_TABLE, COLUMN_NAME=_NAME,
    ORDINAL_POSITION=INT,
)  # fmt: skip
def _key_columns(moment: Moment) -> _Rows:
    for each in _objects(moment, "PK", "UQ", "F"):
        table = each.entry.definition
        assert table is not None
        if index := table.index_named(each.name):
            names: Sequence[str] = [table.fields[key.ordinal].name for key in index.keys]
        else:
            names = next(
                k.columns for k in table.rules_of(ForeignKeyDefinition) if k.name == each.name
            )
        for number, name in enumerate(names, start=1):
            yield *each.entry.name[:2], each.name, *each.entry.name, name, number
