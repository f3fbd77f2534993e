"""Columns from the names of folders, as Hive and Spark write them: sales/year=2024/part.parquet."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from headrace.errors import DataError
from headrace.files import arrays
from headrace.files.file import File
from headrace.files.layout import FileColumn, Rowset
from headrace.files.source import ColumnFacts, Piece, Source
from headrace.functions.casts import caster
from headrace.types.arrow import from_values
from headrace.types.collation import equality_key
from headrace.types.sqltype import BIGINT, DATE, Field, Value

_NULL = "__HIVE_DEFAULT_PARTITION__"
# As in a CSV, a number with a leading zero is a code.
_SPELLINGS = {BIGINT: r"0|-?[1-9]\d{0,17}", DATE: r"\d{4}-\d\d-\d\d"}


def _folders(file: File) -> dict[str, tuple[str, str | None]]:
    """Each key's name and value, by its `equality_key`."""
    pairs = (part.partition("=") for part in PurePath(os.path.dirname(file.name)).parts)
    return {
        equality_key(unquote(name)): (unquote(name), None if value == _NULL else unquote(value))
        for name, equals, value in pairs
        if name and equals
    }


def with_folder_columns(
    files: Sequence[File],
    declared: Sequence[FileColumn] | None,
    open_rows: Callable[[Sequence[FileColumn] | None], Source],
) -> Source:
    """They follow the files' own columns, or stand where WITH names them."""
    folders = {file: _folders(file) for file in files}
    names = {key: name for found in folders.values() for key, (name, _) in found.items()}

    def texts(key: str) -> dict[File, str | None]:
        return {file: found[key][1] if key in found else None for file, found in folders.items()}

    if declared is None:
        rows = open_rows(None)
        own = {equality_key(field.name) for field in rows.fields}
        added = [_inferred(name, texts(key)) for key, name in names.items() if key not in own]
        fields = (*rows.fields, *added)
    else:
        fields = tuple(column.field for column in declared)
        added = [
            c.field for c in declared if c.ordinal is None and equality_key(c.field.name) in names
        ]
        rows = open_rows([column for column in declared if column.field not in added] or None)
    if not added:
        return rows
    values = {field: _values(field, texts(equality_key(field.name))) for field in added}
    inner = iter(range(len(fields)))
    ordinals = [None if field in added else next(inner) for field in fields]
    pieces = [
        _FolderPiece(piece, fields, ordinals, {field: values[field][piece.name] for field in added})
        for piece in rows.pieces
    ]
    return Rowset(fields, pieces)


def _inferred(name: str, texts: dict[File, str | None]) -> Field:
    for type, spelling in _SPELLINGS.items():
        if all(text is None or re.fullmatch(spelling, text) for text in texts.values()):
            try:
                _values(Field(name, type), texts)
            except DataError:
                break
            return Field(name, type)
    return Field(name, arrays.TEXT)


def _values(field: Field, texts: dict[File, str | None]) -> dict[str, Value]:
    """By the name of the file."""
    cast, values = caster(arrays.TEXT, field.type), {}
    for file, text in texts.items():
        try:
            values[file.name] = None if text is None else cast(text)
        except DataError as error:
            raise arrays.BadValueError(0, error.message).at(f"path '{file.name}'", field) from None
    return values


@dataclass(frozen=True, eq=False)
class _FolderPiece:
    """`ordinals` are those in `rows`, or None for a column that has one of `values`."""

    rows: Piece
    fields: Sequence[Field]
    ordinals: Sequence[int | None]
    values: dict[Field, Value]

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def key(self) -> Hashable:
        return self.rows.key

    @property
    def row_count(self) -> int:
        return self.rows.row_count

    def facts(self, ordinal: int) -> ColumnFacts:
        if (inner := self.ordinals[ordinal]) is not None:
            return self.rows.facts(inner)
        value = self.values[self.fields[ordinal]]
        bound = value if isinstance(value, int | float) else None
        return ColumnFacts(bound, bound, nullable=value is None)

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        inner = [self.ordinals[ordinal] for ordinal in ordinals]
        count, own = self.rows.read([each for each in inner if each is not None])
        columns = iter(own)
        return count, [
            self._repeated(self.fields[ordinal], count) if each is None else next(columns)
            for ordinal, each in zip(ordinals, inner, strict=True)
        ]

    def _repeated(self, field: Field, count: int) -> pa.Array:
        return pa.repeat(from_values([self.values[field]], field.type)[0], count)
