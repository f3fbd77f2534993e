"""Plans and sweeps, to and from files."""

from pathlib import Path

import click

from headrace.cli.streams import open_output, read_text
from headrace.cli.terminal import visible
from headrace.errors import DataError
from headrace.session import QueryPlan, plan_of_xml
from headrace.session.sweep import Sweep

_BAR_WIDTH = 30


def save_plan(plan: QueryPlan, path: Path) -> None:
    text = plan.xml() if path.suffix.lower() == ".sqlplan" else plan.html()
    with open_output(path) as output:
        output.write(text)


def draw_saved_plan(source: Path, page: Path | None) -> None:
    try:
        plan = plan_of_xml(read_text(source, "plan"))
    except DataError as error:
        raise DataError(f"'{source}' is not a plan that can be drawn. {error.message}") from None
    if page:
        save_plan(plan, page)
    click.echo(visible(str(plan)))


def show_sweep(sweep: Sweep, page: Path | None) -> None:
    longest = max(point.elapsed for point in sweep.points)
    click.echo(f"{'MAXDOP':>6} {'Elapsed ms':>11} {'CPU ms':>11} {'Memory MB':>10}")
    for dop, elapsed, cpu, memory in sweep.points:
        bar = "#" * round(_BAR_WIDTH * elapsed / longest)
        click.echo(f"{dop:>6} {elapsed:>11,.1f} {cpu:>11,.1f} {memory:>10,.1f}  {bar}")
    click.echo(f"\n{sweep.advice}")
    if page:
        with open_output(page) as output:
            output.write(sweep.html())
