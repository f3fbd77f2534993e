"""A program under construction: its branches, their steps, and the state that they declare."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from headrace.errors import Error
from headrace.jit import Bool, Function, Gap, Int, Module, Ptr, Struct, Variable
from headrace.plan.expressions import Call
from headrace.runtime import scheduler
from headrace.runtime.program import Context, Service, Setup
from headrace.runtime.records import FIRST_JUMP, TASK_STATE_OFFSET, Failure, Query, Task

S = TypeVar("S", bound=Struct)
T = TypeVar("T")

_CACHE_LINE = 64


@dataclass(frozen=True)
class Memory:
    """Bytes that start as zeros: one lot for the query if `is_shared`, else one for each task."""

    offset: int
    size: int
    is_shared: bool

    def at(self, fn: TaskFunction) -> Ptr:
        owner = fn.query if self.is_shared else fn.task
        return fn.once(self, lambda: (owner.ptr + self.offset).spanning(self.size))


@dataclass(frozen=True)
class State(Generic[S]):
    """`Memory` that holds a struct."""

    kind: type[S]
    memory: Memory

    def at(self, fn: TaskFunction) -> S:
        return self.kind(self.memory.at(fn))

    def clear(self, fn: TaskFunction) -> None:
        self.memory.at(fn).clear(self.memory.size)

    def host(self, context: Context) -> Any:
        assert self.memory.is_shared
        return self.kind.host(context.address + self.memory.offset)


class TaskFunction(Function):
    """A generated function whose first argument is the task that runs it."""

    def __init__(self, branch: BranchBuilder, more: Sequence[type[Int] | type[Ptr]] = ()) -> None:
        self.branch = branch
        self.program = branch.program
        self.slot = len(self.program.module.functions)
        super().__init__(self.program.module, f"step{self.slot}", [Ptr, *more], Int)
        self.task = Task(self.arguments[0])
        self._write_backs: list[Callable[[], None]] = []
        self._interrupts: list[Gap] = []

    @property
    def query(self) -> Query:
        return self.once(Query, lambda: self.task.query)

    def cached(self, word: Memory) -> Variable[Int]:
        """A word of the task's state, held in a variable while this function runs."""
        address = word.at(self)

        def load() -> Variable[Int]:
            variable = self.counter(address.load())

            def write_back() -> None:
                address.store(variable.value)

            self._write_backs.append(write_back)
            for place in (self.at_exit, *self._interrupts):
                with place():
                    write_back()
            return variable

        return self.once((word, "cached"), load)

    def poll(self) -> None:
        scheduler.poll(self, self.task)

    def poll_and_publish(self) -> None:
        """For a loop that can make one morsel last long: lets observers see the counters rise."""

        def publish() -> None:
            for write_back in self._write_backs:
                write_back()
            self._interrupts.append(self.gap())

        scheduler.poll(self, self.task, publish)

    def fail_if(self, condition: Bool, error: Callable[[], Error]) -> None:
        self.program.errors.append(error)
        with self.when(condition, unlikely=True):
            scheduler.fail(self, self.query, Failure.FIRST_SITE + len(self.program.errors) - 1)
            self.ret()


class BranchBuilder:
    """The steps that each task of a branch runs, in order."""

    def __init__(self, program: ProgramBuilder, is_parallel: bool) -> None:
        self.program = program
        self.is_parallel = is_parallel
        self.tasks = None if is_parallel else 1  # None for as many as the DOP.
        self.number = len(program.branches)
        self.descendants = 0
        self.task_size = TASK_STATE_OFFSET
        self.pipelines: list[list[int]] = []
        self.marks: list[int] = []
        self.loop_depth = 0
        self._open_chores: TaskFunction | None = None
        program.branches.append(self)

    def memory(self, size: int = 8) -> Memory:
        memory = Memory(self.task_size, size, is_shared=False)
        self.task_size += -(-size // 8) * 8
        return memory

    def state(self, kind: type[S]) -> State[S]:
        return State(kind, self.memory(kind.SIZE))

    @contextmanager
    def pipeline(self) -> Iterator[TaskFunction]:
        """A step that is called again for as long as it returns MORE."""
        fn = TaskFunction(self)
        self.pipelines.append([fn.slot])
        self._open_chores = None
        yield fn

    @contextmanager
    def chore(self) -> Iterator[TaskFunction]:
        """Work done once, between pipelines. Adjacent chores share a function."""
        if self._open_chores is None:
            with self.pipeline() as fn:
                self._open_chores = fn
        else:
            self._open_chores.poll()
        yield self._open_chores

    def mark(self) -> int:
        """What a step returns to go on from the step that `place` is later told of."""
        self.marks.append(0)
        return FIRST_JUMP + len(self.marks) - 1

    def place(self, mark: int) -> None:
        """The mark is that of the next step."""
        self.marks[mark - FIRST_JUMP] = len(self.pipelines)
        self._open_chores = None

    @contextmanager
    def loop(self) -> Iterator[int]:
        """The steps made within the block repeat, until one returns the mark that this gives."""
        again, done = self.mark(), self.mark()
        self.place(again)
        self.loop_depth += 1
        yield done
        self.loop_depth -= 1
        with self.pipeline() as fn:
            fn.ret(again)
        self.place(done)
        with self.chore():
            pass  # An operator has ended when its last step has, so that must not be the jump.

    def forget(self, *used: Memory) -> None:
        """Within a loop, zero an operator's state for its next run."""
        if self.loop_depth:
            with self.pipeline() as fn:
                for memory in used:
                    memory.at(fn).clear(memory.size)

    def include(self, helper: int) -> None:
        """Optimise a function along with the current step, which calls it."""
        if helper not in self.pipelines[-1]:
            self.pipelines[-1].append(helper)

    @contextmanager
    def producer(self, is_parallel: bool) -> Iterator[BranchBuilder]:
        """A branch that feeds this one. Those that feed it in turn are made within the block."""
        branch = BranchBuilder(self.program, is_parallel)
        yield branch
        branch.descendants = len(self.program.branches) - branch.number - 1


class ProgramBuilder:
    def __init__(self, checked: bool) -> None:
        self.module = Module(checked)
        self.branches: list[BranchBuilder] = []
        self.shared_size = Query.SIZE
        self.setups: list[Setup] = []
        self.services: list[Service] = []
        self.python_functions: dict[int, Call] = {}
        self.errors: list[Callable[[], Error]] = []
        self.constants: list[object] = []
        self._memo: dict[Hashable, Any] = {}

    def memory(self, size: int) -> Memory:
        offset = -(-self.shared_size // _CACHE_LINE) * _CACHE_LINE
        self.shared_size = offset + -(-size // 8) * 8
        return Memory(offset, size, is_shared=True)

    def state(self, kind: type[S]) -> State[S]:
        return State(kind, self.memory(kind.SIZE))

    def service(self, serve: Service) -> int:
        self.services.append(serve)
        return len(self.services) - 1

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = make()
        made: T = self._memo[key]
        return made
