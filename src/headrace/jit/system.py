"""What generated code asks of the process. CPython offers these portably, and without the GIL."""

import ctypes
import mmap
import sys

from headrace.jit.function import Function
from headrace.jit.values import Bool, Float, Int, Ptr, Value

HUGE_PAGE = 2 << 20
_SMALL_PAGE = 4096


def _call(fn: Function, name: str, returns: str, *arguments: Value) -> str:
    def address() -> int:
        return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0

    fn.module.symbols[name] = address
    return fn.call_symbol(name, returns, arguments)


def mathematical(name: str, *arguments: Float) -> Float:
    """A function of the C library that Python's `math` uses, so that both give the same digits."""
    fn = arguments[0].fn
    return Float(fn, _call(fn, name, "double", *arguments))


def allocate(fn: Function, size: Int) -> Ptr:
    """Null if the system has no more."""
    return Ptr(fn, _call(fn, "PyMem_RawMalloc", "ptr", size))


def free(fn: Function, memory: Ptr) -> None:
    _call(fn, "PyMem_RawFree", "void", memory)


def prefer_huge_pages(fn: Function, memory: Ptr, size: Int) -> None:
    """Spares a large table most of its page faults and TLB misses, where the system can."""
    advice = getattr(mmap, "MADV_HUGEPAGE", None)
    if advice is not None:
        skipped = -memory.address() & (_SMALL_PAGE - 1)
        _call(fn, "madvise", "i32", memory + skipped, size - skipped, fn.int(advice, 32))


def new_lock(fn: Function) -> Ptr:
    """A lock that any thread may release, so that it also serves as a signal."""
    return Ptr(fn, _call(fn, "PyThread_allocate_lock", "ptr"))


def free_lock(fn: Function, lock: Ptr) -> None:
    _call(fn, "PyThread_free_lock", "void", lock)


def acquire(fn: Function, lock: Ptr, microseconds: Int | int = -1) -> Bool:
    """Whether the lock was taken in time. A negative time waits for ever."""
    arguments = (lock, fn.word(microseconds), fn.int(0, 32))
    return Int(fn, _call(fn, "PyThread_acquire_lock_timed", "i32", *arguments), 32) == 1


def release(fn: Function, lock: Ptr) -> None:
    _call(fn, "PyThread_release_lock", "void", lock)


def nanoseconds(fn: Function) -> Int:
    """The monotonic clock."""
    if sys.version_info < (3, 13):
        return Int(fn, _call(fn, "_PyTime_GetMonotonicClock", "i64"))
    result = fn.buffer(8)
    _call(fn, "PyTime_MonotonicRaw", "i32", result)
    return result.load()


def write_at(fn: Function, descriptor: Int, data: Ptr, size: Int, offset: Int) -> Int:
    """The bytes written, which may be too few, or a negative number."""
    return Int(fn, _call(fn, "pwrite", "i64", descriptor.signed(32), data, size, offset))


def read_at(fn: Function, descriptor: Int, data: Ptr, size: Int, offset: Int) -> Int:
    return Int(fn, _call(fn, "pread", "i64", descriptor.signed(32), data, size, offset))
