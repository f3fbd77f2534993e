"""One execution of a program, from the side of the thread that asked for it."""

from __future__ import annotations

import ctypes
import os
import tempfile
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from headrace.errors import INTERNAL, Error, InternalError, OperationalError
from headrace.jit import take_violation
from headrace.plan.common import TableRef
from headrace.plan.profile import Profile, PythonCalls, Span
from headrace.runtime import exchange, memory, pages, scheduler
from headrace.runtime.activity import ExecutionState
from headrace.runtime.callbacks import OPEN_SPILL_FILE
from headrace.runtime.columns import to_arrow
from headrace.runtime.counters import read_counters, read_spills
from headrace.runtime.program import Context, Portion, Program
from headrace.runtime.records import Branch, Failure, Query, Task
from headrace.storage import Keeper
from headrace.storage.filing import CANNOT_WRITE, temporary_file
from headrace.storage.packets import Packet
from headrace.storage.segment import Partitions, Segment
from headrace.storage.table import Table
from headrace.types.sqltype import Value

if TYPE_CHECKING:
    import pyarrow as pa

CANCELLED = 3617
OUT_OF_MEMORY = 701
_CACHE_LINE = 64
_PROMPT_SECONDS = 0.05
_QUICKLY_FREED_BYTES = 64 << 20
_TICKS_BETWEEN_SIGNAL_CHECKS = 15


@dataclass(frozen=True)
class Order:
    """What to run, and on what. `check` raises an error if the query is no longer wanted."""

    program: Program
    tables: Mapping[TableRef, Table]
    parameters: Mapping[str, Value]
    dop: int
    check: Callable[[], None]
    keep: Keeper | None
    spill_folder: str | None
    is_sole: bool
    portion: Portion = field(default_factory=Portion)


class _Tasks:
    """An execution's native state, and all that it points into. It outlives every task."""

    running: dict[int, _Tasks] = {}  # noqa: RUF012 (by the address of the `Query`)

    def __init__(self, dispatcher: Any, order: Order) -> None:
        self.program = program = order.program
        self._spill_folder = order.spill_folder
        self._spill_lock = threading.Lock()
        self.exception: BaseException | None = None
        self.service_calls: Counter[int] = Counter()
        self.service_seconds: defaultdict[int, float] = defaultdict(float)
        self.lock = threading.RLock()
        self.is_open = False
        self._dispatcher = dispatcher
        self._process = os.getpid()
        counts = [branch.tasks or order.dop for branch in program.branches]
        sizes = [_whole_lines(branch.task_size) for branch in program.branches]
        shared = _whole_lines(program.shared_size + len(counts) * Branch.SIZE)
        self.state_size = shared + sum(map(int.__mul__, counts, sizes))
        self._state = bytearray(self.state_size + _CACHE_LINE)
        address = _whole_lines(ctypes.addressof(ctypes.c_char.from_buffer(self._state)))
        self.context = Context(
            address,
            order.tables,
            order.parameters,
            counts,
            has_tiny_queues=bool(dispatcher.random_state),
            page_bytes=dispatcher.pool.page_bytes,
            keep=order.keep,
            portion=order.portion,
        )
        self.query = query = Query.host(address)
        query.dispatcher = ctypes.addressof(dispatcher)
        query.slot_array, query.slot_count = program.code.slots_address, program.code.slot_count
        query.branch_array, query.branch_count = address + program.shared_size, len(counts)
        query.call_python = _SERVE_ADDRESS
        self.addresses: list[range] = []
        first_task = address + shared
        for number, (count, size) in enumerate(zip(counts, sizes, strict=True)):
            self.addresses.append(range(first_task, first_task + count * size, size))
            self._set_up_branch(number)
            first_task += count * size
        for name, bitmap in order.portion.bitmaps.items():
            target = address + program.bitmap_offsets[name]
            ctypes.memmove(target, ctypes.addressof(bitmap.record), ctypes.sizeof(bitmap.record))
        for setup in program.setups:
            setup(self.context)

    def _set_up_branch(self, number: int) -> None:
        code, tasks = self.program.branches[number], self.addresses[number]
        address = self.query.branch_array + number * Branch.SIZE
        branch = Branch.host(address)
        branch.steps, branch.step_count = code.steps.buffer_info()
        branch.marks, branch.mark_count = code.marks.buffer_info()
        branch.number = number
        branch.first_task, branch.task_size, branch.task_count = tasks.start, tasks.step, len(tasks)
        branch.step_times_offset, branch.descendants = code.state_size, code.descendants
        for index, task_address in enumerate(tasks):
            task = Task.host(task_address)
            task.query, task.branch, task.index = self.context.address, address, index

    def start(self, on_close: Callable[[], None]) -> None:
        self._on_close = on_close
        self.query.signal = scheduler.new_lock.run_briefly(True)
        _Tasks.running[self.context.address] = self
        self.is_open = True
        scheduler.start_branch.run_briefly(self.context.address, 0)

    @property
    def is_inherited(self) -> bool:
        """A forked child has none of the tasks."""
        return self._process != os.getpid()

    def trim(self) -> None:
        memory.trim(self._dispatcher.pool)

    def open_spill_file(self) -> None:
        with self._spill_lock:
            if not self.query.has_spill_file:
                self.query.spill_file = temporary_file(self._spill_folder)
                self.query.has_spill_file = 1

    def spill_error(self) -> OperationalError:
        return OperationalError(
            f"Could not spill to '{self._spill_folder or tempfile.gettempdir()}'. The disk may be "
            "full. Free some space, or raise max_memory.",
            CANNOT_WRITE,
        )

    def cancel(self) -> None:
        scheduler.fail.run_briefly(self.context.address, Failure.CANCELLED)

    def close(self) -> None:
        """If interrupted, this leaves the state alive, for a later call to free."""
        if self.is_inherited:
            return
        address = self.context.address
        if self.is_open:
            self.cancel()
        with self.lock:
            if not self.is_open:
                return
            while not scheduler.has_ended.run_briefly(address):
                scheduler.watch.run(address, _TICKS_BETWEEN_SIGNAL_CHECKS)
            self.is_open = False
            is_large = self.query.held_bytes > _QUICKLY_FREED_BYTES
            (memory.release_all.run if is_large else memory.release_all.run_briefly)(address)
            scheduler.free_lock.run_briefly(self.query.signal)
            self.context.pinned.clear()
            if self.query.has_spill_file:
                # Freeing gigabytes of a file takes long, and nobody needs to wait for that.
                threading.Thread(target=os.close, args=[self.query.spill_file]).start()
            del _Tasks.running[address]
        self._on_close()
        self.trim()


