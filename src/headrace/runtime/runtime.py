"""A runtime: the schedulers, the pool of worker threads, and the memory that queries share."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from headrace.errors import InterfaceError, OperationalError
from headrace.runtime import activity, memory, scheduler
from headrace.runtime.admission import Admission, Grant
from headrace.runtime.execution import Execution, Order
from headrace.runtime.hardware import usable_cpus
from headrace.runtime.records import Dispatcher, Scheduler, WaitType, Worker

_NO_WORKERS = 8642
_SPIN_NANOSECONDS = 100_000
_MOST_MEMORY_KEPT = 256 << 20
_TINY_PAGE_BYTES = 256
_PAGES_PER_TASK = 32  # About what its scans, packets and directories take.
_BUFFER_POOL_SHARE = 0.4
_MOST_SLACK = 256 << 20  # For what is being decoded or encoded, and what allocators waste.
# Shares of the queries' memory.
_SPILL_LEVEL = 0.6
_GRANTED_SHARE = 0.4
_TRUSTED_SHARE = 1 / 16

_runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()


def automatic_workers(schedulers: int) -> int:
    """SQL Server's formula for 'max worker threads' at its default."""
    return 512 + max(schedulers - 4, 0) * (16 if schedulers <= 64 else 32)


def divided_memory(size: int) -> tuple[int, int]:
    """The bytes of the buffer pool, and those of the queries."""
    budget = size - min(size // 4, _MOST_SLACK)
    pool_bytes = int(budget * _BUFFER_POOL_SHARE)
    return pool_bytes, budget - pool_bytes


class Runtime:
    """With a `seed`, tasks are picked pseudo-randomly and queues hold one packet.

    On one scheduler, that replays the same interleaving every time. With `always_spills`,
    for tests, pages hold a few rows and go to disk at once.
    """

    def __init__(
        self,
        schedulers: int,
        max_memory: int,
        *,
        seed: int | None = None,
        always_spills: bool = False,
    ) -> None:
        self._scheduler_count = schedulers
        self._max_memory = max_memory
        self._seed, self._always_spills = seed, always_spills
        self._grantable = int(max_memory * _GRANTED_SHARE)
        self._page_bytes = 1 << min(max((max_memory // 1024).bit_length() - 1, 10), 16)
        if always_spills:
            self._page_bytes = _TINY_PAGE_BYTES
        self.max_workers = automatic_workers(schedulers)
        self._is_closed = False
        self._forget_threads()
        _runtimes.add(self)

    def _forget_threads(self) -> None:
        """Also what a forked child does, as it has none of its parent's threads."""
        self._lock = threading.RLock()
        self._dispatcher: Any = None
        self._workers: list[tuple[Any, threading.Thread]] = []
        self._executions: dict[Grant, weakref.ref[Execution]] = {}
        self._admission = Admission(self._grantable)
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
        dispatcher.pool.keep_limit = min(self._max_memory // 8, _MOST_MEMORY_KEPT)
        dispatcher.pool.page_bytes = self._page_bytes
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

    @property
    def trusted_bytes(self) -> int:
        """A join's table that is sure to be smaller needs no code to spill it."""
        return 0 if self._always_spills else int(self._max_memory * _TRUSTED_SHARE)

    def execute(self, order: Order) -> Execution:
        """Start a program once its turn has come, at a lower DOP if workers are too few."""
        program = order.program
        if not order.portion.is_repeat:
            program.code.begin_execution()
        parallel = sum(branch.tasks is None for branch in program.branches)
        serial = sum(branch.tasks or 0 for branch in program.branches)
        task_bytes = (serial + parallel * order.dop) * self._page_bytes * _PAGES_PER_TASK
        size = min(task_bytes + program.expected_bytes, self._grantable)
        grant = Grant(size, serial + parallel, order.is_sole)
        try:
            waited = self._admission.enter(grant, self.max_workers, order.check)
            with self._lock:
                self._ensure_started()
                self._count_wait(waited)
                return self._start_execution(order, grant, serial, parallel)
        except BaseException:
            self._admission.leave(grant)
            raise

    def _start_execution(self, order: Order, grant: Grant, serial: int, parallel: int) -> Execution:
        free = self.free_workers
        if serial + parallel > free:
            raise _too_few_workers()
        dop = min(order.dop, (free - serial) // parallel) if parallel else 1
        grant.workers = serial + parallel * dop
        while len(self._workers) < self._reserved_workers + grant.workers:
            self._add_worker()
        execution = Execution(self._dispatcher, replace(order, dop=dop))
        self._executions[grant] = weakref.ref(execution)
        self._reserved_workers += grant.workers
        self._share_memory()
        execution.start(on_close=lambda: self._finish(grant))
        return execution

    def record_timelines(self, records: bool) -> None:
        """Only a benchmark turns them off."""
        with self._lock:
            self._ensure_started()
            self._dispatcher.skips_timelines = not records

    def _count_wait(self, seconds: float) -> None:
        if seconds:
            total = self._dispatcher.wait_totals[WaitType.RESOURCE_SEMAPHORE]
            total.count += 1
            total.nanoseconds += int(seconds * 1e9)
            total.longest_nanoseconds = max(total.longest_nanoseconds, int(seconds * 1e9))

    def _share_memory(self) -> None:
        """What lies above the level of spilling is divided among the running queries."""
        pool, share = self._dispatcher.pool, self._max_memory // max(len(self._executions), 1)
        if self._always_spills:
            pool.spill_above, pool.least_spill, pool.least_work = 0, 0, 2 * self._page_bytes
        else:
            pool.spill_above = int(self._max_memory * _SPILL_LEVEL)
            pool.least_spill, pool.least_work = share // 32, share // 8

    def _ensure_started(self) -> None:
        if self._is_closed:
            raise InterfaceError("The connection is closed.")
        if self._dispatcher is None:
            self._start()

    def _finish(self, grant: Grant) -> None:
        with self._lock:
            del self._executions[grant]
            self._reserved_workers -= grant.workers
            if self._dispatcher is not None:
                self._share_memory()
        self._admission.leave(grant)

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
