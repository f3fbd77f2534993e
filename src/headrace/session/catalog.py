"""Answers the binder's questions and records the answers, which are all that a plan depends on.

To reuse a plan, ask the same questions again: that checks it, and finds today's tables.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from headrace.binder import FullName, TableDefinition
from headrace.files import FileColumn, open_files, open_series
from headrace.functions.families.metadata import CatalogObject
from headrace.plan.common import TableRef
from headrace.plan.expressions import Expr, Parameter
from headrace.plan.tables import PartitionFunction
from headrace.session import catalog_views as catalog_views  # Importing views registers them.
from headrace.session import odbc_types as odbc_types
from headrace.session import rule_views as rule_views
from headrace.session import system_views as system_views
from headrace.session.inventory import catalog_objects
from headrace.session.moment import Moment
from headrace.session.namespace import Namespace
from headrace.session.view_registry import system_view
from headrace.storage import LocatedTable, StoredTable, Table
from headrace.syntax.statements import Module, ObjectKind
from headrace.syntax.tree import ObjectName
from headrace.types.collation import equality_key
from headrace.types.sqltype import SqlType, Value

_T = TypeVar("_T")

Tables: TypeAlias = dict[TableRef, Table]


@dataclass(frozen=True)
class _Named:
    parts: tuple[str, ...]
    home: ObjectName | None
    is_located: bool = False

    def find(self, moment: Moment) -> Table | Module | None:
        found = moment.namespace.find(ObjectName(0, self.parts), self.home)
        return LocatedTable(found) if self.is_located and isinstance(found, StoredTable) else found


@dataclass(frozen=True)
class _SystemView:
    key: str

    def find(self, moment: Moment) -> Table | None:
        return system_view(self.key, moment)


@dataclass(frozen=True)
class _Given:
    def find(self, moment: Moment) -> Table | None:
        return moment.given


@dataclass(frozen=True)
class _Files:
    paths: tuple[str, ...]
    format: str | None
    options: tuple[tuple[str, str | int | bool], ...]
    columns: tuple[FileColumn, ...] | None

    def find(self, moment: Moment) -> Table:
        path_map = moment.namespace.workspace.paths
        paths = list(map(path_map.local, self.paths))
        source = open_files(paths, self.format, dict(self.options), self.columns, path_map.allows)
        return moment.namespace.engine.external_table(source, lambda: source)


@dataclass(frozen=True)
class _Series:
    start: int
    stop: int
    step: int
    type: SqlType

    def find(self, moment: Moment) -> Table:
        return moment.namespace.engine.external_table(
            self, lambda: open_series(self.start, self.stop, self.step, self.type)
        )


_Question: TypeAlias = _Named | _SystemView | _Given | _Files | _Series
_Fact: TypeAlias = Callable[[Namespace], object]


@dataclass
class Dependencies:
    """What binding was told. It describes tables, and holds none."""

    answers: dict[_Question, TableRef | Module | None] = field(default_factory=dict)
    facts: list[tuple[_Fact, object]] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.answers or self.facts or self.values)

    def resolve(self, moment: Moment) -> Tables | None:
        """The tables to run on, or None if binding would now be told something else."""
        if any(moment.variables.values[name] != value for name, value in self.values.items()):
            return None
        if any(ask(moment.namespace) != told for ask, told in self.facts):
            return None
        tables: Tables = {}
        for question, answer in self.answers.items():
            found = question.find(moment)
            if found is None or isinstance(found, Module):
                if found is not answer:
                    return None
            elif isinstance(answer, TableRef) and is_described(found, answer):
                tables[answer] = found
            else:
                return None
        return tables


def is_described(table: Table, reference: TableRef) -> bool:
    return table.fields == reference.fields and table.indexes == reference.indexes


class RecordingCatalog:
    """The binder's `Catalog` for one statement. A name means one table throughout it."""

    def __init__(self, moment: Moment) -> None:
        self.dependencies = Dependencies()
        self.tables: Tables = {}
        self._moment = moment
        self._variables = moment.variables

    def lookup(self, name: ObjectName, home: ObjectName | None) -> TableRef | Module | None:
        return self._answer(_Named(tuple(map(equality_key, name.parts)), home), name.base)

    def located(self, name: ObjectName, home: ObjectName | None) -> TableRef:
        return self._table(_Named(tuple(map(equality_key, name.parts)), home, True), name.base)

    def definition(
        self, name: ObjectName, home: ObjectName | None = None
    ) -> TableDefinition | None:
        def ask(names: Namespace) -> TableDefinition | None:
            entry = names.entry(name, home)
            return entry.definition if entry else None

        return self._fact(ask)

    def inserts_identity(self, table: FullName) -> bool:
        return self._fact(
            lambda names: names.workspace.identity_insert == names.stored(table)[0].id
        )

    def system_view(self, name: str) -> TableRef | None:
        answer = self._answer(_SystemView(name.lower()), name.split(".")[-1])
        return answer if isinstance(answer, TableRef) else None

    def given(self, name: str) -> TableRef:
        """The rows that the engine has handed to a query of its own."""
        return self._table(_Given(), name)

    def partition_function(self, name: str) -> PartitionFunction | None:
        return self._fact(lambda names: names.partitioning(ObjectKind.PARTITION_FUNCTION, name))

    def partition_scheme(self, name: str) -> PartitionFunction | None:
        return self._fact(lambda names: names.partitioning(ObjectKind.PARTITION_SCHEME, name))

    def objects(self) -> Sequence[CatalogObject]:
        return self._fact(catalog_objects)

    def _fact(self, ask: Callable[[Namespace], _T]) -> _T:
        told = ask(self._moment.namespace)
        self.dependencies.facts.append((ask, told))
        return told

    def files(
        self,
        paths: Sequence[str],
        format: str | None,
        options: Mapping[str, str | int | bool],
        columns: Sequence[FileColumn] | None,
    ) -> TableRef:
        with_clause = None if columns is None else tuple(columns)
        question = _Files(tuple(paths), format, tuple(options.items()), with_clause)
        return self._table(question, ", ".join(paths))

    def series(self, start: int, stop: int, step: int, type: SqlType) -> TableRef:
        return self._table(_Series(start, stop, step, type), "GENERATE_SERIES")

    def variable(self, name: str) -> Expr | None:
        return self._variables.expression(name)

    def value(self, parameter: Parameter) -> Value:
        value = self.dependencies.values[parameter.name] = self._variables.values[parameter.name]
        return value

    def _table(self, question: _Question, name: str) -> TableRef:
        answer = self._answer(question, name)
        assert isinstance(answer, TableRef)
        return answer

    def _answer(self, question: _Question, name: str) -> TableRef | Module | None:
        answers = self.dependencies.answers
        if question not in answers:
            found = question.find(self._moment)
            if found is None or isinstance(found, Module):
                answers[question] = found
            else:
                key = (str(len(answers)),)
                is_file = isinstance(question, _Files)
                table = TableRef(key, name, found.fields, is_file, found.indexes)
                self.tables[table] = found
                answers[question] = table
        return answers[question]
