"""The two tiers of a program's machine code, and when the second is worth its cost.

Every function starts unoptimised. Tasks find it through a slot, and charge their time to that.
A pipeline is optimised in the background, and its slots repointed, once its time so far suggests
that what is to come will repay the compile.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum

from headrace.jit import Listing, MachineCode, compile_listing
from headrace.runtime.records import Slot

_SECONDS_TO_OPTIMIZE = 0.008
_SECONDS_TO_OPTIMIZE_AN_INSTRUCTION = 0.00006
# Having run twice, a plan is expected to run about this many times as long again.
_REUSE_HORIZON = 100


class Tier(Enum):
    ADAPTIVE = "adaptive"
    UNOPTIMIZED = "unoptimized"
    OPTIMIZED = "optimized"
    SWAPPING = "swapping"  # The tiers take turns, morsel by morsel.


class _Background:
    """LLVM has one lock, so this compiles a pipeline at a time, and lets queries go first."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, thread_name_prefix="headrace-compiler")
        self._changed = threading.Condition()
        self._foreground = 0

    @contextmanager
    def foreground(self) -> Iterator[None]:
        with self._changed:
            self._foreground += 1
        try:
            yield
        finally:
            with self._changed:
                self._foreground -= 1
                self._changed.notify_all()

    def await_turn(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._foreground)


_background = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.__init__)  # type: ignore[misc]


def finish_background_compiles() -> None:
    _background.executor.submit(lambda: None).result()


class TieredCode:
    """A pipeline is the numbers of its functions in `listing`, and so of their slots.

    The first is the step that tasks run; the others are called while it runs.
    """

    def __init__(self, listing: Listing, pipelines: Sequence[Sequence[int]], tier: Tier) -> None:
        self._listing = listing
        self.slot_count = len(listing.functions)
        self._slot_memory = ctypes.create_string_buffer(Slot.SIZE * self.slot_count)
        self.slots_address = ctypes.addressof(self._slot_memory)
        self._slots = [
            Slot.host(self.slots_address + number * Slot.SIZE) for number in range(self.slot_count)
        ]
        self._lock = threading.Lock()
        self._loaded: list[MachineCode] = []  # Replaced code may be running, and holds constants.
        self._candidates = list(pipelines) if tier is Tier.ADAPTIVE else []
        self._pending: list[Future[None]] = []
        self._executions = 0
        self.compile_seconds = 0.0
        self.optimizations: list[tuple[float, float]] = []  # When, on the monotonic clock.
        everything = range(self.slot_count)
        with _background.foreground():
            self._compile(everything, "code", optimize=tier is Tier.OPTIMIZED)
            if tier is Tier.SWAPPING:
                self._compile(everything, "alternate", optimize=True)
        self.first_compile_seconds = self.compile_seconds

    def _compile(self, numbers: Sequence[int], field: str, optimize: bool) -> None:
        started = time.perf_counter()
        functions = compile_listing(self._listing.only(numbers), optimize)
        for number, (address, code) in zip(numbers, functions, strict=True):
            self._loaded.append(code)
            setattr(self._slots[number], field, address)
        self.compile_seconds += time.perf_counter() - started

    def _optimize(self, pipeline: Sequence[int]) -> None:
        _background.await_turn()
        started = time.monotonic()
        self._compile(pipeline, "code", optimize=True)
        self.optimizations.append((started, time.monotonic()))

    def _seconds_spent(self, pipeline: Sequence[int]) -> float:
        return float(self._slots[pipeline[0]].nanoseconds) / 1e9

    def _seconds_to_optimize(self, pipeline: Sequence[int]) -> float:
        size = sum(self._listing.functions[number].instructions for number in pipeline)
        return _SECONDS_TO_OPTIMIZE + size * _SECONDS_TO_OPTIMIZE_AN_INSTRUCTION

    def review(self, horizon: float = 0.5) -> None:
        """Optimise each pipeline that would cost less than `horizon` times its time so far."""
        with self._lock:
            for pipeline in sorted(self._candidates, key=self._seconds_spent, reverse=True):
                if self._seconds_spent(pipeline) * horizon > self._seconds_to_optimize(pipeline):
                    self._candidates.remove(pipeline)
                    self._pending.append(_background.executor.submit(self._optimize, pipeline))

    def begin_execution(self) -> None:
        """The second execution starts optimising, and the third waits for it.

        Racing the compiler for the same cores would only be slower.
        """
        self._executions += 1
        if self._executions == 3:
            for compile in list(self._pending):
                compile.result()
        elif self._executions.bit_count() == 1 and self._executions > 1:
            self.review(max(1.0, _REUSE_HORIZON / (self._executions - 1)))
