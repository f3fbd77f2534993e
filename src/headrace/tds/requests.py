"""What a client may ask once it has logged in."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from headrace.errors import Error, not_supported
from headrace.session import Chunk, Event
from headrace.session.remote import ISOLATION_LEVELS, RemoteSession
from headrace.tds.calls import Calls, read_calls
from headrace.tds.decoding import Decoder, read_type
from headrace.tds.packets import Channel, Kind, Message, Status
from headrace.tds.response import Responder
from headrace.tds.tokens import Token
from headrace.tds.wire import ProtocolError, Reader, decoded
from headrace.types.sqltype import Field, Value

_BEGIN, _COMMIT, _ROLLBACK, _SAVE = 5, 7, 8, 9
_DISTRIBUTED = (0, 1, 6)
_CHUNK_ROWS = 1 << 15


class Requests:
    def __init__(self, channel: Channel, session: RemoteSession) -> None:
        self._session = session
        self._responder = Responder(channel, session)
        self._calls = Calls(session, self._responder)

    def answer(self, message: Message) -> bytes:
        """Send all of the response but its last token, which is given back."""
        if message.status & (Status.RESET | Status.RESET_BUT_TRANSACTION):
            self._session.reset(keeps_transaction=Status.RESET not in message.status)
            self._calls.forget_prepared()
            self._responder.tell_reset()
        try:
            if Status.IGNORE in message.status:
                self._responder.fail(None)
            else:
                self._run(message.kind, Reader(message.data))
        except Error as error:
            self._fail(error)
        return self._responder.last_token()

    def _fail(self, error: Error) -> None:
        self._responder.fail(None if self._session.cancellation.is_requested else error)

    def _run(self, kind: Kind, reader: Reader) -> None:
        if kind is Kind.BULK_LOAD:
            self._load(reader)
            return
        reader.take(reader.number(4) - 4)  # The headers tell nothing that the session lacks.
        if kind is Kind.BATCH:
            self._send(self._session.batch(decoded(reader.rest())))
        elif kind is Kind.TRANSACTION:
            self._transaction(reader)
        else:
            for name, arguments in read_calls(reader):
                self._session.cancellation.check()
                try:
                    self._calls.run(name, arguments)
                except Error as error:
                    self._fail(error)

    def _send(self, events: Generator[Event, None, None]) -> None:
        with closing(events):
            for event in events:
                self._responder.event(event)

    def _transaction(self, reader: Reader) -> None:
        request, session = reader.number(2), self._session
        if request in _DISTRIBUTED:
            raise not_supported("A distributed transaction")
        if request not in (_BEGIN, _COMMIT, _ROLLBACK, _SAVE):
            raise ProtocolError(f"There is no transaction request {request}.")
        if request == _SAVE:
            session.save(_transaction_name(reader))
            return
        if request != _BEGIN:
            name, begins_another = _transaction_name(reader), reader.number(1) & 1
            if request == _COMMIT:
                session.commit()
            else:
                session.rollback(name)
            if not begins_another or session.transaction:
                return
        isolation = dict(enumerate(ISOLATION_LEVELS, start=1)).get(reader.number(1))
        session.begin(_transaction_name(reader), isolation)

    def _load(self, reader: Reader) -> None:
        if not reader.accept(Token.COLUMNS):
            raise ProtocolError("A bulk load does not start with its columns.")
        decoders, fields = [], []
        for _ in range(reader.number(2)):
            reader.take(6)  # A user's type and flags.
            decoders.append(read_type(reader, in_rows=True))
            fields.append(Field(reader.text(), decoders[-1].type))
        self._send(self._session.load(fields, self._chunks(reader, fields, decoders)))

    def _chunks(
        self, reader: Reader, fields: Sequence[Field], decoders: Sequence[Decoder]
    ) -> Iterator[Chunk]:
        rows: list[list[Value]] = []
        while reader.accept(Token.ROW):
            rows.append([decoder.value(reader) for decoder in decoders])
            if len(rows) == _CHUNK_ROWS:
                self._session.cancellation.check()
                yield Chunk.of_rows(fields, rows)
                rows = []
        if not (reader.is_at_end or reader.accept(Token.DONE)):
            raise ProtocolError("A bulk load has something other than rows.")
        yield Chunk.of_rows(fields, rows)


def _transaction_name(reader: Reader) -> str:
    return decoded(reader.take(reader.number(1)))
