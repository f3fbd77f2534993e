"""Where a statement's rows end: with the caller, or in a table."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.expressions import evaluate
from headrace.codegen.operators.base import (
    Consumer,
    Translation,
    Translator,
    append,
    count,
    translates,
)
from headrace.codegen.operators.exchange import Outlet
from headrace.codegen.rows import Layout, Row
from headrace.codegen.values import comparing
from headrace.plan import physical
from headrace.plan.expressions import Column, Expr
from headrace.runtime.callbacks import call_python
from headrace.runtime.columns import to_arrow
from headrace.runtime.pages import Rows, close_page, release_pages
from headrace.runtime.program import Context, ResultFormat
from headrace.storage.segment import SEGMENT_ROWS, Segment


def deliver(root: Translator[Any], outputs: Sequence[Column]) -> ResultFormat:
    outlet = Outlet(root.branch, None, root.shapes_of(outputs))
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
        layout = Layout([shape.lasting() for shape in self._source.shapes_of(keys)])
        last_keys, has_rows = self.branch.memory(layout.size), self.branch.memory()

        def check(fn: TaskFunction, row: Row) -> None:
            values = [row[key] for key in keys]
            with fn.block() as repeat:
                repeat.leave_if(fn.cached(has_rows).value == 0)
                for value, last in zip(values, layout.load_all(last_keys.at(fn)), strict=True):
                    repeat.leave_if(~comparing.same(value, last))
                evaluate(fn, refusal, row)
            layout.store_all(fn, last_keys.at(fn), values, fn.task.strings)
            fn.cached(has_rows).value = 1

        return check

    def _produce(self, emit: Consumer) -> None:
        values, target = self.node.values, self.node.target
        check = target.on_duplicate and self._duplicate_check(target.on_duplicate)
        partition = self.branch.memory()  # Of the pending rows; zero if the target has but one.
        layout = Layout(self._source.shapes_of(values))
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
            with fn.when((rows == SEGMENT_ROWS) | is_elsewhere, unlikely=True):
                flush(fn)
            partition.at(fn).store(number)
            append(fn, pending.at(fn), layout, [row[value] for value in values])
            count(fn, held)

        self._source.produce(consume)
        with self.branch.chore() as fn, fn.when(fn.cached(held).value > 0):
            flush(fn)
