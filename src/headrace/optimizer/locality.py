"""Which statements stay in this process, although the connection has a cluster."""

from __future__ import annotations

from collections.abc import Callable

from headrace.optimizer.distribution import rows_read
from headrace.plan.common import TableRef
from headrace.plan.distributed import MOST_SHIPPED_BYTES, Reach
from headrace.plan.physical import Insert, Plan, Scan

_COPIED_SHARE = 0.5


def local_reason(
    serial: Plan,
    reach: Callable[[TableRef], Reach],
    is_cheap: bool,
    is_parallel_preferred: bool,
    needs_one_thread: bool,
) -> str | None:
    """A sentence for the plan, or None if the statement is to be distributed."""
    root = serial.root
    tables = {each.table: reach(each.table) for each in serial.operators if isinstance(each, Scan)}
    if needs_one_thread:
        return "Something in it must run on one thread."
    if is_cheap:
        return "Its cost is within the cost threshold for parallelism."
    if not (Reach.SHARED in tables.values() or (tables and is_parallel_preferred)):
        return "It reads no file and no table of a database folder."
    for table, its_reach in tables.items():
        if its_reach is Reach.NONE:
            most = MOST_SHIPPED_BYTES >> 20
            return (
                f"'{table.name}' is held by this process, and at most {most} MB is sent to nodes."
            )
    is_copy = isinstance(root, Insert) and root.rows >= _COPIED_SHARE * rows_read(root)
    if is_copy and not is_parallel_preferred:
        return "It stores most of the rows that it reads, and only this process writes tables."
    return None
