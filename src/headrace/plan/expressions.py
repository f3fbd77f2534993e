"""Typed scalar expressions. Every implicit conversion is already an explicit call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TYPE_CHECKING

from headrace.types.sqltype import BOOLEAN, SqlType, Value

if TYPE_CHECKING:
    from headrace.plan.logical import Relation


class Expr:
    """An expression. Two are equal if they have the same structure."""

    type: SqlType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return self


class Predicate(Expr):
    """An expression that is true, false or unknown."""

    type = BOOLEAN


_column_ids = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Column(Expr):
    """A value that exactly one operator of a plan defines. Its name is only for display."""

    name: str
    type: SqlType
    table: str = ""
    id: int = field(default_factory=_column_ids.__next__)
    collation: str = ""  # For the binder, which writes any but the default out as calls.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and other.id == self.id

    def __hash__(self) -> int:
        return self.id

    def fresh(self) -> Column:
        """Another column that looks like this one."""
        return Column(self.name, self.type, self.table, collation=self.collation)


@dataclass(frozen=True)
class Constant(Expr):
    value: Value
    type: SqlType


@dataclass(frozen=True)
class Parameter(Expr):
    """A parameter or variable: fixed during one execution, unknown to the cached plan."""

    name: str
    type: SqlType


@dataclass(frozen=True)
class Call(Expr):
    """A function, operator or conversion, by its name in `headrace.functions`.

    `options` are what is not a value, such as a date part or a CONVERT style.
    """

    function: str
    arguments: tuple[Expr, ...]
    type: SqlType
    options: tuple[Value, ...] = ()

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return replace(self, arguments=operands)


class Comparison(Enum):
    EQ = "="
    NE = "<>"
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    IS = "IS"  # Equality under which NULL equals NULL; never unknown.

    @property
    def mirrored(self) -> Comparison:
        """The same test with its sides swapped."""
        return Comparison(self.value.translate(_SWAPPED)) if self is not Comparison.NE else self

    @property
    def opposite(self) -> Comparison:
        """True where this is false. IS has none."""
        return Comparison(_OPPOSITES[self.value])


_SWAPPED = str.maketrans("<>", "><")
_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@dataclass(frozen=True)
class Compare(Predicate):
    """Both sides have the same raw form, except that exact numbers may differ in scale."""

    op: Comparison
    left: Expr
    right: Expr

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.left, self.right)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Compare(self.op, *operands)


@dataclass(frozen=True)
class InList(Predicate):
    """`operand` equals one of `values`, which are not NULL and have the operand's raw form."""

    operand: Expr
    values: tuple[Value, ...]

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return InList(operands[0], self.values)


@dataclass(frozen=True)
class _Unary(Predicate):
    operand: Expr

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return replace(self, operand=operands[0])


class Not(_Unary):
    pass


class IsNull(_Unary):
    pass


@dataclass(frozen=True)
class _Connective(Predicate):
    terms: tuple[Expr, ...]

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.terms

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return replace(self, terms=operands)


class And(_Connective):
    """A term is evaluated only if none before it is false."""


class Or(_Connective):
    """A term is evaluated only if none before it is true."""


@dataclass(frozen=True)
class Case(Expr):
    """Only the arm that is taken is evaluated. Every result has the raw form of `type`."""

    arms: tuple[tuple[Expr, Expr], ...]
    default: Expr
    type: SqlType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (*itertools.chain.from_iterable(self.arms), self.default)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        arms = tuple(zip(operands[:-1:2], operands[1::2], strict=True))
        return Case(arms, operands[-1], self.type)


@dataclass(frozen=True)
class Coalesce(Expr):
    """The first choice that is not NULL; later ones are not evaluated."""

    choices: tuple[Expr, ...]
    type: SqlType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.choices

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Coalesce(operands, self.type)


@dataclass(frozen=True)
class ScalarSubquery(Expr):
    """`column` of the one row of `relation`, which may use columns of the queries around it."""

    relation: Relation
    column: Column
    type: SqlType


@dataclass(frozen=True)
class Exists(Predicate):
    relation: Relation


@dataclass(frozen=True)
class AnySubquery(Predicate):
    """`operand op ANY (column of relation)`. IN is `= ANY`; ALL is the negation of an ANY."""

    op: Comparison
    operand: Expr
    relation: Relation
    column: Column

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return replace(self, operand=operands[0])


TRUE = Constant(True, BOOLEAN)
FALSE = Constant(False, BOOLEAN)


def walk(expr: Expr) -> Iterator[Expr]:
    """Every part of an expression, parents first, without entering subqueries."""
    pending = [expr]
    while pending:
        part = pending.pop()
        yield part
        pending.extend(reversed(part.operands))


def columns_of(*exprs: Expr) -> frozenset[Column]:
    return frozenset(part for expr in exprs for part in walk(expr) if isinstance(part, Column))


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every part, from the leaves up, without entering subqueries."""
    operands = expr.operands
    rewritten = tuple([rewrite(operand, rule) for operand in operands])
    if any(new is not old for new, old in zip(rewritten, operands, strict=True)):
        expr = expr.with_operands(rewritten)
    return rule(expr)


def substitute(expr: Expr, replacements: Mapping[Column, Expr]) -> Expr:
    return rewrite(
        expr, lambda part: replacements.get(part, part) if isinstance(part, Column) else part
    )


def conjuncts(predicate: Expr) -> tuple[Expr, ...]:
    """The terms that must all be true, in the order written."""
    if isinstance(predicate, And):
        return tuple([part for term in predicate.terms for part in conjuncts(term)])
    return () if predicate == TRUE else (predicate,)


def conjunction(terms: Iterable[Expr]) -> Expr:
    flat = tuple(part for term in terms for part in conjuncts(term))
    if not flat:
        return TRUE
    return flat[0] if len(flat) == 1 else And(flat)
