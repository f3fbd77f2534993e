"""Each operator of a plan with its place in the tree, ready for any layout."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from headrace.plan.distributed import DistributedPlan
from headrace.plan.physical import (
    Exchange,
    IndexJoin,
    Operator,
    PartitionLoop,
    Plan,
    Scan,
    Streams,
)
from headrace.plan.profile import Profile, ThreadCounters
from headrace.showplan.descriptions import Description, describe
from headrace.showplan.expressions import Writer


class PlannedStatement(NamedTuple):
    """A statement with its plan, if it needs one, and with its counters if it ran."""

    text: str
    command: str
    plan: Plan | None
    profile: Profile | None = None
    is_from_cache: bool = False


@dataclass(frozen=True)
class Node:
    """`id` indexes the plan's operators. `indent` draws the lines of the tree before the name."""

    id: int
    parent: int | None
    indent: str
    operator: Operator
    description: Description
    outputs: str
    is_parallel: bool
    executions: float  # Estimated: more than one on the inner side of nested loops.
    is_repeated: bool  # On a cluster: every portion of its stage has all its rows.

    @property
    def total_rows(self) -> float:
        return self.operator.rows * self.executions

    @property
    def own_cost(self) -> float:
        return max(0.0, self.operator.cost - sum(child.cost for child in self.operator.inputs))

    @property
    def row_size(self) -> int:
        return sum(16 if column.type.is_string else 8 for column in self.operator.columns)


def writer_for(plan: Plan) -> Writer:
    scans = [operator for operator in plan.operators if isinstance(operator, Scan)]
    return Writer({column: scan for scan in scans for column, _ in scan.bindings})


def nodes_of(plan: Plan, writer: Writer | None = None) -> list[Node]:
    writer = writer or writer_for(plan)
    # Described from the leaves up, so that columns are numbered as they are defined.
    descriptions = [describe(operator, writer) for operator in reversed(plan.operators)]
    nodes: list[Node] = []
    pending: list[tuple[Operator, int | None, str, bool, bool, float]] = [
        (plan.root, None, "  ", True, False, 1.0)
    ]
    while pending:
        operator, parent, indent, is_last, is_parallel, executions = pending.pop()
        node = Node(
            len(nodes),
            parent,
            indent,
            operator,
            descriptions.pop(),
            writer.list(operator.columns),
            is_parallel or isinstance(operator, Exchange),
            executions,
            isinstance(plan, DistributedPlan) and plan.is_repeated(len(nodes)),
        )
        nodes.append(node)
        if isinstance(operator, Exchange):
            is_parallel = operator.streams is not Streams.DISTRIBUTE
        indent += "     " if is_last else "|    "
        repeats = operator.outer.rows if isinstance(operator, IndexJoin | PartitionLoop) else 1.0
        for place, child in enumerate(reversed(operator.inputs)):
            times = executions * (repeats if place == 0 else 1.0)
            pending.append((child, node.id, indent, place == 0, is_parallel, times))
    return nodes


def partitions_read(threads: Iterable[ThreadCounters]) -> list[int]:
    return sorted({number for thread in threads for number in thread.partitions or ()})
