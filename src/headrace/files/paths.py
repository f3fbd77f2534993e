"""From paths, folders and globs to files."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from enum import Enum

from headrace.errors import OperationalError, not_supported
from headrace.files import s3
from headrace.files.file import MISSING, UNREADABLE, File, pin


class Format(Enum):
    PARQUET = "PARQUET"
    CSV = "CSV"


_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), Format.PARQUET),
    **dict.fromkeys((".csv", ".tsv", ".txt"), Format.CSV),
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def find_files(
    patterns: Sequence[str], format_name: str | None, may_read: Callable[[str], bool]
) -> tuple[Format, list[File]]:
    """The files of each pattern in order of name, and their one format."""
    if format_name is not None and format_name.upper() not in Format.__members__:
        raise not_supported(f"FORMAT = '{format_name}'")
    format = None if format_name is None else Format[format_name.upper()]
    files: list[File] = []
    for pattern in patterns:
        # The pattern goes first, so that no answer tells what exists elsewhere.
        if not may_read(pattern) or not all(map(may_read, names := _expand(pattern, format))):
            raise access_denied(pattern)
        files += s3.pin_all(names) if s3.is_url(pattern) else map(pin, names)
    if format is not Format.PARQUET:
        for file in files:
            if _extension(file.name) in _COMPRESSED:
                raise not_supported(f"Reading the compressed file '{file.name}'")
    return format or _format_by_extension(files), files


def access_denied(path: str) -> OperationalError:
    return OperationalError(
        f"Access to '{path}' is denied. The path must stay within a folder that the server was "
        "given with --allow-folder, and have no '..'.",
        UNREADABLE,
    )


def _extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def format_of(name: str) -> Format | None:
    return _FORMATS.get(_extension(name))


def _format_by_extension(files: list[File]) -> Format:
    for file in files:
        if _extension(file.name) not in _FORMATS:
            raise file.error(
                "Its extension names no format. "
                "Use OPENROWSET with FORMAT = 'CSV' or FORMAT = 'PARQUET'"
            )
    format = _FORMATS[_extension(files[0].name)]
    for file in files:
        if _FORMATS[_extension(file.name)] is not format:
            raise file.error(f"Its format is not that of '{files[0].name}'. Narrow the path")
    return format


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def _expand(pattern: str, format: Format | None) -> list[str]:
    if "\0" in pattern:
        return [pattern]
    if is_url(pattern) and not s3.is_url(pattern):
        raise not_supported(f"Reading from the URL '{pattern}'")
    names = (_objects if s3.is_url(pattern) else _local_files)(pattern, format)
    if not names:
        raise OperationalError(f"No file to read matches '{pattern}'.", MISSING)
    return sorted(set(names))


def _local_files(pattern: str, format: Format | None) -> list[str]:
    path = os.path.expanduser(pattern)
    # A name such as 'sales[1].csv' means itself, if it exists.
    if os.path.lexists(path) or glob.escape(path) == path:
        return _data_files(_folder_contents(path), format) if os.path.isdir(path) else [path]
    matches = glob.glob(path, recursive=True)
    return [name for name in matches if not os.path.isdir(name) and not _is_marker(name)]


def _objects(url: str, format: Format | None) -> list[str]:
    if s3.is_object(url):
        return [url]
    if glob.escape(url) != url:
        return [name for name in s3.matches(url) if not _is_marker(name)]
    folder, names = url.rstrip("/"), []
    for name in s3.objects_under(folder):
        *folders, base = name[len(folder) + 1 :].split("/")
        _refuse_delta(folder, folders)
        if not (base.startswith(".") or any(map(_is_hidden_folder, folders))):
            names.append(name)
    return _data_files(names, format)


def _is_marker(name: str) -> bool:
    """Spark leaves files such as _SUCCESS beside the data."""
    return os.path.basename(name).startswith("_") and _extension(name) not in _FORMATS


def _is_hidden_folder(name: str) -> bool:
    return name.startswith((".", "_"))


def _refuse_delta(parent: str, folders: Sequence[str]) -> None:
    if "_delta_log" in folders:  # Its Parquet files include rows that were deleted.
        raise not_supported(f"Reading the Delta table '{parent}'")


def _folder_contents(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise File(error.filename, error.filename).error(error)

    names: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        _refuse_delta(parent, folders)
        folders[:] = [name for name in folders if not _is_hidden_folder(name)]
        names += [os.path.join(parent, name) for name in files if not name.startswith(".")]
    return names


def _data_files(names: list[str], format: Format | None) -> list[str]:
    """Among those of a folder."""
    names = [name for name in names if not _is_marker(name)]
    wanted = [extension for extension, its in _FORMATS.items() if format in (None, its)]
    # A .txt among other data files is more likely a note than a table.
    known = [name for name in names if _extension(name) in wanted and _extension(name) != ".txt"]
    return known or names
