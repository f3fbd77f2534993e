"""Cancelling, and workers, nodes and clusters that fail. Each test has a cluster of its own."""

import os
import shutil
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
import ray
from clusters import rows_read
from modes import PARALLEL, open_session

import headrace
from benchmarks.cluster.nodes import add_node, started_cluster
from headrace.cluster import dispatch
from headrace.codegen import CodeOptions

COUNT = 3_000_000
SHUFFLE = f"""SELECT COUNT(*), SUM(CAST(a.value AS bigint)) FROM GENERATE_SERIES(1, {COUNT}) a
JOIN GENERATE_SERIES(1, {COUNT}) b ON a.value = b.value
OPTION (USE HINT('FORCE_HASH_PARTITIONING'))"""
ANSWER = [(COUNT, COUNT * (COUNT + 1) // 2)]
ENDLESS = """SELECT COUNT_BIG(*) FROM GENERATE_SERIES(1, 4000000) a
JOIN GENERATE_SERIES(1, 4000000) b ON (a.value ^ b.value) % 7 = 3"""


@pytest.fixture
def cluster():
    with started_cluster([1, 1]) as started:
        yield started


@pytest.fixture
def opened(cluster):
    return open_session(2, CodeOptions(), cluster=cluster.address)


def worker_ids(session):
    nodes = session.engine.cluster.live_nodes(lambda: None)
    return ray.get([node.agent.__ray_call__.remote(lambda _: os.getpid()) for node in nodes])


def cpu_ticks(process):
    return sum(
        map(int, Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13])
    )


def kill(*nodes):
    for node in nodes:
        for processes in node.all_processes.values():
            for each in processes:
                each.process.kill()


def after_call(monkeypatch, number, action):
    """Act just after the driver has handed out that many portions, and so in mid-query."""
    start, calls = dispatch._Dispatch._start_portion, []

    def counted(*arguments):
        start(*arguments)
        calls.append(arguments)
        if len(calls) == number:
            time.sleep(0.01)
            action()

    monkeypatch.setattr(dispatch._Dispatch, "_start_portion", counted)
    return calls


def test_a_killed_worker_costs_no_row_and_repeats_none(opened, monkeypatch):
    connection, session = opened
    with monkeypatch.context() as patch:
        calls = after_call(patch, 0, None)
        assert connection.execute(SHUFFLE).fetchall() == ANSWER
    read = rows_read(session).total()
    for number in (2, len(calls) // 2, len(calls)):
        victims = worker_ids(session)
        with monkeypatch.context() as patch:
            after_call(patch, number, lambda ids=victims: [os.kill(n, signal.SIGKILL) for n in ids])
            assert connection.execute(SHUFFLE).fetchall() == ANSWER
        assert rows_read(session).total() == read
        assert set(worker_ids(session)).isdisjoint(victims)


def test_parcels_of_two_attempts_are_never_mixed(opened, monkeypatch):
    connection, _ = opened
    inputs, spoiled = dispatch._Dispatch._inputs, []

    def with_one_wrong_stamp(*arguments):
        stamps, parcels = inputs(*arguments)
        if stamps and not spoiled:
            spoiled.append(stamps[0][0])
            stamps[0][0] = "another attempt"
        return stamps, parcels

    monkeypatch.setattr(dispatch._Dispatch, "_inputs", with_one_wrong_stamp)
    calls = after_call(monkeypatch, 0, None)
    assert connection.execute(SHUFFLE).fetchall() == ANSWER
    assert len({call[0] for call in calls}) == 2


def test_the_rest_go_on_without_a_lost_node(cluster, opened, monkeypatch):
    connection, session = opened
    after_call(monkeypatch, 6, lambda: kill(*cluster.worker_nodes))
    assert connection.execute(SHUFFLE).fetchall() == ANSWER
    assert rows_read(session).keys() == {1}


def test_cancel_stops_the_nodes(opened):
    connection, session = opened
    workers = worker_ids(session)

    def ticks_in(seconds):
        before = list(map(cpu_ticks, workers))
        time.sleep(seconds)
        return [cpu_ticks(each) - was for each, was in zip(workers, before, strict=True)]

    def cancel_once_busy():
        for _ in range(4):
            while min(ticks_in(0.5)) < 10:
                pass
        connection.cancel()

    threading.Thread(target=cancel_once_busy, daemon=True).start()
    with pytest.raises(headrace.OperationalError, match="cancelled"):
        connection.execute(ENDLESS)
    assert any(max(ticks_in(0.5)) < 5 for _ in range(20))
    assert connection.execute(SHUFFLE).fetchall() == ANSWER
    assert worker_ids(session) == workers


def test_a_lost_cluster_is_an_error_and_another_can_be_joined(cluster, opened, monkeypatch):
    connection, _ = opened
    after_call(monkeypatch, 2, lambda: kill(*cluster.list_all_nodes()))
    for _ in range(2):
        with pytest.raises(headrace.OperationalError, match=f"cluster at {cluster.address}"):
            connection.execute(ENDLESS)
    assert connection.execute("SELECT MAX(value) FROM GENERATE_SERIES(1, 5)").fetchall() == [(5,)]
    with started_cluster([1]) as other:
        assert headrace.connect(cluster=other.address).execute(SHUFFLE).fetchall() == ANSWER
        with pytest.raises(headrace.OperationalError, match="was lost"):
            connection.execute(SHUFFLE)


def test_paths_that_nodes_cannot_see(opened, tmp_path, monkeypatch):
    connection, _ = opened
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("n\n1\n")
    assert connection.execute(f"SELECT n FROM 't.csv' OPTION ({PARALLEL})").fetchall() == [(1,)]
    # For each process, this is its own working folder.
    query = f"SELECT n FROM '/proc/self/cwd/t.csv' OPTION ({PARALLEL})"
    complaint = r"On node 127.0.0.1 .*'/proc/self/cwd/t.csv' does not exist. Every node must see"
    with pytest.raises(headrace.OperationalError, match=complaint):
        connection.execute(query)


def test_another_version_on_a_node(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(headrace.__file__).parent, tmp_path / "headrace")
    (copy / "errors.py").write_text("raise ImportError('nothing of it may be relied on')")
    with started_cluster([1]) as cluster:
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        add_node(cluster, 1)
        complaint = r"Node 127.0.0.1 .* has Headrace version .*, and this process has"
        with pytest.raises(headrace.OperationalError, match=complaint):
            headrace.connect(cluster=cluster.address)


@pytest.mark.parametrize("address", ["local", "", "somewhere", "ray://127.0.0.1:10001", 6379])
def test_nothing_but_an_address_is_taken(address):
    with pytest.raises(headrace.ProgrammingError, match="HOST:PORT"):
        headrace.connect(cluster=address)
    assert not ray.is_initialized()


def test_no_cluster_is_ever_started(monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(headrace.OperationalError, match="does not answer"):
            headrace.connect(cluster=f"127.0.0.1:{unused.getsockname()[1]}")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(headrace.ProgrammingError, match="not 'local'"):
        headrace.connect(cluster="auto")
    assert not ray.is_initialized()
