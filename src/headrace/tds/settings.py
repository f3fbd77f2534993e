"""What the server is started with, and its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

MAX_CONNECTIONS = 512
LOGIN_SECONDS = 15.0
MAX_LOGIN_BYTES = 128 * 1024 - 1
MAX_MESSAGE_BYTES = 512 << 20
MAX_ARGUMENTS = 2_100 + 3  # SQL Server's limit, and the three that sp_prepexec itself takes.
MAX_PREPARED = 100_000


@dataclass(frozen=True)
class Settings:
    """Without a `certificate`, one is generated. `key` may be in the certificate's file."""

    password: str = field(repr=False)
    host: str = "127.0.0.1"
    port: int = 1433
    requires_tls: bool = False
    certificate: Path | None = None
    key: Path | None = None
    allowed_folders: Sequence[Path] = ()
    paths: Mapping[str, str] = field(default_factory=dict)
    max_connections: int = MAX_CONNECTIONS
    login_seconds: float = LOGIN_SECONDS
    max_message_bytes: int = MAX_MESSAGE_BYTES
