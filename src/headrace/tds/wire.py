"""The protocol's numbers and strings: little-endian, and UTF-16 with a length in front."""

import struct
from typing import Any

from headrace.errors import DataError

# SQL_Latin1_General_CP1_CI_AS: US English, its flags, and sort order 52.
COLLATION = bytes.fromhex("0904d00034")


class ProtocolError(Exception):
    """The client broke the protocol or a limit, so its connection is closed."""


class Reader:
    """Goes through a message, and never past its end."""

    def __init__(self, data: bytes | bytearray, position: int = 0) -> None:
        self._data = data
        self._position = position

    @property
    def is_at_end(self) -> bool:
        return self._position >= len(self._data)

    def take(self, count: int) -> bytes:
        start = self._position
        self._position += count
        if count < 0 or self._position > len(self._data):
            raise ProtocolError("A message ends too soon.")
        return bytes(self._data[start : self._position])

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._position)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def accept(self, byte: int) -> bool:
        found = not self.is_at_end and self._data[self._position] == byte
        self._position += found
        return found

    def text(self, prefix: int = 1) -> str:
        """`prefix` is the size of its length, which counts pairs of bytes."""
        return decoded(self.take(2 * self.number(prefix)))


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-16-le")
    except UnicodeDecodeError:
        raise invalid_value("nvarchar") from None


def invalid_value(type: object) -> DataError:
    return DataError(f"The supplied value is not a valid instance of data type {type}.", 8023)


def counted_text(text: str, prefix: int = 1) -> bytes:
    """As `Reader.text` reads it. It is cut to what leaves room in a token."""
    most = 255 if prefix == 1 else 30_000
    data = text.encode("utf-16-le", "replace")[: 2 * most]
    return (len(data) // 2).to_bytes(prefix, "little") + data
