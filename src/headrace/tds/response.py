"""Turns a session's events into tokens, and keeps the client told of its session's state."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from headrace.errors import Error
from headrace.session import Event, Message, ResultSet
from headrace.session.remote import Passed, RemoteSession
from headrace.tds import tokens
from headrace.tds.encoding import encoder_of
from headrace.tds.packets import Channel
from headrace.tds.tokens import Change, Done, Token
from headrace.tds.type_codes import UNLIMITED


class _Ending(NamedTuple):
    status: Done
    token: Token = Token.DONE
    command: str = ""
    rows: int = 0

    def encoded(self, more: Done) -> bytes:
        return tokens.done(self.status | more, self.token, self.command, self.rows)


class Responder:
    """A statement's DONE is held back until it is known whether anything follows it."""

    def __init__(self, channel: Channel, session: RemoteSession) -> None:
        self._channel = channel
        self._session = session
        self._held: _Ending | None = None
        self._statement_end = Token.DONE
        self._told_transaction = 0
        self._told_database = session.database

    def _write(self, data: bytes) -> None:
        if held := self._held:
            self._held = None
            self._channel.write(held.encoded(Done.MORE))
        self._channel.write(data)

    def _hold(self, ending: _Ending) -> None:
        self._write(b"")
        self._held = ending

    def event(self, event: Event) -> None:
        self.tell_transaction()
        if isinstance(event, ResultSet):
            self._result(event)
        elif isinstance(event, Message):
            self._write(tokens.info(event.text))
        else:
            if event.is_of_result:
                self._held = None
            self._hold(_Ending(Done.COUNT, self._statement_end, event.command, event.count))

    def _result(self, result: ResultSet) -> None:
        # A query that fails at once sends no columns, so that the client's `execute` raises.
        first = list(islice(result.chunks, 1))
        self._write(tokens.columns(result))
        encoders = [encoder_of(field.type, self._session.text_size) for field in result.fields]
        for chunk in chain(first, result.chunks):
            for rows in tokens.rows(chunk, encoders):
                self._channel.write(rows)
        self._held = _Ending(Done.FINAL, self._statement_end, "SELECT")

    def start_call(self) -> None:
        self._statement_end = Token.DONE_IN_CALL

    def end_call(self, status: int, arguments: Sequence[Passed]) -> None:
        self.tell_transaction()
        self._write(tokens.return_status(status))
        outputs = [pair for pair in enumerate(arguments) if pair[1].is_output]
        # Those of (max) types go last.
        for pair in sorted(outputs, key=lambda pair: encoder_of(pair[1].type).size == UNLIMITED):
            self._write(tokens.return_value(*pair))
        self._held = _Ending(Done.FINAL, Token.DONE_CALL, "EXECUTE")
        self._statement_end = Token.DONE

    def fail(self, error: Error | None) -> None:
        """Without an error, it was the client that stopped the request."""
        self._write(tokens.error(error) if error else b"")
        self.tell_transaction()
        is_call = self._statement_end is Token.DONE_IN_CALL
        self._held = _Ending(Done.ERROR, Token.DONE_CALL if is_call else Token.DONE)
        self._statement_end = Token.DONE

    def tell_reset(self) -> None:
        self._write(tokens.change(Change.RESET))
        self.tell_transaction()

    def tell_transaction(self) -> None:
        told, current = self._told_transaction, self._session.transaction
        if told == current:
            return
        if told:
            how = Change.COMMIT if self._session.was_committed(told) else Change.ROLLBACK
            self._write(tokens.change(how, old=told.to_bytes(8, "little")))
        if current:
            self._write(tokens.change(Change.BEGIN, current.to_bytes(8, "little")))
        self._told_transaction = current

    def last_token(self) -> bytes:
        self.tell_transaction()
        if (database := self._session.database) != self._told_database:
            self._channel.write(tokens.change(Change.DATABASE, database, self._told_database))
            self._told_database = database
        held, self._held = self._held or _Ending(Done.FINAL), None
        return held.encoded(Done.FINAL)
