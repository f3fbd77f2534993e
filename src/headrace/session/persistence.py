"""A catalog's entries as records of JSON, and back. docs/storage.md describes them.

Expressions and modules are kept as their T-SQL, so the format does not follow the syntax tree.
A database of any released version must still open: add keys, and give old records a default.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

from headrace import syntax
from headrace.binder.schema import FullName, Identity, TableDefinition
from headrace.plan.tables import Index, IndexKey, PartitionFunction, Partitioning
from headrace.session.entries import Counter, Entry
from headrace.storage import Keeper, Segment, StoredTable, TailedTable
from headrace.storage.filed import Blob, ColumnEntry, FiledColumn
from headrace.storage.filing import filed_segment
from headrace.storage.folder import Folder, NamedFile
from headrace.syntax.statements import (
    CheckDefinition,
    DefaultDefinition,
    ForeignKeyDefinition,
    Formula,
    Module,
    Referential,
    Rule,
)
from headrace.syntax.tree import ObjectName
from headrace.types.sqltype import Field, Kind, SqlType, Value

_ENTRY, _SEGMENT, _TAIL = "entry", "segment ", "tail "
_TAIL_PART_ROWS = 32  # So that a commit writes only the last few.

_to_json = json.JSONEncoder(separators=(",", ":"), default=bytes.hex).encode


def owner_of(key: FullName) -> str:
    return _to_json(key)


def segment_names(parts: Mapping[str, str]) -> Iterator[str]:
    return (part.removeprefix(_SEGMENT) for part in parts if part.startswith(_SEGMENT))


# Writing.


def parts_of(entry: Entry, known: Mapping[str, str]) -> dict[str, str]:
    """Its segments are all in files. `known` are its parts until now."""
    record: dict[str, Any] = {"id": entry.id, "name": entry.name}
    parts = {}
    match content := entry.content:
        case Module():
            record["module"] = {"text": content.text, "line": content.line}
        case PartitionFunction():
            record["function"] = _function_record(content)
        case TailedTable(base=base, rows=tail):
            assert entry.definition is not None
            record["table"] = _table_record(entry.definition)
            record["last_identity"] = entry.counter.last
            record["rowsets"] = [
                [list(map(_file_name, partition)) for partition in rowset.partitions]
                for rowset in (base, *base.copies)
            ]
            for segment in (each for rowset in (base, *base.copies) for each in rowset.segments):
                part = _SEGMENT + _file_name(segment)
                parts[part] = known.get(part) or _segment_record(segment)
            for number, start in enumerate(range(0, len(tail), _TAIL_PART_ROWS)):
                parts[f"{_TAIL}{number}"] = _to_json(tail[start : start + _TAIL_PART_ROWS])
    return parts | {_ENTRY: _to_json(record)}


def _file_name(segment: Segment) -> str:
    assert isinstance(segment.file, NamedFile)
    return segment.file.name


def _segment_record(segment: Segment) -> str:
    columns = [each.entry for each in segment.columns if isinstance(each, FiledColumn)]
    return _to_json({"rows": segment.rows, "columns": columns})


def _type_record(type: SqlType) -> list[Any]:
    return [type.kind.value, type.precision, type.scale, type.length]


def _function_record(function: PartitionFunction) -> list[Any]:
    return [function.name, _type_record(function.type), function.boundaries, function.range_right]


def _table_record(table: TableDefinition) -> dict[str, Any]:
    return {
        "fields": [
            {"name": each.name, "type": _type_record(each.type), "nullable": each.nullable}
            | ({"collation": each.collation} if each.collation else {})
            for each in table.fields
        ],
        "indexes": list(map(_index_record, table.indexes)),
        "rules": list(map(_rule_record, table.rules)),
        "identity": table.identity,
        "formulas": {name: formula.text for name, formula in table.formulas.items()},
    }


def _index_record(index: Index) -> dict[str, Any]:
    by = index.partitioning
    return {
        "id": index.id,
        "name": index.name,
        "keys": [[key.ordinal, key.descending] for key in index.keys],
        "ordinals": index.ordinals,
        "unique": index.unique,
        "partitioning": by and [by.scheme, _function_record(by.function), by.ordinal],
        "constraint": index.constraint,
    }


def _rule_record(rule: Rule) -> dict[str, Any]:
    if isinstance(rule, DefaultDefinition):
        return {"name": rule.name, "default": rule.text, "column": rule.column}
    if isinstance(rule, CheckDefinition):
        return {"name": rule.name, "check": rule.text, "enabled": rule.is_enabled}
    return {
        "name": rule.name,
        "references": rule.parent.parts,
        "columns": rule.columns,
        "parent_columns": rule.parent_columns,
        "on_delete": rule.on_delete.value,
        "on_update": rule.on_update.value,
        "enabled": rule.is_enabled,
    }


# Reading.


def entry_of(parts: Mapping[str, str], folder: Folder, keep: Keeper, old: Entry | None) -> Entry:
    """It shares the segments of its `old` version, and so what the buffer pool has of them."""
    record = json.loads(parts[_ENTRY])
    entry = Entry(record["id"], FullName(*record["name"]))
    if module := record.get("module"):
        (statement,) = syntax.parse("\n" * (module["line"] - 1) + module["text"])
        assert isinstance(statement, Module)
        return replace(entry, content=replace(statement, name=entry.name.written(statement.line)))
    if function := record.get("function"):
        return replace(entry, content=_function(*function))
    if "table" not in record:
        return entry
    table = _table(entry.name, record["table"])
    known = {}
    if old and isinstance(old.content, TailedTable):
        rowsets = old.content.base, *old.content.base.copies
        known = {_file_name(each): each for rowset in rowsets for each in rowset.segments}

    def segment(name: str, index: Index) -> Segment:
        types = [field.type for n, field in enumerate(table.fields) if index.holds(n)]
        file = folder.file(str(entry.name), name)
        return known.get(name) or _segment(file, types, json.loads(parts[_SEGMENT + name]))

    own, *copies = (
        StoredTable(table.fields, [[segment(n, index) for n in each] for each in partitions], index)
        for index, partitions in zip(table.indexes, record["rowsets"], strict=True)
    )
    types = [field.type for field in table.fields]
    tail_parts = takewhile(bool, (parts.get(f"{_TAIL}{number}", "") for number in count()))
    tail = [list(map(_value, row, types)) for part in tail_parts for row in json.loads(part)]
    content = TailedTable.restored(own.with_copies(copies), tail, keep)
    return Entry(entry.id, entry.name, content, table, Counter(record["last_identity"]))


def _segment(file: NamedFile, types: Sequence[SqlType], record: dict[str, Any]) -> Segment:
    entries = [
        ColumnEntry(Blob(*chunk), Blob(*sketch), bounds and tuple(bounds), has_nulls)
        for chunk, sketch, bounds, has_nulls in record["columns"]
    ]
    return filed_segment(file, record["rows"], types, entries)


def _value(stored: Any, type: SqlType) -> Value:
    value: Value = bytes.fromhex(stored) if type.is_binary and stored is not None else stored
    return value


def _type(kind: str, precision: int, scale: int, length: int) -> SqlType:
    return SqlType(Kind(kind), precision, scale, length)


def _function(name: str, of: list[Any], ends: list[Any], range_right: bool) -> PartitionFunction:
    type = _type(*of)
    return PartitionFunction(name, type, tuple(_value(end, type) for end in ends), range_right)


def _table(name: FullName, record: dict[str, Any]) -> TableDefinition:
    return TableDefinition(
        name,
        tuple(
            Field(f["name"], _type(*f["type"]), f["nullable"], f.get("collation", ""))
            for f in record["fields"]
        ),
        tuple(map(_index, record["indexes"])),
        tuple(map(_rule, record["rules"])),
        record["identity"] and Identity(*record["identity"]),
        {
            column: Formula(1, syntax.parse_expression(text), text)
            for column, text in record["formulas"].items()
        },
    )


def _index(record: dict[str, Any]) -> Index:
    by = record["partitioning"]
    return Index(
        record["id"],
        record["name"],
        tuple(IndexKey(*key) for key in record["keys"]),
        record["ordinals"] and tuple(record["ordinals"]),
        record["unique"],
        by and Partitioning(by[0], _function(*by[1]), by[2]),
        record["constraint"],
    )


def _rule(record: dict[str, Any]) -> Rule:
    name = record["name"]
    if text := record.get("default"):
        return DefaultDefinition(1, name, record["column"], syntax.parse_expression(text), text)
    if text := record.get("check"):
        return CheckDefinition(1, name, syntax.parse_condition(text), text, record["enabled"])
    return ForeignKeyDefinition(
        1,
        name,
        tuple(record["columns"]),
        ObjectName(1, tuple(record["references"])),
        tuple(record["parent_columns"]),
        Referential(record["on_delete"]),
        Referential(record["on_update"]),
        record["enabled"],
    )
