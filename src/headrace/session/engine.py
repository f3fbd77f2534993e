"""What the sessions of one database share."""

from __future__ import annotations

import itertools
import os
import re
import threading
import weakref
from collections.abc import Callable, Hashable
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.cluster import join_cluster
from headrace.codegen import CodeOptions
from headrace.errors import OperationalError, ProgrammingError
from headrace.files.paths import is_url
from headrace.files.source import Source
from headrace.lru import LruCache
from headrace.runtime import Execution, Runtime, cores_of_one_node, usable_cpus, usable_memory
from headrace.runtime.hardware import DEFAULT_MEMORY_SHARE
from headrace.runtime.runtime import automatic_workers, divided_memory
from headrace.session.configuration import Configuration
from headrace.session.store import DurableStore, Store
from headrace.storage import BufferPool, ExternalTable, Table
from headrace.storage.folder import CATALOG

if TYPE_CHECKING:
    from headrace.session.planning import Prepared
    from headrace.session.running import Request
    from headrace.session.workspace import Workspace

MAX_SCHEDULERS = 256
MIN_MEMORY = 2**20
MAX_MEMORY = 2**60
PLAN_CACHE_ENTRIES = 512

_SESSION_IDS = range(51, 2**15)  # @@SPID is a smallint.
_EXTERNAL_TABLES = 128
_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(?:([KMGT])I?)?B?\s*", re.IGNORECASE)
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


_opening = threading.Lock()
_by_folder: weakref.WeakValueDictionary[Hashable, Engine] = weakref.WeakValueDictionary()


class Engine:
    """The runtime, the buffer pool, the tables and views, and the plan cache. Thread-safe.

    Its threads and memory are freed when the last reference to it goes.
    """

    def __init__(
        self,
        schedulers: int | None = None,
        max_memory: int | str | None = None,
        *,
        folder: Path | None = None,
        cluster: str | None = None,
        code_options: CodeOptions = CodeOptions(),  # noqa: B008 (it is frozen)
        seed: int | None = None,
        always_spills: bool = False,
    ) -> None:
        self.schedulers = _scheduler_count(schedulers)
        self.max_memory = _memory_bytes(max_memory)
        self.code_options = code_options
        self._address = cluster
        node_memory = None if max_memory is None else self.max_memory
        self.cluster = None if cluster is None else join_cluster(cluster, node_memory)
        # A caller who asks for a number of schedulers wants plans to use them.
        default_dop = cores_of_one_node() if schedulers is None else self.schedulers
        self.configuration = Configuration(self.schedulers, default_dop)

        self._session_ids = itertools.cycle(_SESSION_IDS)
        self.workspaces: weakref.WeakValueDictionary[int, Workspace] = weakref.WeakValueDictionary()
        self.requests: dict[Execution, Request] = {}
        self.plans: LruCache[Prepared] = LruCache(PLAN_CACHE_ENTRIES)
        # Apart, so that a script of many small INSERTs does not push out what was compiled.
        self.calculations: LruCache[Prepared] = LruCache(PLAN_CACHE_ENTRIES)

        pool_bytes, query_bytes = divided_memory(self.max_memory)
        self.pool = BufferPool(pool_bytes)
        self._external: LruCache[Table] = LruCache(_EXTERNAL_TABLES)
        self.store = (
            DurableStore(folder, self.pool, self.configuration) if folder else Store(self.pool)
        )
        self.runtime = Runtime(self.schedulers, query_bytes, seed=seed, always_spills=always_spills)
        self.reconfigure()
        weakref.finalize(self, _close, self.runtime, self.store)

    @staticmethod
    def open(
        database: object = None,
        schedulers: int | None = None,
        max_memory: int | str | None = None,
        cluster: str | None = None,
    ) -> Engine:
        """A new one in memory; for a folder, the one that is open on it, if that will do."""
        if database is None or database == ":memory:":
            return Engine(schedulers, max_memory, cluster=cluster)
        if (
            not isinstance(database, str | os.PathLike)
            or not str(database)
            or "\0" in str(database)
            or is_url(str(database))
        ):
            raise ProgrammingError(f"database must be the path of a folder, not {database!r}.")
        folder = Path(database).expanduser().resolve()
        with _opening:
            engine = _by_folder.get(_identity(folder))
            if not (
                engine
                and engine.workspaces
                and schedulers in (None, engine.schedulers)
                and (max_memory is None or _memory_bytes(max_memory) == engine.max_memory)
                and cluster == engine._address
            ):
                engine = Engine(schedulers, max_memory, folder=folder, cluster=cluster)
                _by_folder[_identity(folder)] = engine
        return engine

    def new_session_id(self) -> int:
        for id in itertools.islice(self._session_ids, len(_SESSION_IDS)):
            if id not in self.workspaces:
                return id
        raise OperationalError(f"{len(_SESSION_IDS):,} connections are open already.", 17809)

    def reconfigure(self) -> None:
        self.configuration.install()
        workers = self.configuration.max_workers.in_use
        self.runtime.max_workers = workers or automatic_workers(self.schedulers)

    def external_table(self, key: Hashable, open_source: Callable[[], Source]) -> Table:
        """The table over a source, which is kept under `key` for the statistics that it has."""
        table = self._external.get(key)
        if table is None:
            table = ExternalTable(open_source(), self.pool)
            self._external.put(key, table)
        return table


def _identity(folder: Path) -> Hashable:
    """Tells a folder from an earlier one at its path, and this process from its parent."""
    try:
        return os.getpid(), folder, (folder / CATALOG).stat().st_ino
    except OSError:
        return None


def _close(runtime: Runtime, store: Store) -> None:
    runtime.close()
    store.close()


def _scheduler_count(schedulers: object) -> int:
    if schedulers is None:
        return min(usable_cpus(), MAX_SCHEDULERS)
    if type(schedulers) is not int or not 1 <= schedulers <= MAX_SCHEDULERS:
        raise ProgrammingError(
            f"schedulers must be an integer from 1 to {MAX_SCHEDULERS}, not {schedulers!r}."
        )
    return schedulers


def _memory_bytes(size: object) -> int:
    if size is None:
        return int(usable_memory() * DEFAULT_MEMORY_SHARE)
    if type(size) is int:
        count = size
    elif isinstance(size, str) and (spelled := _SIZE.fullmatch(size)):
        count = int(Decimal(spelled[1]) * _UNITS[(spelled[2] or "").upper()])
    else:
        raise ProgrammingError(
            f"max_memory must be a number of bytes or a size such as '512MB', not {size!r}."
        )
    if count < MIN_MEMORY:
        raise ProgrammingError(f"max_memory must be at least 1MB, not {size!r}.")
    return min(count, MAX_MEMORY)
