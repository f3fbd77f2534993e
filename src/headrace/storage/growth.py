"""Adding segments to a heap or an index, and rewriting as few of the old ones as will do."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from headrace.functions import row_key
from headrace.storage.decoding import decode
from headrace.storage.segment import SEGMENT_ROWS, Partitions, Segment
from headrace.storage.stored import StoredTable

# Neighbours are joined up to this size, so that many small inserts do not make as many segments.
_JOINED_ROWS = SEGMENT_ROWS // 2


def grown(
    rowset: StoredTable, added: Partitions, merge: Callable[[Sequence[Segment]], Partitions]
) -> Partitions:
    """The partitions of `rowset` with the rows of `added`, which are in its order.

    Where old and new keys interleave, `merge` sorts the segments concerned into new ones.
    """
    spans = [_overlap(rowset, old, new) for old, new in zip(rowset.partitions, added, strict=True)]
    parts = list(zip(rowset.partitions, added, spans, strict=True))
    mixed = [segment for old, new, at in parts if old[at] for segment in (*old[at], *new)]
    merged = merge(mixed) if mixed else added
    return [
        joined(old[: at.start], [*(sorted_ if old[at] else new), *old[at.stop :]]) if new else old
        for (old, new, at), sorted_ in zip(parts, merged, strict=True)
    ]


def _overlap(rowset: StoredTable, old: Sequence[Segment], new: Sequence[Segment]) -> slice:
    """The old segments with a key in the range of the new; if none, where the new ones belong."""
    keys = rowset.index.keys
    if not (keys and new):
        return slice(len(old), len(old))
    positions = [rowset.position(key.ordinal) for key in keys]
    order = row_key([rowset.fields[k.ordinal].type for k in keys], [k.descending for k in keys])

    def first_key(segment: Segment) -> Any:
        return order(segment.values(0, positions))

    def last_key(segment: Segment) -> Any:
        return order(segment.values(segment.rows - 1, positions))

    start = bisect_left(old, first_key(new[0]), key=last_key)
    return slice(start, bisect_right(old, last_key(new[-1]), start, key=first_key))


def joined(before: Sequence[Segment], after: Sequence[Segment]) -> list[Segment]:
    """Like a binary counter, so that no row is copied more than a few times."""
    import pyarrow as pa

    segments = list(before)
    for segment in after:
        run, rows = [segment], segment.rows
        while segments and segments[-1].rows <= min(rows + rows // 2, _JOINED_ROWS - rows):
            run.insert(0, segments.pop())
            rows += run[0].rows
        if len(run) > 1:
            columns = zip(*(part.chunks() for part in run), strict=True)
            arrays = [pa.concat_arrays(list(map(decode, chunks))) for chunks in columns]
            segment = Segment.of(arrays, segment.types)
        segments.append(segment)
    return segments
