"""Sort, and Top N Sort."""

from __future__ import annotations

from headrace.codegen.builder import BranchBuilder, Memory, TaskFunction
from headrace.codegen.operators.base import (
    Consumer,
    Cursor,
    Translation,
    Translator,
    translates,
)
from headrace.codegen.operators.simple import store_count
from headrace.codegen.ordering import keys_past_prefix, row_order_of, sort_prefix
from headrace.codegen.rows import Row
from headrace.codegen.values.value import SqlValue
from headrace.jit import Int, Label, Variable
from headrace.plan import physical
from headrace.runtime.pages import release_pages
from headrace.runtime.records import MORE
from headrace.runtime.row_order import RowOrder
from headrace.runtime.sorted_runs import add_page_or_run, finish_sort, merged_row, release_sorter
from headrace.runtime.sorting import Sorter, sort
from headrace.runtime.spill import copy_row
from headrace.storage.words import WORD_MAX

_ROWS_PER_STEP = 16_384
_PREFETCH_DISTANCE = 16
_SPARE_ROWS = 1024


@translates(physical.Sort)
class Sort(Translator[physical.Sort]):
    """With a limit, the rows are sorted and cut down to it whenever they have about doubled.

    The last row kept then gives a bar, which turns most later rows away before they are stored.
    """

    def __init__(
        self, node: physical.Sort, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = source = self._input(node.input)
        self._stored = list(dict.fromkeys([*node.columns, *(key.column for key in node.order)]))
        # A row's strings lie with its page, so moving the row means copying them again.
        self._sorted = self._storage(source.shapes_of(self._stored), header=8)
        self._layout = self._sorted.layout
        self._sorter = branch.state(Sorter)
        self._describe(source.shapes, source.max_rows)

    def _order(self, fn: TaskFunction) -> RowOrder:
        keys = keys_past_prefix(self._source.shapes, self.node.order)
        return fn.once((self, "order"), lambda: row_order_of(fn, self._layout, self._stored, keys))

    def _store(self, fn: TaskFunction, prefix: Int, values: list[SqlValue]) -> None:
        sorter, format = self._sorter.at(fn), self._sorted.format(fn)

        def make_room() -> Int:
            return add_page_or_run(fn, fn.task, sorter, format, self._order(fn))

        self._sorted.append(fn, sorter.rows, values, make_room).store(prefix)

    def _cut_down(self, fn: TaskFunction, limit: Int, bar: Variable[Int]) -> Int:
        """Gives the number of rows kept, which is less than the limit if others were spilled."""
        sorter = self._sorter.at(fn)
        fn.ret_if(sort(fn, fn.task, sorter, self._layout.size, self._order(fn)) == 0)
        old_pages, kept = sorter.rows.first, limit.min(sorter.count)
        sorter.rows.forget_pages()
        last_prefix = fn.counter()
        with fn.range(0, kept) as index:
            row = sorter.entries[index].row
            last_prefix.value = row.spanning(8).load()
            fn.ret_if(copy_row(fn, fn.task, sorter.rows, row, self._sorted.format(fn)).is_null())
        release_pages(fn, fn.query, old_pages)
        with fn.when(kept == limit):
            bar.value = ~last_prefix.value
        return kept

    def _keep_best(self, limit_word: Memory) -> Consumer:
        # The bar is held inverted, so that it starts above every prefix.
        held_word, bar_word = self.branch.memory(), self.branch.memory()
        self.branch.forget(held_word, bar_word)

        def consume(fn: TaskFunction, row: Row) -> None:
            limit = fn.once(limit_word.offset, lambda: limit_word.at(fn).load())
            held, bar = fn.cached(held_word), fn.cached(bar_word)
            prefix = sort_prefix(fn, row, self.node.order)
            with fn.when(prefix.at_most(~bar.value) & (limit > 0)):
                self._store(fn, prefix, [row[column] for column in self._stored])
                held.value += 1
                with fn.when((held.value - _SPARE_ROWS).shift_signed(1) >= limit, unlikely=True):
                    held.value = self._cut_down(fn, limit, bar)

        return consume

    def _keep_all(self, fn: TaskFunction, row: Row) -> None:
        self._store(fn, sort_prefix(fn, row, self.node.order), [row[c] for c in self._stored])

    def sort_input(self, live_rows: int = 1) -> None:
        """As many as `live_rows` that `row_at` gave last keep their strings."""
        limit = self.node.limit and store_count(self.branch, self.node.limit)
        self._source.produce(self._keep_best(limit) if limit else self._keep_all)
        with self.branch.pipeline() as fn:
            sorter, format = self._sorter.at(fn), self._sorted.format(fn)
            fn.ret_if(finish_sort(fn, fn.task, sorter, format, self._order(fn), live_rows) == 0)
            sorter.first_wanted = WORD_MAX
            if limit:
                sorter.count = sorter.count.min(limit.at(fn).load())

    def keep_from(self, fn: TaskFunction, index: Int) -> None:
        """Rows from this one on may be read more than once, and in any order."""
        self._sorter.at(fn).first_wanted = index

    def row_count(self, fn: TaskFunction) -> Int:
        return self._sorter.at(fn).count

    def row_at(self, fn: TaskFunction, index: Int, *, reads_on: bool = False) -> Row:
        sorter, row = self._sorter.at(fn), fn.variable(fn.null())
        with fn.when(~sorter.merged.is_null(), unlikely=True):
            format = self._sorted.format(fn)
            row.value = merged_row(fn, fn.task, sorter, index, format, self._order(fn))
            fn.ret_if(row.value.is_null())
        with fn.otherwise():
            entries = sorter.entries
            if reads_on:
                entries[(index + _PREFETCH_DISTANCE).min(sorter.count - 1)].row.prefetch()
            row.value = entries[index].row
        return self._layout.load_row(row.value.spanning(self._layout.size), self._stored)

    def _read(self, fn: TaskFunction, index: Int) -> Row:
        return self.row_at(fn, index, reads_on=True)

    def next_row(self, fn: TaskFunction, index: Int) -> Row:
        """For an operator that reads the rows in place: each in turn, which counts it."""
        return self._counted(fn, self._read(fn, index))

    def release(self, fn: TaskFunction) -> None:
        release_sorter(fn, fn.task, self._sorter.at(fn))

    def _open(self) -> Cursor:
        def pull(fn: TaskFunction, on_end: Label) -> Row:
            sorter = self._sorter.at(fn)
            index = sorter.emitted
            on_end.leave_if(index == sorter.count)
            sorter.emitted = index + 1
            return self._read(fn, index)

        self.sort_input()
        return Cursor(pull, self.release)

    def _produce(self, emit: Consumer) -> None:
        self.sort_input()
        with self.branch.pipeline() as fn:
            sorter = self._sorter.at(fn)
            start = sorter.emitted
            sorter.emitted = (start + _ROWS_PER_STEP).min(sorter.count)
            with fn.range(start, sorter.emitted) as index:
                fn.poll()
                emit(fn, self._read(fn, index))
            fn.ret_if(sorter.emitted < sorter.count, MORE)
            self.release(fn)
