"""Each finding has a query that raises it, and a like one that does not."""

import time

import pytest
from modes import PARALLEL, open_session

from headrace.codegen import CodeOptions

TABLES = """
    SELECT value AS id, IIF(value % 2 = 0, 7, value) AS lumpy, value % 2 AS pair
    INTO t FROM GENERATE_SERIES(1, 400000);
    SELECT value AS id, value % 10 AS kind INTO d FROM GENERATE_SERIES(1, 1000);
    SELECT value % 100 * 10 + 10 AS d_id INTO f FROM GENERATE_SERIES(1, 200000);"""


def numbered(window):
    numbers = f"SELECT ROW_NUMBER() OVER ({window} ORDER BY id) AS n FROM t"
    return f"SELECT MAX(n) FROM ({numbers}) AS q OPTION ({PARALLEL})"


SERIAL_WINDOW = """SELECT SUM(CAST(total % 7 AS bigint)) FROM (
    SELECT MAX(a.id) OVER (ORDER BY a.id, b.id ROWS 9 PRECEDING) AS total
    FROM t a CROSS JOIN GENERATE_SERIES(1, 8) AS s CROSS APPLY (SELECT s.value AS id) AS b) AS q"""
SCAN = "SELECT SUM(CAST(id AS bigint)) FROM t"
CASES = [
    ("skew", numbered("PARTITION BY lumpy"), numbered("PARTITION BY id"), "has lumpy = 7."),
    ("idle threads", numbered("PARTITION BY pair"), numbered("PARTITION BY id"), "of 4 threads"),
    (
        "serial zone",
        SERIAL_WINDOW,
        "SELECT COUNT(*) FROM t JOIN d ON (t.id ^ d.id) % 7 = 3 AND d.id < 200",
        "Window Aggregate",
    ),
    ("serial plan", f"{SCAN} OPTION (MAXDOP 1)", f"{SCAN} OPTION ({PARALLEL})", "MAXDOP is 1."),
    ("serial plan", "SELECT MAX(kind) FROM d", f"{SCAN} OPTION ({PARALLEL})", "threshold of 5."),
    (
        "lowered dop",
        f"{SCAN} OPTION (MAXDOP 16, {PARALLEL})",
        f"{SCAN} OPTION (MAXDOP 2, {PARALLEL})",
        "It asked for DOP 16, but there are 4 schedulers.",
    ),
    (
        "bad estimate",
        "DECLARE @key int = 7; SELECT COUNT(*) FROM t WHERE lumpy = @key",
        "SELECT COUNT(*) FROM t WHERE lumpy = 7",
        "gave 200,001",
    ),
    (
        "useless bitmap",
        "SELECT COUNT(*) FROM d JOIN f ON d_id = id WHERE kind = 0",
        "SELECT COUNT(*) FROM d JOIN f ON d_id = id WHERE id <= 100",
        "It removed 0 of",
    ),
    (
        "python",
        "SELECT MAX(QUOTENAME(id)) FROM t WHERE id <= 5000",
        "SELECT MAX(QUOTENAME(pair)), MAX(REVERSE(id)) FROM t",
        "was called 5,000 times",
    ),
]


@pytest.fixture(scope="module")
def connection():
    connection, _ = open_session(4, CodeOptions(), always_spills=False)
    connection.execute(TABLES)
    yield connection
    connection.close()


def found(plan, kind):
    return [str(finding) for finding in plan.findings if finding.kind == kind]


@pytest.mark.parametrize(("kind", "raising", "sound", "words"), CASES, ids=[c[0] for c in CASES])
def test_a_query_raises_it_and_its_like_does_not(connection, kind, raising, sound, words):
    assert words in "".join(found(connection.execute(raising).plan, kind))
    raised = found(connection.execute(sound).plan, kind)
    if kind == "idle threads":  # On a busy machine, a thread can truly miss a whole scan.
        raised = [each for each in raised if "at Table Scan" not in each]
    assert not raised


@pytest.mark.parametrize(("memory", "spills"), [("8MB", True), ("1GB", False)])
def test_a_spill(memory, spills):
    connection, _ = open_session(2, CodeOptions(), max_memory=memory, always_spills=False)
    plan = connection.execute("SELECT COUNT(DISTINCT value) FROM GENERATE_SERIES(1, 1000000)").plan
    assert ("Raise max_memory" in "".join(found(plan, "spill"))) == spills


@pytest.mark.parametrize(("rows", "waits"), [(2_000_000, True), (10, False)])
def test_a_slow_reader(rows, waits):
    connection, session = open_session(2, CodeOptions())
    for number, _ in enumerate(connection.stream(f"SELECT value FROM GENERATE_SERIES(1, {rows})")):
        time.sleep(0.5 if number == 0 else 0)
    assert bool(found(session.last_plan, "slow reader")) == waits


def test_too_few_workers_lower_the_dop():
    connection, _ = open_session(100, CodeOptions())
    connection.execute("EXEC sp_configure 'max worker threads', 128; RECONFIGURE")
    query = "SELECT COUNT(DISTINCT value) FROM GENERATE_SERIES(1, 1000)"
    plan = connection.execute(f"{query} OPTION (MAXDOP 100, {PARALLEL})").plan
    assert "too few workers were free" in "".join(found(plan, "lowered dop"))


def test_a_cursor_keeps_the_plans_of_its_own_script(connection):
    first = connection.execute("SELECT MAX(kind) FROM d; PRINT 1; SELECT MIN(id) FROM d")
    assert connection.execute("SELECT 1").plan is None
    assert first.plan.xml().count("<QueryPlan") == 2
    assert str(first.plan).startswith("Statement 1: SELECT MAX(kind) FROM d")


def test_a_long_timeline_is_coarsened_and_its_totals_stay_exact():
    connection, session = open_session(2, seed=1)
    connection.execute(f"SELECT value FROM GENERATE_SERIES(1, 30000) OPTION ({PARALLEL})")
    tasks = session.last_query.profile.tasks
    assert max(sum(wait.count for wait in task.waits.values()) for task in tasks) > 1000
    for task in tasks:
        running = sum(end - start for state, start, end in task.spans if state == "RUNNING")
        assert running == pytest.approx(task.running_seconds, abs=1e-6)
        assert {span.state for span in task.spans} <= {"RUNNING", "RUNNABLE", *task.waits}
        assert all(a.end == b.start for a, b in zip(task.spans, task.spans[1:], strict=False))
        assert len(task.spans) < 1000
