"""The result set of SET STATISTICS PROFILE."""

from __future__ import annotations

from headrace.plan.profile import Profile
from headrace.showplan.nodes import Node, PlannedStatement, nodes_of
from headrace.showplan.text import operator_line
from headrace.types.sqltype import BIGINT, BIT, FLOAT, INT, Field, Value, nvarchar

_TEXT = nvarchar()
_FIELDS = tuple(
    Field(name, type)
    for name, type in {
        "Rows": BIGINT,
        "Executes": BIGINT,
        "StmtText": _TEXT,
        "StmtId": INT,
        "NodeId": INT,
        "Parent": INT,
        "PhysicalOp": _TEXT,
        "LogicalOp": _TEXT,
        "Argument": _TEXT,
        "DefinedValues": _TEXT,
        "EstimateRows": FLOAT,
        "EstimateIO": FLOAT,
        "EstimateCPU": FLOAT,
        "AvgRowSize": INT,
        "TotalSubtreeCost": FLOAT,
        "OutputList": _TEXT,
        "Warnings": _TEXT,
        "Type": _TEXT,
        "Parallel": BIT,
        "EstimateExecutions": FLOAT,
    }.items()
)
_STATEMENT_NODE = 1  # The operators are numbered after it.


def profile_rows(run: PlannedStatement) -> tuple[tuple[Field, ...], list[tuple[Value, ...]]]:
    """A row for the statement, and one for each operator."""
    plan, profile = run.plan, run.profile
    assert plan is not None and profile is not None
    operators = [_operator_row(node, profile) for node in nodes_of(plan)]
    reasons = {"NonParallelPlanReason": plan.serial_reason, "LocalPlanReason": plan.local_reason}
    argument = ", ".join(f"{name}:({reason})" for name, reason in reasons.items() if reason)
    statement: dict[str, Value] = {
        "Rows": operators[0]["Rows"],
        "Executes": 1,
        "StmtText": run.text,
        "StmtId": 1,
        "NodeId": _STATEMENT_NODE,
        "Parent": 0,
        "Argument": argument or None,
        "EstimateRows": operators[0]["EstimateRows"],
        "TotalSubtreeCost": operators[0]["TotalSubtreeCost"],
        "Type": run.command,
        "Parallel": 0,
    }
    rows = [tuple(row.get(field.name) for field in _FIELDS) for row in (statement, *operators)]
    return _FIELDS, rows


def _operator_row(node: Node, profile: Profile) -> dict[str, Value]:
    operator, description = node.operator, node.description
    counters, traffic = profile.operators[node.id], profile.traffic.get(node.id)
    sent = f", SENT:({traffic.packed} bytes, {traffic.crossed} between nodes)" if traffic else ""
    return {
        "Rows": sum(counter.rows for counter in counters),
        "Executes": sum(counter.executions for counter in counters),
        "StmtText": operator_line(node),
        "StmtId": 1,
        "NodeId": _STATEMENT_NODE + 1 + node.id,
        "Parent": _STATEMENT_NODE + (0 if node.parent is None else 1 + node.parent),
        "PhysicalOp": description.physical,
        "LogicalOp": description.logical,
        "Argument": description.argument + sent or None,
        "DefinedValues": description.defined or None,
        "EstimateRows": round(float(operator.rows), 1),
        "EstimateIO": 0.0,
        "EstimateCPU": round(node.own_cost, 6),
        "AvgRowSize": node.row_size,
        "TotalSubtreeCost": round(operator.cost, 6),
        "OutputList": node.outputs or None,
        "Warnings": f"SpillToTempDb: {spill}" if (spill := profile.spills.get(node.id)) else None,
        "Type": "PLAN_ROW",
        "Parallel": int(node.is_parallel),
        "EstimateExecutions": round(float(node.executions), 1),
    }
