"""TPC-H and the parallel scenarios on Parquet, and every kind of source, on two nodes."""

import json
import shutil
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest
from clusters import rows_read, rows_taken_by_driver, sent_bytes, transfers
from lxml import etree
from modes import PARALLEL, open_session, operators
from plan_files import CONFORMANCE

import headrace
from benchmarks.speed.answers import Answer
from benchmarks.speed.engines import Storage, open_duckdb, open_headrace
from benchmarks.speed.queries import own_queries
from benchmarks.speed.suites import SUITES
from headrace.cli import scenarios as sql
from headrace.cluster import dispatch
from headrace.session import plan_of_xml
from headrace.storage import shipping

SCENARIO_TABLES = "Beans FewBeans BigA BigB BuyerItem Dim2 Dim3 Fact".split()  # noqa: SIM905
FEW_ROWS = 100_000


@pytest.fixture(scope="module")
def tpch(cluster, tmp_path_factory):
    folder = SUITES["tpch"].tables(1, tmp_path_factory.mktemp("tpch"))
    with open_duckdb(folder, Storage.PARQUET, 2) as oracle:
        yield oracle, *open_headrace(folder, Storage.PARQUET, 2, cluster=cluster.address)


@pytest.mark.parametrize("query", own_queries("tpch"), ids=lambda query: query.name)
def test_tpch(tpch, query):
    oracle, connection, session = tpch
    Answer(query, oracle).check(connection.execute(query.text).fetchall())
    read = rows_read(session)
    assert min(read[1], read[2]) > read.total() / 8
    assert rows_taken_by_driver(session) <= FEW_ROWS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    with headrace.connect() as local:
        local.execute("\n".join([sql.BEANS, sql.BIG_TABLES, sql.ALERTS, sql.STAR]))
        for name in SCENARIO_TABLES:
            local.execute(f"SELECT * INTO '{folder / name}.parquet' FROM {name}")
    return folder


@pytest.fixture(scope="module")
def scenarios(cluster, folder):
    connection, session = open_headrace(folder, Storage.PARQUET, 2, cluster=cluster.address)
    connection.execute(sql.ALERTS[sql.ALERTS.index("CREATE TABLE #Alert") :])
    return connection, session


def use(*hints):
    return f" OPTION (USE HINT({', '.join(map(repr, hints))}))"


HASHED_JOIN = sql.LARGE_JOIN + use("FORCE_HASH_PARTITIONING")


@pytest.mark.parametrize(
    ("query", "answer", "expected"),
    [
        (sql.COUNT_BEANS, (3428571,), ["Gather"]),
        (sql.LARGE_JOIN, (2000019, 8000076000000), ["Gather", "Repartition Broadcast"]),
        (HASHED_JOIN, (2000019, 8000076000000), ["Gather", *["Repartition Hash"] * 2]),
        (sql.SMALL_BUILD_JOIN, (49, 99751512), ["Gather", "Repartition Broadcast"]),
        (sql.STAR_JOIN, (7800, 3410600), ["Gather"]),
        (
            sql.STAR_JOIN + use("FORCE_BROADCAST"),
            (7800, 3410600),
            ["Gather", *["Repartition Broadcast"] * 2],
        ),
    ],
)
def test_scenario(scenarios, query, answer, expected):
    connection, session = scenarios
    assert connection.execute(query).fetchall() == [answer]
    assert transfers(session) == expected
    read = rows_read(session)
    assert min(read[1], read[2]) > read.total() / 8
    assert rows_taken_by_driver(session) < 10


def test_a_merge_join_with_a_shipped_table_and_a_bitmap(scenarios):
    connection, session = scenarios
    hints = " OPTION (MERGE JOIN, USE HINT('FORCE_HASH_PARTITIONING'))"
    for query in (f"{sql.ALERT_JOIN} OPTION (MERGE JOIN)", sql.ALERT_JOIN + hints):
        rows = connection.execute(query).fetchall()
        assert (len(rows), len(set(rows))) == (3139, 600)
        assert operators(session, "Merge Join") and rows_read(session).keys() == {1, 2}
        assert sum(operators(session, "Table Scan")[-1].rows) < 3139 + 15_400
    assert transfers(session) == ["Gather", *["Repartition Hash"] * 2]


