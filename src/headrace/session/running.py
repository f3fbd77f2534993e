"""Starts a query and always closes it, even when the garbage collector is what ends it.

A suspended script that is dropped within a reference cycle is closed by the collector: on any
thread, and in no order with respect to the rest of that cycle.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from headrace.errors import OperationalError
from headrace.plan.physical import Plan, Scan
from headrace.runtime import Execution, Order, Program
from headrace.session.cancellation import Cancellation
from headrace.session.engine import Engine

_WORKER_NAME = "headrace-worker"

# Keeps an engine from being collected before its queries have stopped.
_open_queries: dict[Execution, Engine] = {}


@dataclass(frozen=True)
class Request:
    """A running query, as the system views tell of it."""

    session_id: int
    command: str
    label: str | None
    plan: Plan
    program: Program
    started_at: datetime = field(default_factory=lambda: datetime.now().replace(microsecond=0))
    started_clock: float = field(default_factory=time.monotonic)


@contextmanager
def running(
    engine: Engine, request: Request, order: Order, cancellation: Cancellation
) -> Iterator[Execution]:
    cancellation.check()
    execution = engine.runtime.execute(order)
    try:
        _open_queries[execution] = engine
        engine.requests[execution] = request
        cancellation.watch(execution)
        yield execution
    except OperationalError:
        cancellation.check()  # It knows why the query was cancelled.
        raise
    finally:
        cancellation.watch(None)
        engine.requests.pop(execution, None)
        # Closing waits for the query's workers, and this may be one of them.
        if (
            threading.current_thread().name.startswith(_WORKER_NAME)
            or not execution.stops_promptly()
        ):
            threading.Thread(target=_close, args=[execution]).start()
        else:
            _close(execution)


def _close(execution: Execution) -> None:
    try:
        execution.close()
    finally:
        _open_queries.pop(execution, None)


def progress_of(engine: Engine, session_id: int) -> float | None:
    """The rows that a session's query has handled, over those and the ones still expected."""
    for execution, request in list(engine.requests.items()):
        if request.session_id == session_id:
            (query,) = engine.runtime.observe([execution]).queries
            done = expected = 0.0
            for node, threads in zip(request.plan.operators, query.operators, strict=True):
                rows = sum(thread.rows_read or thread.rows for thread in threads)
                estimate = node.rows_read if isinstance(node, Scan) else node.rows
                has_ended = bool(threads) and all(thread.has_ended for thread in threads)
                done += rows
                expected += rows if has_ended else max(rows, estimate)
            return done / (expected + 1)
    return None
