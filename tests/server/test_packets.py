"""Messages that are written out by hand, from the specification, and then damaged."""

import logging
import random
import socket
import struct
from contextlib import suppress

import pytest
import serving
from serving import HOST, PASSWORD, eventually, rows

from headrace.tds import Settings
from headrace.tds.server import secured

BATCH, RPC, ATTENTION, BULK, TRANSACTION, LOGIN, PRELOGIN = 1, 3, 6, 7, 14, 16, 18
HEADERS = struct.pack("<IIHQI", 22, 18, 2, 0, 1)
COLLATION = bytes.fromhex("0904d00034")


def utf16(text):
    return text.encode("utf-16-le")


def packet(kind, body, status=1):
    return struct.pack(">BBH4x", kind, status, 8 + len(body)) + body


def batch(sql, status=1):
    return packet(BATCH, HEADERS + utf16(sql), status)


def text_argument(text):
    return b"\0\0\xe7\x40\x1f" + COLLATION + struct.pack("<H", 2 * len(text)) + utf16(text)


def login():
    scrambled = bytes((byte << 4 | byte >> 4) & 0xFF ^ 0xA5 for byte in utf16(PASSWORD))
    places = struct.pack("<6H", 94, 0, 94, 2, 98, len(PASSWORD))
    fixed = struct.pack("<III24x", 98 + len(scrambled), 0x74000004, 4096) + places
    return packet(LOGIN, fixed.ljust(94, b"\0") + utf16("sa") + scrambled)


HELLO = packet(PRELOGIN, b"\x01\x00\x06\x00\x01\xff\x02")  # It cannot encrypt.
CALL = packet(
    RPC,
    HEADERS
    + b"\xff\xff\x0a\0\0\0"
    + text_argument("SELECT @a, @b, @c")
    + text_argument("@a decimal(9, 2), @b datetime2, @c float")
    + bytes.fromhex("0000 6a050902 05 0139300000")
    + bytes.fromhex("0000 2a07 08 0000000000 010203")
    + bytes.fromhex("0000 6d08 08 000000000000f83f"),
)
LOAD = packet(BULK, bytes.fromhex("81 0100 00000000 0100 2604 01 6e00 d1 04 07000000"))
BEGIN = packet(TRANSACTION, HEADERS + b"\x05\0\0\0")


class Raw:
    def __init__(self, port, *first):
        self.socket = socket.create_connection((HOST, port), timeout=30)
        self.stream = self.socket.makefile("rb")
        for message in first:
            assert self.ask(message)

    def ask(self, data):
        """The response, or None if the server hangs up."""
        with suppress(ConnectionError):
            self.socket.sendall(data)
            response = b""
            while header := self.stream.read(8):
                response += self.stream.read(int.from_bytes(header[2:4], "big") - 8)
                if header[1] & 1:
                    return response
        return None

    def finish(self, data):
        """Send the last bytes, and wait for the server to hang up."""
        with suppress(ConnectionError):
            self.socket.sendall(data)
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
            self.stream.read()


def test_the_messages_are_sound(port, db):
    rows(db, "CREATE TABLE t (n int)")
    raw = Raw(port, HELLO, login())
    assert bytes.fromhex("d1 05 0139300000 08 0000000000010203") in raw.ask(CALL)
    assert raw.ask(batch("INSERT BULK t (n int)")) and raw.ask(LOAD)
    assert rows(db, "SELECT n FROM t") == [(7,)]
    assert raw.ask(BEGIN).startswith(b"\xe3\x0b\x00\x08\x08")


def test_reset(port):
    raw = Raw(port, HELLO, login(), BEGIN, batch("CREATE TABLE #t (n int) SET DATEFIRST 3"))
    state = "PRINT CONCAT(@@TRANCOUNT, '/', @@DATEFIRST, '/', SIGN(OBJECT_ID('tempdb..#t')), '.')"
    assert utf16("1/3/1.") in raw.ask(batch(state))
    assert utf16("1/7/.") in raw.ask(batch(state, status=0x11))
    response = raw.ask(batch(state, status=0x09))
    assert response.startswith(b"\xe3\x03\x00\x12") and utf16("0/7/.") in response


