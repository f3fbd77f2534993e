"""How a query runs on a cluster.

Transfers cut a plan into stages, as exchanges cut it into branches. A stage runs in portions, each
an execution of the same local plan on one node, and ends before a stage that reads it starts.
The last stage runs in the process that was given the query.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from headrace.plan.common import SortKey, TableRef
from headrace.plan.physical import Bitmap, Exchange, IndexJoin, Operator, Plan, Routing, Scan, Unary

MOST_PORTIONS = 256  # A merging gather takes a thread for each.
MOST_SHIPPED_BYTES = 256 << 20


class Reach(Enum):
    """How nodes get at a table."""

    SHARED = "They read it themselves."
    SHIPPED = "They are sent a copy."
    NONE = "It is only in this process, and too large to send."


@dataclass(frozen=True)
class ClusterShape:
    """`dop` is that of each node."""

    nodes: int
    dop: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Transfer(Exchange):
    """An exchange between stages, whose producers and consumers are portions.

    Only a Gather keeps an order. A broadcast may feed either input of a join.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Send(Unary):
    """The producers' half of `transfer`, and the root of their stage. It emits nothing.

    It packs the rows into `lanes`: one for each consumer, or one that all of them read.
    """

    transfer: Transfer  # Without its input, which is this operator's.
    lanes: int
    is_parallel: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Receive(Scan):
    """The consumers' half: a scan of a lane, with the packets of one producer after another.

    With `order`, it merges the producers' rows instead. If `ordered`, its branch is serial.
    """

    stage: int
    routing: Routing | None
    order: tuple[SortKey, ...] = ()

    @property
    def has_own_lane(self) -> bool:
        return self.routing not in (None, Routing.BROADCAST)


@dataclass(frozen=True, eq=False)
class Stage:
    plan: Plan

    @cached_property
    def scans(self) -> tuple[Scan, ...]:
        return tuple(each for each in self.plan.operators if type(each) is Scan)

    @cached_property
    def tables(self) -> tuple[TableRef, ...]:
        return tuple(dict.fromkeys(scan.table for scan in self.scans))

    @cached_property
    def receives(self) -> tuple[Receive, ...]:
        return tuple(each for each in self.plan.operators if isinstance(each, Receive))

    @cached_property
    def sent_bitmaps(self) -> tuple[str, ...]:
        return tuple(b.name for b in self.plan.operators if isinstance(b, Bitmap) and b.is_sent)

    @cached_property
    def received_bitmaps(self) -> tuple[str, ...]:
        own = {each.name for each in self.plan.operators if isinstance(each, Bitmap)}
        probed = (probe.bitmap for scan in self.scans for probe in scan.probes)
        return tuple(dict.fromkeys(name for name in probed if name not in own))

    @property
    def is_partitioned(self) -> bool:
        """Whether it has a portion for each lane."""
        return any(receive.has_own_lane for receive in self.receives)

    @property
    def is_spread(self) -> bool:
        return self.is_partitioned or any(scan.is_dealt for scan in self.scans)

    @cached_property
    def repeated(self) -> frozenset[Operator]:
        """The operators that give all their rows in every portion."""
        inner = {each.inner for each in self.plan.operators if isinstance(each, IndexJoin)}
        dealt = {scan for scan in self.scans if scan.is_dealt}
        repeated: set[Operator] = set()
        for each in reversed(self.plan.operators) if self.is_spread else ():
            is_shared_out = each.has_own_lane if isinstance(each, Receive) else each in dealt
            has_all = all(child in repeated or child in inner for child in each.inputs)
            if has_all and not is_shared_out and each not in inner:
                repeated.add(each)
        return frozenset(repeated)

    @property
    def lanes(self) -> int:
        return self.plan.root.lanes if isinstance(self.plan.root, Send) else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class DistributedPlan(Plan):
    """The whole, to be shown, and the `stages` that run, producers first.

    `origins` has, for each node id, the stage and the node id there that counts its rows.
    """

    stages: tuple[Stage, ...]
    origins: tuple[tuple[int, int], ...]
    shape: ClusterShape

    def origin_of(self, id: int) -> Operator:
        stage, own_id = self.origins[id]
        return self.stages[stage].plan.operators[own_id]

    def is_repeated(self, id: int) -> bool:
        return self.origin_of(id) in self.stages[self.origins[id][0]].repeated
