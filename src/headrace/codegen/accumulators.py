"""The running state of aggregate functions.

A state is itself a SQL value. A row contributes one, and `combine` folds two into one, so the
same code updates a group, merges partial groups, and merges the results of tasks. Sums are wide
enough never to overflow, and are checked once, at the end, so the DOP cannot change an outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from headrace.codegen.builder import TaskFunction
from headrace.codegen.expressions import evaluate, shapes_of
from headrace.codegen.rows import Layout, Row, Shapes, kept
from headrace.codegen.storing import renewed
from headrace.codegen.values import comparing
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.floats import is_finite
from headrace.codegen.values.value import Shape, SqlValue, unless_null
from headrace.functions import can_fail, faults
from headrace.jit import Function, Int, Ptr, routine
from headrace.plan.common import AggregateFunction, Aggregation
from headrace.plan.expressions import Column, Comparison, Expr
from headrace.runtime.memory import Buffer, extend
from headrace.runtime.records import Arena, Failure, Task
from headrace.runtime.scheduler import fail
from headrace.storage.views import MAX_STRING_BYTES, VIEW_BYTES, View
from headrace.types.sqltype import BIGINT, FLOAT

_BEATS = {AggregateFunction.MIN: Comparison.LT, AggregateFunction.MAX: Comparison.GT}


@dataclass(frozen=True)
class _State:
    """A NULL sum holds zero, so that sums add without looking."""

    function: AggregateFunction
    argument: Expr | None
    shape: Shape

    def contribution(self, fn: TaskFunction, row: Row) -> SqlValue:
        if self.argument is None:
            return SqlValue(self.shape, fn.int(1))
        value = evaluate(fn, self.argument, row)
        if self.function is AggregateFunction.COUNT:
            return SqlValue(self.shape, (~value.is_null()).unsigned())
        if self.function is not AggregateFunction.SUM:
            return value
        if value.null is not None:
            number = value.real if value.type.is_float else value.number
            value = replace(value, data=(~value.null).select(number, 0))
        return value.shaped(self.shape)

    def combine(
        self,
        fn: TaskFunction,
        layout: Layout,
        index: int,
        at: Ptr,
        new: SqlValue,
        arena: Callable[[], Arena] | None,
    ) -> None:
        old = layout.load(at, index)
        if self.function in (AggregateFunction.COUNT, AggregateFunction.SUM):
            total = old.real + new.real if old.type.is_float else old.number + new.number
            null = None if old.null is None else old.null & new.is_null()
            layout.store(at, index, SqlValue(self.shape, total, null))
            return
        if self.function is AggregateFunction.CONCAT:
            self._append(fn, layout, index, at, new)
            return
        replaces = old.is_null() | (self.function is AggregateFunction.LAST)
        if self.function in _BEATS:
            replaces |= comparing.test(_BEATS[self.function], new, old)
        with fn.when(unless_null(replaces, new.null)):
            if new.shape.transient:
                key = fn.branch, layout, index
                own = fn.program.once(key, lambda: fn.branch.state(Arena))
                new = kept(fn, new, arena() if arena else renewed(fn, own, [new.shape]))
            layout.store(at, index, new)

    def _append(self, fn: TaskFunction, layout: Layout, index: int, at: Ptr, new: SqlValue) -> None:
        """A stream aggregate has one group at a time, so one buffer serves them all."""
        buffer = fn.program.once((fn.branch, layout, index), lambda: fn.branch.state(Buffer))
        out, old = fn.buffer(VIEW_BYTES), layout.load(at, index)
        with fn.when(~new.is_null()):
            head = (~old.is_null()).select(old.view.head, 0)
            fn.ret_if(
                _extend_text(fn, out, fn.task, buffer.at(fn), head, old.view.tail, *new.view) == 0
            )
            layout.store(at, index, SqlValue(self.shape, View.load(out)))


@routine
def _extend_text(
    fn: Function,
    out: Ptr,
    task: Task,
    buffer: Buffer,
    head: Int,
    tail: Int,
    more_head: Int,
    more_tail: Int,
) -> Int:
    """Join two strings in the buffer, where the first may already lie. Gives 0 if out of memory."""
    old, more = View(head, tail), View(more_head, more_tail)
    length = old.length + more.length
    with fn.when(length > MAX_STRING_BYTES):
        fail(fn, task.query, Failure.OUT_OF_MEMORY)
        fn.ret()
    in_place = ~old.is_inline() & (old.tail == buffer.data.address())
    with fn.when(length >= buffer.capacity):
        fn.ret_if(extend(fn, task, buffer, in_place.select(old.length, 0), length) == 0)
    text = buffer.data.spanning(length)
    with fn.when(~in_place):
        text.copy_from(old.data(), old.length)
    (text + old.length).copy_from(more.data(), more.length)
    View.of(fn, text, length).store(out.spanning(VIEW_BYTES))
    return fn.int(1)


def _state_of(
    aggregation: Aggregation, shape: Shape | None, rows: int, may_be_empty: bool
) -> _State:
    function, argument = aggregation.function, aggregation.argument
    if function is AggregateFunction.COUNT:
        counts_all = argument is None or not ((shape and shape.nullable) or can_fail(argument))
        return _State(function, None if counts_all else argument, Shape(BIGINT, high=rows))
    assert shape is not None
    shape = replace(shape, nullable=shape.nullable or may_be_empty)
    shape = replace(shape, transient=shape.transient or function is AggregateFunction.CONCAT)
    if function is AggregateFunction.SUM and shape.type.is_float:
        shape = replace(shape, type=FLOAT)
    elif function is AggregateFunction.SUM:
        shape = replace(shape, low=min(shape.low, 0) * rows, high=max(shape.high, 0) * rows)
    return _State(function, argument, shape)


class Accumulators:
    """The states of the functions of an aggregate.

    Equal states are kept once. A row of zeros is the state of no rows if `may_be_empty`.
    """

    def __init__(
        self, aggregations: Sequence[Aggregation], inputs: Shapes, max_rows: int, may_be_empty: bool
    ) -> None:
        arguments = [each.argument for each in aggregations if each.argument is not None]
        shapes: dict[Expr | None, Shape] = {}
        shapes.update(zip(arguments, shapes_of(arguments, inputs), strict=True))
        self._results = {
            each.column: _state_of(each, shapes.get(each.argument), max_rows, may_be_empty)
            for each in aggregations
        }
        self._states = list(dict.fromkeys(self._results.values()))
        self.shapes = [state.shape for state in self._states]

    def contributions(self, fn: TaskFunction, row: Row) -> list[SqlValue]:
        return [state.contribution(fn, row) for state in self._states]

    def combine(
        self,
        fn: TaskFunction,
        layout: Layout,
        at: Ptr,
        new: Sequence[SqlValue],
        arena: Callable[[], Arena] | None = None,
    ) -> None:
        """The states are the last values of `layout`.

        Their strings go to `arena`. Without one, this must be the task's only row of that layout.
        """
        first = len(layout.shapes) - len(self._states)
        for index, (state, value) in enumerate(zip(self._states, new, strict=True), start=first):
            state.combine(fn, layout, index, at, value, arena)

    @property
    def result_shapes(self) -> Shapes:
        return {column: _fitted(state.shape, column) for column, state in self._results.items()}

    def results(self, fn: TaskFunction, states: Sequence[SqlValue]) -> Row:
        return {
            column: _result(fn, states[self._states.index(state)], column, state.function)
            for column, state in self._results.items()
        }


def _fitted(shape: Shape, column: Column) -> Shape:
    if not column.type.is_exact:
        return shape.as_type(column.type)
    low, high = column.type.bounds
    return Shape(column.type, shape.nullable, max(shape.low, low), min(shape.high, high))


def _result(
    fn: TaskFunction, state: SqlValue, column: Column, function: AggregateFunction
) -> SqlValue:
    type, overflows = column.type, None
    if type.is_exact:
        overflows = Exact.of(state).is_outside(*type.bounds)
    elif function is AggregateFunction.SUM:
        overflows = ~is_finite(state.real)
    if overflows is not None:
        fn.fail_if(unless_null(overflows, state.null), lambda: faults.overflow(type))
    return state.shaped(_fitted(state.shape, column))
