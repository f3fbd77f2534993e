"""The interactive shell."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.sql import TransactSqlLexer

from headrace.cli.completion import NameCompleter
from headrace.cli.terminal import report, report_error
from headrace.errors import Error
from headrace.session import Session, is_complete

_GREETING = "End a statement with ; or a batch with GO. Tab completes. Ctrl-C stops. EXIT leaves."
_FAREWELLS = ("EXIT", "QUIT")


def run_shell(session: Session, run: Callable[[str], None]) -> None:
    completer = NameCompleter()
    prompt: PromptSession[str] = PromptSession(
        "1> ",
        multiline=True,
        prompt_continuation=lambda width, line, is_wrapped: "" if is_wrapped else f"{line + 1}> ",
        key_bindings=_enter_runs_when_complete(),
        history=_history(),
        lexer=PygmentsLexer(TransactSqlLexer),
        completer=completer,
        complete_while_typing=False,
    )
    print(_GREETING, flush=True)
    while True:
        with suppress(Error):
            completer.names = session.names()
        try:
            script = prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if _is_farewell(script):
            return
        try:
            started = time.perf_counter()
            run(script)
            if script.strip():
                report(f"Time: {(time.perf_counter() - started) * 1000:,.0f} ms")
        except Error as error:
            report_error(error)
        except KeyboardInterrupt:
            report("\nThe query was cancelled.")


def _is_farewell(text: str) -> bool:
    return text.strip().removesuffix(";").upper() in _FAREWELLS


def _enter_runs_when_complete() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter")
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.apply_completion(buffer.complete_state.current_completion)
        elif not buffer.text.strip() or _is_farewell(buffer.text) or is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return bindings


def _history() -> History:
    """Kept in a file that only its owner can read, if one can be made."""
    root = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = Path(root, "headrace", "history")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
