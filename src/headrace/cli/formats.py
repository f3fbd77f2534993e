"""A result set as a table, CSV or JSON: each yields its text a chunk of rows at a time."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import TypeAlias

from headrace.cli.terminal import CONTROL, on_one_line
from headrace.session import ResultSet, csv_text
from headrace.types.sqltype import Kind, SqlType

Texts: TypeAlias = list[str | None]

_MEASURED_ROWS = 1000  # A table's columns are as wide as these first rows need.
_MAX_PADDED_WIDTH = 200  # Or one long value would be paid for by every row.
_JSON_BITS = {"0": "false", "1": "true", None: "null"}
_json_string = json.JSONEncoder(ensure_ascii=False).encode


def table_text(result: ResultSet) -> Iterator[str]:
    """Aligned columns under a ruled heading, numbers to the right."""
    types = [field.type for field in result.fields]
    names = [on_one_line(field.name) for field in result.fields]
    chunks = (list(map(_table_cells, chunk.texts())) for chunk in result.chunks)

    widths = [max(_width(name), 1) for name in names]
    measured: list[list[list[str]]] = []
    rows = 0
    while rows < _MEASURED_ROWS and (columns := next(chunks, None)):
        measured.append(columns)
        rows += len(columns[0])
        for position, cells in enumerate(columns):
            widest = min(max(map(_width, cells), default=0), _MAX_PADDED_WIDTH)
            widths[position] = max(widths[position], widest)

    heading = [[name, "-" * width] for name, width in zip(names, widths, strict=True)]
    for columns in itertools.chain([heading], measured, chunks):
        padded = list(map(_pad, columns, widths, types))
        if not _is_number(types[-1]):
            padded[-1] = columns[-1]
        yield "\n".join([*map(" ".join, zip(*padded, strict=True)), ""])


def json_text(result: ResultSet) -> Iterator[str]:
    """An array of objects, one on each line. Numbers keep all their digits."""
    types = [field.type for field in result.fields]
    keys = [_json_string(name).replace("%", "%%") for name in result.unique_names()]
    template = "{" + ", ".join([f"{key}: %s" for key in keys]) + "}"
    opening = "[\n"
    for chunk in filter(len, result.chunks):
        rows = zip(*map(_json_values, chunk.texts(), types), strict=True)
        objects = ",\n".join([template % row for row in rows])
        yield opening + CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", objects)
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


FORMATS: dict[str, Callable[[ResultSet], Iterator[str]]] = {
    "table": table_text,
    "csv": csv_text,
    "json": json_text,
}


def _is_number(type: SqlType) -> bool:
    return type.is_exact or type.is_float


def _table_cells(texts: Texts) -> list[str]:
    cells = ["NULL" if text is None else text for text in texts]
    return cells if "".join(cells).isprintable() else list(map(on_one_line, cells))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _pad(cells: list[str], width: int, type: SqlType) -> list[str]:
    if _is_number(type) and "".join(cells).isascii():
        return [cell.rjust(width) for cell in cells]
    return [cell + " " * (width - _width(cell)) for cell in cells]


def _json_values(texts: Texts, type: SqlType) -> list[str]:
    if type.kind is Kind.BIT:
        return [_JSON_BITS[text] for text in texts]
    if _is_number(type):
        return [text or "null" for text in texts]
    return ["null" if text is None else _json_string(text) for text in texts]
