"""The ways in. Each imports its reader on first use, as the readers import pyarrow."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from headrace.errors import ProgrammingError
from headrace.files.file import File
from headrace.files.layout import FileColumn
from headrace.files.paths import Format, find_files
from headrace.files.source import Source
from headrace.types.sqltype import SqlType

Options: TypeAlias = Mapping[str, str | int | bool]

_MOST_REMEMBERED = 256
_remembered: OrderedDict[Hashable, tuple[list[File], Source]] = OrderedDict()
_lock = threading.Lock()


def open_files(
    paths: Sequence[str],
    format: str | None,
    options: Options,
    columns: Sequence[FileColumn] | None,
    may_read: Callable[[str], bool] = lambda path: True,
) -> Source:
    """What OPENROWSET reads. While the files are unchanged, the same Source comes back."""
    found_format, files = find_files(paths, format, may_read)
    request = (tuple(paths), found_format, frozenset(options.items()), tuple(columns or ()))
    with _lock:
        known = _remembered.get(request)
    unchanged = known is not None and known[0] == files
    source = known[1] if known and unchanged else _open(found_format, files, options, columns)
    with _lock:
        _remembered[request] = (files, source)
        _remembered.move_to_end(request)
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    return source


def _open(
    format: Format, files: list[File], options: Options, columns: Sequence[FileColumn] | None
) -> Source:
    open_rows = partial(_open_rows, format, files, options)
    if not any("=" in file.name for file in files):
        return open_rows(columns)
    from headrace.files.hive import with_folder_columns

    return with_folder_columns(files, columns, open_rows)


def _open_rows(
    format: Format, files: list[File], options: Options, columns: Sequence[FileColumn] | None
) -> Source:
    if format is Format.CSV:
        from headrace.files.csv.reader import open_csv

        return open_csv(files, options, columns)
    if options:
        raise ProgrammingError(f"The option {min(options)} does not apply to FORMAT = 'PARQUET'.")
    from headrace.files.parquet import open_parquet

    return open_parquet(files, columns)


def open_frame(name: str, frame: object) -> Source:
    """The rows that anything with `__arrow_c_stream__` holds now."""
    from headrace.files.frames import frame_source

    return frame_source(name, frame)


def open_series(start: int, stop: int, step: int, type: SqlType) -> Source:
    """GENERATE_SERIES, from raw values of `type`. `stop` is included, and `step` is not zero."""
    from headrace.files.series import Series

    return Series(range(start, stop + (1 if step > 0 else -1), step), type)
