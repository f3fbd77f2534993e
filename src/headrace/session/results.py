"""What statements give back: result sets, messages and row counts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from headrace.types.arrow import from_values, raw_arrow_type, to_public
from headrace.types.sqltype import GUID, Field, SqlType, Value
from headrace.types.values import to_python, to_text

if TYPE_CHECKING:
    import pyarrow as pa

_T = TypeVar("_T")

# Arrow spells a decimal with an exponent when it has more zeros than this after the point.
_PLAIN_DECIMAL_SCALE = 6
_WORD_DIGITS = 18  # A decimal of so many is all in the first of its two words.


class Chunk:
    """Some rows of a result set, by column: Arrow arrays from a query, or lists of raw values.

    Only `arrays` and `texts` use Arrow's kernels. Each of those gives up the GIL, which takes 5 ms
    to get back from a busy thread, so `rows` does without.
    """

    def __init__(self, fields: Sequence[Field], columns: Sequence[pa.Array | list[Value]]) -> None:
        self._columns = list(zip(columns, [field.type for field in fields], strict=True))

    @classmethod
    def of_rows(cls, fields: Sequence[Field], rows: Sequence[Sequence[Value]]) -> Chunk:
        return cls(fields, [[row[position] for row in rows] for position in range(len(fields))])

    def __len__(self) -> int:
        return len(self._columns[0][0])

    def first(self, count: int) -> Chunk:
        fields = [Field("", type) for _, type in self._columns]
        return Chunk(fields, [column[:count] for column, _ in self._columns])

    def rows(self) -> list[tuple[Any, ...]]:
        """The rows as Python objects."""
        return list(zip(*[_objects(column, type) for column, type in self._columns], strict=True))

    def arrays(self) -> list[pa.Array]:
        """The columns in their public Arrow types."""
        return [to_public(_raw_array(column, type), type) for column, type in self._columns]

    def texts(self) -> list[list[str | None]]:
        """The columns as a result grid spells them, but with None for NULL."""
        return [_texts(column, type) for column, type in self._columns]

    def raw_array(self, position: int) -> pa.Array:
        column, type = self._columns[position]
        return from_values(column, type) if isinstance(column, list) else column

    def raw_values(self, position: int) -> list[Value]:
        return _raw_values(*self._columns[position])


@dataclass(frozen=True)
class ResultSet:
    """`chunks` runs the query, and raises its error. It ends when the next event is asked for."""

    fields: tuple[Field, ...]
    chunks: Iterator[Chunk]

    @classmethod
    def of_rows(cls, fields: tuple[Field, ...], rows: Sequence[Sequence[Value]]) -> ResultSet:
        return cls(fields, iter([Chunk.of_rows(fields, rows)]))

    def unique_names(self) -> list[str]:
        """The column names, for consumers that allow none to be blank or repeated."""
        written = {field.name for field in self.fields}
        names: dict[str, None] = {}
        for position, field in enumerate(self.fields, 1):
            name = field.name or f"column{position}"
            while name in names or (name != field.name and name in written):
                name += f"_{position}"
            names[name] = None
        return list(names)


@dataclass(frozen=True)
class ActualPlan(ResultSet):
    """STATISTICS PROFILE's result set. `tree` is the same plan, narrow enough for a terminal.

    It is plain, or if it is asked to be rich, has bars and findings.
    """

    tree: Callable[[bool], Sequence[str]]


@dataclass(frozen=True)
class TableDescription(ResultSet):
    """What SET FMTONLY gives for a table. Bulk loaders leave out the columns that it fills."""

    identity: str | None
    computed: Collection[str]


@dataclass(frozen=True)
class Message:
    text: str


@dataclass(frozen=True)
class RowCount:
    """Follows a statement that returned or stored rows, unless NOCOUNT is on."""

    count: int
    command: str = "INSERT"
    is_of_result: bool = False  # It counts the result set before it.


Event: TypeAlias = ResultSet | Message | RowCount


def _is_arrow_decimal(column: pa.Array | list[Value], type: SqlType) -> bool:
    return not isinstance(column, list) and type.is_exact and raw_arrow_type(type).byte_width > 8


def _listed(column: pa.Array | list[Value]) -> list[Any]:
    values: list[Any] = column if isinstance(column, list) else column.to_pylist()
    return values


def _raw_values(column: pa.Array | list[Value], type: SqlType) -> list[Value]:
    if isinstance(column, list) or not _is_arrow_decimal(column, type):
        return _listed(column)
    if type.precision <= _WORD_DIGITS and not column.null_count and len(column):
        words = memoryview(column.buffers()[1]).cast("B").cast("q")
        return list(words[2 * column.offset : 2 * (column.offset + len(column)) : 2])
    import pyarrow as pa

    unscaled = column.view(pa.decimal128(type.precision, 0)).to_pylist()
    return [None if value is None else int(value) for value in unscaled]


def _raw_array(column: pa.Array | list[Value], type: SqlType) -> pa.Array:
    if not isinstance(column, list):
        return column
    import pyarrow as pa

    arrow_type = raw_arrow_type(type)
    values = _objects(column, type) if pa.types.is_decimal(arrow_type) else column
    return pa.array(values, arrow_type)


def _objects(column: pa.Array | list[Value], type: SqlType) -> list[Any]:
    is_plain = type.is_integer or type.is_float or (type.is_string and type != GUID)
    if is_plain or _is_arrow_decimal(column, type):
        return _listed(column)
    return _convert_distinct(to_python, _listed(column), type)


def _texts(column: pa.Array | list[Value], type: SqlType) -> list[str | None]:
    if type.is_text:
        return _listed(column)
    if not isinstance(column, list) and type.is_exact and type.scale <= _PLAIN_DECIMAL_SCALE:
        return _listed(column.cast("string"))
    return _convert_distinct(to_text, _raw_values(column, type), type)


def _convert_distinct(
    convert: Callable[[Value, SqlType], _T], values: list[Value], type: SqlType
) -> list[_T | None]:
    """Convert each different value once, as columns repeat theirs. None stays None."""
    converted = {value: None if value is None else convert(value, type) for value in set(values)}
    return [converted[value] for value in values]


def raw_columns(fields: Sequence[Field], chunks: Iterable[Chunk]) -> list[pa.Array]:
    """All the rows, as one array for each field."""
    import pyarrow as pa

    held = [Chunk.of_rows(fields, []), *chunks]
    return [pa.concat_arrays([chunk.raw_array(n) for chunk in held]) for n in range(len(fields))]
