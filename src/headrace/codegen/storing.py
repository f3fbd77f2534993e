"""Rows that an operator stores in pages, which may be spilled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headrace.codegen.builder import State, TaskFunction
from headrace.codegen.rows import Layout
from headrace.codegen.values.value import Shape, SqlValue
from headrace.jit import Int, Ptr
from headrace.runtime import spill
from headrace.runtime.memory import release_arena
from headrace.runtime.pages import PartitionedRows, Rows
from headrace.runtime.records import Arena
from headrace.runtime.spill import RowFormat, SpillCount

_STALE_STRING_BYTES = 16 << 10


@dataclass(frozen=True)
class Storage:
    """A row is `lead` bytes and then its layout. Its transient strings lie with its page."""

    layout: Layout
    spills: State[SpillCount]
    lead: int = 0

    @property
    def size(self) -> int:
        return self.lead + self.layout.size

    def format(self, fn: TaskFunction) -> RowFormat:
        columns = zip(self.layout.columns, self.layout.shapes, strict=True)
        offsets = [self.lead + column.offset for column, shape in columns if shape.transient]
        return RowFormat.constant(fn, self.size, self.spills.memory.offset, offsets)

    def append(
        self,
        fn: TaskFunction,
        rows: Rows,
        values: Iterable[SqlValue],
        make_room: Callable[[], Int] | None = None,
    ) -> Ptr:
        """By default, the list's own pages are spilled if memory is short."""

        def add_page() -> Int:
            return spill.add_page_or_spill(fn, fn.task, rows, self.format(fn))

        row = rows.append(fn, self.size, make_room or add_page)
        has_strings = any(shape.transient for shape in self.layout.shapes)
        arena = rows.last.strings if has_strings else fn.task.strings
        self.layout.store_all(fn, row + self.lead, list(values), arena)
        if has_strings:
            rows.end_page_if_heavy(fn)
        return row

    def append_to(
        self, fn: TaskFunction, source: PartitionedRows, number: Int, values: Iterable[SqlValue]
    ) -> Ptr:
        rows = source.partitions[number]
        return self.append(
            fn,
            rows,
            values,
            lambda: spill.add_partition_page(fn, fn.task, source, rows, self.format(fn)),
        )


def renewed(fn: TaskFunction, arena: State[Arena], shapes: Iterable[Shape]) -> Arena:
    """For values that replace all those that were kept in the arena before."""
    strings = arena.at(fn)
    if any(shape.transient for shape in shapes):
        with fn.when(strings.size > _STALE_STRING_BYTES, unlikely=True):
            release_arena(fn, fn.query, strings)
    return strings
