"""One client, from its first byte to its last."""

import logging
import queue
import socket
import ssl
import threading

from headrace.errors import Error
from headrace.session import Engine
from headrace.session.remote import Client, RemoteSession
from headrace.tds import tokens
from headrace.tds.login import receive_login
from headrace.tds.packets import Channel, Kind, Message
from headrace.tds.requests import Requests
from headrace.tds.settings import Settings
from headrace.tds.tokens import Done
from headrace.tds.wire import ProtocolError

_REQUESTS = (Kind.BATCH, Kind.RPC, Kind.TRANSACTION, Kind.BULK_LOAD, Kind.ATTENTION)
_MOST_WAITING = 8

_log = logging.getLogger("headrace.tds")


class Connection:
    """One thread answers requests. Another reads, to see an attention or a hang-up at once."""

    def __init__(self, client: socket.socket, peer: str, settings: Settings) -> None:
        self._channel = Channel(client)
        self._peer = peer
        self._settings = settings
        self._session: RemoteSession | None = None
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._is_answering = False
        self._is_closed = False

    def serve(self, engine: Engine, context: ssl.SSLContext) -> None:
        try:
            if session := self._log_in(engine, context):
                self._answer_all(session)
        except (ProtocolError, Error, EOFError, OSError) as cause:
            self._end(cause)
        finally:
            if self._session:
                self._session.close()

    def close(self) -> None:
        """From any thread. The query is cancelled, and then the transaction is rolled back."""
        self._is_closed = True
        self._channel.shut()
        if self._session:
            self._session.cancellation.request()

    def _end(self, cause: Exception) -> None:
        if isinstance(cause, ProtocolError | Error | ssl.SSLError) and not self._is_closed:
            _log.warning("Closed the connection from %s. %s", self._peer, cause)
        self.close()

    def _log_in(self, engine: Engine, context: ssl.SSLContext) -> RemoteSession | None:
        settings, channel = self._settings, self._channel
        too_slow = ProtocolError(f"It did not log in within {settings.login_seconds:g} seconds.")
        timer = threading.Timer(settings.login_seconds, self._end, [too_slow])
        timer.start()
        try:
            login = receive_login(channel, context, settings.requires_tls)
        finally:
            timer.cancel()
        try:
            login.check(settings.password)
            client = Client(login.host, login.program, self.close)
            self._session = RemoteSession(
                engine, client, login.database, settings.paths, settings.allowed_folders
            )
        except Error as error:
            # Not the user's name, as a password is easily typed in its place.
            _log.warning("A login from %s failed with error %d.", self._peer, error.number)
            channel.end(tokens.error(error) + tokens.done(Done.ERROR))
            return None
        channel.session_id = self._session.id
        channel.end(tokens.welcome(login.version, self._session.database, login.packet_size))
        channel.packet_size = login.packet_size
        return self._session

    def _answer_all(self, session: RemoteSession) -> None:
        requests = Requests(self._channel, session)
        reader = threading.Thread(target=self._read_all, args=[session], name="headrace-reader")
        reader.start()
        try:
            while (message := self._messages.get()) and not self._is_closed:
                if message.kind is Kind.ATTENTION:
                    self._channel.end(tokens.done(Done.ATTENTION))
                    continue
                last_token = requests.answer(message)
                self._is_answering = False
                self._channel.end(last_token)
        finally:
            self._channel.shut()
            reader.join()

    def _read_all(self, session: RemoteSession) -> None:
        try:
            while True:
                message = self._channel.receive(_REQUESTS, self._settings.max_message_bytes)
                if message.kind is Kind.ATTENTION:
                    session.cancellation.request()
                elif self._is_answering:
                    raise ProtocolError("A request came before the last was answered.")
                else:
                    self._is_answering = True
                    session.expect_request()
                if self._messages.qsize() >= _MOST_WAITING:
                    raise ProtocolError("Attentions came faster than they could be answered.")
                self._messages.put(message)
        except (ProtocolError, EOFError, OSError) as cause:
            self._end(cause)
        finally:
            self._messages.put(None)
