"""UNION, INTERSECT and EXCEPT, over operands that are already bound."""

from collections.abc import Sequence

from headrace import functions
from headrace.binder.columns import ColumnFactory
from headrace.binder.messages import at_line_of, refusal
from headrace.binder.scope import BoundQuery
from headrace.plan.expressions import Column, Comparison, Expr, conjunction
from headrace.plan.logical import Join, JoinKind, Relation, UnionAll
from headrace.syntax.tree import SetOperation, SetOperator


def combine(
    node: SetOperation, operands: Sequence[BoundQuery], factory: ColumnFactory
) -> BoundQuery:
    rows = _converted(node, operands)
    branches = [
        factory.compute(operand.relation, row, operands[0].names)
        for operand, row in zip(operands, rows, strict=True)
    ]
    if node.operator in (SetOperator.UNION, SetOperator.UNION_ALL):
        columns = [
            factory.new(
                cells[0].type, name, "", any(map(factory.is_nullable_before_cast, cells)), cells
            )
            for name, *cells in zip(operands[0].names, *rows, strict=True)
        ]
        relation: Relation = UnionAll(
            tuple(columns),
            tuple(branch for branch, _ in branches),
            tuple(tuple(sources) for _, sources in branches),
        )
    else:
        kind = JoinKind.SEMI if node.operator is SetOperator.INTERSECT else JoinKind.ANTI
        relation, columns = branches[0]
        for branch, its_columns in branches[1:]:
            relation = Join(kind, relation, branch, _all_same(columns, its_columns))
    if node.operator is not SetOperator.UNION_ALL:
        relation, columns = factory.grouped(relation, columns)
    return BoundQuery(relation, columns, columns, operands[0].select_list)


def _converted(node: SetOperation, operands: Sequence[BoundQuery]) -> list[tuple[Expr, ...]]:
    """Each operand's values, in the types that all share."""
    for written, operand in zip(node.operands, operands, strict=True):
        if len(operand.columns) != len(operands[0].columns):
            raise refusal(205, written)
    by_column = zip(*(operand.values for operand in operands), strict=True)
    with at_line_of(node):
        return list(zip(*(functions.unify(cells)[0] for cells in by_column), strict=True))


def _all_same(left: Sequence[Column], right: Sequence[Column]) -> Expr:
    return conjunction(
        functions.compare(Comparison.IS, *pair) for pair in zip(left, right, strict=True)
    )
