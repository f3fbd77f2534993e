"""The parts that logical and physical plans share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Protocol

from headrace.plan.expressions import Column, Expr
from headrace.plan.tables import HEAP, Index
from headrace.types.sqltype import Field, Value


@dataclass(frozen=True)
class TableRef:
    """Names a table, a set of files or a data frame. Each execution resolves it afresh.

    Only the session reads `key`.
    """

    key: tuple[str, ...]
    name: str
    fields: tuple[Field, ...]
    is_file: bool = False
    indexes: tuple[Index, ...] = (Index(HEAP),)  # The first holds the table itself.

    def __hash__(self) -> int:
        """The key is unique within a statement, and every execution hashes it."""
        return hash(self.key)


class TableStatistics(Protocol):
    """Estimates about a table. An answer must never depend on them."""

    @property
    def row_count(self) -> int: ...

    def partition_rows(self, index_id: int) -> Sequence[int]:
        """The rows in each partition of an index."""

    def distinct(self, ordinal: int) -> float:
        """About how many different values a column has."""

    def value_range(self, ordinal: int) -> tuple[int, int] | None:
        """The least and greatest raw value of a column of exact numbers or times, if known."""

    def sample(self, ordinal: int) -> Sequence[Value]:
        """A column's raw values in about a thousand rows, the same rows for every column."""

    def even_sample(self, ordinal: int) -> Sequence[Value]:
        """Likewise, but from all over the table, even if that means reading much of it."""


@dataclass(frozen=True)
class SortKey:
    """NULL sorts before every value."""

    column: Column
    descending: bool = False


def distinct_order(keys: Iterable[SortKey]) -> tuple[SortKey, ...]:
    """Only the first key on a column can decide anything."""
    first: dict[Column, SortKey] = {}
    for key in keys:
        first.setdefault(key.column, key)
    return tuple(first.values())


class AggregateFunction(Enum):
    """All of them skip NULLs. The binder writes AVG as a sum divided by a count."""

    COUNT = "COUNT"
    SUM = "SUM"
    MIN = "MIN"
    MAX = "MAX"
    ANY = "ANY"  # In a window, the first.
    LAST = "LAST"  # Only in a window.
    CONCAT = "CONCAT"  # The strings joined with nothing between. Never in a window.


@dataclass(frozen=True)
class Aggregation:
    """Defines `column`, and fails if the result does not fit that column's type.

    COUNT(*) has no argument. A sum has its argument's scale. No physical plan has `distinct`.
    CONCAT takes its rows in `order`, which all those of one aggregate that have one share.
    """

    column: Column
    function: AggregateFunction
    argument: Expr | None
    distinct: bool = False
    order: tuple[SortKey, ...] = ()

    @property
    def reads(self) -> tuple[Expr, ...]:
        return (*([self.argument] if self.argument else []), *(key.column for key in self.order))

    @property
    def can_be_split(self) -> bool:
        """Whether it can be made from the results for parts of its rows."""
        return not self.distinct and self.function is not AggregateFunction.CONCAT


class RankFunction(Enum):
    ROW_NUMBER = "row_number"
    RANK = "rank"
    DENSE_RANK = "dense_rank"


@dataclass(frozen=True)
class Frame:
    """Rows of a partition, from `start` to `end` rows after the current one. None is unbounded.

    With `is_range`, each end is None or 0, and 0 takes in all of the current row's ties.
    """

    start: int | None = None
    end: int | None = None
    is_range: bool = False


class Pick(Enum):
    """A window function that gives its argument, NULL or not, in one row; NULL if there is none."""

    FIRST = "first_value"
    LAST = "last_value"
    OFFSET = "lead"  # The row that is `offset` rows on, whatever the frame.


@dataclass(frozen=True)
class WindowCall:
    column: Column
    function: AggregateFunction | Pick
    argument: Column | None
    frame: Frame = Frame()
    offset: Column | None = None

    @property
    def reads(self) -> tuple[Column, ...]:
        return tuple(filter(None, (self.argument, self.offset)))


class RowFunction(Enum):
    """Gives any number of values for one row of arguments, and none if one of those is NULL."""

    SPLIT = "STRING_SPLIT"  # Of a string, at each occurrence of the bytes of a non-empty one.
    SERIES = "GENERATE_SERIES"  # From, to and by, all of the value's type. The step is not zero.


class JoinAlgorithm(Enum):
    HASH = "HASH"
    MERGE = "MERGE"
    LOOP = "LOOP"


class GroupAlgorithm(Enum):
    HASH = "HASH"
    ORDER = "ORDER"


class UseHint(StrEnum):
    ENABLE_PARALLEL_PLAN_PREFERENCE = "ENABLE_PARALLEL_PLAN_PREFERENCE"
    DISABLE_BITMAP_FILTERS = "DISABLE_BITMAP_FILTERS"
    DISABLE_FEW_OUTER_ROWS = "DISABLE_FEW_OUTER_ROWS"
    FORCE_HASH_PARTITIONING = "FORCE_HASH_PARTITIONING"
    FORCE_BROADCAST = "FORCE_BROADCAST"
    FORCE_COLLOCATED_JOIN = "FORCE_COLLOCATED_JOIN"


@dataclass(frozen=True)
class Target:
    """Where a statement stores its rows, as the segments of one heap or index.

    They are stored by `partition`, an int from 1, and then in `order`. If two rows are equal
    in `order`, `on_duplicate` is evaluated for one of them, and raises the error.
    """

    table: str
    index: Index = Index(HEAP)  # noqa: RUF009 (it is frozen)
    order: tuple[SortKey, ...] = ()
    partition: Column | None = None
    on_duplicate: Expr | None = None
    is_index_build: bool = False

    @property
    def full_order(self) -> tuple[SortKey, ...]:
        return (SortKey(self.partition), *self.order) if self.partition else self.order


@dataclass(frozen=True)
class Hints:
    """A statement's OPTION clause. An empty set of algorithms allows them all."""

    maxdop: int | None = None
    recompile: bool = False
    use_hints: frozenset[UseHint] = frozenset()
    join_algorithms: frozenset[JoinAlgorithm] = frozenset()
    group_algorithms: frozenset[GroupAlgorithm] = frozenset()
    force_order: bool = False  # The binder also sets it if any join has a hint of its own.
    label: str | None = None
    max_recursion: int = 100  # Zero is no limit.