def test_a_message_that_the_client_takes_back_is_not_run(port, db):
    raw = Raw(port, HELLO, login())
    assert raw.ask(batch("CREATE TABLE t (n int)", status=0x03))[:2] == b"\xfd\x02"
    assert rows(db, "SELECT OBJECT_ID('t')") == [(None,)]


@pytest.mark.parametrize(
    ("sound", "wrong"),
    [
        (0, login()),
        (0, batch("SELECT 1")),
        (1, HELLO),
        (1, batch("SELECT 1")),
        (2, login()),
        (2, batch("SELECT", status=0) + CALL),
        (2, batch(serving.ENDLESS) + batch("SELECT 1")),
        (2, struct.pack(">BBH4x", BATCH, 1, 7)),
        (2, struct.pack(">BBH4x", BATCH, 1, 40_000)),
        (2, packet(BATCH, bytes(4000), status=0) * 30),
        (0, packet(PRELOGIN, bytes(4000), status=0) * 40),
    ],
    ids=lambda value: value if isinstance(value, int) else len(value),
)
def test_disorder_and_excess_close_that_connection_alone(sound, wrong, caplog):
    with serving.serving(max_message_bytes=100_000) as port, serving.python_tds(port) as db:
        response = Raw(port, *[HELLO, login()][:sound]).ask(wrong)
        assert response in (None, b"\xfd\x02" + bytes(11))  # The query may be seen to stop.
        assert "Closed the connection" in caplog.text
        assert rows(db, "SELECT 1") == [(1,)]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_messages(port, db, seed, capfd, caplog):
    chance = random.Random(seed)
    rows(db, "CREATE TABLE t (n int)")
    talk = [HELLO, login(), BEGIN, CALL, batch("INSERT BULK t (n int)"), LOAD]
    for _ in range(100):
        place = chance.randrange(len(talk))
        kind, body = talk[place][0], bytearray(talk[place][8:])
        raw = Raw(port, *talk[:place])
        match chance.randrange(4):
            case 0:
                raw.finish(talk[place][: chance.randrange(len(talk[place]))])
                continue
            case 1:
                del body[chance.randrange(len(body)) :]
            case 2:
                kind = chance.choice([BATCH, RPC, ATTENTION, BULK, TRANSACTION, LOGIN, 99])
            case 3:
                for _ in range(chance.randint(1, 3)):
                    body[-chance.randint(1, min(len(body), 60))] = chance.randrange(256)
        assert utf16("Internal") not in (raw.ask(packet(kind, body)) or b"")
        raw.finish(b"")
    eventually(lambda: rows(db, "SELECT COUNT(*) FROM sys.dm_exec_sessions") == [(1,)])
    assert rows(db, "SELECT COUNT(*) FROM t") == [(0,)]
    assert "Traceback" not in capfd.readouterr().err
    assert PASSWORD not in caplog.text


def test_a_slow_login_is_cut_off(caplog):
    with serving.serving(login_seconds=0.1) as port:
        assert Raw(port).ask(HELLO[:5]) is None
    assert "did not log in" in caplog.text


def test_the_limit_on_connections():
    with serving.serving(max_connections=2) as port:
        first, _second = Raw(port, HELLO, login()), Raw(port, HELLO)
        assert Raw(port).ask(HELLO) is None
        first.finish(b"")
        eventually(lambda: Raw(port).ask(HELLO))


def test_tls_is_required_off_loopback(caplog):
    addresses = {"127.0.0.1": False, "::1": False, "0.0.0.0": True, "192.0.2.7": True, "::": True}
    settings = Settings(PASSWORD)
    assert {each: secured(settings, each).requires_tls for each in addresses} == addresses
    caplog.set_level(logging.WARNING)
    with serving.serving(requires_tls=True) as port:
        assert Raw(port, HELLO).ask(login()) is None
        assert "does not encrypt" in caplog.text
        with serving.pymssql(port) as db:
            assert rows(db, "SELECT 1") == [(1,)]
