"""Recursive common table expressions."""

from collections.abc import Sequence
from dataclasses import replace

from headrace.binder.aggregates import AGGREGATES
from headrace.binder.columns import ColumnFactory
from headrace.binder.messages import refusal
from headrace.binder.scope import BoundQuery
from headrace.plan.logical import Recursion, Relation, UnionAll
from headrace.syntax import tree
from headrace.types.collation import equality_key

_OUTER_JOINS = (tree.JoinKind.LEFT, tree.JoinKind.RIGHT, tree.JoinKind.FULL)


def _references(root: object, name: str) -> int:
    named = (each.name for each in tree.descendants(root) if isinstance(each, tree.NamedTable))
    return sum(
        len(each.parts) == 1 and equality_key(each.base) == equality_key(name) for each in named
    )


def split(definition: tree.CommonTable) -> tuple[tree.Query, list[tree.Query]] | None:
    """The anchor and the recursive members, if there are any."""
    body, name = definition.query.body, definition.name
    if not (isinstance(body, tree.SetOperation) and body.operator is tree.SetOperator.UNION_ALL):
        return None
    steps = [operand for operand in body.operands if _references(operand, name)]
    anchors = tuple(operand for operand in body.operands if operand not in steps)
    if not steps:
        return None
    if not anchors:
        raise refusal(246, definition, name)
    for step in steps:
        _check_member(step, name)
    anchor = tree.Query(body.line, replace(body, operands=anchors))
    return anchors[0] if len(anchors) == 1 else anchor, steps


def _check_member(member: tree.Query, name: str) -> None:
    if _references(member, name) > 1:
        raise refusal(253, member, name)
    for node in tree.descendants(member):
        match node:
            case tree.SelectBlock() if _references(node, name):
                if not _references(node.sources, name):
                    raise refusal(465, node)
                items = [
                    item.expression for item in node.items if isinstance(item, tree.SelectItem)
                ]
                if node.group_by or node.having or any(map(_has_aggregate, items)):
                    raise refusal(467, node, name)
                if node.distinct or node.top:
                    raise refusal(460 if node.distinct else 461, node, name)
            case tree.Join() if node.kind in _OUTER_JOINS and _references(node, name):
                raise refusal(462, node, name)


def _has_aggregate(expression: tree.Expression) -> bool:
    calls = (each for each in tree.descendants(expression) if isinstance(each, tree.FunctionCall))
    return any(call.name.upper() in AGGREGATES and not call.over for call in calls)


def combine(
    definition: tree.CommonTable,
    anchor: BoundQuery,
    steps: Sequence[BoundQuery],
    factory: ColumnFactory,
) -> BoundQuery:
    names = definition.columns or anchor.names
    for step in steps:
        if len(step.columns) != len(anchor.columns):
            raise refusal(205, definition)
        for name, first, later in zip(names, anchor.columns, step.columns, strict=False):
            if first.type != later.type:
                raise refusal(240, definition, name, definition.name)
    repeated: Relation = steps[0].relation
    made = tuple(steps[0].columns)
    if len(steps) > 1:
        made = tuple(column.fresh() for column in made)
        sources = tuple(tuple(step.columns) for step in steps)
        repeated = UnionAll(made, tuple(step.relation for step in steps), sources)
    outputs = tuple(
        factory.new(column.type, column.name, like=[column]) for column in anchor.columns
    )
    relation = Recursion(outputs, anchor.relation, repeated, (tuple(anchor.columns), made))
    return BoundQuery(relation, outputs, outputs, anchor.select_list)
