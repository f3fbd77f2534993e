"""The statements that define partition functions and schemes, which all databases share."""

from headrace import binder
from headrace.errors import ProgrammingError
from headrace.plan.tables import PartitionFunction
from headrace.session.entries import Entry, partitioning_name
from headrace.session.namespace import cannot_drop, name_in_use
from headrace.session.queries import Runner
from headrace.syntax import statements
from headrace.syntax.statements import ObjectKind
from headrace.syntax.tree import ObjectName
from headrace.types.collation import equality_key

_FUNCTION, _SCHEME = ObjectKind.PARTITION_FUNCTION, ObjectKind.PARTITION_SCHEME


class PartitionStatements:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._namespace = runner.namespace

    def _create(self, kind: ObjectKind, name: str, function: PartitionFunction) -> None:
        if self._namespace.partitioning(kind, name):
            raise name_in_use(name)
        id = next(self._namespace.engine.store.object_ids)
        self._namespace.put(Entry(id, partitioning_name(kind, name), function))

    def create_partition_function(self, statement: statements.CreatePartitionFunction) -> None:
        function = binder.bind_partition_function(statement, self._runner.planner.catalog())
        self._create(_FUNCTION, function.name, function)

    def create_partition_scheme(self, statement: statements.CreatePartitionScheme) -> None:
        function = self._namespace.partitioning(_FUNCTION, statement.function)
        if function is None:
            raise ProgrammingError(f"Invalid object name '{statement.function}'.", 208)
        if not statement.all_to and len(statement.filegroups) < function.count:
            raise ProgrammingError(
                f"The associated partition function '{function.name}' generates more "
                "partitions than there are file groups mentioned in the scheme "
                f"'{statement.name}'.",
                7707,
            )
        self._create(_SCHEME, statement.name, function)

    def drop(self, kind: ObjectKind, name: ObjectName, if_exists: bool) -> None:
        entries = self._namespace.workspace.shared
        entry = entries.get(partitioning_name(kind, name.base).key)
        if entry is None:
            if if_exists:
                return
            raise cannot_drop(kind.value, name, 15151)
        others = (each.content for each in entries.values() if each is not entry)
        if kind is _FUNCTION and entry.content in others:
            message = f"Partition function '{name}' is being used by one or more partition schemes."
            raise ProgrammingError(message, 7706)
        if kind is _SCHEME and equality_key(name.base) in self._used_schemes():
            raise ProgrammingError(
                f'The partition scheme "{name}" is currently being used to partition one or '
                "more tables.",
                7717,
            )
        self._namespace.remove(entry)

    def _used_schemes(self) -> set[str]:
        tables = [entry.definition for entry in self._runner.namespace.entries()]
        indexes = [index for each in tables if each for index in each.indexes]
        return {equality_key(index.partitioning.scheme) for index in indexes if index.partitioning}
