"""Recognise the calls of `sqlite3` that run a statement, and the database that they run on."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
from typing import Any

from stateguard.testing.tracing.operations import Operation, locate

METHODS = frozenset(("execute", "executemany", "executescript", "commit", "rollback", "__exit__"))
_latest = threading.local()


def connection_of(function: Any) -> sqlite3.Connection | None:
    """The connection, if this built-in function is about to run a statement on one."""
    if function.__name__ not in METHODS:
        return None
    owner = function.__self__
    owner = owner.connection if isinstance(owner, sqlite3.Cursor) else owner
    return owner if isinstance(owner, sqlite3.Connection) else None


def of_method(function: Any, connection: sqlite3.Connection) -> Operation:
    """The operation. A database in memory has the path `:memory:`, which is in no folder."""
    try:
        with contextlib.closing(sqlite3.Cursor(connection)) as cursor:
            files = [os.fsdecode(row[2]) for row in cursor.execute("PRAGMA database_list") if row[2]]
    except sqlite3.Error as error:  # closed, or of another thread: the statement itself will say so
        raise ValueError from error
    _latest.connection = connection
    command = "end of transaction" if function.__name__ == "__exit__" else function.__name__
    return Operation("sql", tuple(map(locate, files)) or (":memory:",), command=command, connection=connection)


def in_transaction(connection: sqlite3.Connection | None = None) -> bool:
    """Whether a connection, by default the one that this thread used last, has a transaction open."""
    connection = connection or getattr(_latest, "connection", None)
    try:
        return bool(connection and connection.in_transaction)
    except sqlite3.Error:  # closed
        return False


def forget() -> None:
    """Let go of this thread's last connection."""
    _latest.connection = None
