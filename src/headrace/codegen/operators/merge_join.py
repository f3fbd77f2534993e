"""Merge joins. Each probe row pulls build rows until it has the run with its own keys."""

from __future__ import annotations

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.operators.base import Consumer, Translation, translates
from headrace.codegen.operators.join import StoringJoin
from headrace.codegen.rows import Row
from headrace.codegen.values.comparing import row_order
from headrace.jit import Int, Label, Number, Ptr, Struct
from headrace.plan import physical
from headrace.runtime.memory import Buffer, extend, release, release_arena
from headrace.runtime.records import Arena


class _Run(Struct):
    """The build rows from `start` to `end` of the buffer have the last probe row's keys.

    Those before them are kept only by a join that will emit build rows on their own account.
    """

    rows = Buffer.embedded()
    strings = Arena.embedded()
    start = Number()
    end = Number()
    has_next = Number()  # Whether the row that follows them has been pulled.
    next_leftover = Number()


@translates(physical.MergeJoin)
class MergeJoin(StoringJoin[physical.MergeJoin]):
    def __init__(
        self, node: physical.MergeJoin, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._lay_out(self._input(node.build), self._input(node.probe))
        self._run = branch.state(_Run)
        self._next_row = branch.memory(self._layout.size)

    def _rows_of(self, fn: TaskFunction) -> Ptr:
        run = self._run.at(fn)
        return run.rows.data.spanning(run.end)

    def _check_keys(self, row: Row, on_mismatch: Label) -> None:
        """A run holds only equal keys."""

    def _order(self, fn: TaskFunction, build: Row, probe: Row) -> Int:
        keys = self.node.keys
        left, right = [build[key.build] for key in keys], [probe[key.probe] for key in keys]
        return row_order(fn, left, right, self.node.descending)

    def _peek(self, fn: TaskFunction, on_end: Label) -> Row:
        """The next build row. Its strings last until the one after it is pulled."""
        run, place = self._run.at(fn), self._next_row.at(fn)
        with fn.when(run.has_next == 0):
            row = self._cursor.pull(fn, on_end)
            for index, column in enumerate(self._stored):
                self._layout.store(place, index, row[column])
            run.has_next = 1
        return self._load(place)

    def _keep(self, fn: TaskFunction, row: Row) -> None:
        run, size = self._run.at(fn), self._layout.size
        end = run.end
        with fn.when(end + size > run.rows.capacity, unlikely=True):
            fn.ret_if(extend(fn, fn.task, run.rows, end, end + size) == 0)
        run.end = end + size
        stored = (self._rows_of(fn) + end).spanning(size)
        if self._marks_rows:
            stored.store(fn.int(0))
        self._layout.store_all(fn, stored, [row[column] for column in self._stored], run.strings)

    def _start_run(self, fn: TaskFunction) -> None:
        run = self._run.at(fn)
        if self._marks_rows:
            run.start = run.end
            return
        run.end = 0
        if any(shape.transient for shape in self._layout.shapes):
            release_arena(fn, fn.query, run.strings)

    def _bucket(self, fn: TaskFunction, row: Row, on_none: Label) -> tuple[Int, Int]:
        for key in self.node.keys:
            if (null := row[key.probe].null) is not None and not key.null_safe:
                on_none.leave_if(null)
        run = self._run.at(fn)
        with fn.block() as found:
            with fn.when(run.start < run.end):
                found.leave_if(self._order(fn, self._load(self._rows_of(fn) + run.start), row) == 0)
            self._start_run(fn)
            with fn.loop():
                following = self._peek(fn, found)
                sign = self._order(fn, following, row)
                found.leave_if(sign > 0)
                run.has_next = 0
                with fn.when((sign == 0) | self._marks_rows):
                    self._keep(fn, following)
                with fn.when(sign < 0):
                    run.start = run.end
                fn.poll()
        return run.start, run.end

    def _produce(self, emit: Consumer) -> None:
        self._cursor = self._build.open()
        self._probe.produce(lambda fn, row: self._try(fn, row, emit))
        # The rest is read even if it is not needed, or its producers would wait for ever.
        with self.branch.pipeline() as fn, fn.loop() as rest:
            following = self._peek(fn, rest)
            self._run.at(fn).has_next = 0
            if self._marks_rows:
                self._keep(fn, following)
            fn.poll()
        if self._marks_rows:
            with self.branch.pipeline() as fn:
                run = self._run.at(fn)
                self._emit_build_rows(fn, run.address_of("next_leftover"), run.end, emit)
        with self.branch.chore() as fn:
            self._cursor.close(fn)
            release(fn, fn.query, self._run.at(fn).rows.data)
            release_arena(fn, fn.query, self._run.at(fn).strings)
            self._run.clear(fn)
