"""What a session keeps from one batch to the next, and the functions that tell of it."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from headrace.binder.new_rows import NEXT_IDENTITY
from headrace.errors import Error
from headrace.functions.families.server import DIALECT_VERSION
from headrace.session.options import Options
from headrace.session.workspace import Workspace
from headrace.types import temporal
from headrace.types.sqltype import (
    BIGINT,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    SMALLINT,
    TINYINT,
    SqlType,
    Value,
    datetime2,
    decimal,
    nvarchar,
)
from headrace.types.values import from_python

if TYPE_CHECKING:
    from headrace.session.reports import QueryFigures
    from headrace.syntax.statements import InsertBulk, Statement

_KEPT_PLANS = 100


@dataclass
class SessionState:
    """`now` and `random_numbers` are those of the running statement, once they are asked for."""

    workspace: Workspace
    clock: datetime | None = None
    last_query: QueryFigures | None = None
    # Of the running script, or the last.
    queries: deque[tuple[Statement, QueryFigures]] = field(
        default_factory=lambda: deque(maxlen=_KEPT_PLANS)
    )
    now: datetime | None = None
    random_numbers: dict[str, float] = field(default_factory=dict)
    row_count: int = 0
    error_number: int = 0
    caught: Error | None = None
    depth: int = 0
    identity: int | None = None
    scope_identity: int | None = None
    next_identity: int | None = None
    announced_load: InsertBulk | None = None

    @property
    def options(self) -> Options:
        return self.workspace.options

    def start_statement(self) -> None:
        self.workspace.forget_snapshot()
        self.now = None
        self.random_numbers.clear()

    def time(self, type: SqlType, *, in_utc: bool = False) -> Value:
        """A pinned clock without a zone stands for both local time and UTC."""
        self.now = self.now or self.clock or datetime.now().astimezone()
        now = self.now.astimezone(UTC) if in_utc and self.now.tzinfo else self.now
        ticks, _ = from_python(now.replace(tzinfo=None))
        assert isinstance(ticks, int)
        return temporal.from_moment(ticks, type)


def system_value(name: str) -> tuple[SqlType, Callable[[SessionState], Value]] | None:
    if name.startswith("RAND()"):
        return FLOAT, lambda state: state.random_numbers.setdefault(name, random.random())
    return _SYSTEM_VALUES.get(name)


def _version(state: SessionState) -> str:
    from importlib.metadata import version

    # Clients find the dialect's version by a pattern that starts with these words.
    return f"Microsoft SQL Server dialect - {DIALECT_VERSION}, in Headrace {version('headrace')}"


def _of_error(attribute: str) -> Callable[[SessionState], Any]:
    return lambda state: state.caught and getattr(state.caught, attribute)


_NAME, _IDENTITY = nvarchar(128), decimal(38, 0)

_SYSTEM_VALUES: dict[str, tuple[SqlType, Callable[[SessionState], Value]]] = {
    "@@ROWCOUNT": (INT, lambda state: min(state.row_count, INT.bounds[1])),
    "ROWCOUNT_BIG()": (BIGINT, lambda state: state.row_count),
    "@@ERROR": (INT, lambda state: state.error_number),
    "@@SPID": (SMALLINT, lambda state: state.workspace.session_id),
    "@@TRANCOUNT": (INT, lambda state: state.workspace.transaction_count),
    "XACT_STATE()": (SMALLINT, lambda state: min(state.workspace.transaction_count, 1)),
    "@@NESTLEVEL": (INT, lambda state: state.depth),
    "@@DATEFIRST": (TINYINT, lambda state: state.options.first_day),
    "@@LOCK_TIMEOUT": (INT, lambda state: state.options.lock_timeout),
    "@@LANGUAGE": (_NAME, lambda state: "us_english"),
    "@@SERVERNAME": (_NAME, lambda state: "headrace"),
    "@@VERSION": (nvarchar(300), _version),
    "@@IDENTITY": (_IDENTITY, lambda state: state.identity),
    "SCOPE_IDENTITY()": (_IDENTITY, lambda state: state.scope_identity),
    NEXT_IDENTITY: (BIGINT, lambda state: state.next_identity),
    "GETDATE()": (DATETIME, lambda state: state.time(DATETIME)),
    "CURRENT_TIMESTAMP()": (DATETIME, lambda state: state.time(DATETIME)),
    "CURRENT_DATE()": (DATE, lambda state: state.time(DATE)),
    "GETUTCDATE()": (DATETIME, lambda state: state.time(DATETIME, in_utc=True)),
    "SYSDATETIME()": (datetime2(), lambda state: state.time(datetime2())),
    "SYSUTCDATETIME()": (datetime2(), lambda state: state.time(datetime2(), in_utc=True)),
    "ERROR_NUMBER()": (INT, _of_error("number")),
    "ERROR_MESSAGE()": (nvarchar(4000), _of_error("message")),
    "ERROR_SEVERITY()": (INT, _of_error("severity")),
    "ERROR_STATE()": (INT, _of_error("state")),
    "ERROR_LINE()": (INT, _of_error("line")),
    "ERROR_PROCEDURE()": (_NAME, _of_error("procedure")),
    **dict.fromkeys(
        ["CURRENT_USER()", "SESSION_USER()", "USER()", "USER_NAME()"], (_NAME, lambda state: "dbo")
    ),
    **dict.fromkeys(
        ["SYSTEM_USER()", "SUSER_NAME()", "SUSER_SNAME()", "ORIGINAL_LOGIN()"],
        (_NAME, lambda state: "sa"),
    ),
}
