"""Completes the name or keyword before the cursor."""

import re
from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from headrace.session import RESERVED

_LAST_WORD = re.compile(r"(?<![\w#@$])\[?[\w#@$]*\Z")
_PLAIN_NAME = re.compile(r"(?!\d)[\w#][\w#@$]*")


class NameCompleter(Completer):
    def __init__(self) -> None:
        self.names: set[str] = set()

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        found = _LAST_WORD.search(document.current_line_before_cursor)
        typed = found[0] if found else ""
        start = typed.removeprefix("[").lower()
        for name in sorted(self.names, key=str.lower):
            if name.lower().startswith(start):
                is_plain = _PLAIN_NAME.fullmatch(name) and name.upper() not in RESERVED
                bracketed = "[" + name.replace("]", "]]") + "]"
                yield Completion(name if is_plain else bracketed, -len(typed))
        for word in sorted(RESERVED):
            if typed and word.startswith(typed.upper()):
                yield Completion(word, -len(typed))
