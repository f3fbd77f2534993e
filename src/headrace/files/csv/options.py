"""OPENROWSET's options for CSV, checked."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from headrace.errors import ProgrammingError, not_supported

_Choice = TypeVar("_Choice")

_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r", "\\\\": "\\", "\\0": "\0"}
_CODE_PAGE_NAMES = {"ACP": "cp1252", "RAW": "cp1252", "OEM": "cp437", "65001": "utf-8"}
TABLE_WIDTH = "$TABLE WIDTH"  # The option by which BULK INSERT says how many fields it takes.
_LONGEST_TERMINATOR = 10
_TRUTHS = {"TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class CsvOptions:
    """None stands for what is to be found out from the file."""

    delimiter: str | None
    terminator: str
    quote: str
    first_row: int | None
    header: bool | None
    encoding: str
    date_order: str | None
    decimal_mark: str | None
    table_width: range | None  # The numbers of fields that fit the table.

    @property
    def is_plain(self) -> bool:
        """Whether its rows are lines, and a byte parts their fields."""
        return self.terminator == "\n" and _is_one_byte(self.delimiter or ",")


def parse_options(options: Mapping[str, str | int | bool]) -> CsvOptions:
    unread = {name: str(value) for name, value in options.items()}
    _choose(unread, "PARSER_VERSION", {"1.0": 1, "2.0": 2})  # Both read a file alike.
    terminator = _terminator(unread, "ROWTERMINATOR") or "\n"
    parsed = CsvOptions(
        delimiter=_terminator(unread, "FIELDTERMINATOR"),
        terminator="\n" if terminator in ("\r\n", "\r") else terminator,
        quote=_character(unread, "FIELDQUOTE") or '"',
        first_row=_first_row(unread),
        header=_choose(unread, "HEADER_ROW", _TRUTHS),
        encoding=_encoding(unread),
        date_order=_choose(unread, "DATEFORMAT", {"DMY": "dmy", "MDY": "mdy"}),
        decimal_mark=_choose(unread, "DECIMAL_SEPARATOR", {".": ".", ",": ","}),
        table_width=range(*map(int, widths.split()))
        if (widths := unread.pop(TABLE_WIDTH, ""))
        else None,
    )
    if unread:
        raise not_supported(f"The OPENROWSET option {min(unread)}")
    if len({parsed.delimiter, parsed.terminator, parsed.quote}) < 3:
        raise ProgrammingError("FIELDTERMINATOR, ROWTERMINATOR and FIELDQUOTE must differ.")
    return parsed


def _invalid(name: str, value: str, expected: str) -> ProgrammingError:
    return ProgrammingError(f"'{value}' is not a valid value for {name}. It must be {expected}.")


def _choose(unread: dict[str, str], name: str, choices: dict[str, _Choice]) -> _Choice | None:
    value = unread.pop(name, None)
    if value is not None and value.upper() not in choices:
        raise _invalid(name, value, " or ".join(f"'{choice}'" for choice in choices))
    return None if value is None else choices[value.upper()]


def _unescape(spelling: str) -> str:
    if re.fullmatch("0[xX](?:[0-9a-fA-F]{2})+", spelling):
        return bytes.fromhex(spelling[2:]).decode("latin-1")
    return re.sub(r"\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), spelling)


def _is_one_byte(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in "\0\r\n"


def _terminator(unread: dict[str, str], name: str) -> str | None:
    spelling = unread.pop(name, None)
    if spelling is not None and not 0 < len(_unescape(spelling)) <= _LONGEST_TERMINATOR:
        raise _invalid(name, spelling, f"1 to {_LONGEST_TERMINATOR} characters")
    return spelling and _unescape(spelling)


def _character(unread: dict[str, str], name: str) -> str | None:
    spelling = unread.pop(name, None)
    if spelling is None:
        return None
    character = _unescape(spelling)
    if not _is_one_byte(character):
        raise not_supported(f"{name} = '{spelling}', which is not one ASCII character in a line,")
    return character


def _first_row(unread: dict[str, str]) -> int | None:
    value = unread.pop("FIRSTROW", None)
    if value is not None and not re.fullmatch("[1-9][0-9]{0,17}", value):
        raise _invalid("FIRSTROW", value, "a line number, from 1")
    return None if value is None else int(value)


def _encoding(unread: dict[str, str]) -> str:
    code_page = unread.pop("CODEPAGE", "65001").upper()
    if _choose(unread, "DATAFILETYPE", {"CHAR": False, "WIDECHAR": True}):
        return "utf-16"
    try:
        return _CODE_PAGE_NAMES.get(code_page) or codecs.lookup(f"cp{int(code_page)}").name
    except (LookupError, ValueError):
        raise not_supported(f"CODEPAGE = '{code_page}'") from None
