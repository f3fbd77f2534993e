"""Messages over a socket: cut into packets, and within TLS once that has begun."""

import socket
import ssl
import struct
import threading
from contextlib import suppress
from enum import IntEnum, IntFlag
from typing import NamedTuple

from headrace.tds.wire import ProtocolError

MIN_PACKET, DEFAULT_PACKET, MAX_PACKET = 512, 4096, 32767

_HEADER = struct.Struct(">BBHHBx")
_RECEIVE_BYTES = 1 << 16


class Kind(IntEnum):
    BATCH = 1
    RPC = 3
    RESPONSE = 4
    ATTENTION = 6
    BULK_LOAD = 7
    TRANSACTION = 14
    LOGIN = 16
    PRELOGIN = 18


class Status(IntFlag):
    LAST = 0x01
    IGNORE = 0x02
    RESET = 0x08
    RESET_BUT_TRANSACTION = 0x10


class Message(NamedTuple):
    kind: Kind
    status: Status  # Of all its packets together.
    data: bytearray


class _Tls:
    """OpenSSL's state is for one thread at a time, and a socket is waited on outside the lock."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.state = context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        self._lock = threading.Lock()

    def decrypted(self, data: bytes) -> bytes:
        parts = []
        with self._lock, suppress(ssl.SSLWantReadError):
            self.incoming.write(data)
            while part := self.state.read(_RECEIVE_BYTES):
                parts.append(part)
            if not parts:
                raise EOFError
        return b"".join(parts)

    def encrypted(self, packets: list[bytes]) -> bytes:
        with self._lock:
            for packet in packets:
                self.state.write(packet)
            return self.outgoing.read()


class Channel:
    """One thread may receive while another sends. Sending waits for the client to read."""

    def __init__(self, connection: socket.socket) -> None:
        self.packet_size = DEFAULT_PACKET
        self.session_id = 0
        self._socket = connection
        self._tls: _Tls | None = None
        self._received = bytearray()
        self._unsent = bytearray()
        self._packets_sent = 0

    def receive(self, kinds: tuple[Kind, ...], most_bytes: int) -> Message:
        """Raises EOFError if the client has gone."""
        data, status, first = bytearray(), 0, None
        while not status & Status.LAST.value:
            kind, flags, length, _, _ = _HEADER.unpack(self._take(_HEADER.size))
            if kind not in kinds or first not in (None, kind):
                raise ProtocolError(f"A packet of type {kind} is out of order.")
            if not _HEADER.size <= length <= MAX_PACKET:
                raise ProtocolError(f"A packet claims to have {length:,} bytes.")
            if len(data) + length - _HEADER.size > most_bytes:
                raise ProtocolError(f"A message has more than {most_bytes:,} bytes.")
            data += self._take(length - _HEADER.size)
            first, status = kind, status | flags
        return Message(Kind(kind), Status(status), data)

    def _take(self, count: int) -> bytearray:
        while len(self._received) < count:
            data = self._socket.recv(_RECEIVE_BYTES)
            if not data:
                raise EOFError
            self._received += self._tls.decrypted(data) if self._tls else data
        taken = self._received[:count]
        del self._received[:count]
        return taken

    def write(self, data: bytes) -> None:
        """Add to the response. Only the last packet of a message may be short."""
        self._unsent += data
        if len(self._unsent) > self.packet_size:
            self._send(Kind.RESPONSE, is_end=False)

    def end(self, data: bytes, kind: Kind = Kind.RESPONSE) -> None:
        self._unsent += data
        self._send(kind, is_end=True)
        self._packets_sent = 0

    def _send(self, kind: Kind, *, is_end: bool) -> None:
        room = self.packet_size - _HEADER.size
        starts = range(0, len(self._unsent), room)
        packets = []
        for start in starts if is_end else starts[:-1]:
            body = self._unsent[start : start + room]
            self._packets_sent += 1
            sizes = _HEADER.size + len(body), self.session_id, self._packets_sent % 256
            packets.append(_HEADER.pack(kind, start == starts[-1], *sizes) + body)
        del self._unsent[: len(packets) * room]
        self._socket.sendall(self._tls.encrypted(packets) if self._tls else b"".join(packets))

    def start_tls(self, context: ssl.SSLContext, most_bytes: int) -> None:
        """The handshake travels in PRELOGIN messages. From then on, packets travel in TLS."""
        tls, is_done = _Tls(context), False
        while not is_done:
            tls.incoming.write(self.receive((Kind.PRELOGIN,), most_bytes).data)
            with suppress(ssl.SSLWantReadError):
                tls.state.do_handshake()
                is_done = True
            if tls.outgoing.pending:
                self.end(tls.outgoing.read(), Kind.PRELOGIN)
        # What came in the clear must not pass for what came encrypted.
        self._received = bytearray(tls.decrypted(bytes(self._received)))
        self._tls = tls

    def stop_tls(self) -> None:
        self._tls = None

    def shut(self) -> None:
        """From any thread. It ends any wait to receive or send."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
