"""A runtime: the schedulers, the pool of worker threads, and the memory that queries share."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from headrace.errors import InterfaceError, OperationalError
from headrace.plan.common import TableRef
from headrace.runtime import activity, memory, scheduler
from headrace.runtime.execution import Execution
from headrace.runtime.hardware import usable_cpus
from headrace.runtime.program import Program
from headrace.runtime.records import Dispatcher, Scheduler, Worker
from headrace.storage import Keeper
from headrace.storage.table import Table
from headrace.types.sqltype import Value

_NO_WORKERS = 8642
_SPIN_NANOSECONDS = 100_000
_MOST_MEMORY_KEPT = 256 << 20

_runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()


def automatic_workers(schedulers: int) -> int:
    """SQL Server's formula for 'max worker threads' at its default."""
    return 512 + max(schedulers - 4, 0) * (16 if schedulers <= 64 else 32)


class Runtime:
    """With a `seed`, tasks are picked pseudo-randomly and queues hold one packet.

    On one scheduler, that replays the same interleaving every time.
    """

    def __init__(self, schedulers: int, max_memory: int, *, seed: int | None = None) -> None:
        self._scheduler_count = schedulers
        self._max_memory = max_memory
        self._seed = seed
        self.max_workers = automatic_workers(schedulers)
        self._is_closed = False
        self._forget_threads()
        _runtimes.add(self)

    def _forget_threads(self) -> None:
        """Also what a forked child does, as it has none of its parent's threads."""
        self._lock = threading.RLock()
        self._dispatcher: Any = None
        self._workers: list[tuple[Any, threading.Thread]] = []
        self._executions: dict[object, weakref.ref[Execution]] = {}
        self._reserved_workers = 0

    def _start(self) -> None:
        count = self._scheduler_count
        self._arrays = ctypes.create_string_buffer(count * Scheduler.SIZE + memory.SIZE_CLASSES * 8)
        first = ctypes.addressof(self._arrays)
        for number in range(count - 1):
            address = first + number * Scheduler.SIZE
            Scheduler.host(address).next_idle = address + Scheduler.SIZE
        dispatcher = Dispatcher.new(
            lock=scheduler.new_lock.run_briefly(False),
            scheduler_array=first,
            scheduler_count=count,
            idle_schedulers=first,
            spin_nanoseconds=_SPIN_NANOSECONDS if 1 < count <= usable_cpus() else 0,
            random_state=0 if self._seed is None else hash((self._seed, 0)) | 1,
        )
        dispatcher.pool.lock = scheduler.new_lock.run_briefly(False)
        dispatcher.pool.limit = min(self._max_memory, 2**62)
        dispatcher.pool.keep_limit = min(self._max_memory // 4, _MOST_MEMORY_KEPT)
        dispatcher.pool.free_lists = first + count * Scheduler.SIZE
        self._dispatcher = dispatcher

    def _add_worker(self) -> None:
        worker = Worker.new(signal=scheduler.new_lock.run_briefly(True))
        name = f"headrace-worker-{len(self._workers)}"
        thread = threading.Thread(None, _work, name, (self._dispatcher, worker), daemon=True)
        try:
            thread.start()
        except RuntimeError:
            scheduler.free_lock.run_briefly(worker.signal)
            raise _too_few_workers() from None
        self._workers.append((worker, thread))
        scheduler.add_worker.run_briefly(*map(ctypes.addressof, (self._dispatcher, worker)))

    def execute(
        self,
        program: Program,
        tables: Mapping[TableRef, Table],
        parameters: Mapping[str, Value],
        dop: int,
        keep: Keeper | None = None,
    ) -> Execution:
        """Start a program, at a lower DOP if there are not enough workers for this one."""
        program.code.begin_execution()
        parallel = sum(branch.is_parallel for branch in program.branches)
        serial = len(program.branches) - parallel
        with self._lock:
            self._ensure_started()
            free = self.free_workers
            if serial + parallel > free:
                raise _too_few_workers()
            dop = min(dop, (free - serial) // parallel) if parallel else 1
            tasks = serial + parallel * dop
            while len(self._workers) < self._reserved_workers + tasks:
                self._add_worker()
            execution = Execution(self._dispatcher, program, tables, parameters, dop, keep)
            ticket = object()
            self._executions[ticket] = weakref.ref(execution)
            self._reserved_workers += tasks
            execution.start(on_close=lambda: self._finish(ticket, tasks))
        return execution

    def _ensure_started(self) -> None:
        if self._is_closed:
            raise InterfaceError("The connection is closed.")
        if self._dispatcher is None:
            self._start()

    def _finish(self, ticket: object, workers: int) -> None:
        with self._lock:
            del self._executions[ticket]
            self._reserved_workers -= workers

    @property
    def free_workers(self) -> int:
        return self.max_workers - self._reserved_workers

    def observe(self, executions: Sequence[Execution]) -> activity.Activity:
        with self._lock:
            self._ensure_started()
            workers = [worker for worker, _ in self._workers]
            return activity.observe(self._dispatcher, workers, [each.state for each in executions])

    def clear_waits(self) -> None:
        with self._lock:
            self._ensure_started()
            activity.clear_waits.run_briefly(ctypes.addressof(self._dispatcher))

    @property
    def memory_in_use(self) -> int:
        return 0 if self._dispatcher is None else int(self._dispatcher.pool.in_use)

    def close(self) -> None:
        """Cancel what is running, end the workers, and free the memory."""
        with self._lock:
            self._is_closed = True
            executions = [reference() for reference in self._executions.copy().values()]
        for execution in filter(None, executions):
            execution.close()
        with self._lock:
            dispatcher, self._dispatcher = self._dispatcher, None
            workers, self._workers = self._workers, []
        if dispatcher is None:
            return
        for worker, _ in workers:
            scheduler.dismiss.run_briefly(ctypes.addressof(worker))
        for worker, thread in workers:
            thread.join()
            scheduler.free_lock.run_briefly(worker.signal)
        memory.empty_pool.run_briefly(ctypes.addressof(dispatcher.pool))
        scheduler.free_lock.run_briefly(dispatcher.pool.lock)
        scheduler.free_lock.run_briefly(dispatcher.lock)


def _work(dispatcher: Any, worker: Any) -> None:
    """The thread holds both records, so they outlive it."""
    scheduler.work.run(ctypes.addressof(dispatcher), ctypes.addressof(worker))


def _too_few_workers() -> OperationalError:
    return OperationalError(
        "The query processor could not start the necessary thread resources for parallel "
        "query execution.",
        _NO_WORKERS,
    )


@atexit.register
def _close_all() -> None:
    """No task may still be running when the interpreter frees the data under it."""
    for runtime in list(_runtimes):
        runtime.close()


def _forget_all_threads() -> None:
    for runtime in list(_runtimes):
        runtime._forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all_threads)
