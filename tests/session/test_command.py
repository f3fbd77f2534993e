"""The `headrace` command, in this process where that will do, and in its own otherwise."""

import csv
import io
import json
import os
import pty
import select
import signal
import subprocess
import sys
from decimal import Decimal
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from headrace.cli import main

COMMAND = [sys.executable, "-m", "headrace"]
PATIENCE = 120  # Seconds before a process counts as hung.
PAIRS = "GENERATE_SERIES(1, 1000000) AS a CROSS JOIN GENERATE_SERIES(1, 1000000) AS b"
RUNAWAY = f"SELECT COUNT_BIG(*) FROM {PAIRS} WHERE (a.value ^ b.value) % 7 = 3"
CITIES = """SELECT * FROM (VALUES (N'東京', 1.50, CAST('2024-01-02' AS date)), ('Oslo', -20, NULL))
    AS t(city, amount, day) ORDER BY amount"""


def headrace(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def start():
    """Starts the command in a process, which does not outlive the test."""
    processes = []

    def start(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen([*COMMAND, *arguments], **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def test_table():
    assert headrace("-Q", f"{CITIES}; PRINT 'next'; SELECT 7").stdout.splitlines() == [
        "city amount day",
        "---- ------ ----------",
        "Oslo -20.00 NULL",
        "東京   1.50 2024-01-02",
        "",
        "(2 rows affected)",
        "next",
        "",
        " ",
        "-",
        "7",
        "",
        "(1 row affected)",
    ]


def test_nocount_and_an_empty_result():
    assert headrace("-Q", "SET NOCOUNT ON; SELECT 'a' AS name WHERE 1 = 0").stdout == "name\n----\n"


def test_csv_tells_null_from_empty_and_holds_only_rows():
    sql = (
        """PRINT 'note'; SELECT NULL AS a, '' AS b, 'x,"y"' + CHAR(10) AS [c,d], 0.00000001 AS e"""
    )
    result = headrace("--format", "csv", "-Q", f"{sql} FROM GENERATE_SERIES(1, 1)")
    assert result.stdout == 'a,b,"c,d",e\n,"","x,""y""\n",0.00000001\n'
    assert result.stderr == "note\n"


@pytest.mark.parametrize("source", ["", "FROM GENERATE_SERIES(1, 1)"], ids=["python", "compiled"])
def test_json_is_exact_and_loses_no_column(source):
    sql = """SELECT 12345678901234567890.123456789012345678 AS [n%s], CAST(1 AS bit) AS b,
        NULL AS b, 'say "hi"', 0x0A AS bytes, 5e-1 AS f, CAST('01:02:03.1234567' AS time) AS t"""
    output = headrace("--format", "json", "-Q", f"{sql} {source}").stdout
    assert json.loads(output, parse_float=Decimal) == [
        {
            "n%s": Decimal("12345678901234567890.123456789012345678"),
            "b": True,
            "b_3": None,
            "column4": 'say "hi"',
            "bytes": "0x0A",
            "f": Decimal("0.5"),
            "t": "01:02:03.1234567",
        }
    ]
    assert json.loads(headrace("--format", "json", "-Q", "SELECT 1 WHERE 1 = 0").stdout) == []


def test_every_format_writes_all_rows_of_many_chunks():
    sql = "SET NOCOUNT ON; SELECT value FROM GENERATE_SERIES(1, 150000) ORDER BY value"
    table, commas, objects = (
        headrace("--format", name, "-Q", sql).stdout for name in ("table", "csv", "json")
    )
    expected = list(range(1, 150_001))
    assert list(map(int, table.splitlines()[2:])) == expected
    assert [int(row["value"]) for row in csv.DictReader(io.StringIO(commas))] == expected
    assert [row["value"] for row in json.loads(objects)] == expected


def test_control_characters_are_spelled_out():
    text = "\x1b[2J\x9b\u202e[red]"
    shown = r"\x1b[2J\x9b\u202e[red]"
    result = headrace("-Q", f"PRINT N'{text}'; SELECT N'{text}\n' AS \"{text}\"; SELECT \"{text}\"")
    assert result.stdout.count(shown) == 3
    assert f"{shown}\\n" in result.stdout
    assert shown in result.stderr
    output = headrace("--format", "json", "-Q", f"SELECT N'{text}' AS a").stdout
    assert output.isascii()
    assert json.loads(output) == [{"a": text}]


def test_an_error_ends_the_script_as_in_sqlcmd():
    result = headrace("-Q", "PRINT 'before'\nGO\n\nSELECT * FROM missing\nPRINT 'after'")
    assert (result.exit_code, result.stdout) == (1, "before\n")
    assert result.stderr.splitlines() == [
        "Msg 208, Level 16, State 1, Line 2",
        "Invalid object name 'missing'.",
        "The batch starts at line 3 of the script.",
    ]
    assert headrace("-Q", "SELECT 1 +").stderr.startswith("Msg 102, Level 15, State 1, Line 1\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_input_and_output_files(tmp_path, encoding):
    (tmp_path / "in.sql").write_bytes("SELECT N'ø' AS a\r\nGO\r\n".encode(encoding))
    result = headrace("-i", tmp_path / "in.sql", "-o", tmp_path / "out.csv", "--format", "csv")
    assert (result.exit_code, result.output) == (0, "")
    assert (tmp_path / "out.csv").read_bytes() == "a\nø\n".encode()


def test_the_output_file_is_replaced_only_by_a_whole_result(tmp_path):
    file = tmp_path / "data.csv"
    file.write_text("n\n1\n")
    file.chmod(0o640)
    assert headrace("-o", file, "-Q", "SELECT 1; SELECT 1 / 0").exit_code == 1
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "n\n1\n")
    headrace("-o", file, "--format", "csv", "-Q", f"SELECT n + 1 AS n FROM '{file}'")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("n\n2\n", 0o640)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "complaint"),
    [
        (["-i", "missing.sql"], 1, "Cannot read 'missing.sql': No such file"),
        (["-i", "."], 1, "Cannot read '.': Is a directory"),
        (["-i", "latin1.sql"], 1, "line 2 is not UTF-8"),
        (["-Q", "SELECT 1", "-o", "missing/out.txt"], 1, "Cannot write 'missing/out.txt'"),
        (["-Q", "SELECT 1", "-o", "."], 1, "Cannot write '.': Is a directory"),
        (["-Q", "SELECT * FROM 'missing.parquet'"], 1, "missing.parquet"),
        (["-Q", "SELECT 1", "-i", "latin1.sql"], 2, "cannot be used together"),
        (["-Q", "SELECT 1", "--schedulers", "0"], 2, "from 1 to"),
        (["-Q", "SELECT 1", "--max-memory", "lots"], 2, "max-memory must be"),
        (["-Q", "SELECT 1", "-d", "s3://lake/shop"], 2, "must be the path of a folder"),
        (["--format", "csv", "demo"], 2, "do not apply to demo"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, monkeypatch, arguments, exit_code, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "latin1.sql").write_bytes("SELECT\n'ø'".encode("latin-1"))
    result = headrace(*arguments)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert complaint in result.stderr


def test_version():
    assert headrace("--version").stdout == f"headrace {version('headrace')}\n"


def test_demo_tours_the_parallel_plans():
    result = headrace("demo")
    assert result.exit_code == 0
    for shown in ("3428571", "Hash, ordered", "Broadcast", "RoundRobin", "Range", "Demand", "12. "):
        assert shown in result.stdout


def test_a_piped_script(start):
    process = start("--format", "csv")
    assert process.communicate(b"SELECT 1 AS a", PATIENCE) == (b"a\n1\n", b"")
    assert process.returncode == 0


def test_a_closed_pipe_ends_the_command_quietly(start):
    process = start("--format", "csv", "-Q", f"SELECT a.value FROM {PAIRS}")
    assert process.stdout.readline() == b"value\n"
    process.stdout.close()
    assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_reported(start):
    with open("/dev/full", "w") as full:
        process = start("-Q", "SELECT 1", stdout=full)
    assert process.wait(PATIENCE) == 1
    assert process.stderr.read() == b"Cannot write the results: No space left on device.\n"


def test_ctrl_c_stops_a_runaway_query(start):
    process = start("-Q", f"SELECT value INTO t FROM GENERATE_SERIES(1, 2); {RUNAWAY}")
    assert process.stdout.readline() == b"(2 rows affected)\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(signal.SIGINT)
    assert (process.wait(PATIENCE), process.stderr.read()) == (130, b"The query was cancelled.\n")


def test_shell(start, tmp_path):
    keyboard, terminal = pty.openpty()
    environment = os.environ | {
        "XDG_STATE_HOME": str(tmp_path),
        "TERM": "xterm",
        "PROMPT_TOOLKIT_NO_CPR": "1",
    }
    process = start(
        "--format", "csv", stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    )
    os.close(terminal)
    screen = bytearray()

    def expect(text):
        while text.encode() not in screen:
            assert select.select([keyboard], [], [], PATIENCE)[0], screen
            screen.extend(os.read(keyboard, 65536))
        del screen[: screen.index(text.encode()) + len(text)]

    def enter(*lines):
        expect("1>")
        os.write(keyboard, "".join(f"{line}\r" for line in lines).encode())

    enter("DECLARE @a int = 6;", "SELECT @a * 7 AS answer, CHAR(27) AS esc;")
    expect("42,\\x1b")
    enter("SELECT missing", "GO")
    expect("Invalid column name 'missing'.")
    enter(f"PRINT 'run' + 'ning' {RUNAWAY};")
    expect("running")
    expect("%")
    process.send_signal(signal.SIGINT)
    expect("The query was cancelled.")
    enter("SELECT SUM(value) AS total FROM GENERATE_SERIES(1, 100);")
    expect("5050")
    expect("Time: ")
    enter("exit")
    assert process.wait(PATIENCE) == 0
    os.close(keyboard)
    assert "SELECT missing" in (tmp_path / "headrace" / "history").read_text()
