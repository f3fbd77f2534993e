"""A sample of `make stress`. Each forks, so it runs in a process of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def run(module, call, folder):
    code = f"from benchmarks.stress.{module} import *; folder = Path(input())"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print({call})"],
        input=str(folder),
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_killed_writer_leaves_whole_commits(tmp_path):
    assert int(run("durability", "kill_writers(folder, 10)", tmp_path)) > 6


@pytest.mark.skipif(not shutil.which("strace"), reason="strace injects the failures")
def test_a_load_whose_disk_fails_is_whole_or_absent(tmp_path):
    assert int(run("durability", "inject_faults(folder, range(1))", tmp_path)) > 10


def test_connections_that_read_and_write_at_once_get_right_answers(tmp_path):
    assert "Every answer was right" in run("concurrency", "run_mixed(folder, 8, 3)", tmp_path)
