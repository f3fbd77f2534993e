"""One profile of a distributed plan, from those of all its portions."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from headrace.cluster.stages import RemoteWork
from headrace.plan.distributed import Receive
from headrace.plan.physical import Bitmap
from headrace.plan.profile import (
    ProbeCount,
    Profile,
    Span,
    Spill,
    TaskProfile,
    ThreadCounters,
    Traffic,
    Wait,
)


class _Part(NamedTuple):
    """An execution, which began `start` seconds into the query."""

    node: int
    start: float
    profile: Profile

    def thread(self, number: int) -> int:
        """Only the driver has a coordinator."""
        return max(number, 1) if self.node else number


def whole_profile(work: RemoteWork, last: Profile, last_start: float) -> Profile:
    """The portions that a node ran of a stage count as one, thread by thread."""
    plan = work.plan
    stages = [
        [
            _Part(node, arrived - report.started, pickle.loads(report.profile))
            for node, report, arrived in runs
        ]
        for runs in work.runs
    ]
    stages.append([_Part(0, last_start, last)])
    parts = [part for stage in stages for part in stage]

    # Branches are numbered from the root down, through all the stages.
    places = [(stage, stages[stage][0].profile.branches[id]) for stage, id in plan.origins]
    branches = {place: number for number, place in enumerate(dict.fromkeys(places))}
    spills = (_spill(stages[stage], id) for stage, id in plan.origins)
    return Profile(
        dop=work.dop,
        operators=tuple(_counters(stages[stage], id) for stage, id in plan.origins),
        tasks=_tasks(stages, branches),
        peak_memory=max(part.profile.peak_memory for part in parts),
        elapsed_seconds=last_start + last.elapsed_seconds,
        overflowed_packets=sum(part.profile.overflowed_packets for part in parts),
        reserved_workers=max(part.profile.reserved_workers for part in parts),
        spills={id: spill for id, spill in enumerate(spills) if spill},
        branches=tuple(branches[place] for place in places),
        python_calls=tuple(calls for part in parts for calls in part.profile.python_calls),
        nodes=work.nodes,
        traffic=_traffic(work),
    )


def _counters(parts: Sequence[_Part], id: int) -> tuple[ThreadCounters, ...]:
    by_thread = defaultdict(list)
    for part in parts:
        for counters in part.profile.operators[id]:
            by_thread[part.node, part.thread(counters.thread)].append(counters)
    return tuple(_added(*place, by_thread[place]) for place in sorted(by_thread))


def _added(node: int, thread: int, runs: Sequence[ThreadCounters]) -> ThreadCounters:
    first = runs[0]
    partitions = sorted({number for run in runs for number in run.partitions or ()})
    return ThreadCounters(
        thread,
        rows=sum(run.rows for run in runs),
        rows_read=None if first.rows_read is None else sum(run.rows_read or 0 for run in runs),
        executions=sum(run.executions for run in runs),
        elapsed_seconds=sum(run.elapsed_seconds for run in runs),
        running_seconds=sum(run.running_seconds for run in runs),
        partitions=None if first.partitions is None else tuple(partitions),
        has_ended=all(run.has_ended for run in runs),
        probes=tuple(
            ProbeCount(each[0].bitmap, sum(c.tested for c in each), sum(c.removed for c in each))
            for each in zip(*(run.probes for run in runs), strict=True)
        ),
        node=node,
    )


def _spill(parts: Sequence[_Part], id: int) -> Spill | None:
    spills = [part.profile.spills[id] for part in parts if id in part.profile.spills]
    if not spills:
        return None
    written, read = sum(each.written for each in spills), sum(each.read for each in spills)
    return Spill(written, read, sum(each.threads for each in spills))


def _tasks(
    stages: Sequence[Sequence[_Part]], branches: Mapping[tuple[int, int], int]
) -> tuple[TaskProfile, ...]:
    by_thread = defaultdict(list)
    for stage, parts in enumerate(stages):
        for part in parts:
            for task in part.profile.tasks:
                # The threads that feed a merge from the network belong to no operator.
                if (branch := branches.get((stage, task.branch))) is not None:
                    spans = (Span(s, a + part.start, b + part.start) for s, a, b in task.spans)
                    place = branch, part.node, part.thread(task.thread)
                    by_thread[place].append(replace(task, spans=tuple(spans)))
    return tuple(
        TaskProfile(
            branch,
            thread,
            sum(task.running_seconds for task in tasks),
            _waits(task.waits for task in tasks),
            tuple(span for task in tasks for span in task.spans),
            node,
        )
        for (branch, node, thread), tasks in sorted(by_thread.items())
    )


def _waits(of_tasks: Iterable[Mapping[str, Wait]]) -> dict[str, Wait]:
    totals: dict[str, Wait] = {}
    for waits in of_tasks:
        for name, wait in waits.items():
            total = totals.get(name, Wait(0, 0.0))
            totals[name] = Wait(total.count + wait.count, total.seconds + wait.seconds)
    return totals


def _traffic(work: RemoteWork) -> dict[int, Traffic]:
    traffic = {}
    for id in range(len(work.plan.operators)):
        match work.plan.origin_of(id):
            case Receive(stage=producer):
                traffic[id] = work.traffic[producer]
            case Bitmap(name=name, is_sent=True):
                traffic[id] = work.traffic[name]
    return traffic
