"""The system procedures: sp_configure, and those that are written in T-SQL."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from headrace.session.configuration import Configuration
from headrace.session.results import Event, Message, ResultSet
from headrace.session.scripts import batches_of, statements_of
from headrace.syntax.procedural import CreateProcedure
from headrace.types.sqltype import INT, Field, Value, nvarchar

_CONFIGURE_FIELDS = (
    Field("name", nvarchar(35)),
    *(Field(name, INT) for name in ("minimum", "maximum", "config_value", "run_value")),
)
_VERSION_SUFFIX = re.compile(r"_(90|100)\Z")


def system_procedure(name: str) -> CreateProcedure | None:
    """Drivers add a version of SQL Server to the name."""
    return _written_procedures().get(_VERSION_SUFFIX.sub("", name)) if name else None


@cache
def _written_procedures() -> dict[str, CreateProcedure]:
    script = Path(__file__).with_name("system_procedures.sql").read_text(encoding="utf-8")
    parsed = (each for batch in batches_of(script) for each in statements_of(batch))
    return {each.name.base: each for each in parsed if isinstance(each, CreateProcedure)}


def configure(configuration: Configuration, name: Value, value: Value) -> Event:
    settings = configuration.shown() if name is None else [configuration.find(str(name))]
    if name is not None and isinstance(value, int):
        return Message(configuration.change(settings[0], value))
    rows = [(s.name, s.minimum, s.maximum, s.value, s.in_use) for s in settings]
    return ResultSet.of_rows(_CONFIGURE_FIELDS, rows)
