"""How generated code asks Python for slow work: to decode a file, or for a rare function."""

from __future__ import annotations

from headrace.jit import Function, Int, Ptr
from headrace.runtime.records import Task

OPEN_SPILL_FILE = -1  # A service that every program has.


def call_python(fn: Function, task: Task, service: Int | int, argument: Ptr) -> None:
    """Run one of the program's services. If it raised, the query has failed, and this returns."""
    query = task.query
    succeeded = fn.call_pointer(query.call_python, query.ptr, task.ptr, fn.word(service), argument)
    with fn.when(succeeded == 0, unlikely=True):
        fn.ret()
