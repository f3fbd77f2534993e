"""This process's link with a Ray cluster. Ray allows one at a time."""

from __future__ import annotations

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import ray

from headrace.cluster.messages import cluster_error
from headrace.errors import OperationalError, ProgrammingError

QUIET_SECONDS = 1.0  # After so long, what is known of the cluster is checked again.
_POLL_SECONDS = 0.02
_ANSWER_SECONDS = 10.0
_WATCH_SECONDS = 5.0


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _reach(address: str, what: str) -> str:
    """The IP address that answered. Ray itself would go on trying for minutes."""
    try:
        with socket.create_connection(_split(address), _ANSWER_SECONDS) as connection:
            return str(connection.getpeername()[0])
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise cluster_error(f"{what} at {address} does not answer: {cause}.") from None


def _attachment() -> object:
    """What each `ray.init` makes anew, and `ray.shutdown` drops.

    Ray's ids will not do: they repeat from one cluster to the next, and asking for one while
    another thread shuts Ray down ends the process.
    """
    return ray._private.worker.global_worker.node


class Link:
    """It `is_own` unless the user's code had called `ray.init`."""

    _current: Link | None = None

    def __init__(self, is_own: bool) -> None:
        self._attachment, self._is_own = _attachment(), is_own
        if self._attachment is None:
            raise ProgrammingError("Ray Client cannot be used. Run on a node of the cluster.")
        context = ray.get_runtime_context()
        self.head = str(context.gcs_address)
        self._leaving = threading.Lock()
        self._has_left = False
        own = next(each for each in ray.nodes() if each["NodeID"] == context.get_node_id())
        self._own_node = f"{own['NodeManagerAddress']}:{own['NodeManagerPort']}"
        if is_own:
            threading.Thread(target=self._watch, name="headrace-cluster", daemon=True).start()

    @staticmethod
    def to(address: str) -> Link:
        """For one thread at a time."""
        link = Link._current
        if link is None or not link._holds():
            is_own = not ray.is_initialized()
            if is_own:
                _initialize(address)
            link = Link._current = Link(is_own)
            if is_own:
                return link
        if address != "auto" and not link._is_at(address):
            message = f"This process is connected to the Ray cluster at {link.head} already."
            raise ProgrammingError(message)
        return link

    def _is_at(self, address: str) -> bool:
        found = _reach(address, "The Ray cluster")
        is_here = ip_address(found).is_loopback or found == _reach(self.head, "The Ray cluster")
        return is_here and _split(address)[1] == _split(self.head)[1]

    def _holds(self) -> bool:
        """Ray ends a process whose head has been gone for a minute, so this leaves such a one."""
        try:
            self.check()
        except OperationalError:
            with self._leaving:
                if self._is_own and self.is_open:
                    self._has_left = True
                    ray.shutdown()
            return False
        return True

    def _watch(self) -> None:
        """It leaves a query that is waiting the time to notice the loss for itself."""
        while self.is_open:
            time.sleep(_WATCH_SECONDS)
            try:
                self.check()
            except OperationalError:
                time.sleep(_WATCH_SECONDS)
                self._holds()

    @property
    def is_open(self) -> bool:
        return not self._has_left and self._attachment is _attachment()

    def check(self) -> None:
        if not self.is_open:
            raise cluster_error(f"The Ray cluster at {self.head} was lost. Connect again.")
        _reach(self.head, "The Ray cluster")
        _reach(self._own_node, "This machine's node of the Ray cluster")

    def first_ready(self, references: list[Any], check: Callable[[], None]) -> Any:
        """Waits until one of them is on this machine, unless the cluster is lost first."""
        checked_at = time.monotonic()
        while True:
            check()
            ready, _ = ray.wait(references, timeout=_POLL_SECONDS)
            if ready:
                return ready[0]
            if time.monotonic() > checked_at + QUIET_SECONDS:
                self.check()
                checked_at = time.monotonic()


def _initialize(address: str) -> None:
    if address != "auto":
        _reach(address, "The Ray cluster")
    handler = signal.getsignal(signal.SIGTERM)
    # Whatever `log_to_driver` says, Ray prints its notices to stdout, where results may be going.
    ray._private.worker._worker_logs_enabled = False
    # And a call that came after the link was lost would start a cluster of its own.
    ray._private.auto_init_hook.enable_auto_connect = False
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise cluster_error(f"Cannot join the Ray cluster at {address}. {error}") from None
    finally:
        if signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)
