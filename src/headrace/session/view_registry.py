"""The system views. Each is a table that is made for the statement that reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from headrace.binder import FullName
from headrace.session.entries import DBO
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.storage import StoredTable, Table
from headrace.types.sqltype import Field, SqlType, Value, nvarchar

_Rows: TypeAlias = Callable[[Moment], Iterable[Sequence[Value]]]

_VIEWS: dict[str, tuple[tuple[Field, ...], _Rows]] = {}


def system_view(name: str, moment: Moment) -> Table | None:
    """`name` is in lower case, and has its schema and perhaps a database."""
    database, schema, base = ["", *name.split(".")][-3:]
    if f"{schema}.{base}" not in _VIEWS:
        return None
    if database:
        namespace = Namespace(moment.namespace.workspace, FullName(database, DBO, ""))
        moment = replace(moment, namespace=namespace)
    fields, rows = _VIEWS[f"{schema}.{base}"]
    return StoredTable.of_rows(fields, list(rows(moment)))


def view(full_name: str = "", /, **columns: SqlType) -> Callable[[_Rows], _Rows]:
    """Registers a function as a view, by default the one of its own name in sys."""

    def register(rows: _Rows) -> _Rows:
        fields = tuple(Field(*column) for column in columns.items())
        _VIEWS[full_name.lower() or f"sys.{rows.__name__}"] = fields, rows
        return rows

    return register


@view(name=nvarchar(128))
def system_views(moment: Moment) -> Iterable[Sequence[Value]]:
    parts = (name.split(".") for name in _VIEWS)
    return [(base,) for schema, base in parts if schema == "sys"]
