"""The statements that define, change and read data. `procedural` has the rest."""

from __future__ import annotations

import re
from enum import Enum
from typing import TypeAlias

from headrace.plan.common import Hints
from headrace.syntax.tree import (
    CommonTable,
    Condition,
    Expression,
    NamedTable,
    Node,
    ObjectName,
    OpenRowset,
    Query,
    SelectBlock,
    SelectItem,
    Source,
    Star,
    Top,
    TypeName,
    node,
)


@node
class Statement(Node):
    """`text` is the statement's own source, without its semicolon.

    The `?` markers of a batch are the variables @P1, @P2 and so on, in the tree and in `text`,
    so equal texts mean the same. `markers` counts those of this statement.
    """

    text: str
    markers: int

    @property
    def command(self) -> str:
        """Its kind, as plans and system views name it: CREATE INDEX for a `CreateIndex`."""
        return re.sub("(?<=.)(?=[A-Z])", " ", type(self).__name__).upper()


@node
class Select(Statement):
    query: Query
    into: ObjectName | OpenRowset | None
    hints: Hints

    @property
    def assignments(self) -> list[SelectItem]:
        """Its items of the form `@v = value`."""
        items = self.query.body.items if isinstance(self.query.body, SelectBlock) else ()
        return [item for item in items if isinstance(item, SelectItem) and item.variable]

    @property
    def command(self) -> str:
        return "SELECT INTO" if self.into else "SELECT"


@node
class Module(Statement):
    """Kept as written. CREATE `may_create`, ALTER `may_replace`, and CREATE OR ALTER does both."""

    name: ObjectName
    may_create: bool
    may_replace: bool


@node
class CreateView(Module):
    columns: tuple[str, ...]
    query: Query


class ObjectKind(Enum):
    TABLE = "table"
    VIEW = "view"
    PROCEDURE = "procedure"
    FUNCTION = "function"
    SCHEMA = "schema"
    DATABASE = "database"
    PARTITION_FUNCTION = "partition function"
    PARTITION_SCHEME = "partition scheme"


@node
class CreateDatabase(Statement):
    name: str


@node
class CreateSchema(Statement):
    name: str


@node
class Use(Statement):
    database: str


@node
class Upkeep(Statement):
    """One that has nothing to do here, such as UPDATE STATISTICS. Its object must exist."""

    table: ObjectName | None = None
    database: str | None = None


@node
class Drop(Statement):
    kind: ObjectKind
    names: tuple[ObjectName, ...]
    if_exists: bool


@node
class Placement(Node):
    """`ON scheme (column)`, or without a column `ON filegroup`."""

    name: str
    column: str | None


@node
class KeyColumn(Node):
    name: str
    descending: bool


class ConstraintKind(Enum):
    PRIMARY_KEY = "PRIMARY KEY"
    UNIQUE = "UNIQUE KEY"


@node
class IndexDefinition(Node):
    """An index, or the constraint that one enforces. Only a constraint may have no `name`.

    `clustered` is None if it was not written. A primary key then is, unless another index is.
    """

    name: str | None
    keys: tuple[KeyColumn, ...]
    unique: bool
    clustered: bool | None
    constraint: ConstraintKind | None = None
    included: tuple[str, ...] = ()
    placement: Placement | None = None
    maxdop: int | None = None
    drop_existing: bool = False


@node
class DefaultDefinition(Node):
    """`text` is the source of `value`. With `fills`, it also serves the rows that exist."""

    name: str | None
    column: str
    value: Expression
    text: str
    fills: bool = False


@node
class CheckDefinition(Node):
    name: str | None
    condition: Condition
    text: str
    is_enabled: bool = True


class Referential(Enum):
    NO_ACTION = "NO ACTION"
    CASCADE = "CASCADE"
    SET_NULL = "SET NULL"
    SET_DEFAULT = "SET DEFAULT"


@node
class ForeignKeyDefinition(Node):
    """Without `parent_columns`, it refers to the parent's primary key."""

    name: str | None
    columns: tuple[str, ...]
    parent: ObjectName
    parent_columns: tuple[str, ...]
    on_delete: Referential = Referential.NO_ACTION
    on_update: Referential = Referential.NO_ACTION
    is_enabled: bool = True


Rule: TypeAlias = DefaultDefinition | CheckDefinition | ForeignKeyDefinition


@node
class Formula(Node):
    """Of a computed column. `text` is the source of `value`."""

    value: Expression
    text: str


@node
class ColumnDefinition(Node):
    """A computed column has a `formula` for a `type`. `identity` is a seed and a step.

    `nullable` is None if neither NULL nor NOT NULL was written.
    """

    name: str
    type: TypeName | None
    nullable: bool | None
    identity: tuple[int, int] | None = None
    formula: Formula | None = None
    collation: str = ""


@node
class TableElements(Node):
    """`indexes` and `rules` are those of the columns and of the table, in the order written."""

    columns: tuple[ColumnDefinition, ...]
    indexes: tuple[IndexDefinition, ...]
    rules: tuple[Rule, ...]


@node
class CreateTable(Statement):
    """Also DECLARE @name TABLE."""

    name: ObjectName
    elements: TableElements
    placement: Placement | None


@node
class AlterTable(Statement):
    table: ObjectName

    @property
    def command(self) -> str:
        return "ALTER TABLE"


