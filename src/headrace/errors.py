"""PEP 249's exceptions, carrying SQL Server's error number and the line of the batch."""

# Headrace's own numbers, for conditions that SQL Server has no message for.
NOT_SUPPORTED = 40514
INTERNAL = 8624

_SEVERITIES = {701: 17, 2601: 14, 2627: 14, 3701: 11, 4145: 15, 8631: 17, 18456: 14}


class Warning(Exception):
    """Required by PEP 249. Headrace reports warnings as messages instead."""


class Error(Exception):
    """The base of every error that Headrace raises."""

    def __init__(self, message: str, number: int = 0, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.number = number
        self.line = line
        is_syntax = 100 <= number < 200 or 1000 <= number < 1100
        self.severity = _SEVERITIES.get(number, 15 if is_syntax else 16)
        self.state = 1
        self.procedure: str | None = None

    @property
    def place(self) -> str:
        procedure = f", Procedure {self.procedure}" if self.procedure else ""
        return procedure if self.line is None else f"{procedure}, Line {self.line}"

    def __str__(self) -> str:
        return f"Msg {self.number}{self.place}: {self.message}" if self.number else self.message


class InterfaceError(Error):
    """The Python interface was misused, as by fetching from a closed cursor."""


class DatabaseError(Error):
    """A statement failed."""


class DataError(DatabaseError):
    """A value is at fault: an overflow, a division by zero, a failed conversion."""


class OperationalError(DatabaseError):
    """The surroundings are at fault: a missing file, too little memory, a cancellation."""


class IntegrityError(DatabaseError):
    """A constraint was violated."""


class InternalError(DatabaseError):
    """Headrace itself is at fault."""


class ProgrammingError(DatabaseError):
    """The SQL is at fault: its syntax, names or types."""


class NotSupportedError(DatabaseError):
    """Valid T-SQL that Headrace does not run."""


def not_supported(feature: str, line: int | None = None) -> NotSupportedError:
    """Refuse a feature by name, rather than accept it and risk a wrong answer."""
    return NotSupportedError(f"{feature} is not supported by Headrace.", NOT_SUPPORTED, line)
