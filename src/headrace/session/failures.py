"""Keeps every failure of a statement a Headrace error, with a line."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.errors import INTERNAL, Error, InternalError, OperationalError, ProgrammingError


@contextmanager
def reported_at(line: int, batch_line: int) -> Iterator[None]:
    """Place errors at `line` of the batch that starts at `batch_line`, unless they have a line."""
    try:
        yield
    except Exception as failure:
        error = placed(failure, line, batch_line)
        if error is failure:
            raise
        raise error from failure if isinstance(error, InternalError) else None


def placed(failure: Exception, line: int, batch_line: int) -> Error:
    error = _as_error(failure)
    if error.line is None:
        error.line = line
    note = f"The batch starts at line {batch_line} of the script."
    if batch_line > 1 and not error.procedure and note not in getattr(error, "__notes__", ()):
        error.add_note(note)
    return error


def _as_error(failure: Exception) -> Error:
    match failure:
        case Error():
            return failure
        case RecursionError():
            return _too_deep()
        case MemoryError():
            return OperationalError("There is insufficient system memory to run this query.", 701)
    kind = type(failure).__name__
    return InternalError(f"Internal Query Processor Error: {kind}: {failure}", INTERNAL)


def _too_deep() -> Error:
    return ProgrammingError(
        "Internal error: Server stack limit has been reached. "
        "Please look for potentially deep nesting in your query, and try to simplify it.",
        8631,
    )
