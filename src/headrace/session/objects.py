"""The statements that make and drop databases, schemas, views and routines."""

from dataclasses import replace

from headrace import binder
from headrace.binder import FullName
from headrace.errors import ProgrammingError, not_supported
from headrace.nesting import deep_recursion
from headrace.session.entries import DBO, MASTER, TEMPDB, Entry, new_database
from headrace.session.foreign_keys import references_to
from headrace.session.namespace import cannot_drop, name_in_use
from headrace.session.queries import Runner
from headrace.syntax import procedural
from headrace.syntax.statements import CreateView, Module, ObjectKind
from headrace.syntax.tree import ObjectName


class ObjectStatements:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._namespace = runner.namespace
        self._ids = runner.namespace.engine.store.object_ids

    def database(self, name: str) -> Entry:
        entry = self._namespace.container(name)
        if entry is None:
            message = f"Database '{name}' does not exist."
            raise ProgrammingError(f"{message} Make sure that the name is entered correctly.", 911)
        return entry

    def create_database(self, name: str) -> None:
        if self._namespace.container(name):
            message = f"Database '{name}' already exists. Choose a different database name."
            raise ProgrammingError(message, 1801)
        self._namespace.workspace.shared.update(new_database(next(self._ids), name))

    def create_schema(self, name: str) -> None:
        database = self.database(self._namespace.database).name.database
        if self._namespace.container(database, name) or name.lower() in (
            "sys",
            "information_schema",
        ):
            raise name_in_use(name)
        self._namespace.put(Entry(next(self._ids), FullName(database, name, "")))

    def create_module(self, module: Module) -> None:
        if module.name.base.startswith("#") and not isinstance(module, CreateView):
            raise not_supported("A temporary procedure or function")
        name = self._namespace.new_name(module.name)
        kept = replace(module, name=name.written(module.name.line))
        with deep_recursion:
            if isinstance(kept, CreateView | procedural.CreateTableFunction):
                binder.bind_view(kept, self._runner.planner.catalog())
            elif isinstance(kept, procedural.CreateFunction):
                binder.check_function(kept)
        existing = self._namespace.entry(module.name)
        if existing is None and not module.may_create:
            raise ProgrammingError(f"Invalid object name '{module.name}'.", 208)
        if existing and not module.may_replace:
            raise name_in_use(name.base)
        if existing and type(existing.content) is not type(module):
            message = f"Cannot perform alter on '{module.name}'"
            raise ProgrammingError(f"{message} because it is an incompatible object type.", 2010)
        self._namespace.put(Entry(existing.id if existing else next(self._ids), name, kept))

    def drop(self, kind: ObjectKind, name: ObjectName, if_exists: bool) -> None:
        """DROP TABLE also unregisters a frame."""
        namespace = self._namespace
        if kind is ObjectKind.DATABASE:
            entry = namespace.container(name.base)
        elif kind is ObjectKind.SCHEMA:
            entry = namespace.container(namespace.database, name.base)
        else:
            entry = namespace.entry(name)
        if entry is None:
            if if_exists:
                return
            raise cannot_drop(kind.value, name, 15151 if kind is ObjectKind.SCHEMA else 3701)
        if entry.kind is not kind:
            raise ProgrammingError(
                f"Cannot use DROP {kind.name} with '{name}' because '{name}' is a "
                f"{entry.kind.value}. Use DROP {entry.kind.name}.",
                3705,
            )
        if any(child.name != entry.name for child, _ in references_to(namespace, entry.name)):
            message = f"Could not drop object '{name}'"
            raise ProgrammingError(
                f"{message} because it is referenced by a FOREIGN KEY constraint.", 3726
            )
        for each in self._with_contents(entry):
            namespace.remove(each)

    def _with_contents(self, entry: Entry) -> list[Entry]:
        if entry.name.base:
            return [entry]
        database, schema, _ = entry.name
        shared = self._namespace.workspace.shared.values()
        within = [each for each in shared if each.name.database == database]
        if schema:
            for each in within:
                if each.name.schema == schema and (each.name.base or schema == DBO):
                    message = f"Cannot drop schema '{schema}' because it is being referenced"
                    raise ProgrammingError(f"{message} by object '{each.name.base}'.", 3729)
            return [entry]
        if database in (MASTER, TEMPDB):
            message = f"Cannot drop the database '{database}' because it is a system database."
            raise ProgrammingError(message, 3708)
        if any(
            each.database == database for each in list(self._namespace.engine.workspaces.values())
        ):
            message = f'Cannot drop database "{database}" because it is currently in use.'
            raise ProgrammingError(message, 3702)
        return within
