"""Memory for queries. Every block is charged to its query, and freed with it at the latest.

An allocation that fails has already failed the query when it gives null; its caller just returns.
"""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from headrace.jit import Function, Int, Number, Pointer, Ptr, Struct, routine, system
from headrace.runtime.records import Arena, Block, Failure, Pool, Query, Task
from headrace.runtime.scheduler import fail, holding

SIZE_CLASSES = 4 * 64
_ALIGNMENT = 64
_TRIMS_PER_LIMIT = 8
_SMALLEST_BLOCK = 1024
_PAGES_PER_ARENA_BLOCK = 4  # At most. Pages are smaller under a small budget.


def _free_list(pool: Pool, size_class: Int) -> Ptr:
    return pool.free_lists.spanning(SIZE_CLASSES * 8) + size_class * 8


def _round_up(wanted: Int) -> tuple[Int, Int]:
    """A size and its class. There are four classes to each doubling."""
    last = wanted.max(_SMALLEST_BLOCK) - 1
    shift = 61 - last.leading_zeros()
    quarters = last >> shift
    return (quarters + 1) << shift, shift * 4 + (quarters & 3)


def _new_block(fn: Function, size: Int, size_class: Int) -> Block:
    allocation = system.allocate(fn, size + 2 * _ALIGNMENT)
    block = fn.variable(fn.null())
    with fn.when(~allocation.is_null()):
        with fn.when(size >= system.HUGE_PAGE):
            system.prefer_huge_pages(fn, allocation, size)
        header = Block(allocation + (-allocation.address() & (_ALIGNMENT - 1)))
        header.allocation = allocation
        header.size = size
        header.size_class = size_class
        block.value = header.ptr
    return Block(block.value)


def _charge(fn: Function, query: Query, block: Block) -> None:
    block.previous = None
    block.next = query.blocks
    with fn.when(~query.blocks.is_null()):
        query.blocks.previous = block
    query.blocks = block
    query.held_bytes += block.size
    query.peak_bytes = query.peak_bytes.max(query.held_bytes)


@routine
def allocate(fn: Function, task: Task, wanted: Int) -> Ptr:
    """Uninitialised, and aligned to a cache line."""
    query = task.query
    pool = query.dispatcher.pool
    size, size_class = _round_up(wanted)
    found = fn.variable(fn.null())
    with holding(fn, pool.lock):
        granted = pool.in_use + size <= pool.limit
        with fn.when(granted):
            pool.in_use += size
            kept = Block(_free_list(pool, size_class).load_ptr())
            with fn.when(~kept.is_null()):
                _free_list(pool, size_class).store(kept.next.ptr)
                pool.kept -= size
                _charge(fn, query, kept)
                found.value = kept.ptr
    with fn.when(granted & found.value.is_null()):
        block = _new_block(fn, size, size_class)
        found.value = block.ptr
        with holding(fn, pool.lock):
            with fn.when(block.is_null()):
                pool.in_use -= size
            with fn.otherwise():
                _charge(fn, query, block)
    with fn.when(found.value.is_null()):
        fail(fn, query, Failure.OUT_OF_MEMORY)
        fn.ret()
    return found.value + _ALIGNMENT


def allocate_or_return(fn: Function, task: Task, size: Int | int) -> Ptr:
    memory = allocate(fn, task, size)
    fn.ret_if(memory.is_null())
    return memory.spanning(size)


@routine
def _release_block(fn: Function, query: Query, block: Block) -> None:
    pool = query.dispatcher.pool
    with holding(fn, pool.lock):
        with fn.when(block.previous.is_null()):
            query.blocks = block.next
        with fn.otherwise():
            block.previous.next = block.next
        with fn.when(~block.next.is_null()):
            block.next.previous = block.previous
        query.held_bytes -= block.size
        pool.in_use -= block.size
        keep = pool.kept + block.size <= pool.keep_limit
        with fn.when(keep):
            pool.kept += block.size
            free_list = _free_list(pool, block.size_class)
            block.next = Block(free_list.load_ptr())
            free_list.store(block.ptr)
        with fn.otherwise():
            pool.freed += block.size
    with fn.when(~keep):
        system.free(fn, block.allocation)


