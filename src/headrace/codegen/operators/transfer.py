"""The two halves of an exchange between nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from headrace.codegen.builder import BranchBuilder, TaskFunction
from headrace.codegen.operators.base import Consumer, Translation, Translator, translates
from headrace.codegen.operators.exchange import range_of
from headrace.codegen.operators.scan import TableScan
from headrace.codegen.packing import Packer
from headrace.codegen.rows import Row
from headrace.codegen.values.comparing import hash_values
from headrace.jit import Int
from headrace.plan import distributed, physical
from headrace.plan.physical import Routing, Streams
from headrace.runtime.scan_records import Scan
from headrace.runtime.supplier import rewind
from headrace.storage.words import hash_words

# Within a node every bit of the hash has a use, so lanes are chosen by another one.
_LANE_SALT = 0x2545F4914F6CDD1D


@translates(distributed.Send)
class Send(Translator[distributed.Send]):
    def __init__(
        self, node: distributed.Send, branch: BranchBuilder, translation: Translation
    ) -> None:
        super().__init__(node, branch, translation)
        self._source = self._input(node.input)
        self._turn = branch.memory()
        self._describe({}, 0)

    def _lane(self, fn: TaskFunction, row: Row) -> Int | int:
        transfer, lanes = self.node.transfer, self.node.lanes
        match transfer.routing:
            case Routing.HASH:
                digest = hash_words(hash_values([row[key] for key in transfer.keys]) ^ _LANE_SALT)
                return ((digest >> 32) * lanes) >> 32
            case Routing.RANGE:
                return range_of(fn, transfer, row, lanes)
            case Routing.ROUND_ROBIN:
                turn = fn.cached(self._turn)
                turn.value = (turn.value + 1 < lanes).select(turn.value + 1, 0)
                return turn.value
        return 0

    def _produce(self, emit: Consumer) -> None:
        columns = self.node.transfer.columns
        storage = self._storage(self._source.shapes_of(columns))
        packer = Packer(self.branch, storage, self.node.lanes)
        packer.open()
        self._source.produce(
            lambda fn, row: packer.add(fn, [row[each] for each in columns], self._lane(fn, row))
        )
        packer.close()


@dataclass(frozen=True, eq=False, kw_only=True)
class _Runs(physical.Scan):
    """Its branch has a task for each partition of the table, which reads that one."""


@translates(_Runs)
class _RunScan(TableScan):
    def __init__(self, node: _Runs, branch: BranchBuilder, translation: Translation) -> None:
        super().__init__(node, branch, translation)
        branch.tasks = len(translation.tables[node.table].partition_starts) - 1

    def _begin(self, fn: TaskFunction) -> Scan:
        return self._scan(fn, lambda scan: rewind(fn, scan, fn.task.index + 1))


@translates(distributed.Receive)
def _receive(
    node: distributed.Receive, branch: BranchBuilder, translation: Translation
) -> Translator[Any]:
    if not node.order:
        return TableScan(node, branch, translation)
    runs = _Runs(table=node.table, bindings=node.bindings, columns=node.columns)
    merge = physical.Exchange(
        input=runs, streams=Streams.GATHER, order=node.order, columns=node.columns
    )
    translator = translation.translate(merge, branch)
    translation.counters[node] = translation.counters[merge]
    return translator
