"""What each task was doing when, in a fixed amount of memory however long it runs.

Each time that a task gets a scheduler back, it adds a stretch. When there is no room, neighbours
are added together: their totals stay exact, and only the order of events within one is lost.
"""

from __future__ import annotations

from typing import Any

from headrace.jit import Array, Function, Int, routine
from headrace.plan.profile import RUNNABLE, RUNNING, Span
from headrace.runtime.records import TIMELINE_STRETCHES, Stretch, Timeline, WaitType

_WORDS = Stretch.SIZE // 8


def _length(fn: Function, stretch: Stretch) -> Int:
    total = fn.counter()
    with fn.range(0, _WORDS) as word:
        total.value += Array(stretch.ptr, _WORDS)[word]
    return total.value


@routine
def _append(fn: Function, timeline: Timeline, new: Stretch) -> None:
    last = timeline.stretches[(timeline.count - 1).max(0)]
    with fn.when((timeline.count > 0) & (_length(fn, last) < timeline.grain)):
        with fn.range(0, _WORDS) as word:
            Array(last.ptr, _WORDS)[word] += Array(new.ptr, _WORDS)[word]
        fn.ret()
    with fn.range(0, _WORDS) as word:
        target = timeline.stretches[timeline.count]
        Array(target.ptr, _WORDS)[word] = Array(new.ptr, _WORDS)[word]
    timeline.count += 1


@routine
def record(
    fn: Function, timeline: Timeline, running: Int, wait_type: Int, waiting: Int, runnable: Int
) -> None:
    new = Stretch(fn.buffer(Stretch.SIZE))
    new.memory.clear(Stretch.SIZE)
    new.running, new.runnable = running, runnable
    Array(new.waiting.ptr, len(WaitType))[wait_type] = waiting
    _append(fn, timeline, new)
    fn.ret_if(timeline.count < TIMELINE_STRETCHES)
    total = fn.counter()
    with fn.range(0, TIMELINE_STRETCHES) as number:
        total.value += _length(fn, timeline.stretches[number])
    timeline.grain, timeline.count = total.value.quotient(TIMELINE_STRETCHES // 2) + 1, 0
    with fn.range(0, TIMELINE_STRETCHES) as number:
        _append(fn, timeline, timeline.stretches[number])


def spans_of(task: Any, origin: int) -> tuple[Span, ...]:
    """Of a task that has ended, in seconds from `origin` on the monotonic clock."""
    timeline, lengths = task.timeline, []
    for stretch in timeline.storage[: timeline.count]:
        waits = ((kind.name, stretch.waiting[kind].nanoseconds) for kind in WaitType)
        lengths += [(RUNNING, stretch.running), *waits, (RUNNABLE, stretch.runnable)]
    lengths.append((RUNNING, task.waiting_since - task.running_since))
    spans, start = [], timeline.started - origin
    for state, length in lengths:
        if length > 0:
            spans.append(Span(state, start / 1e9, (start + length) / 1e9))
            start += length
    return tuple(spans)
