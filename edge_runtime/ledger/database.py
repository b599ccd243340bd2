"""The SQLite file: connections, durable transactions, migrations, and what happens when it is damaged."""

import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from edge_runtime.ledger.schema import MIGRATIONS
from edge_runtime.ledger.state import StateError, StateFolder

CHECKED_AT_START = 32 << 20  # bytes; a larger ledger is read through only once damage has shown


def is_damage(error: BaseException) -> bool:
    """Python gives a corrupt file the base class, and a full disk or a lock a subclass."""
    return type(error) is sqlite3.DatabaseError


class Database:
    """Any thread may use it. Each has its own connection, so a long read holds up no result."""

    def __init__(self, path: Path, *, write: bool = True) -> None:
        self._address = f"{path.absolute().as_uri()}?mode={'rw' if write else 'ro'}"
        self._own = threading.local()
        self._writer = threading.RLock()  # SQLite's own wait for a lock polls, which costs milliseconds
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StateError(f"{path} was written by a newer fundus-edge (ledger version {version}). Upgrade this one.")
        if version < len(MIGRATIONS) and not write:
            raise StateError(f"{path} is not ready to be read. `fundus-edge run` brings it up to date as it starts.")
        if version == 0:
            self.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")

    @property
    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._own, "connection", None)
        if connection is None:
            connection = sqlite3.connect(self._address, uri=True, isolation_level=None, timeout=10)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")  # what is pruned must not linger in free pages
            self._own.connection = connection
        return connection

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(statement, rows)

    def value(self, statement: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(statement, *values).fetchone()
        return row[0] if row else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on the disk when this ends, or none. A transaction inside another is part of the outer one."""
        with self._writer:
            connection = self._connection
            if connection.in_transaction:
                yield
                return
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                connection.commit()
            except BaseException:
                connection.rollback()
                raise


def keep_aside_if_damaged(state: StateFolder) -> None:
    """Moves a damaged ledger into a folder of its own, so that a new one can start. Needs the daemon's lock."""
    if state.ledger.exists() and not is_sound(state):
        aside = state.damaged / uuid.uuid4().hex[:8]
        aside.mkdir(parents=True)
        # The journal goes first: one that stayed behind would be replayed into the new ledger.
        for part in sorted(state.root.glob(f"{state.ledger.name}*"), reverse=True):
            part.rename(aside / part.name)
    state.suspect.unlink(missing_ok=True)


def is_sound(state: StateFolder, *, thorough: bool = False) -> bool:
    thorough = thorough or state.suspect.exists() or state.ledger.stat().st_size < CHECKED_AT_START
    # Only a ledger that was cut off as it was made has a rollback journal, which no reader can get past.
    mode = "rw" if state.ledger.with_name(f"{state.ledger.name}-journal").exists() else "ro"
    try:
        with closing(sqlite3.connect(f"{state.ledger.absolute().as_uri()}?mode={mode}", uri=True)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
            return not thorough or connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise
