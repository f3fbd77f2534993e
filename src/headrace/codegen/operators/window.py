"""Window functions: numbering rows as they stream by, and looking at other rows of a partition."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from headrace.codegen.accumulators import Accumulators
from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.operators.base import Consumer, Translation, Translator, translates
from headrace.codegen.operators.sort import Sort
from headrace.codegen.rows import Layout, Row
from headrace.codegen.storing import renewed
from headrace.codegen.values import comparing
from headrace.codegen.values.value import Shape, SqlValue, unless_null
from headrace.jit import Bool, Int, Number, Ptr, Struct
from headrace.plan import physical
from headrace.plan.common import (
    AggregateFunction,
    Aggregation,
    Frame,
    Pick,
    RankFunction,
    WindowCall,
)
from headrace.plan.expressions import Column
from headrace.runtime.memory import Buffer, reserve
from headrace.runtime.records import MORE, Arena

_ROWS_PER_STEP = 16_384


@translates(physical.SequenceProject)
class SequenceProject(Translator[physical.SequenceProject]):
    def __init__(
        self, node: physical.SequenceProject, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = source = self._input(node.input)
        self._shape = Shape(node.column.type, low=0, high=source.max_rows)
        self._describe(source.shapes | {node.column: self._shape}, source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        node = self.node
        ties = () if node.function is RankFunction.ROW_NUMBER else node.order
        keys = (*node.partition, *ties)
        layout = Layout(self._source.shapes_of(keys))
        strings = self.branch.state(Arena)
        last_keys = self.branch.memory(layout.size)
        position_word, rank_word = self.branch.memory(), self.branch.memory()

        def consume(fn: TaskFunction, row: Row) -> None:
            position, rank = fn.cached(position_word), fn.cached(rank_word)
            values = [row[key] for key in keys]
            matches = list(map(comparing.same, values, layout.load_all(last_keys.at(fn))))

            def all_of(conditions: list[Bool]) -> Bool:
                return reduce(Int.__and__, conditions, position.value > 0)

            is_tie = all_of(matches)
            position.value = all_of(matches[: len(node.partition)]).select(position.value, 0) + 1
            with fn.when(~is_tie):
                is_dense = node.function is RankFunction.DENSE_RANK
                rank.value = (rank.value + 1).min(position.value) if is_dense else position.value
                layout.store_all(fn, last_keys.at(fn), values, renewed(fn, strings, layout.shapes))
            number = position if node.function is RankFunction.ROW_NUMBER else rank
            emit(fn, row | {node.column: SqlValue(self._shape, number.value)})

        self._source.produce(consume)
        self.branch.forget(position_word)


class _Place(Struct):
    """The current row, its partition, and the rows that tie with it."""

    row = Number()
    start = Number()
    end = Number()
    ties_start = Number()
    ties_end = Number()


class _Progress(Struct):
    """The rows from `first` to `middle` have a state each, of the rows from them to `middle`."""

    suffixes = Buffer.embedded()
    first = Number()
    middle = Number()
    added = Number()  # The running state has the rows from `middle` to here.


class _FrameAggregates:
    """The aggregates of one frame, in constant time for each row, however wide it is.

    A frame's state is the suffix state of its first row, combined with the running state. When the
    frame has left all suffixes behind, they are made again from the rows that are in it.
    """

    def __init__(self, frame: Frame, aggregations: Sequence[Aggregation], rows: Sort) -> None:
        self._frame, self._rows = frame, rows
        self._states = Accumulators(aggregations, rows.shapes, rows.max_rows, may_be_empty=True)
        self._layout = Layout(self._states.shapes)
        self._running = rows.branch.memory(self._layout.size)
        self._progress = rows.branch.state(_Progress)
        self._strings = rows.branch.state(Arena)  # Of all the states, if the frame slides.
        self.shapes = self._states.result_shapes

    def _combine(self, fn: TaskFunction, state: Ptr, new: Sequence[SqlValue]) -> None:
        arena = None if self._frame.start is None else lambda: self._strings.at(fn)
        self._states.combine(fn, self._layout, state, new, arena)

    def restart(self, fn: TaskFunction, row: Int) -> None:
        progress = self._progress.at(fn)
        progress.first = progress.middle = progress.added = row
        self._running.at(fn).clear(self._layout.size)
        renewed(fn, self._strings, self._layout.shapes)

    def _add(self, fn: TaskFunction, state: Ptr, row: Int) -> None:
        new = self._states.contributions(fn, self._rows.row_at(fn, row))
        self._combine(fn, state, new)

    def _suffix(self, fn: TaskFunction, row: Int) -> Ptr:
        progress, size = self._progress.at(fn), self._layout.size
        suffixes = progress.suffixes.data.spanning(progress.suffixes.capacity)
        return (suffixes + (row - progress.first) * size).spanning(size)

    def _make_suffixes(self, fn: TaskFunction, start: Int, end: Int) -> None:
        progress, layout = self._progress.at(fn), self._layout
        fn.ret_if(
            reserve(fn, fn.task, progress.suffixes, (end - start + 1) * layout.size).is_null()
        )
        self.restart(fn, end)
        progress.first = start
        self._suffix(fn, end).clear(layout.size)
        with fn.range(0, end - start) as distance:
            fn.poll()
            row = end - 1 - distance
            state = self._suffix(fn, row)
            state.clear(layout.size)
            self._add(fn, state, row)
            self._combine(fn, state, layout.load_all(self._suffix(fn, row + 1)))

    def results(self, fn: TaskFunction, start: Int, end: Int) -> Row:
        progress, layout, state = self._progress.at(fn), self._layout, self._running.at(fn)
        slides = self._frame.start is not None
        if slides:
            with fn.when(start >= progress.middle):
                self._make_suffixes(fn, start, end)
        with fn.range(progress.added, end) as row:
            fn.poll()
            self._add(fn, state, row)
        progress.added = end
        if slides:
            running, state = state, fn.buffer(layout.size)
            state.copy_from(self._suffix(fn, start), layout.size)
            self._combine(fn, state, layout.load_all(running))
        return self._states.results(fn, layout.load_all(state))


@translates(physical.Window)
class Window(Translator[physical.Window]):
    """Reads the rows of the Sort below it in place. Without one, it stores them as one would."""

    def __init__(
        self, node: physical.Window, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        sort = node.input
        if not isinstance(sort, physical.Sort):
            sort = physical.Sort(input=sort, order=(), columns=sort.columns)
        self._input_rows = rows = Sort(sort, branch, translation)
        self._absorbed = (sort,)
        if sort is not node.input:
            translation.counters[node].spills_offset = translation.spills(sort).memory.offset
        self._place = branch.state(_Place)
        by_frame: dict[Frame, list[Aggregation]] = {}
        shapes = dict(rows.shapes)
        for call in node.calls:
            if isinstance(call.function, AggregateFunction):
                aggregation = Aggregation(call.column, call.function, call.argument)
                by_frame.setdefault(call.frame, []).append(aggregation)
            elif call.argument is not None:
                shapes[call.column] = rows.shapes[call.argument].or_null()
        self._frames = {
            frame: _FrameAggregates(frame, each, rows) for frame, each in by_frame.items()
        }
        for aggregates in self._frames.values():
            shapes |= aggregates.shapes
        self._describe(shapes, rows.max_rows)

    def _end_of_run(self, fn: TaskFunction, start: Int, limit: Int, keys: Sequence[Column]) -> Int:
        if not keys:
            return limit
        end = fn.counter(start + 1)
        with fn.loop() as run:
            run.leave_if(end.value == limit)
            last = self._input_rows.row_at(fn, end.value - 1)
            row = self._input_rows.row_at(fn, end.value, reads_on=True)
            for key in keys:
                run.leave_if(~comparing.same(row[key], last[key]))
            end.value += 1
            fn.poll()
        return end.value

    def _move_to(self, fn: TaskFunction, row: Int) -> None:
        node, place = self.node, self._place.at(fn)
        with fn.when(row == place.end):
            place.start = row
            self._input_rows.keep_from(fn, row)
            place.end = self._end_of_run(fn, row, self._input_rows.row_count(fn), node.partition)
            for aggregates in self._frames.values():
                aggregates.restart(fn, row)
        if any(call.frame.is_range for call in node.calls):
            with fn.when(row == place.ties_end):
                place.ties_start = row
                place.ties_end = self._end_of_run(fn, row, place.end, node.order)

    def _bounds(self, fn: TaskFunction, frame: Frame, row: Int) -> tuple[Int, Int]:
        """The frame's first row, and the one after its last. Neither ever moves back."""
        place = self._place.at(fn)
        start, end = place.start, place.end
        if frame.start is not None:
            start = place.ties_start if frame.is_range else (row + frame.start).max(start).min(end)
        if frame.end is not None:
            end = place.ties_end if frame.is_range else (row + frame.end + 1).max(start).min(end)
        return start, end

    def _pick(self, fn: TaskFunction, call: WindowCall, index: Int, row: Row) -> SqlValue:
        assert call.argument is not None
        start, end = self._bounds(fn, call.frame, index)
        wanted, exists = start if call.function is Pick.FIRST else end - 1, start < end
        if call.offset is not None:
            offset = row[call.offset]
            wanted = index + offset.number
            exists = unless_null((wanted >= start) & (wanted < end), offset.null)
        picked = self._input_rows.row_at(fn, exists.select(wanted, index))
        return picked[call.argument].null_if(~exists)

    def _produce(self, emit: Consumer) -> None:
        rows = self._input_rows
        # A place is kept for the current row, for each that is picked, and for each end of a frame.
        rows.sort_input(live_rows=2 + 2 * len(self.node.calls))
        with self.branch.pipeline() as fn:
            place = self._place.at(fn)
            first = place.row
            place.row = (first + _ROWS_PER_STEP).min(rows.row_count(fn))
            with fn.range(first, place.row) as index:
                fn.poll()
                self._move_to(fn, index)
                row: Row = {}
                for frame, aggregates in self._frames.items():
                    row |= aggregates.results(fn, *self._bounds(fn, frame, index))
                row |= rows.next_row(fn, index)
                for call in self.node.calls:
                    if isinstance(call.function, Pick):
                        row[call.column] = self._pick(fn, call, index, row)
                emit(fn, row)
            fn.ret_if(place.row < rows.row_count(fn), MORE)
            rows.release(fn)
            self._place.clear(fn)
