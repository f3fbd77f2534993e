"""Showplan XML, and the other reports of a statement.

If HEADRACE_CONFORMANCE names a folder with Microsoft's schema, every document is validated too.
"""

import re

import pytest
from lxml import etree
from modes import PARALLEL, open_session
from plan_files import CONFORMANCE

NAMESPACES = {"p": "http://schemas.microsoft.com/sqlserver/2004/07/showplan"}
TABLES = """
CREATE PARTITION FUNCTION f (int) AS RANGE RIGHT FOR VALUES (1000, 2000, 3000);
CREATE PARTITION SCHEME s AS PARTITION f ALL TO ([PRIMARY]);
CREATE TABLE a (id int PRIMARY KEY, k int, t varchar(9), INDEX by_k (k DESC, t)) ON s (id);
CREATE TABLE b (id int, k int) ON s (id);
INSERT a SELECT value, value % 50, CONCAT('t', value % 7) FROM GENERATE_SERIES(0, 3999);
INSERT b SELECT value * 2, value FROM GENERATE_SERIES(0, 1999)"""
STATEMENTS = {
    "Hash Match": "SELECT t, COUNT(*) FROM a JOIN b ON a.k = b.k WHERE b.id < 9 "
    "GROUP BY t OPTION (",
    "Merge Join": "SELECT a.k, SUM(b.k) FROM a FULL JOIN b ON a.id = b.id AND a.k < b.k "
    "GROUP BY a.k OPTION (MERGE JOIN, ORDER GROUP, ",
    "Index Seek": "SELECT b.id FROM b WHERE k = 1 OR EXISTS (SELECT * FROM a WHERE a.k = b.k "
    "AND t > 't1' AND t <= 't4') OPTION (LOOP JOIN, ",
    "Constant Scan": "SELECT a.t FROM a JOIN b ON a.id = b.id "
    "OPTION (USE HINT('FORCE_COLLOCATED_JOIN'), ",
    "Top": "SELECT TOP (3) CASE WHEN k IN (1, 2) THEN -k WHEN t IS NULL THEN 1 END, "
    "COALESCE(UPPER(t), '<\x01&>'), CAST(k AS float) FROM a "
    "WHERE NOT t LIKE 'x%' ORDER BY 2 OPTION (",
    "Concatenation": "SELECT k, ROW_NUMBER() OVER (PARTITION BY k ORDER BY id) FROM a UNION ALL "
    "SELECT x, 1 FROM (VALUES (1), (2)) v(x) OPTION (",
    "Filter": "SELECT k FROM a GROUP BY k HAVING COUNT(*) > (SELECT MIN(k) FROM b) + 1 "
    "AND MAX(t) > 't' OPTION (",
    "Sort": "SELECT SUM(k) OVER (ORDER BY t ROWS 2 PRECEDING), LAG(id) OVER (ORDER BY k), value "
    "FROM a CROSS APPLY STRING_SPLIT(t, '1') OPTION (",
    "Table Spool": "WITH r AS (SELECT id FROM b WHERE k < 3 UNION ALL SELECT a.id FROM r "
    "JOIN a ON a.id = r.id + 1000) SELECT * FROM r OPTION (",
    "Clustered Index Insert": "INSERT a SELECT id + 5000, k, 'x' FROM b OPTION (",
}


@pytest.fixture
def con():
    connection, _ = open_session(4)
    with connection:
        connection.execute(TABLES)
        yield connection


def last_plan(cursor):
    while cursor.description[0][0] != "Microsoft SQL Server 2005 XML Showplan":
        assert cursor.nextset()
    document = etree.fromstring(cursor.fetchone()[0])
    if CONFORMANCE:
        etree.XMLSchema(file=f"{CONFORMANCE}/showplan/showplanxml.xsd").assertValid(document)
    return document


def find(document, path):
    return document.xpath(path, namespaces=NAMESPACES)


@pytest.mark.parametrize("option", ["SHOWPLAN_XML", "STATISTICS XML"])
@pytest.mark.parametrize("operator", STATEMENTS)
def test_each_operator_has_its_element(con, option, operator):
    con.execute(f"SET {option} ON")
    plan = last_plan(con.execute(f"{STATEMENTS[operator]}{PARALLEL})"))
    assert operator in find(plan, "//p:RelOp/@PhysicalOp")
    assert bool(find(plan, "//p:RunTimeInformation")) == (option == "STATISTICS XML")
    ids = find(plan, "//p:RelOp/@NodeId")
    assert ids == [str(number) for number in range(len(ids))]


def test_an_actual_plan_has_threads_exchanges_bitmaps_partitions_and_waits(con):
    con.execute("SET STATISTICS XML ON")
    query = "SELECT COUNT(*) FROM a JOIN b ON a.k = b.k WHERE b.id < 9 AND a.id >= 2000"
    plan = last_plan(
        con.execute(f"{query} OPTION ({PARALLEL}, USE HINT('FORCE_HASH_PARTITIONING'))")
    )
    assert find(plan, "//p:QueryPlan/@DegreeOfParallelism") == ["4"]
    assert find(plan, "//p:ThreadStat/@Branches") == ["3"]
    assert find(plan, "//p:Parallelism/@PartitioningType") == ["Hash", "Hash"]
    assert find(plan, "//p:PartitionColumns/*/@Table") == ["[b]", "[a]"]
    assert "CXCONSUMER" in find(plan, "//p:Wait/@WaitType")
    (scan,) = find(plan, "//p:RelOp[*/p:Predicate//p:Intrinsic/@FunctionName = 'PROBE']")
    assert dict(find(scan, ".//p:PartitionRange")[0].attrib) == {"Start": "3", "End": "4"}
    assert find(scan, ".//@Thread") == ["1", "2", "3", "4"]
    assert sum(map(int, find(scan, ".//@ActualRows"))) == 200


def test_an_index_build_returns_its_plan_and_a_serial_plan_says_why(con):
    con.execute("SET STATISTICS XML ON")
    plan = last_plan(con.execute("CREATE INDEX i ON b (k) WITH (MAXDOP = 1)"))
    assert find(plan, "//p:RelOp/@PhysicalOp")[0] == "Index Insert"
    assert find(plan, "//@NonParallelPlanReason") == ["MaxDOPSetToOne"]


def test_an_estimated_plan_covers_its_batch_and_runs_nothing(con):
    con.execute("SET SHOWPLAN_XML ON")
    plan = last_plan(con.execute("TRUNCATE TABLE a; INSERT b VALUES (1, 1); SELECT * FROM a"))
    assert find(plan, "//@StatementType") == ["TRUNCATE TABLE", "INSERT", "SELECT"]
    con.execute("SET SHOWPLAN_XML OFF")
    counts = "SELECT (SELECT COUNT(*) FROM a), (SELECT COUNT(*) FROM b)"
    assert con.execute(counts).fetchall() == [(4000, 2000)]


def test_statistics_time_gives_two_messages_for_a_statement(con):
    con.execute("SET STATISTICS TIME ON")
    compiling, running = map(str, con.execute("SELECT COUNT(*) FROM a").messages)
    assert re.search(
        r"parse and compile time: .*CPU time = \d+ ms, elapsed time = [1-9]", compiling, re.S
    )
    assert re.search(r"Execution Times:.*CPU time = \d+ ms,  elapsed time = \d+ ms", running, re.S)
