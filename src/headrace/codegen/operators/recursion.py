"""Recursion: the steps of its second input repeat, a round at a time, on the last round's rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from headrace.codegen.builder import BranchBuilder, State, TaskFunction
from headrace.codegen.operators.base import (
    MOST_ROWS,
    Consumer,
    Translation,
    Translator,
    count,
    translates,
)
from headrace.codegen.rows import Row, Shapes
from headrace.codegen.storing import Storage
from headrace.codegen.values.value import Shape
from headrace.errors import DataError
from headrace.plan import physical
from headrace.plan.expressions import Column
from headrace.runtime.pages import Rows, close_page, each_row_of, release_pages
from headrace.runtime.records import MORE
from headrace.runtime.spill import Reader, read_page


def _replay(
    branch: BranchBuilder,
    rows: State[Rows],
    storage: Storage,
    columns: Iterable[Column],
    emit: Consumer,
) -> None:
    """A step that emits stored rows, a page for each call."""
    reader, layout = branch.state(Reader), storage.layout
    with branch.chore() as fn:
        close_page(fn, rows.at(fn))
        reader.at(fn).start_at(rows.at(fn).first)
    with branch.pipeline() as fn:
        page = read_page(fn, fn.task, reader.at(fn), storage.format(fn))
        fn.ret_if(page.is_null())
        with each_row_of(fn, page, layout.size) as row:
            fn.poll()
            emit(fn, layout.load_row(row, columns))
        fn.ret(MORE)


def _round_shapes(outputs: Sequence[Column]) -> Shapes:
    """A round's strings are freed with its rows."""
    return {column: Shape.of(column.type, nullable=True, transient=True) for column in outputs}


@translates(physical.Recursion)
class Recursion(Translator[physical.Recursion]):
    def __init__(
        self, node: physical.Recursion, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._last = branch.state(Rows)
        self._anchor = self._input(node.anchor)
        translation.last_rounds.append(self._last)
        self._step = self._input(node.step)
        translation.last_rounds.pop()
        self._describe(_round_shapes(node.outputs), MOST_ROWS)

    def _produce(self, emit: Consumer) -> None:
        node, branch = self.node, self.branch
        storage = self._storage(_round_shapes(node.outputs).values())
        coming, rounds = branch.state(Rows), branch.memory()
        for operator in node.step.walk():
            if operator.reads_last_round or isinstance(operator, physical.Spool):
                self.translation.counters[operator].executions_offset = rounds.offset

        def store(sources: Sequence[Column], fn: TaskFunction, row: Row) -> None:
            pairs = zip(sources, storage.layout.shapes, strict=True)
            storage.append(fn, coming.at(fn), [row[c].shaped(shape) for c, shape in pairs])

        self._anchor.produce(partial(store, node.sources[0]))
        with branch.loop() as done:
            with branch.pipeline() as fn:
                release_pages(fn, fn.query, self._last.at(fn).first)
                self._last.at(fn).memory.copy_from(coming.at(fn).memory, Rows.SIZE)
                coming.clear(fn)
                fn.ret_if(self._last.at(fn).first.is_null(), done)
                if node.limit:
                    fn.fail_if(
                        fn.cached(rounds).value > node.limit, partial(_exhausted, node.limit)
                    )
                count(fn, rounds)
            _replay(branch, self._last, storage, node.outputs, emit)
            self._step.produce(partial(store, node.sources[1]))


def _exhausted(limit: int) -> DataError:
    return DataError(
        f"The statement terminated. The maximum recursion {limit} has been exhausted before "
        "statement completion.",
        530,
    )


@translates(physical.LastRound)
class LastRound(Translator[physical.LastRound]):
    def __init__(
        self, node: physical.LastRound, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._stored = translation.last_rounds[-1]
        self._describe(_round_shapes(node.outputs), MOST_ROWS)

    def _produce(self, emit: Consumer) -> None:
        storage = self._storage(_round_shapes(self.node.outputs).values())
        _replay(self.branch, self._stored, storage, self.node.outputs, emit)


@translates(physical.Spool)
class Spool(Translator[physical.Spool]):
    def __init__(
        self, node: physical.Spool, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        self._describe(self._source.shapes, self._source.max_rows)

    def _produce(self, emit: Consumer) -> None:
        branch, storage = self.branch, self._storage(self.shapes.values())
        rows, runs, filled = branch.state(Rows), branch.memory(), branch.mark()

        def store(fn: TaskFunction, row: Row) -> None:
            storage.append(fn, rows.at(fn), [row[column] for column in self.shapes])

        with branch.pipeline() as fn:
            count(fn, runs)
            fn.ret_if(fn.cached(runs).value > 1, filled)
        self._source.produce(store)
        branch.place(filled)
        _replay(branch, rows, storage, self.shapes, emit)
