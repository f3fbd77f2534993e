"""The committed catalog of an engine, and the turn of its one writer: in memory, or in a folder."""

from __future__ import annotations

import itertools
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from headrace.errors import Error, InterfaceError
from headrace.nesting import deep_recursion
from headrace.session.configuration import Configuration
from headrace.session.entries import MASTER, TEMPDB, Entries, Entry, new_database
from headrace.session.persistence import entry_of, owner_of, parts_of, segment_names
from headrace.storage import BufferPool, Keeper, TailedTable
from headrace.storage.filing import Scratch
from headrace.storage.folder import Folder
from headrace.storage.records import Records

_FIRST_OBJECT_ID = 1001
_SETTINGS = "settings"
_FOLDER_POLL_SECONDS = 0.002


class Store:
    """`objects` is replaced as a whole by the writer, so whoever holds it has a snapshot."""

    def __init__(self, pool: BufferPool, scratch_folder: str | None = None) -> None:
        self.objects = new_database(1, MASTER) | new_database(2, TEMPDB)
        self.object_ids = itertools.count(_FIRST_OBJECT_ID)
        self.scratch = Scratch(pool, scratch_folder)
        self.writer_has_transaction = False
        self._write_lock = threading.Lock()

    def latest(self) -> Entries:
        return self.objects

    def try_writing(self, seconds: float) -> bool:
        return self._write_lock.acquire(timeout=seconds)

    def end_writing(self) -> None:
        self.writer_has_transaction = False
        self._write_lock.release()

    def commit(self, draft: Entries) -> None:
        self.objects = draft

    def keeper(self, table: str, *, is_temporary: bool = False) -> Keeper:
        """Where a table's new segments go. Unless it is temporary, only the writer may ask."""
        return partial(self.scratch.keep, table)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within this, the files of every catalog that `latest` gives stay in place."""
        yield

    def check(self) -> None:
        """Raise an error if the stored catalog is damaged."""

    def close(self) -> None:
        pass


class DurableStore(Store):
    def __init__(self, path: Path, pool: BufferPool, configuration: Configuration) -> None:
        super().__init__(pool, str(path))
        self._folder = Folder(path, pool)
        self._catalog, self._configuration = self._folder.catalog, configuration
        self._built_in = self.objects
        self._records: Records = {}  # Those that `objects` was made of.
        self._by_owner: dict[str, Entry] = {}
        self._lock = threading.RLock()  # Of the catalog.
        self._is_current = False  # This process's writer keeps all others out.
        self._process = os.getpid()
        self.latest()
        self._tidy()

    def latest(self) -> Entries:
        if self._process != os.getpid():
            raise InterfaceError("A connection to a folder cannot cross a fork. Open a new one.")
        if not self._is_current:
            with self._lock:
                self._catalog.refresh()
                if self._catalog.records is not self._records:
                    self._adopt(self._catalog.records)
        return self.objects

    def _adopt(self, records: Records) -> None:
        """Take up what other processes have committed."""
        by_owner = {}
        for owner, parts in records.items():
            if parts == self._records.get(owner):
                by_owner.update({owner: self._by_owner[owner]} if owner != _SETTINGS else {})
            elif owner == _SETTINGS:
                self._configuration.restore(json.loads(parts[_SETTINGS]))
            else:
                keep = self.keeper(json.loads(owner)[-1], is_temporary=True)
                with deep_recursion:
                    by_owner[owner] = entry_of(parts, self._folder, keep, self._by_owner.get(owner))
        self._folder.suspects |= _files_of(self._records) - _files_of(records)
        self._records, self._by_owner = records, by_owner
        self.objects = self._built_in | {entry.name.key: entry for entry in by_owner.values()}
        ids = [next(self.object_ids), *(entry.id + 1 for entry in by_owner.values())]
        self.object_ids = itertools.count(max(ids))

    def try_writing(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        if not super().try_writing(seconds):
            return False
        try:
            while not self._folder.try_writing():
                if time.monotonic() >= deadline:
                    self.writer_has_transaction = True  # Another process's may be one.
                    self._write_lock.release()
                    return False
                time.sleep(_FOLDER_POLL_SECONDS)
            self.writer_has_transaction = False
            self.latest()
        except BaseException:
            self.end_writing()
            raise
        self._is_current = True
        return True

    def end_writing(self) -> None:
        self._is_current = False
        self._folder.end_writing()
        super().end_writing()

    def keeper(self, table: str, *, is_temporary: bool = False) -> Keeper:
        return super().keeper(table) if is_temporary else partial(self._folder.keep, table)

    def commit(self, draft: Entries) -> None:
        """New segments reach the disk before the catalog that lists them does."""
        changed = {
            owner_of(key): self._filed(entry)
            for key, entry in draft.items()
            if entry is not self.objects.get(key)
        }
        records = {o: parts_of(entry, self._records.get(o, {})) for o, entry in changed.items()}
        records |= {owner_of(key): {} for key in self.objects.keys() - draft.keys()}
        if settings := self._configuration.changes:
            records[_SETTINGS] = {_SETTINGS: json.dumps(settings, sort_keys=True)}
        listed = _files_of(records)
        self._folder.sync(listed)
        with self._lock:
            replaced = _files_of({owner: self._records.get(owner, {}) for owner in records})
            self._folder.suspects |= replaced - listed
            self._catalog.write(records)
            self._folder.suspects -= listed
            self._records = self._catalog.records
            self._by_owner = {
                owner: entry
                for owner, entry in (self._by_owner | changed).items()
                if owner in self._records
            }
            self.objects = draft | {entry.name.key: entry for entry in changed.values()}

    def _filed(self, entry: Entry) -> Entry:
        if not isinstance(table := entry.content, TailedTable):
            return entry
        base = table.base.kept_by(self.keeper(str(entry.name)))
        if base is table.base:
            return entry
        return replace(entry, content=replace(table, base=base, finders={}))

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._folder.count_readers(1)
        try:
            yield
        finally:
            self._folder.count_readers(-1)
            if self._folder.has_garbage():
                self._tidy()

    def _tidy(self, *, spares_used: bool = True) -> None:
        """If this cannot be done now, a later call will do it."""
        with suppress(Error):
            if self._folder.suspects and self.try_writing(0):
                try:
                    self._folder.sweep(_files_of(self._records), spares_used=spares_used)
                finally:
                    self.end_writing()

    def check(self) -> None:
        self._catalog.read()

    def close(self) -> None:
        if self._process == os.getpid():
            self._tidy(spares_used=False)
            self._catalog.close()


def _files_of(records: Records) -> set[str]:
    return {name for parts in records.values() for name in segment_names(parts)}
