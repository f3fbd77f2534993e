"""A database's folder: its segment files, and the locks by which processes share it.

The writer holds an exclusive `flock` on the folder, and every process with a running script a
shared one on `segments`. A file that the catalog no longer lists is removed by a writer that finds
no other process reading, once nothing in its own refers to it.
"""

from __future__ import annotations

import fcntl
import os
import secrets
import threading
import weakref
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from headrace.errors import OperationalError
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.filed import DAMAGED, SegmentFile
from headrace.storage.filing import file_content, filed_segment, write_all, writing_in
from headrace.storage.records import RecordFile
from headrace.storage.segment import Segment

CATALOG = "catalog.sqlite"
_SUFFIX = ".seg"
_CANNOT_OPEN = 5120


class NamedFile(SegmentFile):
    def __init__(self, table: str, path: str, pool: BufferPool) -> None:
        super().__init__(table, path, pool)
        self.name = os.path.basename(path)

    def _read(self, offset: int, length: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, path: Path, pool: BufferPool) -> None:
        self.path, self._segments, self._pool = path, path / "segments", pool
        self._lock = threading.RLock()
        self._readers = 0
        self._in_use: weakref.WeakValueDictionary[str, NamedFile] = weakref.WeakValueDictionary()
        self._unsynced: set[str] = set()
        try:
            self._segments.mkdir(parents=True, exist_ok=True)
            self._writer, self._reader = (self._open(each) for each in (path, self._segments))
            # Those that may be dead.
            self.suspects = {n for n in os.listdir(self._segments) if n.endswith(_SUFFIX)}
            self.catalog = self._open_catalog()
        except OSError as error:
            message = f"Cannot open the database folder '{path}'. {error.strerror}."
            raise OperationalError(message, _CANNOT_OPEN) from None

    def _open(self, folder: Path) -> int:
        descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor

    def _open_catalog(self) -> RecordFile:
        path = self.path / CATALOG
        if path.exists():
            return RecordFile(path)
        if self.suspects:
            message = f"The folder '{self.path}' has segments, but its {CATALOG} is missing."
            raise OperationalError(message, DAMAGED)
        fcntl.flock(self._reader, fcntl.LOCK_EX)  # Another process may be making it too.
        try:
            catalog = RecordFile(path)
        finally:
            fcntl.flock(self._reader, fcntl.LOCK_UN)
        _sync(self.path)
        _sync(self.path.parent)
        return catalog

    def try_writing(self) -> bool:
        return _try_lock(self._writer)

    def end_writing(self) -> None:
        fcntl.flock(self._writer, fcntl.LOCK_UN)

    def count_readers(self, change: int) -> None:
        with self._lock:
            self._readers += change
            self._hold_reader()

    def _hold_reader(self) -> None:
        fcntl.flock(self._reader, fcntl.LOCK_SH if self._readers else fcntl.LOCK_UN)

    def file(self, table: str, name: str) -> NamedFile:
        with self._lock:
            new = NamedFile(table, os.path.join(self._segments, name), self._pool)
            return self._in_use.setdefault(name, new)

    def keep(self, table: str, segment: Segment) -> Segment:
        """The segment in a file of its own, which is not yet synced. Only for the writer."""
        if isinstance(segment.file, NamedFile):
            return segment
        content, entries = file_content(segment)
        file = self.file(table, secrets.token_hex(10) + _SUFFIX)
        self.suspects.add(file.name)
        self._unsynced.add(file.name)
        with writing_in(self._segments), open(file.path, "xb", buffering=0) as stream:
            write_all(stream.fileno(), content, 0)
        return filed_segment(file, segment.rows, segment.types, entries)

    def sync(self, names: Iterable[str]) -> None:
        new = self._unsynced.intersection(names)
        with writing_in(self._segments):
            for path in [*(self._segments / name for name in new), self._segments] if new else ():
                _sync(path)
        self._unsynced -= new

    def has_garbage(self) -> bool:
        return any(name not in self._in_use for name in self.suspects.copy())

    def sweep(self, listed: Collection[str], *, spares_used: bool = True) -> None:
        """Remove the dead files, given those of the latest catalog. Only for the writer."""
        with self._lock:
            self.suspects.difference_update(listed)
            is_alone = _try_lock(self._reader)
            self._hold_reader()
            for name in self.suspects.copy() if is_alone else ():
                if not (spares_used and name in self._in_use):
                    with suppress(OSError):
                        os.unlink(self._segments / name)
                    self.suspects.discard(name)
                    self._unsynced.discard(name)
