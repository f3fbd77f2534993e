"""These tests start Ray, so they run only under `make cluster-test`, which isolates it."""

import pytest
from modes import open_session

from benchmarks.cluster.isolated import is_isolated
from benchmarks.cluster.nodes import started_cluster

collect_ignore_glob = [] if is_isolated() else ["test_*.py"]


@pytest.fixture(scope="module")
def cluster(request):
    with started_cluster(getattr(request.module, "NODE_CPUS", [1, 1])) as started:
        yield started


@pytest.fixture
def opened(cluster):
    connection, session = open_session(2, cluster=cluster.address)
    with connection:
        yield connection, session
