"""A database's catalog: records of text in a SQLite file, changed a transaction at a time."""

from __future__ import annotations

import hashlib
import os
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from headrace.errors import OperationalError
from headrace.storage.filed import DAMAGED, IO_FAILED

FORMAT_VERSION = 1
_APPLICATION_ID = 0x48445243  # HDRC
_BUSY_SECONDS = 60  # Only another process's commit, or its read of the catalog, is waited for.
_DIGEST = ("", "digest")

Records: TypeAlias = dict[str, dict[str, str]]
"""Each owner's parts, by name."""


def _digest(owner: str, part: str, body: str) -> int:
    """SQLite has no checksums. These, all XORed together, also show a lost or a stale record."""
    text = "\0".join((owner, part, body)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
    return connection


class RecordFile:
    """For one thread at a time. `records` are as last read or written, and are never mutated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: Records = {}
        self._digest = 0
        self._version: int | None = None
        with self._translated():
            if not path.exists():
                self._create()
            self._sqlite = _connect(path)
            self._sqlite.execute("PRAGMA journal_mode = TRUNCATE")

    def _create(self) -> None:
        """It appears whole or not at all, so that an empty one is known to be damaged."""
        draft = self.path.with_suffix(f".{secrets.token_hex(8)}.new")
        try:
            with closing(_connect(draft)) as new:
                new.executescript(f"""
                    PRAGMA journal_mode = OFF;
                    PRAGMA auto_vacuum = FULL;
                    BEGIN;
                    PRAGMA application_id = {_APPLICATION_ID};
                    PRAGMA user_version = {FORMAT_VERSION};
                    CREATE TABLE records (
                        owner TEXT, part TEXT, body TEXT, PRIMARY KEY (owner, part)
                    ) WITHOUT ROWID;
                    INSERT INTO records VALUES ('', 'digest', '0');
                    COMMIT;
                """)
            os.replace(draft, self.path)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if any(cause in name for cause in ("IOERR", "FULL", "CANTOPEN", "READONLY", "BUSY")):
                message = f"Cannot use the catalog '{self.path}': {error}."
                raise OperationalError(message, IO_FAILED) from None
            raise self._damaged(error) from None

    def _damaged(self, fault: object) -> OperationalError:
        return OperationalError(f"The catalog '{self.path}' is damaged: {fault}.", DAMAGED)

    def _pragma(self, name: str) -> int:
        return int(self._sqlite.execute(f"PRAGMA {name}").fetchone()[0])

    def refresh(self) -> None:
        """Read the records again if another connection has committed."""
        with self._translated():
            version = self._pragma("data_version")
        if version != self._version:
            self.records, self._digest = self.read()
            self._version = version

    def read(self) -> tuple[Records, int]:
        """The records in the file, checked, and their digest."""
        with self._translated(), closing(_connect(self.path)) as reader:
            reader.execute("BEGIN")
            identity, version, soundness = (
                reader.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "quick_check")
            )
            if identity != _APPLICATION_ID or version < 1:
                raise self._damaged("it is empty, or not one of Headrace's")
            if version > FORMAT_VERSION:
                raise OperationalError(
                    f"The catalog '{self.path}' has format version {version}, and this Headrace "
                    f"reads up to version {FORMAT_VERSION}. Upgrade Headrace to open it.",
                    948,
                )
            rows = reader.execute("SELECT owner, part, body FROM records").fetchall()
        if soundness != "ok" or not all(isinstance(cell, str) for row in rows for cell in row):
            raise self._damaged("its pages are malformed")
        records: Records = defaultdict(dict)
        digest = 0
        for owner, part, body in rows:
            records[owner][part] = body
            digest ^= _digest(owner, part, body) if (owner, part) != _DIGEST else 0
        if records.pop("", None) != {"digest": str(digest)}:
            raise self._damaged("it has an incorrect checksum")
        return dict(records), digest

    def write(self, owners: Mapping[str, dict[str, str]]) -> None:
        """Give some owners new parts, durably. An owner with none is removed."""
        digest, removed, added = self._digest, [], []
        for owner, parts in owners.items():
            old = self.records.get(owner, {})
            for part, body in old.items() - parts.items():
                digest ^= _digest(owner, part, body)
                removed.append((owner, part))
            for part, body in parts.items() - old.items():
                digest ^= _digest(owner, part, body)
                added.append((owner, part, body))
        if not (removed or added):
            return
        # If this fails, only the file knows whether it committed.
        version, self._version = self._version, None
        with self._translated(), self._sqlite as sqlite:
            sqlite.execute("BEGIN IMMEDIATE")
            sqlite.executemany("DELETE FROM records WHERE owner = ? AND part = ?", removed)
            sqlite.executemany(
                "REPLACE INTO records VALUES (?, ?, ?)", [*added, (*_DIGEST, str(digest))]
            )
        records = self.records | dict(owners)
        self.records = {owner: parts for owner, parts in records.items() if parts}
        self._digest, self._version = digest, version

    def close(self) -> None:
        self._sqlite.close()
