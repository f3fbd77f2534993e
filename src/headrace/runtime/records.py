"""The records that the scheduler, generated code and Python share.

One lock, the dispatcher's, guards every queue, condition and exchange of a runtime. It is taken
once for each packet or wait, never for each row, and nothing is allocated while it is held.
"""

from __future__ import annotations

from enum import IntEnum

from headrace.jit import Int, Number, Pointer, Ref, Struct, StructArray

# What a step returns: a step does one morsel of work for each call.
DONE = 0
MORE = 1
FIRST_JUMP = 2  # From here on: go to the step of that mark of the branch.

ANY_TASK = -1
TIMELINE_STRETCHES = 192


class Interrupt(IntEnum):
    NONE = 0
    YIELD = 1
    STOP = 2


class Failure(IntEnum):
    """Why a query failed. From FIRST_SITE on, the code is an index into its program's errors."""

    NONE = 0
    CANCELLED = 1
    OUT_OF_MEMORY = 2
    IN_PYTHON = 3
    SPILL_FAILED = 4
    FIRST_SITE = 5


class WaitType(IntEnum):
    CXPACKET = 0  # A producer's queue is full.
    CXCONSUMER = 1  # A consumer has no packet.
    HTBUILD = 2  # Other tasks are still building a shared hash table.
    CXSYNC_CONSUMER = 3  # Other tasks have not reached a barrier.
    SOS_SCHEDULER_YIELD = 4
    ASYNC_NETWORK_IO = 5  # The client is not reading its rows.
    RESOURCE_SEMAPHORE = 6  # A query has not started, as others have the memory or the workers.


class Condition(Struct):
    """The tasks that wait for something to change."""

    waiters = Ref(lambda: Task)


class Block(Struct):
    """The header before each allocation."""

    next = Ref(lambda: Block)  # In its query's list, or in the pool's.
    previous = Ref(lambda: Block)
    size = Number()
    size_class = Number()
    allocation = Pointer()  # As the system gave it, before alignment.


class Pool(Struct):
    """A runtime's memory. Freed blocks are kept for reuse, which spares their page faults."""

    lock = Pointer()
    in_use = Number()
    limit = Number()
    kept = Number()
    keep_limit = Number()
    freed = Number()  # What has gone back to the C library since that was last trimmed.
    free_lists = Pointer()
    page_bytes = Number()  # Of a full page of rows.
    spill_above = Number()  # With more in use, operators write what they hold to disk.
    # For all the tasks of an operator: less than this is not worth spilling,
    least_spill = Number()
    least_work = Number()  # and it may read this much back, however little is free.


class Arena(Struct):
    """Bytes that are freed all at once. Each of its blocks starts with a link to the last."""

    cursor = Pointer()
    end = Pointer()
    newest = Pointer()
    size = Number()


class Scheduler(Struct):
    """The right to run: one task holds it at a time."""

    task = Ref(lambda: Task)
    next_idle = Ref(lambda: Scheduler)
    switches = Number()
    yields = Number()
    busy_nanoseconds = Number()


class Worker(Struct):
    """An OS thread. It sleeps on `signal` whenever its task holds no scheduler."""

    signal = Pointer()
    task = Ref(lambda: Task)
    next_idle = Ref(lambda: Worker)
    switches = Number()
    finished_tasks = Number()


class WaitTotal(Struct):
    count = Number()
    nanoseconds = Number()
    longest_nanoseconds = Number()
    signal_nanoseconds = Number()  # The part spent runnable, in the queue for a scheduler.


class Dispatcher(Struct):
    """All schedulers take from one queue, so none is idle while another has tasks waiting."""

    lock = Pointer()
    first_runnable = Ref(lambda: Task)
    last_runnable = Ref(lambda: Task)
    runnable_count = Number()
    idle_workers = Ref(lambda: Worker)
    idle_schedulers = Ref(lambda: Scheduler)
    scheduler_array = Pointer()
    scheduler_count = Number()
    spin_nanoseconds = Number()
    random_state = Number()  # Not zero: pick tasks by this seed, and yield after every morsel.
    skips_timelines = Number()  # Only to measure what they cost.
    pool = Pool.embedded()
    wait_totals = WaitTotal.embedded(len(WaitType))

    @property
    def waits(self) -> StructArray[WaitTotal]:
        return StructArray(WaitTotal, self.wait_totals.ptr, len(WaitType))

    @property
    def schedulers(self) -> StructArray[Scheduler]:
        return StructArray(Scheduler, self.scheduler_array, self.scheduler_count)


