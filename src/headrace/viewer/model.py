"""A plan as the page draws it and the findings judge it, whichever engine made it.

Times are in milliseconds. None means that the plan does not say.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from headrace.plan.profile import Span


def thread_name(number: int, node: int) -> str:
    return f"{number} of cluster node {node}" if node else str(number)


@dataclass
class Thread:
    number: int
    rows: float
    rows_read: float | None = None
    cpu: float | None = None
    has_run: bool = True
    node: int = 0  # Of a cluster, from 1.

    @property
    def name(self) -> str:
        return thread_name(self.number, self.node)


@dataclass
class Probe:
    bitmap: str
    tested: float | None = None
    removed: float | None = None


@dataclass
class Operator:
    """`id` is its place in its statement's list, where parents come first."""

    id: int
    parent: int | None
    physical: str
    logical: str
    node_id: str = ""  # As the plan numbers it.
    subject: str = ""  # The table that it reads or writes.
    branch: int = 0  # An exchange is in that of its consumers.
    is_parallel: bool = False
    estimated_rows: float = 0.0  # Of all its executions.
    threads: list[Thread] = field(default_factory=list)
    routing: str = ""
    keys: str = ""  # What an exchange routes by.
    common_key: str = ""  # A sentence on the value of them that most rows have.
    bitmaps: list[str] = field(default_factory=list)  # Those that it makes.
    probes: list[Probe] = field(default_factory=list)
    has_spilled: bool = False
    spilled_bytes: float | None = None
    is_between_nodes: bool = False
    is_repeated: bool = False  # Every portion of its stage has all its rows.
    sent_bytes: float | None = None
    bytes_between_nodes: float | None = None
    details: list[tuple[str, str]] = field(default_factory=list)

    @property
    def rows(self) -> float:
        return sum(thread.rows for thread in self.threads)

    @property
    def is_exchange(self) -> bool:
        return self.physical == "Parallelism"

    @property
    def name(self) -> str:
        title = self.logical if self.is_exchange else self.physical
        return f"{title}{f' of {self.subject}' if self.subject else ''} (node {self.node_id})"


@dataclass
class Lane:
    """One task, or work on the query's code if it has no branch."""

    label: str
    branch: int | None
    spans: list[Span]


@dataclass
class PythonFunction:
    text: str
    calls: int
    time: float
    operator: int | None


@dataclass
class Statement:
    text: str
    operators: list[Operator]
    cost: float | None = None
    dop: int | None = None
    serial_reason: str = ""
    elapsed: float | None = None
    cpu: float | None = None
    compile: float | None = None
    memory_bytes: float | None = None
    waits: dict[str, float] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)  # Of a cluster, from number 1.
    local_reason: str = ""
    # Only of a query that has just run here.
    is_own: bool = False
    cost_threshold: float | None = None
    asked_dop: int | None = None
    schedulers: int | None = None
    lanes: list[Lane] = field(default_factory=list)
    python_functions: list[PythonFunction] = field(default_factory=list)

    @property
    def is_actual(self) -> bool:
        return any(operator.threads for operator in self.operators)

    @property
    def has_exchanges(self) -> bool:
        return any(operator.is_exchange for operator in self.operators)
