"""What a name means in one batch or procedure."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from headrace.binder import FullName, TableDefinition
from headrace.errors import ProgrammingError, not_supported
from headrace.plan.tables import PartitionFunction
from headrace.session.entries import DBO, TEMPDB, Entries, Entry, partitioning_name
from headrace.session.workspace import Workspace
from headrace.storage import StoredTable, Table, TailedTable
from headrace.syntax.statements import Module, ObjectKind
from headrace.syntax.tree import ObjectName
from headrace.types.collation import equality_key


class Namespace:
    """`home` is the procedure that is running, if any, and `depth` how many calls deep it is.

    A #temp table has the depth at which it was made for its schema, and a frame has no qualifier.
    """

    def __init__(self, workspace: Workspace, home: FullName | None = None, depth: int = 0) -> None:
        self.workspace = workspace
        self.engine = workspace.engine
        self.home = home
        self.depth = depth
        self.table_variables: Entries = {}

    @property
    def database(self) -> str:
        return self.home.database if self.home else self.workspace.database

    def entry(self, name: ObjectName, home: ObjectName | None = None) -> Entry | None:
        for candidate in self._candidates(name, FullName(*home.parts) if home else self.home):
            if found := self._holder(candidate).get(candidate.key):
                return found
        return None

    def _candidates(self, name: ObjectName, home: FullName | None) -> Iterator[FullName]:
        server, database, schema, base = ("", "", "", *name.parts)[-4:]
        if server:
            raise not_supported(f"The linked server {server}")
        if base.startswith("#"):
            yield from (FullName(TEMPDB, str(depth), base) for depth in range(self.depth, -1, -1))
            return
        if not database and schema.lower() in ("", DBO):
            yield FullName("", "", base)
        database = database or (home.database if home else self.workspace.database)
        if home and not schema:
            yield FullName(database, home.schema, base)
        yield FullName(database, schema or DBO, base)

    def _holder(self, name: FullName) -> Entries:
        if name.base.startswith("@") and not name.database:
            return self.table_variables
        is_own = name.base.startswith("#") or not (name.database or name.schema)
        return self.workspace.own if is_own else self.workspace.shared

    def find(self, name: ObjectName, home: ObjectName | None = None) -> Table | Module | None:
        entry = self.entry(name, home)
        content = entry.content if entry else None
        assert not isinstance(content, PartitionFunction)
        return content.table if isinstance(content, TailedTable) else content

    def stored(self, name: FullName) -> tuple[Entry, TailedTable]:
        entry = self._holder(name)[name.key]
        assert isinstance(entry.content, TailedTable)
        return entry, entry.content

    def container(self, database: str, schema: str = "") -> Entry | None:
        return self.workspace.shared.get(FullName(database, schema, "").key)

    def entries(self, database: str | None = None) -> list[Entry]:
        """Those of one database, or of all. The session's own are listed under dbo."""
        own = [
            replace(
                entry, name=FullName(entry.name.database or self.database, DBO, entry.name.base)
            )
            for entry in self.workspace.own.values()
        ]
        found = [entry for entry in (*self.workspace.shared.values(), *own) if entry.name.database]
        key = database and equality_key(database)
        return [entry for entry in found if not key or equality_key(entry.name.database) == key]

    def new_name(self, name: ObjectName) -> FullName:
        """The full name that an object would have, if it were made now."""
        if name.base.startswith("##"):
            raise not_supported("A global temporary table")
        if name.base.startswith("@") and len(name.parts) == 1:
            return FullName("", "", name.base)
        if name.base.startswith("#"):
            return FullName(TEMPDB, str(self.depth), name.base)
        *_, (database, schema, base) = self._candidates(name, self.home)
        if self.container(database) is None:
            raise ProgrammingError(f"Database '{database}' does not exist.", 2702)
        holder = self.container(database, schema)
        if holder is None:
            raise ProgrammingError(
                f'The specified schema name "{schema}" either does not exist or you do not have '
                "permission to use it.",
                2760,
            )
        return holder.name._replace(base=base)

    def unused_name(self, name: ObjectName) -> FullName:
        full = self.new_name(name)
        is_frame = full.schema == DBO and FullName("", "", full.base).key in self.workspace.own
        if is_frame or full.key in self._holder(full):
            raise name_in_use(name.base)
        return full

    def put(self, entry: Entry) -> None:
        self._holder(entry.name)[entry.name.key] = entry

    def remove(self, entry: Entry) -> None:
        del self._holder(entry.name)[entry.name.key]

    def put_table(self, table: TableDefinition, rows: StoredTable | TailedTable) -> None:
        """Add a table, or change one, which keeps its id."""
        content = rows if isinstance(rows, TailedTable) else TailedTable(rows)
        entry, store = self._holder(table.name).get(table.name.key), self.engine.store
        if not (
            entry and isinstance(entry.content, TailedTable) and entry.content.base is content.base
        ):
            keep = store.keeper(table.name.short, is_temporary=True)
            content = replace(content, base=content.base.kept_by(keep), finders={}, keep=keep)
        if entry:
            self.put(replace(entry, content=content, definition=table))
        else:
            self.put(Entry(next(store.object_ids), table.name, content, table))

    def partitioning(self, kind: ObjectKind, name: str) -> PartitionFunction | None:
        """A partition function, or that of a partition scheme."""
        entry = self.workspace.shared.get(partitioning_name(kind, name).key)
        return entry.content if entry and isinstance(entry.content, PartitionFunction) else None

    def drop_temporary_tables(self) -> None:
        """Those that were made at this depth."""
        level = (TEMPDB, str(self.depth))
        own = self.workspace.own
        self.workspace.own = {key: entry for key, entry in own.items() if key[:2] != level}


def cannot_drop(kind: str, name: object, number: int = 3701) -> ProgrammingError:
    return ProgrammingError(
        f"Cannot drop the {kind} '{name}', "
        "because it does not exist or you do not have permission.",
        number,
    )


def name_in_use(name: str) -> ProgrammingError:
    return ProgrammingError(f"There is already an object named '{name}' in the database.", 2714)
