"""Self-contained HTML pages. Their data is JSON, which scripts only ever insert as text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING

from headrace.viewer.findings import findings_of
from headrace.viewer.model import Statement

if TYPE_CHECKING:
    import jinja2


@cache
def _templates() -> jinja2.Environment:
    import jinja2

    loader = jinja2.PackageLoader("headrace.viewer")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def plan_page(statements: Sequence[Statement]) -> str:
    described = [
        asdict(statement) | {"findings": list(map(asdict, findings_of(statement)))}
        for statement in statements
    ]
    return render("plan.html", statements=described)