def _whole_lines(size: int) -> int:
    """Tasks must not share a cache line."""
    return -(-size // _CACHE_LINE) * _CACHE_LINE


def _serve(query: int, task: int, service: int, argument: int) -> int:
    """An exception cannot pass through generated code, so it is kept, and raised by the caller."""
    tasks = _Tasks.running[query]
    try:
        if service == OPEN_SPILL_FILE:
            tasks.open_spill_file()
        else:
            started = time.perf_counter()
            tasks.program.services[service](tasks.context, task, argument)
            tasks.service_calls[service] += 1
            tasks.service_seconds[service] += time.perf_counter() - started
    except BaseException as exception:
        tasks.exception = tasks.exception or exception
        scheduler.fail.run_briefly(query, Failure.IN_PYTHON)
        return 0
    return 1


_SERVE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(_serve)
_SERVE_ADDRESS = ctypes.cast(_SERVE, ctypes.c_void_p).value


class Execution:
    """Closing one, or dropping it, stops its tasks and frees its memory."""

    def __init__(self, dispatcher: Any, order: Order) -> None:
        self._tasks = _Tasks(dispatcher, order)
        self._program, self._check = order.program, order.check
        self.dop = order.dop
        self._is_cancelled = False
        self.started = self._ended = time.perf_counter()
        self._finalizer = weakref.finalize(self, _close_dropped, self._tasks)
        self._finalizer.atexit = False

    def start(self, on_close: Callable[[], None]) -> None:
        self._tasks.start(on_close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._tasks.close()

    def stops_promptly(self) -> bool:
        """Cancel it, and say whether closing it would be quick.

        It is not while a task decodes a large piece of a file, or with gigabytes to free.
        """
        tasks, deadline = self._tasks, time.monotonic() + _PROMPT_SECONDS
        if not tasks.is_open or tasks.is_inherited:
            return True
        tasks.cancel()
        with tasks.lock:
            while tasks.is_open and not scheduler.has_ended.run_briefly(tasks.context.address):
                if time.monotonic() > deadline:
                    return False
                scheduler.watch.run(tasks.context.address, 1)
        query = tasks.query
        return bool(query.failure != Failure.CANCELLED or query.held_bytes <= _QUICKLY_FREED_BYTES)

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._tasks.is_open:
            self._tasks.cancel()

    def batches(self) -> Iterator[list[pa.Array]]:
        """Tasks run on worker threads; this one only waits, so it can be interrupted."""
        tasks, address = self._tasks, self._tasks.context.address
        has_ended = False
        while not has_ended:
            with tasks.lock:
                if self._is_cancelled or not tasks.is_open:
                    raise _cancelled()
                scheduler.watch.run(address, _TICKS_BETWEEN_SIGNAL_CHECKS)
                has_ended = bool(scheduler.has_ended.run_briefly(address))
                self._ended = time.perf_counter()
                self._raise_failure()
                batch = self._collect()
            if not has_ended:
                self._check()
                self._program.code.review()
                tasks.trim()
            if batch is not None:
                yield batch

    def _collect(self) -> list[pa.Array] | None:
        result, address = self._program.result, self._tasks.context.address
        if result is None:
            return None
        packets = exchange.collect.run_briefly(address, address + result.port_offset)
        if not packets:
            return None
        arrays = to_arrow(packets, result.row_size, result.columns)
        pages.release_pages.run_briefly(address, packets)
        return arrays

    def _raise_failure(self) -> None:
        if self._program.is_checked and (site := take_violation()):
            raise InternalError(f"Generated code went out of bounds at {site}.", INTERNAL)
        failure = self._tasks.query.failure
        if failure >= Failure.FIRST_SITE:
            raise self._program.errors[failure - Failure.FIRST_SITE]()
        if failure == Failure.CANCELLED:
            raise _cancelled()
        if failure == Failure.OUT_OF_MEMORY:
            raise _out_of_memory()
        if failure == Failure.SPILL_FAILED:
            raise self._tasks.spill_error()
        if failure == Failure.IN_PYTHON:
            exception, self._tasks.exception = self._tasks.exception, None
            if isinstance(exception, Error):
                raise exception
            if isinstance(exception, MemoryError):
                raise _out_of_memory()
            raise InternalError(f"A task failed: {exception!r}", INTERNAL) from exception

    def take_segments(self, partition_count: int) -> Partitions:
        """What an Insert stored, in order."""
        stored, self._tasks.context.stored = self._tasks.context.stored, []
        partitions: list[list[Segment]] = [[] for _ in range(partition_count)]
        for number, _, segment in sorted(stored, key=lambda each: each[1]):
            partitions[number - 1].append(segment)
        return partitions

    def take_packets(self) -> dict[int | str, list[Packet]]:
        sent, self._tasks.context.sent = self._tasks.context.sent, {}
        return sent

    @property
    def state(self) -> ExecutionState:
        """Valid for as long as this object lives, even once it is closed."""
        tasks = self._tasks
        return ExecutionState(
            tasks.context.address, tasks.state_size, tasks.addresses, tasks.program
        )

    def profile(self) -> Profile:
        operators, tasks = read_counters(self._program, self._tasks.addresses)
        query, elapsed = self._tasks.query, self._ended - self.started
        peak_memory = self._tasks.state_size + query.peak_bytes
        workers = sum(map(len, self._tasks.addresses[1:]))
        spills = read_spills(self._program, self._tasks.context.address)
        return Profile(
            self.dop,
            operators,
            tasks,
            peak_memory,
            elapsed,
            query.overflows,
            workers,
            spills,
            branches=tuple(counters.branch for counters in self._program.counters),
            python_calls=self._python_calls(),
            optimizations=self._optimizations(elapsed),
        )

    def _python_calls(self) -> tuple[PythonCalls, ...]:
        calls, seconds = self._tasks.service_calls, self._tasks.service_seconds
        return tuple(
            PythonCalls(call, calls[service], seconds[service])
            for service, call in self._program.python_functions.items()
            if service in calls
        )

    def _optimizations(self, elapsed: float) -> tuple[Span, ...]:
        origin = Task.host(self._tasks.addresses[0][0]).timeline.started / 1e9
        spans = (
            Span("OPTIMIZING", max(start - origin, 0.0), min(end - origin, elapsed))
            for start, end in self._program.code.optimizations
        )
        return tuple(span for span in spans if span.start < span.end)


def _close_dropped(tasks: _Tasks) -> None:
    """The garbage collector may run on any thread, even a worker that `close` would wait for."""
    if tasks.is_open:
        threading.Thread(target=tasks.close, name="headrace-cleanup").start()


def _cancelled() -> OperationalError:
    return OperationalError("The query was cancelled.", CANCELLED)


def _out_of_memory() -> OperationalError:
    return OperationalError(
        "There is insufficient memory to run this query. Raise max_memory, or read less.",
        OUT_OF_MEMORY,
    )
