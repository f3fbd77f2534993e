"""The command line. The engine is imported only once there is work for it."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from headrace.cli.exits import exit_on_failure
from headrace.cli.options import ScriptOptions, file_ending_in, script_options
from headrace.cli.serving import serve
from headrace.cli.streams import open_output
from headrace.errors import ProgrammingError

_FORMATS = ("table", "csv", "json", "parquet")
_FILE = click.Path(path_type=Path, readable=False)
_page_option = click.option(
    "-o",
    "--output-file",
    "page",
    type=_FILE,
    metavar="FILE.html",
    callback=file_ending_in(".html", ".htm"),
    help="Draw it on this page.",
)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@script_options
@click.option(
    "-o",
    "--output-file",
    type=_FILE,
    metavar="FILE",
    help="Write the results to this file, if the script succeeds.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(_FORMATS),
    help="How to write results.  [default: by -o's extension, or table]",
)
@click.option(
    "-t",
    "--timeout",
    type=click.FloatRange(0, 1e9),
    metavar="SECONDS",
    help="Cancel a script that takes longer.",
)
@click.option(
    "--plan",
    "plan_file",
    type=_FILE,
    metavar="FILE",
    callback=file_ending_in(".html", ".htm", ".sqlplan"),
    help="Save the actual plans, as a page (.html) or as showplan XML (.sqlplan).",
)
@click.version_option(package_name="headrace", message="headrace %(version)s")
@click.pass_context
def main(
    context: click.Context,
    /,
    output_file: Path | None,
    format_name: str | None,
    timeout: float | None,
    plan_file: Path | None,
    **given: Any,
) -> None:
    """Run T-SQL over Parquet and CSV files, in parallel.

    With neither -Q nor -i, run the script on standard input or, in a terminal, start a shell.

    \b
      headrace -Q "SELECT TOP (5) * FROM 'sales.parquet'"
      headrace -i report.sql -o report.csv --plan report.html
    """
    if context.invoked_subcommand:
        if any(value not in (None, {}) for value in context.params.values()):
            raise click.UsageError(f"These options do not apply to {context.invoked_subcommand}.")
        return
    options = ScriptOptions(**given)
    interactive = not options.has_script and bool(sys.stdin and sys.stdin.isatty())
    if interactive and output_file is not None:
        raise click.UsageError("-o needs a script: give -Q or -i, or pipe one in.")

    extension = output_file.suffix[1:].lower() if output_file else ""
    format_name = format_name or (extension if extension in _FORMATS else "table")
    if format_name == "parquet" and output_file is None:
        raise click.UsageError("--format parquet needs a file: give -o.")
    with exit_on_failure():
        from headrace.cli.printer import Printer

        session = options.session()
        session.timeout = timeout or 0

        def run(printer: Printer, script: str) -> None:
            printer.run(session, script)
            if plan_file and (plan := session.last_plan):
                from headrace.cli.plans import save_plan

                save_plan(plan, plan_file)
            elif plan_file and not interactive:
                raise ProgrammingError("The script ran, but none of its statements had a plan.")

        if interactive:
            from headrace.cli.shell import run_shell

            with open_output(None) as output:
                run_shell(session, partial(run, Printer(output, format_name, plans_as_trees=True)))
        else:
            script = options.script()
            with open_output(output_file) as output:
                run(Printer(output, format_name), script)


@main.command()
@click.argument("source", type=_FILE, metavar="FILE.sqlplan")
@_page_option
def plan(source: Path, page: Path | None) -> None:
    """Print the findings of a saved plan, SQL Server's or Headrace's."""
    with exit_on_failure():
        from headrace.cli.plans import draw_saved_plan

        draw_saved_plan(source, page)


@main.command("sweep")
@script_options
@_page_option
@click.option("--runs", type=click.IntRange(1, 1000), default=5, help="Timed runs at each DOP.")
def sweep_degrees(page: Path | None, runs: int, **given: Any) -> None:
    """Time a query at each DOP, and recommend a MAXDOP.

    The script's last batch is repeated, and may only read. Those before it run once.
    """
    options = ScriptOptions(**given)
    with exit_on_failure():
        from headrace.cli.plans import show_sweep
        from headrace.session.sweep import sweep

        show_sweep(sweep(options.session(), options.script(), runs), page)


@main.command()
def demo() -> None:
    """Generate data, join it in parallel, and show the plan."""
    with exit_on_failure(), open_output(None) as output:
        from headrace.cli.demo import run_demo

        run_demo(output)


main.add_command(serve)
