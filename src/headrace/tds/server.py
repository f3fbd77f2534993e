"""Listens, and gives each client a thread."""

import ipaddress
import logging
import socket
import socketserver
import threading
from dataclasses import replace
from typing import Any

from headrace.errors import OperationalError
from headrace.session import Engine
from headrace.tds.certificates import tls_context
from headrace.tds.connection import Connection
from headrace.tds.settings import Settings

_POLL_SECONDS = 0.05

_log = logging.getLogger("headrace.tds")


def secured(settings: Settings, address: str) -> Settings:
    """Whatever can be reached from another machine is encrypted."""
    is_local = ipaddress.ip_address(address).is_loopback
    return settings if is_local else replace(settings, requires_tls=True)


class Server(socketserver.ThreadingTCPServer):
    """It serves from entering a `with` block. Leaving it ends every connection, and waits."""

    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._context = tls_context(settings.certificate, settings.key)
        self._connections: dict[socket.socket, Connection] = {}
        try:
            found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
            address: Any
            self.address_family, *_, address = min(found, key=lambda each: each[0])
            self.settings = secured(settings, address[0])
            super().__init__(address, socketserver.BaseRequestHandler)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "It is no host's name"
            place = f"{settings.host}, port {settings.port}"
            raise OperationalError(f"Cannot listen on {place}: {cause}.") from None

    @property
    def address(self) -> tuple[str, int]:
        host, port, *_ = self.socket.getsockname()
        return host, port

    def __enter__(self) -> "Server":
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS]).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.shutdown()
        for connection in self._connections.copy().values():
            connection.close()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if len(self._connections) >= self.settings.max_connections:
            _log.warning("Refused a connection, as %d are open.", len(self._connections))
            return False
        self._connections[request] = Connection(request, client_address[0], self.settings)
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._connections[request].serve(self._engine, self._context)

    def shutdown_request(self, request: Any) -> None:
        self._connections.pop(request, None)
        super().shutdown_request(request)
