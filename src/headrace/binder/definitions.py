"""Binds the definitions of tables, indexes and partition functions."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise

from headrace import functions
from headrace.binder.catalog import Catalog
from headrace.binder.messages import at_line_of, refusal
from headrace.binder.query_binder import QueryBinder
from headrace.binder.schema import FullName, Identity, TableDefinition
from headrace.binder.scope import Clause, Scope, Table, repeated_name
from headrace.binder.type_names import bind_type
from headrace.errors import not_supported
from headrace.functions.collations import collated, collation_of
from headrace.plan.expressions import Column, Expr, Parameter, walk
from headrace.plan.tables import CLUSTERED, HEAP, Index, IndexKey, PartitionFunction, Partitioning
from headrace.syntax import tree
from headrace.syntax.statements import (
    CheckDefinition,
    ColumnDefinition,
    ConstraintKind,
    CreatePartitionFunction,
    CreateTable,
    DefaultDefinition,
    ForeignKeyDefinition,
    IndexDefinition,
    Placement,
    Rule,
    TableElements,
)
from headrace.types.collation import equality_key
from headrace.types.sqltype import MAX_LENGTH, Field, Kind

MAX_COLUMNS = 1024
MAX_INDEX_KEYS = 32
MAX_PARTITIONS = 15_000


def bind_table(statement: CreateTable, name: FullName, catalog: Catalog) -> TableDefinition:
    elements = statement.elements
    table = with_columns(TableDefinition(name, (), ()), elements, catalog)
    heap = Index(HEAP, partitioning=_partitioning(statement.placement, table, catalog))
    table = replace(table, indexes=(heap,))
    # The clustered index comes first, as the others hold its keys.
    for index in sorted(elements.indexes, key=lambda d: (not d.clustered, not _is_primary(d))):
        table, _ = with_index(table, index, catalog)
    for rule in elements.rules:
        table = with_rule(table, rule, catalog)
    return table


def _is_primary(index: IndexDefinition) -> bool:
    return index.constraint is ConstraintKind.PRIMARY_KEY


def with_columns(
    table: TableDefinition, elements: TableElements, catalog: Catalog
) -> TableDefinition:
    names = [each.name for each in table.fields] + [each.name for each in elements.columns]
    if repeated := repeated_name(names):
        raise refusal(2705, elements, repeated, table.name.base)
    if len(names) > MAX_COLUMNS:
        raise refusal(1702, elements, names[MAX_COLUMNS], table.name.base, MAX_COLUMNS)
    keys = {equality_key(key.name) for i in elements.indexes if _is_primary(i) for key in i.keys}
    fields: dict[ColumnDefinition, Field] = {}
    identity, formulas = table.identity, dict(table.formulas)
    for column in elements.columns:
        if column.type is None:
            continue
        is_key = equality_key(column.name) in keys or column.identity is not None
        nullable = not is_key if column.nullable is None else column.nullable
        fields[column] = field_of(column, nullable)
        type = fields[column].type
        if column.identity:
            if identity:
                raise refusal(2744, column, table.name.base)
            if nullable or type.scale or not (type.is_integer or type.kind is Kind.DECIMAL):
                raise refusal(2749, column, column.name)
            identity = Identity(column.name, *column.identity)
    plain = [each for each in (*table.fields, *fields.values()) if each.name not in formulas]
    for column in elements.columns:
        if column.formula is not None:
            value, nullable = _over_fields(column.formula.value, plain, catalog)
            if functions.is_volatile(value) or any(isinstance(p, Parameter) for p in walk(value)):
                raise not_supported("A computed column that is not deterministic", column.line)
            nullable &= column.nullable is not False
            fields[column] = Field(column.name, value.type, nullable, collation_of(value))
            formulas[column.name] = column.formula
    added = [fields[column] for column in elements.columns]
    return replace(table, fields=(*table.fields, *added), identity=identity, formulas=formulas)


def field_of(column: ColumnDefinition, nullable: bool) -> Field:
    assert column.type is not None
    type = bind_type(column.type)
    name = column.collation and collation_of(collated(Column("", type), column.collation))
    return Field(column.name, type, nullable, name)


def _over_fields(
    node: tree.Expression | tree.Condition, fields: Sequence[Field], catalog: Catalog
) -> tuple[Expr, bool]:
    """Part of a table's definition, and whether it can be NULL."""
    binder = QueryBinder(catalog)
    columns = list(map(binder.factory.of_field, fields))
    row = Table("", [each.name for each in fields], columns, False)
    if any(isinstance(part, tree.Query) for part in tree.descendants(node)):
        raise refusal(1046, node)
    with binder.within(None, {}):
        value = binder.bind(node, Scope((row,), Clause.WHERE, None))
    return value, binder.factory.is_nullable(value)


