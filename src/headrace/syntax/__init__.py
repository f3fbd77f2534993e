"""T-SQL text to a syntax tree."""

from headrace.syntax.batches import Batch, split_batches
from headrace.syntax.statement_parser import (
    parse,
    parse_condition,
    parse_expression,
    parse_parameters,
)

__all__ = [
    "Batch",
    "parse",
    "parse_condition",
    "parse_expression",
    "parse_parameters",
    "split_batches",
]
