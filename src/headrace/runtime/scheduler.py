"""Cooperative scheduling, in generated code, so that handing over never needs the GIL.

A task is runnable, running or waiting. `dispatch` pairs runnable tasks with idle schedulers and
wakes their workers. A running task gives its scheduler up when it waits or ends, or when it sees
that its quantum has expired. The thread that waits for a query is the clock that says so.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace.jit import Array, Bool, Function, Int, Ptr, StructArray, routine, system
from headrace.runtime.records import (
    ANY_TASK,
    DONE,
    FIRST_JUMP,
    Branch,
    Condition,
    Dispatcher,
    Interrupt,
    Query,
    StepTime,
    Task,
    WaitType,
    Worker,
)
from headrace.runtime.timeline import record

QUANTUM_NANOSECONDS = 4_000_000
_TICK_MICROSECONDS = 2_000
_LOCK_SPINS = 200


@routine
def new_lock(fn: Function, held: Int) -> Ptr:
    lock = system.new_lock(fn)
    with fn.when((held != 0) & ~lock.is_null()):
        system.acquire(fn, lock)
    return lock


@routine
def free_lock(fn: Function, lock: Ptr) -> None:
    system.free_lock(fn, lock)


@routine
def take_lock(fn: Function, lock: Ptr) -> None:
    with fn.range(0, _LOCK_SPINS):
        fn.ret_if(system.acquire(fn, lock, 0))
        fn.spin_hint()
    system.acquire(fn, lock)


@contextmanager
def holding(fn: Function, lock: Ptr) -> Iterator[None]:
    """The body must not return."""
    take_lock(fn, lock)
    yield
    system.release(fn, lock)


# Everything from here to `wait_until` is called with the dispatcher's lock held.


@routine
def _enqueue(fn: Function, dispatcher: Dispatcher, task: Task) -> None:
    task.next = None
    task.runnable_since = system.nanoseconds(fn)
    with fn.when(dispatcher.first_runnable.is_null()):
        dispatcher.first_runnable = task
    with fn.otherwise():
        dispatcher.last_runnable.next = task
    dispatcher.last_runnable = task
    dispatcher.runnable_count += 1


def _dequeue(dispatcher: Dispatcher) -> Task:
    task = dispatcher.first_runnable
    dispatcher.first_runnable = task.next
    dispatcher.runnable_count -= 1
    return task


def _shuffle(fn: Function, dispatcher: Dispatcher) -> None:
    """Rotate the run queue by the next number of an xorshift generator."""
    state = dispatcher.random_state
    state ^= state << 13
    state ^= state >> 7
    state ^= state << 17
    dispatcher.random_state = state
    with fn.range(0, (state >> 33).remainder(dispatcher.runnable_count)):
        _enqueue(fn, dispatcher, _dequeue(dispatcher))


@routine
def _dispatch(fn: Function, dispatcher: Dispatcher) -> None:
    with fn.loop() as loop:
        scheduler = dispatcher.idle_schedulers
        loop.leave_if(scheduler.is_null() | (dispatcher.runnable_count == 0))
        with fn.when(dispatcher.random_state != 0):
            _shuffle(fn, dispatcher)
        task = _dequeue(dispatcher)
        dispatcher.idle_schedulers = scheduler.next_idle
        scheduler.task = task
        task.scheduler = task.last_scheduler = scheduler
        task.running_since = system.nanoseconds(fn)
        with fn.when(task.worker.is_null()):
            # The runtime reserved a worker for every task before the query started.
            worker = dispatcher.idle_workers
            dispatcher.idle_workers = worker.next_idle
            worker.task = task
            task.worker = worker
        for switcher in (scheduler, task.worker, task):
            switcher.switches += 1
        system.release(fn, task.worker.signal)


@routine
def _release_scheduler(fn: Function, dispatcher: Dispatcher, task: Task) -> None:
    task.waiting_since = system.nanoseconds(fn)
    busy = task.waiting_since - task.running_since
    task.running_nanoseconds += busy
    with fn.when(task.interrupt == Interrupt.YIELD):
        task.address_of("interrupt").store_atomic(Interrupt.NONE)
    scheduler = task.scheduler
    scheduler.busy_nanoseconds += busy
    scheduler.task = None
    task.scheduler = None
    scheduler.next_idle = dispatcher.idle_schedulers
    dispatcher.idle_schedulers = scheduler
    _dispatch(fn, dispatcher)
    query = task.query
    with fn.when((query.blocked_tasks == query.live_tasks) & (query.live_tasks > 0)):
        _end_stall(fn, query)


def _end_stall(fn: Function, query: Query) -> None:
    """Every task waits for another. Wake the producers, so that some overflow their queues."""
    query.stalls += 1
    with _each_task(fn, query, fn.int(0)) as task:
        with fn.when(~task.waiting_on.is_null() & (task.wait_type == WaitType.CXPACKET)):
            notify(fn, query.dispatcher, task.waiting_on)


@contextmanager
def _each_task(fn: Function, query: Query, first: Int) -> Iterator[Task]:
    """Of a branch and all that feed it."""
    branches = query.branches
    with fn.range(first, first + branches[first].descendants + 1) as number:
        with fn.range(0, branches[number].task_count) as index:
            yield branches[number].task(index)


def _is_blocked(task: Task) -> Int:
    return (task.wait_type != WaitType.ASYNC_NETWORK_IO).unsigned()


@routine
def _sleep(fn: Function, dispatcher: Dispatcher, worker: Worker) -> None:
    """Waking a sleeping CPU is slow, so spin a little first while no one else needs this one."""
    deadline = system.nanoseconds(fn) + dispatcher.spin_nanoseconds
    with fn.loop() as spin:
        fn.ret_if(system.acquire(fn, worker.signal, 0))
        spin.leave_if(dispatcher.address_of("idle_schedulers").peek() == 0)
        spin.leave_if(system.nanoseconds(fn) >= deadline)
        fn.spin_hint()
    system.acquire(fn, worker.signal)


@routine
def _suspend(fn: Function, task: Task) -> None:
    """Give up the scheduler and the lock, and return with both."""
    dispatcher, run_since = task.dispatcher, task.running_since
    _release_scheduler(fn, dispatcher, task)
    system.release(fn, dispatcher.lock)
    _sleep(fn, dispatcher, task.worker)
    take_lock(fn, dispatcher.lock)
    waited = task.running_since - task.waiting_since
    runnable = (task.running_since - task.runnable_since).min(waited)
    with fn.when(dispatcher.skips_timelines == 0):
        ran = task.waiting_since - run_since
        record(fn, task.timeline, ran, task.wait_type, waited - runnable, runnable)
    for total in (task.waits[task.wait_type], dispatcher.waits[task.wait_type]):
        total.count += 1
        total.nanoseconds += waited
        total.longest_nanoseconds = total.longest_nanoseconds.max(waited)
        total.signal_nanoseconds += runnable


@routine
def notify(fn: Function, dispatcher: Dispatcher, condition: Condition) -> None:
    with fn.loop() as loop:
        task = condition.waiters
        loop.leave_if(task.is_null())
        condition.waiters = task.next
        task.waiting_on = None
        task.query.blocked_tasks -= _is_blocked(task)
        _enqueue(fn, dispatcher, task)
    _dispatch(fn, dispatcher)


@routine
def _wait(fn: Function, task: Task, condition: Condition) -> None:
    task.next = condition.waiters
    condition.waiters = task
    task.waiting_on = condition
    task.query.blocked_tasks += _is_blocked(task)
    _suspend(fn, task)


@routine
def wake_caller(fn: Function, query: Query) -> None:
    with fn.when(query.signalled == 0):
        query.signalled = 1
        system.release(fn, query.signal)


@routine
def _stop(fn: Function, query: Query, first: Int) -> None:
    """Stop a branch and all that feed it. Their tasks end at their next poll or wait."""
    with _each_task(fn, query, first) as task:
        task.branch.started = 1
        task.address_of("interrupt").store_atomic(Interrupt.STOP)
        with fn.when(~task.waiting_on.is_null()):
            notify(fn, query.dispatcher, task.waiting_on)


def wait_until(
    fn: Function,
    task: Task,
    condition: Condition,
    wait_type: WaitType | Int,
    is_ready: Callable[[], Bool],
    branch: Int | None = None,
    index: Int | int = ANY_TASK,
) -> None:
    """Wait for a task of `branch`, by default this task's own. Returns early if it is stopped."""
    with fn.loop() as loop:
        loop.leave_if(is_stopped(task))
        loop.leave_if(is_ready())
        task.wait_type = wait_type
        task.awaited_branch = task.branch.number if branch is None else branch
        task.awaited_index = index
        _wait(fn, task, condition)


