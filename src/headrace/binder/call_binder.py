"""Binds calls: of scalar functions, aggregates and window functions."""

from collections.abc import Sequence
from functools import partial

from headrace import functions
from headrace.binder import aggregates
from headrace.binder.aggregates import AGGREGATES, WINDOW_FUNCTIONS, Windows
from headrace.binder.block import Block, Over
from headrace.binder.expression_binder import ExpressionBinder
from headrace.binder.limits import MAX_WINDOWS
from headrace.binder.messages import refusal
from headrace.binder.properties import is_constant
from headrace.binder.scope import Clause, Reference, Scope
from headrace.errors import not_supported
from headrace.functions.collations import comparable, searching
from headrace.functions.families.dates import starting_weeks_on
from headrace.functions.families.metadata import CATALOG_FUNCTIONS, with_catalog
from headrace.plan.common import AggregateFunction, Frame
from headrace.plan.expressions import Constant, Expr, columns_of
from headrace.syntax import tree
from headrace.syntax.cursor import nested_too_deeply
from headrace.types.rules import type_name
from headrace.types.sqltype import BIGINT, INT

_UNSUPPORTED_AGGREGATES = frozenset(["CHECKSUM_AGG", "PRODUCT", "JSON_ARRAYAGG", "JSON_OBJECTAGG"])
_FRAMED = AGGREGATES | {"FIRST_VALUE", "LAST_VALUE"}
DATE_PART_FUNCTIONS = frozenset(
    ["DATEADD", "DATEDIFF", "DATEDIFF_BIG", "DATENAME", "DATEPART", "DATETRUNC", "DATE_BUCKET"]
)
# Each has one value throughout a statement, which the session gives as the variable `NAME()`.
SESSION_FUNCTIONS = frozenset(
    [
        *("GETDATE", "GETUTCDATE", "SYSDATETIME", "SYSUTCDATETIME", "CURRENT_TIMESTAMP"),
        *("CURRENT_DATE", "ERROR_NUMBER", "ERROR_MESSAGE", "ERROR_SEVERITY", "ERROR_STATE"),
        *("ERROR_LINE", "ERROR_PROCEDURE", "XACT_STATE", "SCOPE_IDENTITY", "ROWCOUNT_BIG"),
        *("CURRENT_USER", "SESSION_USER", "SYSTEM_USER", "USER", "USER_NAME", "SUSER_NAME"),
        *("SUSER_SNAME", "ORIGINAL_LOGIN"),
    ]
)
_MISPLACED_AGGREGATE_ERRORS = {
    Clause.ON: 1015,
    Clause.APPLY: 4101,
    Clause.VALUES: 5310,
    Clause.GROUP_BY: 144,
}


