"""The plans of a script or a file, as users hold them."""

from __future__ import annotations

import html
from collections.abc import Callable, Sequence
from functools import cached_property

from headrace.nesting import deep_recursion
from headrace.showplan import plan_xml
from headrace.viewer.findings import Finding, findings_of
from headrace.viewer.model import Statement
from headrace.viewer.own_plans import Run, statement_of
from headrace.viewer.pages import plan_page
from headrace.viewer.sqlplan import read_statements

_SHOWN_CHARACTERS = 80


class QueryPlan:
    """The plans of some statements. A notebook displays it, and `str` gives its findings."""

    def __init__(self, read: Callable[[], list[Statement]], write: Callable[[], str]) -> None:
        self._read, self._write = read, write

    @cached_property
    def _statements(self) -> list[Statement]:
        with deep_recursion:
            return self._read()

    @property
    def findings(self) -> list[Finding]:
        return [finding for statement in self._statements for finding in findings_of(statement)]

    def html(self) -> str:
        """One page, which needs no network."""
        return plan_page(self._statements)

    def xml(self) -> str:
        """Showplan XML, as in a .sqlplan file."""
        with deep_recursion:
            return self._write()

    def __str__(self) -> str:
        paragraphs = []
        for number, statement in enumerate(self._statements, start=1):
            if len(self._statements) > 1:
                start = " ".join(statement.text.split())[:_SHOWN_CHARACTERS]
                paragraphs.append(f"Statement {number}: {start}")
            paragraphs += list(map(str, findings_of(statement))) or ["No findings."]
        return "\n\n".join(paragraphs)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html())}"'
            ' title="Query plan" style="width: 100%; height: 760px; border: 0"></iframe>'
        )


def plan_of_runs(runs: Sequence[Callable[[], Run]]) -> QueryPlan:
    """Few plans are ever looked at, so no counter is read until then."""
    return QueryPlan(
        lambda: [statement_of(run()) for run in runs],
        lambda: plan_xml([run().statement for run in runs]),
    )


def plan_of_xml(text: str) -> QueryPlan:
    statements = read_statements(text)
    return QueryPlan(lambda: statements, lambda: text)
