"""Plans as trees of text."""

from __future__ import annotations

from collections.abc import Sequence

from headrace.plan.physical import Bitmap, Exchange, Plan, Scan
from headrace.plan.profile import Profile, Spill, ThreadCounters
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


def plan_lines(plan: Plan) -> list[str]:
    """The operator rows of SET SHOWPLAN_TEXT."""
    return [operator_line(node) for node in nodes_of(plan)]


def actual_plan_lines(plan: Plan, profile: Profile, with_bars: bool = False) -> list[str]:
    """A compact table: each operator with its estimated rows, actual rows, and rows by thread."""
    table = [("Operator", "Estimated", "Actual", "Rows per thread")]
    for node in nodes_of(plan):
        counters = sorted(profile.operators[node.id], key=lambda counter: counter.thread)
        by_thread = " ".join(f"{counter.rows:,}" for counter in counters)
        if with_bars:
            by_thread = _bars([counter.rows for counter in counters])
        table.append(
            (
                _short_line(node, counters, profile.spills.get(node.id)),
                f"{node.total_rows:,.0f}",
                f"{sum(counter.rows for counter in counters):,}",
                by_thread if len(counters) > 1 else "",
            )
        )
    names, estimated, actual = (max(len(row[index]) for row in table) for index in range(3))
    return [
        f"{row[0]:<{names}}  {row[1]:>{estimated}}  {row[2]:>{actual}}  {row[3]}".rstrip()
        for row in table
    ]


def _bars(rows: Sequence[int]) -> str:
    """A character for each thread, and the least and greatest count."""
    most = max(rows, default=0)
    heights = (-(-count * (len(_BARS) - 1) // max(most, 1)) for count in rows)
    return "".join(_BARS[height] for height in heights) + f" {min(rows, default=0):,} to {most:,}"


def _short_line(node: Node, counters: Sequence[ThreadCounters], spill: Spill | None) -> str:
    operator, description = node.operator, node.description
    details = [description.logical] if description.physical in _SHOW_THEIR_USE else []
    if isinstance(operator, Scan):
        details = [operator.table.name, *(f"PROBE {probe.bitmap}" for probe in operator.probes)]
        if operator.source.partitioning:
            details.append(f"partitions {spelled_runs(partitions_read(counters))}")
    elif isinstance(operator, Exchange) and operator.routing is not None:
        details.append(operator.routing.value)
    elif isinstance(operator, Bitmap):
        details.append(operator.name)
    if isinstance(operator, Exchange) and operator.order:
        details.append("ordered")
    if spill:
        details.append(str(spill))
    indent = node.indent[2:].replace("|    ", "| ").replace("     ", "  ")
    return indent + description.physical + (f" ({', '.join(details)})" if details else "")
