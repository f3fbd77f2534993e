"""What all operator translators share.

A translator is made in two passes. Its constructor translates its inputs, works out the shapes
of its columns, and declares its state. `produce` then emits its steps, in the order they run,
and calls `consume` wherever it has a row: so a pipeline's operators fuse into one loop.
A merge join pulls one of its inputs instead, through the `Cursor` that `open` gives.

When its rows have ended, an operator leaves its state as it found it, so that it can run again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from headrace import interruption
from headrace.codegen.builder import BranchBuilder, Memory, ProgramBuilder, State, TaskFunction
from headrace.codegen.rows import Layout, Row, Shapes
from headrace.codegen.storing import Storage
from headrace.codegen.values.value import Shape
from headrace.jit import Int, Label, Ptr
from headrace.plan.common import TableRef
from headrace.plan.expressions import Column
from headrace.plan.physical import Exchange, Operator, Streams
from headrace.runtime.bitmap import Bitmap
from headrace.runtime.pages import Rows, close_page, release_pages
from headrace.runtime.program import Assumption, OperatorCounters
from headrace.runtime.spill import Reader, SpillCount, read_row
from headrace.storage.table import Table

Consumer: TypeAlias = Callable[[TaskFunction, Row], None]
N = TypeVar("N", bound=Operator)
T = TypeVar("T", bound="Callable[..., Translator[Any]]")

MOST_ROWS = 2**63 - 1

_TRANSLATORS: dict[type[Operator], Callable[..., Translator[Any]]] = {}


class Cursor(NamedTuple):
    """Rows on demand. `pull` leaves by the label after the last, however often it is asked."""

    pull: Callable[[TaskFunction, Label], Row]
    close: Callable[[TaskFunction], None] = lambda fn: None


def translates(kind: type[Operator]) -> Callable[[T], T]:
    def register(make: T) -> T:
        _TRANSLATORS[kind] = make
        return make

    return register


class Translation:
    """What the translators of one plan share."""

    def __init__(
        self, program: ProgramBuilder, tables: Mapping[TableRef, Table], trusted_bytes: int
    ) -> None:
        self.program = program
        self.tables = tables
        self.trusted_bytes = trusted_bytes  # A join's table of up to this size need not spill.
        self.expected_bytes = 0  # Of all such tables.
        self.counters: dict[Operator, OperatorCounters] = {}
        self.assumptions: list[Assumption] = []
        self.bitmaps: dict[str, State[Bitmap]] = {}
        self.last_rounds: list[State[Rows]] = []  # Of the recursions being translated.
        self.partition_numbers: dict[Column, Memory] = {}  # The present one of each loop.

    def translate(self, node: Operator, branch: BranchBuilder) -> Translator[Any]:
        return _TRANSLATORS[type(node)](node, branch, self)

    def translate_producer(self, exchange: Exchange, consumer: BranchBuilder) -> Translator[Any]:
        """An exchange's input, in a branch of its own."""
        with consumer.producer(exchange.streams is not Streams.DISTRIBUTE) as branch:
            return self.translate(exchange.input, branch)

    def counter(self, node: Operator, branch: BranchBuilder) -> Memory:
        rows = branch.memory()
        self.counters[node] = OperatorCounters(branch.number, rows.offset)
        return rows

    @contextmanager
    def timing(self, *nodes: Operator) -> Iterator[None]:
        """Charge these operators with the steps that their branches gain within the block."""
        counters = [self.counters[node] for node in nodes]
        steps = [self.program.branches[each.branch].pipelines for each in counters]
        starts = list(map(len, steps))
        yield
        for each, start, made in zip(counters, starts, steps, strict=True):
            each.steps = range(start, len(made))

    def spills(self, node: Operator) -> State[SpillCount]:
        count = self.program.once((SpillCount, node), lambda: self.program.state(SpillCount))
        self.counters[node].spills_offset = count.memory.offset
        return count

    def bitmap(self, name: str) -> State[Bitmap]:
        if name not in self.bitmaps:
            self.bitmaps[name] = self.program.state(Bitmap)
        return self.bitmaps[name]


def count(fn: TaskFunction, counter: Memory, rows: Int | int = 1) -> None:
    fn.cached(counter).value += rows


def pulled(address: Ptr, on_end: Label, layout: Layout, columns: Iterable[Column]) -> Row:
    """The row at an address, which is null after the last."""
    on_end.leave_if(address.is_null())
    return layout.load_row(address.spanning(layout.size), columns)


class Translator(ABC, Generic[N]):
    """`max_rows` is certain, unlike an estimate: sums are sized by it."""

    shapes: Shapes
    max_rows: int
    _absorbed: tuple[Operator, ...] = ()  # The operators whose code this translator makes too.

    def __init__(self, node: N, branch: BranchBuilder, translation: Translation) -> None:
        self.node = node
        self.branch = branch
        self.program = branch.program
        self.translation = translation
        self._rows = translation.counter(node, branch)

    def _input(self, node: Operator) -> Translator[Any]:
        return self.translation.translate(node, self.branch)

    def _storage(self, shapes: Iterable[Shape], header: int = 0) -> Storage:
        return Storage(Layout(list(shapes), header), self.translation.spills(self.node))

    def _describe(self, available: Shapes, max_rows: int) -> None:
        self.shapes = {column: available[column] for column in self.node.columns}
        self.max_rows = min(max_rows, MOST_ROWS)

    def shapes_of(self, columns: Iterable[Column]) -> list[Shape]:
        return [self.shapes[column] for column in columns]

    def _output(self, row: Row) -> Row:
        return {column: row[column].shaped(shape) for column, shape in self.shapes.items()}

    def _counted(self, fn: TaskFunction, row: Row) -> Row:
        interruption.check()
        count(fn, self._rows)
        return self._output(row)

    def produce(self, consume: Consumer) -> None:
        with self.translation.timing(self.node, *self._absorbed):
            self._produce(lambda fn, row: consume(fn, self._counted(fn, row)))

    def open(self) -> Cursor:
        """Emit the steps that must come before the first row is pulled."""
        with self.translation.timing(self.node, *self._absorbed):
            pull, close = self._open()
        return Cursor(lambda fn, on_end: self._counted(fn, pull(fn, on_end)), close)

    def _open(self) -> Cursor:
        """An operator that cannot be pulled stores all its rows first."""
        storage = self._storage(self.shapes.values())
        rows, reader = self.branch.state(Rows), self.branch.state(Reader)

        def store(fn: TaskFunction, row: Row) -> None:
            storage.append(fn, rows.at(fn), self._output(row).values())

        self._produce(store)
        with self.branch.chore() as fn:
            close_page(fn, rows.at(fn))
            reader.at(fn).start_at(rows.at(fn).first)

        def close(fn: TaskFunction) -> None:
            release_pages(fn, fn.query, rows.at(fn).first)
            rows.clear(fn)

        return Cursor(self._puller(storage, reader), close)

    def _puller(
        self, storage: Storage, reader: State[Reader]
    ) -> Callable[[TaskFunction, Label], Row]:
        def pull(fn: TaskFunction, on_end: Label) -> Row:
            address = read_row(fn, fn.task, reader.at(fn), storage.format(fn))
            return pulled(address, on_end, storage.layout, self.shapes)

        return pull

    @abstractmethod
    def _produce(self, emit: Consumer) -> None:
        """`emit` may be called more than once, and must not make steps."""
