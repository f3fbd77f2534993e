"""The settings of an engine: those of sp_configure, and the database's MAXDOP."""

from __future__ import annotations

from dataclasses import dataclass

from headrace.errors import ProgrammingError
from headrace.plan.common import Hints

_MOST_AUTOMATIC_DOP = 64
_DATABASE_MAXDOP = "database maxdop"


@dataclass
class Setting:
    """`value` comes into use at the next RECONFIGURE. Zero is allowed, and may mean automatic."""

    id: int
    name: str
    description: str
    minimum: int
    maximum: int
    value: int
    is_advanced: bool = True

    def __post_init__(self) -> None:
        self.in_use = self.value


class Configuration:
    def __init__(self, schedulers: int, default_dop: int) -> None:
        self._schedulers = schedulers
        self.changes: dict[str, int] = {}  # What a folder keeps. Defaults depend on the machine.
        self.cost_threshold = Setting(
            1538, "cost threshold for parallelism", "cost threshold for parallelism", 0, 32767, 5
        )
        maxdop = default_dop if default_dop < schedulers else 0
        self.maxdop = Setting(
            1539, "max degree of parallelism", "maximum degree of parallelism", 0, 32767, maxdop
        )
        self.max_workers = Setting(
            503, "max worker threads", "Maximum worker threads", 128, 65535, 0
        )
        self._shows_advanced = Setting(
            518, "show advanced options", "show advanced options", 0, 1, 1, is_advanced=False
        )
        self.settings = (self.cost_threshold, self.maxdop, self.max_workers, self._shows_advanced)

    def set_database_maxdop(self, maxdop: int) -> None:
        self.changes[_DATABASE_MAXDOP] = maxdop

    def restore(self, changes: dict[str, int]) -> None:
        """As at a server's start, they come into use at once."""
        self.changes = changes
        for setting in self.settings:
            setting.in_use = setting.value = changes.get(setting.name, setting.value)

    def dop(self, hints: Hints) -> int:
        """The hint goes before the database's setting, and that before the server's."""
        configured = self.changes.get(_DATABASE_MAXDOP) or self.maxdop.in_use
        chosen = configured if hints.maxdop is None else hints.maxdop
        return min(chosen or _MOST_AUTOMATIC_DOP, self._schedulers)

    def dop_limit(self, hints: Hints) -> int | None:
        """For each node of a cluster: what was asked for, and not this machine's default."""
        own = self.maxdop.in_use if self.maxdop.name in self.changes else 0
        configured = self.changes.get(_DATABASE_MAXDOP) or own
        return (configured if hints.maxdop is None else hints.maxdop) or None

    def shown(self) -> list[Setting]:
        return [
            each for each in self.settings if self._shows_advanced.in_use or not each.is_advanced
        ]

    def find(self, name: str) -> Setting:
        """Any part of a name will do, if no other has it."""
        found = [each for each in self.shown() if name.strip().lower() in each.name]
        if not found:
            raise ProgrammingError(
                f"The configuration option '{name}' does not exist, "
                "or it may be an advanced option.",
                15123,
            )
        if len(found) > 1:
            raise ProgrammingError(f"The configuration option '{name}' is not unique.", 15124)
        return found[0]

    def change(self, setting: Setting, value: int) -> str:
        """Gives the message that says so."""
        if value and not setting.minimum <= value <= setting.maximum:
            raise ProgrammingError(
                f"'{value}' is not a valid value for configuration option '{setting.name}'.", 15129
            )
        old, setting.value = setting.value, value
        self.changes[setting.name] = value
        return (
            f"Configuration option '{setting.name}' changed from {old} to {value}. "
            "Run the RECONFIGURE statement to install."
        )

    def install(self) -> None:
        for setting in self.settings:
            setting.in_use = setting.value
