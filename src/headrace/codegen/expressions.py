"""Expressions into generated code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from headrace.codegen.builder import BranchBuilder, Memory, ProgramBuilder, TaskFunction
from headrace.codegen.forms import FORMS, CallSite
from headrace.codegen.rows import Layout, Row, Shapes
from headrace.codegen.values import comparing
from headrace.codegen.values.value import (
    Shape,
    SqlValue,
    ValueVariable,
    constant,
    null_of,
    truth,
)
from headrace.functions import definition
from headrace.plan.expressions import (
    And,
    Call,
    Case,
    Coalesce,
    Column,
    Compare,
    Constant,
    Expr,
    InList,
    IsNull,
    Not,
    Or,
    Parameter,
    columns_of,
    conjuncts,
    walk,
)
from headrace.runtime.program import Context


def evaluate(fn: TaskFunction, expr: Expr, row: Row) -> SqlValue:
    match expr:
        case Column():
            return row[expr]
        case Constant():
            return constant(fn, expr.value, expr.type)
        case Parameter():
            layout, memory = fn.program.once(expr, lambda: _declare(fn.program, expr))
            return fn.once(expr, lambda: layout.load(memory.at(fn), 0))
        case Call():
            site = CallSite(fn, expr, [evaluate(fn, each, row) for each in expr.arguments])
            form = FORMS.get(expr.function)
            return (form and form(site)) or site.by_definition()
        case Compare():
            left, right = evaluate(fn, expr.left, row), evaluate(fn, expr.right, row)
            return comparing.compare(expr.op, left, right)
        case InList():
            value = evaluate(fn, expr.operand, row)
            return truth(comparing.is_among(value, expr.values), value.null)
        case Not():
            value = evaluate(fn, expr.operand, row)
            return truth(~value.number, value.null)
        case IsNull():
            return truth(evaluate(fn, expr.operand, row).is_null())
        case And() | Or():
            return _connective(fn, expr.terms, row, is_or=isinstance(expr, Or))
        case Case():
            return _case(fn, expr, row)
        case Coalesce():
            return _coalesce(fn, expr, row)
    raise AssertionError(f"the optimizer left a {type(expr).__name__} in the plan")


@contextmanager
def where(fn: TaskFunction, predicate: Expr, row: Row) -> Iterator[None]:
    """The body runs if `predicate` is true. Each term guards those after it."""
    with fn.block() as block:
        for term in conjuncts(predicate):
            block.leave_if(~evaluate(fn, term, row).is_true())
        yield


def shapes_of(exprs: Sequence[Expr], inputs: Shapes) -> list[Shape]:
    """Found by generating the code into a program that is thrown away, so they cannot differ."""
    fn = TaskFunction(BranchBuilder(ProgramBuilder(checked=False), is_parallel=False))
    used = columns_of(*exprs) & inputs.keys()
    row = {column: null_of(fn, inputs[column]).shaped(inputs[column]) for column in used}
    return [evaluate(fn, expr, row).shape for expr in exprs]


def is_cheap(expr: Expr) -> bool:
    """Whether evaluating it needlessly is harmless, and costs less than a mispredicted branch."""
    return not any(
        part.type.is_string
        or (isinstance(part, Call) and (part.function not in FORMS or definition(part).can_fail))
        for part in walk(expr)
    )


def _declare(program: ProgramBuilder, parameter: Parameter) -> tuple[Layout, Memory]:
    layout = Layout([Shape.of(parameter.type, nullable=True)])
    memory = program.memory(layout.size)

    def set_up(context: Context) -> None:
        pins: list[bytes] = []
        layout.write(context.address + memory.offset, [context.parameters[parameter.name]], pins)
        context.pinned[layout] = pins

    program.setups.append(set_up)
    return layout, memory


def _connective(fn: TaskFunction, terms: Sequence[Expr], row: Row, is_or: bool) -> SqlValue:
    decided, unknown = fn.variable(fn.bool(False)), fn.variable(fn.bool(False))
    is_nullable = False
    with fn.block() as block:
        for index, term in enumerate(terms):
            if index and not is_cheap(term):
                block.leave_if(decided.value)
            value = evaluate(fn, term, row)
            decided.value |= value.is_true() if is_or else value.is_false()
            if value.null is not None:
                unknown.value |= value.null
                is_nullable = True
    null = unknown.value & ~decided.value if is_nullable else None
    return truth(decided.value if is_or else ~decided.value, null)


class _Choice:
    """The result of one of several branches. Its shape is known only once all are generated."""

    def __init__(self, fn: TaskFunction, expr: Expr) -> None:
        self._type = expr.type
        self._variable = ValueVariable(fn, Shape.of(expr.type, nullable=True))
        self._shapes: list[Shape] = []

    def set(self, value: SqlValue) -> None:
        self._variable.set(value)
        self._shapes.append(value.shape)

    def get(self) -> SqlValue:
        return self._variable.get().shaped(Shape.union(self._type, self._shapes))


def _case(fn: TaskFunction, case: Case, row: Row) -> SqlValue:
    choice = _Choice(fn, case)
    with fn.block() as block:
        for condition, result in case.arms:
            with where(fn, condition, row):
                choice.set(evaluate(fn, result, row))
                block.leave()
        choice.set(evaluate(fn, case.default, row))
    return choice.get()


def _coalesce(fn: TaskFunction, coalesce: Coalesce, row: Row) -> SqlValue:
    choice = _Choice(fn, coalesce)
    with fn.block() as block:
        for number, expr in enumerate(coalesce.choices, start=1):
            value = evaluate(fn, expr, row)
            if value.null is None or number == len(coalesce.choices):
                choice.set(value)
                break
            with fn.when(~value.null):
                choice.set(value.shaped(replace(value.shape, nullable=False)))
                block.leave()
    return choice.get()
