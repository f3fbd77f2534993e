"""What passes between the driver and the nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from headrace.codegen import CodeOptions
from headrace.errors import Error, OperationalError
from headrace.storage.packets import Packet
from headrace.types.sqltype import Value

CLUSTER_FAILED = 17830


def cluster_error(message: str) -> OperationalError:
    return OperationalError(message, CLUSTER_FAILED)


class Cargo(NamedTuple):
    """A stage or a table in the object store. A node fetches it only if it lacks that `token`."""

    token: str
    reference: Any
    size: int


class Request(NamedTuple):
    """To run one portion of a stage.

    Parcels come with it: first for each of the stage's receives, and then for each bitmap that it
    is sent, one from each producer. `stamps` has theirs, in those groups.
    """

    query: str
    stage: Cargo
    tables: Sequence[Cargo]
    parameters: Mapping[str, Value]
    options: CodeOptions
    dop: int
    number: int
    portions: int
    stamps: Sequence[Sequence[str]]


class Parcel(NamedTuple):
    """What one portion has for one lane, or for one bitmap. `stamp` names that attempt at it."""

    stamp: str
    packets: Sequence[Packet]


class Report(NamedTuple):
    """`sizes` are of the parcels. The execution `started` so many seconds before this."""

    stamp: str = ""
    sizes: Sequence[int] = ()
    profile: bytes = b""  # Pickled, as few are ever looked at.
    started: float = 0.0
    error: Error | None = None
