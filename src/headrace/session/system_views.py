"""The views of the sys schema that show the engine at work."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace import showplan
from headrace.plan.physical import Exchange
from headrace.runtime.activity import TaskActivity
from headrace.runtime.records import WaitType
from headrace.runtime.scheduler import QUANTUM_NANOSECONDS
from headrace.session.moment import Moment, Observed
from headrace.session.options import ISOLATION_LEVELS
from headrace.session.view_registry import view
from headrace.types.sqltype import (
    BIGINT,
    BIT,
    DATETIME,
    INT,
    SMALLINT,
    Value,
    nvarchar,
    varbinary,
)
from headrace.types.values import from_python

_ADDRESS, _WORD, _NAME = varbinary(8), nvarchar(60), nvarchar(128)
_MILLISECOND = 1_000_000
_PAGE_BYTES = 8192
_PIPE_WAITS = {WaitType.CXPACKET: "e_waitPipeNewRow", WaitType.CXCONSUMER: "e_waitPipeGetRow"}


def _address(address: int) -> bytes | None:
    return address.to_bytes(8, "big") if address else None


class _Task(NamedTuple):
    of: Observed
    activity: TaskActivity

    @property
    def session_id(self) -> int:
        return self.of.request.session_id

    @property
    def context_id(self) -> int:
        """0 for the coordinator, and then through the tasks of each branch in turn."""
        earlier = self.of.query.task_addresses[: self.activity.branch]
        return sum(map(len, earlier)) + self.activity.index

    @property
    def last_wait(self) -> str:
        wait = self.activity.last_wait
        return "MISCELLANEOUS" if wait is None else wait.name

    @property
    def status(self) -> str:
        return "runnable" if self.activity.state == "PENDING" else self.activity.state.lower()


def _tasks(moment: Moment) -> list[_Task]:
    return [_Task(each, task) for each in moment.requests for task in each.query.tasks]


def _scheduler_id(moment: Moment, task: _Task) -> int | None:
    address = task.activity.scheduler
    return list(moment.activity.schedulers).index(address) if address else None


@view(
    scheduler_address=_ADDRESS, parent_node_id=INT, scheduler_id=INT, cpu_id=SMALLINT, status=_WORD,
    is_online=BIT, is_idle=BIT, context_switches_count=INT, current_tasks_count=INT,
    runnable_tasks_count=INT, current_workers_count=INT, active_workers_count=INT,
    work_queue_count=BIGINT, load_factor=INT, yield_count=INT, active_worker_address=_ADDRESS,
    quantum_length_us=BIGINT, total_cpu_usage_ms=BIGINT,
)  # fmt: skip
def dm_os_schedulers(moment: Moment) -> Iterator[Sequence[Value]]:
    """A task counts for the scheduler that it last ran on. Those yet to run count for the first."""
    tasks = _tasks(moment)
    for id, (address, scheduler) in enumerate(moment.activity.schedulers.items()):
        own = [task.activity for task in tasks if (_scheduler_id(moment, task) or 0) == id]
        states = [task.state for task in own]
        workers = len(own) - states.count("PENDING")
        running = sum(task.worker for task in own if task.state == "RUNNING")
        yield (
            *(_address(address), 0, id, id, "VISIBLE ONLINE", 1, not scheduler.task),
            *(scheduler.switches, len(own), states.count("RUNNABLE"), workers, workers),
            *(states.count("PENDING"), len(own), scheduler.yields, _address(running)),
            *(QUANTUM_NANOSECONDS // 1000, scheduler.busy_nanoseconds // _MILLISECOND),
        )


@view(
    worker_address=_ADDRESS, state=_WORD, is_preemptive=BIT, context_switch_count=INT,
    tasks_processed_count=INT, task_address=_ADDRESS, thread_address=_ADDRESS,
    scheduler_address=_ADDRESS, last_wait_type=_WORD,
)  # fmt: skip
def dm_os_workers(moment: Moment) -> Iterator[Sequence[Value]]:
    tasks = {task.activity.worker: task for task in _tasks(moment)}
    for address, worker in moment.activity.workers.items():
        task = tasks.get(address)
        yield (
            *(_address(address), task.activity.state if task else "SUSPENDED", 0),
            *(worker.switches, worker.finished_tasks, task and _address(task.activity.address)),
            *(_address(worker.signal), task and _address(task.activity.scheduler)),
            task.last_wait if task else "SOS_WORK_DISPATCHER",
        )


@view(
    task_address=_ADDRESS, task_state=_WORD, context_switches_count=INT, scheduler_id=INT,
    session_id=SMALLINT, exec_context_id=INT, request_id=INT, worker_address=_ADDRESS,
    parent_task_address=_ADDRESS,
)  # fmt: skip
def dm_os_tasks(moment: Moment) -> Iterator[Sequence[Value]]:
    for task in _tasks(moment):
        activity, coordinator = task.activity, task.of.query.task_addresses[0][0]
        yield (
            *(_address(activity.address), activity.state, activity.switches),
            *(_scheduler_id(moment, task), task.session_id, task.context_id, 0),
            *(_address(activity.worker), _address(coordinator) if activity.branch else None),
        )


def _resource(task: _Task) -> str | None:
    activity, request = task.activity, task.of.request
    if activity.last_wait not in _PIPE_WAITS:
        return None
    is_producer = activity.last_wait is WaitType.CXPACKET
    branch = activity.branch if is_producer else activity.awaited_branch
    # An exchange's input is the next node, and the first of the producers' branch.
    node = next(
        id
        for id, operator in enumerate(request.plan.operators)
        if isinstance(operator, Exchange) and request.program.counters[id + 1].branch == branch
    )
    wait = _PIPE_WAITS[activity.last_wait]
    return f"exchangeEvent id=Pipe{activity.resource:x} WaitType={wait} nodeId={node}"


@view(
    waiting_task_address=_ADDRESS, session_id=SMALLINT, exec_context_id=INT,
    wait_duration_ms=BIGINT, wait_type=_WORD, resource_address=_ADDRESS,
    blocking_task_address=_ADDRESS, blocking_session_id=SMALLINT, blocking_exec_context_id=INT,
    resource_description=nvarchar(3072),
)  # fmt: skip
def dm_os_waiting_tasks(moment: Moment) -> Iterator[Sequence[Value]]:
    """A row for each task that a task waits for."""
    for task in _tasks(moment):
        activity = task.activity
        if not activity.is_waiting:
            continue
        others = [
            _Task(task.of, other) for other in task.of.query.tasks if activity.waits_for(other)
        ]
        blockers: list[Sequence[Value]] = [
            (_address(o.activity.address), o.session_id, o.context_id) for o in others
        ]
        for blocker in blockers or [(None, None, None)]:
            yield (
                *(_address(activity.address), task.session_id, task.context_id),
                *(activity.waiting_time // _MILLISECOND, task.last_wait),
                *(_address(activity.resource), *blocker, _resource(task)),
            )


@view(
    wait_type=_WORD, waiting_tasks_count=BIGINT, wait_time_ms=BIGINT, max_wait_time_ms=BIGINT,
    signal_wait_time_ms=BIGINT,
)  # fmt: skip
def dm_os_wait_stats(moment: Moment) -> Iterator[Sequence[Value]]:
    for wait, total in moment.activity.waits.items():
        times = total.nanoseconds, total.longest_nanoseconds, total.signal_nanoseconds
        yield wait.name, total.count, *(each // _MILLISECOND for each in times)


@view(
    session_id=SMALLINT, request_id=INT, start_time=DATETIME, status=nvarchar(30),
    command=nvarchar(32), blocking_session_id=SMALLINT, wait_type=_WORD, wait_time=INT,
    last_wait_type=_WORD, cpu_time=INT, total_elapsed_time=INT, scheduler_id=INT,
    task_address=_ADDRESS, row_count=BIGINT, granted_query_memory=INT, dop=INT,
    parallel_worker_count=INT, label=nvarchar(255),
)  # fmt: skip
def dm_exec_requests(moment: Moment) -> Iterator[Sequence[Value]]:
    for each in moment.requests:
        request, query, root = each.request, each.query, _Task(each, each.query.tasks[0])
        workers = sum(map(len, query.task_addresses[1:]))
        elapsed = int((time.monotonic() - request.started_clock) * 1000)
        yield (
            *(request.session_id, 0, from_python(request.started_at)[0], root.status),
            *(request.command, 0, root.last_wait if root.activity.is_waiting else None),
            *(root.activity.waiting_time // _MILLISECOND, root.last_wait),
            *(query.running_time // _MILLISECOND, elapsed, _scheduler_id(moment, root)),
            *(_address(root.activity.address), sum(thread.rows for thread in query.operators[0])),
            *(-(-query.held_bytes // _PAGE_BYTES), each.dop, workers or None, request.label),
        )


@view(
    session_id=SMALLINT, request_id=INT, physical_operator_name=nvarchar(256), node_id=INT,
    thread_id=INT, task_address=_ADDRESS, row_count=BIGINT, estimate_row_count=BIGINT,
    actual_read_row_count=BIGINT, elapsed_time_ms=BIGINT, cpu_time_ms=BIGINT,
)  # fmt: skip
def dm_exec_query_profiles(moment: Moment) -> Iterator[Sequence[Value]]:
    for request, _, query in moment.requests:
        for node in showplan.nodes_of(request.plan):
            addresses = query.task_addresses[request.program.counters[node.id].branch]
            estimate = round(min(node.total_rows / len(addresses), BIGINT.bounds[1] / 2))
            for thread in query.operators[node.id]:
                yield (
                    *(request.session_id, 0, node.description.physical, node.id, thread.thread),
                    *(_address(addresses[max(thread.thread - 1, 0)]), thread.rows, estimate),
                    thread.rows_read,
                    *(int(thread.elapsed_seconds * 1000), int(thread.running_seconds * 1000)),
                )


@view(
    spid=SMALLINT, kpid=SMALLINT, blocked=SMALLINT, waittime=BIGINT, lastwaittype=nvarchar(32),
    cpu=INT, ecid=SMALLINT, status=nvarchar(30), cmd=nvarchar(16), request_id=INT,
)  # fmt: skip
def sysprocesses(moment: Moment) -> Iterator[Sequence[Value]]:
    tasks, workers = _tasks(moment), [0, *moment.activity.workers]
    for task in tasks:
        activity = task.activity
        yield (
            *(task.session_id, workers.index(activity.worker), 0),
            *(activity.waiting_time // _MILLISECOND, task.last_wait),
            *(activity.running_time // _MILLISECOND, task.context_id, task.status),
            *(task.of.request.command, 0),
        )
    busy = {task.session_id for task in tasks}
    for id in set(moment.namespace.engine.workspaces.copy()) - busy:
        is_asking = id == moment.namespace.workspace.session_id
        doing = ("running", "SELECT") if is_asking else ("sleeping", "AWAITING COMMAND")
        yield id, 0, 0, 0, "MISCELLANEOUS", 0, 0, *doing, 0


@view(
    session_id=SMALLINT, login_time=DATETIME, host_name=_NAME, program_name=_NAME, login_name=_NAME,
    status=nvarchar(30), is_user_process=BIT, transaction_isolation_level=SMALLINT,
    lock_timeout=INT, date_first=SMALLINT, database_id=INT, open_transaction_count=INT,
)  # fmt: skip
def dm_exec_sessions(moment: Moment) -> Iterator[Sequence[Value]]:
    names = moment.namespace
    busy = {names.workspace.session_id, *(each.request.session_id for each in moment.requests)}
    for id, workspace in names.engine.workspaces.copy().items():
        client, options = workspace.client, workspace.options
        database = names.container(workspace.database)
        yield (
            *(id, from_python(workspace.opened_at)[0]),
            *((client.host, client.program) if client else (None, None)),
            *("sa", "running" if id in busy else "sleeping", 1),
            *(ISOLATION_LEVELS.index(options.isolation) + 1, options.lock_timeout),
            *(options.first_day, database.id if database else None, workspace.transaction_count),
        )


@view(
    configuration_id=INT, name=nvarchar(35), value=INT, minimum=INT, maximum=INT,
    value_in_use=INT, description=nvarchar(255), is_dynamic=BIT, is_advanced=BIT,
)  # fmt: skip
def configurations(moment: Moment) -> Iterator[Sequence[Value]]:
    for each in moment.namespace.engine.configuration.settings:
        yield (
            *(each.id, each.name, each.value, each.minimum, each.maximum, each.in_use),
            *(each.description, 1, each.is_advanced),
        )
