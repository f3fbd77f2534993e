"""Binds the FROM clause: tables, views, common tables, rowsets and joins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from headrace import functions
from headrace.binder import pivots, recursion, rowsets
from headrace.binder.columns import NO_SOURCE
from headrace.binder.expression_binder import Locals
from headrace.binder.limits import MAX_VIEW_NESTING
from headrace.binder.messages import at_line_of, refusal
from headrace.binder.properties import has_subquery
from headrace.binder.routine_binder import RoutineBinder
from headrace.binder.schema import TableDefinition
from headrace.binder.scope import BoundQuery, Clause, Scope, Table, repeated_name
from headrace.errors import Error, not_supported
from headrace.plan.common import TableRef
from headrace.plan.expressions import TRUE, Column, Expr, columns_of
from headrace.plan.logical import Get, Join, JoinKind, LastRound, Relation, Values
from headrace.syntax import tree
from headrace.syntax.procedural import CreateTableFunction
from headrace.syntax.statements import CreateView, Module
from headrace.types.collation import equality_key

_JOIN_KINDS = {
    tree.JoinKind.INNER: JoinKind.INNER,
    tree.JoinKind.CROSS: JoinKind.INNER,
    tree.JoinKind.CROSS_APPLY: JoinKind.INNER,
    tree.JoinKind.LEFT: JoinKind.LEFT,
    tree.JoinKind.RIGHT: JoinKind.LEFT,
    tree.JoinKind.OUTER_APPLY: JoinKind.LEFT,
    tree.JoinKind.FULL: JoinKind.FULL,
}
_SYSTEM_SCHEMAS = ("sys", "information_schema")
_UNSUPPORTED_TABLE_FUNCTIONS = ("REGEXP_MATCHES", "REGEXP_SPLIT_TO_TABLE")
_SOURCE_SIZE = 16  # What repeating a source costs beside its columns, in expression nodes.


@dataclass(frozen=True)
class Rows:
    """Part of a FROM clause."""

    relation: Relation
    tables: tuple[Table, ...]


@dataclass(frozen=True)
class _CommonTables:
    """A WITH clause. A reference may name the first `visible`; the next is being defined."""

    definitions: Sequence[tree.CommonTable]
    positions: Mapping[str, int]
    visible: int
    last_round: BoundQuery | None = None  # In the recursive part of that definition, its anchor.


_NO_COMMON_TABLES = _CommonTables((), {}, 0)


@dataclass(frozen=True)
class Located:
    """A stored table that a statement may change, as it is read."""

    definition: TableDefinition
    columns: Sequence[Column]
    locator: Column


class SourceBinder(RoutineBinder):
    _common = _NO_COMMON_TABLES
    _target: tree.Source | None = None
    _is_in_target = False
    located: list[Located]
    target_table: Table
    has_join_hint = False

    def from_clause(self, block: tree.SelectBlock, outer: Scope | None) -> Rows:
        if not block.sources:
            self.budget.add_table(block)
            return Rows(NO_SOURCE, ())
        rows = self._source(block.sources[0], outer)
        for source in block.sources[1:]:
            right = self._source(source, outer)
            tables = side_by_side(rows, right, source)
            rows = Rows(Join(JoinKind.INNER, rows.relation, right.relation), tables)
        return rows

    def sources_with_target(
        self, sources: Sequence[tree.Source], target: tree.Source
    ) -> list[Rows]:
        """Also sets `target_table`, and `located` to the tables that it is made of."""
        self._target, self.located = target, []
        return [self._source(source, None) for source in sources]

    def open_common_tables(self, definitions: Sequence[tree.CommonTable]) -> None:
        positions: dict[str, int] = {}
        for position, definition in enumerate(definitions):
            if positions.setdefault(equality_key(definition.name), position) != position:
                raise refusal(239, definition, definition.name)
        self._common = _CommonTables(definitions, positions, len(definitions))

    def check_unused_common_tables(self) -> None:
        # From the last, as binding one binds those that it uses.
        tables = self.budget.tables
        for position, definition in reversed(list(enumerate(self._common.definitions))):
            if not self.budget.has_seen(definition.query):
                self.budget.tables = 0
                self._common_table(position)
        self.budget.tables = tables

    def view_query(self, view: CreateView | CreateTableFunction, arguments: Locals) -> BoundQuery:
        if self.view_depth == MAX_VIEW_NESTING:
            raise refusal(217, view, MAX_VIEW_NESTING)
        around = self._common
        self.view_depth += 1
        with self.within(view.name, arguments):
            self.open_common_tables(view.query.common_tables)
            query = self.nested_query(view.query, None)
            self.check_unused_common_tables()
        self.view_depth -= 1
        self._common = around
        return query

    def _source(self, node: tree.Source, outer: Scope | None) -> Rows:
        is_repeat = self.budget.has_seen(node)
        self.budget.enter(node)
        self._is_in_target |= node is self._target
        with at_line_of(node):
            rows = (
                self._join(node, outer) if isinstance(node, tree.Join) else self._one(node, outer)
            )
        if node is self._target:
            self._is_in_target, (self.target_table,) = False, rows.tables
        self.budget.leave()
        if is_repeat:
            self.budget.repeat(node, _SOURCE_SIZE + len(rows.tables[-1].columns))
        return rows

    def _join(self, node: tree.Join, outer: Scope | None) -> Rows:
        kind = _JOIN_KINDS[node.kind]
        lateral = node.kind in (tree.JoinKind.CROSS_APPLY, tree.JoinKind.OUTER_APPLY)
        left = self._source(node.left, outer)
        right_scope = Scope(left.tables, Clause.APPLY, outer) if lateral else outer
        right = self._source(node.right, right_scope)
        tables = side_by_side(left, right, node.right)
        condition: Expr = TRUE
        if node.condition is not None:
            condition = self.bind(node.condition, Scope(tables, Clause.ON, outer))
        if node.kind is tree.JoinKind.RIGHT:
            left, right = right, left
        if kind is not JoinKind.INNER:
            self.factory.pad(right.relation.columns)
        if kind is JoinKind.FULL:
            self.factory.pad(left.relation.columns)
        self.has_join_hint |= node.algorithm is not None
        sides = left.relation, right.relation
        return Rows(Join(kind, *sides, condition, lateral, algorithm=node.algorithm), tables)

    def _one(self, node: tree.Source, outer: Scope | None) -> Rows:
        match node:
            case tree.NamedTable():
                return self._named(node)
            case tree.DerivedTable():
                query = self.nested_query(node.query, outer)
                return _exposed(query.relation, query.names, query.columns, node.alias)
            case tree.ValuesTable():
                return self._values(node, Scope((), Clause.VALUES, outer))
            case tree.Pivot() | tree.Unpivot():
                rows = self._source(node.source, outer)
                scope = Scope(rows.tables, Clause.GROUP_BY, None)
                relation, names, columns = pivots.bind(node, rows.relation, scope, self)
                return _exposed(relation, names, columns, node.alias)
            case tree.OpenRowset():
                table = rowsets.open_rowset(node, self.catalog)
                return self._get(table, node, node.alias, None)
            case tree.TableFunction():
                return self._table_function(node, Scope((), Clause.VALUES, outer))
        raise TypeError(node)

    def _named(self, node: tree.NamedTable) -> Rows:
        name = node.name
        position = self._common.positions.get(equality_key(name.base))
        if position is not None and len(name.parts) == 1 and position <= self._common.visible:
            if position == self._common.visible:
                return self._last_round(self._common.definitions[position], node)
            query, names = self._common_table(position)
            return _exposed(query.relation, names, query.columns, node.alias, name)
        if self.view_depth and name.base.startswith("#"):
            raise refusal(4508, node)
        found = self._lookup(name)
        if isinstance(found, CreateView):
            return self._expanded(found, {}, found.columns, node)
        if not isinstance(found, TableRef):
            raise refusal(1087 if name.base.startswith("@") else 208, node, name)
        definition = self.catalog.definition(name, self.home) if self._is_in_target else None
        if definition is None:
            return self._get(found, node, node.alias, name)
        rows = self._get(self.catalog.located(name, self.home), node, node.alias, name)
        (table,) = rows.tables
        *columns, locator = table.columns
        self.located.append(Located(definition, columns, locator))
        shown = replace(table, column_names=table.column_names[:-1], columns=columns)
        return Rows(rows.relation, (shown,))

    def _expanded(
        self,
        view: CreateView | CreateTableFunction,
        arguments: Locals,
        listed: Sequence[str],
        node: tree.NamedTable | tree.TableFunction,
    ) -> Rows:
        try:
            query = self.view_query(view, arguments)
            names = column_names(query.names, listed, view.name.base, view)
        except Error as error:
            error.line = node.line  # The view's own lines are those of another batch.
            raise
        return _exposed(query.relation, names, query.columns, node.alias, node.name)

    def _lookup(self, name: tree.ObjectName) -> TableRef | Module | None:
        schema = name.parts[-2].lower() if len(name.parts) > 1 else ""
        if schema not in _SYSTEM_SCHEMAS:
            found = self.catalog.lookup(name, self.home)
            if found or schema not in ("", "dbo") or not name.base.lower().startswith("sys"):
                return found
            return self.catalog.system_view(
                str(replace(name, parts=(*name.parts[:-2], "sys", name.base)))
            )
        view = self.catalog.system_view(str(name))
        if view is None:
            raise not_supported(f"The system view {name}")
        return view

    def _common_table(self, position: int) -> tuple[BoundQuery, Sequence[str]]:
        around = self._common
        definition = around.definitions[position]
        self._common = _CommonTables(around.definitions, around.positions, position)
        if parts := recursion.split(definition):
            self.budget.enter(definition.query)
            anchor = self.nested_query(parts[0], None)
            self._common = replace(self._common, last_round=anchor)
            steps = [self.nested_query(step, None) for step in parts[1]]
            query = recursion.combine(definition, anchor, steps, self.factory)
            self.budget.leave()
        else:
            query = self.nested_query(definition.query, None)
        self._common = around
        return query, column_names(query.names, definition.columns, definition.name, definition)

    def _last_round(self, definition: tree.CommonTable, node: tree.NamedTable) -> Rows:
        anchor = self._common.last_round
        if anchor is None:
            raise refusal(252, definition, definition.name)
        names = column_names(anchor.names, definition.columns, definition.name, definition)
        columns = [
            self.factory.new(c.type, name, like=[c])
            for c, name in zip(anchor.columns, names, strict=True)
        ]
        return _exposed(LastRound(tuple(columns)), names, columns, node.alias, node.name)

    def _get(
        self,
        table: TableRef,
        node: tree.Source,
        alias: tree.Alias | None,
        name: tree.ObjectName | None,
    ) -> Rows:
        self.budget.add_table(node)
        shown = alias.name if alias else PurePath(table.name).stem if table.is_file else table.name
        columns = [self.factory.of_field(field, shown) for field in table.fields]
        bindings = tuple((column, ordinal) for ordinal, column in enumerate(columns))
        relation = Get(table, bindings, alias.name if alias else "")
        return _exposed(relation, [field.name for field in table.fields], columns, alias, name)

    def _values(self, node: tree.ValuesTable, scope: Scope) -> Rows:
        alias = node.alias
        names = column_names([""] * len(node.rows[0]), alias.columns, alias.name, alias)
        for row in node.rows:
            if len(row) != len(names):
                raise refusal(10709, row[0])
        rows = [[self.bind(cell, scope) for cell in row] for row in node.rows]
        relation = self.values(node, rows, names, alias.name)
        return _exposed(relation, names, relation.outputs, alias)

    def values(
        self, node: tree.Node, rows: Sequence[Sequence[Expr]], names: Sequence[str], table: str = ""
    ) -> Values:
        """Rows whose cells are converted to one type for each column."""
        self.budget.add_table(node)
        columns, converted = [], []
        for name, cells in zip(names, zip(*rows, strict=True), strict=True):
            exprs, type = functions.unify(cells)
            nullable = any(map(self.factory.is_nullable_before_cast, exprs))
            columns.append(self.factory.new(type, name, table, nullable, exprs))
            converted.append(exprs)
        return Values(tuple(columns), tuple(zip(*converted, strict=True)) or ((),))

    def _table_function(self, node: tree.TableFunction, scope: Scope) -> Rows:
        name = str(node.name).upper()
        if name in _UNSUPPORTED_TABLE_FUNCTIONS:
            raise not_supported(f"The table function {name}")
        if name not in ("STRING_SPLIT", "GENERATE_SERIES"):
            found = self._lookup(node.name)
            if not isinstance(found, CreateTableFunction):
                raise refusal(215 if found else 208, node, node.name)
            return self._expanded(found, self.arguments(node, found.parameters, scope), (), node)
        bound = [self.bind(each, scope) if each else functions.NULL for each in node.arguments]
        if name == "STRING_SPLIT":
            return _exposed(*rowsets.split(node, bound, self.factory), node.alias, node.name)
        arguments, type = rowsets.series_arguments(node, bound)
        if columns_of(*arguments) or any(map(has_subquery, arguments)):
            return _exposed(*rowsets.series(arguments, type, self.factory), node.alias, node.name)
        values = [self.present_number(item, "A GENERATE_SERIES argument") for item in arguments]
        table = rowsets.open_series(node, values, type, self.catalog)
        return self._get(table, node, node.alias, node.name)


def column_names(
    own: Sequence[str], listed: Sequence[str], owner: str, node: tree.Node
) -> Sequence[str]:
    """The names of a nested query's columns: those `listed` after its name, or else its `own`."""
    if listed and len(listed) != len(own):
        raise refusal(8158 if len(listed) < len(own) else 8159, node, owner)
    names = listed or own
    if "" in names:
        raise refusal(8155, node, names.index("") + 1, owner)
    if repeated := repeated_name(names):
        raise refusal(8156, node, repeated, owner)
    return names


def _exposed(
    relation: Relation,
    names: Sequence[str],
    columns: Sequence[Column],
    alias: tree.Alias | None,
    name: tree.ObjectName | None = None,
) -> Rows:
    if alias is None:
        return Rows(relation, (Table(name.base if name else "", names, columns, False, name),))
    names = column_names(names, alias.columns, alias.name, alias)
    return Rows(relation, (Table(alias.name, names, columns, True, name),))


def side_by_side(left: Rows, right: Rows, node: tree.Node) -> tuple[Table, ...]:
    """The tables of both, which must all have different names."""
    earlier = {table.key: table for table in left.tables if table.name}
    for table in right.tables:
        if other := earlier.get(table.key):
            if table.is_aliased and other.is_aliased:
                raise refusal(1011, node, table.name)
            if table.is_aliased or other.is_aliased:
                aliased, plain = (table, other) if table.is_aliased else (other, table)
                raise refusal(1012, node, aliased.name, plain.object_name)
            raise refusal(1013, node, table.object_name, other.object_name)
    return left.tables + right.tables
