"""How a command that fails says so, and its exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.cli.terminal import report, report_error
from headrace.errors import Error

FAILED = 1
INTERRUPTED = 130  # As a shell reports SIGINT,
PIPE_CLOSED = 141  # and SIGPIPE.


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except Error as error:
        report_error(error)
        sys.exit(FAILED)
    except KeyboardInterrupt:
        report("The query was cancelled.")
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_standard_output()
        sys.exit(PIPE_CLOSED)
    except OSError as error:
        _discard_standard_output()
        report(f"Cannot write the results: {error.strerror}.")
        sys.exit(FAILED)
    except MemoryError:
        report("There is not enough memory.")
        sys.exit(FAILED)


def _discard_standard_output() -> None:
    """Or Python would try again to flush it, on exit, and print that failure."""
    if sys.stdout:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
