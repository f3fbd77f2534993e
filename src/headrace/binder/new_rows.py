"""The rows that a statement stores: with defaults, identities and computed columns, checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from headrace import functions
from headrace.binder.messages import refusal
from headrace.binder.query_binder import QueryBinder
from headrace.binder.schema import TableDefinition
from headrace.binder.scope import Clause, Scope, Table, repeated_name
from headrace.errors import IntegrityError
from headrace.plan.common import RankFunction, SortKey
from headrace.plan.expressions import TRUE, And, Case, Column, Constant, Expr, Not
from headrace.plan.logical import Rank, Relation
from headrace.syntax import tree
from headrace.syntax.statements import Action, CheckDefinition, DefaultDefinition
from headrace.types.sqltype import BIGINT, Field

NEXT_IDENTITY = "NEXT_IDENTITY()"
"""The variable that holds the first identity that a statement gives out."""


class Arm(NamedTuple):
    """What is done to the rows that pass `test`. `values` are by ordinal, and None is DEFAULT."""

    action: Action
    values: Mapping[int, Expr | None]
    test: Expr = TRUE


def listed_ordinals(
    table: TableDefinition, names: Sequence[str], count: int, node: tree.Node, errors: Sequence[int]
) -> list[int]:
    """The column that each value of an INSERT is for. `errors` are for too few and too many."""
    if not names:
        skipped = {*table.formulas, table.identity and table.identity.column}
        ordinals = [n for n, field in enumerate(table.fields) if field.name not in skipped]
        if table.identity and count == len(ordinals) + 1:
            raise refusal(8101, node, table.name.base)
        if count not in (0, len(ordinals)):
            raise refusal(213, node)
        return ordinals[:count]
    if repeated := repeated_name(names):
        raise refusal(264, node, repeated)
    if len(names) != count:
        raise refusal(errors[count > len(names)], node)
    return [table.ordinal(name, node, 207) for name in names]


def chosen(choices: Sequence[tuple[Expr, Expr]]) -> Expr:
    """The value of the first whose test is true. The last needs none."""
    *arms, (_, last) = choices
    return Case(tuple(arms), last, last.type) if any(v != last for _, v in arms) else last


class NewRows:
    def __init__(
        self, binder: QueryBinder, table: TableDefinition, node: tree.Node, verb: str
    ) -> None:
        self._binder, self._table, self._node, self._verb = binder, table, node, verb

    def default(self, ordinal: int) -> Expr:
        field = self._table.fields[ordinal]
        if self._table.is_identity(field):
            raise refusal(339, self._node)
        for rule in self._table.rules_of(DefaultDefinition):
            if rule.column == field.name:
                return self._own(rule.value, ())
        return functions.NULL

    def stored(self, value: Expr, field: Field) -> Expr:
        may_be_null = self._binder.factory.is_nullable(value)
        verb = "INSERT" if self._verb == "INSERT" else "UPDATE"
        return functions.stored(value, field, str(self._table.name), may_be_null, verb)

    def changed(self, arms: Sequence[Arm]) -> set[int]:
        """The columns that an update can give other values."""
        table = self._table
        assigned = {n for arm in arms if arm.action is Action.UPDATE for n in arm.values}
        computed = [name for name, f in table.formulas.items() if table.used_by(f) & assigned]
        return assigned.union(table.ordinals_of(computed))

    def added_to(
        self,
        relation: Relation,
        arms: Sequence[Arm],
        old: Sequence[Column] = (),
        kinds: tuple[Column, ...] = (),
        order: tuple[SortKey, ...] = (),
    ) -> tuple[Relation, list[Column]]:
        """A column for each field. Identities are given in `order`, to each of `kinds` of row."""
        table, factory = self._table, self._binder.factory
        inserts = [arm for arm in arms if arm.action is Action.INSERT]
        for arm in arms:
            self._check_assigned(arm)
        identity: Expr = functions.NULL
        if table.identity and inserts and not self._binder.catalog.inserts_identity(table.name):
            number = factory.new(BIGINT, nullable=False)
            relation = Rank(relation, kinds, order, RankFunction.ROW_NUMBER, number)
            before = functions.operator("-", number, Constant(1, BIGINT))
            distance = functions.operator("*", before, Constant(table.identity.step, BIGINT))
            identity = functions.operator("+", self._binder.session_value(NEXT_IDENTITY), distance)

        def value(arm: Arm, ordinal: int, field: Field) -> Expr:
            if field.name in table.formulas:
                return Constant(None, field.type)
            if ordinal not in arm.values and arm.action is not Action.INSERT:
                return old[ordinal]
            if ordinal not in arm.values and table.is_identity(field):
                return functions.convert(identity, field.type)
            return self.stored(arm.values.get(ordinal) or self.default(ordinal), field)

        values = [
            chosen([(arm.test, value(arm, ordinal, field)) for arm in arms])
            for ordinal, field in enumerate(table.fields)
        ]
        relation, columns = factory.compute(relation, values)
        if table.formulas:
            values = [
                self.stored(self._own(table.formulas[field.name].value, columns), field)
                if field.name in table.formulas
                else column
                for field, column in zip(table.fields, columns, strict=True)
            ]
            relation, columns = factory.compute(relation, values)
        # The checks are part of a value, so that they are made of just the rows that are stored.
        if failures := self._failures(arms, columns):
            first = Case(tuple(failures), columns[0], columns[0].type)
            relation, columns = factory.compute(relation, [first, *columns[1:]])
        return relation, columns

    def _check_assigned(self, arm: Arm) -> None:
        table, node = self._table, self._node
        for ordinal in arm.values:
            if table.fields[ordinal].name in table.formulas:
                raise refusal(271, node, table.fields[ordinal].name)
        if table.identity is None:
            return
        is_given = table.ordinal(table.identity.column, node) in arm.values
        if arm.action is Action.UPDATE and is_given:
            raise refusal(8102, node, table.identity.column)
        if arm.action is Action.INSERT and is_given != self._binder.catalog.inserts_identity(
            table.name
        ):
            raise refusal(544 if is_given else 545, node, table.name.base)

    def _failures(self, arms: Sequence[Arm], columns: Sequence[Column]) -> list[tuple[Expr, Expr]]:
        failures = []
        for check in self._table.rules_of(CheckDefinition):
            used = self._table.used_by(check) if check.is_enabled else None
            for arm in arms if used is not None else ():
                if arm.action is Action.INSERT or self.changed([arm]).intersection(used or ()):
                    message = conflict(self._verb, "CHECK", check.name, self._table, used or ())
                    fails: Expr = Not(self._own(check.condition, columns))
                    fails = fails if arm.test == TRUE else And((arm.test, fails))
                    error = functions.refusal(columns[0].type, 547, message, IntegrityError)
                    failures.append((fails, error))
        return failures

    def _own(self, node: tree.Expression | tree.Condition, columns: Sequence[Column]) -> Expr:
        pairs = list(zip(self._table.fields, columns, strict=False))
        collated = [replace(column, collation=field.collation) for field, column in pairs]
        row = Table(self._table.name.base, [field.name for field, _ in pairs], collated, False)
        with self._binder.within(self._table.name.written(), {}):
            return self._binder.bind(node, Scope((row,), Clause.WHERE, None))


def conflict(
    verb: str, kind: str, name: str | None, table: TableDefinition, ordinals: Collection[int]
) -> str:
    """The text of error 547."""
    column = f", column '{table.fields[min(ordinals)].name}'" if len(ordinals) == 1 else ""
    return (
        f'The {verb} statement conflicted with the {kind} constraint "{name}". The conflict '
        f'occurred in database "{table.name.database}", table "{table.name.short}"{column}.'
    )
