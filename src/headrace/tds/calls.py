"""Remote procedure calls: how they are read, and the ones that only this protocol has."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing

from headrace.errors import OperationalError, ProgrammingError, not_supported
from headrace.session import ResultSet
from headrace.session.remote import Passed, RemoteSession, Returned
from headrace.tds.decoding import read_type
from headrace.tds.encoding import encoder_of
from headrace.tds.response import Responder
from headrace.tds.settings import MAX_ARGUMENTS, MAX_PREPARED
from headrace.tds.wire import ProtocolError, Reader, decoded
from headrace.types import rules
from headrace.types.sqltype import (
    BIT,
    INT,
    SMALLINT,
    TINYINT,
    TYPE_IDS,
    Field,
    SqlType,
    Value,
    nvarchar,
)

_BY_NUMBER = 0xFFFF
_NUMBERED = (
    *("sp_cursor", "sp_cursoropen", "sp_cursorprepare", "sp_cursorexecute", "sp_cursorprepexec"),
    *("sp_cursorunprepare", "sp_cursorfetch", "sp_cursoroption", "sp_cursorclose"),
    *("sp_executesql", "sp_prepare", "sp_execute", "sp_prepexec", "sp_prepexecrpc", "sp_unprepare"),
)
_NEXT_CALL = 0xFF
_OUTPUT, _DEFAULT = 0x01, 0x02
_NAME = nvarchar(128)
_DESCRIPTION = tuple(
    Field(*column)
    for column in {
        "parameter_ordinal": INT, "name": _NAME, "suggested_system_type_id": INT,
        "suggested_system_type_name": nvarchar(256), "suggested_max_length": SMALLINT,
        "suggested_precision": TINYINT, "suggested_scale": TINYINT, "suggested_user_type_id": INT,
        "suggested_user_type_database": _NAME, "suggested_user_type_schema": _NAME,
        "suggested_user_type_name": _NAME, "suggested_assembly_qualified_type_name": nvarchar(4000),
        "suggested_xml_collection_id": INT, "suggested_xml_collection_database": _NAME,
        "suggested_xml_collection_schema": _NAME, "suggested_xml_collection_name": _NAME,
        "suggested_is_xml_document": BIT, "suggested_is_case_sensitive": BIT,
        "suggested_is_fixed_length_clr_type": BIT, "suggested_is_input": BIT,
        "suggested_is_output": BIT, "formal_parameter_name": _NAME, "suggested_tds_type_id": INT,
        "suggested_tds_length": INT,
    }.items()
)  # fmt: skip


def read_calls(reader: Reader) -> Iterator[tuple[str, list[Passed]]]:
    while not reader.is_at_end:
        length = reader.number(2)
        if length != _BY_NUMBER:
            name = decoded(reader.take(2 * length))
        elif 1 <= (number := reader.number(2)) <= len(_NUMBERED):
            name = _NUMBERED[number - 1]
        else:
            raise ProtocolError(f"There is no procedure number {number}.")
        reader.take(2)  # Options, which only permit savings.
        arguments: list[Passed] = []
        while not (reader.is_at_end or reader.accept(_NEXT_CALL)):
            if len(arguments) == MAX_ARGUMENTS:
                message = "The incoming request has too many parameters. The most is 2100."
                raise ProgrammingError(message, 8003)
            parameter, flags, decoder = reader.text(), reader.number(1), read_type(reader)
            uses = bool(flags & _OUTPUT), bool(flags & _DEFAULT)
            arguments.append(Passed(parameter, decoder.type, decoder.value(reader), *uses))
        yield name, arguments


class Calls:
    """A prepared statement is just its texts, as the plan cache holds what was compiled."""

    def __init__(self, session: RemoteSession, responder: Responder) -> None:
        self._session = session
        self._responder = responder
        self._handles = itertools.count(1)
        self._prepared: dict[Value, tuple[Passed, Passed]] = {}

    def forget_prepared(self) -> None:
        self._prepared.clear()

    def run(self, name: str, arguments: list[Passed]) -> None:
        """The arguments that are for output are replaced by what they become."""
        self._responder.start_call()
        status, known = 0, name.lower().replace("[", "").replace("]", "").removeprefix("sys.")
        match known, arguments:
            case "sp_prepare", [handle, parameters, text, *_]:
                arguments[0] = self._prepare(handle, parameters, text)
            case "sp_prepexec", [handle, parameters, text, *given]:
                status = self._call("sp_executesql", _texts(text, parameters), given)
                arguments = [self._prepare(handle, parameters, text), parameters, text, *given]
            case "sp_execute", [handle, *given]:
                status = self._call("sp_executesql", self._statement(handle), given)
                arguments = [handle, *given]
            case "sp_unprepare", [handle]:
                self._statement(handle)
                del self._prepared[handle.value]
            case "sp_describe_undeclared_parameters", [text, *declared]:
                self._describe(text, declared)
            case _ if known.startswith("sp_cursor") and known in _NUMBERED:
                raise not_supported("A server cursor")
            case _:
                status = self._call(name, (), arguments)
        self._responder.end_call(status, arguments)

    def _call(self, name: str, first: Sequence[Passed], given: list[Passed]) -> int:
        status = 0
        with closing(self._session.call(name, [*first, *given])) as events:
            for event in events:
                if isinstance(event, Returned):
                    status, values = event.status, event.values[len(first) :]
                    given[:] = [a._replace(value=v) for a, v in zip(given, values, strict=True)]
                else:
                    self._responder.event(event)
        return status

    def _prepare(self, handle: Passed, parameters: Passed, text: Passed) -> Passed:
        if len(self._prepared) >= MAX_PREPARED:
            message = f"A connection may keep {MAX_PREPARED:,} prepared statements."
            raise OperationalError(message, 701)
        number = next(self._handles)
        self._prepared[number] = _texts(text, parameters)
        return handle._replace(type=INT, value=number)

    def _statement(self, handle: Passed) -> tuple[Passed, Passed]:
        if handle.value not in self._prepared:
            message = f"Could not find prepared statement with handle {handle.value!r}."
            raise ProgrammingError(message, 8179)
        return self._prepared[handle.value]

    def _describe(self, text: Passed, declared: Sequence[Passed]) -> None:
        known = str(declared[0].value or "") if declared else ""
        types = self._session.undeclared_parameters(str(text.value or ""), known)
        rows = [_described(number, *pair) for number, pair in enumerate(types.items(), start=1)]
        self._responder.event(ResultSet.of_rows(_DESCRIPTION, rows))


def _texts(text: Passed, parameters: Passed) -> tuple[Passed, Passed]:
    return Passed("", nvarchar(), _text(text)), Passed("", nvarchar(), _text(parameters))


def _text(argument: Passed) -> str | None:
    if not isinstance(argument.value, str | None):
        raise ProgrammingError("Procedure expects its statement and parameters as text.", 214)
    return argument.value


def _described(number: int, name: str, type: SqlType) -> list[Value]:
    encoder = encoder_of(type)
    return [
        *(number, name, TYPE_IDS[type.kind.value], str(type), rules.storage_bytes(type)),
        *(type.precision, type.scale, *[None] * 9, 0, 0, 0, 1, 0, None),
        *(encoder.info[0], encoder.size),
    ]
