"""A session's SET options."""

from dataclasses import dataclass

from headrace.errors import ProgrammingError, not_supported

# In the order of their numbers, from 1.
ISOLATION_LEVELS = (
    "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SNAPSHOT",
)  # fmt: skip

_SWITCH = ("ON", "OFF")
_WHOLE_TEXT = ("-1", "2147483647")
_DEFAULT_TEXT_SIZE = 4096

# Options that are fixed here, each with the values under which answers are the same as ours.
_FIXED = {
    "ANSI_DEFAULTS": (),
    "ANSI_NULL_DFLT_OFF": ("OFF",),
    "ANSI_NULL_DFLT_ON": ("ON",),
    "ANSI_NULLS": ("ON",),
    "ANSI_PADDING": ("ON",),
    "ANSI_WARNINGS": ("ON",),
    "ARITHABORT": _SWITCH,  # ANSI_WARNINGS ON implies it.
    "ARITHIGNORE": ("OFF",),
    "CONCAT_NULL_YIELDS_NULL": ("ON",),
    "CONTEXT_INFO": (),
    "CURSOR_CLOSE_ON_COMMIT": _SWITCH,  # There are no cursors.
    "DATEFORMAT": ("MDY",),
    "DEADLOCK_PRIORITY": ("NORMAL", "0"),
    "FIPS_FLAGGER": ("OFF",),
    "FORCEPLAN": ("OFF",),
    "LANGUAGE": ("US_ENGLISH", "ENGLISH"),
    "NOEXEC": ("OFF",),
    "NUMERIC_ROUNDABORT": ("OFF",),
    "PARSEONLY": ("OFF",),
    "QUERY_GOVERNOR_COST_LIMIT": ("0",),
    "QUOTED_IDENTIFIER": ("ON",),
    "REMOTE_PROC_TRANSACTIONS": ("OFF",),
    "SHOWPLAN_ALL": ("OFF",),
    "STATISTICS IO": ("OFF",),
    "TEXTSIZE": _WHOLE_TEXT,
}
_SETTABLE = {
    "FMTONLY": "format_only",
    "NOCOUNT": "nocount",
    "XACT_ABORT": "xact_abort",
    "IMPLICIT_TRANSACTIONS": "implicit_transactions",
    "SHOWPLAN_TEXT": "showplan_text",
    "SHOWPLAN_XML": "showplan_xml",
    "STATISTICS PROFILE": "statistics_profile",
    "STATISTICS TIME": "statistics_time",
    "STATISTICS XML": "statistics_xml",
}


@dataclass
class Options:
    text_size: int | None = None  # The bytes of a (max) value that a client is sent.
    format_only: bool = False
    nocount: bool = False
    xact_abort: bool = False
    implicit_transactions: bool = False
    isolation: str = "READ COMMITTED"
    lock_timeout: int = -1  # In milliseconds.
    first_day: int = 7
    row_limit: int = 0  # Zero is none.
    showplan_text: bool = False
    showplan_xml: bool = False
    statistics_profile: bool = False
    statistics_time: bool = False
    statistics_xml: bool = False

    @property
    def only_plans(self) -> bool:
        return self.showplan_text or self.showplan_xml

    def set(self, names: tuple[str, ...], value: str, *, is_remote: bool) -> None:
        """Set all of the options, or none."""
        if names == ("TEXTSIZE",) and is_remote and (value.isdigit() or value in _WHOLE_TEXT):
            self.text_size = None if value in _WHOLE_TEXT else int(value) or _DEFAULT_TEXT_SIZE
            return
        if names == ("DATEFIRST",):
            if value not in ("1", "2", "3", "4", "5", "6", "7"):
                raise ProgrammingError(f"SET DATEFIRST {value} is out of range.", 1005)
            self.first_day = int(value)
            return
        if names == ("ROWCOUNT",):
            if not value.isdigit():
                raise ProgrammingError("Invalid argument for SET ROWCOUNT.", 507)
            self.row_limit = int(value)
            return
        if names == ("LOCK_TIMEOUT",):
            if not (value.isdigit() or value == "-1"):
                raise ProgrammingError(f"Incorrect syntax near '{value}'.", 102)
            self.lock_timeout = min(int(value), 2**31 - 1)
            return
        if names == ("TRANSACTION ISOLATION LEVEL",):
            self.isolation = value
            return
        for name in names:
            _check(name, value)
        for name in _SETTABLE.keys() & names:
            setattr(self, _SETTABLE[name], value == "ON")


def _check(name: str, value: str) -> None:
    if name in _SETTABLE:
        if value not in _SWITCH:
            raise ProgrammingError(f"Incorrect syntax near '{value}'.", 102)
    elif name not in _FIXED:
        raise ProgrammingError(f"'{name}' is not a recognized SET option.", 195)
    elif value not in _FIXED[name]:
        raise not_supported(f"SET {name} {value}")
