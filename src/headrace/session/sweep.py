"""Runs one query at each degree of parallelism, and says which is enough."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from headrace.errors import ProgrammingError
from headrace.runtime import finish_background_compiles, usable_cpus
from headrace.session.scripts import batches_of, statements_of
from headrace.session.session import Session
from headrace.syntax.procedural import Declare, SetVariable
from headrace.syntax.statements import Select, Statement
from headrace.viewer import render

_WARM_UP_RUNS = 3  # By then its code is optimized, and its files are decoded.
_EVERY_DOP_UP_TO = 8
_NEAR_THE_BEST = 1.1


class Point(NamedTuple):
    """Medians, in milliseconds and megabytes."""

    dop: int
    elapsed: float
    cpu: float
    memory: float


@dataclass(frozen=True)
class Sweep:
    query: str
    points: Sequence[Point]
    is_ever_parallel: bool

    @property
    def recommended(self) -> Point:
        """The lowest DOP that is nearly as fast as any."""
        best = min(point.elapsed for point in self.points)
        good = (point for point in self.points if point.elapsed <= best * _NEAR_THE_BEST)
        return next(good) if self.is_ever_parallel else self.points[0]

    @property
    def advice(self) -> str:
        serial, chosen, cpus = self.points[0], self.recommended, usable_cpus()
        if not self.is_ever_parallel:
            reason = "The plan is serial at every DOP that was tried."
        elif chosen is serial:
            reason = "No higher DOP is over 10% faster."
        else:
            reason = (
                f"It is {serial.elapsed / chosen.elapsed:.1f} times as fast as MAXDOP 1, for "
                f"{chosen.cpu / serial.cpu:.1f} times the CPU, and no other is over 10% faster."
            )
        shared = f" Above {cpus}, threads share CPUs here." if self.points[-1].dop > cpus else ""
        return f"Use MAXDOP {chosen.dop}. {reason}{shared}"

    def html(self) -> str:
        return render("sweep.html", sweep=self)


def _only_reads(statement: Statement) -> bool:
    is_query = isinstance(statement, Select) and statement.into is None
    return is_query or isinstance(statement, Declare | SetVariable)


def _run(session: Session, script: str) -> None:
    with closing(session.run(script)) as events:
        for _ in events:
            pass


def _degrees(most: int) -> list[int]:
    powers = (1 << exponent for exponent in range(most.bit_length()))
    return sorted({*range(1, min(most, _EVERY_DOP_UP_TO) + 1), *powers, most})


def sweep(session: Session, script: str, runs: int) -> Sweep:
    """The last batch is the query. Those before it run once, to set it up."""
    batches = [batch for batch in batches_of(script) if statements_of(batch)]
    statements = statements_of(batches[-1]) if batches else ()
    if not (statements and all(map(_only_reads, statements))):
        raise ProgrammingError(
            "A sweep repeats the last batch, which may have only SELECT, DECLARE and SET @variable."
            " Put what sets it up before a GO."
        )
    query = batches[-1].text
    _run(session, "\n".join(script.split("\n")[: batches[-1].first_line - 1]))
    measured: dict[int, list[Point]] = {dop: [] for dop in _degrees(session.engine.schedulers)}
    is_ever_parallel = False
    for _ in range(_WARM_UP_RUNS + runs):  # The degrees take turns, to share any noise.
        for dop, points in measured.items():
            started, used = time.perf_counter(), time.process_time()
            with session.at_dop(dop):
                _run(session, query)
            times = time.perf_counter() - started, time.process_time() - used
            if (figures := session.last_query) is None:
                raise ProgrammingError("The last statement reads no table, so it has no plan.")
            points.append(
                Point(dop, times[0] * 1e3, times[1] * 1e3, figures.profile.peak_memory / 2**20)
            )
            is_ever_parallel |= bool(figures.plan.exchanges)
            finish_background_compiles()
    columns = {dop: list(zip(*points[-runs:], strict=True)) for dop, points in measured.items()}
    medians = [Point(dop, *map(statistics.median, each[1:])) for dop, each in columns.items()]
    return Sweep(query.strip(), medians, is_ever_parallel)
