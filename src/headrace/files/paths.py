"""From paths, folders and globs to files, each pinned to the version that was found."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import BinaryIO

from headrace.errors import OperationalError, not_supported

MISSING = 4860
UNREADABLE = 4861


class Format(Enum):
    PARQUET = "PARQUET"
    CSV = "CSV"


_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), Format.PARQUET),
    **dict.fromkeys((".csv", ".tsv", ".txt"), Format.CSV),
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


@dataclass(frozen=True, slots=True)
class File:
    name: str  # As the user would write it, for messages.
    path: str
    version: tuple[int, ...]

    def error(self, problem: object) -> OperationalError:
        """`problem` may be another library's exception."""
        detail = problem.strerror if isinstance(problem, OSError) and problem.strerror else problem
        sentence = str(detail).strip().rstrip(".")
        return OperationalError(f"Cannot read the file '{self.name}'. {sentence}.", UNREADABLE)

    def check_unchanged(self, descriptor: int) -> None:
        if _version(os.fstat(descriptor)) != self.version:
            raise self.error("It changed while the query ran. Run the query again")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file's bytes. Leaving the block fails if they are no longer this version's."""
        try:
            with open(self.path, "rb") as stream:
                yield stream
                self.check_unchanged(stream.fileno())
        except OSError as error:
            raise self.error(error) from None


def _version(status: os.stat_result) -> tuple[int, ...]:
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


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
        files += map(pin, names)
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


def pin(name: str) -> File:
    """A file as it is now."""
    try:
        status = os.stat(name)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise OperationalError(f"The file '{name}' does not exist.", MISSING) from None
    except OSError as error:
        raise File(name, name, ()).error(error) from None
    file = File(name, os.path.abspath(name), _version(status))
    if not stat.S_ISREG(status.st_mode):
        raise file.error("It is not a regular file")
    if not status.st_size:
        raise file.error("It is empty")
    return file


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


def _expand(pattern: str, format: Format | None) -> list[str]:
    if _URL.match(pattern):
        raise not_supported(f"Reading from the URL '{pattern}'")
    if "\0" in pattern:
        return [pattern]
    path = os.path.expanduser(pattern)
    # A name such as 'sales[1].csv' means itself, if it exists.
    if os.path.lexists(path) or glob.escape(path) == path:
        if not os.path.isdir(path):
            return [path]
        names = _folder_contents(path, format)
    else:
        matches = glob.glob(path, recursive=True)
        names = [name for name in matches if not os.path.isdir(name) and not _is_marker(name)]
    if not names:
        raise OperationalError(f"No file to read matches '{pattern}'.", MISSING)
    return sorted(set(names))


def _is_marker(name: str) -> bool:
    """Spark leaves files such as _SUCCESS beside the data."""
    return os.path.basename(name).startswith("_") and _extension(name) not in _FORMATS


def _folder_contents(folder: str, format: Format | None) -> list[str]:
    def refuse(error: OSError) -> None:
        raise File(error.filename, error.filename, ()).error(error)

    names: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        if "_delta_log" in folders:  # Its Parquet files include rows that were deleted.
            raise not_supported(f"Reading the Delta table '{parent}'")
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        names += [os.path.join(parent, name) for name in files if not name.startswith(".")]
    names = [name for name in names if not _is_marker(name)]
    wanted = [extension for extension, its in _FORMATS.items() if format in (None, its)]
    # A .txt among other data files is more likely a note than a table.
    known = [name for name in names if _extension(name) in wanted and _extension(name) != ".txt"]
    return known or names
