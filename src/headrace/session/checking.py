"""DBCC CHECKDB and CHECKTABLE: reads every stored byte, and tests it against its checksum."""

from collections.abc import Iterator

from headrace.errors import OperationalError
from headrace.functions.families.metadata import name_parts
from headrace.session.objects import ObjectStatements
from headrace.session.queries import Runner
from headrace.session.results import Event, Message
from headrace.session.tables import TableStatements
from headrace.storage import Segment, TailedTable
from headrace.storage.filed import FiledColumn
from headrace.syntax.statements import CheckDatabase
from headrace.syntax.tree import ObjectName

_MOST_LISTED = 200


def check_database(runner: Runner, statement: CheckDatabase) -> Iterator[Event]:
    namespace = runner.namespace
    namespace.engine.store.check()
    if statement.table:
        written = ObjectName(statement.line, tuple(name_parts(statement.table)))
        name = TableStatements(runner).definition(written, 2501).name
        entries, command, subject = [namespace.stored(name)[0]], "CHECKTABLE", f"table '{name}'"
    else:
        database = ObjectStatements(runner).database(statement.database or namespace.database)
        entries = namespace.entries(database.name.database)
        command, subject = "CHECKDB", f"database '{database.name.database}'"
    faults = []
    for entry in entries:
        if isinstance(table := entry.content, TailedTable):
            for rowset in (table.base, *table.base.copies):
                for segment in rowset.segments:
                    runner.cancellation.check()
                    faults += _faults(segment)
            if not statement.is_quiet:
                rows = table.base.row_count + len(table.rows)
                yield Message(f'There are {rows} rows for object "{entry.name.short}".')
    summary = (
        f"{command} found 0 allocation errors and {len(faults)} consistency errors in {subject}."
    )
    if faults:
        raise OperationalError("\n".join([*faults[:_MOST_LISTED], summary]), 8989)
    if not statement.is_quiet:
        yield Message(summary)


def _faults(segment: Segment) -> list[str]:
    try:
        for column in segment.columns:
            if isinstance(column, FiledColumn):
                column.file.stored_bytes(column.entry.chunk)
                column.file.stored_bytes(column.entry.sketch)
    except OperationalError as error:
        return [error.message]
    return []
