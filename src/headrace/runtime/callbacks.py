"""How generated code asks Python for slow work: to decode a file, or for a rare function."""

from __future__ import annotations

from headrace.jit import Function, Int, Ptr, routine, system
from headrace.runtime.records import Task

OPEN_SPILL_FILE = -1  # A service that every program has.


@routine
def _call(fn: Function, task: Task, service: Int, argument: Ptr) -> Int:
    query, started = task.query, system.nanoseconds(fn)
    succeeded = fn.call_pointer(query.call_python, query.ptr, task.ptr, service, argument)
    task.python_nanoseconds += system.nanoseconds(fn) - started
    return succeeded


def call_python(fn: Function, task: Task, service: Int | int, argument: Ptr) -> None:
    """Run one of the program's services. If it raised, the query has failed, and this returns."""
    with fn.when(_call(fn, task, service, argument) == 0, unlikely=True):
        fn.ret()
