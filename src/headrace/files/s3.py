"""Objects in S3, through pyarrow, which takes credentials and endpoint from the environment."""

from __future__ import annotations

import glob
import io
import os
import re
import shutil
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any, BinaryIO

from headrace import interruption
from headrace.files.file import File, found_again, missing

if TYPE_CHECKING:
    import pyarrow as pa

_SCHEME = "s3://"
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_REQUESTS_AT_ONCE = 16
_BUFFER_BYTES = 1 << 20


def is_url(path: str) -> bool:
    return path.startswith(_SCHEME)


@lru_cache(maxsize=64)
def _file_system(bucket: str, settings: Hashable) -> Any:
    """It lasts while the `settings` do, as making one asks for the bucket's region."""
    import pyarrow.fs

    return pyarrow.fs.FileSystem.from_uri(_SCHEME + bucket)[0]


@contextmanager
def _place(url: str) -> Iterator[tuple[Any, str]]:
    """The file system, and the path in it. Their failures become errors that name the URL."""
    import pyarrow as pa

    path = url.removeprefix(_SCHEME)
    bucket = path.partition("/")[0]
    if not _BUCKET.fullmatch(bucket):
        raise File(url, url).error("It does not start with the name of a bucket")
    settings = frozenset(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))
    try:
        yield _file_system(bucket, settings), path
    except FileNotFoundError:
        raise missing(url) from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise File(url, url).error(error) from None


def _version(stream: pa.NativeFile) -> Hashable:
    """A listing has only sizes, and times to the second, which a rewrite may leave as they are."""
    return stream.size(), stream.metadata().get("ETag")


class _Object(File):
    is_remote = True

    def __reduce__(self) -> tuple[Any, ...]:
        return found_again, (_pin, self.name, self.path, self.version)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.open_for_arrow() as stream:
            yield io.BufferedReader(stream, _BUFFER_BYTES)

    @contextmanager
    def open_for_arrow(self) -> Iterator[pa.NativeFile]:
        with _place(self.path) as (files, path), files.open_input_file(path) as stream:
            if _version(stream) != self.version:
                raise self.changed()
            yield stream
        if _pin(self.path).version != self.version:
            raise self.changed()


def _pin(url: str) -> File:
    with _place(url) as (files, path), files.open_input_file(path) as stream:
        if not stream.size():
            raise File(url, url).error("It is empty")
        return _Object(url, url, _version(stream))


def pin_all(urls: Sequence[str]) -> list[File]:
    files, pool = [], ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        for file in pool.map(_pin, urls):
            interruption.check()
            files.append(file)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return files


def is_object(url: str) -> bool:
    with _place(url) as (files, path):
        return not path.endswith("/") and bool(files.get_file_info(path).is_file)


def objects_under(folder: str) -> list[str]:
    import pyarrow.fs

    with _place(folder) as (files, path):
        selector = pyarrow.fs.FileSelector(path, allow_not_found=True, recursive=True)
        return [_SCHEME + each.path for each in files.get_file_info(selector) if each.is_file]


def matches(pattern: str) -> list[str]:
    """As `glob` has it: `*` stays within a folder, `**` does not, and neither finds a dot file."""
    parts = pattern.split("/")
    folder = "/".join(takewhile(lambda part: glob.escape(part) == part, parts))
    return [url for url in objects_under(folder) if _fits(url.split("/"), parts)]


def _fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    reached = {0}  # How many names the patterns so far may have taken.
    for pattern in patterns:
        if pattern == "**":
            for at, name in enumerate(names):
                if at in reached and not name.startswith("."):
                    reached.add(at + 1)
        else:
            reached = {at + 1 for at in reached if at < len(names) and _is_like(names[at], pattern)}
    return len(names) in reached


def _is_like(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """Through a temporary file, as closing pyarrow's stream stores whatever it has been given."""
    with tempfile.TemporaryFile() as draft:
        with open(draft.fileno(), "wb", closefd=False) as file:  # The caller may close this.
            yield file
        draft.seek(0)
        with _place(url) as (files, path), files.open_output_stream(path, None) as stream:
            shutil.copyfileobj(draft, stream, _BUFFER_BYTES)
