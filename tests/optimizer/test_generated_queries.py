"""Generated queries give DuckDB's answers in every mode, whatever the statistics say.

To try more of them, set HEADRACE_QUERY_SEEDS to a range such as 1000:3000.
"""

import math
import os
import random
from typing import NamedTuple

import pytest
from generated import (
    ALGORITHMS,
    Misleading,
    answered_query,
    check_answer,
    open_oracle,
    store_tables,
)
from modes import ALWAYS_SPILLS, CHECKED, open_session
from plan_rules import check_plan

from headrace import optimizer
from headrace.codegen import CodeOptions, Tier
from headrace.session import planning

SEEDS = range(*map(int, os.environ.get("HEADRACE_QUERY_SEEDS", "0:40").split(":")))
LONGEST_OPTIMIZED = 700  # Characters. Optimizing the code of a longer query takes seconds.


class Mode(NamedTuple):
    code: CodeOptions
    always_spills: bool = ALWAYS_SPILLS
    on_disk: bool = False


MODES = [
    Mode(CHECKED),
    Mode(CodeOptions(tier=Tier.UNOPTIMIZED), on_disk=True),
    Mode(CodeOptions(tier=Tier.OPTIMIZED)),
    Mode(CHECKED, always_spills=True, on_disk=True),
    Mode(CodeOptions(tier=Tier.SWAPPING)),
    Mode(CHECKED, always_spills=True),
]


@pytest.fixture(scope="module")
def oracle():
    with open_oracle() as connection:
        yield connection


@pytest.fixture(scope="module")
def connections(tmp_path_factory):
    opened = {}
    for mode in dict.fromkeys(MODES):
        folder = tmp_path_factory.mktemp("database") if mode.on_disk else None
        opened[mode], _ = open_session(
            8, mode.code, always_spills=mode.always_spills, folder=folder
        )
    for number, connection in enumerate(opened.values()):
        store_tables(connection, random.Random(number))
    yield opened
    for connection in opened.values():
        connection.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_query(seed, oracle, connections, monkeypatch):
    rng = random.Random(seed)

    def optimize(query, statistics, settings):
        plan = optimizer.optimize(query, lambda table: Misleading(statistics(table), rng), settings)
        check_plan(plan)
        return plan

    monkeypatch.setattr(planning, "optimize", optimize)
    mode = MODES[seed % len(MODES)]
    code = mode.code
    longest = math.inf if code.tier is Tier.UNOPTIMIZED else LONGEST_OPTIMIZED
    query = answered_query(rng, oracle, longest)
    for algorithms in ALGORITHMS if code.tier is Tier.UNOPTIMIZED else [rng.choice(ALGORITHMS)]:
        check_answer(connections[mode], rng, algorithms, *query)
