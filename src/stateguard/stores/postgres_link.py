"""Connections to PostgreSQL that time out, come back after an outage, and never reveal the password."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from stateguard.core.errors import Misuse, Unverifiable

VERSION = 1
QUERY_SECONDS = 10.0
SCHEMA_LOCK = 1400129380
_MOST_LINKS = 6
# After a failed attempt to connect, the calls queued behind it fail at once instead of each in its turn.
_PAUSE_SECONDS = 0.25
_DEFAULTS = {
    "connect_timeout": "5",
    "application_name": "stateguard",
    "tcp_user_timeout": "15000",
    "target_session_attrs": "read-write",  # a standby has neither the locks nor the latest reads
}
# The server notices a replica whose machine has vanished within half a minute, and frees its locks.
# The session that holds the locks is idle while a write runs, so the server must not end it for that.
# Without a client encoding, a database in SQL_ASCII gives bytes for text.
_SESSION = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET statement_timeout = '8s'; SET default_transaction_isolation = 'read committed'; SET client_encoding = 'UTF8';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"""
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS stateguard_store (version integer NOT NULL, id text NOT NULL);
    INSERT INTO stateguard_store SELECT {VERSION}, replace(gen_random_uuid()::text, '-', '')
        WHERE NOT EXISTS (SELECT FROM stateguard_store);
    CREATE TABLE IF NOT EXISTS stateguard_item (id bytea PRIMARY KEY, space text COLLATE "C" NOT NULL,
        key text NOT NULL, written float8 NOT NULL, expires float8 NOT NULL, value bytea NOT NULL);
    CREATE INDEX IF NOT EXISTS stateguard_item_space ON stateguard_item (space);
    CREATE UNLOGGED TABLE IF NOT EXISTS stateguard_lock (key bigint PRIMARY KEY, note text NOT NULL)"""


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """A frozen server keeps its socket open, so only a clock on this side ends the wait."""

        def timed() -> Any:
            deadline = time.monotonic() + QUERY_SECONDS
            try:
                state = next(gen)
                while time.monotonic() < deadline:
                    state = gen.send((yield state))
            except StopIteration as done:
                return done.value
            raise TimeoutError(f"no answer in {QUERY_SECONDS:g} s")

        return super().wait(timed(), *arguments, **options)


class Link:
    """One connection, closed at its first failure."""

    def __init__(self, settings: Mapping[str, Any], name: str) -> None:
        self._name = name
        try:
            self._connection = _Connection.connect(autocommit=True, **settings)
        except psycopg.Error as error:
            raise self._failure(error) from None
        _links.add(self)
        self.query(_SESSION)
        if self.query("SELECT to_regclass('stateguard_store')")[0][0] is None:
            # One transaction, under a lock: replicas tend to start together.
            self.query(f"SELECT pg_advisory_xact_lock({SCHEMA_LOCK}); {_SCHEMA}")
        if (version := self.query("SELECT max(version) FROM stateguard_store")[0][0]) != VERSION:
            self.close()
            raise Misuse(f"store {name}: format version {version} is newer; upgrade stateguard to use it")

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def query(self, statement: str, parameters: Mapping[str, object] | None = None) -> list[Any]:
        """Run one statement in a transaction of its own."""
        try:
            cursor = self._connection.execute(statement, parameters, binary=parameters is not None)
            return cursor.fetchall() if cursor.description else []
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error | TimeoutError):
                raise self._failure(error) from error
            raise

    def close(self) -> None:
        self._connection.close()

    def _failure(self, error: Exception) -> Unverifiable:
        cause = " ".join(str(error).partition("\n")[0].split())
        return Unverifiable(f"store {self._name}: {cause}", code="store_unavailable")


_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _disown_inherited() -> None:
    """A forked child must not speak on its parent's sockets, nor keep its locks alive by holding them open."""
    for link in _links:
        with contextlib.suppress(psycopg.Error, OSError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), link._connection.fileno(), inheritable=False)
        link.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_inherited)


class Pool:
    """A few links, opened as they are needed.

    psycopg_pool would connect from threads of its own, which do not survive a fork, and make calls wait out an outage.
    """

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            raise Misuse("the store's postgresql:// URL is not valid; percent-encode its password") from None
        self._name = "postgresql://" + "".join(
            mark + str(self._settings[key]).rpartition("@")[2]
            for mark, key in (("", "host"), (":", "port"), ("/", "dbname"))
            if key in self._settings
        )
        self._idle: list[Link] = []
        self._places = threading.Semaphore(_MOST_LINKS)
        self._down = (0.0, "")

    def run(self, link: Link | None, statement: str, parameters: Mapping[str, object] | None) -> tuple[Link, list[Any]]:
        """Run a statement on a link, or on a new one if the server has dropped that. Returns the one used."""
        until, reason = self._down
        if time.monotonic() < until:
            raise Unverifiable(reason, code="store_unavailable")
        try:
            if link and not link.closed:
                try:
                    return link, link.query(statement, parameters)
                except Unverifiable as error:
                    if not isinstance(error.__cause__, psycopg.OperationalError):
                        raise
            link = Link(self._settings, self._name)
            return link, link.query(statement, parameters)
        except Unverifiable as error:
            self._down = (time.monotonic() + _PAUSE_SECONDS, str(error))
            raise

    def query(self, statement: str, parameters: Mapping[str, object] | None) -> list[Any]:
        """Run a statement on any link."""
        with self._places:
            try:
                idle = self._idle.pop()
            except IndexError:
                idle = None
            try:
                idle, rows = self.run(idle, statement, parameters)
                return rows
            finally:
                if idle and not idle.closed:
                    self._idle.append(idle)

    def close(self) -> None:
        """Close the idle links."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()
