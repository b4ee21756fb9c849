"""A store that lasts as long as the process. Its locks still hold against other processes."""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from stateguard.core.system.home import home
from stateguard.stores.file_locks import FileLocks
from stateguard.stores.interface import Store


class _Row(NamedTuple):
    value: bytes
    written: float
    expires: float
    #: Its place in the order of writes, which the clock does not give.
    number: int


class MemoryStore(FileLocks, Store):
    def __init__(self) -> None:
        super().__init__(home("state.db.locks"))  # shared with the default SQLite store
        self._id = os.urandom(16).hex()
        self._spaces: dict[str, dict[str, _Row]] = {}
        self._mutex = threading.RLock()
        self._numbers = itertools.count()

    def id(self) -> str:
        return self._id

    def get(self, space: str, key: str) -> bytes | None:
        with self._mutex:
            row = self._spaces.get(space, {}).get(key)
        return row.value if row and row.expires > time.time() else None

    def _live(self, space: str) -> dict[str, _Row]:
        now = time.time()
        return {key: row for key, row in self._spaces.get(space, {}).items() if row.expires > now}

    def keys(self, space: str, prefix: str = "") -> list[str]:
        with self._mutex:
            return [key for key in self._live(space) if key.startswith(prefix)]

    def put(self, space: str, rows: Mapping[str, bytes | None], ttl: float) -> None:
        self._sweep_if_due()
        now = time.time()
        with self._mutex:
            held = self._spaces.setdefault(space, {})
            for key, value in rows.items():
                held.pop(key, None)
                if value is not None:
                    held[key] = _Row(value, now, now + ttl, next(self._numbers))

    def swap(self, space: str, key: str, old: bytes | None, new: bytes | None, ttl: float) -> bool:
        with self._mutex:
            if self.get(space, key) != old:
                return False
            self.put(space, {key: new}, ttl)
            return True

    def spaces(self, prefix: str) -> dict[str, float]:
        with self._mutex:
            found = {space: self._live(space) for space in self._spaces if space.startswith(prefix)}
        return {space: max(row.written for row in rows.values()) for space, rows in found.items() if rows}

    def drop(self, prefix: str) -> None:
        with self._mutex:
            self._spaces = {space: rows for space, rows in self._spaces.items() if not space.startswith(prefix)}

    def trim(self, prefix: str, most_bytes: int) -> None:
        with self._mutex:
            self._spaces = {space: rows for space in self._spaces if (rows := self._live(space))}
            spaces = [rows for space, rows in self._spaces.items() if space.startswith(prefix)]
            entries = [(rows, key, row) for rows in spaces for key, row in rows.items()]
            for rows, key, row in sorted(entries, key=lambda entry: -entry[2].number):
                most_bytes -= len(key) + len(row.value)
                if most_bytes < 0:
                    del rows[key]

    def _claim_sweep(self) -> bool:
        return True  # no other process could do it

    def close(self) -> None:
        """There is nothing to close."""