class Slot(Struct):
    """Where a generated function's current code is. Shared by all executions of a program."""

    code = Pointer()
    alternate = Pointer()  # If not null, it takes turns with `code`.
    nanoseconds = Number()


class StepTime(Struct):
    has_finished = Number()
    elapsed_nanoseconds = Number()
    running_nanoseconds = Number()


class Duration(Struct):
    nanoseconds = Number()


class Stretch(Struct):
    """A part of a task's life, in nanoseconds: it ran, then waited, and then was runnable."""

    running = Number()
    waiting = Duration.embedded(len(WaitType))
    runnable = Number()


class Timeline(Struct):
    """See `runtime.timeline`."""

    started = Number()
    grain = Number()  # A stretch that is shorter than this takes in the next.
    count = Number()
    storage = Stretch.embedded(TIMELINE_STRETCHES)

    @property
    def stretches(self) -> StructArray[Stretch]:
        return StructArray(Stretch, self.storage.ptr, TIMELINE_STRETCHES)


class Task(Struct):
    """One serial copy of a branch. After it lie its waits, its operators' state, its step times."""

    interrupt = Number()  # The one word that generated code polls.
    query = Ref(lambda: Query)
    branch = Ref(lambda: Branch)
    index = Number()
    worker = Ref(lambda: Worker)
    scheduler = Ref(lambda: Scheduler)
    last_scheduler = Ref(lambda: Scheduler)
    next = Ref(lambda: Task)  # In the run queue, or among a condition's waiters.
    waiting_on = Ref(lambda: Condition)
    wait_type = Number()  # Of the present or the last wait.
    awaited_branch = Number()
    awaited_index = Number()  # Of a task of that branch; ANY_TASK if it is not one in particular.
    switches = Number()
    is_done = Number()
    waiting_since = Number()
    runnable_since = Number()
    running_since = Number()
    running_nanoseconds = Number()
    python_nanoseconds = Number()  # In this step. Optimising its code would not shorten them.
    strings = Arena.embedded()  # For strings that stay until the query ends.
    timeline = Timeline.embedded()

    @property
    def dispatcher(self) -> Dispatcher:
        return self.query.dispatcher

    @property
    def waits(self) -> StructArray[WaitTotal]:
        return StructArray(WaitTotal, self.ptr + Task.SIZE, len(WaitType))


TASK_STATE_OFFSET = Task.SIZE + len(WaitType) * WaitTotal.SIZE


class Branch(Struct):
    """Branches are numbered parents first, so those that feed this one directly follow it."""

    number = Number()
    steps = Pointer()  # The numbers of its slots, in the order that each task runs them.
    step_count = Number()
    marks = Pointer()  # The steps that can be jumped to.
    mark_count = Number()
    first_task = Pointer()
    task_size = Number()
    task_count = Number()
    step_times_offset = Number()
    descendants = Number()
    started = Number()

    def task(self, index: Int) -> Task:
        return Task(self.first_task + index * self.task_size)


class Query(Struct):
    """One execution. The state that its tasks share follows it."""

    dispatcher = Ref(lambda: Dispatcher)
    slot_array = Pointer()
    slot_count = Number()
    branch_array = Pointer()
    branch_count = Number()
    live_tasks = Number()
    blocked_tasks = Number()  # Those that wait for another task.
    stalls = Number()  # How often that was all of them.
    overflows = Number()  # Packets queued beyond a lane's capacity, to end a stall.
    failure = Number()
    signal = Pointer()  # Wakes the caller.
    signalled = Number()
    call_python = Pointer()
    blocks = Ref(lambda: Block)
    held_bytes = Number()
    peak_bytes = Number()
    spill_file = Number()  # A descriptor, once `has_spill_file`.
    has_spill_file = Number()
    spill_file_bytes = Number()

    @property
    def slots(self) -> StructArray[Slot]:
        return StructArray(Slot, self.slot_array, self.slot_count)

    @property
    def branches(self) -> StructArray[Branch]:
        return StructArray(Branch, self.branch_array, self.branch_count)
