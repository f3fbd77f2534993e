"""CSV files as a Source: a piece for each range of records."""

import operator
import os
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from headrace import interruption
from headrace.files import arrays
from headrace.files.csv.decoding import Decoder
from headrace.files.csv.inference import Doubt, Survey, decide, survey
from headrace.files.csv.options import parse_options
from headrace.files.csv.records import ByteRange
from headrace.files.csv.text import CsvText
from headrace.files.file import File
from headrace.files.layout import FileColumn, Layout, Rowset, match_columns
from headrace.files.source import ColumnFacts, Source
from headrace.functions import faults
from headrace.types.sqltype import Field

_MOST_SURVEY_THREADS = 4  # Each holds a range, and several copies of it.
_POLL_SECONDS = 0.02


def open_csv(
    files: Sequence[File],
    written_options: Mapping[str, str | int | bool],
    declared: Sequence[FileColumn] | None,
) -> Source:
    options = parse_options(written_options)
    if options.header is None and (declared or options.first_row):
        options = replace(options, header=False)  # As in SQL Server, the first row read is data.
    if declared and not options.header:
        declared = [
            column if column.ordinal is not None else replace(column, ordinal=ordinal)
            for ordinal, column in enumerate(declared, 1)
        ]
    texts = [CsvText(file, options) for file in files]
    layout = match_columns(files, [text.names for text in texts], declared)
    decoders: Sequence[Decoder | Doubt]
    if declared:
        day_first = options.date_order == "dmy"
        decoders = [Decoder(c.field.type, options.decimal_mark, day_first) for c in declared]
    else:
        surveys = _survey(texts, layout)
        if _ends_in_delimiter(texts, layout) and surveys[-1].readings is None:
            surveys.pop()
        decoders = decide(surveys, options, texts[0].dialect.delimiter)
    fields = tuple(Field(name, d.type) for name, d in zip(layout.names, decoders, strict=False))
    pieces = [
        _Range(text, span, fields, decoders, positions)
        for text, positions in zip(texts, layout.positions, strict=True)
        for span in text.ranges
    ]
    return Rowset(fields, pieces)


def _ends_in_delimiter(texts: list[CsvText], layout: Layout) -> bool:
    """Whether the last column is only what follows a delimiter at the end of a header."""
    names = texts[0].names
    return len(names) == len(layout.names) and any(names) and not names[-1]


def _survey(texts: list[CsvText], layout: Layout) -> list[Survey]:
    def survey_range(text: CsvText, span: ByteRange, positions: list[int | None]) -> list[Survey]:
        _, cells = text.parse(span, range(len(text.names)))
        return [Survey() if position is None else survey(cells[position]) for position in positions]

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_SURVEY_THREADS))
    try:
        futures = [
            pool.submit(survey_range, text, span, positions)
            for text, positions in zip(texts, layout.positions, strict=True)
            for span in text.ranges
        ]
        for future in futures:
            while wait([future], _POLL_SECONDS).not_done:
                interruption.check()
            future.result()  # The first fault in the file is raised at once.
        ranges = [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [
        reduce(operator.and_, (its_surveys[column] for its_surveys in ranges), Survey())
        for column in range(len(layout.names))
    ]


@dataclass(frozen=True, eq=False)
class _Range:
    text: CsvText
    span: ByteRange
    fields: tuple[Field, ...]
    decoders: Sequence[Decoder | Doubt]
    positions: list[int | None]
    key: Hashable = field(default_factory=object)  # A changed file gets new pieces.

    @property
    def name(self) -> str:
        return self.text.file.name

    @property
    def row_count(self) -> int:
        return self.span.line_count

    def facts(self, ordinal: int) -> ColumnFacts:
        return ColumnFacts()

    def read(self, ordinals: Sequence[int]) -> tuple[int, list[pa.Array]]:
        positions = [self.positions[ordinal] for ordinal in ordinals]
        count, cells = self.text.parse(self.span, [at for at in positions if at is not None])
        return count, [
            arrays.nulls(count, self.fields[ordinal].type)
            if position is None
            else self._decode(ordinal, cells[position])
            for ordinal, position in zip(ordinals, positions, strict=True)
        ]

    def _decode(self, ordinal: int, cells: pa.Array) -> pa.Array:
        decoder, column = self.decoders[ordinal], self.fields[ordinal]
        if isinstance(decoder, Doubt):
            found = pc.match_substring(cells, decoder.value)
            place = f" on line {self._line(arrays.first_true(found))}" if found.true_count else ""
            raise self.text.file.error(
                f"In column '{column.name}', {faults.quoted(decoder.value)}{place} "
                f"{decoder.advice} in OPENROWSET, or give the column a type in a WITH clause"
            )
        try:
            return decoder.decode(cells)
        except arrays.BadValueError as error:
            line = self._line(error.row)
            if line == 1:
                hint = "If the first line is a header, say HEADER_ROW = TRUE or FIRSTROW = 2."
                error.args = (f"{error} {hint}",)
            raise error.at(f"file '{self.name}', line {line}", column) from None

    def _line(self, row: int) -> int:
        return self.text.line_of(self.span, row)
