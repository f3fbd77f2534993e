"""Has the nodes run the stages of one query, each once those that it reads have ended."""

from __future__ import annotations

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray

from headrace.cluster.members import Cluster, Node, loaded
from headrace.cluster.messages import Report, Request, cluster_error
from headrace.cluster.stages import (
    MixedAttemptsError,
    Outcome,
    PortionRun,
    RemoteWork,
    ShippedPlan,
    joined,
    packets_of,
    received_tables,
)
from headrace.errors import Error, OperationalError
from headrace.files.file import MISSING, UNREADABLE
from headrace.plan.common import TableRef
from headrace.plan.distributed import MOST_PORTIONS, Stage
from headrace.plan.profile import Traffic
from headrace.runtime import usable_memory
from headrace.runtime.bitmap import ReceivedBitmap
from headrace.storage import Table
from headrace.storage.filed import IO_FAILED
from headrace.types.sqltype import Value

_ATTEMPTS = 3
# What a portion of a scan has for each CPU. More portions share the work out better, but each costs
# a call, and builds the tables of its joins once more.
_MOST_ROWS = 16_000_000
_FEWEST_ROWS = 1_000_000
_ROWS_PER_BUILT_ROW = 20
_MOST_SENT_VALUES = 64_000_000
_DRIVER = -1


@dataclass(frozen=True)
class _Query:
    shipped: ShippedPlan
    tables: Mapping[TableRef, Table]
    variables: Mapping[str, Value]
    check: Callable[[], None]


class _NodeFailedError(Exception):
    """Not always the one that reports it, which may have lost an input with another."""

    def __init__(self, error: OperationalError) -> None:
        self.error = error


def run_stages(
    cluster: Cluster,
    shipped: ShippedPlan,
    tables: Mapping[TableRef, Table],
    variables: Mapping[str, Value],
    check: Callable[[], None],
) -> Outcome:
    """No row has left when this returns, so a query whose node is lost can start again."""
    query = _Query(shipped, tables, variables, check)
    for attempts_left in reversed(range(_ATTEMPTS)):
        nodes = cluster.live_nodes(check)
        try:
            return _Dispatch(cluster, nodes, query).run()
        except MixedAttemptsError:
            if not attempts_left:
                raise
        except _NodeFailedError as failure:
            if not (attempts_left and any(cluster.is_gone(node, check) for node in nodes)):
                raise failure.error from None
    raise AssertionError("the last attempt returns or raises")


class _Source(NamedTuple):
    """One of the parcels that each portion of a stage makes. `name` is for counting its bytes."""

    stage: int
    position: int
    name: int | str


@dataclass
class _Progress:
    """Of one stage. Portion `n` is at home on node `n` modulo their number."""

    count: int
    waiting: list[int]
    runs: dict[int, PortionRun] = field(default_factory=dict)
    parcels: dict[int, Sequence[Any]] = field(default_factory=dict)
    has_started: bool = False

    @property
    def has_ended(self) -> bool:
        return len(self.runs) == self.count


