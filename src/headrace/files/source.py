"""What the engine needs of data that it does not store itself."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from headrace.types.sqltype import Field

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, slots=True)
class ColumnFacts:
    """What holds for a column of a piece, known without reading it.

    The bounds are raw values, for exact numbers, floats and times, and need not be tight.
    """

    low: int | float | None = None
    high: int | float | None = None
    nullable: bool = True


class Piece(Protocol):
    """A run of rows that one task reads at a time, such as a row group."""

    @property
    def name(self) -> str:
        """The file or frame, for messages."""

    @property
    def key(self) -> Hashable:
        """Identifies these rows in the buffer pool, and changes whenever they may have."""

    @property
    def row_count(self) -> int:
        """No fewer than the rows that `read` gives; exact if the format knows."""

    def facts(self, ordinal: int) -> ColumnFacts: ...

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        """The number of rows and the given columns, on the calling thread. Thread-safe.

        Each array holds raw values within its field's type: any integer type for bits,
        integers and times; decimal128 at the field's scale, or integers already scaled, for
        decimals; float64 without NaN; and valid string or binary, plain, large or dictionary.
        """


class Source(Hashable, Protocol):
    """An unchanging view of some files or a frame. Unpickling one finds its files again."""

    @property
    def fields(self) -> tuple[Field, ...]: ...

    @property
    def pieces(self) -> Sequence[Piece]: ...
