"""Decoded chunks of files, frames and tables on disk, kept until room is needed."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence

from headrace.storage.chunk import Chunk


class BufferPool:
    """A chunk that is evicted lives on only while a task is scanning it.

    Data that cannot be evicted takes its room from the pool too, by `reserve`.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity = capacity_bytes
        self._chunks: OrderedDict[Hashable, Chunk] = OrderedDict()
        self._lock = threading.Lock()
        # The garbage collector may run while the lock is held, so it only leaves word.
        self._chores: deque[Callable[[], None]] = deque()
        self._reserved = self._evicted = 0
        self.size = 0

    def get(self, key: Hashable) -> Chunk | None:
        return self.get_all([key])[0]

    def get_all(self, keys: Iterable[Hashable]) -> list[Chunk | None]:
        found = []
        with self._lock:
            for key in keys:
                found.append(chunk := self._chunks.get(key))
                if chunk:
                    self._chunks.move_to_end(key)
        return found

    def put(self, key: Hashable, chunk: Chunk, *, is_passing: bool = False) -> None:
        """A passing chunk, of a scan too large for the pool, is kept only if there is room."""
        with self._lock:
            if self._chunks.setdefault(key, chunk) is chunk:
                self.size += chunk.size
                self._chunks.move_to_end(key, last=not is_passing)
            self._make_room()
        if self._evicted > self.capacity // 2:
            import pyarrow as pa

            # Arrow's allocator would hold on to the memory, beyond the budget.
            self._evicted = 0
            pa.default_memory_pool().release_unused()

    def reserve(self, size: int, owner: object, share: float) -> bool:
        """Room for as long as `owner` lives, unless that takes over `share` of the pool."""
        with self._lock:
            self._make_room()
            if self._reserved + size > self.capacity * share:
                return False
            self._reserved += size
            self._make_room()
        self._after(owner, lambda: setattr(self, "_reserved", self._reserved - size))
        return True

    def forget_with(self, owner: object, keys: Sequence[Hashable]) -> None:
        def forget() -> None:
            for key in keys:
                if chunk := self._chunks.pop(key, None):
                    self.size -= chunk.size

        self._after(owner, forget)

    def _after(self, owner: object, chore: Callable[[], None]) -> None:
        weakref.finalize(owner, self._chores.append, chore).atexit = False

    def _make_room(self) -> None:
        while self._chores:
            self._chores.popleft()()
        while self._chunks and self.size + self._reserved > self.capacity:
            size = self._chunks.popitem(last=False)[1].size
            self.size -= size
            self._evicted += size
