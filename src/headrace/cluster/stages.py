"""What the driver and the nodes both do with a stage: give it its inputs, and compile it."""

from __future__ import annotations

import io
import pickle
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from headrace.cluster.messages import CLUSTER_FAILED, Cargo, Parcel, Report
from headrace.codegen import CodeOptions, compile_plan
from headrace.errors import OperationalError
from headrace.nesting import deep_recursion
from headrace.plan.common import TableRef
from headrace.plan.distributed import DistributedPlan, Stage
from headrace.plan.expressions import Parameter
from headrace.plan.profile import Traffic
from headrace.runtime import Program
from headrace.runtime.bitmap import ReceivedBitmap
from headrace.storage import Table
from headrace.storage.packets import Packet, ReceivedTable

_KEPT_PROGRAMS = 8


class MixedAttemptsError(OperationalError):
    """Some parcels of a portion are of one attempt and some of another, and may not add up."""

    def __init__(self, *_: object) -> None:
        super().__init__("A worker was lost while it stored its results.", CLUSTER_FAILED)


def packets_of(parcels: Sequence[Parcel], stamps: Sequence[str]) -> list[Sequence[Packet]]:
    if [parcel.stamp for parcel in parcels] != list(stamps):
        raise MixedAttemptsError
    return [parcel.packets for parcel in parcels]


def received_tables(
    stage: Stage, runs: Sequence[Sequence[Sequence[Packet]]]
) -> dict[TableRef, Table]:
    """`runs` has, for each receive, the packets of each producer."""
    return {
        receive.table: ReceivedTable(receive.table.fields, its if receive.order else [joined(its)])
        for receive, its in zip(stage.receives, runs, strict=False)
    }


def joined(runs: Sequence[Sequence[Packet]]) -> list[Packet]:
    return [packet for run in runs for packet in run]


class CompiledStage:
    """Its inputs differ from one portion to the next, so it may need several programs."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._programs: deque[tuple[list[int], Program]] = deque(maxlen=_KEPT_PROGRAMS)

    def program(
        self, tables: Mapping[TableRef, Table], options: CodeOptions, trusted_bytes: int
    ) -> Program:
        runs = [len(tables[receive.table].partition_starts) for receive in self.stage.receives]
        for its_runs, program in self._programs.copy():
            is_safe = trusted_bytes or not program.expected_bytes
            if its_runs == runs and is_safe and program.holds_for(tables):
                return program
        with deep_recursion:
            program = compile_plan(self.stage.plan, tables, options, trusted_bytes)
        self._programs.appendleft((runs, program))
        return program


class _StagePickler(pickle.Pickler):
    """It notes the parameters that it meets, which are all that need to be sent."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.parameters: set[str] = set()

    def reducer_override(self, part: object) -> Any:
        if isinstance(part, Parameter):
            self.parameters.add(part.name)
        return NotImplemented


class ShippedPlan:
    """A distributed plan, as the plan cache keeps it."""

    def __init__(self, plan: DistributedPlan, options: CodeOptions) -> None:
        self.plan, self.options = plan, options
        self.last = CompiledStage(plan.stages[-1])
        self.contents: list[bytes] = []
        self.parameters: set[str] = set()
        for stage in plan.stages[:-1]:
            pickler = _StagePickler(content := io.BytesIO())
            pickler.dump(Stage(stage.plan))
            self.contents.append(content.getvalue())
            self.parameters |= pickler.parameters
        self.cargo: list[Cargo] = []


class PortionRun(NamedTuple):
    """`arrived` is when its report did, in seconds from the start of the query."""

    node: int
    report: Report
    arrived: float


@dataclass(frozen=True)
class RemoteWork:
    """What the nodes did for a query, which `started` by this process's `perf_counter`."""

    plan: DistributedPlan
    nodes: tuple[str, ...]
    dop: int  # Of all the nodes together.
    runs: Sequence[Sequence[PortionRun]]  # By stage.
    traffic: Mapping[int | str, Traffic]  # By the stage that sent it, or the name of a bitmap.
    started: float


class Outcome(NamedTuple):
    """With the inputs of the last stage."""

    work: RemoteWork
    tables: dict[TableRef, Table]
    bitmaps: dict[str, ReceivedBitmap]
