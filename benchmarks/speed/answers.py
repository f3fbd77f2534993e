"""Checks Headrace's rows against DuckDB's, allowing only for what T-SQL defines differently.

DuckDB divides and averages decimals as floats, where T-SQL keeps a fixed scale. T-SQL sorts
without regard to case. Neither orders ties, so any of the rows that tie at a TOP's cut will do.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from benchmarks.speed.queries import Query

if TYPE_CHECKING:
    import duckdb

Row = tuple[Any, ...]

_MOST_TIES = 20_000  # Beyond a TOP's cut.
_MOST_ROWS = 200_000  # A larger result must be in a total order, and is compared as columns.
_QUOTIENT_DIGITS = 5  # T-SQL keeps at least six, and adding a few quotients spoils the last.


class WrongAnswer(Exception):
    pass


def _oracle_text(query: Query, names: Sequence[str]) -> tuple[str, list[int], int | None]:
    """The query in T-SQL's order, with rows past its TOP, and each sort key as a column."""
    tree, keys = query.tree.copy(), []
    top = int(tree.args["limit"].expression.unnest().name) if tree.args.get("limit") else None
    columns = len(names)
    for ordered in tree.args["order"].expressions if tree.args.get("order") else []:
        key = ordered.this
        selected = [each.unalias() for each in tree.selects]
        if key.is_int:
            keys.append(int(key.name) - 1)
        elif key.sql().lower() in names:
            keys.append(names.index(key.sql().lower()))
        elif key in selected and len(selected) == len(names):
            keys.append(selected.index(key))
        else:
            keys.append(columns)
            columns += 1
            tree.select(key.copy(), copy=False)
    return (tree if top is None else tree.limit(top + _MOST_TIES)).sql("duckdb"), keys, top


class Answer:
    def __init__(self, query: Query, oracle: duckdb.DuckDBPyConnection) -> None:
        self._name = query.name
        described = oracle.execute(f"DESCRIBE {query.duckdb_text}").fetchall()
        self._width = len(described)
        self._exact = [at for at, column in enumerate(described) if column[1] != "DOUBLE"]
        text, self._keys, self._top = _oracle_text(query, [each[0].lower() for each in described])
        oracle.execute("SET default_collation = 'nocase'")
        self._table = oracle.sql(text).to_arrow_table()
        oracle.execute("RESET default_collation")

    def check(self, result: Sequence[Row] | pa.Table) -> None:
        """Raise WrongAnswer unless this is a right result of the query."""
        count = len(self._table[: self._top])
        if len(result) != count:
            raise WrongAnswer(f"{self._name} gave {len(result)} rows, not {count}")
        if not isinstance(result, pa.Table):
            self._check_rows(result)
        elif count <= _MOST_ROWS:
            self._check_rows(_rows_of(result))
        elif not result.cast(self._table.schema).equals(self._table):
            raise WrongAnswer(f"{self._name} gave other rows, or another order")

    def _check_rows(self, rows: Sequence[Row]) -> None:
        expected, unused = _rows_of(self._table), defaultdict(list)
        for row in expected:
            unused[self._exact_part(row)].append(row)
        for number, (row, wanted) in enumerate(zip(rows, expected, strict=False), 1):
            candidates = unused[self._exact_part(row)]
            for other in candidates:
                if self._agrees(row, other) and all(_tie(other[k], wanted[k]) for k in self._keys):
                    candidates.remove(other)
                    break
            else:
                raise WrongAnswer(f"{self._name} gave {row} as row {number}, not {wanted}")

    def _exact_part(self, row: Row) -> Row:
        return tuple(row[position] for position in self._exact)

    def _agrees(self, row: Row, expected: Row) -> bool:
        return len(row) == self._width and all(map(_values_agree, row, expected))


def _rows_of(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _tie(first: object, second: object) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) <= 10**-_QUOTIENT_DIGITS
    if isinstance(first, str) and isinstance(second, str):
        return first.lower() == second.lower()
    return first == second


def _values_agree(value: object, expected: object) -> bool:
    if isinstance(value, Decimal) and isinstance(expected, float):
        digits = min(-int(value.as_tuple().exponent), _QUOTIENT_DIGITS)
        return math.isclose(value, expected, rel_tol=1e-12, abs_tol=10**-digits)
    if isinstance(value, float) and isinstance(expected, float):
        return math.isclose(value, expected, rel_tol=1e-9)
    return value == expected
