"""One CSV file as ranges of records, and each range as columns of text."""

import codecs
import io
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, SupportsIndex

import pyarrow as pa
import pyarrow.csv

from headrace import interruption
from headrace.errors import OperationalError
from headrace.files.csv.heading import SAMPLE_BYTES, not_utf8, read_heading
from headrace.files.csv.options import CsvOptions
from headrace.files.csv.records import (
    MAX_RECORD_BYTES,
    ByteRange,
    MalformedError,
    Record,
    count_lines,
)
from headrace.files.csv.terminators import as_plain_csv
from headrace.files.file import File, pin

_READING = {"utf-8": "utf-8-sig"}


class CsvText:
    def __init__(self, file: File, options: CsvOptions) -> None:
        self.file, self._options = file, options
        is_ready = options.encoding == "utf-8" and options.is_plain
        self._utf8 = file if is_ready else self._transcode(options)
        if not options.is_plain:
            options = replace(options, delimiter=",", terminator="\n", quote='"')
        with self._utf8.open() as binary:
            start = len(codecs.BOM_UTF8) if binary.read(3) == codecs.BOM_UTF8 else 0
            binary.seek(start)
            stream = io.TextIOWrapper(binary, "latin-1", newline="")
            try:
                self._read_structure(stream, start, options)
            except MalformedError as error:
                raise file.error(error) from None
            finally:
                stream.detach()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Another node cannot see a transcoded copy, and makes its own."""
        if self._utf8 is self.file:
            return super().__reduce_ex__(protocol)
        return CsvText, (self.file, self._options)

    def _transcode(self, options: CsvOptions) -> File:
        """A copy as plain CSV in UTF-8, which lasts as long as this object."""
        encoding = options.encoding
        with self.file.open() as binary:
            descriptor, path = tempfile.mkstemp(prefix="headrace-", suffix=".csv")
            weakref.finalize(self, os.unlink, path)
            with open(descriptor, "w", encoding="utf-8", newline="") as copy:
                stream = io.TextIOWrapper(binary, _READING.get(encoding, encoding), newline="")
                blocks: Iterator[str] = iter(partial(stream.read, SAMPLE_BYTES), "")
                if not options.is_plain:
                    delimiter = options.delimiter or ","
                    blocks = as_plain_csv(stream, delimiter, options.terminator, options.quote)
                try:
                    for block in blocks:
                        interruption.check()
                        copy.write(block)
                except MalformedError as error:
                    raise self.file.error(error) from None
                except UnicodeError:
                    raise self.file.error(f"It is not in the encoding {encoding}") from None
                finally:
                    stream.detach()
                copy.write("\n")  # So that the copy of a lone byte-order mark is not empty.
        return replace(pin(path), name=self.file.name)

    def _read_structure(self, stream: io.TextIOWrapper, start: int, options: CsvOptions) -> None:
        line = options.first_row or 1
        start += sum(map(len, islice(stream, line - 1)))
        sample = stream.read(SAMPLE_BYTES) + stream.readline(MAX_RECORD_BYTES)
        if "\0" in sample.partition("\n")[0]:
            raise not_utf8(line)
        heading = read_heading(sample, line, options)
        self.dialect, self.names = heading.dialect, heading.names
        if heading.header:
            self.dialect.check_closed(sample[: heading.header.stop], line)
            start += heading.header.stop
            line += count_lines(sample[: heading.header.stop])
        stream.seek(start)
        self.ranges = list(self.dialect.cut(stream, start, line))

    def _bytes(self, span: ByteRange) -> bytes:
        with self._utf8.open() as stream:
            stream.seek(span.start)
            return stream.read(span.stop - span.start)

    def parse(self, span: ByteRange, positions: Sequence[int]) -> tuple[int, dict[int, pa.Array]]:
        """The number of rows, and the cells at some positions. An empty, unquoted cell is NULL."""
        data = self._bytes(span)
        if span.has_blank_rows or self.dialect.spaced:
            data = self.dialect.without_filler(data.decode("latin-1")).encode("latin-1")
        if not data or data.startswith(codecs.BOM_UTF8):
            data = b"\n" + data  # pyarrow refuses the one, and would drop the other.
        wanted = [str(position) for position in sorted(set(positions))]
        try:
            table = pyarrow.csv.read_csv(
                _arrow_copy(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=[str(position) for position in range(len(self.names))],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=self.dialect.quote,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted or ["0"],
                    column_types=dict.fromkeys(["0", *wanted], pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowException as error:
            raise self._diagnose(span, error) from None
        return table.num_rows, {int(name): _one_array(table[name]) for name in wanted}

    def _records(self, span: ByteRange) -> Iterator[Record]:
        return self.dialect.records(self._bytes(span).decode("latin-1"), span.first_line)

    def line_of(self, span: ByteRange, row: int) -> int:
        return next(islice(self._records(span), row, None)).line

    def _diagnose(self, span: ByteRange, error: Exception) -> OperationalError:
        """pyarrow counts rows within the range, so find the line again."""
        for record in self._records(span):
            if len(record.cells) != len(self.names):
                return self.file.error(
                    f"Line {record.line} has {len(record.cells)} field(s) separated by "
                    f"{self.dialect.delimiter!r}, where the first row has {len(self.names)}. "
                    "Mend the line, or check FIELDTERMINATOR, FIELDQUOTE and FIRSTROW"
                )
            try:
                ",".join(record.cells).encode("latin-1").decode()
            except UnicodeDecodeError:
                return self.file.error(not_utf8(record.line))
        return self.file.error(error)


def _arrow_copy(data: bytes) -> pa.Buffer:
    """Arrow's I/O thread may free the buffer as Python exits, when it must not need the GIL."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])
