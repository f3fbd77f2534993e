"""A stored table, and the few rows that were last added to it, which are not yet in segments."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from headrace.plan.tables import Index
from headrace.storage.editing import Finder, Row, with_rows
from headrace.storage.segment import Keeper
from headrace.storage.stored import StoredTable
from headrace.types.collation import equality_key
from headrace.types.sqltype import Value

# Encoding a column costs about the same for one row as for this many.
_MOST_ROWS = 1024


class DuplicateKeyError(Exception):
    def __init__(self, index: Index, row: Row) -> None:
        self.index, self.row = index, row


@dataclass(frozen=True, eq=False)
class TailedTable:
    """Unchanging, like a table. `keys` are those of `rows` in each unique index."""

    base: StoredTable
    rows: tuple[Row, ...] = ()
    keys: frozenset[Hashable] = frozenset()
    finders: dict[int, Finder] = field(default_factory=dict)
    keep: Keeper = field(default=lambda segment: segment)  # For those that `table` rewrites.

    @cached_property
    def table(self) -> StoredTable:
        """All the rows, in segments."""
        if not self.rows:
            return self.base
        own, *copies = (
            with_rows(each, self.rows, self.keep) for each in (self.base, *self.base.copies)
        )
        return own.with_copies(copies)

    @staticmethod
    def restored(base: StoredTable, rows: Sequence[Row], keep: Keeper) -> TailedTable:
        """From rows that are known to break no unique index."""
        keys = frozenset(_key(i, row) for i in base.indexes if i.unique for row in rows)
        return TailedTable(base, tuple(rows), keys, keep=keep)

    def has_key(self, index: Index, values: Mapping[int, Value]) -> bool:
        """Whether a row has these values, by their ordinals, as the key of a unique index."""
        return self._has_key_of(index, [values.get(n) for n in range(len(self.base.fields))])

    def _has_key_of(self, index: Index, row: Row) -> bool:
        if _key(index, row) in self.keys:
            return True
        if index.id not in self.finders:
            self.finders[index.id] = Finder(self.base.rowset(index.id))
        return self.finders[index.id].has_key_of(row)

    def extended(self, rows: Sequence[Row]) -> TailedTable:
        if self.rows and ("table" in vars(self) or len(self.rows) >= _MOST_ROWS):
            return TailedTable(self.table, keep=self.keep).extended(rows)
        keys = set()
        for index in self.base.indexes:
            for row in rows if index.unique else ():
                if _key(index, row) in keys or self._has_key_of(index, row):
                    raise DuplicateKeyError(index, row)
                keys.add(_key(index, row))
        return replace(self, rows=(*self.rows, *rows), keys=self.keys | keys)


def _key(index: Index, row: Row) -> Hashable:
    return index.id, *[_comparable(row[key.ordinal]) for key in index.keys]


def _comparable(value: Value) -> Value:
    if isinstance(value, bytes):
        return value.rstrip(b"\0")
    return equality_key(value) if isinstance(value, str) else value
