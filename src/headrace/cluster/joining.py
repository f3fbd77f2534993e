"""From an address to this process's link with a cluster."""

from __future__ import annotations

import os
import re
import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING

from headrace.errors import NOT_SUPPORTED, NotSupportedError, ProgrammingError

if TYPE_CHECKING:
    from headrace.cluster.members import Cluster

# Ray takes some other words, such as 'local', as leave to start a cluster.
_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", re.ASCII)

_joining = threading.Lock()


def join_cluster(address: object, max_memory: int | None) -> Cluster:
    """`max_memory` is for each node."""
    if find_spec("ray") is None:
        message = 'A cluster needs Ray. Install it with: pip install "headrace[ray]"'
        raise NotSupportedError(message, NOT_SUPPORTED)
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if not (isinstance(address, str) and _ADDRESS.fullmatch(address)):
        raise ProgrammingError(
            f"cluster must be 'auto' or the HOST:PORT of a Ray cluster's head, not {address!r}."
        )
    from headrace.cluster.members import Cluster

    with _joining:
        return Cluster.at(address, max_memory)
