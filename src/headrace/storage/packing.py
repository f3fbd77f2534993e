"""A chunk as bytes, and back. docs/storage.md describes them: a change needs a new version."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from headrace.storage.chunk import PADDING_ROWS, Chunk, ChunkRecord
from headrace.storage.encoding import add_dictionary_views
from headrace.types.arrow import integer_scalar
from headrace.types.sqltype import SqlType

if TYPE_CHECKING:
    import pyarrow as pa

_ALIGNMENT = 64
# Rows, width, base, low, high, whether there are NULLs, dictionary entries, bytes of text.
_HEADER = struct.Struct("<8q")


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _part_sizes(header: tuple[int, ...], is_string: bool) -> list[int]:
    """Of the values, the NULL flags, the offsets and the text."""
    rows, width, _, _, _, has_nulls, entries, text_bytes = header
    padded, offsets = rows + PADDING_ROWS, (entries or rows) + 1
    sizes = padded * width, padded * has_nulls, offsets * 8 * is_string, text_bytes
    return list(map(_aligned, sizes))


def packed(chunk: Chunk) -> bytes:
    import pyarrow as pa
    import pyarrow.compute as pc

    record = chunk.record

    def memory(address: int, size: int) -> pa.Buffer:
        return pa.foreign_buffer(address, size, chunk) if address and size else pa.py_buffer(b"")

    offsets = text = memory(0, 0)
    if chunk.type.is_string:
        count = (record.dictionary_size or record.rows) + 1
        offsets = memory(record.offset_array, count * 8)
        ends = pa.Array.from_buffers(pa.int64(), count, [None, offsets])
        start, end = ends[0].as_py(), ends[-1].as_py()
        text = memory(record.text + start, end - start)
        if start:
            offsets = pc.subtract(ends, integer_scalar(start)).buffers()[1]
    header = (
        *(record.rows, record.width, record.base, record.low, record.high),
        *(chunk.has_nulls, record.dictionary_size, text.size),
    )
    values = memory(record.values, record.rows * record.width)
    parts = values, memory(record.nulls, record.rows), offsets, text
    pieces = [_HEADER.pack(*header)]
    for part, size in zip(parts, _part_sizes(header, chunk.type.is_string), strict=True):
        pieces += [part, bytes(size - part.size)]
    return b"".join(pieces)


def unpacked(content: pa.Buffer, type: SqlType, bounds: tuple[int, int] | None) -> Chunk:
    """The chunk points into `content`."""
    header = _HEADER.unpack_from(content)
    rows, width, base, low, high, _, entries, text_bytes = header
    record = ChunkRecord.new(
        rows=rows, width=width, base=base, low=low, high=high, text_bytes=text_bytes
    )
    address = content.address + _HEADER.size
    names = "values", "nulls", "offset_array", "text"
    for name, size in zip(names, _part_sizes(header, type.is_string), strict=True):
        if size or name == "values":
            setattr(record, name, address)
        address += size
    views = [add_dictionary_views(record, entries)] if entries else []
    return Chunk(type, record, (content, *views), bounds)
