"""A progress bar on a terminal, for a query that has shown nothing for a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_WIDTH = 30
_ERASE_LINE = "\r\x1b[K"


class ProgressBar:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_shown = False
        self._last_output = 0.0

    @contextmanager
    def following(self, progress: Callable[[], float | None]) -> Iterator[None]:
        started = self._last_output = time.monotonic()
        has_ended = threading.Event()

        def follow() -> None:
            while not has_ended.wait(_REDRAW_SECONDS):
                with self._lock:
                    now = time.monotonic()
                    is_quiet = now - self._last_output > _QUIET_SECONDS and not has_ended.is_set()
                    if is_quiet and (share := progress()) is not None:
                        self._draw(share, now - started)

        threading.Thread(target=follow, name="headrace-progress", daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()
            with self.hidden():
                pass

    def _draw(self, share: float, seconds: float) -> None:
        bar = ("=" * int(share * _WIDTH)).ljust(_WIDTH)
        self._is_shown = True
        line = f"{_ERASE_LINE}[{bar}] {int(share * 100):2}%  {seconds:.1f} s"
        print(line, end="", file=sys.stderr, flush=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While something else is written."""
        with self._lock:
            if self._is_shown:
                print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._is_shown = False
            yield
            self._last_output = time.monotonic()
