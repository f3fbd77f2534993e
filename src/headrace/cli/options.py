"""The options of every command that runs a script, and the session that they describe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from headrace.cli.sqlcmd import expanded
from headrace.cli.streams import read_text
from headrace.errors import ProgrammingError

if TYPE_CHECKING:
    from headrace.session import Engine, Session

F = TypeVar("F", bound=Callable[..., Any])


def _pairs(
    context: click.Context, option: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"'{value}' is not of the form {option.metavar}.")
    return dict(value.split("=", 1) for value in values)


_ENGINE_OPTIONS = [
    click.option("-d", "--database", metavar="FOLDER", help="Keep the database in this folder."),
    click.option(
        "--schedulers",
        type=int,
        metavar="N",
        help="How many workers run at once.  [default: the usable CPUs]",
    ),
    click.option("--max-memory", metavar="SIZE", help="The engine's memory, such as 512MB or 4GB."),
    click.option(
        "--cluster", metavar="ADDRESS", help="Run queries on the Ray cluster at HOST:PORT, or auto."
    ),
    click.option(
        "--map-path",
        "paths",
        multiple=True,
        metavar="FROM=TO",
        callback=_pairs,
        help="Read the files that the script has under FROM from the local folder TO.",
    ),
]
_SCRIPT_OPTIONS = [
    click.option("-Q", "--query", metavar="SQL", help="The script to run."),
    click.option(
        "-i",
        "--input-file",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="A UTF-8 or UTF-16 file of the script to run.",
    ),
    click.option(
        "-v",
        "--variable",
        "variables",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="Set a sqlcmd variable, which the script writes as $(NAME).",
    ),
    click.option(
        "--clock", type=click.DateTime(), metavar="TIME", help="Pin GETDATE() to this time."
    ),
]


def engine_options(command: F) -> F:
    for option in reversed(_ENGINE_OPTIONS):
        command = option(command)
    return command


def script_options(command: F) -> F:
    command = engine_options(command)
    for option in reversed(_SCRIPT_OPTIONS):
        command = option(command)
    return command


def open_engine(
    database: str | None, schedulers: int | None, max_memory: str | None, cluster: str | None
) -> Engine:
    from headrace.session import Engine

    try:
        return Engine.open(database, schedulers, max_memory, cluster)
    except ProgrammingError as error:
        raise click.UsageError(error.message.replace("max_memory", "max-memory")) from error


def file_ending_in(*suffixes: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"'{path}' must end in {' or '.join(suffixes)}.")
        return path

    return check


@dataclass(frozen=True)
class ScriptOptions:
    database: str | None
    query: str | None
    input_file: Path | None
    schedulers: int | None
    max_memory: str | None
    cluster: str | None
    variables: dict[str, str]
    paths: dict[str, str]
    clock: datetime | None

    def __post_init__(self) -> None:
        if self.query is not None and self.input_file is not None:
            raise click.UsageError("-Q and -i cannot be used together.")

    @property
    def has_script(self) -> bool:
        return self.query is not None or self.input_file is not None

    def script(self) -> str:
        text = read_text(self.input_file) if self.query is None else self.query
        return expanded(text, self.variables)

    def session(self) -> Session:
        from headrace.session import Session

        engine = open_engine(self.database, self.schedulers, self.max_memory, self.cluster)
        return Session(engine, self.paths, self.clock)
