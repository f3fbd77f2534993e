"""The pages in headless Chromium: they draw, answer clicks, and neither fail nor ask for anything.

HEADRACE_OTHER_VIEWER may name the `qp.js` of npm's html-query-plan, which then draws our plans.
"""

import os
import shutil

import pytest
from modes import PARALLEL, open_session
from plan_files import REAL_PLANS, document, operator, statement
from playwright.sync_api import sync_playwright

from headrace.cli import scenarios as sql
from headrace.codegen import CodeOptions
from headrace.session import plan_of_xml
from headrace.session.sweep import sweep

CHROMIUM, OTHER_VIEWER = shutil.which("chromium"), os.environ.get("HEADRACE_OTHER_VIEWER")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")

SCENARIOS = {
    "count": (sql.BEANS, sql.COUNT_BEANS),
    "hash joins": (sql.BIG_TABLES, f"{sql.LARGE_JOIN}; {sql.SMALL_BUILD_JOIN}; {sql.KEY_JOIN}"),
    "bitmaps": (sql.ALERTS, f"{sql.ALERT_JOIN} OPTION (MERGE JOIN); {sql.ALERT_JOIN}"),
    "few outer rows": (sql.LOOP_TABLES, sql.FEW_OUTER_ROWS),
    "star": (sql.STAR, sql.STAR_JOIN),
    "partitions": (
        sql.PARTITIONED_TABLES,
        f"{sql.FIRST_PARTITION}; {sql.INDEX_PARTITIONS}; {sql.ALIGNED_JOIN} OPTION (MAXDOP 2)",
    ),
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=offline)


@pytest.fixture
def load(browser, tmp_path):
    page, path, problems = browser.new_page(), tmp_path / "page.html", []
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))

    def load(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield load
    page.close()
    assert problems == []


def run(script, set_up="", schedulers=8):
    connection, _ = open_session(schedulers, CodeOptions(), always_spills=False)
    with connection:
        connection.execute(set_up)
        return connection.execute(script).plan


def click_through(page, most_clicks=12):
    """Gives the number of operators of all the statements."""
    total = 0
    for number in range(page.locator("#statements option").count()):
        page.select_option("#statements", str(number), force=True)
        page.click("#zoom-fit")
        boxes = page.locator(".operator").all()
        total += len(boxes)
        for box in boxes[:most_clicks]:
            box.click(force=True)
            assert "selected" in box.get_attribute("class")
            name = box.locator(".name").text_content().removesuffix("…")
            assert name in page.text_content("#details h3")
        for finding in page.locator(".finding").all()[:most_clicks]:
            finding.click(force=True)
            assert page.locator(".operator.selected").count() == 1
    return total


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(load, name):
    plan = run(*reversed(SCENARIOS[name]))
    page, xml = load(plan.html()), plan.xml()
    assert click_through(page) == xml.count("<RelOp")
    lanes = page.locator("#lanes canvas")
    lanes.click(position={"x": 300, "y": lanes.bounding_box()["height"] - 6})
    assert page.text_content("#details").startswith("Branch")
    assert "Running" in page.text_content("#legend")
    if OTHER_VIEWER and page.evaluate("'XSLTProcessor' in window"):  # Browsers are dropping it.
        page = load("<div id=plan></div>")
        page.add_script_tag(path=OTHER_VIEWER)
        page.evaluate("xml => QP.showPlan(document.getElementById('plan'), xml)", xml)
        assert page.locator(".qp-node").count() == xml.count("<RelOp") + xml.count("<StmtSimple")


def test_bitmaps_bars_panning_and_zooming(load):
    page = load(run(sql.STAR_JOIN, sql.STAR).html())
    fact = page.locator(".operator", has_text="Fact")
    assert [page.locator(".link").count(), fact.locator(".bar").count()] == [2, 8]
    assert "7.8K (est." in fact.text_content()
    page.click("#zoom-fit")
    fact.click()
    assert "rows tested" in page.text_content("#details")
    before = fact.bounding_box()
    page.mouse.move(300, 200)
    page.mouse.down()
    page.mouse.move(260, 230)
    page.mouse.up()
    assert fact.bounding_box()["x"] == pytest.approx(before["x"] - 40, abs=1)
    page.click("#zoom-in")
    assert fact.bounding_box()["width"] > before["width"] * 1.2


def test_no_boxes_overlap_in_a_large_plan_at_dop_64(load):
    part = "SELECT a.k FROM t a JOIN t b ON a.value = b.k + {0} WHERE b.value > {0}"
    union = " UNION ALL ".join(map(part.format, range(40)))
    query = f"SELECT k, COUNT(*) FROM ({union}) AS q GROUP BY k OPTION (MAXDOP 64, {PARALLEL})"
    page = load(
        run(query, "SELECT value, value % 9 AS k INTO t FROM GENERATE_SERIES(1, 300)", 64).html()
    )
    boxes = page.locator(".box").evaluate_all("all => all.map(b => b.getBoundingClientRect())")
    assert len(boxes) >= 200 and boxes[0]["width"] > 100
    for number, box in enumerate(boxes):
        column = (other for other in boxes[:number] if other["left"] == box["left"])
        assert all(box["top"] > other["bottom"] or other["top"] > box["bottom"] for other in column)


@pytest.mark.parametrize("path", REAL_PLANS, ids=lambda path: path.stem)
def test_sql_servers_own_plans(load, path):
    xml = path.read_text("utf-8-sig")
    page = load(plan_of_xml(xml).html())
    assert click_through(page) == xml.count("<RelOp")
    assert page.is_hidden("#timeline")


def test_an_estimated_plan_with_an_unknown_operator(load):
    page = load(plan_of_xml(document(statement("q", operator("New", estimate=1500)))).html())
    assert page.text_content(".operator") == "Newest. 1.5K rows"
    assert "Estimated plan" in page.text_content("#summary")


def test_names_and_text_stay_text_even_in_a_notebook(load):
    name = "</script><b id=made>&amp;\"'<!--"
    query = f"SELECT MAX([{name}]) FROM [{name}]"
    plan = run(query, f"SELECT value AS [{name}] INTO [{name}] FROM GENERATE_SERIES(1, 3)")
    frame = load(plan._repr_html_()).frame_locator("iframe")
    frame.locator(".operator").last.click()
    assert frame.locator("#text").text_content() == query
    assert name in frame.locator("#details").text_content()
    assert frame.locator("#made").count() == 0


def test_a_sweeps_chart(load):
    query = "SELECT MAX(value) FROM GENERATE_SERIES(1, 9) -- <b id=made>"
    page = load(sweep(open_session(3)[1], query, runs=1).html())
    assert page.locator("td.bar").count() == 9 and page.locator("tr.chosen").count() == 3
    assert page.text_content("pre") == query
