"""`headrace serve` itself, SQLAlchemy and pandas, go-sqlcmd and freebcp."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pytest
import serving
import sqlalchemy as sa
from click.testing import CliRunner
from serving import HOST, PASSWORD, rows

import headrace
from headrace.cli import main, scenarios
from headrace.tds.certificates import self_signed


@contextmanager
def command(*options):
    with subprocess.Popen(
        [sys.executable, "-m", "headrace", "serve", "--port", "0", *map(str, options)],
        env=os.environ | {"HEADRACE_SA_PASSWORD": PASSWORD},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            line = process.stdout.readline()
            yield process, int(re.fullmatch(r"Listening on 127\.0\.0\.1:(\d+)\n", line)[1])
        finally:
            process.kill()


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed.")


def test_it_needs_a_password():
    result = CliRunner().invoke(main, ["serve", "--port", "0"], env={"HEADRACE_SA_PASSWORD": ""})
    assert result.exit_code == 2 and "HEADRACE_SA_PASSWORD" in result.output


def test_sigterm_keeps_what_was_committed(tmp_path):
    with command("-d", tmp_path / "db") as (process, port):
        with pytest.raises(Exception, match="Login failed"):
            serving.python_tds(port, password="a wrong guess")
        db = serving.python_tds(port)
        rows(db, "CREATE TABLE t (n int) INSERT t VALUES (1) BEGIN TRAN INSERT t VALUES (2)")
        process.send_signal(signal.SIGTERM)
        log = process.communicate(timeout=30)[0]
        assert process.returncode == 0
    assert re.fullmatch(r".* A login from 127.0.0.1 failed with error 18456.\n", log)
    with headrace.connect(tmp_path / "db") as connection:
        assert connection.execute("SELECT n FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("driver", ["pymssql", "pyodbc", "mssqlpython"])
def test_sqlalchemy_and_pandas(port, driver):
    query = {}
    if driver == "pyodbc":
        serving.odbc_driver()
        query = {"driver": "FreeTDS", "TDS_Version": "7.4"}
    elif driver == "mssqlpython":
        serving.microsoft_driver()
        query = {"TrustServerCertificate": "yes"}
    url = sa.URL.create(f"mssql+{driver}", "sa", PASSWORD, HOST, port, "master", query)
    engine, model = sa.create_engine(url), sa.MetaData()
    shops = sa.Table(
        "shops",
        model,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Unicode(30), nullable=False, index=True),
    )
    sales = sa.Table(
        "sales",
        model,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("shop", sa.ForeignKey("shops.id", ondelete="CASCADE")),
        sa.Column("price", sa.Numeric(9, 2), server_default="1.5"),
    )
    model.create_all(engine)
    with engine.begin() as db:
        (shop,) = db.execute(shops.insert().values(name="Zoë's")).inserted_primary_key
        added = sales.insert().returning(sales.c.id, sort_by_parameter_order=True)
        prices = [{"shop": shop, "price": Decimal(n)} for n in range(3)]
        assert db.scalars(added, prices).all() == [1, 2, 3]
        total = sa.select(shops.c.name, sa.func.sum(sales.c.price)).join(sales)
        assert db.execute(total.group_by(shops.c.name).limit(5)).all() == [("Zoë's", 3)]

    seen = sa.MetaData()
    seen.reflect(engine)
    price, (key,) = seen.tables["sales"].c.price, seen.tables["sales"].foreign_keys
    assert (str(price.type), price.server_default.arg.text) == ("DECIMAL(9, 2)", "('1.5')")
    assert (key.target_fullname, key.ondelete) == ("shops.id", "CASCADE")
    reflected = seen.tables["shops"]
    assert [each.name for each in reflected.primary_key] == ["id"]
    assert (reflected.c.id.identity.start, reflected.c.name.type.length) == (1, 30)
    assert [(i.name, i.columns.keys()) for i in reflected.indexes] == [("ix_shops_name", ["name"])]

    frame = pd.DataFrame(
        {
            "n": range(1200),
            "x": [0.5, None] * 600,
            "s": ["é", None, ""] * 400,
            "at": [datetime(2024, 2, 29, 1, 2, 3)] * 1200,
            "yes": [True, False] * 600,
        }
    )
    for _ in range(2):
        frame.to_sql("frame", engine, index=False, if_exists="replace")
    for source in ("frame", "SELECT * FROM frame"):
        found = pd.read_sql(source, engine).sort_values("n", ignore_index=True)
        pd.testing.assert_frame_equal(found, frame, check_dtype=False)
    model.drop_all(engine)
    assert sa.inspect(engine).get_table_names() == ["frame"]
    engine.dispose()


def sqlcmd(port, script, *options):
    arguments = ["-S", f"tcp:{HOST},{port}", "-U", "sa", "-b", "-y", "0", *map(str, options)]
    return subprocess.run(
        [tool("sqlcmd"), *arguments],
        input=f"{script}\nGO\n",
        env=os.environ | {"SQLCMDPASSWORD": PASSWORD},
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize(
    ("tables", "query", "shown"),
    [
        (scenarios.BEANS, scenarios.COUNT_BEANS, "Parallelism(Gather Streams"),
        (scenarios.BIG_TABLES, scenarios.LARGE_JOIN, "Repartition Streams"),
        (scenarios.ALERTS, scenarios.ALERT_JOIN, "Bitmap"),
        (scenarios.LOOP_TABLES, scenarios.FEW_OUTER_ROWS, "Nested Loops"),
        (scenarios.STAR, scenarios.STAR_JOIN, "Opt_Bitmap"),
        (scenarios.PARTITIONED_TABLES, scenarios.ALIGNED_JOIN, "Demand"),
    ],
    ids=["count", "join", "bitmap", "loops", "star", "partitions"],
)
def test_sqlcmd_prints_plans(port, tables, query, shown):
    plans = "SET SHOWPLAN_TEXT ON", query, "SET SHOWPLAN_TEXT OFF", "SET STATISTICS PROFILE ON"
    result = sqlcmd(port, "\nGO\n".join([tables, *plans, query]))
    assert result.returncode == 0, result.stdout
    assert result.stdout.count(shown) >= 2 and "rows affected" in result.stdout


def test_the_users_certificate_is_the_one_shown(tmp_path):
    own, other = tmp_path / "own.pem", tmp_path / "other.pem"
    own.write_bytes(self_signed())
    other.write_bytes(self_signed())
    with serving.serving(certificate=own) as port:
        for pinned, status in (own, 0), (other, 1):
            public = tmp_path / "public.pem"
            public.write_text("".join(pinned.read_text().partition("-----BEGIN CERT")[1:]))
            result = sqlcmd(port, "SELECT 1", "-N", "true", "-J", public)
            assert result.returncode == status, result.stdout + result.stderr


def test_a_certificate_that_is_none(tmp_path):
    (path := tmp_path / "not.pem").write_text("hello")
    with pytest.raises(headrace.OperationalError, match="Cannot use the certificate"):
        with serving.serving(certificate=path):
            pass


def test_freebcp_out_and_in(port, db, tmp_path):
    columns = "n int NOT NULL, s nvarchar(9), big varchar(max), price decimal(9, 2), day date"
    rows(db, f"CREATE TABLE a ({columns}) CREATE TABLE b ({columns})")
    rows(
        db,
        "INSERT a SELECT value, NULLIF(CONCAT('s', value), 's2'), 'text', value / 4.0, "
        "DATEADD(day, value, '2020-01-01') FROM GENERATE_SERIES(1, 2500)",
    )
    for table, direction in ("a", "out"), ("b", "in"):
        login = ["-S", f"{HOST}:{port}", "-U", "sa", "-P", PASSWORD]
        subprocess.run(
            [tool("freebcp"), table, direction, tmp_path / "rows", "-c", *login],
            check=True,
            timeout=60,
        )
    assert rows(db, "SELECT * FROM b ORDER BY n") == rows(db, "SELECT * FROM a ORDER BY n")
    assert rows(db, "SELECT COUNT(*) FROM b") == [(2500,)]


def test_the_bulk_copies_of_pymssql_and_mssql_python():
    """They keep the GIL while they wait, so the server needs a process of its own."""
    data = [(1, "é", b"x"), (2, None, None)]
    with command() as (_, port), serving.pymssql(port) as db:
        rows(db, "CREATE TABLE t (n int, s nvarchar(9), b varbinary(5))")
        db.bulk_copy("t", data)
        assert rows(db, "SELECT * FROM t ORDER BY n") == data
        with serving.mssql_python(port) as other:
            other.cursor().bulkcopy("t", data, timeout=30)
        assert rows(db, "SELECT * FROM t ORDER BY n") == sorted(data * 2)
