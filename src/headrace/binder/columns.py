"""Makes the columns of a statement, and knows which of them are never NULL."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from headrace.functions.collations import collation_of, comparable
from headrace.plan.common import AggregateFunction, Aggregation
from headrace.plan.expressions import Call, Case, Coalesce, Column, Constant, Expr
from headrace.plan.logical import Aggregate, Compute, Relation, Values
from headrace.types.sqltype import Field, SqlType

NO_SOURCE = Values((), ((),))
"""What a SELECT without FROM reads."""


class ColumnFactory:
    """A column is defined once and only flows upwards, so one set of them serves a whole plan."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1001)
        self._never_null: set[Column] = set()

    def new(
        self,
        type: SqlType,
        name: str = "",
        table: str = "",
        nullable: bool = True,
        like: Sequence[Expr] = (),
    ) -> Column:
        """It has the collation of the values that it is `like`."""
        collation = collation_of(*like) if type.is_text else ""
        column = Column(name or f"Expr{next(self._numbers)}", type, table, collation=collation)
        if not nullable:
            self._never_null.add(column)
        return column

    def compute(
        self, relation: Relation, exprs: Sequence[Expr], names: Sequence[str] = ()
    ) -> tuple[Relation, list[Column]]:
        """A different column of `relation` for each of `exprs`, adding those that it lacks."""
        unused = set(relation.columns)
        columns, definitions = [], []
        for expr, name in itertools.zip_longest(exprs, names):
            if isinstance(expr, Column) and expr in unused:
                unused.remove(expr)
                columns.append(expr)
            else:
                columns.append(self.new(expr.type, name or "", "", self.is_nullable(expr), [expr]))
                definitions.append((columns[-1], expr))
        return Compute(relation, tuple(definitions)) if definitions else relation, columns

    def of_field(self, field: Field, table: str = "") -> Column:
        column = self.new(field.type, field.name, table, field.nullable)
        return replace(column, collation=field.collation) if field.collation else column

    def comparable(
        self, relation: Relation, columns: Sequence[Column]
    ) -> tuple[Relation, list[Column]]:
        """For each column, one that groups and sorts as it does under its collation."""
        if not any(column.collation for column in columns):
            return relation, list(columns)
        return self.compute(relation, list(map(comparable, columns)))

    def grouped(
        self, relation: Relation, keys: Sequence[Column], aggregations: tuple[Aggregation, ...] = ()
    ) -> tuple[Aggregate, list[Column]]:
        """The groups of `keys` under their collations, and what became of each key."""
        relation, compared = self.comparable(relation, keys)
        shown = [
            self.new(key.type, key.name, "", self.is_nullable(key), [key]) if key.collation else key
            for key in keys
        ]
        spellings = [
            Aggregation(column, AggregateFunction.MIN, key)
            for column, key in zip(shown, keys, strict=True)
            if key.collation
        ]
        return Aggregate(relation, tuple(compared), (*aggregations, *spellings)), shown

    def pad(self, columns: Iterable[Column]) -> None:
        """Note that an outer join gives these columns NULL in rows without a match."""
        self._never_null.difference_update(columns)

    def is_nullable(self, expr: Expr) -> bool:
        """As in SQL Server, the result of any arithmetic, function or cast counts as nullable."""
        match expr:
            case Column():
                return expr not in self._never_null
            case Constant():
                return expr.value is None
            case Coalesce():
                return all(map(self.is_nullable_before_cast, expr.choices))
            case Case():
                results = (expr.default, *(result for _, result in expr.arms))
                return any(map(self.is_nullable_before_cast, results))
        return True

    def is_nullable_before_cast(self, expr: Expr) -> bool:
        """For a value that may have been converted to the type that it shares with others."""
        is_cast = isinstance(expr, Call) and expr.function == "cast"
        return self.is_nullable(expr.operands[0] if is_cast else expr)
