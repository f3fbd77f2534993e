"""What a statement would return and what it takes, without running it."""

from collections.abc import Iterator

from headrace import binder
from headrace.nesting import deep_recursion
from headrace.session.namespace import Namespace
from headrace.session.queries import Runner
from headrace.session.results import ResultSet, TableDescription
from headrace.session.scripts import parameters_of, statements_of
from headrace.syntax import Batch, tree
from headrace.syntax.lexer import VARIABLE, tokenize
from headrace.syntax.procedural import Declaration
from headrace.syntax.statements import Change, Insert, Select, ValueRows
from headrace.types.collation import equality_key
from headrace.types.sqltype import SqlType, nvarchar

_ANY_VALUE = nvarchar(4000)  # Text converts to whatever it meets.


def description_of(runner: Runner, statement: Select) -> ResultSet:
    with deep_recursion:
        fields = binder.bind_query(statement, runner.planner.catalog()).fields
    body = statement.query.body
    sources = body.sources if isinstance(body, tree.SelectBlock) else ()
    if len(sources) == 1 and isinstance(sources[0], tree.NamedTable):
        entry = runner.namespace.entry(sources[0].name)
        if entry and (table := entry.definition):
            identity = table.identity.column if table.identity else None
            return TableDescription(fields, iter(()), identity, table.formulas)
    return ResultSet(fields, iter(()))


def undeclared_parameters(names: Namespace, text: str, declared: str) -> dict[str, SqlType]:
    """A variable that is stored in a column has that column's type, and any other is text."""
    nodes = [node for each in statements_of(Batch(text, 1)) for node in tree.descendants(each)]
    known = {
        equality_key(each.name)
        for each in (*parameters_of(declared), *nodes)
        if isinstance(each, Declaration)
    }
    stored = dict(pair for node in nodes for pair in _stored_values(names, node))
    # In the order of the text, as drivers go by a parameter's number.
    used = {node.name for node in nodes if isinstance(node, tree.Variable)}
    written = [each.text for each in tokenize(text) if each.kind == VARIABLE and each.text in used]
    return {
        name: stored.get(name, _ANY_VALUE)
        for name in written
        if not name.startswith("@@") and equality_key(name) not in known
    }


def _stored_values(names: Namespace, node: tree.Node) -> Iterator[tuple[str, SqlType]]:
    if not isinstance(node, Insert | Change):
        return
    entry = names.entry(node.table if isinstance(node, Insert) else node.target.name)
    if not (entry and (table := entry.definition)):
        return
    if isinstance(node, Change):
        rows = [(clause.columns, clause.values) for clause in node.clauses]
    elif isinstance(node.source, ValueRows):
        rows = [(node.columns, values) for values in node.source.rows]
    else:
        return
    writable = [
        f.name for f in table.fields if not (table.is_identity(f) or f.name in table.formulas)
    ]
    for columns, values in rows:
        for column, value in zip(columns or writable, values, strict=False):
            if isinstance(value, tree.Variable):
                yield value.name, table.fields[table.ordinal(column, node, 207)].type
