"""The test by which the page supplier searches an index for the rows of a seek."""

from __future__ import annotations

from collections.abc import Sequence

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.expressions import evaluate, shapes_of
from headrace.codegen.rows import Layout, Row, Shapes
from headrace.codegen.values import comparing
from headrace.codegen.values.value import Data, Shape, SqlValue
from headrace.jit import Int, Ptr
from headrace.plan import physical
from headrace.plan.expressions import Column, Comparison
from headrace.runtime import vectors
from headrace.runtime.scan_records import Scan
from headrace.storage.chunk import ChunkRecord
from headrace.storage.views import VIEW_BYTES, View
from headrace.storage.words import word_to_float


def _read(fn: TaskFunction, chunk: ChunkRecord, row: Int, shape: Shape) -> SqlValue:
    data: Data
    if shape.type.is_string or shape.bits > 64:
        out = fn.buffer(VIEW_BYTES)
        (vectors.read_string if shape.type.is_string else vectors.read_wide)(fn, chunk, row, out)
        data = View.load(out) if shape.type.is_string else out.load(128)
    else:
        word = vectors.read_word(fn, chunk, row)
        data = word_to_float(word) if shape.type.is_float else word
    if not shape.nullable:
        return SqlValue(shape, data)
    null = fn.variable(fn.bool(False))
    with fn.when(~chunk.nulls.is_null()):
        null.value = chunk.null_flags[row] != 0
    return SqlValue(shape, data, null.value)


class Seeker:
    """Holds the values that a task is seeking. `outer` are the columns that they may use."""

    def __init__(self, node: physical.Scan, branch: BranchBuilder, outer: Shapes) -> None:
        assert node.seek is not None
        self._seek, self._keys, self._branch = node.seek, node.sought_keys, branch
        self._layout = Layout(shapes_of(node.seek.values, outer))
        self._values = branch.memory(self._layout.size)

    def aim(self, fn: TaskFunction, outer: Row) -> None:
        for index, expr in enumerate(self._seek.values):
            self._layout.store(self._values.at(fn), index, evaluate(fn, expr, outer))

    def generate_test(self, columns: Sequence[Column], shapes: Shapes, is_paged: bool) -> int:
        """The slot of a function that places a row of the scan's segment: -1, 0 or 1."""
        seek, keys = self._seek, self._keys
        fn = TaskFunction(self._branch, [Ptr, Int])
        scan, row = Scan(fn.arguments[1]), fn.arguments[2]

        def key_value(column: Column) -> SqlValue:
            number = fn.int(columns.index(column))
            chunk = (
                scan.columns[number].chunk if is_paged else scan.listed_chunk(number, scan.segment)
            )
            return _read(fn, chunk, row, shapes[column])

        sought = self._layout.load_all(self._values.at(fn))
        for value in sought:
            fn.ret_if(value.is_null(), 1)
        for key in keys[: len(seek.prefix)]:
            sign = comparing.order(key_value(key.column), sought.pop(0))
            fn.ret_if(sign != 0, -sign if key.descending else sign)
        if seek.has_range:
            value, lesser = key_value(keys[-1].column), 1 if keys[-1].descending else -1
            fn.ret_if(value.is_null(), lesser)
            if seek.low:
                op = Comparison.LT if seek.low.inclusive else Comparison.LE
                fn.ret_if(comparing.test(op, value, sought[0]), lesser)
            if seek.high:
                op = Comparison.GT if seek.high.inclusive else Comparison.GE
                fn.ret_if(comparing.test(op, value, sought[-1]), -lesser)
        return fn.slot