def test_bitmaps_keep_rejected_rows_off_the_network(scenarios):
    connection, session = scenarios
    sent = []
    for more in ([], ["DISABLE_BITMAP_FILTERS"]):
        query = sql.STAR_JOIN + use("FORCE_HASH_PARTITIONING", *more)
        assert connection.execute(query).fetchall() == [(7800, 3410600)]
        assert "Repartition Hash" in transfers(session)
        sent.append(sent_bytes(session))
    assert sent[0] * 10 < sent[1]


def test_a_large_sort_goes_by_ranges_and_a_limited_one_is_merged(scenarios):
    connection, session = scenarios
    keys = sorted(value * 7919 % 4000000 * 1000003 for value in range(1, 4000001))
    assert connection.execute("SELECT col2 FROM BigA ORDER BY 1").arrow()[0].to_pylist() == keys
    assert transfers(session) == ["Gather ordered", "Repartition Range"]
    rows = connection.execute("SELECT TOP 5000 col2 FROM BigA ORDER BY 1 DESC").fetchall()
    assert [key for (key,) in rows] == keys[:-5001:-1]
    assert transfers(session) == ["Gather ordered"]


def test_a_busy_node_takes_fewer_portions(scenarios, monkeypatch):
    connection, session = scenarios
    monkeypatch.setattr(dispatch, "_MOST_ROWS", 200_000)
    finish = dispatch._Dispatch._finish

    def hear_of_node_two_last(self, call):
        others = [each for each, (_, _, node) in self._calls.items() if node == 0]
        finish(self, others[0] if others else call)

    monkeypatch.setattr(dispatch._Dispatch, "_finish", hear_of_node_two_last)
    assert connection.execute(sql.COUNT_BEANS).fetchall() == [(3428571,)]
    read = rows_read(session)
    assert read.total() == 4_000_000 and 0 < read[2] < read[1] / 8


def test_parameters_and_errors(scenarios):
    connection, session = scenarios
    query = "SELECT COUNT(*) FROM Beans WHERE 10 / (colour - ?) > 0"
    assert connection.execute(query, [-1]).fetchall() == [(4_000_000,)]
    assert connection.execute(query, [-5]).fetchall() == [(3_428_572,)]
    assert session.last_query.cache_hit and transfers(session)
    with pytest.raises(headrace.DataError, match="Divide by zero") as raised:
        connection.execute(f"\n{query}", [3])
    assert (raised.value.number, raised.value.line) == (8134, 2)


def test_a_summary_is_stored_by_the_driver(scenarios):
    connection, session = scenarios
    connection.execute("SELECT colour, COUNT(*) AS n INTO #Counts FROM Beans GROUP BY colour")
    assert rows_read(session).keys() == {1, 2}
    assert connection.execute("SELECT COUNT(*), SUM(n) FROM #Counts").fetchall() == [(7, 4000000)]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (sql.COUNT_FEW_BEANS, "within the cost threshold"),
        (f"{sql.COUNT_BEANS} OPTION (MAXDOP 1)", "MAXDOP is 1"),
        ("SELECT * INTO #Copy FROM Beans", "only this process writes"),
        ("SELECT * INTO #Own FROM Beans; SELECT SUM(colour) FROM #Own", "reads no file"),
        ("UPDATE #Alert SET Vendor = 'V' WHERE LEN(Org) IN (SELECT id FROM Beans)", "maintains"),
        ("SELECT COUNT(*) FROM Beans JOIN #Alert ON id = LEN(Item)", "'#Alert' is held by"),
    ],
)
def test_the_plan_says_why_it_runs_locally(scenarios, monkeypatch, script, reason):
    connection, session = scenarios
    monkeypatch.setattr(shipping, "MOST_SHIPPED_BYTES", 100 if "#Alert" in reason else 1 << 30)
    plan = connection.execute(script).plan
    assert not transfers(session)
    for shown in (plan, plan_of_xml(plan.xml())):
        assert reason in [each for each in shown.findings if each.kind == "local plan"][-1].evidence


