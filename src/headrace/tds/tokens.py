"""The tokens that a response is made of."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum, IntFlag
from itertools import chain, islice, repeat

from headrace.errors import Error
from headrace.session import Chunk, ResultSet, TableDescription
from headrace.session.remote import DIALECT_VERSION, Passed
from headrace.tds.encoding import Encoder, encoder_of
from headrace.tds.wire import COLLATION, counted_text

SERVER_VERSION = struct.pack(">BBH", *map(int, DIALECT_VERSION.split(".")[:3]))

_SERVER_NAME = "headrace"
_NULLABLE, _MAY_BE_WRITABLE, _IDENTITY, _COMPUTED = 0x01, 0x08, 0x10, 0x20
_ROWS_AT_ONCE = 1024  # Their cells stay in the processor's cache.
_UNNUMBERED = 50_000
_WORST_SEVERITY = 18  # From 20 on, a client takes its connection for lost.
# Clients tell by these whether a count is of rows that were changed.
_COMMANDS = {
    "SELECT": 0xC1, "SELECT INTO": 0xC2, "INSERT": 0xC3, "DELETE": 0xC4, "UPDATE": 0xC5,
    "EXECUTE": 0xE0, "BULK INSERT": 0xF0, "INSERT BULK": 0xF0, "MERGE": 0x117,
}  # fmt: skip


class Token(IntEnum):
    RETURN_STATUS = 0x79
    COLUMNS = 0x81
    ERROR = 0xAA
    INFO = 0xAB
    RETURN_VALUE = 0xAC
    LOGIN_ACK = 0xAD
    ROW = 0xD1
    CHANGE = 0xE3
    DONE = 0xFD
    DONE_CALL = 0xFE
    DONE_IN_CALL = 0xFF


class Done(IntFlag):
    FINAL = 0
    MORE = 0x01
    ERROR = 0x02
    COUNT = 0x10
    ATTENTION = 0x20


class Change(IntEnum):
    DATABASE = 1
    LANGUAGE = 2
    PACKET_SIZE = 4
    COLLATION = 7
    BEGIN = 8
    COMMIT = 9
    ROLLBACK = 10
    RESET = 18


def _sized(token: Token, body: bytes) -> bytes:
    return struct.pack("<BH", token, len(body)) + body


def done(status: Done, token: Token = Token.DONE, command: str = "", count: int = 0) -> bytes:
    return struct.pack("<BHHQ", token, status, _COMMANDS.get(command, 0), count)


def change(kind: Change, new: str | bytes = b"", old: str | bytes = b"") -> bytes:
    values = (
        counted_text(each) if isinstance(each, str) else bytes([len(each)]) + each
        for each in (new, old)
    )
    return _sized(Token.CHANGE, bytes([kind]) + b"".join(values))


def info(text: str) -> bytes:
    return _message(Token.INFO, struct.pack("<iBB", 0, 1, 0), text, "", 1)


def error(failure: Error) -> bytes:
    severity, state = min(failure.severity, _WORST_SEVERITY), failure.state % 256
    numbers = struct.pack("<iBB", failure.number or _UNNUMBERED, state, severity)
    return _message(
        Token.ERROR, numbers, failure.message, failure.procedure or "", failure.line or 1
    )


def _message(token: Token, numbers: bytes, text: str, procedure: str, line: int) -> bytes:
    place = counted_text(_SERVER_NAME) + counted_text(procedure) + struct.pack("<i", line)
    return _sized(token, numbers + counted_text(text, 2) + place)


def welcome(version: int, database: str, packet_size: int) -> bytes:
    """The answer to a login that succeeded."""
    acknowledgement = struct.pack(">BI", 1, version) + counted_text("Headrace") + SERVER_VERSION
    return (
        change(Change.DATABASE, database, "master")
        + change(Change.COLLATION, COLLATION)
        + change(Change.LANGUAGE, "us_english")
        + _sized(Token.LOGIN_ACK, acknowledgement)
        + change(Change.PACKET_SIZE, str(packet_size), "4096")
        + done(Done.FINAL)
    )


def columns(result: ResultSet) -> bytes:
    parts = [struct.pack("<BH", Token.COLUMNS, len(result.fields))]
    for field in result.fields:
        flags = _MAY_BE_WRITABLE
        if isinstance(result, TableDescription) and field.name == result.identity:
            flags = _IDENTITY
        elif isinstance(result, TableDescription) and field.name in result.computed:
            flags = _COMPUTED
        header = struct.pack("<IH", 0, flags | _NULLABLE * field.nullable)
        parts += header, encoder_of(field.type).info, counted_text(field.name)
    return b"".join(parts)


def rows(chunk: Chunk, encoders: Sequence[Encoder]) -> Iterator[bytes]:
    cells = [encoder.column(chunk.raw_values(n)) for n, encoder in enumerate(encoders)]
    remaining = zip(repeat(bytes([Token.ROW])), *cells)
    while some := b"".join(chain.from_iterable(islice(remaining, _ROWS_AT_ONCE))):
        yield some


def return_status(status: int) -> bytes:
    return struct.pack("<Bi", Token.RETURN_STATUS, status)


def return_value(position: int, argument: Passed) -> bytes:
    encoder = encoder_of(argument.type)
    name = struct.pack("<BH", Token.RETURN_VALUE, position) + counted_text(argument.name)
    (value,) = encoder.column([argument.value])
    return name + struct.pack("<BIH", 1, 0, _NULLABLE) + encoder.info + value
