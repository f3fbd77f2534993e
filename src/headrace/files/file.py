"""A file, pinned to the version that was found."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from headrace.errors import OperationalError

if TYPE_CHECKING:
    import pyarrow as pa

MISSING = 4860
UNREADABLE = 4861


@dataclass(frozen=True, slots=True)
class File:
    """`version` is the same on every machine that sees it, and `identity` only on this one."""

    is_remote: ClassVar[bool] = False

    name: str  # As the user would write it, for messages.
    path: str
    version: Hashable = None
    identity: Hashable = None

    def __reduce__(self) -> tuple[Any, ...]:
        return found_again, (pin, self.name, self.path, self.version)

    def error(self, problem: object) -> OperationalError:
        """`problem` may be another library's exception."""
        detail = problem.strerror if isinstance(problem, OSError) and problem.strerror else problem
        sentence = str(detail).strip().rstrip(".")
        return OperationalError(f"Cannot read the file '{self.name}'. {sentence}.", UNREADABLE)

    def changed(self) -> OperationalError:
        return self.error("It changed while the query ran. Run the query again")

    def _check_unchanged(self, descriptor: int) -> None:
        if _marks(os.fstat(descriptor)) != (self.version, self.identity):
            raise self.changed()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file's bytes. Leaving the block fails if they are no longer this version's."""
        try:
            with open(self.path, "rb") as stream:
                yield stream
                self._check_unchanged(stream.fileno())
        except OSError as error:
            raise self.error(error) from None

    @contextmanager
    def open_for_arrow(self) -> Iterator[pa.NativeFile]:
        import pyarrow as pa

        with pa.OSFile(os.fsencode(self.path)) as stream:
            self._check_unchanged(stream.fileno())
            yield stream
            self._check_unchanged(stream.fileno())


def _marks(status: os.stat_result) -> tuple[Hashable, Hashable]:
    return (status.st_size, status.st_mtime_ns), (status.st_dev, status.st_ino, status.st_ctime_ns)


def missing(name: str) -> OperationalError:
    return OperationalError(f"The file '{name}' does not exist.", MISSING)


def pin(name: str) -> File:
    """A local file as it is now."""
    try:
        status = os.stat(name)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise missing(name) from None
    except OSError as error:
        raise File(name, name).error(error) from None
    file = File(name, os.path.abspath(name), *_marks(status))
    if not stat.S_ISREG(status.st_mode):
        raise file.error("It is not a regular file")
    if not status.st_size:
        raise file.error("It is empty")
    return file


def found_again(find: Callable[[str], File], name: str, path: str, version: Hashable) -> File:
    """The file that another process pinned."""
    file = find(path)
    if file.version != version:
        raise file.error("It is not the version that the query was planned on")
    return replace(file, name=name)
