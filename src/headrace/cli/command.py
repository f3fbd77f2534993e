"""The command line. The engine is imported only once there is work for it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

from headrace.cli.sqlcmd import expanded
from headrace.cli.streams import open_output, read_script
from headrace.cli.terminal import report, report_error
from headrace.errors import Error, ProgrammingError

FAILED = 1
INTERRUPTED = 130  # As a shell reports SIGINT,
PIPE_CLOSED = 141  # and SIGPIPE.


_FORMATS = ("table", "csv", "json", "parquet")


def _pairs(
    context: click.Context, option: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"'{value}' is not of the form {option.metavar}.")
    return dict(value.split("=", 1) for value in values)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-d", "--database", metavar="FOLDER", help="Keep the database in this folder.")
@click.option("-Q", "--query", metavar="SQL", help="Run this script and exit.")
@click.option(
    "-i",
    "--input-file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Run the script in this UTF-8 or UTF-16 file and exit.",
)
@click.option(
    "-o",
    "--output-file",
    type=click.Path(path_type=Path, readable=False),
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
    "--schedulers",
    type=int,
    metavar="N",
    help="How many workers run at once.  [default: the usable CPUs]",
)
@click.option(
    "-t",
    "--timeout",
    type=click.FloatRange(0, 1e9),
    metavar="SECONDS",
    help="Cancel a script that takes longer.",
)
@click.option("--max-memory", metavar="SIZE", help="The engine's memory, such as 512MB or 4GB.")
@click.option(
    "-v",
    "--variable",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_pairs,
    help="Set a sqlcmd variable, which the script writes as $(NAME).",
)
@click.option(
    "--map-path",
    "paths",
    multiple=True,
    metavar="FROM=TO",
    callback=_pairs,
    help="Read the files that the script has under FROM from the local folder TO.",
)
@click.option("--clock", type=click.DateTime(), metavar="TIME", help="Pin GETDATE() to this time.")
@click.version_option(package_name="headrace", message="headrace %(version)s")
@click.pass_context
def main(
    context: click.Context,
    database: str | None,
    query: str | None,
    input_file: Path | None,
    output_file: Path | None,
    format_name: str | None,
    schedulers: int | None,
    timeout: float | None,
    max_memory: str | None,
    variables: dict[str, str],
    paths: dict[str, str],
    clock: datetime | None,
) -> None:
    """Run T-SQL over Parquet and CSV files, in parallel.

    With neither -Q nor -i, run the script on standard input or, in a terminal, start a shell.

    \b
      headrace -Q "SELECT TOP (5) * FROM 'sales.parquet'"
      headrace -i report.sql -o report.csv
    """
    if context.invoked_subcommand:
        if any(value not in (None, {}) for value in context.params.values()):
            raise click.UsageError(f"These options do not apply to {context.invoked_subcommand}.")
        return
    if query is not None and input_file is not None:
        raise click.UsageError("-Q and -i cannot be used together.")
    interactive = query is None and input_file is None and bool(sys.stdin and sys.stdin.isatty())
    if interactive and output_file is not None:
        raise click.UsageError("-o needs a script: give -Q or -i, or pipe one in.")

    extension = output_file.suffix[1:].lower() if output_file else ""
    format_name = format_name or (extension if extension in _FORMATS else "table")
    if format_name == "parquet" and output_file is None:
        raise click.UsageError("--format parquet needs a file: give -o.")
    with _exit_on_failure():
        from headrace.cli.printer import Printer
        from headrace.session import Engine, Session

        try:
            session = Session(Engine.open(database, schedulers, max_memory), paths, clock)
            session.timeout = timeout or 0
        except ProgrammingError as error:
            raise click.UsageError(error.message.replace("max_memory", "max-memory")) from error
        if interactive:
            from headrace.cli.shell import run_shell

            with open_output(None) as output:
                run_shell(session, Printer(output, format_name, plans_as_trees=True))
        else:
            script = read_script(input_file) if query is None else query
            with open_output(output_file) as output:
                Printer(output, format_name).run(session, expanded(script, variables))


@main.command()
def demo() -> None:
    """Generate data, join it in parallel, and show the plan."""
    with _exit_on_failure(), open_output(None) as output:
        from headrace.cli.demo import run_demo

        run_demo(output)


@contextmanager
def _exit_on_failure() -> Iterator[None]:
    try:
        yield
    except Error as error:
        report_error(error)
        sys.exit(FAILED)
    except KeyboardInterrupt:
        report("The query was cancelled.")
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard_standard_output()
        sys.exit(PIPE_CLOSED)
    except OSError as error:
        _discard_standard_output()
        report(f"Cannot write the results: {error.strerror}.")
        sys.exit(FAILED)
    except MemoryError:
        report("There is not enough memory.")
        sys.exit(FAILED)


def _discard_standard_output() -> None:
    """Or Python would try again to flush it, on exit, and print that failure."""
    if sys.stdout:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