def is_stopped(task: Task) -> Bool:
    return task.address_of("interrupt").peek() == Interrupt.STOP


@routine
def start_branch(fn: Function, query: Query, number: Int) -> None:
    """The first consumer to need an exchange's rows starts its producers."""
    dispatcher = query.dispatcher
    branch = query.branches[number]
    with holding(fn, dispatcher.lock), fn.when(branch.started == 0):
        branch.started = 1
        query.live_tasks += branch.task_count
        with fn.range(0, branch.task_count) as index:
            task = branch.task(index)
            _enqueue(fn, dispatcher, task)
            task.timeline.started = task.runnable_since
        _dispatch(fn, dispatcher)


@routine
def stop_branch(fn: Function, query: Query, number: Int) -> None:
    with holding(fn, query.dispatcher.lock):
        _stop(fn, query, number)


@routine
def fail(fn: Function, query: Query, failure: Int) -> None:
    """Stop every task. The first failure is the query's; one that has ended has none."""
    with holding(fn, query.dispatcher.lock):
        with fn.when((query.failure == 0) & (query.live_tasks > 0)):
            query.failure = failure
            _stop(fn, query, 0)


@routine
def attend(fn: Function, task: Task) -> Int:
    """What a task does when its interrupt word is set. Gives 1 if it must stop."""
    dispatcher = task.dispatcher
    with holding(fn, dispatcher.lock), fn.when(~is_stopped(task)):
        task.address_of("interrupt").store_atomic(Interrupt.NONE)
        with fn.when(dispatcher.runnable_count > 0):
            task.wait_type = WaitType.SOS_SCHEDULER_YIELD
            task.scheduler.yields += 1
            _enqueue(fn, dispatcher, task)
            _suspend(fn, task)
    return is_stopped(task).unsigned()


