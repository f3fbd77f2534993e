"""Built-in functions, a module to a family. Each registers its members when it is imported."""

from headrace.functions.families import (
    arithmetic,
    calendars,
    chance,
    dates,
    editing,
    formatting,
    guards,
    logical,
    mathematics,
    messages,
    metadata,
    server,
    strings,
)

__all__ = [
    "arithmetic",
    "calendars",
    "chance",
    "dates",
    "editing",
    "formatting",
    "guards",
    "logical",
    "mathematics",
    "messages",
    "metadata",
    "server",
    "strings",
]
