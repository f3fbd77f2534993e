"""Connections in the modes that only tests use, and a look at what they ran."""

import os
from dataclasses import dataclass

from headrace.codegen import CodeOptions, Tier
from headrace.dbapi import Connection
from headrace.session import Engine, Session
from headrace.showplan import nodes_of

CHECKED = CodeOptions(checked=True, tier=Tier.UNOPTIMIZED)
SWAPPING = CodeOptions(tier=Tier.SWAPPING)
# CI runs the SQL tests a second time with this set.
ALWAYS_SPILLS = bool(os.environ.get("HEADRACE_ALWAYS_SPILLS"))
PARALLEL = "USE HINT('ENABLE_PARALLEL_PLAN_PREFERENCE')"


def open_session(schedulers=4, options=CHECKED, **engine):
    engine.setdefault("always_spills", ALWAYS_SPILLS)
    session = Session(Engine(schedulers, code_options=options, **engine))
    return Connection(session), session


def operators(session, physical=None):
    """The last query's operators, each with its counters, or only those of one name."""
    figures = session.last_query
    return [
        Ran(node.description, node.operator, figures.profile.operators[node.id])
        for node in nodes_of(figures.plan)
        if physical in (None, node.description.physical)
    ]


def outline(session):
    """The last query's operators by name, from the root down, without Compute Scalar."""
    return [each.name for each in operators(session) if each.name != "Compute Scalar"]


@dataclass
class Ran:
    description: object
    operator: object
    threads: tuple

    @property
    def name(self):
        if self.description.physical != "Parallelism":
            return self.description.physical
        routing = [self.operator.routing.value] if self.operator.routing else []
        order = ["ordered"] if self.operator.order else []
        return " ".join([self.description.logical.split()[0], *routing, *order])

    @property
    def rows(self):
        return [thread.rows for thread in self.threads]
