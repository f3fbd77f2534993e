"""Columns of segments that lie in files, and are read into the buffer pool on first use."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace.errors import OperationalError
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.chunk import Chunk, ChunkRecord, word_bounds
from headrace.storage.packing import unpacked
from headrace.storage.sketch import Sketch
from headrace.types.sqltype import SqlType

if TYPE_CHECKING:
    import pyarrow as pa

IO_FAILED = 823
DAMAGED = 824
_CODEC = "zstd"
_WORTHWHILE_RATIO = 0.75


class Blob(NamedTuple):
    """Bytes of a file. They are compressed if `length` is less than `size`."""

    offset: int
    length: int
    size: int
    checksum: int


def to_blob(content: bytes, offset: int) -> tuple[Blob, bytes]:
    import pyarrow as pa

    compressed = pa.Codec(_CODEC, compression_level=1).compress(content, asbytes=True)
    stored = compressed if len(compressed) < len(content) * _WORTHWHILE_RATIO else content
    return Blob(offset, len(stored), len(content), zlib.crc32(stored)), stored


class SegmentFile(ABC):
    """Where one segment's blobs are. `table` and `path` are for messages."""

    def __init__(self, table: str, path: str, pool: BufferPool) -> None:
        self.table, self.path, self.pool = table, path, pool
        self.token = object()  # Stands for it in the pool, which must not keep it alive.

    @abstractmethod
    def _read(self, offset: int, length: int) -> bytes: ...

    def stored_bytes(self, blob: Blob) -> bytes:
        """Nothing is trusted, or even decompressed, before its checksum is."""
        try:
            stored = self._read(blob.offset, blob.length)
        except OSError as error:
            message = f"Table '{self.table}': cannot read the file '{self.path}'."
            raise OperationalError(f"{message} {error.strerror}.", IO_FAILED) from None
        if len(stored) < blob.length:
            raise self._damaged("is cut short")
        if zlib.crc32(stored) != blob.checksum:
            last = blob.offset + blob.length - 1
            raise self._damaged(f"has an incorrect checksum in bytes {blob.offset} to {last}")
        return stored

    def content(self, blob: Blob) -> pa.Buffer:
        import pyarrow as pa

        stored = self.stored_bytes(blob)
        if blob.length == blob.size:
            return pa.py_buffer(stored)
        return pa.Codec(_CODEC).decompress(stored, blob.size)

    def _damaged(self, fault: str) -> OperationalError:
        message = f"Table '{self.table}' is damaged: the file '{self.path}' {fault}."
        return OperationalError(message, DAMAGED)


class ColumnEntry(NamedTuple):
    """What a catalog records of a column of a segment."""

    chunk: Blob
    sketch: Blob
    bounds: tuple[int, int] | None
    has_nulls: bool


class FiledColumn:
    def __init__(self, file: SegmentFile, type: SqlType, entry: ColumnEntry) -> None:
        self.file, self.type, self.entry = file, type, entry
        self.bounds, self.has_nulls, self.size = entry.bounds, entry.has_nulls, entry.chunk.size
        self.key: Hashable = file.token, entry.chunk.offset

    @cached_property
    def record(self) -> Any:
        """Only the bounds, by which a scan skips the segment without reading it."""
        return ChunkRecord.new(**word_bounds(*(self.bounds or (None, None))))

    def load(self, *, is_passing: bool = False) -> Chunk:
        chunk = self.file.pool.get(self.key)
        if chunk is None:
            chunk = unpacked(self.file.content(self.entry.chunk), self.type, self.bounds)
            self.file.pool.put(self.key, chunk, is_passing=is_passing)
        return chunk

    def sketch(self) -> Sketch:
        return Sketch(self.file.content(self.entry.sketch).to_pybytes())
