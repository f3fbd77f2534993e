"""Lists the objects of a database, for the views and functions that describe it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from headrace.binder import bind_view
from headrace.errors import Error
from headrace.functions.families.metadata import CatalogObject
from headrace.nesting import deep_recursion
from headrace.session.entries import TEMPDB, Entry
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.storage import StoredTable, Table, TailedTable
from headrace.syntax.statements import (
    CheckDefinition,
    CreateView,
    DefaultDefinition,
    ForeignKeyDefinition,
)
from headrace.types.sqltype import (
    BIT,
    INT,
    Field,
    Value,
    nvarchar,
    varchar,
)

TABLE_COLUMNS = dict.fromkeys(["TABLE_CATALOG", "TABLE_SCHEMA", "TABLE_NAME"], nvarchar(128))
OBJECT_COLUMNS = {
    "name": nvarchar(128), "object_id": INT, "schema_id": INT, "parent_object_id": INT,
    "type": varchar(2), "type_desc": nvarchar(60), "is_ms_shipped": BIT,
}  # fmt: skip
# Each type of object: its description, and the low bits of its sysstat.
OBJECT_TYPES = {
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


class Described(NamedTuple):
    id: int
    name: str
    type: str
    entry: Entry  # Of a constraint, its table's.

    @property
    def parent_id(self) -> int:
        return 0 if self.id == self.entry.id else self.entry.id


def _with_constraints(entry: Entry) -> Iterator[Described]:
    yield Described(entry.id, entry.name.base, entry.type, entry)
    if table := entry.definition:
        keys = [
            (i.name, "PK" if i.constraint == "PRIMARY KEY" else "UQ")
            for i in table.indexes
            if i.constraint
        ]
        for name, type in (*keys, *((r.name or "", _RULE_TYPES[r.__class__]) for r in table.rules)):
            yield Described(constraint_id(entry, name), name, type, entry)


def constraint_id(table: Entry, name: str) -> int:
    return zlib.crc32(f"{table.id} {name}".encode()) >> 2 | 1 << 30


def catalog_objects(names: Namespace) -> list[CatalogObject]:
    entries = [names.container(names.database), *names.entries()]
    return [
        CatalogObject(each.id, entry.name.database, entry.name.schema, each.name, each.type)
        for entry in filter(None, entries)
        for each in _with_constraints(entry)
    ]


def objects_of(moment: Moment, *types: str) -> list[Described]:
    entries = moment.namespace.entries(moment.namespace.database)
    found = (each for entry in entries if entry.name.base for each in _with_constraints(entry))
    return [each for each in found if not types or each.type in types]


def columns_of(moment: Moment) -> Iterator[tuple[Entry, int, Field]]:
    for each in objects_of(moment, "U", "V"):
        content = each.entry.content
        fields: Sequence[Field] = ()
        if isinstance(content, CreateView):
            # A view that no longer binds, as its table is gone, has no columns to tell of.
            with suppress(Error), deep_recursion:
                fields = bind_view(content, moment.catalog())
        elif isinstance(content, TailedTable | Table):
            fields = (content.base if isinstance(content, TailedTable) else content).fields
        yield from ((each.entry, number, field) for number, field in enumerate(fields, start=1))


def rowsets_of(moment: Moment) -> Iterator[tuple[int, StoredTable]]:
    """Those of #temp tables too, so that they can be asked of from any database."""
    for entry in moment.namespace.entries():
        is_shown = entry.name.database.lower() in (TEMPDB, moment.namespace.database.lower())
        if is_shown and isinstance(entry.content, TailedTable):
            table = entry.content.table
            yield from ((entry.id, rowset) for rowset in (table, *table.copies))


def object_row(moment: Moment, each: Described) -> Sequence[Value]:
    """The values of OBJECT_COLUMNS."""
    schema = moment.namespace.container(*each.entry.name[:2])
    ids = each.id, schema.id if schema else None, each.parent_id
    return each.name, *ids, each.type, OBJECT_TYPES[each.type][0], 0
