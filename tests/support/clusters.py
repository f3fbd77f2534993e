"""A look at what a cluster did for a session's last query."""

from collections import Counter

from modes import operators

from headrace.plan.distributed import Transfer
from headrace.plan.physical import Scan

DRIVER = 0


def transfers(session):
    """By name, from the root down."""
    return [each.name for each in operators(session) if isinstance(each.operator, Transfer)]


def rows_read(session):
    """By node."""
    read = Counter()
    for each in operators(session):
        for thread in each.threads if isinstance(each.operator, Scan) else ():
            read[thread.node] += thread.rows_read
    return read


def rows_taken_by_driver(session):
    received = (
        thread.rows
        for each in operators(session)
        if isinstance(each.operator, Transfer)
        for thread in each.threads
        if thread.node == DRIVER
    )
    return sum(received) + rows_read(session)[DRIVER]


def sent_bytes(session):
    return sum(each.packed for each in session.last_query.profile.traffic.values())
