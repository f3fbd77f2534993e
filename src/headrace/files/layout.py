"""Which columns a rowset has, and where each is in each of its files."""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.files.file import File
from headrace.files.source import Piece
from headrace.types.collation import equality_key
from headrace.types.sqltype import Field


@dataclass(frozen=True, slots=True)
class FileColumn:
    """One entry of OPENROWSET's WITH clause. Its ordinal counts from 1."""

    field: Field
    ordinal: int | None


@dataclass(frozen=True, eq=False)
class Rowset:
    """A Source whose pieces are all known."""

    fields: tuple[Field, ...]
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class Layout:
    """`positions[f][c]` is the place of column `c` in file `f`, or None if the file lacks it."""

    names: list[str]
    positions: list[list[int | None]]


def unique_names(names: Sequence[str]) -> list[str]:
    """Names that SQL can tell apart: a blank third one is C3, and a repeated one gets _2."""
    written = {equality_key(name) for name in names}
    repeats: dict[str, int] = {}
    unique = []
    for position, name in enumerate(names, 1):
        base = name if name.strip() else f"C{position}"
        key = equality_key(base)
        repeats[key] = repeats.get(key, 0) + 1
        chosen = base if repeats[key] == 1 else f"{base}_{repeats[key]}"
        while chosen != name and equality_key(chosen) in written:
            repeats[key] += 1
            chosen = f"{base}_{repeats[key]}"
        written.add(equality_key(chosen))
        unique.append(chosen)
    return unique


def match_columns(
    files: Sequence[File], names: Sequence[Sequence[str]], columns: Sequence[FileColumn] | None
) -> Layout:
    """Match the files' columns by name: to those of WITH, or else to each other."""
    places = [
        {equality_key(name): position for position, name in enumerate(unique_names(its_names))}
        for its_names in names
    ]
    if columns is not None:
        return _declared_layout(files, places, columns)
    spellings: dict[str, str] = {}
    for file, its_names, its_places in zip(files, names, places, strict=True):
        if spellings and spellings.keys().isdisjoint(its_places):
            raise file.error(f"It has none of the columns of '{files[0].name}'")
        for name in unique_names(its_names):
            spellings.setdefault(equality_key(name), name)
    positions = [[its_places.get(key) for key in spellings] for its_places in places]
    return Layout(list(spellings.values()), positions)


def _declared_layout(
    files: Sequence[File], places: list[dict[str, int]], columns: Sequence[FileColumn]
) -> Layout:
    positions = [
        [_declared_position(file, its_places, column) for column in columns]
        for file, its_places in zip(files, places, strict=True)
    ]
    for index, column in enumerate(columns):
        if all(its_positions[index] is None for its_positions in positions):
            raise files[0].error(f"It has no column named '{column.field.name}'")
    return Layout([column.field.name for column in columns], positions)


def _declared_position(file: File, places: dict[str, int], column: FileColumn) -> int | None:
    if column.ordinal is None:
        return places.get(equality_key(column.field.name))
    if not 1 <= column.ordinal <= len(places):
        raise file.error(
            f"It has {len(places)} column(s), so none is number {column.ordinal}, "
            f"which WITH calls '{column.field.name}'"
        )
    return column.ordinal - 1
