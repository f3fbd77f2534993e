"""The order of stored rows: a description of their keys, and a word that often spares it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from headrace.codegen.builder import TaskFunction
from headrace.codegen.rows import Layout, Row, Shapes
from headrace.codegen.values.comparing import row_order
from headrace.codegen.values.value import Shape, SqlValue
from headrace.jit import Function, Int
from headrace.plan.common import SortKey
from headrace.plan.expressions import Column
from headrace.runtime import collating
from headrace.runtime.columns import StoredColumn
from headrace.runtime.row_order import Part, RowOrder
from headrace.storage.words import WORD_MAX, WORD_MIN, float_to_word
from headrace.types.sqltype import Value


def row_order_of(
    fn: Function, layout: Layout, columns: Sequence[Column], keys: Sequence[SortKey]
) -> RowOrder:
    parts = []
    for key in keys:
        column, flip = layout.columns[columns.index(key.column)], -key.descending
        flag = -1 if column.flag_offset is None else column.flag_offset
        if flag >= 0:
            parts.append((Part.FLAG, flag, -1, flip))
        parts += [(part, offset, flag, flip) for part, offset in _parts(column)]
    return RowOrder.constant(fn, parts)


def _parts(column: StoredColumn) -> list[tuple[Part, int]]:
    if column.type.is_string:
        return [(Part.TEXT if column.type.is_text else Part.BINARY, column.offset)]
    if column.type.is_float or column.width == 4:
        return [(Part.FLOAT if column.type.is_float else Part.INT32, column.offset)]
    highest, *others = reversed(range(column.offset, column.offset + column.width, 8))
    return [(Part.INT64, highest), *((Part.LOW_WORD, offset) for offset in others)]


def _key_bits(shape: Shape) -> int:
    """More than a word if no word can hold the whole order."""
    if shape.type.is_string or shape.bits > 64:
        return 65
    return 64 if shape.type.is_float else max((shape.high - shape.low).bit_length(), 1)


def keys_past_prefix(shapes: Shapes, keys: Sequence[SortKey]) -> Sequence[SortKey]:
    ends = accumulate(_key_bits(shapes[key.column]) + shapes[key.column].nullable for key in keys)
    return [key for key, end in zip(keys, ends, strict=True) if end > 64]


def _left_aligned(value: SqlValue) -> Int:
    """The value in the top bits of a word that orders as unsigned."""
    if value.type.is_string:
        prefix = collating.text_sort_prefix if value.type.is_text else collating.binary_sort_prefix
        return prefix(value.fn, *value.view)
    if value.type.is_float:
        return float_to_word(value.real) ^ WORD_MIN
    if value.shape.bits > 64:
        return value.number.max(WORD_MIN).min(WORD_MAX).signed() ^ WORD_MIN
    return (value.number.unsigned() - value.shape.low) << (64 - _key_bits(value.shape))


def sort_prefix(fn: Function, row: Row, keys: Sequence[SortKey]) -> Int:
    """As many of the keys' leading bits as fit a word."""
    prefix, used = fn.int(0), 0
    for key in keys:
        if used >= 64:
            break
        value = row[key.column]
        word, bits = _left_aligned(value), _key_bits(value.shape)
        if value.null is not None:
            word, bits = (~value.null).select((word >> 1) | WORD_MIN, 0), bits + 1
        if key.descending:
            word ^= -1 << max(64 - bits, 0)
        prefix |= word >> used
        used += bits
    return prefix


def rank_among(
    fn: TaskFunction,
    values: Sequence[SqlValue],
    rows: Sequence[Sequence[Value]],
    descending: Sequence[bool],
    counts_ties: bool,
) -> Int:
    """How many of some constant rows, which are in order, come before `values`."""
    layout = Layout([Shape.of(value.type, nullable=True) for value in values])
    pins: list[bytes] = []
    fn.program.constants.append(pins)
    data = fn.data(b"".join(layout.pack(row, pins) for row in rows))
    low, high = fn.counter(), fn.counter(len(rows))
    with fn.loop() as search:
        search.leave_if(low.value == high.value)
        middle = (low.value + high.value) >> 1
        sign = row_order(fn, layout.load_all(data + middle * layout.size), values, descending)
        is_before = sign < int(counts_ties)
        low.value = is_before.select(middle + 1, low.value)
        high.value = is_before.select(high.value, middle)
    return low.value
