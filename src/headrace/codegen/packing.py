"""Rows that leave their stage: gathered in pages, which Python makes packets of."""

from __future__ import annotations

from collections.abc import Iterable

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.storing import Storage
from headrace.codegen.values.value import SqlValue
from headrace.jit import Function, Int, Number, Struct, StructArray, routine
from headrace.runtime.callbacks import call_python
from headrace.runtime.columns import to_packet
from headrace.runtime.pages import Rows, add_page, close_page, release_pages
from headrace.runtime.program import Context
from headrace.runtime.records import Task

_MOST_PAGES = 32  # Of one packet,
_TASK_PAGES = 64  # and, unless that leaves a lane too few, of all that a task is filling.
_FEWEST_PAGES = 4


class _Lane(Struct):
    number = Number()
    page_count = Number()
    rows = Rows.embedded()


@routine
def _flush(fn: Function, task: Task, lane: _Lane, service: Int) -> Int:
    """Gives 0 if the task must stop."""
    with fn.when(lane.page_count > 0):
        close_page(fn, lane.rows)
        call_python(fn, task, service, lane.ptr)
        release_pages(fn, task.query, lane.rows.first)
        lane.rows.forget_pages()
        lane.page_count = 0
    return fn.int(1)


@routine
def _make_room(fn: Function, task: Task, lane: _Lane, size: Int, most: Int, service: Int) -> Int:
    with fn.when(lane.page_count >= most):
        fn.ret_if(_flush(fn, task, lane, service) == 0)
    lane.page_count += 1
    return add_page(fn, task, lane.rows, size)


class Packer:
    """The packets go under `name` or, without one, under the number of their lane."""

    def __init__(
        self, branch: BranchBuilder, storage: Storage, lanes: int = 1, name: str = ""
    ) -> None:
        self._branch, self._storage, self._count = branch, storage, lanes
        self._memory = branch.memory(lanes * _Lane.SIZE)
        layout = storage.layout

        def pack(context: Context, task: int, address: int) -> None:
            lane = _Lane.host(address)
            packet = to_packet(lane.rows.first, layout.size, layout.columns)
            context.sent.setdefault(name or lane.number, []).append(packet)

        self._service = branch.program.service(pack)

    def _lanes(self, fn: TaskFunction) -> StructArray[_Lane]:
        return StructArray(_Lane, self._memory.at(fn), self._count)

    def open(self) -> None:
        with self._branch.chore() as fn, fn.range(0, self._count) as number:
            self._lanes(fn)[number].number = number

    def add(self, fn: TaskFunction, values: Iterable[SqlValue], number: Int | int = 0) -> None:
        lane, size = self._lanes(fn)[number], self._storage.size
        most = min(max(_TASK_PAGES // self._count, _FEWEST_PAGES), _MOST_PAGES)
        self._storage.append(
            fn, lane.rows, values, lambda: _make_room(fn, fn.task, lane, size, most, self._service)
        )

    def close(self) -> None:
        with self._branch.chore() as fn, fn.range(0, self._count) as number:
            fn.ret_if(_flush(fn, fn.task, self._lanes(fn)[number], self._service) == 0)