class CallBinder(ExpressionBinder):
    _open_windows: tuple[Scope, ...] = ()
    _random_numbers = 0  # Each RAND() has a value of its own, which is the same for all rows.

    def call(self, node: tree.FunctionCall, scope: Scope) -> Expr:
        name = node.name.upper()
        if name in _UNSUPPORTED_AGGREGATES:
            raise not_supported(f"The aggregate {name}")
        if node.within_group and not (name == "STRING_AGG" or name.startswith("PERCENTILE_")):
            raise refusal(10757, node, node.name)
        if node.ignores_nulls and name not in ("FIRST_VALUE", "LAST_VALUE", "LAG", "LEAD"):
            raise refusal(16208, node, node.name)
        if name in WINDOW_FUNCTIONS or (node.over and name in AGGREGATES):
            return self._window(name, node, scope)
        if node.over:
            raise refusal(4113, node, node.name)
        if name in AGGREGATES or name == "APPROX_COUNT_DISTINCT":
            return self._aggregate(name, node, scope)
        if node.distinct:
            raise refusal(195, node, node.name)
        if name == "STRING_AGG":
            return self._string_aggregate(node, scope)
        if name in ("GROUPING", "GROUPING_ID"):
            return self._grouping(name, node, scope)
        return self._scalar(name, node, scope)

    def _scalar(self, name: str, node: tree.FunctionCall, scope: Scope) -> Expr:
        arguments, options = node.arguments, []
        if not arguments and name in SESSION_FUNCTIONS:
            return self.session_value(f"{name}()")
        if not arguments and name == "RAND":
            self._random_numbers += 1
            return self.session_value(f"RAND(){self._random_numbers}")
        if name in DATE_PART_FUNCTIONS and arguments:
            part, arguments = arguments[0], arguments[1:]
            if not isinstance(part, tree.ColumnName) or len(part.parts) > 1:
                raise refusal(1023, node, name.lower())
            options.append(part.parts[0])
        call = functions.call(node.name, [self.bind(item, scope) for item in arguments], options)
        call = searching(call)
        if name in ("DATEPART", "DATENAME", "DATETRUNC"):
            return starting_weeks_on(call, self._first_day)
        return with_catalog(call, self.catalog.objects()) if name in CATALOG_FUNCTIONS else call

    def session_value(self, name: str) -> Expr:
        value = self.catalog.variable(name)
        assert value is not None
        return value

    def _first_day(self) -> int:
        return self.present_number(self.session_value("@@DATEFIRST"), "DATEFIRST") or 0

    def _aggregated_arguments(
        self, node: tree.FunctionCall, written: Sequence[tree.Expression], scope: Scope
    ) -> tuple[list[Expr], Block]:
        """An aggregate belongs to the query whose columns it uses, which may be an outer one."""
        if self._aggregated is not None:
            raise refusal(130, node)
        used: list[Reference] = []
        self._aggregated = used
        arguments = [self.bind(each, scope) for each in written]
        self._aggregated = None
        if any(use.correlated for use in used) and len({use.column for use in used}) > 1:
            raise refusal(8124, node)
        owner = used[0].scope if used else scope
        if owner.block is None:
            raise refusal(_MISPLACED_AGGREGATE_ERRORS.get(owner.clause, 147), node)
        return arguments, owner.block

    def _aggregate(self, name: str, node: tree.FunctionCall, scope: Scope) -> Expr:
        _check_aggregate(node)
        arguments, block = self._aggregated_arguments(node, node.arguments, scope)
        argument = arguments[0] if arguments else None
        if argument is functions.NULL:
            raise refusal(8117, node, node.name.lower())
        if name == "APPROX_COUNT_DISTINCT":
            argument = argument and comparable(argument)
            return block.aggregation(AggregateFunction.COUNT, argument, BIGINT, distinct=True)
        primitive = partial(block.aggregation, distinct=node.distinct)
        return aggregates.aggregate(name, argument, primitive, node.distinct)

    def _string_aggregate(self, node: tree.FunctionCall, scope: Scope) -> Expr:
        if len(node.arguments) != 2:
            raise refusal(174, node, node.name.lower(), 2)
        written = [*node.arguments, *(item.expression for item in node.within_group)]
        (value, separator, *keys), block = self._aggregated_arguments(node, written, scope)
        if columns_of(separator):
            raise refusal(8733, node)
        if value.type.is_binary:
            raise refusal(8116, node, type_name(value.type), 1, "string_agg")
        order = zip(keys, (item.descending for item in node.within_group), strict=True)
        block.order_concatenations(tuple(order), node)
        return aggregates.string_aggregate(value, separator, block.aggregation)

    def _grouping(self, name: str, node: tree.FunctionCall, scope: Scope) -> Expr:
        if not node.arguments or (name == "GROUPING" and len(node.arguments) > 1):
            raise refusal(174, node, node.name.lower(), 1)
        keys, block = self._aggregated_arguments(node, node.arguments, scope)
        bits: Expr = Constant(0, INT)
        for position, key in enumerate(keys, start=1):
            if key not in block.keys:
                raise refusal(8161, node, position, name)
            doubled = functions.operator("*", bits, Constant(2, INT))
            bits = functions.operator("+", doubled, block.grouping(key))
        return block.grouping(keys[0]) if name == "GROUPING" else bits

    def _window(self, name: str, node: tree.FunctionCall, scope: Scope) -> Expr:
        window, order_by = _checked_window(name, node)
        if self._aggregated is not None or any(other is scope for other in self._open_windows):
            raise refusal(4109, node)
        if scope.block is None or scope.clause is Clause.HAVING:
            raise refusal(4108, node)
        around, self._open_windows = self._open_windows, (*self._open_windows, scope)
        over = Over(
            tuple([self.bind(key, scope) for key in window.partition_by]),
            tuple([self._window_order(item.expression, scope) for item in order_by]),
            tuple(item.descending for item in order_by),
            scope.clause,
        )
        arguments = [self.bind(argument, scope) for argument in node.arguments]
        self._open_windows = around
        if name in AGGREGATES and any(argument is functions.NULL for argument in arguments):
            raise refusal(8117, node, node.name.lower())
        if node.ignores_nulls and arguments[1:2] not in ([], [Constant(1, INT)]):
            raise not_supported(f"{name} with IGNORE NULLS and an offset other than 1")
        frame = window.frame or (Frame(None, 0, is_range=True) if order_by else Frame())
        result = Windows(scope.block, over, frame).call(name, arguments, node.ignores_nulls)
        if scope.block.window_count > MAX_WINDOWS:
            raise nested_too_deeply(node.line)
        return result

    def _window_order(self, node: tree.Expression, scope: Scope) -> Expr:
        expr = self.bind(node, scope)
        if is_constant(expr):
            raise refusal(5308 if expr.type.is_integer else 5309, node)
        return expr


def _check_aggregate(node: tree.FunctionCall) -> None:
    if not node.star and len(node.arguments) != 1:
        raise refusal(174, node, node.name.lower(), 1)


def _checked_window(
    name: str, node: tree.FunctionCall
) -> tuple[tree.Window, Sequence[tree.OrderItem]]:
    """The call's OVER clause, and what orders its rows."""
    window = node.over
    if window is None:
        raise refusal(10753, node, node.name)
    if name in AGGREGATES:
        _check_aggregate(node)
        if node.distinct:
            raise refusal(10759, node)
        return window, window.order_by
    least, most = WINDOW_FUNCTIONS[name]
    if node.distinct or not least <= len(node.arguments) <= most:
        raise refusal(4114, node, node.name, least if least == most else f"{least} to {most}")
    if window.frame and name not in _FRAMED:
        raise refusal(10752, node, node.name)
    if not name.startswith("PERCENTILE_"):
        if not window.order_by:
            raise refusal(4112, node, node.name)
        return window, window.order_by
    if window.order_by:
        raise refusal(10758, node, node.name)
    if len(node.within_group) != 1:
        raise refusal(10754, node, node.name)
    return window, node.within_group
