"""Runs scripts: statements, variables, names, options and the plan cache.

An `Engine` is what connections share; a `Session` is one connection's part. `Session.run` gives a
script's results as a lazy stream of events, which is all that the ways in consume.
"""

from headrace.session.engine import Engine
from headrace.session.export import csv_text, replacing, write_parquet
from headrace.session.results import (
    ActualPlan,
    Chunk,
    Event,
    Message,
    ResultSet,
    RowCount,
    TableDescription,
)
from headrace.session.scripts import is_complete
from headrace.session.session import Session
from headrace.session.variables import Arguments
from headrace.syntax.keywords import RESERVED
from headrace.viewer import Finding, QueryPlan, plan_of_xml

__all__ = [
    "RESERVED",
    "ActualPlan",
    "Arguments",
    "Chunk",
    "Engine",
    "Event",
    "Finding",
    "Message",
    "QueryPlan",
    "ResultSet",
    "RowCount",
    "Session",
    "TableDescription",
    "csv_text",
    "is_complete",
    "plan_of_xml",
    "replacing",
    "write_parquet",
]
