"""Reads what an execution's tasks have counted. They may still be running."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from headrace.plan.profile import ProbeCount, Spill, TaskProfile, ThreadCounters, Wait
from headrace.runtime.program import OperatorCounters, Program
from headrace.runtime.records import StepTime, Task, WaitTotal, WaitType
from headrace.runtime.spill import SpillCount
from headrace.runtime.timeline import spans_of


def _word(task: int, offset: int | None) -> int | None:
    return None if offset is None else ctypes.c_int64.from_address(task + offset).value


def _thread_counters(
    program: Program, counters: OperatorCounters, thread: int, task: int
) -> ThreadCounters:
    first_time = task + program.branches[counters.branch].state_size
    times = [StepTime.host(first_time + step * StepTime.SIZE) for step in counters.steps]
    executions = _word(task, counters.executions_offset)
    partitions = None
    if (offsets := counters.partition_offsets) is not None:
        flags = ctypes.string_at(task + offsets.start, len(offsets))
        partitions = tuple(number for number, flag in enumerate(flags, start=1) if flag)
    return ThreadCounters(
        thread,
        rows=_word(task, counters.rows_offset) or 0,
        rows_read=_word(task, counters.rows_read_offset),
        executions=1 if executions is None else executions,
        elapsed_seconds=sum(time.elapsed_nanoseconds for time in times) / 1e9,
        running_seconds=sum(time.running_nanoseconds for time in times) / 1e9,
        partitions=partitions,
        has_ended=not times or bool(times[-1].has_finished),
        probes=tuple(
            ProbeCount(name, *(ctypes.c_int64 * 2).from_address(task + offset))
            for name, offset in counters.probe_offsets
        ),
    )


def _waits(task: int) -> dict[str, Wait]:
    totals = {kind: WaitTotal.host(task + Task.SIZE + kind * WaitTotal.SIZE) for kind in WaitType}
    return {
        kind.name: Wait(total.count, total.nanoseconds / 1e9)
        for kind, total in totals.items()
        if total.count
    }


def _task_profile(branch: int, thread: int, address: int, origin: int) -> TaskProfile:
    task = Task.host(address)
    spans = spans_of(task, origin) if task.is_done else ()
    return TaskProfile(branch, thread, task.running_nanoseconds / 1e9, _waits(address), spans)


def read_counters(
    program: Program, task_addresses: Sequence[range]
) -> tuple[tuple[tuple[ThreadCounters, ...], ...], tuple[TaskProfile, ...]]:
    """For each operator and for each task, of the tasks that have started."""
    started = [
        [
            (thread, task)
            for thread, task in enumerate(addresses, start=1 if branch else 0)
            if Task.host(task).worker
        ]
        for branch, addresses in enumerate(task_addresses)
    ]
    operators = tuple(
        tuple(_thread_counters(program, counters, *member) for member in started[counters.branch])
        for counters in program.counters
    )
    origin = Task.host(task_addresses[0][0]).timeline.started
    tasks = tuple(
        _task_profile(branch, thread, task, origin)
        for branch, members in enumerate(started)
        for thread, task in members
    )
    return operators, tasks


def read_spills(program: Program, query: int) -> dict[int, Spill]:
    offsets = {id: each.spills_offset for id, each in enumerate(program.counters)}
    counts = {id: SpillCount.host(query + offset) for id, offset in offsets.items() if offset}
    return {
        id: Spill(count.written, count.read, (count.tasks % 2**64).bit_count())
        for id, count in counts.items()
        if count.written
    }
