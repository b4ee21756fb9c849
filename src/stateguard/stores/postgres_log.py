"""The audit log that the replicas on one PostgreSQL database share."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator

from stateguard import limits
from stateguard.core.errors import StateguardError
from stateguard.stores.interface import SharedLog
from stateguard.stores.postgres_link import SCHEMA_LOCK, Pool

_BATCH = 1000
_RETRY_SECONDS = 1.0
_SWEEP_SECONDS = 600
_TABLE = f"""SELECT pg_advisory_xact_lock({SCHEMA_LOCK});
    CREATE TABLE IF NOT EXISTS stateguard_event (id text COLLATE "C" PRIMARY KEY, line bytea NOT NULL)"""
# An insert whose answer was lost is sent again, and the ids keep it from counting twice.
_INSERT = """INSERT INTO stateguard_event SELECT * FROM unnest(%(ids)s::text[], %(lines)b::bytea[])
    ON CONFLICT DO NOTHING"""
_SWEEP = """DELETE FROM stateguard_event WHERE id IN (
    SELECT id FROM stateguard_event
    WHERE id <= (SELECT id FROM stateguard_event ORDER BY id DESC OFFSET %(most)s LIMIT 1)
    FOR UPDATE SKIP LOCKED)"""
_PAGE = "SELECT id, line FROM stateguard_event WHERE id > %(after)s ORDER BY id LIMIT %(most)s"


class PostgresLog(SharedLog):
    """A thread writes the events, so that no call waits for the log, and those of an outage arrive after it."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._has_table = False
        self._sweep_due = 0.0
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._queueing, self._writing = threading.Lock(), threading.Lock()
        self._has_writer = self._complained = False

    def append(self, line: bytes) -> None:
        if self._pid != os.getpid():  # what waited at the fork is the parent's to write
            self._reset()
        with self._queueing:
            if len(self._waiting) < limits.UNSENT_EVENTS:
                self._waiting.append((f"{time.time_ns():020d}{os.urandom(6).hex()}", line))
            if not self._has_writer:
                self._has_writer = True
                atexit.register(self.flush)
                threading.Thread(target=self._write_until_idle, name="stateguard-audit", daemon=True).start()

    def flush(self) -> None:
        if self._pid == os.getpid():
            with contextlib.suppress(StateguardError):
                self._write()

    def lines(self) -> Iterator[bytes]:
        after = ""
        if self._table_exists():
            while rows := self._pool.query(_PAGE, {"after": after, "most": _BATCH}):
                yield from (bytes(line) for _, line in rows)
                after = rows[-1][0]

    def _write_until_idle(self) -> None:
        while True:
            try:
                self._write()
                self._complained = False
                time.sleep(0.02)  # under load, events gather and share one statement
            except StateguardError as error:
                if not self._complained:
                    print(f"stateguard: audit events wait, as they cannot be stored: {error}", file=sys.stderr)
                self._complained = True
                time.sleep(_RETRY_SECONDS)
            with self._queueing:
                if not self._waiting:
                    self._has_writer = False
                    atexit.unregister(self.flush)
                    return

    def _write(self) -> None:
        with self._writing:
            while self._waiting:
                if not (self._has_table or self._table_exists()):
                    self._pool.query(_TABLE, None)
                self._has_table = True
                batch = [self._waiting[index] for index in range(min(len(self._waiting), _BATCH))]
                self._pool.query(_INSERT, {"ids": [key for key, _ in batch], "lines": [line for _, line in batch]})
                for _ in batch:
                    self._waiting.popleft()
                if time.monotonic() >= self._sweep_due:
                    self._sweep_due = time.monotonic() + _SWEEP_SECONDS
                    self._pool.query(_SWEEP, {"most": limits.SHARED_EVENTS})

    def _table_exists(self) -> bool:
        return self._pool.query("SELECT to_regclass('stateguard_event')", None)[0][0] is not None
