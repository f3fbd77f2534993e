"""Runs compiled programs: schedulers, workers, tasks, exchanges, scans and memory.

Most of it is itself generated code. Python sets an execution up, waits, and reads its counters.
"""

from headrace.runtime.execution import Execution, Order
from headrace.runtime.hardware import cores_of_one_node, usable_cpus, usable_memory
from headrace.runtime.program import Program
from headrace.runtime.runtime import Runtime
from headrace.runtime.tiers import finish_background_compiles

__all__ = [
    "Execution",
    "Order",
    "Program",
    "Runtime",
    "cores_of_one_node",
    "finish_background_compiles",
    "usable_cpus",
    "usable_memory",
]
