"""Generated queries give DuckDB's answers on a cluster, however they are cut into portions.

To try more of them, set HEADRACE_QUERY_SEEDS to a range such as 1000:3000.
"""

import math
import os
import random
from dataclasses import replace

import pytest
from generated import (
    ALGORITHMS,
    Misleading,
    answered_query,
    check_answer,
    open_oracle,
    store_tables,
)
from modes import open_session

from headrace import optimizer
from headrace.cluster import dispatch
from headrace.optimizer import costs, stages
from headrace.plan.distributed import ClusterShape
from headrace.session import planning

SEEDS = range(*map(int, os.environ.get("HEADRACE_QUERY_SEEDS", "0:60").split(":")))
NODE_CPUS = [3, 1]


@pytest.fixture(scope="module")
def oracle():
    with open_oracle() as connection:
        yield connection


@pytest.fixture(scope="module")
def connections(cluster, tmp_path_factory):
    folders = [None, tmp_path_factory.mktemp("one"), tmp_path_factory.mktemp("other")]
    opened = [open_session(4, cluster=cluster.address, folder=each)[0] for each in folders]
    for number, connection in enumerate(opened):
        store_tables(connection, random.Random(number))
    yield opened
    for connection in opened:
        connection.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_query(seed, oracle, connections, monkeypatch):
    rng = random.Random(seed)

    def optimize(query, statistics, settings):
        if settings.cluster and rng.random() < 0.4:
            settings = replace(settings, cluster=ClusterShape(rng.choice([2, 3]), dop=1))
        return optimizer.optimize(query, lambda table: Misleading(statistics(table), rng), settings)

    monkeypatch.setattr(planning, "optimize", optimize)
    monkeypatch.setattr(costs, "_START_STAGE", rng.choice([0.0, costs._START_STAGE]))
    monkeypatch.setattr(stages, "MOST_PORTIONS", 5)
    monkeypatch.setattr(dispatch, "MOST_PORTIONS", 4)
    monkeypatch.setattr(dispatch, "_MOST_ROWS", rng.choice([1, 1_000_000]))
    query = answered_query(rng, oracle, math.inf)
    for algorithms in (None, rng.choice(ALGORITHMS[1:])):
        check_answer(connections[seed % len(connections)], rng, algorithms, *query)
