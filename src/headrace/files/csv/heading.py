"""What the first lines of a CSV file tell: its delimiter, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from headrace.files.csv.options import CsvOptions
from headrace.files.csv.records import Dialect, MalformedError, Record

SAMPLE_BYTES = 2**20
MAX_COLUMNS = 30_000
_SAMPLE_RECORDS = 100
_DELIMITERS = (",", ";", "\t", "|")
_VALUE = re.compile(r"[-+]?[.,]?[0-9][-+0-9.,:/ TZeE]*|true|false", re.IGNORECASE)
_YEAR_OR_DATE = re.compile(r"(?:19|20)[0-9]{2}(?:-[0-9]{2}){0,2}")


@dataclass(frozen=True)
class Heading:
    dialect: Dialect
    names: list[str]  # Blank where the file has none.
    header: Record | None


def read_heading(sample: str, line: int, options: CsvOptions) -> Heading:
    """`sample` is whole lines from the start of the table, which is on `line`."""
    candidates = [options.delimiter] if options.delimiter else _DELIMITERS
    dialects = [Dialect(d, options.quote) for d in candidates if d != options.quote]
    samples = {dialect: _first_records(dialect, sample, line) for dialect in dialects}
    dialect = _choose_dialect(samples)
    records = samples[dialect]
    if options.table_width and not records:
        return Heading(dialect, [""] * options.table_width[-1], None)
    if not records:
        raise MalformedError(line, "and those after it hold no rows")
    if len(records[0].cells) > MAX_COLUMNS:
        raise MalformedError(records[0].line, f"has more than {MAX_COLUMNS:,} fields")
    if options.table_width and len(records[0].cells) not in options.table_width:
        raise MalformedError(
            records[0].line,
            f"has {len(records[0].cells)} field(s) separated by {dialect.delimiter!r}, where the "
            f"table has {options.table_width[-1]} columns. Check FIELDTERMINATOR, ROWTERMINATOR, "
            "FIRSTROW and FORMAT",
        )
    after_delimiters = records[0].cells[1:]
    is_spaced = after_delimiters and all(cell.startswith(" ") for cell in after_delimiters)
    if is_spaced and not options.delimiter:
        dialect = Dialect(dialect.delimiter, dialect.quote, spaced=True)
        records = _first_records(dialect, sample, line)
    if options.first_row is None and options.header is None:
        _refuse_title(records)
    first = records[0]
    has_header = _looks_like_header(records) if options.header is None else options.header
    if not has_header:
        return Heading(dialect, [""] * len(first.cells), None)
    return Heading(dialect, [_name(cell, first.line) for cell in first.cells], first)


def _first_records(dialect: Dialect, sample: str, line: int) -> list[Record]:
    return list(islice(dialect.records(sample, line), _SAMPLE_RECORDS))


def not_utf8(line: int) -> MalformedError:
    return MalformedError(
        line,
        "is not UTF-8. Give the file's encoding, such as CODEPAGE = '1252', "
        "or DATAFILETYPE = 'widechar' for UTF-16",
    )


def _name(cell: str, line: int) -> str:
    try:
        return cell.encode("latin-1").decode().strip()
    except UnicodeDecodeError:
        raise not_utf8(line) from None


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, the greater of a tie, and how many records have it."""
    widths = Counter(len(record.cells) for record in records)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _choose_dialect(samples: dict[Dialect, list[Record]]) -> Dialect:
    """The delimiter that splits the first record, and the others most evenly."""

    def merit(dialect: Dialect) -> tuple[bool, float]:
        records = samples[dialect]
        width, count = _usual_width(records)
        first_width = len(records[0].cells) if records else 1
        if first_width > 1:
            agreeing = sum(len(record.cells) == first_width for record in records)
            if agreeing == len(records):
                return True, 1
        return False, count / len(records) if width > 1 else (first_width > 1) / _SAMPLE_RECORDS

    best = max(map(merit, samples))
    tied = [dialect for dialect in samples if merit(dialect) == best]
    if not best[0]:
        # Decimal commas can split rows as evenly as the delimiter does, but into fewer cells.
        return max(tied, key=lambda d: _usual_width(samples[d])[0]) if best[1] else tied[0]
    tabs = [dialect for dialect in tied if dialect.delimiter == "\t"]
    if len(tied) > 1 and not tabs:
        first, second = (dialect.delimiter for dialect in tied[:2])
        raise MalformedError(
            samples[tied[0]][0].line,
            f"and those after it split evenly at both '{first}' and '{second}'. "
            "Say which with FIELDTERMINATOR",
        )
    return (tabs or tied)[0]


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def _refuse_title(records: list[Record]) -> None:
    """A title is a shorter line above the table, which a spreadsheet pads with delimiters."""
    width, count = _usual_width(records)
    first = records[0]
    is_short = len(first.cells) < width and count > 1
    is_padded = 2 * _filled(first) <= width and bool(first.cells[0].strip())
    if not (is_short or is_padded):
        return
    full = (r for r in records[1:] if len(r.cells) == width and 2 * _filled(r) > width)
    header = next(full, None)
    if header is not None and not any(map(_is_value, header.cells)):
        raise MalformedError(
            first.line,
            f"looks like a title above a table that starts on line {header.line}. If so, use "
            f"OPENROWSET with FIRSTROW = {header.line}, HEADER_ROW = TRUE. "
            "If not, give FIELDTERMINATOR and HEADER_ROW",
        )


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _looks_like_header(records: list[Record]) -> bool:
    """Words are a header, and numbers or dates are data, unless they could well be names."""
    first, *rest = records
    values = [cell.strip() for cell in first.cells if _is_value(cell)]
    if not values:
        return True
    columns = zip(*(record.cells for record in rest), strict=False)
    below = [
        (cell, list(filter(str.strip, cells)))
        for cell, cells in zip(first.cells, columns, strict=False)
    ]
    has_word_over_values = any(
        cell.strip() and not _is_value(cell) and cells and all(map(_is_value, cells))
        for cell, cells in below
    )
    # Such as the years of a pivoted table, or the numbers that pandas gives unnamed columns.
    has_period_over_amounts = any(
        _YEAR_OR_DATE.fullmatch(cell.strip()) and cells and not any(map(_YEAR_OR_DATE.match, cells))
        for cell, cells in below
    )
    are_periods = has_period_over_amounts and all(map(_YEAR_OR_DATE.fullmatch, values))
    are_counted = len(values) > 1 and values == [str(number) for number in range(len(values))]
    if has_word_over_values and are_periods:
        return True
    if has_word_over_values or are_periods or are_counted:
        raise MalformedError(
            first.line,
            "could be a header or a row of data. "
            "Use OPENROWSET with HEADER_ROW = TRUE or HEADER_ROW = FALSE",
        )
    return False
