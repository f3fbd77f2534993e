"""`headrace serve`."""

import logging
import os
import signal
import threading
from pathlib import Path
from typing import Any

import click

from headrace.cli.exits import exit_on_failure
from headrace.cli.options import engine_options, open_engine

_PASSWORD_VARIABLE = "HEADRACE_SA_PASSWORD"
_LONGEST_PASSWORD = 128  # As much as a login can carry.
_POLL_SECONDS = 0.2
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@engine_options
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=1433,
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
@click.option(
    "--allow-folder",
    "allowed_folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Let clients read and write the files under this folder.",
)
@click.option("--certificate", type=_FILE, help="A PEM certificate.  [default: a generated one]")
@click.option("--key", type=_FILE, help="Its PEM key, unless that is in the same file.")
@click.option(
    "--require-tls",
    "requires_tls",
    is_flag=True,
    help="Encrypt everything on loopback too, as on any other address.",
)
def serve(
    database: str | None,
    schedulers: int | None,
    max_memory: str | None,
    cluster: str | None,
    **given: Any,
) -> None:
    """Serve SQL Server's clients, over TDS.

    The login is sa, and its password is taken from HEADRACE_SA_PASSWORD.
    """
    password = os.environ.pop(_PASSWORD_VARIABLE, "")
    if not 0 < len(password) <= _LONGEST_PASSWORD:
        message = f"Set {_PASSWORD_VARIABLE} to a password of 1 to {_LONGEST_PASSWORD} characters."
        raise click.UsageError(message)
    if given["key"] and not given["certificate"]:
        raise click.UsageError("--key needs --certificate.")
    from headrace.tds import Server, Settings

    logging.basicConfig(format="%(asctime)s %(message)s")
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with (
        exit_on_failure(),
        Server(
            open_engine(database, schedulers, max_memory, cluster), Settings(password, **given)
        ) as server,
    ):
        host, port = server.address
        click.echo(f"Listening on {f'[{host}]' if ':' in host else host}:{port}")
        # A signal that comes to another thread is handled only when this one wakes.
        while not stopping.wait(_POLL_SECONDS):
            pass