def poll(fn: Function, task: Task, on_interrupt: Callable[[], None] = lambda: None) -> None:
    """Yield if the quantum has expired, and leave the function if the task is stopped."""
    with fn.when(task.address_of("interrupt").peek() != 0, unlikely=True):
        on_interrupt()
        fn.ret_if(attend(fn, task) != 0)


def _clocks(fn: Function, task: Task) -> tuple[Int, Int]:
    """The time, and how long the task has held a scheduler."""
    now = system.nanoseconds(fn)
    return now, task.running_nanoseconds + now - task.running_since


@routine
def _run_steps(fn: Function, task: Task, branch: Branch) -> None:
    steps = Array(branch.steps, branch.step_count)
    times = StructArray(StepTime, task.ptr + branch.step_times_offset, branch.step_count)
    step, turn = fn.counter(), fn.counter(task.index)
    with fn.loop() as morsels:
        morsels.leave_if(step.value == branch.step_count)
        with fn.when(task.dispatcher.random_state != 0):
            attend(fn, task)
        poll(fn, task)
        slot = task.query.slots[steps[step.value]]
        turn.value += 1
        alternates = ~slot.alternate.is_null() & ((turn.value & 1) == 0)
        current = fn.pointer(slot.address_of("code").load_atomic())
        started, run_before = _clocks(fn, task)
        status = fn.call_pointer(alternates.select(slot.alternate, current), task.ptr)
        ended, run_after = _clocks(fn, task)
        slot.address_of("nanoseconds").fetch_add(run_after - run_before - task.python_nanoseconds)
        task.python_nanoseconds = 0
        times[step.value].elapsed_nanoseconds += ended - started
        times[step.value].running_nanoseconds += run_after - run_before
        times[step.value].has_finished = ((status == DONE) & ~is_stopped(task)).unsigned()
        step.value += (status == DONE).unsigned()
        with fn.when(status >= FIRST_JUMP):
            step.value = Array(branch.marks, branch.mark_count)[status - FIRST_JUMP]


@routine
def add_worker(fn: Function, dispatcher: Dispatcher, worker: Worker) -> None:
    with holding(fn, dispatcher.lock):
        _make_idle(dispatcher, worker)


def _make_idle(dispatcher: Dispatcher, worker: Worker) -> None:
    worker.task = None
    worker.next_idle = dispatcher.idle_workers
    dispatcher.idle_workers = worker


@routine
def work(fn: Function, dispatcher: Dispatcher, worker: Worker) -> None:
    """A worker thread's whole life. It ends when it is woken without a task."""
    with fn.loop() as loop:
        _sleep(fn, dispatcher, worker)
        task = worker.task
        loop.leave_if(task.is_null())
        record(fn, task.timeline, 0, 0, 0, task.running_since - task.timeline.started)
        _run_steps(fn, task, task.branch)
        with holding(fn, dispatcher.lock):
            # Idle first, so that this thread takes the next new task itself.
            _make_idle(dispatcher, worker)
            worker.finished_tasks += 1
            task.is_done = 1
            query = task.query
            query.live_tasks -= 1
            _release_scheduler(fn, dispatcher, task)
            with fn.when(query.live_tasks == 0):
                wake_caller(fn, query)


@routine
def dismiss(fn: Function, worker: Worker) -> None:
    system.release(fn, worker.signal)


def _expire_quanta(fn: Function, dispatcher: Dispatcher) -> None:
    """Even if no task is waiting for its turn: an interrupt also brings counters up to date."""
    now = system.nanoseconds(fn)
    with fn.when(dispatcher.random_state == 0):
        with fn.range(0, dispatcher.scheduler_count) as number:
            task = dispatcher.schedulers[number].task
            with fn.when(~task.is_null()):
                expired = now - task.running_since >= QUANTUM_NANOSECONDS
                with fn.when(expired & (task.interrupt == Interrupt.NONE)):
                    task.address_of("interrupt").store_atomic(Interrupt.YIELD)


@routine
def watch(fn: Function, query: Query, ticks: Int) -> None:
    """Wait for rows or the query's end, for at most `ticks`, and keep time for the schedulers."""
    dispatcher = query.dispatcher
    with fn.range(0, ticks):
        woken = system.acquire(fn, query.signal, _TICK_MICROSECONDS)
        with holding(fn, dispatcher.lock):
            with fn.when(woken):
                query.signalled = 0
            _expire_quanta(fn, dispatcher)
        fn.ret_if(woken)


@routine
def has_ended(fn: Function, query: Query) -> Int:
    """Once this gives 1, no worker touches the query again."""
    with holding(fn, query.dispatcher.lock):
        ended = query.live_tasks == 0
    return ended.unsigned()
