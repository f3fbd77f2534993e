"""sp_configure."""

from __future__ import annotations

from headrace.session.configuration import Configuration
from headrace.session.results import Event, Message, ResultSet
from headrace.types.sqltype import INT, Field, Value, nvarchar

_CONFIGURE_FIELDS = (
    Field("name", nvarchar(35)),
    *(Field(name, INT) for name in ("minimum", "maximum", "config_value", "run_value")),
)


def configure(configuration: Configuration, name: Value, value: Value) -> Event:
    settings = configuration.shown() if name is None else [configuration.find(str(name))]
    if name is not None and isinstance(value, int):
        return Message(configuration.change(settings[0], value))
    rows = [(s.name, s.minimum, s.maximum, s.value, s.in_use) for s in settings]
    return ResultSet.of_rows(_CONFIGURE_FIELDS, rows)
