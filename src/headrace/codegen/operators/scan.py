"""Scans. The runtime's kernels filter and decode vectors; the generated loop reads them.

Each term of the predicate goes to the cheapest place that can take it: a range over the stored
words, a generated test over decoded vectors (or over a dictionary), or, if it could raise an
error, the row loop, where the terms keep their order.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from headrace.codegen.builder import BranchBuilder, State, TaskFunction
from headrace.codegen.expressions import evaluate, where
from headrace.codegen.operators.base import (
    Consumer,
    Cursor,
    Translation,
    Translator,
    count,
    translates,
)
from headrace.codegen.operators.ranges import Limit
from headrace.codegen.operators.seek import Seeker
from headrace.codegen.operators.simple import bitmap_key
from headrace.codegen.operators.supply import loader, supply
from headrace.codegen.rows import Row, Shapes
from headrace.codegen.values.value import Data, Shape, SqlValue, any_null, unless_null
from headrace.functions import can_fail, is_volatile
from headrace.jit import Array, Bool, Int, Label, Ptr
from headrace.plan import physical
from headrace.plan.expressions import Call, Column, Expr, columns_of, conjunction, conjuncts, walk
from headrace.runtime import bitmap, memory
from headrace.runtime.program import Assumption, similar_row_counts
from headrace.runtime.records import MORE
from headrace.runtime.scan import next_vector, open_scan
from headrace.runtime.scan_records import Form, Scan, ScanColumn, ScanFilter, Supplier
from headrace.runtime.supplier import next_morsel, rewind
from headrace.runtime.vectors import MASK_WORDS, VECTOR_ROWS, VECTOR_SLOTS
from headrace.storage.chunk import MAX_DICTIONARY
from headrace.storage.table import ColumnSummary, Table
from headrace.storage.views import View
from headrace.storage.words import word_to_float
from headrace.types.sqltype import SqlType


def _widened(summary: ColumnSummary, type: SqlType) -> ColumnSummary:
    """Bounds rounded out to powers of two, so that the code outlasts small changes of the data."""
    if summary.bounds is None:
        return summary
    (low, high), (least, greatest) = summary.bounds, type.bounds
    low = 0 if low >= 0 else -(1 << (-low - 1).bit_length())
    high = (1 << max(high, 0).bit_length()) - 1
    return ColumnSummary((max(low, least), min(high, greatest)), summary.nullable)


def _form(shape: Shape) -> Form:
    if shape.type.is_string:
        return Form.STRING
    return Form.WIDE if shape.bits > 64 else Form.WORD


def _cost(term: Expr) -> int:
    """Roughly, in nanoseconds for each row."""
    calls = sum(isinstance(part, Call) for part in walk(term))
    return 1 + calls * 10 + 3 * any(part.type.is_string for part in walk(term))


@dataclass(frozen=True)
class _Test:
    """With no `passes`, the kernels test the one column against the bitmap."""

    columns: Sequence[Column]
    passes: Callable[[TaskFunction, Row], Bool] | None
    cost: int
    bitmap: State[bitmap.Bitmap] | None = None
    tally_offset: int = 0


class _Template:
    """The bytes that each task's `Scan` starts as, and the places of the buffers after them."""

    def __init__(self, columns: Sequence[Column], tests: Sequence[_Test]) -> None:
        self.columns = {column: ScanColumn.new() for column in columns}
        self.filters = [ScanFilter.new(verdicts_segment=-1) for _ in tests]
        self._lists: list[int] = []
        size = Scan.SIZE + len(columns) * ScanColumn.SIZE + len(tests) * ScanFilter.SIZE
        for test, filter in zip(tests, self.filters, strict=True):
            filter.column_list_offset = size + len(self._lists) * 8
            filter.column_count = len(test.columns)
            self._lists += map(list(columns).index, test.columns)
        self.scan = Scan.new(
            size=size + len(self._lists) * 8, loader=-1, seek_slot=-1, loaded_segment=-1
        )
        self.scan.column_count, self.scan.filter_count = len(columns), len(tests)
        self.scan.mask_offset = self.reserve(MASK_WORDS * 8)
        self.scan.selection_offset = self.reserve(VECTOR_SLOTS * 2)
        self.scan.flags_offset = self.reserve(VECTOR_SLOTS)

    def reserve(self, size: int) -> int:
        # The spare line keeps the same row of different vectors out of one cache set.
        offset: int = (self.scan.size + 127) // 64 * 64
        self.scan.size = offset + size
        return offset

    def content(self) -> bytes:
        records = (self.scan, *self.columns.values(), *self.filters)
        return b"".join(map(bytes, records)) + struct.pack(f"<{len(self._lists)}q", *self._lists)


