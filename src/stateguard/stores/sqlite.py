"""A store in one SQLite file, shared by the processes of one machine."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.system.files import open_private
from stateguard.stores.file_locks import FileLocks
from stateguard.stores.interface import Store

T = TypeVar("T")

VERSION = 1
_APPLICATION_ID = 0x53744764
_BUSY_SECONDS = 10
# Free space that is left in the file and in its journal, since it is soon used again.
_SPARE_BYTES = 8 << 20
_SCHEMA = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    "INSERT INTO store VALUES (lower(hex(randomblob(16))))",
    """CREATE TABLE item (space TEXT NOT NULL, key TEXT NOT NULL, written REAL NOT NULL,
       expires REAL NOT NULL, value BLOB NOT NULL, UNIQUE (space, key))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_GET = "SELECT value FROM item WHERE space = ? AND key = ? AND expires > ?"
# A replaced row gets the highest rowid. So `written` never falls, even if the clock is set back.
_PUT = """REPLACE INTO item VALUES (?1, ?2,
    max(?3, coalesce((SELECT written FROM item ORDER BY rowid DESC LIMIT 1), 0)), ?4, ?5)"""
_UNDER = "space >= ?1 AND space < ?1 || char(127)"


class SqliteStore(FileLocks, Store):
    def __init__(self, path: str) -> None:
        self._file = os.path.realpath(os.path.expanduser(path))
        super().__init__(self._file + ".locks")
        self._mutex = threading.Lock()
        self._pid = os.getpid()
        # By process: a child must neither use its parent's connection nor close it.
        self._connections: dict[int, sqlite3.Connection] = {}

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if (pid := os.getpid()) != self._pid:
            self._mutex, self._pid = threading.Lock(), pid
        with self._mutex:
            try:
                if pid not in self._connections:
                    self._connections[pid] = self._connect()
                return work(self._connections[pid])
            except (sqlite3.Error, OSError) as error:
                raise Unverifiable(f"store {self._file}: {self._cause(error)}", code="store_unavailable") from error

    def _cause(self, error: Exception) -> str:
        """SQLite reports a disk that is too full for its journal as a bare I/O error."""
        import shutil

        with contextlib.suppress(OSError):
            if "I/O error" in str(error) and shutil.disk_usage(os.path.dirname(self._file)).free < 1 << 20:
                return f"{error} (the disk is full)"
        return str(error)

    def _connect(self) -> sqlite3.Connection:
        if not os.path.exists(self._file):
            os.close(open_private(self._file))  # SQLite would make it 0644
        db = sqlite3.connect(self._file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if self._is_new(db):
                self._create(db)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA secure_delete = FAST")
            db.execute(f"PRAGMA journal_size_limit = {_SPARE_BYTES}")
        except BaseException:
            db.close()
            raise
        return db

    def _is_new(self, db: sqlite3.Connection) -> bool:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and (application or version or tables):
            raise Misuse(f"store {self._file}: this database belongs to another program")
        if version > VERSION:
            raise Misuse(f"store {self._file}: format version {version} is newer; upgrade stateguard to use it")
        return not version

    def _create(self, db: sqlite3.Connection) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                db.execute("PRAGMA journal_mode = WAL")  # this alone ignores the busy timeout
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        with db:
            db.execute("BEGIN IMMEDIATE")
            if self._is_new(db):
                for statement in _SCHEMA:
                    db.execute(statement)

    def _query(self, statement: str, *parameters: object) -> list[Any]:
        return self._run(lambda db: db.execute(statement, parameters).fetchall())

    def id(self) -> str:
        return str(self._query("SELECT id FROM store")[0][0])

    def get(self, space: str, key: str) -> bytes | None:
        rows = self._query(_GET, space, key, time.time())
        return bytes(rows[0][0]) if rows else None

    def keys(self, space: str, prefix: str = "") -> list[str]:
        statement = """SELECT key FROM item WHERE space = ?1 AND key >= ?2 AND key < ?2 || char(127)
                       AND expires > ?3 ORDER BY written, rowid"""
        return [key for (key,) in self._query(statement, space, prefix, time.time())]

    def put(self, space: str, rows: Mapping[str, bytes | None], ttl: float) -> None:
        def write(db: sqlite3.Connection) -> None:
            if len(rows) == 1:  # one statement is atomic by itself
                return _write(db, space, rows, ttl)
            with db:
                db.execute("BEGIN IMMEDIATE")
                _write(db, space, rows, ttl)

        self._sweep_if_due()
        self._run(write)

    def swap(self, space: str, key: str, old: bytes | None, new: bytes | None, ttl: float) -> bool:
        def write(db: sqlite3.Connection) -> bool:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if (db.execute(_GET, (space, key, time.time())).fetchone() or (None,))[0] != old:
                    return False
                _write(db, space, {key: new}, ttl)
                return True

        self._sweep_if_due()
        return self._run(write)

    def spaces(self, prefix: str) -> dict[str, float]:
        statement = f"SELECT space, max(written) FROM item WHERE {_UNDER} AND expires > ?2 GROUP BY space"
        return dict(self._query(statement, prefix, time.time()))

    def drop(self, prefix: str) -> None:
        # Dropping is asked for by name, so the bytes leave the file and its journal too.
        self._query("PRAGMA secure_delete = ON")
        self._query(f"DELETE FROM item WHERE {_UNDER}", prefix)
        self._query("PRAGMA secure_delete = FAST")
        self._run(lambda db: _shrink(db, 0))
        self._query("PRAGMA wal_checkpoint(TRUNCATE)")

    def trim(self, prefix: str, most_bytes: int) -> None:
        self._query("DELETE FROM item WHERE expires <= ?", time.time())
        statement = f"""DELETE FROM item WHERE rowid IN (SELECT id FROM (
            SELECT rowid AS id, sum(length(key) + length(value)) OVER (ORDER BY written DESC, rowid DESC) AS total
            FROM item WHERE {_UNDER}) WHERE total > ?2)"""
        self._query(statement, prefix, most_bytes)
        self._run(lambda db: _shrink(db, _SPARE_BYTES))

    def close(self) -> None:
        with self._mutex:
            if db := self._connections.pop(os.getpid(), None):
                db.close()


def _write(db: sqlite3.Connection, space: str, rows: Mapping[str, bytes | None], ttl: float) -> None:
    now = time.time()
    for key, value in rows.items():
        if value is None:
            db.execute("DELETE FROM item WHERE space = ? AND key = ?", (space, key))
        else:
            db.execute(_PUT, (space, key, now, now + ttl, value))


def _shrink(db: sqlite3.Connection, spare_bytes: int) -> None:
    """Give free pages back to the file system. That takes room itself, so it may fail, and then changes nothing."""
    free, pages, size, incremental = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("freelist_count", "page_count", "page_size", "auto_vacuum")
    )
    # A file made without auto_vacuum must be copied whole, once, so that waits until it is worth it.
    if free * size > spare_bytes and (incremental or free > pages // 4):
        with contextlib.suppress(sqlite3.OperationalError):
            db.executescript("PRAGMA incremental_vacuum" if incremental else "PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
