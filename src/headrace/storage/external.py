"""Files and frames as tables. A piece becomes a segment when a task claims it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from headrace import interruption
from headrace.errors import OperationalError
from headrace.files.source import Piece, Source
from headrace.storage.buffer_pool import BufferPool
from headrace.storage.chunk import Chunk, ChunkRecord, word_bounds
from headrace.storage.encoding import encode
from headrace.storage.reading import Reading
from headrace.storage.sketch import Sketch
from headrace.storage.table import ColumnSummary, Table, spread
from headrace.storage.words import host_float_to_word
from headrace.types.sqltype import Value

_DAMAGED_FILE = 15813
_SAMPLED_PIECES = 3
_USUAL_VALUE_BYTES = 4
_LARGE_COLUMN_BYTES = 32 << 20
_EVENLY_SAMPLED_PIECES = 32


class ExternalTable(Table):
    is_paged = True

    def __init__(self, source: Source, pool: BufferPool) -> None:
        self.source = source
        self._pieces = [piece for piece in source.pieces if piece.row_count]
        self._pool = pool
        self._readings: Counter[tuple[int, int]] = Counter()  # By segment and column.
        super().__init__(source.fields, [piece.row_count for piece in self._pieces])

    def read(self, ordinals: Sequence[int], is_copied: bool = False) -> Reading:
        """A large column is kept only once it is read twice, as fresh memory is slow to fill."""
        column_bytes = self.row_count * _USUAL_VALUE_BYTES
        is_passing = column_bytes * len(ordinals) > self._pool.capacity

        def is_kept(segment: int, ordinal: int) -> bool:
            self._readings[segment, ordinal] += 1
            is_small = column_bytes <= _LARGE_COLUMN_BYTES
            return not is_copied and (is_small or self._readings[segment, ordinal] > 1)

        load = partial(self.load, ordinals=ordinals, is_passing=is_passing, is_kept=is_kept)
        return _PieceReading(super().read(ordinals).directories, load)

    def load(
        self,
        segment: int,
        ordinals: Sequence[int],
        is_passing: bool = False,
        is_kept: Callable[[int, int], bool] = lambda segment, ordinal: True,
    ) -> tuple[int, list[Chunk]]:
        """The number of rows in a segment and, unless that is zero, the given columns."""
        piece = self._pieces[segment]
        keys = {ordinal: (piece.key, ordinal, self.fields[ordinal]) for ordinal in ordinals}
        chunks = {o: chunk for o, key in keys.items() if (chunk := self._pool.get(key))}
        missing = [ordinal for ordinal in keys if ordinal not in chunks]
        if chunks and not missing:
            return chunks[ordinals[0]].record.rows, [chunks[ordinal] for ordinal in ordinals]
        interruption.check()
        rows, arrays = piece.read(missing)
        lengths = [*map(len, arrays), *(chunk.record.rows for chunk in chunks.values())]
        if rows > piece.row_count or any(length != rows for length in lengths):
            raise _damaged(piece, "its columns do not have the rows that it declares")
        if not rows:
            return 0, []
        for ordinal, array in zip(missing, arrays, strict=True):
            chunks[ordinal] = encode(array, self.fields[ordinal].type)
            self._verify(piece, ordinal, chunks[ordinal])
            if is_kept(segment, ordinal):
                self._pool.put(keys[ordinal], chunks[ordinal], is_passing=is_passing)
        return rows, [chunks[ordinal] for ordinal in ordinals]

    def _verify(self, piece: Piece, ordinal: int, chunk: Chunk) -> None:
        """Generated code relies on the piece's facts, so a false one must not get that far."""
        field = self.fields[ordinal]
        fits = not chunk.has_nulls or self._may_hold_nulls(piece, ordinal)
        if chunk.bounds and not field.type.is_float:
            low, high = self._bounds(piece, ordinal)
            if chunk.bounds == field.type.bounds:  # A wide chunk knows only that it is wide.
                fits = fits and ((low, high) == chunk.bounds or not -(2**63) <= low <= high < 2**63)
            else:
                fits = fits and low <= chunk.bounds[0] and chunk.bounds[1] <= high
        if not fits:
            raise _damaged(piece, f"column '{field.name}' contradicts its own type or statistics")

    def _may_hold_nulls(self, piece: Piece, ordinal: int) -> bool:
        return self.fields[ordinal].nullable and piece.facts(ordinal).nullable

    def _bounds(self, piece: Piece, ordinal: int) -> tuple[int, int]:
        """Of exact numbers and times, raw; of floats, as words."""
        facts, type = piece.facts(ordinal), self.fields[ordinal].type
        if type.is_float:
            low = -math.inf if facts.low is None else facts.low
            high = math.inf if facts.high is None else facts.high
            return host_float_to_word(low), host_float_to_word(high)
        least, greatest = type.bounds
        return (
            least if facts.low is None else max(least, int(facts.low)),
            greatest if facts.high is None else min(greatest, int(facts.high)),
        )

    def _summarize(self, ordinal: int) -> ColumnSummary:
        nullable = any(self._may_hold_nulls(piece, ordinal) for piece in self._pieces)
        type = self.fields[ordinal].type
        if type.is_string or type.is_float:
            return ColumnSummary(None, nullable)
        ends = [end for piece in self._pieces for end in self._bounds(piece, ordinal)]
        return ColumnSummary((min(ends, default=0), max(ends, default=0)), nullable)

    def value_range(self, ordinal: int) -> tuple[int, int] | None:
        bounds = self.summary(ordinal).bounds
        return bounds if bounds and bounds != self.fields[ordinal].type.bounds else None

    def _chunk_records(self, ordinal: int) -> Sequence[Any]:
        """Only the bounds, by which a scan skips pieces without reading them."""
        if self.fields[ordinal].type.is_string:
            return [ChunkRecord.new(**word_bounds(None, None))] * len(self._pieces)
        return [ChunkRecord.new(**word_bounds(*self._bounds(p, ordinal))) for p in self._pieces]

    def even_sample(self, ordinal: int) -> Sequence[Value]:
        return self._sample_of(self._sampled_chunks(ordinal, _EVENLY_SAMPLED_PIECES))

    def _sampled_chunks(self, ordinal: int, pieces: int = _SAMPLED_PIECES) -> Sequence[Chunk]:
        segments = spread(self.segment_count, pieces)
        return [chunk for segment in segments for chunk in self.load(segment, [ordinal])[1]]

    def _estimate_distinct(self, ordinal: int) -> float:
        """Extrapolated from how many values the sampled pieces share."""
        chunks = self._sampled_chunks(ordinal)
        sketches = [Sketch.of(chunk) for chunk in chunks]
        together = Sketch.union(sketches).estimate()
        if len(chunks) == self.segment_count or len(chunks) < 2:
            return together
        apart = sum(sketch.estimate() for sketch in sketches)
        pieces = self.row_count * len(chunks) / sum(chunk.record.rows for chunk in chunks)
        each = apart / len(chunks)
        if together >= 0.95 * apart:
            return each * pieces
        # Suppose that each piece draws `each` values at random from one set, and find its size.
        low, high = max(together, each), each * pieces
        for _ in range(20):
            size = math.sqrt(low * high)
            if size * (1 - (1 - each / size) ** len(chunks)) < together:
                low = size
            else:
                high = size
        return low


class _PieceReading(Reading):
    def __init__(
        self, directories: Sequence[int], load: Callable[[int], tuple[int, list[Chunk]]]
    ) -> None:
        super().__init__(directories, is_resident=False)
        self._load = load

    def load(self, segment: int) -> tuple[int, list[Chunk]]:
        return self._load(segment)


def _damaged(piece: Piece, reason: str) -> OperationalError:
    return OperationalError(f"'{piece.name}' is damaged: {reason}.", _DAMAGED_FILE)
