"""Makes queries wait their turn for the memory that they cannot spill, and for workers."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_POLL_SECONDS = 0.02
_SMALL_SHARE = 1 / 16  # A grant of up to this much of the capacity need not queue,
_SMALL_RESERVE = 1.25  # and may go this far beyond it.


@dataclass(eq=False)
class Grant:
    """With `is_sole`, only small queries run beside this one."""

    bytes: int
    workers: int
    is_sole: bool = False
    thread: int = field(default_factory=threading.get_ident)


class Admission:
    """First come, first served, except for small queries.

    A query never waits for one that its own thread has open, and so none waits when it is alone.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._changed = threading.Condition()
        self._waiting: list[Grant] = []
        self._granted: set[Grant] = set()

    def enter(self, grant: Grant, max_workers: int, check: Callable[[], None]) -> float:
        """`check` may raise to end the wait. Gives the seconds that it took."""
        started = None
        with self._changed:
            self._waiting.append(grant)
            try:
                while not self._may_enter(grant, max_workers):
                    started = started or time.perf_counter()
                    check()
                    self._changed.wait(_POLL_SECONDS)
                self._granted.add(grant)
            finally:
                self._waiting.remove(grant)
        return time.perf_counter() - started if started else 0.0

    def _is_small(self, grant: Grant) -> bool:
        return grant.bytes <= self._capacity * _SMALL_SHARE and not grant.is_sole

    def _may_enter(self, grant: Grant, max_workers: int) -> bool:
        granted = self._granted.copy()
        if any(each.thread == grant.thread for each in granted):
            return True
        is_small = self._is_small(grant)
        if self._waiting[0] is not grant and not is_small:
            return False
        if not granted:
            return True
        large = [each for each in (grant, *granted) if not self._is_small(each)]
        if not is_small and any(each.is_sole for each in large):
            return len(large) == 1
        room = self._capacity * (_SMALL_RESERVE if is_small else 1)
        return (
            grant.bytes + sum(each.bytes for each in granted) <= room
            and grant.workers + sum(each.workers for each in granted) <= max_workers
        )

    def leave(self, grant: Grant) -> None:
        with self._changed:
            self._granted.discard(grant)
            self._changed.notify_all()
