"""One execution's reading of some columns of a table."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from headrace.jit import Function, routine
from headrace.storage.chunk import Chunk, ChunkRecord
from headrace.storage.filed import FiledColumn
from headrace.storage.segment import SegmentColumn

_PINNED_SHARE = 0.5  # Of the buffer pool, that running scans may hold on to.


class Reading:
    """`directories` has, for each column, the address of a `ChunkRecord` for each segment.

    A record without rows has only bounds: its segment must be loaded. Unless `is_resident`, there
    may be such, and the task that loads a segment reads all of it.
    """

    def __init__(self, directories: Sequence[int], is_resident: bool) -> None:
        self.directories, self.is_resident = directories, is_resident

    def load(self, segment: int) -> tuple[int, list[Chunk]]:
        """The number of rows in a segment and, unless that is zero, its chunks."""
        raise NotImplementedError


@routine
def _publish(fn: Function, target: ChunkRecord, source: ChunkRecord) -> None:
    """Tasks may be reading the record. Its rows come first in it, and are written last."""
    (target.memory + 8).copy_from(source.memory + 8, ChunkRecord.SIZE - 8)
    target.address_of("rows").store_atomic(source.rows)


class PagedReading(Reading):
    """Columns that fit the pool stay pinned once loaded, so that no task asks for them again."""

    def __init__(self, rows: Sequence[int], columns: Sequence[Sequence[SegmentColumn]]) -> None:
        self._rows, self._columns = rows, columns
        filed = [each for column in columns for each in column if isinstance(each, FiledColumn)]
        self._pinned: dict[SegmentColumn, Chunk] = {}
        self._pins = True
        if filed:
            pool = filed[0].file.pool
            self._pins = pool.reserve(sum(each.size for each in filed), self, _PINNED_SHARE)
            if self._pins:
                found = pool.get_all([each.key for each in filed])
                self._pinned = {
                    each: chunk for each, chunk in zip(filed, found, strict=True) if chunk
                }
        self._records = [self._directory(column) for column in columns]
        directories = list(map(ctypes.addressof, self._records))
        super().__init__(directories, is_resident=len(self._pinned) == len(filed))

    def _directory(self, column: Sequence[SegmentColumn]) -> Any:
        records = [bytes((self._pinned.get(each) or each).record) for each in column]
        return ctypes.create_string_buffer(b"".join(records))

    def load(self, segment: int) -> tuple[int, list[Chunk]]:
        chunks = []
        for column, directory in zip(self._columns, self.directories, strict=True):
            part = column[segment]
            chunk = self._pinned.get(part) or part.load(is_passing=not self._pins)
            if self._pins:
                chunk = self._pinned.setdefault(part, chunk)
                _publish.run_briefly(directory + segment * ChunkRecord.SIZE, chunk.address)
            chunks.append(chunk)
        return self._rows[segment], chunks
