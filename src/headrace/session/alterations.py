"""ALTER TABLE. It runs within the workspace's `writing`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from headrace import binder
from headrace.binder import TableDefinition
from headrace.binder.definitions import field_of
from headrace.binder.new_rows import conflict
from headrace.errors import IntegrityError, ProgrammingError
from headrace.plan.tables import Index
from headrace.session.foreign_keys import ROWS, references_to
from headrace.session.queries import Runner
from headrace.session.tables import TableStatements
from headrace.session.writes import Writes
from headrace.storage import StoredTable
from headrace.syntax import statements
from headrace.syntax.quoting import quoted_name
from headrace.syntax.statements import (
    CheckDefinition,
    DefaultDefinition,
    ForeignKeyDefinition,
    Rule,
)
from headrace.types.collation import equality_key


class Alteration:
    def __init__(self, runner: Runner, statement: statements.AlterTable) -> None:
        self._runner, self._statement = runner, statement
        self._namespace = runner.namespace
        self._tables, self._writes = TableStatements(runner), Writes(runner)

    @property
    def _table(self) -> TableDefinition:
        return self._tables.definition(self._statement.table, 4902)

    def run(self) -> None:
        match statement := self._statement:
            case statements.AddToTable():
                self._add(statement)
            case statements.AlterColumn():
                self._alter_column(statement.column)
            case statements.DropFromTable():
                for name in statement.names:
                    drop = self._drop_column if statement.are_columns else self._drop_constraint
                    drop(name, statement.if_exists)
            case statements.SwitchConstraints():
                self._switch(statement)

    def _redefine(self, table: TableDefinition) -> None:
        self._namespace.put_table(table, self._namespace.stored(table.name)[1])

    def _rebuild(self, table: TableDefinition, defaults: Sequence[Rule] = ()) -> None:
        """Store the rows again under other columns. Of the rules, only `defaults` take part."""
        before, workspace = self._table, self._namespace.workspace
        rows = self._tables.rows(before)
        kept = [f.name for f in before.fields if equality_key(f.name) in table.ordinals]
        listed = ", ".join(quoted_name(name) for name in kept if name not in table.formulas)
        bare = replace(table, rules=tuple(defaults))
        self._namespace.put_table(bare, StoredTable.empty(table.fields, table.indexes))
        keeps_identity = table.identity is not None and table.identity == before.identity
        entry, _ = self._namespace.stored(table.name)
        target = quoted_name(*table.name.written().parts)
        copy = f"INSERT {target} ({listed}) SELECT {listed} FROM {ROWS} OPTION (MAXDOP 1)"
        if rows.row_count:
            with workspace.inserting_identity(entry.id if keeps_identity else None):
                self._writes.run_sql(copy, rows)
        self._redefine(table)

    def _add(self, statement: statements.AddToTable) -> None:
        elements, catalog = statement.elements, self._runner.planner.catalog()
        defaults = [rule for rule in elements.rules if isinstance(rule, DefaultDefinition)]
        table = binder.with_columns(self._table, elements, catalog)
        for default in defaults:
            table = binder.with_rule(table, default, catalog)
        if elements.columns:
            # Only a NOT NULL column, or WITH VALUES, gives its default to the rows that exist.
            required = {field.name for field in table.fields if not field.nullable}
            filling = [
                d for d in table.rules_of(DefaultDefinition) if d.fills or d.column in required
            ]
            self._rebuild(table, filling)
        self._redefine(table)
        for index in elements.indexes:
            table = self._tables.add_index(table, index)
        for rule in elements.rules:
            if not isinstance(rule, DefaultDefinition):
                known, table = len(table.rules), binder.with_rule(table, rule, catalog)
                self._redefine(table)
                for added in table.rules[known:] if statement.checks_rows else ():
                    self._verify(table, added)

    def _verify(self, table: TableDefinition, rule: Rule) -> None:
        rows = self._tables.rows(table)
        if isinstance(rule, ForeignKeyDefinition):
            self._writes.foreign_keys("ALTER TABLE").check_key(rule, rows)
        elif isinstance(rule, CheckDefinition) and rows.row_count:
            breaking = (
                f"SELECT TOP 1 1 FROM {ROWS} {quoted_name(table.name.base)} WHERE NOT {rule.text}"
            )
            if self._writes.run_sql(breaking, rows):
                message = conflict("ALTER TABLE", "CHECK", rule.name, table, table.used_by(rule))
                raise IntegrityError(message, 547)

    def _dependents(self, ordinal: int) -> list[Index | Rule | str]:
        table = self._table
        name = table.fields[ordinal].name
        return [
            *(index for index in table.indexes if ordinal in _index_columns(index)),
            *(rule for rule in table.rules_of(DefaultDefinition) if rule.column == name),
            *(rule for rule in table.rules_of(CheckDefinition) if ordinal in table.used_by(rule)),
            *(key for key in table.rules_of(ForeignKeyDefinition) if name in key.columns),
            *(k for _, k in references_to(self._namespace, table.name) if name in k.parent_columns),
            *(
                other
                for other, formula in table.formulas.items()
                if ordinal in table.used_by(formula)
            ),
        ]

    def _ordinal(self, name: str) -> int:
        table = self._table
        if equality_key(name) not in table.ordinals:
            message = f"ALTER TABLE failed because column '{name}' does not exist in table"
            raise ProgrammingError(f"{message} '{table.name.base}'.", 4924)
        return table.ordinals[equality_key(name)]

    def _alter_column(self, column: statements.ColumnDefinition) -> None:
        table, ordinal = self._table, self._ordinal(column.name)
        old = table.fields[ordinal]
        nullable = not table.is_identity(old) and column.nullable is not False
        new = replace(field_of(column, nullable), name=old.name)
        for each in self._dependents(ordinal):
            is_primary = isinstance(each, Index) and each.constraint == "PRIMARY KEY"
            may_resize = (
                not isinstance(each, ForeignKeyDefinition | str) and old.type.kind is new.type.kind
            )
            is_recollated = new.collation != old.collation
            if (
                (is_primary and nullable)
                or is_recollated
                or not (may_resize or old.type == new.type)
            ):
                raise _depended_on(each, old.name)
        fields = (*table.fields[:ordinal], new, *table.fields[ordinal + 1 :])
        self._rebuild(replace(table, fields=fields))

    def _drop_column(self, name: str, if_exists: bool) -> None:
        table = self._table
        if if_exists and equality_key(name) not in table.ordinals:
            return
        ordinal = self._ordinal(name)
        field = table.fields[ordinal]
        if len(table.fields) - len(table.formulas) == 1 and field.name not in table.formulas:
            message = f"ALTER TABLE DROP COLUMN failed because '{name}' is the only data column"
            raise ProgrammingError(f"{message} in table '{table.name.base}'.", 4923)
        for each in self._dependents(ordinal):
            raise _depended_on(each, field.name)
        self._rebuild(
            replace(
                table,
                fields=tuple(each for each in table.fields if each is not field),
                indexes=tuple(_without_column(index, ordinal) for index in table.indexes),
                identity=None if table.is_identity(field) else table.identity,
                formulas={key: value for key, value in table.formulas.items() if key != field.name},
            )
        )

    def _drop_constraint(self, name: str, if_exists: bool) -> None:
        table = self._table
        kept = tuple(r for r in table.rules if equality_key(r.name or "") != equality_key(name))
        if (index := table.index_named(name)) and index.constraint:
            self._tables.remove_index(table, index)
        elif len(kept) < len(table.rules):
            self._redefine(replace(table, rules=kept))
        elif not if_exists:
            raise ProgrammingError(f"'{name}' is not a constraint.", 3728)

    def _switch(self, statement: statements.SwitchConstraints) -> None:
        table, wanted = self._table, set(map(equality_key, statement.names))
        rules = {equality_key(rule.name or ""): rule for rule in table.rules}
        for name in statement.names:
            if equality_key(name) not in rules:
                raise ProgrammingError(f"Constraint '{name}' does not exist.", 4917)
        for key, rule in rules.items():
            if not isinstance(rule, DefaultDefinition) and (key in wanted or not wanted):
                rules[key] = replace(rule, is_enabled=statement.enables)
                if statement.enables and statement.checks_rows:
                    self._verify(table, rule)
        self._redefine(replace(table, rules=tuple(rules.values())))


def _depended_on(dependent: Index | Rule | str, column: str) -> ProgrammingError:
    name = dependent if isinstance(dependent, str) else dependent.name
    return ProgrammingError(f"The object '{name}' is dependent on column '{column}'.", 5074)


def _index_columns(index: Index) -> set[int]:
    partitioning = [index.partitioning.ordinal] if index.partitioning else []
    return {*(key.ordinal for key in index.keys), *(index.ordinals or ()), *partitioning}


def _without_column(index: Index, dropped: int) -> Index:
    def moved(ordinal: int) -> int:
        return ordinal - (ordinal > dropped)

    partitioning = index.partitioning
    return replace(
        index,
        keys=tuple(replace(key, ordinal=moved(key.ordinal)) for key in index.keys),
        ordinals=index.ordinals and tuple(map(moved, index.ordinals)),
        partitioning=partitioning and replace(partitioning, ordinal=moved(partitioning.ordinal)),
    )
