"""Rewrites an expression into an equal one that is cheaper, or easier to reason about."""

from __future__ import annotations

from collections.abc import Iterable

from headrace.errors import Error
from headrace.functions import can_fail, definition, evaluate
from headrace.plan.expressions import (
    FALSE,
    TRUE,
    And,
    Call,
    Case,
    Coalesce,
    Compare,
    Comparison,
    Constant,
    Expr,
    InList,
    IsNull,
    Not,
    Or,
    conjunction,
    conjuncts,
    rewrite,
)
from headrace.types.sqltype import (
    BOOLEAN,
    MAX_LENGTH,
    TICKS_PER_DAY,
    TIMESTAMP_KINDS,
    Kind,
    SqlType,
)

UNKNOWN = Constant(None, BOOLEAN)

_INEQUALITIES = (Comparison.LT, Comparison.LE, Comparison.GT, Comparison.GE)


def simplify(expr: Expr) -> Expr:
    return rewrite(expr, simplify_root)


def simplify_root(expr: Expr) -> Expr:
    """Simplify an expression whose operands are simple already."""
    match expr:
        case Call():
            return _call(expr)
        case Compare():
            return _compare(expr)
        case InList():
            return _in_list(expr)
        case IsNull():
            return _fold(expr)
        case Not():
            return _negate(expr.operand)
        case And():
            return _all_of(expr.terms)
        case Or():
            return any_of(expr.terms)
        case Case():
            return _case(expr)
        case Coalesce():
            return _coalesce(expr)
    return expr


def _is_null(expr: Expr) -> bool:
    return isinstance(expr, Constant) and expr.value is None


def _fold(expr: Expr) -> Expr:
    """What cannot be evaluated stays, so that it fails only if a row reaches it."""
    if not all(isinstance(operand, Constant) for operand in expr.operands):
        return expr
    try:
        return Constant(evaluate(expr), expr.type)
    except Error:
        return expr


def _call(call: Call) -> Expr:
    if call.function == "collate":
        return call.arguments[0]
    function = definition(call)
    if function.strict and any(map(_is_null, call.arguments)):
        return Constant(None, call.type)
    return call if function.volatile else _fold(call)


def _negate(predicate: Expr) -> Expr:
    match predicate:
        case Constant(value):
            return predicate if value is None else Constant(not value, BOOLEAN)
        case Not(operand):
            return operand
        case Compare(op, left, right) if op is not Comparison.IS:
            return Compare(op.opposite, left, right)
        case And(terms):
            return any_of(map(_negate, terms))
        case Or(terms):
            return _all_of(map(_negate, terms))
    return Not(predicate)


def _all_of(terms: Iterable[Expr]) -> Expr:
    flat = dict.fromkeys(part for term in terms for part in conjuncts(term))
    return FALSE if FALSE in flat else conjunction(flat)


def any_of(terms: Iterable[Expr]) -> Expr:
    """A disjunction, with what all its terms require taken out: (a AND b) OR (a AND c)."""
    flat = dict.fromkeys(
        part for term in terms for part in (term.terms if isinstance(term, Or) else (term,))
    )
    flat.pop(FALSE, None)
    if TRUE in flat:
        return TRUE
    if len(flat) <= 1:
        return next(iter(flat), FALSE)
    branches = [conjuncts(term) for term in flat]
    common = [
        part
        for part in branches[0]
        if all(part in branch for branch in branches[1:]) and not can_fail(part)
    ]
    if not common:
        return Or(tuple(flat))
    rest = any_of(conjunction(p for p in branch if p not in common) for branch in branches)
    return _all_of([*common, rest])


def _retyped(expr: Expr, whole: Expr) -> Expr:
    """`expr` in place of `whole`, unless that would change the type."""
    if isinstance(expr, Constant):
        return Constant(expr.value, whole.type)
    return expr if expr.type == whole.type else Coalesce((expr,), whole.type)


def _case(case: Case) -> Expr:
    arms = []
    default = case.default
    for condition, result in case.arms:
        if not isinstance(condition, Constant):
            arms.append((condition, result))
        elif condition.value:
            default = result
            break
    return Case(tuple(arms), default, case.type) if arms else _retyped(default, case)


def _coalesce(coalesce: Coalesce) -> Expr:
    choices = tuple(choice for choice in coalesce.choices if not _is_null(choice))
    if not choices:
        return Constant(None, coalesce.type)
    if len(choices) == 1 or isinstance(choices[0], Constant):
        return _retyped(choices[0], coalesce)
    return Coalesce(choices, coalesce.type)


def _compare(compare: Compare) -> Expr:
    op, left, right = compare.op, compare.left, compare.right
    if isinstance(left, Constant):
        if isinstance(right, Constant):
            return _fold(compare)
        op, left, right = op.mirrored, right, left
    if _is_null(right):
        return IsNull(left) if op is Comparison.IS else UNKNOWN
    if isinstance(right, Constant) and isinstance(right.value, int):
        aligned = _against_integer(op, left, right.value, right.type)
        if aligned is not None:
            return aligned
    return Compare(op, _without_idle_cast(left), _without_idle_cast(right))


def _uncast(expr: Expr) -> tuple[Expr, int]:
    """What is under conversions that only multiply the raw value, and by how much they do."""
    if isinstance(expr, Call) and expr.function == "cast":
        factor = _exact_factor(expr.arguments[0].type, expr.type)
        if factor is not None:
            operand, inner_factor = _uncast(expr.arguments[0])
            return operand, factor * inner_factor
    return expr, 1


def _exact_factor(source: SqlType, target: SqlType) -> int | None:
    if source.is_exact and target.is_exact and target.scale >= source.scale:
        factor: int = 10 ** (target.scale - source.scale)
        (low, high), (least, most) = source.bounds, target.bounds
        return factor if least <= low * factor and high * factor <= most else None
    if source.kind is Kind.DATE and target.kind in TIMESTAMP_KINDS:
        return TICKS_PER_DAY
    if source.is_text and target.kind is Kind.NVARCHAR:
        fits = target.length == MAX_LENGTH or 0 <= source.length <= target.length
        return 1 if fits else None
    return None


def _without_idle_cast(expr: Expr) -> Expr:
    operand, factor = _uncast(expr)
    return operand if factor == 1 else expr


def _against_integer(op: Comparison, left: Expr, raw: int, raw_type: SqlType) -> Expr | None:
    """Compare in the column's own type, which is how scans and segment bounds can test it."""
    operand, divisor = _uncast(left)
    if left.type.is_exact:
        raw *= 10**left.type.scale
        divisor *= 10**raw_type.scale
    elif not left.type.is_temporal:
        return None
    value, remainder = divmod(raw, divisor)
    if remainder:
        if op not in _INEQUALITIES:
            return None
        op = Comparison.LE if op in (Comparison.LT, Comparison.LE) else Comparison.GT
    low, high = operand.type.bounds
    return Compare(op, operand, Constant(value, operand.type)) if low <= value <= high else None


def _in_list(test: InList) -> Expr:
    operand, factor = _uncast(test.operand)
    if operand is test.operand:
        return _fold(test)
    if operand.type.is_text:
        return InList(operand, test.values)
    low, high = operand.type.bounds
    values = tuple(
        value // factor
        for value in test.values
        if isinstance(value, int) and value % factor == 0 and low <= value // factor <= high
    )
    return InList(operand, values) if values else test
