"""What hash and merge joins share: trying a probe row against a run of stored build rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from headrace.codegen.builder import TaskFunction
from headrace.codegen.expressions import where
from headrace.codegen.operators.base import Consumer, Translator
from headrace.codegen.rows import Layout, Row, Shapes
from headrace.codegen.values.value import Shape, null_of, truth
from headrace.jit import Bool, Int, Label, Ptr
from headrace.plan import physical
from headrace.plan.expressions import TRUE, Column, columns_of
from headrace.plan.physical import JoinOutput
from headrace.runtime.records import MORE
from headrace.types.sqltype import BOOLEAN

J = TypeVar("J", bound=physical.Join)

_LEFTOVERS_PER_STEP = 16_384


class Block(NamedTuple):
    """Of a probe row that is tried against one block of the build rows after another."""

    is_last: Bool
    had_match: Bool
    note_match: Callable[[], None]


def emit_once(
    fn: TaskFunction, row: Row, found: Bool, output: JoinOutput, mark: Column | None, emit: Consumer
) -> None:
    """Emit a row on its own account, or not, once it is known whether it has a match."""
    if mark is not None:
        emit(fn, row | {mark: truth(found)})
        return
    with fn.when(found if output is JoinOutput.SEMI else ~found):
        emit(fn, row)


def padded(shapes: Shapes, other_output: JoinOutput) -> Shapes:
    """The shapes of one side's columns in a join's rows."""
    is_padded = other_output is JoinOutput.OUTER
    return {column: shape.or_null() if is_padded else shape for column, shape in shapes.items()}


def mark_shape(mark: Column | None) -> Shapes:
    return {mark: Shape.of(BOOLEAN)} if mark else {}


class StoringJoin(Translator[J]):
    def _lay_out(self, build: Translator[Any], probe: Translator[Any]) -> None:
        node, self._build, self._probe = self.node, build, probe
        wanted = columns_of(node.residual, *node.columns, *(key.build for key in node.keys))
        stored = {column: shape for column, shape in build.shapes.items() if column in wanted}
        self._stored = list(stored)
        # Build rows that are emitted on their own account start with a word that marks a match.
        self._marks_rows = node.build_output.is_independent
        self._layout = Layout(list(stored.values()), header=8 * self._marks_rows)
        shapes = padded(stored, node.probe_output) | padded(probe.shapes, node.build_output)
        self._describe(shapes | mark_shape(node.mark), self._most_rows())

    def _most_rows(self) -> int:
        build, probe = self._build.max_rows, self._probe.max_rows
        if self.node.build_output is JoinOutput.NOTHING:
            return probe
        if self.node.probe_output is JoinOutput.NOTHING:
            return build
        return build * probe + build + probe

    @abstractmethod
    def _rows_of(self, fn: TaskFunction) -> Ptr:
        """The stored build rows."""

    @abstractmethod
    def _bucket(self, fn: TaskFunction, row: Row, on_none: Label) -> tuple[Int, Int]:
        """The offsets between which the rows that may match lie."""

    @abstractmethod
    def _check_keys(self, row: Row, on_mismatch: Label) -> None:
        """Test what being in the bucket does not prove."""

    def _load(self, stored: Ptr) -> Row:
        return self._layout.load_row(stored, self._stored)

    @contextmanager
    def _if_matching(self, fn: TaskFunction, row: Row, stored: Ptr) -> Iterator[Row]:
        joined = row | self._load(stored)
        with fn.block() as block:
            self._check_keys(joined, block)
            with where(fn, self.node.residual, joined):
                yield joined

    @contextmanager
    def _each_match(self, fn: TaskFunction, row: Row) -> Iterator[tuple[Row, Ptr, Label]]:
        """The body runs for each joined row, with the build row's address and a way to stop."""
        size = self._layout.size
        with fn.block() as search:
            start, end = self._bucket(fn, row, search)
            with fn.range(start, end, size) as offset:
                fn.poll_and_publish()
                stored = (self._rows_of(fn) + offset).spanning(size)
                with self._if_matching(fn, row, stored) as joined:
                    yield joined, stored, search

    def _mark(self, fn: TaskFunction, stored: Ptr) -> None:
        # Tasks share these cache lines, so write only if it changes anything.
        if self._marks_rows:
            with fn.when(stored.peek() == 0):
                stored.store_atomic(1)

    def _probe_for_pairs(self, fn: TaskFunction, row: Row, emit: Consumer) -> None:
        with self._each_match(fn, row) as (joined, stored, _):
            self._mark(fn, stored)
            emit(fn, joined)

    def _probe_to_mark(self, fn: TaskFunction, row: Row) -> None:
        with self._each_match(fn, row) as (_, stored, search):
            if self.node.residual == TRUE:
                search.leave_if(stored.peek() != 0)  # Whoever marked it marks its equals too.
            self._mark(fn, stored)

    def _probe_for_any(
        self, fn: TaskFunction, row: Row, emit: Consumer, block: Block | None
    ) -> None:
        found = fn.variable(block.had_match if block else fn.bool(False))
        with self._each_match(fn, row) as (_, _, search):
            found.value = fn.bool(True)
            if block:
                block.note_match()
            search.leave()
        with fn.when(block.is_last) if block else nullcontext():
            emit_once(fn, row, found.value, self.node.probe_output, self.node.mark, emit)

    def _probe_or_pad(
        self, fn: TaskFunction, row: Row, emit: Consumer, block: Block | None
    ) -> None:
        """Matches and the padded row share one copy of the code above, so it cannot multiply."""
        size = self._layout.size
        offset, end = fn.counter(), fn.counter()
        with fn.block() as lookup:
            offset.value, end.value = self._bucket(fn, row, lookup)
        has_emitted = fn.variable(block.had_match | ~block.is_last if block else fn.bool(False))
        with fn.loop() as outputs:
            match = fn.variable(fn.null())
            with fn.loop() as search:
                search.leave_if(offset.value == end.value)
                fn.poll_and_publish()
                stored = (self._rows_of(fn) + offset.value).spanning(size)
                offset.value += size
                with self._if_matching(fn, row, stored):
                    self._mark(fn, stored)
                    if block:
                        block.note_match()
                    match.value = stored
                    search.leave()
            is_padded = match.value.is_null()
            outputs.leave_if(is_padded & has_emitted.value)
            has_emitted.value = fn.bool(True)
            partner = self._load(is_padded.select(fn.data(bytes(size)), match.value).spanning(size))
            emit(fn, row | {column: value.null_if(is_padded) for column, value in partner.items()})

    def _try(self, fn: TaskFunction, row: Row, emit: Consumer, block: Block | None = None) -> None:
        match self.node.probe_output:
            case JoinOutput.NOTHING:
                self._probe_to_mark(fn, row)
            case JoinOutput.MATCHED:
                self._probe_for_pairs(fn, row, emit)
            case JoinOutput.OUTER:
                self._probe_or_pad(fn, row, emit, block)
            case _:
                self._probe_for_any(fn, row, emit, block)

    def _emit_build_rows(
        self, fn: TaskFunction, cursor: Ptr, row_bytes: Int, emit: Consumer
    ) -> None:
        """A step for the tasks that share `cursor`, once all of them have tried their rows."""
        node, size = self.node, self._layout.size
        start = cursor.fetch_add(_LEFTOVERS_PER_STEP * size)
        fn.ret_if(start >= row_bytes)
        padding = {column: null_of(fn, shape) for column, shape in self._probe.shapes.items()}
        with fn.range(start, (start + _LEFTOVERS_PER_STEP * size).min(row_bytes), size) as offset:
            fn.poll()
            stored = (self._rows_of(fn) + offset).spanning(size)
            row = padding | self._load(stored)
            emit_once(fn, row, stored.load() != 0, node.build_output, node.mark, emit)
        fn.ret(MORE)