class _Dispatch:
    def __init__(self, cluster: Cluster, nodes: Sequence[Node], query: _Query) -> None:
        self._cluster, self._nodes, self._query = cluster, nodes, query
        self._plan = query.shipped.plan
        self._stages = self._plan.stages
        self._id, self._started = secrets.token_hex(8), time.perf_counter()
        self._parameters = {name: query.variables[name] for name in query.shipped.parameters}
        counts = map(self._portion_count, self._stages[:-1])
        self._progress = [_Progress(count, list(range(count))) for count in counts]
        self._bitmaps = {
            name: _Source(number, stage.lanes + position, name)
            for number, stage in enumerate(self._stages)
            for position, name in enumerate(stage.sent_bitmaps)
        }
        self._calls: dict[Any, tuple[int, int, int]] = {}  # Their stage, portion and node.
        self._readers: defaultdict[_Source, set[int]] = defaultdict(set)  # Their nodes.

    def _portion_count(self, stage: Stage) -> int:
        for receive in stage.receives:
            if receive.has_own_lane:
                return self._stages[receive.stage].lanes
        if not stage.is_spread:
            return 1
        nodes, sent = len(self._nodes), stage.plan.root.inputs[0]
        rows = sum(self._query.tables[s.table].row_count for s in stage.scans if s.is_dealt)
        cpu_rows = rows / nodes / self._plan.shape.dop
        has_spare = cpu_rows >= 2 * (
            _FEWEST_ROWS + _ROWS_PER_BUILT_ROW * sum(each.rows for each in stage.receives)
        )
        values = sent.rows * len(sent.columns) / nodes
        rounds = max(1 + has_spare, cpu_rows / _MOST_ROWS, values / _MOST_SENT_VALUES)
        return nodes * min(math.ceil(rounds), MOST_PORTIONS // nodes)

    def _sources(self, stage: Stage, portion: int) -> list[_Source]:
        lanes = [_Source(r.stage, portion * r.has_own_lane, r.stage) for r in stage.receives]
        return lanes + [self._bitmaps[name] for name in stage.received_bitmaps]

    def run(self) -> Outcome:
        shipped = self._query.shipped
        shipped.cargo = shipped.cargo or list(map(loaded, shipped.contents))
        try:
            self._start_ready_stages()
            while self._calls:
                self._finish(self._cluster.link.first_ready(list(self._calls), self._query.check))
            return self._collect()
        except BaseException:
            for call in self._calls if self._cluster.link.is_open else ():
                ray.cancel(call)
            raise

    def _start_ready_stages(self) -> None:
        needed = {source.stage for source in self._sources(self._stages[-1], 0)}
        for number, progress in enumerate(self._progress):
            producers = {source.stage for source in self._sources(self._stages[number], 0)}
            if not progress.has_started and all(self._progress[p].has_ended for p in producers):
                progress.has_started = True
                for node in range(min(len(self._nodes), progress.count)):
                    self._start_portion(number, node)
            if not progress.has_ended:
                needed |= producers
        for number, progress in enumerate(self._progress):
            if progress.has_ended and number not in needed:
                progress.parcels.clear()

    def _start_portion(self, number: int, node: int) -> None:
        """One of the node's own, whose data it may have cached; or else the last of another's."""
        stage, progress = self._stages[number], self._progress[number]
        own = (portion for portion in progress.waiting if portion % len(self._nodes) == node)
        portion = next(own, progress.waiting[-1])
        progress.waiting.remove(portion)
        stamps, inputs = self._inputs(stage, portion, node)
        request = Request(
            self._id,
            self._query.shipped.cargo[number],
            [self._cluster.cargo_of(self._query.tables[name]) for name in stage.tables],
            self._parameters,
            self._query.shipped.options,
            self._plan.shape.dop,
            portion,
            progress.count,
            stamps,
        )
        results = 1 + stage.lanes + len(stage.sent_bitmaps)
        run = self._nodes[node].agent.run.options(num_returns=results)
        report, *progress.parcels[portion] = run.remote(request, *inputs)
        self._calls[report] = number, portion, node

    def _inputs(self, stage: Stage, portion: int, node: int) -> tuple[list[list[str]], list[Any]]:
        stamps, parcels = [], []
        for source in self._sources(stage, portion):
            self._readers[source].add(node)
            producer = self._progress[source.stage]
            stamps.append([producer.runs[each].report.stamp for each in range(producer.count)])
            parcels += [producer.parcels[each][source.position] for each in range(producer.count)]
        return stamps, parcels

    def _finish(self, call: Any) -> None:
        number, portion, node = self._calls.pop(call)
        try:
            report: Report = ray.get(call)
        except ray.exceptions.RayError as error:
            raise _NodeFailedError(self._nodes[node].failure(error)) from None
        if report.error:
            raise _placed(report.error, self._nodes[node])
        progress = self._progress[number]
        progress.runs[portion] = PortionRun(node + 1, report, time.perf_counter() - self._started)
        if progress.waiting:
            self._start_portion(number, node)
        elif progress.has_ended:
            self._start_ready_stages()

    def _collect(self) -> Outcome:
        last = self._stages[-1]
        stamps, references = self._inputs(last, 0, _DRIVER)
        waiting = list(references)
        while waiting:
            waiting.remove(self._cluster.link.first_ready(waiting, self._query.check))
        try:
            parcels = iter(ray.get(references))
        except ray.exceptions.RayError as error:
            lost = cluster_error(f"The cluster lost the query's rows. {error}")
            raise _NodeFailedError(lost) from None
        runs = [packets_of([next(parcels) for _ in each], each) for each in stamps]
        keys = zip(last.received_bitmaps, runs[len(last.receives) :], strict=True)
        work = RemoteWork(
            self._plan,
            tuple(node.name for node in self._nodes),
            sum(min(node.cpus, self._plan.shape.dop) for node in self._nodes),
            [list(progress.runs.values()) for progress in self._progress],
            self._traffic(),
            self._started,
        )
        bitmaps = {name: ReceivedBitmap(joined(its), usable_memory()) for name, its in keys}
        return Outcome(work, received_tables(last, runs), bitmaps)

    def _traffic(self) -> dict[int | str, Traffic]:
        packed, crossed = defaultdict[int | str, int](int), defaultdict[int | str, int](int)
        for source, readers in self._readers.items():
            for run in self._progress[source.stage].runs.values():
                size = run.report.sizes[source.position]
                packed[source.name] += size
                crossed[source.name] += size * len(readers - {run.node - 1})
        return {name: Traffic(packed[name], crossed[name]) for name in packed}


def _placed(error: Error, node: Node) -> Error:
    """An error of the data is the same wherever it arose, but one of a file need not be."""
    if error.number not in (MISSING, UNREADABLE, IO_FAILED):
        return error
    return OperationalError(
        f"On node {node.name}: {error.message} "
        "Every node must see the same files, at the same paths.",
        error.number,
    )