@routine
def release(fn: Function, query: Query, memory: Ptr) -> None:
    with fn.when(~memory.is_null()):
        _release_block(fn, query, Block(memory + -_ALIGNMENT))


@routine
def release_all(fn: Function, query: Query) -> None:
    with fn.loop() as loop:
        loop.leave_if(query.blocks.is_null())
        _release_block(fn, query, query.blocks)


@routine
def empty_pool(fn: Function, pool: Pool) -> None:
    with fn.range(0, SIZE_CLASSES) as size_class, fn.loop() as loop:
        block = Block(_free_list(pool, size_class).load_ptr())
        loop.leave_if(block.is_null())
        _free_list(pool, size_class).store(block.next.ptr)
        system.free(fn, block.allocation)


@routine
def arena_allocate(fn: Function, task: Task, arena: Arena, size: Int) -> Ptr:
    with fn.when(arena.end - arena.cursor < size, unlikely=True):
        largest = task.dispatcher.pool.page_bytes * _PAGES_PER_ARENA_BLOCK
        block_size = arena.size.min(largest).max(4 * _SMALLEST_BLOCK).max(size + 8)
        block = allocate_or_return(fn, task, block_size)
        block.store(arena.newest)
        arena.newest = block
        arena.cursor = block + 8
        arena.end = block + block_size
        arena.size += block_size
    start = arena.cursor
    arena.cursor = start + size
    return start


@routine
def release_arena(fn: Function, query: Query, arena: Arena) -> None:
    with fn.loop() as loop:
        block = arena.newest
        loop.leave_if(block.is_null())
        arena.newest = block.spanning(8).load_ptr()
        release(fn, query, block)
    arena.memory.clear(Arena.SIZE)


class Buffer(Struct):
    """Space that grows. `reserve` forgets its content when it does."""

    data = Pointer()
    capacity = Number()


@routine
def extend(fn: Function, task: Task, buffer: Buffer, kept: Int, size: Int) -> Int:
    """Make room for `size` bytes, of which the first `kept` stay. Gives 0 if there is none."""
    capacity = (size * 2).max(_SMALLEST_BLOCK)
    larger = allocate_or_return(fn, task, capacity)
    larger.copy_from(buffer.data.spanning(kept), kept)
    release(fn, task.query, buffer.data)
    buffer.data = larger
    buffer.capacity = capacity
    return fn.int(1)


@routine
def reserve(fn: Function, task: Task, buffer: Buffer, size: Int) -> Ptr:
    with fn.when(buffer.capacity <= size, unlikely=True):
        fn.ret_if(extend(fn, task, buffer, 0, size) == 0)
    return buffer.data


@routine
def adopt_arena(fn: Function, owner: Arena, other: Arena) -> None:
    """The other's bytes stay where they are, until the owner is released."""
    fn.ret_if(other.newest.is_null())
    oldest = fn.variable(other.newest)
    with fn.loop() as loop:
        earlier = oldest.value.spanning(8).load_ptr()
        loop.leave_if(earlier.is_null())
        oldest.value = earlier
    oldest.value.spanning(8).store(owner.newest)
    owner.newest = other.newest
    other.memory.clear(Arena.SIZE)


def trim(pool: Any) -> None:
    """glibc keeps what each thread frees for that thread, which soon adds up past the budget."""
    if pool.freed > pool.limit // _TRIMS_PER_LIMIT:
        pool.freed = 0
        if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            threading.Thread(target=malloc_trim, args=[0], name="headrace-cleanup").start()


def spare_bytes(task: Task) -> Int:
    """What may yet be taken before anything must spill. It may be negative."""
    pool = task.dispatcher.pool
    return pool.spill_above - pool.address_of("in_use").peek()


def working_bytes(task: Task) -> Int:
    """How much of what was spilled a task should read back at a time."""
    return spare_bytes(task).max(task.dispatcher.pool.least_work).quotient(task.branch.task_count)
