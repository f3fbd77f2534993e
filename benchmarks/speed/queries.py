"""A query's T-SQL, and the same query in DuckDB's dialect."""

from __future__ import annotations

import re
import string
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp

OWN_SQL = Path(__file__).with_name("sql")

_NAMED = re.compile(r"^-- ([\w.]+):.*?\n(.*?);$", re.MULTILINE | re.DOTALL)
_LABELLED = re.compile(r"(.*?)OPTION \(LABEL = '[^']*?0?(\d+\w?)'\);", re.DOTALL)
_INNERMOST_COMMENT = re.compile(r"/\*((?!/\*).)*?\*/", re.DOTALL)


@dataclass(frozen=True)
class Query:
    name: str
    text: str

    def at_maxdop(self, maxdop: int) -> str:
        return f"{self.text}\nOPTION (MAXDOP {maxdop})"

    def hinted(self, *hints: str) -> str:
        return f"{self.text}\nOPTION (USE HINT({', '.join(map(repr, hints))}))"

    @cached_property
    def tree(self) -> exp.Query:
        """With what sqlglot would mistranslate put right."""
        # Imported here to keep it out of the process that measures Headrace's memory.
        from benchmarks.speed.translation import parse

        return parse(self.text)

    @cached_property
    def duckdb_text(self) -> str:
        return self.tree.sql("duckdb")


def own_queries(suite: str) -> list[Query]:
    text = (OWN_SQL / f"{suite}.sql").read_text(encoding="utf-8")
    return [Query(*found) for found in _NAMED.findall(text)]


def labelled_queries(folder: Path) -> list[Query]:
    """Of the files `Query NN.sql`, whose queries each end with OPTION (LABEL = '... NN')."""
    texts = [path.read_text(encoding="utf-8-sig") for path in sorted(folder.glob("Query *.sql"))]
    script = "".join(texts)
    while _INNERMOST_COMMENT.search(script):
        script = _INNERMOST_COMMENT.sub("", script)
    queries = []
    for text, name in _LABELLED.findall(script):
        parts = [part.strip() for part in text.split(";") if part.strip()]
        suffixes = string.ascii_lowercase if len(parts) > 1 else [""]
        queries += map(Query, (f"Q{name.lower()}{suffix}" for suffix in suffixes), parts)
    return queries
