"""A result set as a CSV or Parquet file, which appears whole or not at all."""

from __future__ import annotations

import errno
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from headrace.errors import OperationalError, ProgrammingError, not_supported
from headrace.files import s3
from headrace.files.csv.options import parse_options
from headrace.files.paths import Format, format_of, is_url
from headrace.session.results import ResultSet
from headrace.types.arrow import public_arrow_type

_ROW_GROUP_ROWS = 1 << 17
_ROW_GROUP_BYTES = 64 << 20


def export(result: ResultSet, name: str, written: Mapping[str, str | int | bool]) -> None:
    """With OPENROWSET's options."""
    if is_url(name) and not s3.is_url(name):
        raise not_supported(f"Writing to the URL '{name}'")
    options = dict(written)
    asked = str(options.pop("FORMAT", "")).upper()
    format = Format.__members__.get(asked) if asked else format_of(name)
    if format is None:
        message = f"Cannot tell how to write '{name}'. Say FORMAT = 'CSV' or FORMAT = 'PARQUET'."
        raise ProgrammingError(message)
    allowed = {"FIELDTERMINATOR", "HEADER_ROW"} if format is Format.CSV else set()
    if refused := options.keys() - allowed:
        raise not_supported(f"Writing {format.value} with the option {min(refused)}")
    csv = parse_options(options)
    delimiter = csv.delimiter or ("\t" if name.lower().endswith(".tsv") else ",")
    try:
        with s3.uploading(name) if s3.is_url(name) else replacing(Path(name).expanduser()) as file:
            if format is Format.PARQUET:
                write_parquet(result, file)
            else:
                lines = csv_text(result, delimiter, has_header=csv.header is not False)
                file.writelines(map(str.encode, lines))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise OperationalError(f"Cannot write '{name}': {cause}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file is replaced only on success: the script may fail, or be reading that very file."""
    if path.exists() and (not path.is_file() or path.is_relative_to("/dev")):
        with open(path, "ab") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".headrace-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as kept:
            if target.exists():
                shutil.copymode(target, draft)
            with open(kept.fileno(), "wb", closefd=False) as file:  # The caller may close this.
                yield file
            os.fsync(kept.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_parquet(result: ResultSet, file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = [public_arrow_type(field.type) for field in result.fields]
    schema = pa.schema(list(zip(result.unique_names(), types, strict=True)))
    with pq.ParquetWriter(
        file, schema, compression="zstd", store_decimal_as_integer=True, write_page_checksum=True
    ) as writer:
        group = schema.empty_table()
        for chunk in result.chunks:
            group = pa.concat_tables([group, pa.Table.from_arrays(chunk.arrays(), schema=schema)])
            if len(group) >= _ROW_GROUP_ROWS or group.get_total_buffer_size() >= _ROW_GROUP_BYTES:
                writer.write_table(group)
                group = schema.empty_table()
        if len(group):
            writer.write_table(group)


def csv_text(result: ResultSet, delimiter: str = ",", *, has_header: bool = True) -> Iterator[str]:
    """RFC 4180's quoting under a header. NULL is an empty field, and the empty string is `""`."""
    special = re.compile(f'["\r\n{re.escape(delimiter)}]')

    def field(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if not text or special.search(text) else text

    def fields(texts: list[str | None]) -> list[str]:
        plain = [text or "" for text in texts]
        if "" in texts or special.search("".join(plain)):
            return ["" if text is None else field(text) for text in texts]
        return plain

    # A query that fails at once gives no text.
    first = list(itertools.islice(result.chunks, 1))
    if has_header:
        yield delimiter.join([field(each.name) for each in result.fields]) + "\n"
    for chunk in itertools.chain(first, result.chunks):
        rows = zip(*map(fields, chunk.texts()), strict=True)
        yield "\n".join([*map(delimiter.join, rows), ""])