@translates(physical.Scan)
class TableScan(Translator[physical.Scan]):
    """On the inner side of an index join, it is given the shapes of the `outer` columns."""

    def __init__(
        self,
        node: physical.Scan,
        branch: BranchBuilder,
        translation: Translation,
        outer: Shapes | None = None,
    ) -> None:
        super().__init__(node, branch, translation)
        self._rows_read = branch.memory()
        translation.counters[node].rows_read_offset = self._rows_read.offset
        table = translation.tables[node.table]
        self._is_paged = table.rowset(node.source.id).is_paged
        probed = [key for probe in node.probes for key in probe.keys]
        sought = [key.column for key in node.sought_keys]
        used = columns_of(node.predicate, *node.columns, *probed, *sought)
        self._ordinals = {column: ordinal for column, ordinal in node.bindings if column in used}
        self._assume(table)
        self._split_predicate()
        self._seeker = Seeker(node, branch, outer or {}) if node.seek else None
        self._helpers: list[int] = []
        self._own_scan, self._position = branch.memory(), branch.memory()
        self._supplier = self.program.state(Supplier)
        sharers = branch.number if outer is None and node.partition is None else None
        self.program.setups.append(
            supply(node, sharers, self._supplier, self._ordinals, self._limits)
        )

    def _assume(self, table: Table) -> None:
        summaries, self._stored = {}, {}
        for column, ordinal in self._ordinals.items():
            summary = summaries[ordinal] = _widened(table.summary(ordinal), column.type)
            # Paged strings last only while their segment is being scanned.
            transient = self._is_paged and column.type.is_string
            low, high = summary.bounds or (0, 0)
            self._stored[column] = Shape(column.type, summary.nullable, low, high, transient)
        row_counts = similar_row_counts(table.row_count)
        resident_index = None if self._is_paged else self.node.source.id
        self.translation.assumptions.append(
            Assumption(self.node.table, row_counts, summaries, resident_index)
        )
        self._describe(self._stored, row_counts[-1])

    def _split_predicate(self) -> None:
        self._limits: list[Limit] = []
        self._tests = [self._probe_test(probe) for probe in self.node.probes]
        in_loop: list[Expr] = []
        by_columns: dict[frozenset[Column], list[Expr]] = {}
        for term in conjuncts(self.node.predicate):
            limit = Limit.of(term)
            is_range = limit is not None and _form(self._stored[limit.column]) is Form.WORD
            if limit and is_range:
                self._limits.append(limit)
            if can_fail(term) or is_volatile(term) or not columns_of(term):
                in_loop.append(term)
            elif not is_range:
                by_columns.setdefault(columns_of(term), []).append(term)
        self._tests += [self._term_test(conjunction(terms)) for terms in by_columns.values()]
        self._tests.sort(key=lambda test: test.cost)
        self._residual = conjunction(in_loop)

    def _term_test(self, term: Expr) -> _Test:
        columns = [column for column in self._ordinals if column in columns_of(term)]
        return _Test(columns, lambda fn, row: evaluate(fn, term, row).is_true(), _cost(term))

    def _probe_test(self, probe: physical.BitmapProbe) -> _Test:
        state, tally = self.translation.bitmap(probe.bitmap), self.branch.memory(16).offset
        counters = self.translation.counters[self.node]
        counters.probe_offsets = [*counters.probe_offsets, (probe.bitmap, tally)]
        if len(probe.keys) == 1 and _form(self._stored[probe.keys[0]]) is Form.WORD:
            return _Test(probe.keys, None, 1, state, tally)

        def passes(fn: TaskFunction, row: Row) -> Bool:
            values = [row[key] for key in probe.keys]
            found = bitmap.contains(fn, state.at(fn), bitmap_key(values)) != 0
            return unless_null(found, any_null(*(value.null for value in values)))

        return _Test(probe.keys, passes, 3 * len(probe.keys), state, tally)

    @cached_property
    def _template(self) -> _Template:
        template = _Template(list(self._ordinals), self._tests)
        outputs = columns_of(self._residual, *self.node.columns)
        tested = {column for test in self._tests if test.passes for column in test.columns}
        for column, record in template.columns.items():
            shape = self._stored[column]
            record.form, record.nullable = _form(shape), shape.nullable
            record.is_output = column in outputs
            if column in outputs or column in tested:
                width = 8 if record.form == Form.WORD else 16
                record.values_offset = template.reserve(VECTOR_SLOTS * width)
                record.nulls_offset = template.reserve(VECTOR_ROWS * shape.nullable)
        for test, filter in zip(self._tests, template.filters, strict=True):
            filter.cost, filter.test_slot, filter.tally_offset = test.cost, -1, test.tally_offset
            filter.bitmap_offset = test.bitmap.memory.offset if test.bitmap else 0
            if len(test.columns) == 1 and test.columns[0].type.is_string:
                filter.verdicts_offset = template.reserve(MAX_DICTIONARY + 1)
        if self._is_paged:
            template.scan.loader = self.program.service(loader(self._supplier))
        if self.node.source.partitioning:
            visits = self.branch.memory(self.node.source.partition_count)
            template.scan.visits_offset = visits.offset
            offsets = range(visits.offset, visits.offset + visits.size)
            self.translation.counters[self.node].partition_offsets = offsets
        if self._seeker:
            template.scan.seek_slot = self._seeker.generate_test(
                list(self._ordinals), self._stored, self._is_paged
            )
            self._helpers.append(template.scan.seek_slot)
        self._generate_tests(template)
        return template

    def _read(self, template: _Template, scan: Scan, columns: Sequence[Column], index: Int) -> Row:
        buffers = scan.ptr.spanning(template.scan.size)
        row = {}
        for column in columns:
            record, shape = template.columns[column], self._stored[column]
            bits = 64 if record.form == Form.WORD else 128
            values = Array(buffers + record.values_offset, VECTOR_ROWS, bits)
            data: Data = View.load(values.address(index)) if shape.type.is_string else values[index]
            if isinstance(data, Int) and shape.type.is_float:
                data = word_to_float(data)
            null = None
            if shape.nullable:
                null = Array(buffers + record.nulls_offset, VECTOR_ROWS, 8)[index] != 0
            row[column] = SqlValue(shape, data, null)
        return row

    def _generate_tests(self, template: _Template) -> None:
        for test, filter in zip(self._tests, template.filters, strict=True):
            if test.passes is None:
                continue
            fn = TaskFunction(self.branch, [Ptr, Int])
            scan, rows = Scan(fn.arguments[1]), fn.arguments[2]
            flags = Array(scan.ptr + template.scan.flags_offset, VECTOR_ROWS, 8)
            with fn.range(0, rows) as index:
                flags[index] = test.passes(fn, self._read(template, scan, test.columns, index))
            filter.test_slot = fn.slot
            self._helpers.append(fn.slot)

    def _scan(self, fn: TaskFunction, on_opening: Callable[[Scan], None] = lambda _: None) -> Scan:
        """The task's scan, which is opened on first need."""
        content, own_scan = self._template.content(), self._own_scan.at(fn)
        for helper in self._helpers:
            self.branch.include(helper)
        with fn.when(own_scan.load_ptr().is_null(), unlikely=True):
            opened = open_scan(fn, fn.task, fn.data(content), len(content), self._supplier.at(fn))
            fn.ret_if(opened.is_null())
            own_scan.store(opened.ptr)
            on_opening(opened)
        return self._opened(fn)

    def _opened(self, fn: TaskFunction) -> Scan:
        return Scan(self._own_scan.at(fn).load_ptr())

    def _begin(self, fn: TaskFunction) -> Scan:
        def aim(scan: Scan) -> None:
            if self._seeker:
                self._seeker.aim(fn, {})
            if (partition := self.node.partition) is not None:
                rewind(fn, scan, self.translation.partition_numbers[partition].at(fn).load())

        return self._scan(fn, aim)

    def _close(self, fn: TaskFunction) -> None:
        memory.release(fn, fn.query, self._opened(fn).ptr)
        self._own_scan.at(fn).store(fn.null())

    def _take_morsel(self, fn: TaskFunction, scan: Scan, on_end: Label) -> None:
        rows = next_morsel(fn, fn.task, scan)
        fn.poll()
        on_end.leave_if(rows == 0)
        count(fn, self._rows_read, rows)

    def _live_row(self, scan: Scan, index: Int) -> Row:
        outputs = [column for column, record in self._template.columns.items() if record.is_output]
        return self._read(self._template, scan, outputs, index)

    @contextmanager
    def _each_row_of_morsel(
        self, fn: TaskFunction, scan: Scan, poll: Callable[[], None]
    ) -> Iterator[Row]:
        with fn.loop() as vectors:
            live = next_vector(fn, fn.task, scan)
            poll()
            vectors.leave_if(live == 0)
            with fn.range(0, live) as index:
                row = self._live_row(scan, index)
                with where(fn, self._residual, row):
                    yield row

    def _pull(self, fn: TaskFunction, on_end: Label) -> Row:
        scan, position = self._opened(fn), fn.cached(self._position)
        with fn.loop() as search:
            with fn.when(position.value >= scan.vector.count, unlikely=True):
                position.value = scan.vector.count = 0
                fn.poll()
                with fn.when(next_vector(fn, fn.task, scan) == 0):
                    self._take_morsel(fn, scan, on_end)
                search.repeat()
            row = self._live_row(scan, position.value)
            position.value += 1
            with where(fn, self._residual, row):
                search.leave()
        return row

    def _open(self) -> Cursor:
        with self.branch.chore() as fn:
            self._begin(fn)
        return Cursor(self._pull, self._close)

    def _produce(self, emit: Consumer) -> None:
        with self.branch.pipeline() as fn:
            scan = self._begin(fn)
            with fn.block() as no_more:
                self._take_morsel(fn, scan, no_more)
                with self._each_row_of_morsel(fn, scan, fn.poll) as row:
                    emit(fn, row)
                fn.ret(MORE)
            self._close(fn)

    # For an index join.

    def restart(self, fn: TaskFunction, outer: Row) -> None:
        assert self._seeker is not None
        self._seeker.aim(fn, outer)
        rewind(fn, self._scan(fn), 0)

    @contextmanager
    def each_row(self, fn: TaskFunction) -> Iterator[Row]:
        scan = self._opened(fn)
        with fn.loop() as morsels:
            self._take_morsel(fn, scan, morsels)
            with self._each_row_of_morsel(fn, scan, fn.poll_and_publish) as row:
                yield self._counted(fn, row)

    def next_row(self, fn: TaskFunction, on_end: Label) -> Row:
        return self._counted(fn, self._pull(fn, on_end))
