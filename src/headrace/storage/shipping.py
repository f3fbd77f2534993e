"""A table as bytes, from which another node makes the same one.

Files and a folder's segments are named, for that node to read. All else is copied.
"""

from __future__ import annotations

import pickle
import weakref
from typing import NamedTuple

from headrace.plan.distributed import MOST_SHIPPED_BYTES, Reach
from headrace.plan.tables import Index
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.external import ExternalTable
from headrace.storage.filed import ColumnEntry, FiledColumn, SegmentFile
from headrace.storage.filing import file_content, filed_segment
from headrace.storage.folder import NamedFile
from headrace.storage.segment import Segment
from headrace.storage.stored import StoredTable
from headrace.storage.table import Table
from headrace.types.sqltype import Field, SqlType


class _Segment(NamedTuple):
    rows: int
    types: list[SqlType]
    entries: list[ColumnEntry]
    table: str
    path: str
    content: bytes | None  # Unless the path has it.


class _Stored(NamedTuple):
    fields: tuple[Field, ...]
    partitions: list[list[_Segment]]
    organization: Index
    copies: list[_Stored]


def reach_of(table: Table) -> Reach:
    if isinstance(table, ExternalTable):
        from headrace.files.frames import Frame

        is_shared = not isinstance(table.source, Frame)
        held = table.source.table.nbytes if isinstance(table.source, Frame) else 0
    else:
        assert isinstance(table, StoredTable)
        segments = [segment for each in (table, *table.copies) for segment in each.segments]
        own = [segment for segment in segments if not isinstance(segment.file, NamedFile)]
        is_shared = len(own) < len(segments)
        held = sum(column.size for segment in own for column in segment.columns)
    if held > MOST_SHIPPED_BYTES:
        return Reach.NONE
    return Reach.SHARED if is_shared else Reach.SHIPPED


def shipped(table: Table) -> bytes:
    if isinstance(table, ExternalTable):
        return pickle.dumps(table.source)
    assert isinstance(table, StoredTable)
    return pickle.dumps(_described(table))


def _described(table: StoredTable) -> _Stored:
    partitions = [list(map(_described_segment, each)) for each in table.partitions]
    return _Stored(table.fields, partitions, table.index, list(map(_described, table.copies)))


def _described_segment(segment: Segment) -> _Segment:
    if isinstance(file := segment.file, NamedFile):
        entries = [each.entry for each in segment.columns if isinstance(each, FiledColumn)]
        return _Segment(segment.rows, segment.types, entries, file.table, file.path, None)
    content, entries = file_content(segment)
    return _Segment(segment.rows, segment.types, entries, "", "(sent)", content)


class _SentFile(SegmentFile):
    def __init__(self, segment: _Segment, pool: BufferPool) -> None:
        super().__init__(segment.table, segment.path, pool)
        self._content = segment.content or b""

    def _read(self, offset: int, length: int) -> bytes:
        return self._content[offset : offset + length]


class Dock:
    """Where shipped tables arrive. A table's versions share the segments that they have read."""

    def __init__(self, pool: BufferPool) -> None:
        self._pool = pool
        self._by_path = weakref.WeakValueDictionary[str, Segment]()

    def table(self, content: bytes) -> Table:
        described = pickle.loads(content)
        if isinstance(described, _Stored):
            return self._stored(described)
        return ExternalTable(described, self._pool)

    def _stored(self, table: _Stored) -> StoredTable:
        partitions = [list(map(self._segment, each)) for each in table.partitions]
        copies = map(self._stored, table.copies)
        return StoredTable(table.fields, partitions, table.organization, copies)

    def _segment(self, described: _Segment) -> Segment:
        rows, types, entries, table, path, content = described
        if content is not None:
            return filed_segment(_SentFile(described, self._pool), rows, types, entries)
        segment = self._by_path.get(path)
        if segment is None or segment.types != types:
            segment = filed_segment(NamedFile(table, path, self._pool), rows, types, entries)
            self._by_path[path] = segment
        return segment
