"""Servers on 127.0.0.1, and each client's way to connect to one."""

import time
from contextlib import contextmanager
from ctypes.util import find_library
from functools import cache

import pytest

from headrace.session import Engine
from headrace.tds import Server, Settings

HOST, PASSWORD = "127.0.0.1", "Open-s3same"
ENDLESS = (
    "SELECT COUNT_BIG(*) FROM GENERATE_SERIES(1, 1000000) a, GENERATE_SERIES(1, 1000000) b "
    "WHERE a.value % 977 + b.value % 991 = 5"
)


@contextmanager
def serving(**settings):
    """Gives the port."""
    with Server(Engine(2), Settings(PASSWORD, HOST, 0, **settings)) as server:
        yield server.address[1]


def python_tds(port, password=PASSWORD, autocommit=True, **options):
    import pytds

    return pytds.connect(
        HOST,
        port=port,
        user="sa",
        password=password,
        autocommit=autocommit,
        disable_connect_retry=True,
        **options,
    )


def pymssql(port, password=PASSWORD, autocommit=True, **options):
    import pymssql

    return pymssql.connect(HOST, "sa", password, port=str(port), autocommit=autocommit, **options)


def odbc_driver():
    module = pytest.importorskip("pyodbc", exc_type=ImportError)
    if "FreeTDS" not in module.drivers():
        pytest.skip("FreeTDS's ODBC driver is not installed.")
    return module


def pyodbc(port, password=PASSWORD, autocommit=True):
    text = f"Driver=FreeTDS;Server={HOST};Port={port};UID=sa;PWD={password};TDS_Version=7.4"
    return odbc_driver().connect(text, autocommit=autocommit)


@cache
def microsoft_driver():
    """Its wheel needs libraries of the system's, which a fresh machine may lack."""
    if not all(map(find_library, ["ltdl", "gssapi_krb5"])):
        pytest.skip("mssql-python needs libltdl and libgssapi_krb5.")
    return pytest.importorskip("mssql_python", exc_type=ImportError)


def mssql_python(port, password=PASSWORD, autocommit=True):
    text = f"Server={HOST},{port};UID=sa;PWD={password};TrustServerCertificate=yes"
    return microsoft_driver().connect(text, autocommit=autocommit)


def rows(connection, sql, *parameters):
    """`?` marks a parameter, whatever the client's own style is."""
    cursor = connection.cursor()
    if parameters:
        is_odbc = type(connection).__module__.startswith(("pyodbc", "mssql_python"))
        cursor.execute(sql if is_odbc else sql.replace("?", "%s"), parameters)
    else:
        cursor.execute(sql)
    found = [tuple(row) for row in cursor.fetchall()] if cursor.description else None
    cursor.close()
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(connection, session_id):
    asked = f"SELECT 1 FROM sys.dm_exec_requests WHERE session_id = {session_id}"
    return bool(rows(connection, asked))