def test_the_plan_as_text_and_xml(scenarios):
    connection, _ = scenarios
    cursor = connection.execute(f"SET STATISTICS PROFILE ON; {HASHED_JOIN}")
    connection.execute("SET STATISTICS PROFILE OFF")
    cursor.nextset()
    hashed = [row for row in cursor.fetchall() if "Between Nodes, Hash" in (row[8] or "")]
    assert [row[0] for row in hashed] == [4_000_000] * 2 and "SENT:(" in hashed[0][8]
    document = etree.fromstring(cursor.plan.xml())
    assert set(document.xpath("//*[@Thread]/@BrickId")) == {"1", "2"}
    sent, crossed = (
        document.xpath(f"//@{name}")[-1] for name in ("SentBytes", "BytesBetweenNodes")
    )
    assert int(sent) == 4_000_000 * 12 and 0.45 < int(crossed) / int(sent) < 0.55
    if CONFORMANCE:
        etree.XMLSchema(file=f"{CONFORMANCE}/showplan/showplanxml.xsd").assertValid(document)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_shows_nodes_and_bytes(scenarios):
    from playwright.sync_api import sync_playwright

    html, problems = scenarios[0].execute(HASHED_JOIN).plan.html(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", problems.append)
        page.set_content(html)
        assert "2 cluster nodes" in page.inner_text("#summary")
        page.locator(".transfer").last.dispatch_event("keydown", {"key": "Enter"})
        details = page.inner_text("#details")
        assert "45.8 MB" in details and "Cluster node" in details
        assert page.is_visible("#timeline") and not problems


def test_the_command(cluster, folder):
    query = f"SELECT COUNT(*) AS n FROM '{folder}/Beans.parquet' WHERE colour <> 3"
    page = folder / "plan.sqlplan"
    options = ["--cluster", cluster.address, "--format", "json", "--plan", page, "-Q", query]
    done = subprocess.run([sys.executable, "-m", "headrace", *options], capture_output=True)
    assert json.loads(done.stdout) == [{"n": 3428571}], done.stderr
    assert 'BrickId="2"' in page.read_text()


@pytest.mark.parametrize(("encoding", "kind"), [("utf-8", "char"), ("utf-16", "widechar")])
def test_csv(opened, tmp_path, encoding, kind):
    connection, session = opened
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
        lines = "".join(f'{n},"é,{n % 3}"\n' + "\n" * (n % 2) for n in range(1000))
        (tmp_path / f"year={year}/a.csv").write_text(f"n,t\n{lines}", encoding=encoding)
    for path, times in ((tmp_path, 2), (tmp_path / "year=2023/a.csv", 1)):
        source = f"OPENROWSET(BULK '{path}', DATAFILETYPE = '{kind}') AS f"
        query = f"SELECT t, SUM(n), MIN(year) FROM {source} GROUP BY t ORDER BY t"
        rows = connection.execute(f"{query} OPTION ({PARALLEL})").fetchall()
        assert rows == [(f"é,{k}", times * sum(range(k, 1000, 3)), 2023) for k in range(3)]
        assert rows_read(session).keys() == {1, 2}


def test_a_changed_file_is_read_again(opened, tmp_path):
    connection, session = opened
    for last in (10, 20):
        connection.execute(f"SELECT * INTO '{tmp_path}/t.pq' FROM GENERATE_SERIES(1, {last})")
        query = f"SELECT MAX(value) FROM '{tmp_path}/t.pq' OPTION ({PARALLEL})"
        assert connection.execute(query).fetchall() == [(last,)] and transfers(session)


def test_a_folders_table_with_its_tail_and_a_frame(cluster, tmp_path):
    connection, session = open_session(2, cluster=cluster.address, folder=tmp_path)
    prices = pa.table({"colour": range(100), "price": [Decimal(n) / 4 for n in range(100)]})
    connection.register("prices", prices.slice(1, 2))
    connection.execute(sql.BEANS)
    query = "SELECT SUM(price) FROM Beans b JOIN prices p ON p.colour = b.colour"
    assert connection.execute(query).fetchall() == [(Decimal("0.75") * 571429,)]
    connection.execute("BEGIN TRAN; INSERT Beans VALUES (0, 2); DELETE Beans WHERE id = 1")
    assert connection.execute(query).fetchall() == [(Decimal("0.75") * 571429 + Decimal("0.25"),)]
    assert rows_read(session).keys() == {1, 2}
    connection.close()


def test_nodes_spill(cluster, folder):
    connection, session = open_headrace(
        folder, Storage.PARQUET, 2, cluster=cluster.address, max_memory="48MB"
    )
    assert connection.execute(sql.LARGE_JOIN).fetchall() == [(2000019, 8000076000000)]
    assert transfers(session) and session.last_query.profile.spills
