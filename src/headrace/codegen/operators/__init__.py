"""A translator for each physical operator. Importing this package registers them all."""

from headrace.codegen.operators import (
    aggregate,
    exchange,
    generate,
    hash_join,
    loops,
    merge_join,
    recursion,
    scan,
    simple,
    sinks,
    sort,
    transfer,
    window,
)
from headrace.codegen.operators.base import Translation

__all__ = [
    "Translation",
    "aggregate",
    "exchange",
    "generate",
    "hash_join",
    "loops",
    "merge_join",
    "recursion",
    "scan",
    "simple",
    "sinks",
    "sort",
    "transfer",
    "window",
]
