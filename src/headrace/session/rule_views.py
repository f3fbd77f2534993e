"""The views that describe tables' keys, defaults, identities and formulas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from headrace.binder import TableDefinition
from headrace.session.entries import Entry
from headrace.session.inventory import (
    OBJECT_COLUMNS,
    TABLE_COLUMNS,
    object_row,
    objects_of,
)
from headrace.session.moment import Moment
from headrace.session.view_registry import view
from headrace.syntax.statements import (
    DefaultDefinition,
    ForeignKeyDefinition,
)
from headrace.types.sqltype import (
    BIT,
    INT,
    Value,
    decimal,
    nvarchar,
    varchar,
)

_Rows: TypeAlias = Iterator[Sequence[Value]]

_NAME, _TEXT, _NUMBER = nvarchar(128), nvarchar(), decimal(38, 0)
_CONSTRAINT = {"CONSTRAINT_CATALOG": _NAME, "CONSTRAINT_SCHEMA": _NAME, "CONSTRAINT_NAME": _NAME}
_CONSTRAINT_TYPES = {"PK": "PRIMARY KEY", "UQ": "UNIQUE", "F": "FOREIGN KEY", "C": "CHECK"}


def _tables(moment: Moment) -> Iterator[tuple[Entry, TableDefinition]]:
    entries = (each.entry for each in objects_of(moment, "U"))
    return ((entry, entry.definition) for entry in entries if entry.definition)


@view(**OBJECT_COLUMNS, unique_index_id=INT)
def key_constraints(moment: Moment) -> _Rows:
    for each in objects_of(moment, "PK", "UQ"):
        if each.entry.definition and (index := each.entry.definition.index_named(each.name)):
            yield *object_row(moment, each), index.id


@view(**OBJECT_COLUMNS, parent_column_id=INT, definition=_TEXT)
def default_constraints(moment: Moment) -> _Rows:
    for each in objects_of(moment, "D"):
        table = each.entry.definition
        assert table is not None
        rule = next(rule for rule in table.rules_of(DefaultDefinition) if rule.name == each.name)
        (ordinal,) = table.ordinals_of([rule.column or ""])
        yield *object_row(moment, each), ordinal + 1, f"({rule.text})"


@view(object_id=INT, name=_NAME, column_id=INT, definition=_TEXT, is_persisted=BIT)
def computed_columns(moment: Moment) -> _Rows:
    for entry, table in _tables(moment):
        for number, field in enumerate(table.fields, start=1):
            if formula := table.formulas.get(field.name):
                yield entry.id, field.name, number, f"({formula.text})", 1


@view(
    object_id=INT, name=_NAME, column_id=INT, is_identity=BIT, seed_value=_NUMBER,
    increment_value=_NUMBER, last_value=_NUMBER,
)  # fmt: skip
def identity_columns(moment: Moment) -> _Rows:
    for entry, table in _tables(moment):
        if table.identity:
            column, seed, step = table.identity
            (ordinal,) = table.ordinals_of([column])
            yield entry.id, column, ordinal + 1, 1, seed, step, entry.counter.last


@view(
    "INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS", **_CONSTRAINT,
    **{f"UNIQUE_{name}": type for name, type in _CONSTRAINT.items()},
    MATCH_OPTION=varchar(7), UPDATE_RULE=varchar(11), DELETE_RULE=varchar(11),
)  # fmt: skip
def _referential_constraints(moment: Moment) -> _Rows:
    for entry, table in _tables(moment):
        for key in table.rules_of(ForeignKeyDefinition):
            parent = moment.namespace.entry(key.parent)
            if parent and parent.definition and (index := parent.definition.referenced_index(key)):
                yield (
                    *(*entry.name[:2], key.name, *parent.name[:2], index.name),
                    *("SIMPLE", key.on_update.value, key.on_delete.value),
                )


@view(
    "INFORMATION_SCHEMA.TABLE_CONSTRAINTS",
    **_CONSTRAINT,
    **TABLE_COLUMNS,
    CONSTRAINT_TYPE=varchar(11),
)
def _table_constraints(moment: Moment) -> _Rows:
    for each in objects_of(moment, *_CONSTRAINT_TYPES):
        yield *each.entry.name[:2], each.name, *each.entry.name, _CONSTRAINT_TYPES[each.type]


@view(
    "INFORMATION_SCHEMA.KEY_COLUMN_USAGE", **_CONSTRAINT, **TABLE_COLUMNS, COLUMN_NAME=_NAME,
    ORDINAL_POSITION=INT,
)  # fmt: skip
def _key_columns(moment: Moment) -> _Rows:
    for each in objects_of(moment, "PK", "UQ", "F"):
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
