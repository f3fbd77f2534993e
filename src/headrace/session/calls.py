"""EXECUTE: of a user's procedure, of text, or of a system procedure."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeAlias

from headrace import binder, functions, syntax
from headrace.binder import FullName
from headrace.errors import Error, ProgrammingError, not_supported
from headrace.functions.families.metadata import name_parts
from headrace.functions.programs import MAX_NESTING, too_deeply_nested
from headrace.plan.expressions import Constant, Parameter
from headrace.session.namespace import Namespace
from headrace.session.objects import ObjectStatements
from headrace.session.procedures import configure, system_procedure
from headrace.session.queries import Runner
from headrace.session.results import Event
from headrace.session.scripts import parameters_of, statements_of
from headrace.session.variables import Variables
from headrace.syntax import Batch, tree
from headrace.syntax.procedural import CreateProcedure, Declaration
from headrace.syntax.statements import Argument, Execute, Statement
from headrace.types.collation import equality_key
from headrace.types.sqltype import INT, SqlType, Value, nvarchar

RunBody: TypeAlias = Callable[[Runner, Sequence[Statement]], Generator[Event, None, Value]]

_CONFIGURE_PARAMETERS = syntax.parse_parameters(
    "@configname varchar(35) = NULL, @configvalue int = NULL"
)


def execute(runner: Runner, statement: Execute, run_body: RunBody) -> Iterator[Event]:
    name, arguments = statement.procedure, statement.arguments

    def text_of(node: tree.Expression | None, part: str) -> str:
        return str(_value(runner, statement, node, nvarchar(), part) or "") if node else ""

    if isinstance(name, tree.Expression):
        name = tree.ObjectName(name.line, tuple(name_parts(text_of(name, "name"))))
    entry = runner.namespace.entry(name) if name else None
    system_name = name.base.lower() if name and not entry else ""
    if system_name == "sp_configure":
        call = _Call(runner, statement, system_name, _CONFIGURE_PARAMETERS, arguments)
        option, value = call.variables.values.values()
        with nullcontext() if value is None else runner.configuring():
            event = configure(runner.namespace.engine.configuration, option, value)
        yield event
    elif name is None or system_name == "sp_executesql":
        texts = [text_of(each.value, f"text {n}") for n, each in enumerate(arguments[:2])] + [
            "",
            "",
        ]
        call = _Call(runner, statement, "sp_executesql", parameters_of(texts[1]), arguments[2:])
        yield from call.run(run_body, statements_of(Batch(texts[0], 1)), None)
    elif entry and isinstance(procedure := entry.content, CreateProcedure):
        call = _Call(runner, statement, name.base, procedure.parameters, arguments)
        yield from call.run(run_body, procedure.body, entry.name)
    elif written := system_procedure(system_name):
        asked = ("", "", *name.parts)[-3] or runner.namespace.database
        database = ObjectStatements(runner).database(asked).name.database
        call = _Call(runner, statement, system_name, written.parameters, arguments)
        yield from call.run(run_body, written.body, FullName(database, "sys", system_name))
    elif system_name.startswith(("sp_", "xp_")):
        raise not_supported(f"The procedure {name}")
    else:
        raise ProgrammingError(f"Could not find stored procedure '{name}'.", 2812)


def _value(
    runner: Runner, statement: Execute, node: tree.Expression, type: SqlType, part: Hashable
) -> Value:
    """A variable needs no plan, which counts when a client passes two thousand."""
    variable = runner.variables.expression(node.name) if isinstance(node, tree.Variable) else None
    if not isinstance(variable, Parameter):
        return runner.value(statement, node, type, part)
    return _converted(runner.variables.values[variable.name], variable.type, type)


def _converted(value: Value, source: SqlType, target: SqlType) -> Value:
    if source == target:
        return value
    return functions.evaluate(functions.convert(Constant(value, source), target))


class _Call:
    """`variables` are the parameters, with the values of their arguments."""

    def __init__(
        self,
        caller: Runner,
        statement: Execute,
        name: str,
        parameters: Sequence[Declaration],
        arguments: Sequence[Argument],
    ) -> None:
        self._caller, self._statement = caller, statement
        self._outputs: list[tuple[Parameter, Parameter]] = []
        self.variables = Variables(caller.state, {})
        given = _by_parameter(name, parameters, arguments)
        for part, parameter in enumerate(parameters):
            argument, type = given.get(parameter), binder.bind_type(parameter.type)
            node = (argument and argument.value) or parameter.value
            if node is None:
                raise ProgrammingError(
                    f"Procedure or function '{name}' expects parameter '{parameter.name}', "
                    "which was not supplied.",
                    201,
                )
            self.variables.declare(
                parameter.name, type, _value(caller, statement, node, type, (node, part))
            )
            if argument and argument.is_output and isinstance(node, tree.Variable):
                if not parameter.is_output:
                    raise ProgrammingError(
                        f'The formal parameter "{parameter.name}" was not declared as an OUTPUT '
                        "parameter, but the actual parameter passed in requested output.",
                        8162,
                    )
                self._outputs.append(
                    (self.variables.target(parameter.name), caller.variables.target(node.name))
                )

    def run(
        self, run_body: RunBody, body: Sequence[Statement], procedure: FullName | None
    ) -> Iterator[Event]:
        """Options, the database in use and #temp tables last only as long as the call."""
        caller, state = self._caller, self._caller.state
        workspace, depth = state.workspace, caller.namespace.depth
        if depth == MAX_NESTING:
            raise too_deeply_nested()
        namespace = Namespace(workspace, procedure, depth + 1)
        around = state.options, state.scope_identity, state.depth, workspace.database
        workspace.options, state.scope_identity, state.depth = (
            replace(state.options),
            None,
            depth + 1,
        )
        workspace.database = procedure.database if procedure else workspace.database
        try:
            runner = Runner(state, namespace, self.variables, caller.cancellation)
            status = yield from run_body(runner, body)
        except Error as error:
            error.procedure = error.procedure or (procedure.base if procedure else None)
            raise
        finally:
            workspace.options, state.scope_identity, state.depth, workspace.database = around
            namespace.drop_temporary_tables()
        results = [(self.variables.values[own.name], own.type, to) for own, to in self._outputs]
        if self._statement.status:
            results.append((status, INT, caller.variables.target(self._statement.status)))
        for value, type, target in results:
            caller.variables.assign(target, _converted(value, type, target.type))


def _by_parameter(
    name: str, parameters: Sequence[Declaration], arguments: Sequence[Argument]
) -> dict[Declaration, Argument]:
    if len(arguments) > len(parameters):
        raise ProgrammingError(
            f"Procedure or function {name} has too many arguments specified.", 8144
        )
    named = {equality_key(parameter.name): parameter for parameter in parameters}
    given: dict[Declaration, Argument] = {}
    for position, argument in enumerate(arguments):
        if argument.name is None and position and arguments[position - 1].name:
            raise ProgrammingError(
                f"Must pass parameter number {position + 1} and subsequent parameters as "
                "'@name = value'.",
                119,
            )
        parameter = (
            named.get(equality_key(argument.name)) if argument.name else parameters[position]
        )
        if parameter is None:
            raise ProgrammingError(
                f"{argument.name} is not a parameter for procedure {name}.", 8145
            )
        if parameter in given:
            raise ProgrammingError(
                f"Parameter '{parameter.name}' was supplied multiple times.", 8143
            )
        given[parameter] = argument
    return given
