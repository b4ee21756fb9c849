"""What differs between sqlite3, psycopg and psycopg2: running a statement, and beginning and locking."""

from __future__ import annotations

import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from stateguard import Misuse

Record = dict[str, Any]

SUPPORTED = "a sqlite3, psycopg or psycopg2 connection, or a SQLAlchemy Engine, Connection or Session on one of those"

_ONE_SNAPSHOT = ("repeatable read", "serializable")
_OUTDATED = "SG001"
# A snapshot cannot show the rows that were added after it. It is whole only if no transaction that it misses has
# committed: neither one that was running then, nor a later one. The status of an id that is not yet in use is an error.
_REQUIRE_NO_LATER_COMMIT = f"""DO $$
    DECLARE id bigint := txid_snapshot_xmax(txid_current_snapshot());
    BEGIN
        PERFORM FROM txid_snapshot_xip(txid_current_snapshot()) AS running WHERE txid_status(running) = 'committed';
        WHILE NOT FOUND AND txid_status(id) <> 'committed' LOOP id := id + 1; END LOOP;
        RAISE SQLSTATE '{_OUTDATED}';
    EXCEPTION WHEN invalid_parameter_value THEN NULL;
    END $$"""


class Driver(ABC):
    """A DB-API connection."""

    #: What stands for a parameter.
    mark: str

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abstractmethod
    def name(self) -> str:
        """The database, as every connection to it names it."""

    @abstractmethod
    def in_transaction(self) -> bool:
        """Whether a transaction is open."""

    @abstractmethod
    def begin(self, tables: Sequence[str], timeout: float) -> None:
        """Open a transaction, unless one is open. `tables` are those that `lock` is going to lock whole."""

    @abstractmethod
    def lock(self, table: str, read: Callable[[bool], list[Record]], *, one: bool, timeout: float) -> list[Record]:
        """Read rows, and keep other writers from them until the transaction ends. `read(True)` adds FOR UPDATE."""

    @abstractmethod
    def _cursor(self) -> Any:
        """A cursor that gives tuples, whatever row factory the connection has."""

    def autocommits(self) -> bool:
        """Whether the connection begins no transaction by itself."""
        return getattr(self.connection, "autocommit", False) is True

    def quote(self, identifier: str) -> str:
        """An identifier as it stands in a statement for `run`."""
        return '"' + identifier.replace('"', '""') + '"'

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Record]:
        """The rows of a statement."""
        with closing(self._cursor()) as cursor:
            cursor.execute(statement, tuple(parameters))
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []

    def end(self, verb: str) -> None:
        """COMMIT or ROLLBACK. The methods of those names do nothing on a connection in autocommit mode."""
        if self.in_transaction():
            self.run(verb)


class SQLite(Driver):
    """A sqlite3 connection. Its one write lock covers the whole database."""

    mark = "?"

    def name(self) -> str:
        path = self.run("PRAGMA database_list")[0]["file"]
        return "sqlite" + os.path.realpath(path) if path else f"sqlite/{id(self.connection):x}"

    def autocommits(self) -> bool:
        return super().autocommits() or self.connection.isolation_level is None

    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def begin(self, tables: Sequence[str], timeout: float) -> None:
        if not self.in_transaction():
            self.run("BEGIN IMMEDIATE")

    def lock(self, table: str, read: Callable[[bool], list[Record]], *, one: bool, timeout: float) -> list[Record]:
        self.run(f"DELETE FROM {table} WHERE 0")  # a transaction that was open already may not have the lock yet
        return read(False)

    def _cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor


class PostgreSQL(Driver):
    """A psycopg or psycopg2 connection."""

    mark = "%s"
    #: The tables that were locked before the transaction's first query.
    _locked_first: Sequence[str] = ()

    def name(self) -> str:
        info = self.connection.info
        return f"postgresql/{info.host}/{info.port}/{info.dbname}"

    def quote(self, identifier: str) -> str:
        return super().quote(identifier).replace("%", "%%")

    def in_transaction(self) -> bool:
        return bool(self.connection.info.transaction_status)

    def begin(self, tables: Sequence[str], timeout: float) -> None:
        """From REPEATABLE READ up, a transaction sees the data as of its first query. So the locks go before that."""
        if self.in_transaction():
            return
        if self.connection.autocommit:  # otherwise the first statement begins it
            self.run("BEGIN")
        if tables:
            with self._locking(timeout):
                self.run(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
            self._locked_first = tables

    def end(self, verb: str) -> None:
        if self.connection.autocommit:
            super().end(verb)
        elif not self.connection.closed:
            getattr(self.connection, verb.lower())()

    def lock(self, table: str, read: Callable[[bool], list[Record]], *, one: bool, timeout: float) -> list[Record]:
        if table in self._locked_first:
            return read(False)
        with self._locking(timeout):
            if one and (found := read(True)):
                return found
            self.run(f"LOCK TABLE {table} IN EXCLUSIVE MODE")  # a row lock does not keep out a new row that matches
            if self.run("SHOW transaction_isolation")[0]["transaction_isolation"] in _ONE_SNAPSHOT:
                self.run(_REQUIRE_NO_LATER_COMMIT)
            return read(False)

    @contextmanager
    def _locking(self, timeout: float) -> Iterator[None]:
        """Limit the wait for locks. None of these statements is a query, so none fixes what the transaction sees."""
        self.run("SAVEPOINT stateguard")  # so that a lock that is not granted leaves the transaction usable
        try:
            earlier = self.run("SHOW lock_timeout")[0]["lock_timeout"]
            self.run(f"SET LOCAL lock_timeout = {max(1, int(min(timeout, 86400) * 1000))}")
            yield
            self.run(f"SET LOCAL lock_timeout = '{earlier}'")
        except Exception:
            self.run("ROLLBACK TO SAVEPOINT stateguard")
            raise
        self.run("RELEASE SAVEPOINT stateguard")

    def _cursor(self) -> Any:
        if hasattr(self.connection, "pgconn"):  # psycopg 3
            from psycopg.rows import tuple_row

            return self.connection.cursor(row_factory=tuple_row)
        from importlib import import_module

        return self.connection.cursor(cursor_factory=import_module("psycopg2.extensions").cursor)


def driver_for(connection: object) -> Driver:
    """Wrap a DB-API connection."""
    if isinstance(connection, sqlite3.Connection):
        return SQLite(connection)
    for kind in type(connection).__mro__:
        if (kind.__module__.partition(".")[0], kind.__name__) in (
            ("psycopg", "Connection"),
            ("psycopg2", "connection"),
        ):
            return PostgreSQL(connection)
    raise Misuse(f"expected {SUPPORTED}, not {type(connection).__name__}")


def is_busy(error: BaseException) -> bool:
    """Whether a statement failed because another transaction held a lock."""
    name = getattr(getattr(error, "orig", None) or error, "sqlite_errorname", "")
    return _state(error) in ("55P03", "40P01", "40001") or name.startswith("SQLITE_BUSY")


def is_outdated(error: BaseException) -> bool:
    """Whether locking failed because the transaction's view of the data may be older than the lock."""
    return _state(error) == _OUTDATED


def _state(error: BaseException) -> str | None:
    error = getattr(error, "orig", None) or error
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
