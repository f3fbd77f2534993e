"""What one execution of a plan did, as counted by its tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.plan.expressions import Call

RUNNING, RUNNABLE = "RUNNING", "RUNNABLE"


def spelled_size(size: int) -> str:
    return f"{size / 2**20:,.1f} MB" if size >= 2**20 else f"{size:,} B"


class Span(NamedTuple):
    """In seconds from the start of the execution. A task's state may also be a wait's name."""

    state: str
    start: float
    end: float


class ProbeCount(NamedTuple):
    bitmap: str
    tested: int
    removed: int


class PythonCalls(NamedTuple):
    call: Call
    calls: int
    seconds: float


@dataclass(frozen=True)
class ThreadCounters:
    """One operator on one thread: 0 for the root's branch, from 1 for all others."""

    thread: int
    rows: int
    rows_read: int | None = None  # Scans only: the rows of the segments that were not skipped.
    executions: int = 1  # On the inner side of nested loops, one for each outer row.
    # Of the pipelines of this task that it or anything below it is part of.
    elapsed_seconds: float = 0.0
    running_seconds: float = 0.0
    partitions: tuple[int, ...] | None = None  # Scans of partitioned tables: those it read.
    has_ended: bool = True  # False if it was stopped before its rows ran out.
    probes: tuple[ProbeCount, ...] = ()
    node: int = 0  # Of a cluster, from 1. Zero is this process.


@dataclass(frozen=True)
class Wait:
    count: int
    seconds: float


@dataclass(frozen=True)
class Spill:
    """What one operator moved to and from disk, in bytes, and how many threads wrote."""

    written: int
    read: int
    threads: int

    def __str__(self) -> str:
        return f"spilled {spelled_size(self.written)}"


@dataclass(frozen=True)
class Traffic:
    """The bytes that a transfer or a bitmap packed, and those that went to another node for it.

    What is broadcast crosses once for each other node.
    """

    packed: int
    crossed: int

    def __str__(self) -> str:
        return f"sent {spelled_size(self.packed)}, {spelled_size(self.crossed)} between nodes"


@dataclass(frozen=True)
class TaskProfile:
    branch: int
    thread: int
    running_seconds: float
    waits: Mapping[str, Wait]
    spans: tuple[Span, ...] = ()
    node: int = 0


@dataclass(frozen=True)
class Profile:
    """`operators[i]` belongs to node id `i`. A task that never started has no counters."""

    dop: int
    operators: tuple[tuple[ThreadCounters, ...], ...]
    tasks: tuple[TaskProfile, ...]
    peak_memory: int
    elapsed_seconds: float
    overflowed_packets: int = 0  # Queued beyond an exchange's capacity, so as not to deadlock.
    reserved_workers: int = 0  # Beside the coordinator's.
    spills: Mapping[int, Spill] = field(default_factory=dict)  # By node id.
    branches: tuple[int, ...] = ()  # Of each operator.
    python_calls: tuple[PythonCalls, ...] = ()
    optimizations: tuple[Span, ...] = ()  # Of its code, in the background while it ran.
    nodes: tuple[str, ...] = ()  # The names of a cluster's, from number 1.
    traffic: Mapping[int, Traffic] = field(default_factory=dict)  # By node id.

    @property
    def running_seconds(self) -> float:
        return sum(task.running_seconds for task in self.tasks)
