"""Where a statement's rows end: with the caller, or in a table."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.expressions import evaluate
from headrace.codegen.operators.base import (
    Consumer,
    Translation,
    Translator,
    count,
    translates,
)
from headrace.codegen.operators.exchange import Outlet
from headrace.codegen.rows import Layout, Row
from headrace.codegen.storing import Storage, renewed
from headrace.codegen.values import comparing
from headrace.plan import physical
from headrace.plan.expressions import Column, Expr
from headrace.runtime.callbacks import call_python
from headrace.runtime.columns import to_arrow
from headrace.runtime.pages import Rows, add_page, close_page, release_pages
from headrace.runtime.program import Context, ResultFormat
from headrace.runtime.records import Arena
from headrace.runtime.spill import SpillCount, should_spill
from headrace.storage.segment import SEGMENT_ROWS, Segment

_FEWEST_ROWS = 1024  # If memory is short, a segment ends after a multiple of this.


def deliver(root: Translator[Any], outputs: Sequence[Column]) -> ResultFormat:
    storage = Storage(Layout(root.shapes_of(outputs)), root.program.state(SpillCount))
    outlet = Outlet(root.branch, None, storage)
    outlet.open()
    root.produce(lambda fn, row: outlet.send(fn, [row[column] for column in outputs]))
    outlet.close()
    return ResultFormat(outlet.port.memory.offset, outlet.layout.size, outlet.layout.columns)


@translates(physical.Insert)
class Insert(Translator[physical.Insert]):
    """Each task encodes its own rows, whenever they fill a segment or their partition ends."""

    def __init__(
        self, node: physical.Insert, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        self._describe({}, 0)

    def _duplicate_check(self, refusal: Expr) -> Consumer:
        keys = [key.column for key in self.node.target.order]
        layout = Layout(self._source.shapes_of(keys))
        strings = self.branch.state(Arena)
        last_keys, has_rows = self.branch.memory(layout.size), self.branch.memory()

        def check(fn: TaskFunction, row: Row) -> None:
            values = [row[key] for key in keys]
            with fn.block() as repeat:
                repeat.leave_if(fn.cached(has_rows).value == 0)
                for value, last in zip(values, layout.load_all(last_keys.at(fn)), strict=True):
                    repeat.leave_if(~comparing.same(value, last))
                evaluate(fn, refusal, row)
            layout.store_all(fn, last_keys.at(fn), values, renewed(fn, strings, layout.shapes))
            fn.cached(has_rows).value = 1

        return check

    def _produce(self, emit: Consumer) -> None:
        values, target = self.node.values, self.node.target
        check = target.on_duplicate and self._duplicate_check(target.on_duplicate)
        partition = self.branch.memory()  # Of the pending rows; zero if the target has but one.
        storage = self._storage(self._source.shapes_of(values))
        layout = storage.layout
        pending, held = self.branch.state(Rows), self.branch.memory()

        def encode(context: Context, task: int, pages: int) -> None:
            arrays = to_arrow(pages, layout.size, layout.columns)
            number = ctypes.c_int64.from_address(task + partition.offset).value or 1
            segment = Segment.of(arrays, [value.type for value in values])
            context.stored.append(
                (number, task, context.keep(segment) if context.keep else segment)
            )

        service = self.program.service(encode)

        def flush(fn: TaskFunction) -> None:
            rows = pending.at(fn)
            close_page(fn, rows)
            call_python(fn, fn.task, service, rows.first.ptr)
            release_pages(fn, fn.query, rows.first)
            rows.forget_pages()
            count(fn, self._rows, fn.cached(held).value)
            fn.cached(held).value = 0

        def consume(fn: TaskFunction, row: Row) -> None:
            if check:
                check(fn, row)
            number = row[target.partition].number if target.partition else fn.int(0)
            rows = fn.cached(held).value
            is_elsewhere = (rows > 0) & (number != partition.at(fn).load())
            with fn.when(
                (rows > 0) & ((rows & (_FEWEST_ROWS - 1)) == 0) | is_elsewhere, unlikely=True
            ):
                is_short = should_spill(fn, fn.task, pending.at(fn).ptr, 1, 0) != 0
                with fn.when((rows == SEGMENT_ROWS) | is_elsewhere | is_short):
                    flush(fn)
            partition.at(fn).store(number)
            make_room = partial(add_page, fn, fn.task, pending.at(fn), layout.size)
            storage.append(fn, pending.at(fn), [row[value] for value in values], make_room)
            count(fn, held)

        self._source.produce(consume)
        with self.branch.chore() as fn, fn.when(fn.cached(held).value > 0):
            flush(fn)
