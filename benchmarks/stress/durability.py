"""A writer that is killed, or whose disk fails, against a model of what it should have stored."""

import itertools
import multiprocessing
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

import headrace
from headrace.runtime import finish_background_compiles

KINDS = 6
BATCH_ROWS = 6_000
_SET_UP = (
    "CREATE TABLE t (id bigint PRIMARY KEY, batch int, v int, s text) CREATE TABLE log (n int)"
)
_FAULTS = {"pwrite64": "ENOSPC", "fsync": "EIO", "fdatasync": "EIO", "ftruncate": "EIO"}

# The rows of each batch, remainder of the id by 3 and value; of the log; and whether t is indexed.
State = tuple[frozenset[tuple[tuple[int, int, int], int]], int, bool]


def statement(step: int) -> str:
    batch = step // KINDS
    return [
        f"""INSERT t SELECT {batch * BATCH_ROWS} + value, {batch}, 0, CONCAT('row number ', value)
            FROM GENERATE_SERIES(1, {BATCH_ROWS})""",
        "CREATE INDEX by_v ON t (v) INCLUDE (batch)",
        f"UPDATE t SET v += 1 WHERE id % 3 = {batch % 3}",
        f"INSERT log VALUES ({step})",
        f"BEGIN TRAN DELETE t WHERE batch < {batch - 2} INSERT log VALUES ({step}) COMMIT",
        "DROP INDEX by_v ON t",
    ][step % KINDS]


@cache
def expected(steps: int) -> State:
    rows: Counter[tuple[int, int, int]] = Counter()
    for step in range(steps):
        batch, kind = divmod(step, KINDS)
        if kind == 0:
            rows.update({(batch, third, 0): BATCH_ROWS // 3 for third in range(3)})
        elif kind == 2:
            rows = Counter({(b, t, v + (t == batch % 3)): n for (b, t, v), n in rows.items()})
        elif kind == 4:
            rows = Counter({key: n for key, n in rows.items() if key[0] >= batch - 2})
    logged = sum(step % KINDS in (3, 4) for step in range(steps))
    return frozenset(rows.items()), logged, steps % KINDS > 1


def stored(connection: headrace.Connection) -> State:
    connection.execute("DBCC CHECKDB")
    # The first reads the table itself, for `s`, and the second its index, if it has one.
    own, indexed = (
        frozenset(((b, third, v), n) for b, third, v, n in connection.execute(query))
        for query in (
            "SELECT batch, id % 3, v, COUNT(s) FROM t GROUP BY batch, id % 3, v",
            "SELECT batch, id % 3, v, COUNT(*) FROM t WHERE v >= 0 GROUP BY batch, id % 3, v",
        )
    )
    assert own == indexed, "The index differs from its table."
    others = "SELECT COUNT(*), (SELECT COUNT(*) FROM sys.indexes WHERE name = 'by_v') FROM log"
    logged, indexes = connection.execute(others).fetchall()[0]
    return own, logged, bool(indexes)


def steps_in(folder: Path, acknowledged: int) -> int:
    """The step after the last acknowledged one may have committed too, but only as a whole."""
    with headrace.connect(folder) as connection:
        state = stored(connection)
    finish_background_compiles()  # No lock may be held when the next writer is forked.
    for steps in (acknowledged, acknowledged + 1):
        if state == expected(steps):
            return steps
    raise AssertionError(f"After {acknowledged} commits, the database holds {state}.")


def _set_up(folder: Path, steps: int) -> None:
    with headrace.connect(folder) as connection:
        for script in (_SET_UP, *map(statement, range(steps))):
            connection.execute(script)
    steps_in(folder, steps)


def _write_for_ever(folder: Path, first: int, parent: Connection) -> None:
    connection = headrace.connect(folder)
    for step in itertools.count(first):
        connection.execute(statement(step))
        parent.send(step + 1)


def kill_writers(folder: Path, count: int) -> int:
    """Gives the number of commits."""
    rng, steps = random.Random(count), KINDS
    _set_up(folder, steps)
    for _ in range(count):
        ours, theirs = multiprocessing.Pipe()
        writer = multiprocessing.get_context("fork").Process(
            target=_write_for_ever, args=(folder, steps, theirs)
        )
        writer.start()
        time.sleep(rng.uniform(0, 0.4))
        assert writer.is_alive(), "The writer failed."
        writer.kill()
        writer.join()
        while ours.poll():
            steps = ours.recv()
        steps = steps_in(folder, steps)
    assert len(os.listdir(folder / "segments")) < 10, "Dead segments were left."
    return steps


def _write_once(folder: Path, step: int, parent: Connection) -> None:
    connection = headrace.connect(folder)
    parent.send("ready")
    parent.recv()
    try:
        connection.execute(statement(step))
        parent.send(step + 1)
    except headrace.OperationalError:
        parent.send(step)
    parent.recv()
    parent.send(stored(connection))


def _fails(folder: Path, step: int, call: str, number: int) -> bool:
    """Run a step with the `number`th such system call of each thread failing, if there is one."""
    ours, theirs = multiprocessing.Pipe()
    writer = multiprocessing.get_context("fork").Process(
        target=_write_once, args=(folder, step, theirs), daemon=True
    )
    writer.start()
    theirs.close()
    ours.recv()
    fault = f"inject={call}:error={_FAULTS[call]}:when={number}"
    command = ["strace", "-f", "-e", f"trace={call}", "-e", fault, "-p", str(writer.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert tracer.stderr and "attached" in tracer.stderr.readline(), "strace cannot attach."
        ours.send("write")
        acknowledged = ours.recv()
        tracer.terminate()
        was_injected = "INJECTED" in tracer.stderr.read()
    ours.send("read")
    seen = ours.recv()
    writer.join()
    assert was_injected or acknowledged > step, "A commit failed for no reason."
    assert seen == expected(steps_in(folder, acknowledged)), "The writer saw something else."
    return was_injected


def inject_faults(scratch: Path, kinds: range = range(KINDS)) -> int:
    """Gives the number of failures."""
    failures = 0
    for step in (3 * KINDS + kind for kind in kinds):
        original, folder = scratch / str(step), scratch / "copy"
        _set_up(original, step)
        for call in _FAULTS:
            for number in itertools.count(1):
                shutil.rmtree(folder, ignore_errors=True)
                shutil.copytree(original, folder)
                if not _fails(folder, step, call, number):
                    break
                failures += 1
    return failures
