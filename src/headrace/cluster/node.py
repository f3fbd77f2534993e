"""The engine of one node, which runs the portions that it is given."""

from __future__ import annotations

import pickle
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from headrace.cluster.messages import Cargo, Parcel, Report, Request
from headrace.cluster.stages import CompiledStage, joined, packets_of, received_tables
from headrace.errors import Error, OperationalError
from headrace.lru import LruCache
from headrace.nesting import deep_recursion
from headrace.runtime import Execution, Order, Program, Runtime
from headrace.runtime.bitmap import ReceivedBitmap
from headrace.runtime.execution import CANCELLED, OUT_OF_MEMORY
from headrace.runtime.program import Portion
from headrace.runtime.runtime import divided_memory
from headrace.storage import BufferPool, Table
from headrace.storage.shipping import Dock

T = TypeVar("T")

_KEPT_STAGES = 1024
_KEPT_TABLE_BYTES = 1 << 30
_LEAST_TABLE_BYTES = 4 << 20  # As each is counted, for its footers and directories.
_KEPT_QUERIES = 4


@dataclass
class _Query:
    """What the portions of one query share on a node."""

    bitmaps: dict[str, ReceivedBitmap] = field(default_factory=dict)
    programs: weakref.WeakSet[Program] = field(default_factory=weakref.WeakSet)


class NodeEngine:
    """`fetch` gives the content of a cargo."""

    def __init__(self, schedulers: int, max_memory: int, fetch: Callable[[Any], bytes]) -> None:
        pool_bytes, self._query_bytes = divided_memory(max_memory)
        self._schedulers, self._fetch = schedulers, fetch
        self._runtime = Runtime(schedulers, self._query_bytes)
        self._dock = Dock(BufferPool(pool_bytes))
        self._stages: LruCache[CompiledStage] = LruCache(_KEPT_STAGES)
        self._tables: LruCache[Table] = LruCache(_KEPT_TABLE_BYTES)
        self._queries: LruCache[_Query] = LruCache(_KEPT_QUERIES)
        self._unloading = threading.Lock()

    def run(
        self, request: Request, inputs: Sequence[Parcel], is_cancelled: Callable[[], bool]
    ) -> tuple[Report | Parcel | None, ...]:
        """A report, and then a parcel for each lane and each bitmap that the stage sends."""

        def check() -> None:
            if is_cancelled():
                raise OperationalError("The query was cancelled.", CANCELLED)

        compiled = self._unloaded(self._stages, request.stage, _compiled_stage, 1)
        stage = compiled.stage
        names: list[int | str] = [*range(stage.lanes), *stage.sent_bitmaps]
        try:
            execution = self._execute(compiled, request, inputs, check)
        except Error as error:
            # Raised, it would be logged for each result that nobody asks for.
            return Report(error=error), *(None for _ in names)
        sent, stamp, profile = execution.take_packets(), secrets.token_hex(8), execution.profile()
        parcels = [Parcel(stamp, sent.get(name, ())) for name in names]
        sizes = [sum(packet.size for packet in parcel.packets) for parcel in parcels]
        running = time.perf_counter() - execution.started
        return Report(stamp, sizes, pickle.dumps(profile), running), *parcels

    def _unloaded(
        self, kept: LruCache[T], cargo: Cargo, unload: Callable[[bytes], T], weight: int
    ) -> T:
        if (known := kept.get(cargo.token)) is None:
            with self._unloading:
                if (known := kept.get(cargo.token)) is None:
                    known = unload(self._fetch(cargo.reference))
                    kept.put(cargo.token, known, weight)
        return known

    def _execute(
        self,
        compiled: CompiledStage,
        request: Request,
        inputs: Sequence[Parcel],
        check: Callable[[], None],
    ) -> Execution:
        stage, parcels = compiled.stage, iter(inputs)
        runs = [packets_of(list(islice(parcels, len(each))), each) for each in request.stamps]
        tables = received_tables(stage, runs)
        for name, cargo in zip(stage.tables, request.tables, strict=True):
            weight = max(cargo.size, _LEAST_TABLE_BYTES)
            tables[name] = self._unloaded(self._tables, cargo, self._dock.table, weight)
        query = self._queries.get(request.query) or _Query()
        self._queries.put(request.query, query)
        bitmaps = {}
        for bitmap, keys in zip(stage.received_bitmaps, runs[len(stage.receives) :], strict=True):
            if bitmap not in query.bitmaps:
                query.bitmaps[bitmap] = ReceivedBitmap(joined(keys), self._query_bytes)
            bitmaps[bitmap] = query.bitmaps[bitmap]

        def attempt(is_retry: bool) -> Execution:
            trusted_bytes = 0 if is_retry else self._runtime.trusted_bytes
            program = compiled.program(tables, request.options, trusted_bytes)
            portion = Portion(request.number, request.portions, bitmaps, program in query.programs)
            query.programs.add(program)
            dop = min(request.dop, self._schedulers)
            order = Order(
                program, tables, request.parameters, dop, check, None, None, is_retry, portion
            )
            with self._runtime.execute(order) as execution:
                for _ in execution.batches():
                    pass
            return execution

        try:
            return attempt(is_retry=False)
        except OperationalError as error:
            if error.number != OUT_OF_MEMORY:
                raise
        return attempt(is_retry=True)


def _compiled_stage(content: bytes) -> CompiledStage:
    with deep_recursion:
        return CompiledStage(pickle.loads(content))
