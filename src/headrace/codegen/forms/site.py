"""One call of a scalar function in generated code, and its way back to Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from headrace.codegen.builder import TaskFunction
from headrace.codegen.rows import Layout
from headrace.codegen.values.exact import Exact
from headrace.codegen.values.value import (
    Data,
    Shape,
    SqlValue,
    ValueVariable,
    any_null,
    unless_null,
)
from headrace.errors import INTERNAL, InternalError
from headrace.functions import definition
from headrace.jit import Bool
from headrace.plan.expressions import Call, Constant
from headrace.runtime.callbacks import call_python
from headrace.runtime.memo import Memo, call_remembering
from headrace.runtime.program import Context
from headrace.runtime.spill import RowFormat
from headrace.types.sqltype import Value

_REMEMBERED_CALLS = 4096


class CallSite:
    """Forms work on the arguments' data alone: `null` says whether the result is NULL anyway."""

    def __init__(self, fn: TaskFunction, call: Call, arguments: Sequence[SqlValue]) -> None:
        self.fn = fn
        self.call = call
        self.type = call.type
        self.arguments = arguments
        self._definition = definition(call)
        self.null = (
            any_null(*(each.null for each in arguments)) if self._definition.strict else None
        )

    def constant(self, position: int) -> Value:
        """An argument's value, or None unless that is known while compiling."""
        argument = self.call.arguments[position]
        return argument.value if isinstance(argument, Constant) else None

    def result(self, data: Data, transient: bool = False) -> SqlValue:
        return SqlValue(Shape.of(self.type, self.null is not None, transient), data, self.null)

    def exact_result(self, exact: Exact) -> SqlValue:
        """Fails if the number does not fit the call's type."""
        self.fail_if(exact.is_outside(*self.type.bounds))
        number, low, high = exact.within(*self.type.bounds)
        return SqlValue(Shape(self.type, self.null is not None, low, high), number, self.null)

    def fail_if(self, condition: Bool | None) -> None:
        """The definition then raises the error, in its own words; under TRY_CAST, it is NULL."""
        if condition is None:
            return
        if self.call.function == "try_cast":
            self.null = any_null(self.null, condition)
            return
        with self.fn.when(unless_null(condition, self.null), unlikely=True):
            self._call_definition(must_fail=True)
            self.fn.ret()

    def unless(self, is_hard: Bool, easy: SqlValue) -> SqlValue:
        """`easy`, except where `is_hard`, for which the definition is called."""
        merged = ValueVariable(self.fn, self._general_shape())
        merged.set(easy)
        with self.fn.when(unless_null(is_hard, self.null), unlikely=True):
            merged.set(self._call_definition())
        return merged.get()

    def by_definition(self) -> SqlValue:
        if self.null is None:
            return self._call_definition()
        merged = ValueVariable(self.fn, self._general_shape())
        with self.fn.when(~self.null):
            merged.set(self._call_definition())
        return merged.get()

    def _general_shape(self) -> Shape:
        nullable = self._definition.makes_null or not self._definition.strict
        return Shape.of(self.type, nullable or self.null is not None, transient=True)

    def _call_definition(self, must_fail: bool = False) -> SqlValue:
        fn, name, meaning = self.fn, self.call.function, self._definition
        shapes = [argument.shape for argument in self.arguments]
        inputs = Layout([replace(s, nullable=False) for s in shapes] if meaning.strict else shapes)
        output = Layout([self._general_shape()])
        apply = meaning.apply if meaning.volatile else lru_cache(_REMEMBERED_CALLS)(meaning.apply)

        def serve(context: Context, task: int, buffer: int) -> None:
            result = apply(*inputs.read(buffer))
            if must_fail:
                raise InternalError(f"The two forms of {name} disagree.", INTERNAL)
            pins: list[bytes] = []
            output.write(buffer, [result], pins)
            context.pinned[task, output] = pins

        buffer = fn.buffer(max(inputs.size, output.size))
        service, is_remembered = fn.program.service(serve), not (must_fail or meaning.volatile)
        fn.program.python_functions[service] = self.call
        if is_remembered:
            buffer.clear(inputs.size)
        for index, argument in enumerate(self.arguments):
            inputs.store(buffer, index, argument)
        if is_remembered:
            memo, formats = fn.branch.state(Memo).at(fn), (_format(fn, inputs), _format(fn, output))
            fn.ret_if(call_remembering(fn, fn.task, memo, service, buffer, *formats) == 0)
        else:
            call_python(fn, fn.task, service, buffer)
        return output.load(buffer, 0)


def _format(fn: TaskFunction, layout: Layout) -> RowFormat:
    offsets = [column.offset for column in layout.columns if column.type.is_string]
    return RowFormat.constant(fn, layout.size, 0, offsets)


Form: TypeAlias = Callable[[CallSite], SqlValue | None]
