"""Where the script comes from, and where the results go."""

import errno
import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from headrace.errors import OperationalError
from headrace.session import replacing

MAX_SCRIPT_BYTES = 256 * 2**20


def read_text(path: Path | None, what: str = "script") -> str:
    """The text of a file, or of standard input."""
    name = "standard input" if path is None else f"'{path}'"
    try:
        with open(0 if path is None else path, "rb") as file:
            data = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise OperationalError(f"Cannot read {name}: {error.strerror}.") from error
    if len(data) > MAX_SCRIPT_BYTES:
        raise OperationalError(f"Cannot read {name}: a {what} is limited to 256 MB.")
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8 or UTF-16, as JSON's are.
    except UnicodeDecodeError as error:
        line = 1 + error.object.count(b"\n", 0, error.start)
        encoding = error.encoding.upper()
        message = f"Cannot read {name}: line {line} is not {encoding}. Save the {what} as UTF-8."
        raise OperationalError(message) from error


@contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    """A UTF-8 stream to a file, or to standard output."""
    if path is None:
        if sys.stdout is None:
            raise OSError(errno.EBADF, "standard output is closed")
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        sys.stdout.flush()
        return
    try:
        with replacing(path) as binary, io.TextIOWrapper(binary, "utf-8", newline="") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OperationalError(f"Cannot write '{path}': {error.strerror}.") from error
