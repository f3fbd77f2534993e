"""A table as it is defined: its columns, indexes and rules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from headrace.binder.messages import refusal
from headrace.plan.tables import Index
from headrace.syntax import tree
from headrace.syntax.statements import DefaultDefinition, ForeignKeyDefinition, Formula, Rule
from headrace.types.collation import equality_key
from headrace.types.sqltype import Field

_R = TypeVar("_R", bound=Rule)


class FullName(NamedTuple):
    database: str
    schema: str
    base: str

    @property
    def key(self) -> FullName:
        return FullName(*map(equality_key, self))

    @property
    def is_temporary(self) -> bool:
        """Whether it is a #temp table or a table variable."""
        return self.base.startswith(("#", "@"))

    @property
    def short(self) -> str:
        return self.base if self.is_temporary else f"{self.schema}.{self.base}"

    def written(self, line: int = 1) -> tree.ObjectName:
        return tree.ObjectName(line, self[2:] if self.is_temporary else tuple(self))

    def __str__(self) -> str:
        return str(self.written())


class Identity(NamedTuple):
    column: str
    seed: int
    step: int


@dataclass(frozen=True, eq=False)
class TableDefinition:
    """The first of `indexes` holds the table itself. Computed columns are stored like others.

    Every rule has a name, and a foreign key has its parent's full name and columns.
    """

    name: FullName
    fields: tuple[Field, ...]
    indexes: tuple[Index, ...]
    rules: tuple[Rule, ...] = ()
    identity: Identity | None = None
    formulas: Mapping[str, Formula] = field(default_factory=dict)

    @cached_property
    def ordinals(self) -> dict[str, int]:
        return {equality_key(each.name): ordinal for ordinal, each in enumerate(self.fields)}

    def ordinal(self, name: str, node: tree.Node, number: int = 1911) -> int:
        if equality_key(name) not in self.ordinals:
            raise refusal(number, node, name)
        return self.ordinals[equality_key(name)]

    def ordinals_of(self, names: Iterable[str]) -> list[int]:
        return [self.ordinals[equality_key(name)] for name in names]

    def used_by(self, node: tree.Node) -> set[int]:
        """The columns that one of its checks or formulas reads."""
        names = (n.parts[-1] for n in tree.descendants(node) if isinstance(n, tree.ColumnName))
        return {self.ordinals[key] for key in map(equality_key, names) if key in self.ordinals}

    def is_identity(self, field: Field) -> bool:
        return self.identity is not None and self.identity.column == field.name

    def rules_of(self, kind: type[_R]) -> list[_R]:
        return [rule for rule in self.rules if isinstance(rule, kind)]

    def default_of(self, field: Field) -> DefaultDefinition | None:
        return next((d for d in self.rules_of(DefaultDefinition) if d.column == field.name), None)

    def index_named(self, name: str) -> Index | None:
        return next((i for i in self.indexes if equality_key(i.name) == equality_key(name)), None)

    def referenced_index(self, key: ForeignKeyDefinition) -> Index | None:
        wanted = set(self.ordinals_of(key.parent_columns))
        unique = (index for index in self.indexes if index.unique)
        return next((i for i in unique if {each.ordinal for each in i.keys} == wanted), None)
