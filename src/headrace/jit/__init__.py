"""A typed builder for generated code, and the only layer that knows LLVM.

Python's `if` and `for` decide while generating; `with fn.when(...)` and `with fn.range(...)`
emit control flow. A generated value has no truth value, so the two cannot be confused.
"""

from headrace.jit.checks import take_violation
from headrace.jit.function import Function, Gap, Label, Listing, Module, Variable
from headrace.jit.library import Routine, routine
from headrace.jit.machine import MachineCode, can_compress, compile_listing
from headrace.jit.structs import Array, Number, Pointer, Ref, Struct, StructArray
from headrace.jit.values import Bool, Float, Int, Ptr, Value

__all__ = [
    "Array",
    "Bool",
    "Float",
    "Function",
    "Gap",
    "Int",
    "Label",
    "Listing",
    "MachineCode",
    "Module",
    "Number",
    "Pointer",
    "Ptr",
    "Ref",
    "Routine",
    "Struct",
    "StructArray",
    "Value",
    "Variable",
    "can_compress",
    "compile_listing",
    "routine",
    "take_violation",
]
