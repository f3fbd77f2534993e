"""Tables as lists of immutable column segments, and files and frames read as the same."""

from headrace.storage.buffer_pool import BufferPool
from headrace.storage.editing import LocatedTable, with_values, without_rows
from headrace.storage.external import ExternalTable
from headrace.storage.growth import grown
from headrace.storage.segment import Keeper, Partitions, Segment
from headrace.storage.stored import StoredTable
from headrace.storage.table import Table
from headrace.storage.tail import DuplicateKeyError, TailedTable

__all__ = [
    "BufferPool",
    "DuplicateKeyError",
    "ExternalTable",
    "Keeper",
    "LocatedTable",
    "Partitions",
    "Segment",
    "StoredTable",
    "Table",
    "TailedTable",
    "grown",
    "with_values",
    "without_rows",
]
