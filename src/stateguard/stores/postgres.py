"""A store in PostgreSQL, shared by replicas on any number of machines."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

from stateguard.core.errors import Misuse, Unverifiable
from stateguard.stores.interface import Store

try:
    from stateguard.stores.postgres_link import Link, Pool
    from stateguard.stores.postgres_log import PostgresLog
except ImportError as error:
    raise Misuse("a postgresql:// store needs psycopg: install stateguard-runtime with the 'postgres' extra") from error

_NOW = "extract(epoch FROM clock_timestamp())::float8"
_LIVE = f"expires > {_NOW}"
# Counted in transactions, since the server's clock can be set back.
_AGE = "age(xmin)"
_INSERT = f"""INSERT INTO stateguard_item AS item
    VALUES (%(id)s, %(space)s, %(key)s, {_NOW}, {_NOW} + %(ttl)s, %(value)s)"""
_OVERWRITE = """ON CONFLICT (id) DO UPDATE
    SET written = excluded.written, expires = excluded.expires, value = excluded.value"""
_UNDER = "space >= %(prefix)s AND space < %(prefix)s || chr(127)"
_PUT = f"""WITH gone AS (DELETE FROM stateguard_item WHERE id = ANY(%(gone)s::bytea[]))
    INSERT INTO stateguard_item SELECT id, %(space)s, key, {_NOW}, {_NOW} + %(ttl)s, value
    FROM unnest(%(ids)s::bytea[], %(keys)s::text[], %(values)b::bytea[]) AS new (id, key, value)
    ORDER BY id {_OVERWRITE}"""
_LOCK = """WITH attempt AS MATERIALIZED (SELECT pg_try_advisory_lock(%(key)s) AS taken),
    noted AS (INSERT INTO stateguard_lock SELECT %(key)s, %(note)s FROM attempt WHERE taken
              ON CONFLICT (key) DO UPDATE SET note = excluded.note)
    SELECT taken FROM attempt"""
# The note goes first: the next holder's insert then waits for this statement, and is never undone by it.
_UNLOCK = """WITH gone AS (DELETE FROM stateguard_lock WHERE key = %(key)s RETURNING 1)
    SELECT pg_advisory_unlock(%(key)s) FROM (SELECT count(*) FROM gone) AS first"""


class PostgresStore(Store):
    """Locks are advisory locks of one session for each process, so they end with that process."""

    def __init__(self, url: str) -> None:
        self._pool = Pool(url)
        self.log: PostgresLog = PostgresLog(self._pool)
        self._reset_locks()

    def _reset_locks(self) -> None:
        self._pid = os.getpid()
        self._mutex = threading.Lock()
        self._locker: Link | None = None
        self._held: set[int] = set()  # a session may take its own advisory lock again, so that is checked here

    def _query(self, statement: str, **parameters: object) -> list[Any]:
        return self._pool.query(statement, parameters)

    def id(self) -> str:
        return str(self._query("SELECT id FROM stateguard_store")[0][0])

    def get(self, space: str, key: str) -> bytes | None:
        rows = self._query(f"SELECT value FROM stateguard_item WHERE id = %(id)s AND {_LIVE}", id=_id(space, key))
        return bytes(rows[0][0]) if rows else None

    def keys(self, space: str, prefix: str = "") -> list[str]:
        statement = f"""SELECT key FROM stateguard_item
            WHERE space = %(space)s AND starts_with(key, %(prefix)s) AND {_LIVE} ORDER BY {_AGE} DESC, written"""
        return [key for (key,) in self._query(statement, space=space, prefix=prefix)]

    def put(self, space: str, rows: Mapping[str, bytes | None], ttl: float) -> None:
        self._sweep_if_due()
        kept = {key: value for key, value in rows.items() if value is not None}
        gone, ids = [_id(space, key) for key in rows.keys() - kept], [_id(space, key) for key in kept]
        self._query(_PUT, space=space, ttl=float(ttl), gone=gone, ids=ids, keys=list(kept), values=list(kept.values()))

    def swap(self, space: str, key: str, old: bytes | None, new: bytes | None, ttl: float) -> bool:
        if old is None and new is None:
            return self.get(space, key) is None
        self._sweep_if_due()
        unchanged = f"WHERE id = %(id)s AND value = %(old)s AND {_LIVE}"
        if old is None:
            statement = f"{_INSERT} {_OVERWRITE} WHERE item.expires <= {_NOW}"
        elif new is None:
            statement = f"DELETE FROM stateguard_item {unchanged}"
        else:
            columns = f"written = {_NOW}, expires = {_NOW} + %(ttl)s, value = %(value)s"
            statement = f"UPDATE stateguard_item SET {columns} {unchanged}"
        row = {"id": _id(space, key), "space": space, "key": key, "ttl": float(ttl), "old": old, "value": new}
        return bool(self._query(statement + " RETURNING 1", **row))

    def spaces(self, prefix: str) -> dict[str, float]:
        statement = f"SELECT space, max(written) FROM stateguard_item WHERE {_UNDER} AND {_LIVE} GROUP BY space"
        return dict(self._query(statement, prefix=prefix))

    def drop(self, prefix: str) -> None:
        self._query(f"DELETE FROM stateguard_item WHERE {_UNDER}", prefix=prefix)

    def trim(self, prefix: str, most_bytes: int) -> None:
        # Rows that a replica is writing are skipped, so that two sweeps never wait for each other.
        statement = f"""DELETE FROM stateguard_item WHERE id IN (
            SELECT id FROM stateguard_item WHERE NOT {_LIVE} OR id IN (
                SELECT id FROM (
                    SELECT id, sum(length(key) + length(value)) OVER (ORDER BY {_AGE}, written DESC, id) AS total
                    FROM stateguard_item WHERE {_UNDER} AND {_LIVE}) AS sized
                WHERE total > %(most)s)
            FOR UPDATE SKIP LOCKED)"""
        self._query(statement, prefix=prefix, most=most_bytes)

    def try_lock(self, name: str, note: str = "") -> Callable[[], None] | None:
        if self._pid != os.getpid():
            self._reset_locks()
        key = _lock_key(name)
        with self._mutex:
            if key in self._held:
                return None
            link, rows = self._pool.run(self._locker, _LOCK, {"key": key, "note": note})
            self._locker = link
            if not rows[0][0]:
                return None
            self._held.add(key)

        def release() -> None:
            if self._pid == os.getpid():
                # If this fails the link is closed, and that frees the lock too.
                with self._mutex, contextlib.suppress(Unverifiable):
                    self._held.discard(key)
                    link.query(_UNLOCK, {"key": key})

        return release

    def lock_note(self, name: str) -> str:
        rows = self._query("SELECT note FROM stateguard_lock WHERE key = %(key)s", key=_lock_key(name))
        return str(rows[0][0]) if rows else ""

    def close(self) -> None:
        self.log.flush()
        self._pool.close()
        with self._mutex:
            if self._locker and not self._held:
                self._locker.close()


def _id(space: str, key: str) -> bytes:
    """A key can be longer than an index entry may be."""
    return sha256(f"{space}\0{key}".encode()).digest()


def _lock_key(name: str) -> int:
    return int.from_bytes(sha256(b"stateguard " + name.encode(errors="surrogatepass")).digest()[:8], signed=True)
