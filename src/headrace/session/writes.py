"""The statements that change a table's rows. Each runs within the workspace's `writing`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from headrace import binder
from headrace.binder import ChangeLayout, TableDefinition
from headrace.errors import Error, IntegrityError
from headrace.session.calculation import Calculation
from headrace.session.foreign_keys import ROWS, ForeignKeys
from headrace.session.planning import CompiledQuery, Job, Runnable
from headrace.session.queries import Runner
from headrace.session.results import Chunk, ResultSet, raw_columns
from headrace.session.rowsets import (
    with_fresh_copies,
    with_rows_added,
    with_segments,
    with_values_added,
)
from headrace.session.scripts import statements_of
from headrace.storage import StoredTable, with_values, without_rows
from headrace.syntax import Batch
from headrace.syntax.quoting import quoted_name
from headrace.syntax.statements import Action, Change, Insert, Output, Select
from headrace.syntax.tree import ObjectName
from headrace.types.arrow import from_values
from headrace.types.sqltype import BIGINT, Field, Value

if TYPE_CHECKING:
    import pyarrow as pa


class Written(NamedTuple):
    """`output` is what the statement's OUTPUT clause has for the client."""

    rows: int
    output: ResultSet | None = None


class Writes:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._namespace = runner.namespace
        self._state = runner.state

    def foreign_keys(self, verb: str) -> ForeignKeys:
        return ForeignKeys(self._namespace, self.run_sql, verb)

    def run_sql(self, sql: str, rows: StoredTable | None = None) -> int:
        """Run a statement that the engine wrote, whose lines mean nothing to the user."""
        runner = self._runner.with_tables({ROWS: rows} if rows else {})
        try:
            (statement,) = statements_of(Batch(sql, 1))
            if isinstance(statement, Select):
                return sum(map(len, runner.chunks(runner.prepare(Job.of(statement)))))
            assert isinstance(statement, Insert | Change)
            count = Writes(runner).write(statement).rows
        except Error as error:
            error.line = None
            raise
        changed = runner.namespace.table_variables.items()
        self._namespace.table_variables.update(pair for pair in changed if pair[0].base != ROWS)
        return count

    def insert_rows(self, name: ObjectName, columns: Sequence[str], rows: StoredTable) -> int:
        target = name.base if name.base.startswith("@") else quoted_name(*filter(None, name.parts))
        listed = f"({', '.join(map(quoted_name, columns))})" if columns else ""
        return self.run_sql(
            f"INSERT {target} {listed} SELECT * FROM {ROWS} OPTION (MAXDOP 1)", rows
        )

    def write(self, statement: Insert | Change) -> Written:
        runnable = self._runner.prepare(Job.of(statement))
        work = runnable.work
        if isinstance(work, CompiledQuery) and work.layout:
            return self._change(statement, runnable, work.layout)
        assert isinstance(statement, Insert)
        table = binder.inserted_table(statement.table, self._runner.planner.catalog())
        self._offer_identity(table)
        if isinstance(work, Calculation):
            return Written(self._insert_values(table, work.rows(self._runner.variables.values)))
        added = self._runner.segments(runnable)
        rows = StoredTable(table.fields, [list(chain.from_iterable(added))])
        self._take_identities(table, rows)
        stored = self._namespace.stored(table.name)[1].table
        self._namespace.put_table(
            table, with_segments(self._runner, table.name.short, stored, added)
        )
        self.foreign_keys("INSERT").check_rows(table, rows)
        return Written(rows.row_count)

    def _insert_values(self, table: TableDefinition, rows: Sequence[Sequence[Value]]) -> int:
        self._take_identities(table, rows)
        stored = self._namespace.stored(table.name)[1]
        self._namespace.put_table(table, with_values_added(table.name.short, stored, rows))
        self.foreign_keys("INSERT").check_values(table, rows)
        return len(rows)

    def _offer_identity(self, table: TableDefinition) -> None:
        if identity := table.identity:
            last = self._namespace.stored(table.name)[0].counter.last
            self._state.next_identity = identity.seed if last is None else last + identity.step

    def _take_identities(
        self, table: TableDefinition, rows: StoredTable | Sequence[Sequence[Value]]
    ) -> None:
        """The counter moves on to the furthest that was stored, be it generated or given."""
        if table.identity is None:
            self._state.identity = self._state.scope_identity = None
            return
        (ordinal,) = table.ordinals_of([table.identity.column])
        if isinstance(rows, StoredTable):
            numbers = list(rows.value_range(ordinal) or ()) if rows.row_count else []
        else:
            numbers = [int(row[ordinal] or 0) for row in rows]
        if numbers:
            counter = self._namespace.stored(table.name)[0].counter
            furthest = max if table.identity.step > 0 else min
            taken = self._state.identity = self._state.scope_identity = furthest(numbers)
            counter.last = taken if counter.last is None else furthest(taken, counter.last)

    def _change(
        self, statement: Insert | Change, runnable: Runnable, layout: ChangeLayout
    ) -> Written:
        import pyarrow.compute as pc

        table, fields = layout.table, runnable.work.fields
        self._offer_identity(table)
        which, *columns = raw_columns(fields, self._runner.chunks(runnable))
        old = [
            replace(table.fields[n], name=f"old {table.fields[n].name}")
            for n in layout.old_ordinals
        ]
        width = 1 + len(table.fields) + len(old)
        by_action = {}
        for action in dict.fromkeys(layout.actions):
            numbers = [n for n, each in enumerate(layout.actions) if each is action]
            mask = pc.is_in(which, from_values(numbers, BIGINT))
            by_action[action] = [column.filter(mask) for column in columns[:width]]
        located = columns[0].drop_null()
        if len(located.unique()) < len(located):
            raise IntegrityError(
                "The MERGE statement attempted to UPDATE or DELETE the same row more than once. "
                "This happens when a target row matches more than one source row.",
                8672,
            )
        self._apply(layout, by_action)
        self._follow_keys(layout, statement.command, by_action, old)
        output = None
        edges = pairwise(accumulate(layout.output_widths, initial=width))
        for clause, (start, stop) in zip(statement.outputs, edges, strict=True):
            output = self._output(clause, fields[start + 1 : stop + 1], columns[start:stop])
        return Written(len(which), output)

    def _apply(self, layout: ChangeLayout, by_action: dict[Action, list[pa.Array]]) -> None:
        """Each action has the rows' numbers, and then their new values."""
        import pyarrow as pa

        table, runner, name = layout.table, self._runner, layout.table.name.short
        found = {action: arrays for action, arrays in by_action.items() if len(arrays[0])}
        stored, width = self._namespace.stored(table.name)[1].table, len(table.fields)
        own = stored.index
        placing = {key.ordinal for key in own.keys} | {
            own.partitioning and own.partitioning.ordinal
        }
        removed, added = found.get(Action.DELETE), found.get(Action.INSERT)
        leaving, arriving = [removed] if removed else [], [added] if added else []
        if added:
            self._take_identities(table, StoredTable.of_arrays(table.fields, added[1 : 1 + width]))
        stale: set[int] = set()
        if (updated := found.get(Action.UPDATE)) and placing & layout.changed:
            leaving, arriving = [*leaving, updated], [*arriving, updated]
        elif updated:
            values = {ordinal: updated[1 + ordinal] for ordinal in layout.changed}
            stored = with_values(stored, updated[0].to_pylist(), values, runner.keeper(name))
            stale = set(layout.changed)
        if leaving:
            numbers = sorted(chain.from_iterable(arrays[0].to_pylist() for arrays in leaving))
            stored, stale = without_rows(stored, numbers, runner.keeper(name)), set(range(width))
        stored = with_fresh_copies(runner, name, stored, stale)
        if arriving:
            arrays = [pa.concat_arrays([each[1 + n] for each in arriving]) for n in range(width)]
            rows = StoredTable.of_arrays(table.fields, arrays)
            self._namespace.put_table(table, with_rows_added(runner, name, stored, rows))
        else:
            self._namespace.put_table(table, stored)

    def _follow_keys(
        self,
        layout: ChangeLayout,
        verb: str,
        by_action: dict[Action, list[pa.Array]],
        old: Sequence[Field],
    ) -> None:
        table, keys = layout.table, self.foreign_keys(verb)
        if not keys.concern(table):
            return
        for action, (_, *arrays) in by_action.items():
            rows = StoredTable.of_arrays((*table.fields, *old), arrays)
            changed = layout.changed if action is Action.UPDATE else range(len(table.fields))
            if action is not Action.INSERT:
                keys.follow(table, action, rows, changed)
            if action is not Action.DELETE:
                keys.check_rows(table, rows, changed)

    def _output(
        self, clause: Output, fields: tuple[Field, ...], arrays: Sequence[pa.Array]
    ) -> ResultSet | None:
        if clause.into is None:
            return ResultSet(fields, iter([Chunk(fields, arrays)]))
        state = self._state
        identities = state.identity, state.scope_identity
        self.insert_rows(clause.into, clause.columns, numbered_table(fields, arrays))
        state.identity, state.scope_identity = identities
        return None


def numbered_table(fields: Sequence[Field], arrays: Sequence[pa.Array]) -> StoredTable:
    """A result's columns need no names, but a table's do."""
    named = [replace(field, name=f"c{number}") for number, field in enumerate(fields)]
    return StoredTable.of_arrays(named, arrays)
