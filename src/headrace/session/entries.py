"""What a catalog holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from headrace.binder import FullName, TableDefinition
from headrace.plan.tables import PartitionFunction
from headrace.storage import Table, TailedTable
from headrace.syntax.procedural import CreateFunction, CreateProcedure, CreateTableFunction
from headrace.syntax.statements import CreateView, Module, ObjectKind

_MODULE_KINDS: dict[object, tuple[ObjectKind, str]] = {
    CreateView: (ObjectKind.VIEW, "V"),
    CreateProcedure: (ObjectKind.PROCEDURE, "P"),
    CreateFunction: (ObjectKind.FUNCTION, "FN"),
    CreateTableFunction: (ObjectKind.FUNCTION, "IF"),
}


@dataclass
class Counter:
    """The last identity that a table gave out. As in SQL Server, no rollback takes it back."""

    last: int | None = None


@dataclass(frozen=True)
class Entry:
    """A database or a schema has no `content`, and no name of its own below that level.

    A stored table has a `definition`, and a data frame has none.
    """

    id: int
    name: FullName
    content: TailedTable | Table | Module | PartitionFunction | None = None
    definition: TableDefinition | None = None
    counter: Counter = field(default_factory=Counter)

    @property
    def kind(self) -> ObjectKind:
        if self.content is None:
            return ObjectKind.SCHEMA if self.name.schema else ObjectKind.DATABASE
        is_module = isinstance(self.content, Module)
        return _MODULE_KINDS[type(self.content)][0] if is_module else ObjectKind.TABLE

    @property
    def type(self) -> str:
        """As in sys.objects."""
        if self.content is None:
            return self.kind.name
        return _MODULE_KINDS[type(self.content)][1] if isinstance(self.content, Module) else "U"


Entries: TypeAlias = dict[FullName, Entry]
"""By the `key` of their names."""

MASTER, TEMPDB, DBO = "master", "tempdb", "dbo"
_DBO_ID = 1


def partitioning_name(kind: ObjectKind, name: str) -> FullName:
    """Partition functions and schemes belong to no one database."""
    return FullName("", kind.value, name)


def new_database(id: int, name: str) -> Entries:
    entries = Entry(id, FullName(name, "", "")), Entry(_DBO_ID, FullName(name, DBO, ""))
    return {entry.name.key: entry for entry in entries}
