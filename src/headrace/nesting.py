"""Room on the stack for deep trees and plans."""

import sys
import threading

RECURSION_LIMIT = 20_000


class _DeepRecursion:
    """Raises the interpreter's recursion limit for as long as any thread is inside.

    Trees and plans are walked recursively, and those within the parser's limits are far deeper
    than Python's default allows.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._usual_limit = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entered:
                self._usual_limit = sys.getrecursionlimit()
                sys.setrecursionlimit(max(self._usual_limit, RECURSION_LIMIT))
            self._entered += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered and sys.getrecursionlimit() == RECURSION_LIMIT:
                sys.setrecursionlimit(self._usual_limit)


deep_recursion = _DeepRecursion()
