"""One session's view of the catalog, and its changes until others may see them."""

from __future__ import annotations

import re
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import NamedTuple

from headrace.errors import OperationalError, ProgrammingError
from headrace.session.cancellation import Cancellation
from headrace.session.engine import Engine
from headrace.session.entries import MASTER, Entries
from headrace.session.options import Options
from headrace.session.path_map import PathMap

TRANSACTION_WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.05
# Table hints that ask for what was read to stay as it is. A false match only costs a wait.
_LOCKING_HINT = re.compile(r"(?i)\b(UPDLOCK|XLOCK|TABLOCKX|HOLDLOCK|SERIALIZABLE|REPEATABLEREAD)\b")


class Client(NamedTuple):
    """What is at the other end of a session of the server."""

    host: str
    program: str
    disconnect: Callable[[], None]


class _Savepoint(NamedTuple):
    name: str | None
    draft: Entries | None  # None before the transaction's first write.
    own: Entries


class Workspace:
    """A writer works on a copy of the catalog, so a change is undone by forgetting it.

    `own` has the #temp tables and data frames.
    """

    def __init__(self, engine: Engine, paths: PathMap) -> None:
        self.engine = engine
        self.paths = paths
        self.options = Options()
        self.session_id = engine.new_session_id()
        self.opened_at = datetime.now().replace(microsecond=0)
        self.client: Client | None = None
        self.database = MASTER
        self.own: Entries = {}
        self.identity_insert: int | None = None  # The id of the table that it is on for.
        self.forced_dop = 0  # Unless zero, it goes before every hint and setting.
        self.transaction_count = 0
        self.transactions_begun = 0
        self.last_commit = 0  # The latest of those that was committed.
        self._snapshot: Entries | None = None
        self._draft: Entries | None = None
        self._savepoints: list[_Savepoint] = []
        # The writer's turn, and a transaction's hold on its files. Dropping a session frees them.
        self._held = ExitStack()
        weakref.finalize(self, self._held.close).atexit = False
        engine.workspaces[self.session_id] = self

    @property
    def shared(self) -> Entries:
        if self._draft is not None:
            return self._draft
        if self._snapshot is None:
            self._snapshot = self.engine.store.latest()
        return self._snapshot

    @property
    def _keeps_snapshot(self) -> bool:
        return bool(self.transaction_count) and self.options.isolation == "SNAPSHOT"

    def forget_snapshot(self) -> None:
        """The next statement sees what is committed by then."""
        if self._snapshot is not None and not self._keeps_snapshot:
            self._snapshot = None

    def lock_for_reading(self, text: str, cancellation: Cancellation) -> None:
        """Only the writer's turn can keep what a transaction has read from changing."""
        is_strict = self.options.isolation in ("REPEATABLE READ", "SERIALIZABLE")
        may_hold = self.transaction_count or self.options.implicit_transactions
        if may_hold and self._draft is None and (is_strict or _LOCKING_HINT.search(text)):
            if not self.transaction_count:
                self.begin(None)
            self._take_turn(cancellation)

    @contextmanager
    def writing(self, cancellation: Cancellation, *, only_own: bool = False) -> Iterator[None]:
        """All that is changed within takes effect, or nothing."""
        if self._draft is None and not only_own:
            self._take_turn(cancellation)
            commits = not self.transaction_count
        else:
            commits = False
        draft, own = self._draft, self.own
        self._draft, self.own = draft and dict(draft), dict(own)
        try:
            yield
            if commits:
                self.engine.store.commit(self.shared)
        except BaseException:
            self._draft, self.own = draft, own
            raise
        finally:
            if commits:
                self._end()

    @contextmanager
    def inserting_identity(self, table_id: int | None) -> Iterator[None]:
        """IDENTITY_INSERT is on for this table, or for none, whatever the user has set."""
        around, self.identity_insert = self.identity_insert, table_id
        try:
            yield
        finally:
            self.identity_insert = around

    def _take_turn(self, cancellation: Cancellation) -> None:
        """By default a statement is waited for, but not a transaction: this thread may own it."""
        store, timeout, started = self.engine.store, self.options.lock_timeout, time.monotonic()
        seconds = TRANSACTION_WAIT_SECONDS if timeout < 0 else timeout / 1000
        while not store.try_writing(min(_POLL_SECONDS, seconds)):
            cancellation.check()
            is_limited = timeout >= 0 or store.writer_has_transaction
            if is_limited and time.monotonic() - started >= seconds:
                message = "Lock request time out period exceeded. Another connection is writing."
                raise OperationalError(message, 1222)
        self._held.callback(store.end_writing)
        store.writer_has_transaction = bool(self.transaction_count)
        if self._keeps_snapshot and self._snapshot not in (None, store.objects):
            self.rollback()
            raise OperationalError(
                "Snapshot isolation transaction aborted due to update conflict. Another connection "
                "has committed since it began. Retry the transaction.",
                3960,
            )
        self._draft = store.objects

    def _end(self) -> None:
        self._draft = self._snapshot = None
        self.transaction_count, self._savepoints = 0, []
        self._held.close()

    def begin(self, name: str | None) -> None:
        if not self.transaction_count:
            self.transactions_begun += 1
            self._held.enter_context(self.engine.store.reading())
            self._savepoints = [_Savepoint(name, None, self.own)]
        self.transaction_count += 1

    def save(self, name: str | None) -> None:
        if not self.transaction_count:
            message = "Cannot issue SAVE TRANSACTION when there is no active transaction."
            raise ProgrammingError(message, 628)
        self._savepoints.append(_Savepoint(name, self._draft, self.own))

    def commit(self) -> None:
        """One that fails rolls back."""
        self._require_transaction("COMMIT", 3902)
        if self.transaction_count > 1:
            self.transaction_count -= 1
            return
        try:
            if self._draft is not None:
                self.engine.store.commit(self._draft)
        except BaseException:
            self.rollback()
            raise
        self.last_commit = self.transactions_begun
        self._end()

    def rollback(self, name: str | None = None) -> None:
        self._require_transaction("ROLLBACK", 3903)
        named = [n for n, each in enumerate(self._savepoints) if each.name == name] if name else [0]
        if not named:
            message = (
                f"Cannot roll back {name}. No transaction or savepoint of that name was found."
            )
            raise ProgrammingError(message, 6401)
        _, draft, own = self._savepoints[named[-1]]
        self._draft = self._draft and (draft or self.engine.store.objects)
        frames = {key: entry for key, entry in self.own.items() if entry.definition is None}
        self.own = own | frames
        del self._savepoints[named[-1] + 1 :]
        if not named[-1]:
            self._end()

    def _require_transaction(self, verb: str, number: int) -> None:
        if not self.transaction_count:
            message = f"The {verb} TRANSACTION request has no corresponding BEGIN TRANSACTION."
            raise ProgrammingError(message, number)

    def close(self) -> None:
        if self.transaction_count:
            self.rollback()
        self.own, self._snapshot = {}, None
        if self.engine.workspaces.get(self.session_id) is self:
            del self.engine.workspaces[self.session_id]
