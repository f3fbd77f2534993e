"""T-SQL's aggregates and window functions, written in terms of the few that plans have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from headrace import functions
from headrace.binder.block import Block, Over
from headrace.functions import compare, convert, faults, operator
from headrace.functions.collations import collation_of, comparable, extreme
from headrace.plan.common import AggregateFunction, Frame, Pick, RankFunction
from headrace.plan.expressions import (
    And,
    Call,
    Case,
    Coalesce,
    Column,
    Comparison,
    Constant,
    Expr,
    IsNull,
    Not,
)
from headrace.types import rules
from headrace.types.sqltype import BIGINT, FLOAT, INT, MAX_LENGTH, Kind, SqlType, varchar

# Gives the column for a function of an argument, which has a type.
Primitive: TypeAlias = Callable[[AggregateFunction, Expr | None, SqlType], Column]

_DEVIATIONS = ("STDEV", "STDEVP", "VAR", "VARP")
AGGREGATES = frozenset(["COUNT", "COUNT_BIG", "SUM", "AVG", "MIN", "MAX", *_DEVIATIONS])
# The least and most arguments of the functions that need an OVER clause.
WINDOW_FUNCTIONS = {
    **dict.fromkeys(("ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST"), (0, 0)),
    **dict.fromkeys(("NTILE", "FIRST_VALUE", "LAST_VALUE"), (1, 1)),
    **dict.fromkeys(("PERCENTILE_CONT", "PERCENTILE_DISC"), (1, 1)),
    **dict.fromkeys(("LAG", "LEAD"), (1, 3)),
}

_ZERO, _ONE = Constant(0, INT), Constant(1, INT)


def _when(condition: Expr, value: Expr, otherwise: Expr = functions.NULL) -> Expr:
    (value, otherwise), type = functions.unify([value, otherwise])
    return Case(((condition, value),), otherwise, type)


def _float(value: Expr) -> Expr:
    return convert(value, FLOAT)


def aggregate(
    name: str, argument: Expr | None, primitive: Primitive, distinct: bool = False
) -> Expr:
    argument_type = argument.type if argument else None
    if name in _DEVIATIONS and argument is not None:
        return _deviation(name, argument, primitive, distinct)
    type = functions.aggregate_type(name, argument_type)
    if argument is not None and collation_of(argument):
        if name in ("MIN", "MAX"):
            return extreme(argument, lambda key: primitive(AggregateFunction[name], key, key.type))
        argument = comparable(argument) if distinct else argument
    if name != "AVG":
        return primitive(AggregateFunction[name.removesuffix("_BIG")], argument, type)
    total = primitive(
        AggregateFunction.SUM, argument, functions.aggregate_type("SUM", argument_type)
    )
    count: Expr = primitive(AggregateFunction.COUNT, argument, BIGINT)
    return Call("divide", (total, _float(count) if type.is_float else count), type)


def _deviation(name: str, argument: Expr, primitive: Primitive, distinct: bool) -> Expr:
    """From the sum of squares, as SQL Server works it out."""
    if not (argument.type.is_float or argument.type.is_exact) or argument.type.kind is Kind.BIT:
        raise faults.invalid_operand(argument.type, name.lower())
    value = _float(argument)
    square = operator("*", value, value)
    squares: Expr
    if distinct:
        # A number and its negative are distinct, though their squares are not.
        halves = (_when(compare(op, value, _ZERO), square) for op in (Comparison.GT, Comparison.LT))
        sums = (primitive(AggregateFunction.SUM, half, FLOAT) for half in halves)
        squares = operator("+", *(Coalesce((each, _float(_ZERO)), FLOAT) for each in sums))
    else:
        squares = primitive(AggregateFunction.SUM, square, FLOAT)
    total = primitive(AggregateFunction.SUM, value, FLOAT)
    count = primitive(AggregateFunction.COUNT, value, BIGINT)
    freedom = count if name.endswith("P") else operator("-", count, _ONE)
    spread = operator("-", squares, operator("/", operator("*", total, total), _float(count)))
    spread = _when(compare(Comparison.GT, spread, _ZERO), spread, _float(_ZERO))
    variance = operator("/", spread, _float(freedom))
    result = functions.call("SQRT", [variance]) if name.startswith("STDEV") else variance
    return _when(compare(Comparison.GT, freedom, _ZERO), result)


def string_aggregate(value: Expr, separator: Expr, primitive: Primitive) -> Expr:
    """Every value is joined with a separator before it, and the first of those is cut off."""
    is_plain = value.type.kind in (Kind.CHAR, Kind.VARCHAR)
    whole = SqlType(Kind.VARCHAR if is_plain else Kind.NVARCHAR, length=MAX_LENGTH)
    separator = Coalesce((convert(separator, whole), Constant("", whole)), whole)
    part = operator("+", separator, convert(value, whole))
    joined = primitive(AggregateFunction.CONCAT, part, whole)
    start = functions.call("LEN", [operator("+", separator, Constant(".", varchar(1)))])
    result = functions.call("SUBSTRING", [joined, start, Constant(INT.bounds[1], INT)])
    if value.type.length == MAX_LENGTH:
        return result
    type = replace(whole, length=rules.longest(whole))
    message = (
        "STRING_AGG aggregation result exceeded the limit of 8000 bytes. "
        "Use LOB types to avoid result truncation."
    )
    is_long = compare(Comparison.GT, functions.call("LEN", [result]), Constant(type.length, INT))
    return Case(((is_long, functions.refusal(type, 9829, message)),), convert(result, type), type)


@dataclass(frozen=True)
class Windows:
    """The window functions over one OVER clause. `frame` is the one written, or the default."""

    block: Block
    over: Over
    frame: Frame

    def call(self, name: str, arguments: Sequence[Expr], ignores_nulls: bool) -> Expr:
        match name:
            case "ROW_NUMBER" | "RANK" | "DENSE_RANK":
                return self.block.ranking(self.over, RankFunction[name])
            case "NTILE":
                return self._tile(arguments[0])
            case "PERCENT_RANK":
                before = operator("-", self.block.ranking(self.over, RankFunction.RANK), _ONE)
                share = operator("/", _float(before), operator("-", self._count(Frame()), _ONE))
                return _when(compare(Comparison.GT, before, _ZERO), share, _float(_ZERO))
            case "CUME_DIST":
                return operator("/", _float(self._count(self.frame)), self._count(Frame()))
            case "FIRST_VALUE" | "LAST_VALUE":
                edges = (Pick.FIRST, Pick.LAST)
                known = (AggregateFunction.ANY, AggregateFunction.LAST)
                is_last = name == "LAST_VALUE"
                function = known[is_last] if ignores_nulls else edges[is_last]
                return self._primitive(function, arguments[0], arguments[0].type)
            case "LAG" | "LEAD":
                return self._shifted(name == "LAG", ignores_nulls, *arguments)
            case "PERCENTILE_CONT" | "PERCENTILE_DISC":
                return self._percentile(arguments[0], name == "PERCENTILE_CONT")
        return aggregate(name, arguments[0] if arguments else None, self._primitive)

    def _primitive(
        self, function: AggregateFunction | Pick, argument: Expr | None, type: SqlType
    ) -> Column:
        return self.block.window(self.over, function, argument, type, self.frame)

    def _count(self, frame: Frame, argument: Expr | None = None) -> Column:
        return self.block.window(self.over, AggregateFunction.COUNT, argument, BIGINT, frame)

    def _tile(self, written: Expr) -> Expr:
        """The first tiles take one row more, until the rows left over are used up."""
        message = (
            "The function 'ntile' takes only a positive int or bigint expression as its input."
        )
        tiles = convert(written, BIGINT)
        tiles = _when(
            compare(Comparison.GT, tiles, _ZERO), tiles, functions.refusal(BIGINT, 4116, message)
        )
        before = operator("-", self.block.ranking(self.over, RankFunction.ROW_NUMBER), _ONE)
        size, larger = (operator(symbol, self._count(Frame()), tiles) for symbol in "/%")
        large_size = operator("+", size, _ONE)
        is_in_large = compare(Comparison.LT, before, operator("*", larger, large_size))
        in_small = operator("/", operator("-", before, larger), size)
        return operator("+", _when(is_in_large, operator("/", before, large_size), in_small), _ONE)

    def _shifted(
        self,
        is_backward: bool,
        ignores_nulls: bool,
        value: Expr,
        distance: Expr = _ONE,
        default: Expr = functions.NULL,
    ) -> Expr:
        if ignores_nulls:
            function = AggregateFunction.LAST if is_backward else AggregateFunction.ANY
            frame = Frame(None, -1) if is_backward else Frame(1, None)
            nearest = self.block.window(self.over, function, value, value.type, frame)
            return Coalesce((nearest, convert(default, value.type)), value.type)
        message = "Offset parameter for Lag and Lead functions cannot be a negative value."
        distance = convert(distance, BIGINT)
        is_negative = compare(Comparison.LT, distance, _ZERO)
        offset = _when(is_negative, functions.refusal(BIGINT, 8730, message), distance)
        offset = operator("-", offset) if is_backward else offset

        def at_offset(argument: Expr) -> Column:
            return self.block.window(
                self.over, Pick.OFFSET, argument, argument.type, Frame(), offset
            )

        if default is functions.NULL:
            return at_offset(value)
        is_outside = And((IsNull(at_offset(_ONE)), Not(IsNull(distance))))
        return Case(((is_outside, convert(default, value.type)),), at_offset(value), value.type)

    def _percentile(self, share: Expr, interpolates: bool) -> Expr:
        """The OVER clause's order is that of WITHIN GROUP."""
        (value,) = self.over.order
        message = "Input parameter of percentile function is outside of range [0, 1]."
        share = _float(share)
        is_valid = And((compare(Comparison.GE, share, _ZERO), compare(Comparison.LE, share, _ONE)))
        share = _when(is_valid, share, functions.refusal(FLOAT, 8727, message))
        count, number = self._count(Frame(), value), self._count(Frame(None, 0), value)
        later = Over(self.over.partition, (), (), self.over.clause, level=1)

        def among(condition: Expr, chosen: Expr, function: AggregateFunction) -> Column:
            return self.block.window(
                later, function, _when(condition, chosen), chosen.type, Frame()
            )

        if not interpolates:
            reached = operator("/", _float(number), functions.call("NULLIF", [count, _ZERO]))
            first = AggregateFunction.MAX if self.over.descending[0] else AggregateFunction.MIN
            return among(compare(Comparison.GE, reached, share), value, first)
        place = operator("+", operator("*", share, operator("-", count, _ONE)), _ONE)
        below, above = (functions.call(name, [place]) for name in ("FLOOR", "CEILING"))
        low, high = (
            among(compare(Comparison.EQ, number, end), _float(value), AggregateFunction.MIN)
            for end in (below, above)
        )
        return operator(
            "+", low, operator("*", operator("-", place, below), operator("-", high, low))
        )