@node
class AddToTable(AlterTable):
    elements: TableElements
    checks_rows: bool


@node
class AlterColumn(AlterTable):
    column: ColumnDefinition


@node
class DropFromTable(AlterTable):
    names: tuple[str, ...]
    are_columns: bool
    if_exists: bool


@node
class SwitchConstraints(AlterTable):
    """CHECK or NOCHECK CONSTRAINT. No `names` is ALL."""

    names: tuple[str, ...]
    enables: bool
    checks_rows: bool


@node
class SetIdentityInsert(Statement):
    table: ObjectName
    is_on: bool


@node
class TruncateTable(Statement):
    name: ObjectName


@node
class ValueRows(Node):
    """The VALUES of an INSERT. None is DEFAULT, and DEFAULT VALUES is one empty row."""

    rows: tuple[tuple[Expression | None, ...], ...]
    common_tables: tuple[CommonTable, ...] = ()


@node
class Output(Node):
    items: tuple[SelectItem | Star, ...]
    into: ObjectName | None
    columns: tuple[str, ...]


@node
class Insert(Statement):
    table: ObjectName
    columns: tuple[str, ...]
    source: Query | ValueRows | Execute
    hints: Hints
    outputs: tuple[Output, ...] = ()


class Action(Enum):
    INSERT = "INSERT"
    UPDATE = "UPDATE"
    DELETE = "DELETE"


class Match(Enum):
    BOTH = "WHEN MATCHED"
    ONLY_SOURCE = "WHEN NOT MATCHED"
    ONLY_TARGET = "WHEN NOT MATCHED BY SOURCE"


@node
class When(Node):
    """What to do with some rows. A value of None is DEFAULT. An INSERT may list no columns."""

    action: Action
    columns: tuple[str, ...] = ()
    values: tuple[Expression | None, ...] = ()
    match: Match = Match.BOTH
    condition: Condition | None = None


@node
class Change(Statement):
    """UPDATE or DELETE, which have one clause, or MERGE. `target` is one of `sources`.

    A MERGE has two sources, and `condition` is its ON.
    """

    verb: str
    common_tables: tuple[CommonTable, ...]
    top: Top | None
    target: NamedTable
    sources: tuple[Source, ...]
    condition: Condition | None
    clauses: tuple[When, ...]
    outputs: tuple[Output, ...]
    hints: Hints

    @property
    def command(self) -> str:
        return self.verb


@node
class BulkInsert(Statement):
    table: ObjectName
    path: str
    options: tuple[tuple[str, str | int | bool], ...]


@node
class CreateIndex(Statement):
    table: ObjectName
    index: IndexDefinition


@node
class IndexName(Node):
    table: ObjectName
    name: str


@node
class DropIndex(Statement):
    indexes: tuple[IndexName, ...]
    if_exists: bool


@node
class CreatePartitionFunction(Statement):
    name: str
    type: TypeName
    range_right: bool
    boundaries: tuple[Expression, ...]


@node
class CreatePartitionScheme(Statement):
    """With `all_to`, the one filegroup holds every partition."""

    name: str
    function: str
    filegroups: tuple[str, ...]
    all_to: bool


@node
class Argument(Node):
    """`name` includes its `@`. `value` is a literal, a negated one or a variable; None is DEFAULT.

    A bare word is a string literal.
    """

    name: str | None
    value: Expression | None
    is_output: bool = False


@node
class Execute(Statement):
    """`procedure` is a name, or a variable that holds one. None is EXEC (text), of one argument."""

    procedure: ObjectName | Expression | None
    arguments: tuple[Argument, ...]
    status: str | None = None  # The variable that takes what the procedure returns.


@node
class InsertBulk(Statement):
    """Announces the rows that a client of the server sends next."""

    table: ObjectName
    columns: tuple[str, ...]
    keeps_nulls: bool


@node
class Kill(Statement):
    session_id: int


@node
class Reconfigure(Statement):
    pass


@node
class AlterScopedConfiguration(Statement):
    """ALTER DATABASE SCOPED CONFIGURATION SET MAXDOP."""

    maxdop: int


@node
class ClearWaits(Statement):
    """DBCC SQLPERF ('sys.dm_os_wait_stats', CLEAR)."""


@node
class CheckDatabase(Statement):
    """DBCC CHECKDB, or with a `table` CHECKTABLE. `is_quiet` is WITH NO_INFOMSGS."""

    database: str | None
    table: str | None
    is_quiet: bool

    @property
    def command(self) -> str:
        return "DBCC"


@node
class SetOption(Statement):
    """Gives one value to some options, which the parser does not judge. All is in upper case.

    | Statement                                | options                         | value       |
    |------------------------------------------|---------------------------------|-------------|
    | SET NOCOUNT, ANSI_NULLS ON               | NOCOUNT; ANSI_NULLS             | ON          |
    | SET STATISTICS IO, TIME OFF              | STATISTICS IO; STATISTICS TIME  | OFF         |
    | SET DATEFIRST 1                          | DATEFIRST                       | 1           |
    | SET TRANSACTION ISOLATION LEVEL SNAPSHOT | TRANSACTION ISOLATION LEVEL     | SNAPSHOT    |
    """

    options: tuple[str, ...]
    value: str
