"""Runs scripts and prints their events as they come."""

import sys
from contextlib import closing, nullcontext
from typing import TextIO

from headrace.cli.formats import FORMATS
from headrace.cli.progress import ProgressBar
from headrace.cli.terminal import on_one_line, report, visible
from headrace.errors import ProgrammingError
from headrace.session import ActualPlan, Event, Message, ResultSet, RowCount, Session, write_parquet


class Printer:
    """Only a table holds more than rows. Otherwise messages go to standard error."""

    def __init__(self, output: TextIO, format_name: str, *, plans_as_trees: bool = False) -> None:
        self._output = output
        self._is_terminal = output.isatty()
        self._format_name = format_name
        self._is_table = format_name == "table"
        self._plans_as_trees = (plans_as_trees or self._is_terminal) and self._is_table
        self._needs_gap = False
        self._bar = ProgressBar()
        # A program that reads the output through a pipe may be drawing on the terminal itself.
        is_piped = output is sys.stdout and not self._is_terminal
        self._shows_bar = bool(sys.stderr) and sys.stderr.isatty() and not is_piped

    def run(self, session: Session, script: str) -> None:
        self._needs_gap = False
        bar = self._bar.following(session.progress) if self._shows_bar else nullcontext()
        with bar, closing(session.run(script)) as events:
            for event in events:
                self._print(event)
                self._output.flush()
        if self._format_name == "parquet" and not self._needs_gap:
            raise ProgrammingError("The script ran, but it gave no result set to write as Parquet.")

    def _print(self, event: Event) -> None:
        match event:
            case ActualPlan(tree=tree) if self._plans_as_trees:
                self._write_paragraph("\n".join(map(on_one_line, tree(self._is_terminal))))
            case ResultSet() if self._format_name == "parquet":
                if self._needs_gap:
                    raise ProgrammingError("A Parquet file holds one result set, not several.")
                write_parquet(event, self._output.buffer)
                self._needs_gap = True
            case ResultSet():
                for position, text in enumerate(FORMATS[self._format_name](event)):
                    self._write("\n" + text if self._needs_gap and not position else text)
                self._needs_gap = True
            case RowCount(count) if self._is_table:
                self._write_paragraph(f"({count} {'row' if count == 1 else 'rows'} affected)")
            case Message(text) if self._is_table:
                self._write(visible(text) + "\n")
            case Message(text):
                with self._bar.hidden():
                    report(text)

    def _write_paragraph(self, text: str) -> None:
        self._write(f"\n{text}\n" if self._needs_gap else f"{text}\n")
        self._needs_gap = True

    def _write(self, text: str) -> None:
        if self._is_terminal:
            encoding = self._output.encoding
            with self._bar.hidden():
                self._output.write(
                    visible(text).encode(encoding, "backslashreplace").decode(encoding)
                )
        else:
            self._output.write(text)
