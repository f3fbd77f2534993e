"""Plans as trees of text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from headrace.plan.physical import Bitmap, Exchange, Plan, Scan
from headrace.plan.profile import Profile, ThreadCounters
from headrace.showplan.descriptions import spelled_runs
from headrace.showplan.nodes import Node, nodes_of, partitions_read

# The operators that have several uses, and so begin with the name of the one that they are put to.
_SHOW_THEIR_USE = ("Hash Match", "Merge Join", "Nested Loops", "Parallelism")
_BARS = "·▁▂▃▄▅▆▇█"


def operator_line(node: Node) -> str:
    description = node.description
    use = description.logical if description.physical in _SHOW_THEIR_USE else ""
    details = ", ".join(filter(None, [use, description.argument]))
    return f"{node.indent}|--{description.physical}" + (f"({details})" if details else "")


def _local_note(plan: Plan) -> list[str]:
    return [f"Not run on the cluster. {plan.local_reason}"] if plan.local_reason else []


def plan_lines(plan: Plan) -> list[str]:
    """The operator rows of SET SHOWPLAN_TEXT."""
    return [operator_line(node) for node in nodes_of(plan)] + _local_note(plan)


def actual_plan_lines(plan: Plan, profile: Profile, with_bars: bool = False) -> list[str]:
    """A compact table: each operator with its estimated rows, actual rows, and rows by thread."""
    table = [("Operator", "Estimated", "Actual", "Rows per thread")]
    for node in nodes_of(plan):
        counters = sorted(profile.operators[node.id], key=lambda each: (each.node, each.thread))
        notes = [each[node.id] for each in (profile.traffic, profile.spills) if node.id in each]
        table.append(
            (
                _short_line(node, counters, notes),
                f"{node.total_rows:,.0f}",
                f"{sum(counter.rows for counter in counters):,}",
                _by_thread(counters, with_bars),
            )
        )
    names, estimated, actual = (max(len(row[index]) for row in table) for index in range(3))
    return [
        f"{row[0]:<{names}}  {row[1]:>{estimated}}  {row[2]:>{actual}}  {row[3]}".rstrip()
        for row in table
    ] + _local_note(plan)


def _by_thread(counters: Sequence[ThreadCounters], with_bars: bool) -> str:
    if with_bars and len(counters) > 1:
        return _bars([counter.rows for counter in counters])
    return "; ".join(
        f"node {node}: {rows}" if node else rows
        for node, its in groupby(counters, lambda counter: counter.node)
        if (rows := " ".join(f"{counter.rows:,}" for counter in its)) and (node or counters[1:])
    )


def _bars(rows: Sequence[int]) -> str:
    """A character for each thread, and the least and greatest count."""
    most = max(rows, default=0)
    heights = (-(-count * (len(_BARS) - 1) // max(most, 1)) for count in rows)
    return "".join(_BARS[height] for height in heights) + f" {min(rows, default=0):,} to {most:,}"


def _short_line(node: Node, counters: Sequence[ThreadCounters], notes: Sequence[object]) -> str:
    operator, description = node.operator, node.description
    details = [description.logical] if description.physical in _SHOW_THEIR_USE else []
    if isinstance(operator, Scan):
        details = [operator.table.name, *(f"PROBE {probe.bitmap}" for probe in operator.probes)]
        if node.is_repeated:
            details.append("in every portion")
        if operator.source.partitioning:
            details.append(f"partitions {spelled_runs(partitions_read(counters))}")
    elif isinstance(operator, Exchange) and operator.routing is not None:
        details.append(operator.routing.value)
    elif isinstance(operator, Bitmap):
        details.append(operator.name)
    if isinstance(operator, Exchange) and operator.order:
        details.append("ordered")
    details += map(str, notes)
    indent = node.indent[2:].replace("|    ", "| ").replace("     ", "  ")
    return indent + description.physical + (f" ({', '.join(details)})" if details else "")
