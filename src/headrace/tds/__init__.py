"""The server side of TDS 7.4, SQL Server's wire protocol, as [MS-TDS] specifies it.

`server` accepts sockets, and a `Connection` serves each: `login` first, and then `requests`, whose
events a `Response` turns into tokens. `packets` frames both directions, within TLS if need be.
"""

from headrace.tds.server import Server
from headrace.tds.settings import Settings

__all__ = ["Server", "Settings"]
