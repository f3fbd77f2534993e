"""A SQL value in generated code, and its shape: what is known of it while compiling."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from headrace.jit import Bool, Float, Function, Int
from headrace.storage.views import View
from headrace.types.sqltype import BOOLEAN, Kind, SqlType, Value

Data: TypeAlias = Int | Float | View


def bits_for(low: int, high: int) -> int:
    """The whole words that hold every integer from `low` to `high`."""
    magnitude = max(high, -low - 1, 0).bit_length()
    return (magnitude // 64 + 1) * 64


@dataclass(frozen=True, slots=True)
class Shape:
    """Bounds choose how wide an integer is, and spare the overflow checks that cannot fail.

    A transient string points into memory that the next row may reuse: to keep one, copy it.
    """

    type: SqlType
    nullable: bool = False
    low: int = 0
    high: int = 0
    transient: bool = False

    @staticmethod
    def of(type: SqlType, nullable: bool = False, transient: bool = False) -> Shape:
        """Any value of a type."""
        if type.is_string or type.is_float:
            return Shape(type, nullable, transient=transient and type.is_string)
        return Shape(type, nullable, *type.bounds)

    @staticmethod
    def of_constant(value: Value, type: SqlType) -> Shape:
        number = value if isinstance(value, int) and not type.is_float else 0
        return Shape(type, value is None, number, number)

    @staticmethod
    def union(type: SqlType, shapes: list[Shape]) -> Shape:
        return Shape(
            type,
            any(shape.nullable for shape in shapes),
            min((shape.low for shape in shapes), default=0),
            max((shape.high for shape in shapes), default=0),
            any(shape.transient for shape in shapes),
        )

    @property
    def bits(self) -> int:
        return 1 if self.type.kind is Kind.BOOLEAN else bits_for(self.low, self.high)

    def or_null(self) -> Shape:
        return Shape(self.type, True, self.low, self.high, self.transient)

    def as_type(self, type: SqlType) -> Shape:
        """For a type with the same raw form."""
        return Shape(type, self.nullable, self.low, self.high, self.transient)

    def lasting(self) -> Shape:
        """Once the value has been kept in an arena that lives until the query ends."""
        return replace(self, transient=False)


@dataclass(frozen=True, slots=True, eq=False)
class SqlValue:
    """Under NULL, a number's data is arbitrary, and a string's is some valid string."""

    shape: Shape
    data: Data
    null: Bool | None = None

    @property
    def type(self) -> SqlType:
        return self.shape.type

    @property
    def fn(self) -> Function:
        return self.data.head.fn if isinstance(self.data, View) else self.data.fn

    @property
    def number(self) -> Int:
        assert isinstance(self.data, Int)
        return self.data

    @property
    def real(self) -> Float:
        assert isinstance(self.data, Float)
        return self.data

    @property
    def view(self) -> View:
        assert isinstance(self.data, View)
        return self.data

    def is_null(self) -> Bool:
        return self.fn.bool(False) if self.null is None else self.null

    def is_true(self) -> Bool:
        return unless_null(self.number, self.null)

    def is_false(self) -> Bool:
        return unless_null(~self.number, self.null)

    def shaped(self, shape: Shape) -> SqlValue:
        """The same value under a shape that the caller knows it to have."""
        data = self.data.signed(shape.bits) if isinstance(self.data, Int) else self.data
        return SqlValue(shape, data, self.is_null() if shape.nullable else None)

    def null_if(self, condition: Bool) -> SqlValue:
        return SqlValue(self.shape.or_null(), self.data, any_null(self.null, condition))


def any_null(*flags: Bool | None) -> Bool | None:
    present = [flag for flag in flags if flag is not None]
    return reduce(Int.__or__, present) if present else None


def unless_null(condition: Bool, null: Bool | None) -> Bool:
    return condition if null is None else condition & ~null


def truth(condition: Bool, null: Bool | None = None) -> SqlValue:
    return SqlValue(Shape.of(BOOLEAN, null is not None), condition, null)


def constant(fn: Function, value: Value, type: SqlType) -> SqlValue:
    shape = Shape.of_constant(value, type)
    data: Data
    if type.is_string:
        data = View.constant(fn, string_bytes(value))
    elif type.is_float:
        data = fn.float(value if isinstance(value, int | float) else 0.0)
    else:
        data = fn.int(shape.low, shape.bits)
    return SqlValue(shape, data, fn.bool(True) if value is None else None)


def null_of(fn: Function, shape: Shape) -> SqlValue:
    return constant(fn, None, shape.type).shaped(shape.or_null())


def string_bytes(value: Value) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return value if isinstance(value, bytes) else b""


class ValueVariable:
    """Holds any value of `shape`, so that branches of generated code can each set one."""

    def __init__(self, fn: Function, shape: Shape) -> None:
        self._shape = shape
        initial = null_of(fn, shape)
        self._null = fn.variable(initial.is_null())
        self._parts = [fn.variable(part) for part in self._split(initial.data)]

    @staticmethod
    def _split(data: Data) -> tuple[Int | Float, ...]:
        return data if isinstance(data, View) else (data,)

    def set(self, value: SqlValue) -> None:
        self._null.value = value.is_null()
        parts = self._split(value.shaped(self._shape).data)
        for variable, part in zip(self._parts, parts, strict=True):
            variable.value = part

    def get(self) -> SqlValue:
        first, *others = (variable.value for variable in self._parts)
        data: Data = first
        if isinstance(first, Int) and others:
            assert isinstance(others[0], Int)
            data = View(first, others[0])
        return SqlValue(self._shape, data, self._null.value if self._shape.nullable else None)