def with_rule(table: TableDefinition, rule: Rule, catalog: Catalog) -> TableDefinition:
    prefix = {DefaultDefinition: "DF", CheckDefinition: "CK"}.get(type(rule), "FK")
    name = rule.name or _constraint_name(table, prefix)
    if table.index_named(name) or repeated_name([name, *(r.name or "" for r in table.rules)]):
        raise refusal(2714, rule, name)
    rule = replace(rule, name=name)
    if isinstance(rule, DefaultDefinition):
        field = table.fields[table.ordinal(rule.column, rule)]
        if table.is_identity(field) or field.name in table.formulas:
            raise refusal(1754, rule, field.name)
        if table.default_of(field):
            raise refusal(1781, rule, field.name)
        functions.convert(_over_fields(rule.value, (), catalog)[0], field.type)
        rule = replace(rule, column=field.name)
    elif isinstance(rule, CheckDefinition):
        _over_fields(rule.condition, table.fields, catalog)
    elif table.name.is_temporary:
        return table  # SQL Server, too, skips the foreign keys of a temporary table.
    else:
        rule = _foreign_key(table, rule, catalog)
    return replace(table, rules=(*table.rules, rule))


def _foreign_key(
    table: TableDefinition, key: ForeignKeyDefinition, catalog: Catalog
) -> ForeignKeyDefinition:
    own = table.name.key
    written = FullName(*("", "dbo", *key.parent.parts)[-3:]).key
    is_own = written.base == own.base and (
        len(key.parent.parts) == 1 or written.schema == own.schema
    )
    parent = table if is_own else catalog.definition(key.parent)
    if parent is None or parent.name.is_temporary:
        raise refusal(1767, key, key.name, key.parent)
    primary = [each for each in parent.indexes if each.constraint == "PRIMARY KEY"]
    ordinals = [parent.ordinal(name, key) for name in key.parent_columns]
    ordinals = ordinals or [each.ordinal for index in primary for each in index.keys]
    theirs = [parent.fields[ordinal] for ordinal in ordinals]
    ours = [table.fields[table.ordinal(name, key)] for name in key.columns]
    if theirs and len(theirs) != len(ours):
        raise refusal(8139, key, table.name.base)
    key = replace(
        key,
        columns=tuple(each.name for each in ours),
        parent=parent.name.written(key.line),
        parent_columns=tuple(each.name for each in theirs),
    )
    if parent.referenced_index(key) is None:
        raise refusal(1776, key, parent.name.short, key.name)
    for their, our in zip(theirs, ours, strict=True):
        if (their.type, their.collation) != (our.type, our.collation):
            raise refusal(
                1778, key, parent.name.base, their.name, table.name.base, our.name, key.name
            )
    return key


