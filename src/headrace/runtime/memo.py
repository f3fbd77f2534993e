"""Remembers what Python gave for a call's arguments, so that it is asked once for each value.

A key is the row of arguments, with the bytes of its long strings after it in place of their
addresses. A memo that is full forgets everything, and grows if it may.
"""

from __future__ import annotations

from headrace.jit import Array, Function, Int, Number, Pointer, Ptr, Struct, routine
from headrace.runtime.callbacks import call_python
from headrace.runtime.memory import (
    allocate_or_return,
    arena_allocate,
    release,
    release_arena,
    spare_bytes,
)
from headrace.runtime.records import Arena, Task
from headrace.runtime.spill import RowFormat, each_long_string
from headrace.storage.words import hash_words, mix

_LONGEST_KEY = 256
_FIRST_SLOTS = 1 << 8
_MOST_SLOTS = 1 << 16
_BYTES_PER_SLOT = 64  # That the entries may take, on average.


class Memo(Struct):
    slot_array = Pointer()
    slot_count = Number()
    room = Number()
    entries = Arena.embedded()


class _Entry(Struct):
    """The result's row follows it, and then the key."""

    digest = Number()
    key_bytes = Number()


def _make_key(fn: Function, row: Ptr, format: RowFormat) -> tuple[Ptr, Int]:
    """The key and its size, in whole words; that is 0 if it would be too long."""
    key, size = fn.buffer(_LONGEST_KEY), fn.counter(format.row_size)
    with fn.block() as done:
        with fn.block() as fitting:
            fitting.leave_if(size.value > _LONGEST_KEY)
            with fn.range(0, format.row_size, 8) as offset:
                (key + offset).store((row + offset).peek())
            with each_long_string(fn, key, format) as (address, length):
                end = size.value + ((length + 7) & -8)
                fitting.leave_if(end > _LONGEST_KEY)
                (key + (end - 8)).store(fn.int(0))
                (key + size.value).copy_from(address.load_ptr().spanning(length), length)
                address.store(fn.int(0))
                size.value = end
            done.leave()
        size.value = 0
    return key, size.value


@routine
def _renew(fn: Function, task: Task, memo: Memo) -> Int:
    larger = (memo.slot_count * 16).max(_FIRST_SLOTS).min(_MOST_SLOTS)
    has_memory = spare_bytes(task) > larger * _BYTES_PER_SLOT * task.branch.task_count * 16
    release_arena(fn, task.query, memo.entries)
    release(fn, task.query, memo.slot_array)
    memo.slot_array = None
    memo.slot_count = has_memory.select(larger, _FIRST_SLOTS)
    slots = allocate_or_return(fn, task, memo.slot_count * 8)
    slots.clear(memo.slot_count * 8)
    memo.slot_array, memo.room = slots, memo.slot_count >> 1
    return fn.int(1)


@routine
def call_remembering(
    fn: Function,
    task: Task,
    memo: Memo,
    service: Int,
    buffer: Ptr,
    arguments: RowFormat,
    result: RowFormat,
) -> Int:
    """Replace the arguments by the result, which lasts until the next call. Gives 0 on failure."""
    key, size = _make_key(fn, buffer.spanning(arguments.row_size), arguments)
    with fn.when(size == 0):
        call_python(fn, task, service, buffer)
        fn.ret(1)
    with fn.when((memo.room == 0) | (memo.entries.size > memo.slot_count * _BYTES_PER_SLOT)):
        fn.ret_if(_renew(fn, task, memo) == 0)
    state = fn.counter()
    with fn.range(0, size, 8) as offset:
        state.value = mix(state.value ^ (key + offset).load())
    digest, slots = hash_words(state.value), Array(memo.slot_array, memo.slot_count)
    answer, key_offset = buffer.spanning(result.row_size), result.row_size + _Entry.SIZE
    slot = fn.counter(digest >> 32)
    with fn.loop() as probe:
        slot.value = (slot.value + 1) & (memo.slot_count - 1)
        entry = _Entry(slots.address(slot.value).load_ptr())
        probe.leave_if(entry.is_null())
        probe.repeat_if((entry.digest != digest) | (entry.key_bytes != size))
        known = entry.ptr.spanning(key_offset + size)
        with fn.range(0, size, 8) as offset:
            probe.repeat_if((known + (key_offset + offset)).load() != (key + offset).load())
        with fn.range(0, result.row_size, 8) as offset:
            (answer + offset).store((known + (offset + _Entry.SIZE)).peek())
        fn.ret(1)

    call_python(fn, task, service, buffer)
    with each_long_string(fn, answer, result) as (address, length):
        fn.ret_if(length > _LONGEST_KEY, 1)
        text = arena_allocate(fn, task, memo.entries, length)
        fn.ret_if(text.is_null())
        text.spanning(length).copy_from(address.load_ptr().spanning(length), length)
        address.store(text)
    entry = _Entry(arena_allocate(fn, task, memo.entries, key_offset + size))
    fn.ret_if(entry.is_null())
    entry.digest, entry.key_bytes = digest, size
    known = entry.ptr.spanning(key_offset + size)
    (known + _Entry.SIZE).copy_from(answer, result.row_size)
    (known + key_offset).copy_from(key, size)
    slots.address(slot.value).store(entry.ptr)
    memo.room -= 1
    return fn.int(1)
