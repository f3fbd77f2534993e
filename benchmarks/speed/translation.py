"""T-SQL into DuckDB's dialect, with T-SQL's meaning where sqlglot would lose it."""

import sqlglot
from sqlglot import exp

# Whether these are of integers is known only to DuckDB.
SETUP = """
    SET enable_progress_bar = false;
    SET integer_division = true;
    CREATE TEMP MACRO tsql_avg(x) AS
        IF(typeof(any_value(x)) IN ('INTEGER', 'BIGINT'), trunc(avg(x)), avg(x));
"""


def _is_text(node: exp.Expression) -> bool:
    if isinstance(node, exp.Add | exp.DPipe | exp.Coalesce):
        return any(map(_is_text, node.iter_expressions()))
    return node.is_string


def _corrected(node: exp.Expression) -> exp.Expression:
    if isinstance(node, exp.Add) and _is_text(node):
        return exp.DPipe(this=node.this, expression=node.expression)
    if isinstance(node, exp.Avg) and not isinstance(node.parent, exp.Window):
        return exp.Anonymous(this="tsql_avg", expressions=[node.this])
    if isinstance(node, exp.DateAdd):
        return exp.cast(node, "date")
    if isinstance(node, exp.Div):
        node.set("typed", False)
    return node


def parse(text: str) -> exp.Query:
    tree = sqlglot.parse_one(text, "tsql")
    assert isinstance(tree, exp.Query)
    for node in reversed(list(tree.dfs())):
        node.replace(_corrected(node))
    return tree
