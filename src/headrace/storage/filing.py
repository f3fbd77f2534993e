"""Puts segments into files: a database's own, or temporary ones when memory is short."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headrace.errors import OperationalError
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.filed import Blob, ColumnEntry, FiledColumn, SegmentFile, to_blob
from headrace.storage.packing import packed
from headrace.storage.segment import HeldColumn, Segment, SegmentColumn
from headrace.types.sqltype import SqlType

CANNOT_WRITE = 1105
_HELD_SHARE = 0.75  # Of the buffer pool, that tables in memory may take.
_SCRATCH_FILE_BYTES = 256 << 20


@contextmanager
def writing_in(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot write in '{place}'. {error.strerror}."
        raise OperationalError(message, CANNOT_WRITE) from None


def write_all(descriptor: int, content: bytes, offset: int) -> None:
    rest = memoryview(content)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def temporary_file(folder: str | None) -> int:
    """The descriptor of a file that has no name, so that not even a kill leaves it behind."""
    with writing_in(folder or tempfile.gettempdir()):
        with tempfile.TemporaryFile(prefix="headrace-", dir=folder) as file:
            return os.dup(file.fileno())


def file_content(segment: Segment) -> tuple[bytes, list[ColumnEntry]]:
    parts: list[bytes] = []

    def blobs(column: SegmentColumn) -> Iterator[Blob]:
        for number in range(2):
            offset = sum(map(len, parts))
            if isinstance(column, FiledColumn):
                old = (column.entry.chunk, column.entry.sketch)[number]
                blob, stored = old._replace(offset=offset), column.file.stored_bytes(old)
            else:
                content = bytes(column.sketch()) if number else packed(column.load())
                blob, stored = to_blob(content, offset)
            parts.append(stored)
            yield blob

    entries = []
    for column in segment.columns:
        chunk, sketch = blobs(column)
        entries.append(ColumnEntry(chunk, sketch, column.bounds, column.has_nulls))
    return b"".join(parts), entries


def filed_segment(
    file: SegmentFile, rows: int, types: Sequence[SqlType], entries: Sequence[ColumnEntry]
) -> Segment:
    columns = [FiledColumn(file, *pair) for pair in zip(types, entries, strict=True)]
    file.pool.forget_with(file, [column.key for column in columns])
    return Segment(rows, tuple(columns), file)


class _TemporaryFile:
    """Holds many segments, and is gone when the last of them is."""

    def __init__(self, folder: str | None) -> None:
        self.descriptor = temporary_file(folder)
        self.size = 0
        weakref.finalize(self, os.close, self.descriptor).atexit = False


class _TemporaryRange(SegmentFile):
    def __init__(self, table: str, pool: BufferPool, file: _TemporaryFile, start: int) -> None:
        super().__init__(table, "(temporary)", pool)
        self._file, self._start = file, start

    def _read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.descriptor, length, self._start + offset)


class Scratch:
    """Keeps the tables that are not durable: in memory while there is room, and then in files."""

    def __init__(self, pool: BufferPool, folder: str | None) -> None:
        self._pool, self.folder = pool, folder
        self._lock = threading.Lock()
        self._newest: weakref.ref[_TemporaryFile] | None = None

    def keep(self, table: str, segment: Segment) -> Segment:
        for column in segment.columns:
            if isinstance(column, HeldColumn) and not column.is_charged:
                column.is_charged = self._pool.reserve(column.size, column, _HELD_SHARE)
                if not column.is_charged:
                    return self._file(table, segment)
        return segment

    def _file(self, table: str, segment: Segment) -> Segment:
        content, entries = file_content(segment)
        with self._lock:
            file = self._newest() if self._newest else None
            if file is None or file.size > _SCRATCH_FILE_BYTES:
                file = _TemporaryFile(self.folder)
                self._newest = weakref.ref(file)
            start, file.size = file.size, file.size + len(content)
        with writing_in(self.folder or tempfile.gettempdir()):
            write_all(file.descriptor, content, start)
        place = _TemporaryRange(table, self._pool, file, start)
        return filed_segment(place, segment.rows, segment.types, entries)
