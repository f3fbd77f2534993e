"""Cuts a plan at its transfers, and plans each stage for the threads of one node."""

from __future__ import annotations

import math
from dataclasses import replace

from headrace.optimizer import costs
from headrace.optimizer.estimates import Estimator
from headrace.optimizer.exchanges import ExchangePlacer
from headrace.optimizer.orders import Order
from headrace.optimizer.streams import with_costs
from headrace.optimizer.transfers import in_stage
from headrace.plan.common import Hints, TableRef
from headrace.plan.distributed import (
    MOST_PORTIONS,
    ClusterShape,
    DistributedPlan,
    Receive,
    Send,
    Stage,
    Transfer,
)
from headrace.plan.physical import Bitmap, ConstantScan, Operator, Plan, Routing, Scan
from headrace.types.sqltype import Field

_LANE_BYTES = 512 << 20  # Lanes are added to keep a transfer's estimate within this for each.
_NO_INPUT = ConstantScan(values=(), columns=())


class StageCutter:
    def __init__(
        self, estimator: Estimator, cluster: ClusterShape, hints: Hints, driver_dop: int
    ) -> None:
        self._estimator, self._cluster, self._hints = estimator, cluster, hints
        self._driver_dop = driver_dop
        self._stages: list[Stage] = []
        self._lanes = 1
        self._transfer_costs: dict[int, float] = {}  # By the stage that sends.

    def cut(self, whole: Plan, order: Order) -> DistributedPlan:
        self._lanes = self._lane_count(whole)
        root = self._stage_of(whole.root)
        if self._driver_dop > 1:
            root = ExchangePlacer(self._estimator, self._driver_dop, self._hints).place(root, order)
        else:
            root = with_costs(root, self._estimator)
        self._stages.append(Stage(replace(whole, root=root)))
        origins: list[tuple[int, int]] = []
        return DistributedPlan(
            self._joined(len(self._stages) - 1, root, origins),
            whole.outputs,
            whole.fields,
            stages=tuple(self._stages),
            origins=tuple(origins),
            shape=self._cluster,
        )

    def _lane_count(self, whole: Plan) -> int:
        """One count for all transfers, so that equal keys meet."""
        nodes = self._cluster.nodes
        sizes = [each.rows * costs.row_bytes(each.columns) for each in whole.exchanges]
        rounds = max(math.ceil(max(sizes, default=0) / nodes / _LANE_BYTES), 1)
        return min(nodes * rounds, MOST_PORTIONS)

    def _stage_of(self, root: Operator) -> Operator:
        scans = (each for each in in_stage(root) if isinstance(each, Scan))
        probed = {probe.bitmap for scan in scans for probe in scan.probes}

        def cut(operator: Operator) -> Operator:
            if isinstance(operator, Transfer):
                return self._receive(operator)
            if isinstance(operator, Bitmap):
                operator = replace(operator, is_sent=operator.name not in probed)
            return operator.with_inputs(tuple(map(cut, operator.inputs)))

        return cut(root)

    def _receive(self, transfer: Transfer) -> Receive:
        stage = Stage(Plan(self._send(transfer), (), ()))
        number, columns = len(self._stages), transfer.columns
        self._stages.append(stage)
        self._transfer_costs[number] = transfer.cost - transfer.input.cost
        is_in_ranges = any(each.routing is Routing.RANGE for each in stage.receives)
        fields = tuple(Field(column.name, column.type) for column in columns)
        return Receive(
            table=TableRef(("stage", str(number)), "", fields),
            bindings=tuple((column, ordinal) for ordinal, column in enumerate(columns)),
            stage=number,
            routing=transfer.routing,
            order=transfer.order if stage.is_spread and not is_in_ranges else (),
            ordered=bool(transfer.order),
            columns=columns,
            rows=transfer.rows,
            rows_read=transfer.rows,
        )

    def _send(self, transfer: Transfer) -> Send:
        source, is_parallel = self._stage_of(transfer.input), False
        if self._cluster.dop == 1:
            source = with_costs(source, self._estimator)
        else:
            placer = ExchangePlacer(self._estimator, self._cluster.dop, self._hints)
            source, is_parallel = placer.place_in_any_branch(source, transfer.order)
        return Send(
            input=source,
            transfer=replace(transfer, input=_NO_INPUT),
            lanes=1 if transfer.routing in (None, Routing.BROADCAST) else self._lanes,
            is_parallel=is_parallel,
            columns=(),
        )

    def _joined(self, number: int, operator: Operator, origins: list[tuple[int, int]]) -> Operator:
        """With the stages that it reads put back below it, and its cost as a share of all."""
        stage = self._stages[number]
        origins.append((number, stage.plan.operators.index(operator)))
        if isinstance(operator, Receive):
            send = self._stages[operator.stage].plan.root
            assert isinstance(send, Send)
            source = self._joined(operator.stage, send.input, origins)
            cost = source.cost + self._transfer_costs[operator.stage]
            return replace(send.transfer, input=source, cost=cost)
        own = max(operator.cost - sum(child.cost for child in operator.inputs), 0.0)
        own /= self._cluster.nodes if stage.is_spread else 1
        inputs = tuple(self._joined(number, child, origins) for child in operator.inputs)
        return replace(operator.with_inputs(inputs), cost=own + sum(each.cost for each in inputs))
