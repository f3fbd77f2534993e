"""Lets another thread stop a running script."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.errors import OperationalError
from headrace.runtime import Execution
from headrace.runtime.execution import CANCELLED


class Cancellation:
    """Stops the script's query if one is running, and otherwise its next step.

    It needs no lock: each side writes its own field before it reads the other's.
    """

    def __init__(self) -> None:
        self.is_requested = False
        self._reason = "The query was cancelled."
        self._execution: Execution | None = None

    def request(self) -> None:
        self.is_requested = True
        if execution := self._execution:
            execution.cancel()

    def watch(self, execution: Execution | None) -> None:
        self._execution = execution
        if execution and self.is_requested:
            execution.cancel()

    @contextmanager
    def timed(self, seconds: float) -> Iterator[None]:
        """Cancel if the block lasts that long. Zero is no limit."""
        if not seconds:
            yield
            return

        def expire() -> None:
            self._reason = f"Query timeout expired: the limit is {seconds:g} seconds."
            self.request()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def check(self) -> None:
        if self.is_requested:
            raise OperationalError(self._reason, CANCELLED)
