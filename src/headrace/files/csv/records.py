"""Where a CSV file's records begin and end.

The text here is UTF-8 read as Latin-1, so that a character is a byte and positions are offsets.
A quote is special only at the start of a field, as it is to pyarrow.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from headrace import interruption

MAX_RECORD_BYTES = 64 * 2**20
RANGE_BYTES = 8 * 2**20

_NOT_LINE_END = re.compile("[^\r\n]")


class MalformedError(Exception):
    """Text that is not CSV. The reader adds the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"Line {line} {problem}")


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    stop: int
    cells: list[str]


@dataclass(frozen=True, slots=True)
class ByteRange:
    """Whole records."""

    start: int
    stop: int
    first_line: int
    line_count: int
    has_blank_rows: bool  # Of spaces or delimiters. Empty lines need no care.


def count_lines(text: str) -> int:
    """The number of line ends: LF, CRLF or CR."""
    feeds = text.count("\n")
    return feeds + text.count("\r") - text.count("\r\n") if "\r" in text else feeds


class Dialect:
    """If `spaced`, a space after a delimiter is part of the delimiter."""

    def __init__(self, delimiter: str, quote: str, *, spaced: bool = False) -> None:
        self.spaced = spaced
        self.delimiter = delimiter
        self.quote = quote
        d, q = re.escape(delimiter), re.escape(quote)
        inside = f"[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        at_start = f"(?:(?<![^{d}\r\n])|(?<={d} ))" if spaced else f"(?<![^{d}\r\n])"
        quoted = f"{at_start}{q}{inside}{q}"
        gap = f"(?:(?<={d}) )" if spaced else "(?:(?!))"
        blank = f"[ \t{d}]++(?![^\r\n])"
        self._cell = re.compile(f"{gap}?+(?:{q}({inside}){q})?+([^{d}\r\n]*+)({d}|\r\n?|\n|\\Z)")
        self._quoted = re.compile(f"{q}{inside}{q}")
        self._well_quoted = re.compile(
            f"(?:[^{q}]++|{quoted}(?= *(?:[{d}\r\n]|\\Z))|(?!{at_start}){q})*+"
        )
        self._blank_row = re.compile(blank)
        self._blank_row_after = {end: re.compile(end + blank) for end in "\r\n"}
        self._quoted_or_filler = re.compile(f"({quoted})|(?<![^\r\n]){blank}|{gap}")

    def records(self, text: str, first_line: int) -> Iterator[Record]:
        """The records that are not blank. This is slow: it serves samples and error messages."""
        position, line = 0, first_line
        while found := _NOT_LINE_END.search(text, position):
            line += count_lines(text[position : found.start()])
            position = found.start()
            start, cells = position, []
            while cell := self._cell.match(text, position):
                quoted, bare, end = cell.groups("")
                cells.append(quoted.replace(self.quote * 2, self.quote) + bare)
                position = cell.end()
                if end != self.delimiter:
                    break
            if not self._blank_row.match(text, start):
                yield Record(line, position, cells)
            line += count_lines(text[start:position])

    def without_filler(self, text: str) -> str:
        """Drop what pyarrow would take for data: blank rows, and the spaces of delimiters."""
        return self._quoted_or_filler.sub(r"\1", text)

    def cut(self, stream: TextIO, start: int, line: int) -> Iterator[ByteRange]:
        """Cut what is left of a stream, which stands at offset `start` and on `line`."""
        while text := stream.read(RANGE_BYTES):
            interruption.check()
            text += _read_line(stream, line)
            if self.quote in text:
                text += self._rest_of_record(stream, text, line)
            lines = count_lines(text)
            yield ByteRange(start, start + len(text), line, lines + 1, self._has_blank_rows(text))
            start, line = start + len(text), line + lines

    def check_closed(self, text: str, line: int) -> None:
        """Refuse text that is badly quoted, or ends inside a quoted field."""
        self._rest_of_record(io.StringIO(), text, line)

    def _has_blank_rows(self, text: str) -> bool:
        return bool(self._blank_row.match(text)) or any(
            pattern.search(text) for end, pattern in self._blank_row_after.items() if end in text
        )

    def _rest_of_record(self, stream: TextIO, text: str, line: int) -> str:
        """The lines that close the quoted field in which `text` ends, if it does."""
        opening = self._open_quote(text, line)
        if opening is None:
            return ""
        line += count_lines(text[:opening])
        rest, size = [], 0
        while size <= MAX_RECORD_BYTES and (more := _read_line(stream, line)):
            rest.append(more)
            size += len(more)
            if self.quote in more and self._open_quote(self.quote + more, line) is None:
                return "".join(rest)
        raise MalformedError(line, f"opens a quote that is not closed. {self._quoting_advice()}")

    def _open_quote(self, text: str, line: int) -> int | None:
        """Where the quoted field begins that `text` leaves open."""
        well_quoted = self._well_quoted.match(text)
        assert well_quoted is not None  # It can match nothing.
        position = well_quoted.end()
        if self._quoted.match(text, position):
            raise MalformedError(
                line + count_lines(text[:position]),
                f"has text after a closing quote. {self._quoting_advice()}",
            )
        return position if position < len(text) else None

    def _quoting_advice(self) -> str:
        return (
            f"Inside a quoted field, {self.quote} is written twice. "
            "If the file does not quote fields so, name another character as FIELDQUOTE"
        )


def _read_line(stream: TextIO, line: int) -> str:
    text = stream.readline(MAX_RECORD_BYTES)
    if len(text) == MAX_RECORD_BYTES:
        raise MalformedError(line, f"or one after it is longer than {MAX_RECORD_BYTES >> 20} MB")
    return text
