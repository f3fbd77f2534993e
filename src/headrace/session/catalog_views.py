"""The views of sys and INFORMATION_SCHEMA that describe a database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from headrace.session.entries import Entry
from headrace.session.inventory import (
    OBJECT_COLUMNS,
    OBJECT_TYPES,
    TABLE_COLUMNS,
    columns_of,
    constraint_id,
    object_row,
    objects_of,
    rowsets_of,
)
from headrace.session.moment import Moment
from headrace.session.view_registry import view
from headrace.syntax.statements import (
    CreateView,
    DefaultDefinition,
    Module,
)
from headrace.types import collation, rules
from headrace.types.sqltype import (
    BIGINT,
    BIT,
    INT,
    SMALLINT,
    TINYINT,
    TYPE_IDS,
    Field,
    Kind,
    Value,
    nvarchar,
    varchar,
)

_Rows: TypeAlias = Iterator[Sequence[Value]]

_NAME, _WORD, _TEXT, _CODE = nvarchar(128), nvarchar(60), nvarchar(), varchar(2)


def _object_view(name: str, *types: str) -> None:
    @view(name, **OBJECT_COLUMNS)
    def rows(moment: Moment) -> _Rows:
        return (object_row(moment, each) for each in objects_of(moment, *types))


_object_view("sys.objects")
_object_view("sys.tables", "U")
_object_view("sys.views", "V")
_object_view("sys.procedures", "P")
_object_view("sys.foreign_keys", "F")
_object_view("sys.check_constraints", "C")


@view(name=_NAME, id=INT, xtype=_CODE, type=_CODE, parent_obj=INT, sysstat=SMALLINT)
def sysobjects(moment: Moment) -> _Rows:
    for each in objects_of(moment):
        yield each.name, each.id, each.type, each.type, each.parent_id, OBJECT_TYPES[each.type][1]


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
    for each in objects_of(moment):
        if isinstance(module := each.entry.content, Module):
            yield each.id, module.text


@view(name=_NAME, system_type_id=TINYINT, user_type_id=INT, is_user_defined=BIT)
def types(moment: Moment) -> _Rows:
    return ((name, id, id, 0) for name, id in TYPE_IDS.items())


def _default(entry: Entry, field: Field) -> DefaultDefinition | None:
    return entry.definition.default_of(field) if entry.definition else None


def _collation(field: Field) -> str | None:
    return (field.collation or collation.NAME) if field.type.is_text else None


_COLUMN = {
    "object_id": INT, "name": _NAME, "column_id": INT, "system_type_id": TINYINT,
    "user_type_id": INT, "max_length": SMALLINT, "precision": TINYINT, "scale": TINYINT,
    "is_nullable": BIT, "is_identity": BIT, "is_computed": BIT, "default_object_id": INT,
    "collation_name": _NAME,
}  # fmt: skip


@view(**_COLUMN)
@view("sys.all_columns", **_COLUMN)
def columns(moment: Moment) -> _Rows:
    for entry, number, field in columns_of(moment):
        type, table, type_id = field.type, entry.definition, TYPE_IDS[field.type.kind.value]
        default = _default(entry, field)
        yield (
            *(entry.id, field.name, number, type_id, type_id, rules.storage_bytes(type)),
            *(type.precision, type.scale, field.nullable),
            *(
                bool(table and table.is_identity(field)),
                bool(table and field.name in table.formulas),
            ),
            constraint_id(entry, default.name or "") if default else 0,
            _collation(field),
        )


@view(
    partition_id=BIGINT, object_id=INT, index_id=INT, partition_number=INT, hobt_id=BIGINT,
    rows=BIGINT, data_compression=TINYINT, data_compression_desc=_WORD,
)  # fmt: skip
def partitions(moment: Moment) -> _Rows:
    for object_id, rowset in rowsets_of(moment):
        index_id = rowset.index.id
        for number, rows in enumerate(rowset.partition_rows(index_id), start=1):
            id = object_id << 32 | index_id << 16 | number
            yield id, object_id, index_id, number, id, rows, 0, "NONE"


@view(
    object_id=INT, name=_NAME, index_id=INT, type=TINYINT, type_desc=_WORD, is_unique=BIT,
    is_primary_key=BIT, is_unique_constraint=BIT, has_filter=BIT, filter_definition=_TEXT,
)  # fmt: skip
def indexes(moment: Moment) -> _Rows:
    for object_id, rowset in rowsets_of(moment):
        index, type = rowset.index, min(rowset.index.id, 2)
        yield (
            *(object_id, index.name or None, index.id, type),
            *(("HEAP", "CLUSTERED", "NONCLUSTERED")[type], index.unique),
            *(index.constraint == "PRIMARY KEY", index.constraint == "UNIQUE KEY", 0, None),
        )


@view(
    object_id=INT, index_id=INT, index_column_id=INT, column_id=INT, key_ordinal=TINYINT,
    is_descending_key=BIT, is_included_column=BIT,
)  # fmt: skip
def index_columns(moment: Moment) -> _Rows:
    for each in objects_of(moment, "U"):
        indexes = each.entry.definition.indexes if each.entry.definition else ()
        for index in indexes:
            for number, key in enumerate(index.keys, start=1):
                yield each.id, index.id, number, key.ordinal + 1, number, key.descending, 0
            # A copy holds the clustered key whether or not it was asked to.
            keyed = {key.ordinal for key in (*index.keys, *indexes[0].keys)}
            included = [ordinal for ordinal in index.ordinals or () if ordinal not in keyed]
            for number, ordinal in enumerate(included, start=len(index.keys) + 1):
                yield each.id, index.id, number, ordinal + 1, 0, 0, 1


def _no_rows(moment: Moment) -> _Rows:
    """For kinds of object that cannot be made here, but that tools look for."""
    return iter(())


view(
    "sys.extended_properties", **{"class": TINYINT}, class_desc=_WORD, major_id=INT, minor_id=INT,
    name=_NAME, value=nvarchar(4000),
)(_no_rows)  # fmt: skip
view(
    "INFORMATION_SCHEMA.SEQUENCES", SEQUENCE_CATALOG=_NAME, SEQUENCE_SCHEMA=_NAME,
    SEQUENCE_NAME=_NAME,
)(_no_rows)  # fmt: skip


@view("INFORMATION_SCHEMA.SCHEMATA", CATALOG_NAME=_NAME, SCHEMA_NAME=_NAME)
def _schemata(moment: Moment) -> _Rows:
    return ((moment.namespace.database, name) for name, _ in schemas(moment))


@view("INFORMATION_SCHEMA.TABLES", **TABLE_COLUMNS, TABLE_TYPE=varchar(10))
def _tables(moment: Moment) -> _Rows:
    for each in objects_of(moment, "U", "V"):
        yield *each.entry.name, "VIEW" if each.type == "V" else "BASE TABLE"


@view("INFORMATION_SCHEMA.VIEWS", **TABLE_COLUMNS, VIEW_DEFINITION=_TEXT)
def _views(moment: Moment) -> _Rows:
    for each in objects_of(moment):
        if isinstance(module := each.entry.content, CreateView):
            yield *each.entry.name, module.text


@view(
    "INFORMATION_SCHEMA.ROUTINES", ROUTINE_CATALOG=_NAME, ROUTINE_SCHEMA=_NAME, ROUTINE_NAME=_NAME,
    ROUTINE_TYPE=_WORD, ROUTINE_DEFINITION=_TEXT,
)  # fmt: skip
def _routines(moment: Moment) -> _Rows:
    for each in objects_of(moment, "P", "FN", "IF"):
        assert isinstance(each.entry.content, Module)
        yield *each.entry.name, each.entry.kind.name, each.entry.content.text


@view(
    "INFORMATION_SCHEMA.COLUMNS", **TABLE_COLUMNS, COLUMN_NAME=_NAME, ORDINAL_POSITION=INT,
    COLUMN_DEFAULT=_TEXT, IS_NULLABLE=varchar(3), DATA_TYPE=_NAME, CHARACTER_MAXIMUM_LENGTH=INT,
    NUMERIC_PRECISION=TINYINT, NUMERIC_SCALE=INT, DATETIME_PRECISION=SMALLINT, COLLATION_NAME=_NAME,
)  # fmt: skip
def _column_descriptions(moment: Moment) -> _Rows:
    for entry, number, field in columns_of(moment):
        type, rule = field.type, _default(entry, field)
        default = f"({rule.text})" if rule else None
        is_number = rules.is_number(type) and type.kind is not Kind.BIT
        yield (
            *(*entry.name, field.name, number, default, "YES" if field.nullable else "NO"),
            *(type.kind.value, type.length if type.is_string else None),
            type.precision if is_number else None,
            type.scale if is_number and type.is_exact else None,
            type.scale if type.is_temporal else None,
            _collation(field),
        )
