"""The operators that keep no rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from headrace.codegen.builder import BranchBuilder, Memory, TaskFunction
from headrace.codegen.expressions import evaluate, shapes_of, where
from headrace.codegen.operators.base import Consumer, Translation, Translator, translates
from headrace.codegen.packing import Packer
from headrace.codegen.rows import Layout, Row, kept
from headrace.codegen.values import comparing
from headrace.codegen.values.value import Shape, SqlValue, any_null
from headrace.jit import Int
from headrace.plan import physical
from headrace.plan.expressions import Constant, Expr
from headrace.runtime.bitmap import await_bitmap, finish_bitmap
from headrace.runtime.memory import allocate_or_return
from headrace.runtime.pages import Rows
from headrace.runtime.scheduler import stop_branch
from headrace.types.sqltype import BIGINT


@translates(physical.Filter)
class Filter(Translator[physical.Filter]):
    def __init__(
        self, node: physical.Filter, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        self._describe(self._source.shapes, self._source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        def consume(fn: TaskFunction, row: Row) -> None:
            with where(fn, self.node.predicate, row):
                emit(fn, row)

        self._source.produce(consume)


@translates(physical.Compute)
class Compute(Translator[physical.Compute]):
    def __init__(
        self, node: physical.Compute, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        shapes = shapes_of([expr for _, expr in node.definitions], self._source.shapes)
        defined = {
            column: shape.as_type(column.type)
            for (column, _), shape in zip(node.definitions, shapes, strict=True)
        }
        self._describe(self._source.shapes | defined, self._source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        def consume(fn: TaskFunction, row: Row) -> None:
            emit(fn, row | {c: evaluate(fn, expr, row) for c, expr in self.node.definitions})

        self._source.produce(consume)


@translates(physical.ConstantScan)
class ConstantScan(Translator[physical.ConstantScan]):
    """Constants are data, not code, so a long VALUES list compiles as fast as a short one."""

    def __init__(
        self, node: physical.ConstantScan, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        shapes = {}
        for index, column in enumerate(node.columns):
            cells = [row[index] for row in node.values]
            known = [Shape.of_constant(c.value, c.type) for c in cells if isinstance(c, Constant)]
            computed = shapes_of([cell for cell in cells if not isinstance(cell, Constant)], {})
            shapes[column] = Shape.union(column.type, known + computed).lasting()
        self._describe(shapes, len(node.values))

    def _produce(self, emit: Consumer) -> None:
        node, layout = self.node, Layout(list(self.shapes.values()))
        pins: list[bytes] = []
        self.program.constants.append(pins)
        literals = [
            [c.value if isinstance(c, Constant) else None for c in row] for row in node.values
        ]
        content = b"".join(layout.pack(row, pins) for row in literals)
        with self.branch.pipeline() as fn:
            rows = fn.data(content)
            computed = [
                (number, index, cell)
                for number, row in enumerate(node.values)
                for index, cell in enumerate(row)
                if not isinstance(cell, Constant)
            ]
            if computed:
                template, rows = rows, allocate_or_return(fn, fn.task, len(content))
                rows.copy_from(template, len(content))
            for number, index, cell in computed:
                value = kept(fn, evaluate(fn, cell, {}), fn.task.strings)
                layout.store(rows + number * layout.size, index, value)
            with fn.range(0, len(content), layout.size) as offset:
                fn.poll()
                emit(fn, layout.load_row(rows + offset, node.columns))


@translates(physical.Concatenation)
class Concatenation(Translator[physical.Concatenation]):
    def __init__(
        self, node: physical.Concatenation, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._sources = [self._input(each) for each in node.branches]
        feeds = list(zip(self._sources, node.sources, strict=True))
        shapes = {
            column: Shape.union(
                column.type, [source.shapes[given[index]] for source, given in feeds]
            )
            for index, column in enumerate(node.columns)
        }
        self._describe(shapes, sum(source.max_rows for source in self._sources))

    def _produce(self, emit: Consumer) -> None:
        def consume(number: int, fn: TaskFunction, row: Row) -> None:
            values = [row[column] for column in self.node.sources[number]]
            emit(fn, dict(zip(self.node.columns, values, strict=True)))

        for number, source in enumerate(self._sources):
            source.produce(partial(consume, number))


def store_count(branch: BranchBuilder, expr: Expr) -> Memory:
    """A row count that each task works out before it reads any rows."""
    word = branch.memory()
    with branch.chore() as fn:
        word.at(fn).store(evaluate(fn, expr, {}).number.signed())
    return word


@translates(physical.Top)
class Top(Translator[physical.Top]):
    def __init__(self, node: physical.Top, branch: BranchBuilder, translation: Translation) -> None:
        super().__init__(node, branch, translation)
        first = len(self.program.branches)
        self._source = self._input(node.input)
        self._feeders = range(first, len(self.program.branches))
        self._describe(self._source.shapes, self._source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        node, satisfied = self.node, self.branch.mark()
        wanted = node.count and store_count(self.branch, node.count)
        skipped = node.offset and store_count(self.branch, node.offset)
        if wanted:
            with self.branch.chore() as fn:
                fn.ret_if(wanted.at(fn).load() == 0, satisfied)

        def consume(fn: TaskFunction, row: Row) -> None:
            with fn.block() as block:
                if skipped:
                    with fn.when(fn.cached(skipped).value > 0):
                        fn.cached(skipped).value -= 1
                        block.leave()
                emit(fn, row)
                if wanted:
                    fn.cached(wanted).value -= 1
                    fn.ret_if(fn.cached(wanted).value == 0, satisfied)

        self._source.produce(consume)
        self.branch.place(satisfied)
        if self._feeders:
            with self.branch.chore() as fn:
                with fn.range(self._feeders.start, self._feeders.stop) as feeder:
                    stop_branch(fn, fn.query, feeder)


def bitmap_key(values: list[SqlValue]) -> Int:
    """The word that stands for a key in a bitmap."""
    return comparing.word_of(values[0]) if len(values) == 1 else comparing.hash_values(values)


@translates(physical.Bitmap)
class Bitmap(Translator[physical.Bitmap]):
    def __init__(
        self, node: physical.Bitmap, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        self._describe(self._source.shapes, self._source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        storage = self._storage([Shape.of(BIGINT)])
        if self.node.is_sent:
            packer = Packer(self.branch, storage, name=self.node.name)
            self._record_keys(packer.add, emit)
            packer.close()
            return
        keys = self.branch.state(Rows)
        self._record_keys(lambda fn, key: storage.append(fn, keys.at(fn), key), emit)
        with self.branch.chore() as fn:
            bitmap = self.translation.bitmap(self.node.name).at(fn)
            finish_bitmap(fn, fn.task, bitmap, keys.at(fn), storage.format(fn))
            if isinstance(self.node.input, physical.Exchange):
                await_bitmap(fn, fn.task, bitmap)

    def _record_keys(
        self, record: Callable[[TaskFunction, list[SqlValue]], object], emit: Consumer
    ) -> None:
        def consume(fn: TaskFunction, row: Row) -> None:
            values = [row[key] for key in self.node.keys]
            with fn.block() as block:
                if (null := any_null(*(value.null for value in values))) is not None:
                    block.leave_if(null)
                record(fn, [SqlValue(Shape.of(BIGINT), bitmap_key(values))])
            emit(fn, row)

        self._source.produce(consume)
