"""`headrace plan`, `--plan` and `headrace sweep`, and what a terminal adds."""

import pytest
from click.testing import CliRunner
from modes import PARALLEL, open_session
from plan_files import REAL_PLANS, document, operator, statement
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from headrace.cli import main
from headrace.cli.completion import NameCompleter
from headrace.session.sweep import Point, Sweep

SERIES = "SELECT MAX(value) FROM GENERATE_SERIES(1, 50000)"
SCAN = operator("Table Scan", rows=[90_000, 9], estimate=90_000)
SKEWED = document(
    statement("SELECT 'é'", operator("Parallelism", SCAN, logical="Gather Streams", rows=[90_009]))
)


def headrace(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def draw(tmp_path):
    def draw(content, encoding="utf-8"):
        (tmp_path / "saved.sqlplan").write_bytes(content.encode(encoding))
        return headrace("plan", tmp_path / "saved.sqlplan", "-o", tmp_path / "page.html")

    return draw


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_plan_reads_however_it_was_saved(draw, tmp_path, encoding):
    result = draw(SKEWED, encoding)
    assert result.stdout.startswith("Rows are skewed at Table Scan (node 1)\n  Thread 1 has 90,000")
    assert "SELECT \\u0027\\u00e9" in (tmp_path / "page.html").read_text()


def test_estimated_plans_of_several_statements_with_unknown_operators(draw):
    first = statement("one", operator("Quantum Scan"), 'NonParallelPlanReason="NewReason"')
    test = f"<Condition><QueryPlan>{operator('Constant Scan')}</QueryPlan></Condition>"
    second = f'<StmtCond StatementText="IF x">{test}<Then/></StmtCond>'
    printed = draw(document(first, '<StmtSimple StatementText="PRINT 1"/>', second)).stdout
    assert "Statement 1: one" in printed and "Statement 2: IF x" in printed
    assert "The reason given is NewReason." in printed


def test_what_sql_servers_counters_allow(draw):
    probe = '<Intrinsic FunctionName="PROBE"><ColumnReference Column="Bitmap1004"/></Intrinsic>'
    scan = operator("Scan", rows=[9900], estimate=9900, inside=probe, ActualRowsRead=10_000)
    gather = operator("Parallelism", scan, logical="Gather Streams", rows=[9900])
    printed = draw(document(statement("q", gather, 'DegreeOfParallelism="0"'))).stdout
    assert "It removed at most 100 of the 10,000 rows" in printed
    assert "The DOP was lowered to 1" in printed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "It is not XML"),
        ("SELECT 1", "It is not XML"),
        (SKEWED[:-40], "It is not XML"),
        ("<html/>", "It is XML of <html>"),
        (document('<StmtSimple StatementText="PRINT 1"/>'), "None of its statements has a plan"),
        (SKEWED.replace('"90000"', '"many"'), "is 'many', which is no quantity"),
        ('<!DOCTYPE a [<!ENTITY e "text">]><ShowPlanXML>&e;</ShowPlanXML>', "DTD or entities"),
    ],
)
def test_a_file_that_is_no_plan(draw, tmp_path, content, cause):
    result = draw(content)
    assert (result.exit_code, (tmp_path / "page.html").exists()) == (1, False)
    assert "saved.sqlplan' is not a plan" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("path", REAL_PLANS, ids=lambda path: path.stem)
def test_findings_in_sql_servers_own_plans(path):
    printed = headrace("plan", path).stdout
    assert ("spilled to disk" in printed) == ("SpillToTempDb" in path.read_text("utf-8"))
    assert path.stem != "batch_mode" or printed.startswith("Rows are skewed at")


def test_a_saved_plan_of_our_own_reads_back(tmp_path):
    saved = tmp_path / "own.sqlplan"
    result = headrace("-Q", f"{SERIES} OPTION (MAXDOP 1)", "--format", "csv", "--plan", saved)
    assert result.stdout.split()[-1] == "50000"
    assert "MAXDOP is 1." in headrace("plan", saved).stdout


def test_a_plan_needs_a_known_suffix_and_a_query(tmp_path):
    assert headrace("-Q", SERIES, "--plan", tmp_path / "plan.txt").exit_code == 2
    assert "had a plan" in headrace("-Q", "PRINT 1", "--plan", tmp_path / "plan.html").stderr
    assert not list(tmp_path.iterdir())


def test_a_sweep_overrides_the_hint_and_runs_the_set_up_once(tmp_path):
    script = f"""SELECT value INTO t FROM GENERATE_SERIES(1, 1000)
        GO
        DECLARE @least int = 5
        SELECT MAX(value) FROM t WHERE value > @least OPTION (MAXDOP 1, {PARALLEL})"""
    page = tmp_path / "sweep.html"
    lines = headrace("sweep", "-Q", script, "--schedulers", 3, "-o", page).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["1", "2", "3"]
    assert lines[-1].startswith("Use MAXDOP") and "serial at every DOP" not in lines[-1]
    assert "value &gt; @least" in page.read_text()


@pytest.mark.parametrize("query", ["DELETE t", "SELECT 1 AS n INTO u", "EXEC p", ""])
def test_a_sweep_refuses_to_repeat_what_may_write(query, tmp_path):
    result = headrace("sweep", "-d", tmp_path, "-Q", f"CREATE TABLE t (n int)\nGO\n{query}")
    assert "A sweep repeats the last batch" in result.stderr
    assert "Invalid object name" in headrace("-d", tmp_path, "-Q", "SELECT * FROM t").stderr


@pytest.mark.parametrize(
    ("times", "best"), [([100, 52, 48, 49], 2), ([100, 95, 130, 140], 1), ([90, 50, 35, 26], 4)]
)
def test_the_lowest_dop_near_the_best_time_is_recommended(times, best):
    points = [Point(dop, time, 100, 1) for dop, time in enumerate(times, start=1)]
    assert Sweep("", points, is_ever_parallel=True).advice.startswith(f"Use MAXDOP {best}.")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("SELECT s.un", ["[Unit Price]", "UNION", "UNIQUE", "UNPIVOT"]), ("FROM [sal", ["Sales"])],
)
def test_names_and_keywords_are_completed(typed, offered):
    connection, session = open_session()
    connection.execute("CREATE TABLE Sales ([Unit Price] money)")
    completer = NameCompleter()
    completer.names = session.names()
    found = completer.get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in found] == offered
