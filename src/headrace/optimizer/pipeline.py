"""Runs the optimizer's passes in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from headrace.optimizer.algorithms import Algorithms
from headrace.optimizer.bitmaps import place_bitmaps
from headrace.optimizer.distribution import TransferPlacer
from headrace.optimizer.domain import Copier
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.exchanges import ExchangePlacer
from headrace.optimizer.expand import expand
from headrace.optimizer.locality import local_reason
from headrace.optimizer.normalize import normalize
from headrace.optimizer.planner import Planner
from headrace.optimizer.pushdown import push_down
from headrace.optimizer.stages import StageCutter
from headrace.optimizer.streams import with_costs
from headrace.optimizer.unnest import unnest
from headrace.plan.common import TableRef, TableStatistics, UseHint
from headrace.plan.distributed import ClusterShape, Reach
from headrace.plan.expressions import TRUE, columns_of
from headrace.plan.logical import Query
from headrace.plan.physical import Insert, Operator, Plan


@dataclass(frozen=True)
class PlanSettings:
    """`dop` is the degree of parallelism in force for the statement, in this process.

    `reach` tells how the nodes of `cluster` can get at a table.
    """

    dop: int
    cost_threshold: float = 5.0
    serial_reason: str = "MaxDOPSetToOne"  # Why `dop` is 1, if it is.
    cluster: ClusterShape | None = None
    reach: Callable[[TableRef], Reach] = lambda table: Reach.SHARED
    local_reason: str | None = None  # Why the connection's cluster is not to be used.


def optimize(
    query: Query, statistics: Callable[[TableRef], TableStatistics], settings: PlanSettings
) -> Plan:
    query = normalize(query)
    copier = Copier()
    relation = push_down(expand(unnest(query.relation, copier)))

    estimator = Estimator(cache(statistics))
    algorithms = Algorithms(estimator, query.hints)
    target, order = query.target, query.order
    needed = frozenset(query.outputs)
    if target is not None:
        order = target.full_order
        needed |= columns_of(target.on_duplicate or TRUE)
    rows = Planner(algorithms).ordered(relation, needed, order)
    if algorithms.uses_bitmaps:
        rows = place_bitmaps(rows, estimator)

    unplaced = _plan_of(query, rows)
    final_order = () if target else order
    serial = replace(unplaced, root=with_costs(unplaced.root, estimator))
    is_preferred = UseHint.ENABLE_PARALLEL_PLAN_PREFERENCE in query.hints.use_hints
    is_cheap = not is_preferred and serial.root.cost <= settings.cost_threshold
    reason = settings.local_reason
    if (cluster := settings.cluster) is not None:
        reason = local_reason(
            serial, settings.reach, is_cheap, is_preferred, copier.needs_serial_plan
        )
        if reason is None:
            placed = TransferPlacer(estimator, cluster, query.hints).place(rows, order)
            cutter = StageCutter(estimator, cluster, query.hints, settings.dop)
            return cutter.cut(_plan_of(query, placed), final_order)
    serial = replace(serial, local_reason=reason)
    if settings.dop == 1:
        return replace(serial, serial_reason=settings.serial_reason)
    if copier.needs_serial_plan:
        return replace(serial, serial_reason="CouldNotGenerateValidParallelPlan")
    if is_cheap:
        return serial
    placer = ExchangePlacer(estimator, settings.dop, query.hints)
    parallel = placer.place(unplaced.root, final_order)
    return replace(serial, root=parallel, only_dop=placer.only_dop)


def _plan_of(query: Query, rows: Operator) -> Plan:
    if (target := query.target) is None:
        return Plan(rows, query.outputs, query.fields)
    insert = Insert(input=rows, values=query.outputs, target=target, columns=(), rows=rows.rows)
    return Plan(insert, (), query.fields)
