"""PRELOGIN, which settles the encryption, and LOGIN7, which says who the client is."""

import hmac
import ssl
import struct
from dataclasses import dataclass, field
from enum import IntEnum

from headrace.errors import OperationalError, not_supported
from headrace.tds.packets import DEFAULT_PACKET, MAX_PACKET, MIN_PACKET, Channel, Kind
from headrace.tds.settings import MAX_LOGIN_BYTES
from headrace.tds.tokens import SERVER_VERSION
from headrace.tds.wire import ProtocolError, Reader, decoded

_TDS_7_3, _TDS_7_4 = 0x730A0003, 0x74000004
_VERSION, _ENCRYPTION, _INSTANCE, _THREAD, _MARS, _TERMINATOR = 0, 1, 2, 3, 4, 0xFF
_OPTION = struct.Struct(">BHH")
_FIRST_OFFSET = 36  # Of LOGIN7's offsets and lengths, whose places among them follow.
_HOST, _USER, _PASSWORD, _PROGRAM, _DATABASE = 0, 1, 2, 3, 8
_NAME_LENGTH = 128
_UNSCRAMBLED = bytes(((byte ^ 0xA5) >> 4 | (byte ^ 0xA5) << 4) & 0xFF for byte in range(256))


class _Encryption(IntEnum):
    LOGIN_ONLY = 0
    ON = 1
    NOT_SUPPORTED = 2
    REQUIRED = 3


@dataclass(frozen=True)
class Login:
    version: int
    packet_size: int
    host: str
    user: str
    password: bytes = field(repr=False)
    program: str
    database: str

    def check(self, password: str) -> None:
        if self.version < _TDS_7_3:
            raise not_supported("A version of TDS before 7.3")
        expected = password.encode("utf-16-le", "surrogatepass")
        if not hmac.compare_digest(self.password, expected) or self.user.lower() != "sa":
            raise OperationalError(f"Login failed for user '{self.user}'.", 18456)


def receive_login(channel: Channel, context: ssl.SSLContext, requires_tls: bool) -> Login:
    asked = _asked_encryption(channel.receive((Kind.PRELOGIN,), MAX_LOGIN_BYTES).data)
    if asked in (_Encryption.ON, _Encryption.REQUIRED):
        answer = _Encryption.ON
    else:
        answer = _Encryption.REQUIRED if requires_tls else asked
    channel.end(_prelogin(answer))
    if asked is not _Encryption.NOT_SUPPORTED:
        channel.start_tls(context, MAX_LOGIN_BYTES)
    elif requires_tls:
        raise ProtocolError("The client does not encrypt, and this server requires that.")
    login = _login(channel.receive((Kind.LOGIN,), MAX_LOGIN_BYTES).data)
    if answer is _Encryption.LOGIN_ONLY:
        channel.stop_tls()
    return login


def _asked_encryption(data: bytearray) -> _Encryption:
    reader = Reader(data)
    while not reader.accept(_TERMINATOR):
        option, offset, _ = reader.unpack(_OPTION.format)
        if option == _ENCRYPTION:
            return _Encryption(Reader(data, offset).number(1) & 3)
    return _Encryption.NOT_SUPPORTED


def _prelogin(encryption: _Encryption) -> bytes:
    options = {
        _VERSION: SERVER_VERSION + bytes(2),
        _ENCRYPTION: bytes([encryption]),
        _INSTANCE: b"\0",
        _THREAD: b"",
        _MARS: b"\0",
    }
    table, offset = b"", len(options) * _OPTION.size + 1
    for option, value in options.items():
        table += _OPTION.pack(option, offset, len(value))
        offset += len(value)
    return table + bytes([_TERMINATOR]) + b"".join(options.values())


def _login(data: bytearray) -> Login:
    def part(place: int) -> bytes:
        offset, length = Reader(data, _FIRST_OFFSET + 4 * place).unpack("<HH")
        if length > _NAME_LENGTH:
            raise ProtocolError(f"A part of the login has more than {_NAME_LENGTH} characters.")
        return Reader(data, offset).take(2 * length) if length else b""

    _, version, packet_size = Reader(data).unpack("<III")
    return Login(
        version=min(version, _TDS_7_4),
        packet_size=min(max(packet_size or DEFAULT_PACKET, MIN_PACKET), MAX_PACKET),
        host=decoded(part(_HOST)),
        user=decoded(part(_USER)),
        password=part(_PASSWORD).translate(_UNSCRAMBLED),
        program=decoded(part(_PROGRAM)),
        database=decoded(part(_DATABASE)),
    )
