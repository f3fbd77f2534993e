"""Times statements against each other, and measures memory."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from headrace.runtime import finish_background_compiles

WARM_UP_RUNS = 3


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    """Its milliseconds, and its result."""
    start = time.perf_counter()
    result = run()
    return (time.perf_counter() - start) * 1000, result


def milliseconds(connection: Any, text: str) -> tuple[float, list[Any]]:
    """From sending the text to holding the rows as Python tuples, and those rows."""
    return timed(lambda: connection.execute(text).fetchall())


def in_turn(
    connection: Any, texts: Sequence[str], runs: int
) -> tuple[list[float], list[list[Any]]]:
    """The median warm time of each, and its rows. They take turns, to share any noise."""
    answers = [[milliseconds(connection, t)[1] for _ in range(WARM_UP_RUNS)][-1] for t in texts]
    finish_background_compiles()
    rounds = [[milliseconds(connection, text)[0] for text in texts] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)], answers


def process_figure(name: str, process: int | str = "self", page: str = "status") -> int:
    """A line of one of Linux's pages on a process, such as Threads, or VmRSS in kB."""
    lines = Path(f"/proc/{process}/{page}").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", lines)[0])


def alone(job: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """What a job gives in a new process, and the most bytes that were resident there."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(job, *arguments).result()
        return result, process.submit(process_figure, "VmHWM").result() * 1024