def with_index(
    table: TableDefinition, definition: IndexDefinition, catalog: Catalog
) -> tuple[TableDefinition, Index]:
    """The table once it has the index, and that index."""
    own, is_primary = table.indexes[0], _is_primary(definition)
    name = definition.name or _constraint_name(table, "PK" if is_primary else "UQ")
    if is_primary and any(each.constraint == "PRIMARY KEY" for each in table.indexes):
        raise refusal(8110, definition, table.name.base)
    replaced = table.index_named(name)
    if replaced and not definition.drop_existing:
        raise refusal(1913, definition, name, table.name.base)
    if definition.drop_existing and replaced is None:
        raise refusal(7999, definition, name, table.name.base)
    is_clustered = definition.clustered
    if is_clustered is None:
        is_clustered = is_primary and own.id == HEAP
    if is_clustered and own.id == CLUSTERED and replaced is not own:
        raise refusal(1902, definition, table.name.base, own.name)
    if replaced is own and not is_clustered:
        raise refusal(1925, definition, name)
    if is_clustered and definition.included:
        raise refusal(10601, definition)

    keys = _keys(table, definition)
    if definition.unique and any(table.fields[key.ordinal].collation for key in keys):
        raise not_supported("A unique key under a collation other than the default")
    if is_primary and any(table.fields[key.ordinal].nullable for key in keys):
        raise refusal(8111, definition, table.name.base)
    partitioning = own.partitioning
    if definition.placement:
        partitioning = _partitioning(definition.placement, table, catalog)
    held = {key.ordinal for key in keys}
    if definition.unique and partitioning and partitioning.ordinal not in held:
        raise refusal(1908, definition, table.fields[partitioning.ordinal].name, name)
    constraint = definition.constraint.value if definition.constraint else None
    index = Index(CLUSTERED, name, keys, None, definition.unique, partitioning, constraint)
    if replaced and replaced.constraint:
        if (replaced.keys, replaced.unique) != (keys, index.unique):
            raise refusal(1907, definition, name)
        index = replace(index, constraint=replaced.constraint)

    others = [each for each in table.indexes[1:] if each is not replaced]
    if is_clustered:
        return replace(table, indexes=(index, *others)), index
    held.update(table.ordinal(column, definition) for column in definition.included)
    held.update(key.ordinal for key in own.keys)
    held.update([partitioning.ordinal] if partitioning else [])
    taken = {each.id for each in others}
    id = next(number for number in count(CLUSTERED + 1) if number not in taken)
    index = replace(index, id=id, ordinals=tuple(sorted(held)))
    return replace(table, indexes=(own, *others, index)), index


def _constraint_name(table: TableDefinition, prefix: str) -> str:
    names = [each.name for each in table.rules] + [each.name for each in table.indexes]
    digest = zlib.crc32(f"{table.name} {names} {prefix}".encode())
    return f"{prefix}__{table.name.base[:8]}__{digest:08X}"


def _keys(table: TableDefinition, definition: IndexDefinition) -> tuple[IndexKey, ...]:
    names = [key.name for key in definition.keys]
    if repeated := repeated_name([*names, *definition.included]):
        raise refusal(1909, definition, repeated)
    if len(names) > MAX_INDEX_KEYS:
        raise refusal(1904, definition, table.name.base, len(names), MAX_INDEX_KEYS)
    return tuple(IndexKey(table.ordinal(key.name, key), key.descending) for key in definition.keys)


def _partitioning(
    placement: Placement | None, table: TableDefinition, catalog: Catalog
) -> Partitioning | None:
    """A filegroup means nothing here, so any name will do for one."""
    if placement is None:
        return None
    function = catalog.partition_scheme(placement.name)
    if placement.column is None:
        if function is not None:
            raise refusal(2726, placement, function.name)
        return None
    if function is None:
        raise refusal(1921, placement, placement.name)
    ordinal = table.ordinal(placement.column, placement)
    if table.fields[ordinal].collation:
        raise not_supported("Partitioning under a collation other than the default")
    if (type := table.fields[ordinal].type) != function.type:
        raise refusal(7726, placement, placement.column, type, function.name, function.type)
    return Partitioning(placement.name, function, ordinal)


def bind_partition_function(
    statement: CreatePartitionFunction, catalog: Catalog
) -> PartitionFunction:
    type = bind_type(statement.type)
    if type.length == MAX_LENGTH:
        raise refusal(7704, statement, type)
    if len(statement.boundaries) >= MAX_PARTITIONS:
        raise refusal(7719, statement, MAX_PARTITIONS)
    binder, rows = QueryBinder(catalog), []
    for node in statement.boundaries:
        with at_line_of(node):
            boundary = functions.convert(binder.bind(node, Scope((), Clause.VALUES, None)), type)
            rows.append([binder.present_value(boundary, "A partition's boundary")])
    key = functions.row_key([type], [False])
    places: Sequence[int] = sorted(range(len(rows)), key=lambda place: key(rows[place]))
    for first, second in pairwise(places):
        if key(rows[first]) == key(rows[second]):
            raise refusal(7708, statement, first + 1, second + 1)
    boundaries = tuple(rows[place][0] for place in places)
    return PartitionFunction(statement.name, type, boundaries, statement.range_right)
