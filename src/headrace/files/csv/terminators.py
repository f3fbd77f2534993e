"""Text with terminators of its own, such as `||` and `~`, rewritten as ordinary CSV."""

import re
from collections.abc import Iterator
from typing import TextIO

from headrace.files.csv.records import MAX_RECORD_BYTES, MalformedError

_BLOCK = 1 << 20
_SPECIAL = re.compile('[",\r\n]')


def as_plain_csv(stream: TextIO, delimiter: str, terminator: str, quote: str) -> Iterator[str]:
    """As in SQL Server, a line feed in the row terminator also stands for CRLF."""
    row_end = "\r?\n".join(map(re.escape, terminator.replace("\r\n", "\n").split("\n")))
    q = re.escape(quote)
    field = f"(?:{q}((?:[^{q}]|{q}{q})*+){q}|(?!{q})(.*?))"
    cell = re.compile(f"{field}(?:({row_end})|({re.escape(delimiter)})|\\Z)", re.DOTALL)
    text, row, has_ended, is_within_row = "", 1, False, False
    while not has_ended:
        block = stream.read(_BLOCK)
        text, has_ended, position, cells = text + block, not block, 0, []
        # A match near the end of a block might be the start of a longer one.
        safe_end = len(text) if has_ended else len(text) - 2 * len(terminator + delimiter)
        while (found := cell.match(text, position)) and found.end() <= safe_end:
            quoted, bare, ends_row, goes_on = found.groups()
            if not (ends_row or goes_on or is_within_row or found[0].strip()):
                position = len(text)
                break
            value = bare if quoted is None else quoted.replace(quote * 2, quote)
            if quoted is not None or _SPECIAL.search(value):
                value = '"' + value.replace('"', '""') + '"'
            cells += [value, "," if goes_on else "\n"]
            position, is_within_row, row = found.end(), bool(goes_on), row + (not goes_on)
        yield "".join(cells)
        text = text[position:]
        if len(text) > MAX_RECORD_BYTES or (has_ended and text):
            raise MalformedError(row, "has a field that no terminator ends. Check the terminators")
