"""What every store does."""

from __future__ import annotations

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

from stateguard.core.errors import Unverifiable

# The row that says that a sweep was made lately. Its space sorts after the range of every prefix, so `spaces` and
# `drop` never meet it.
_SWEPT, _KEY = "\x7fswept", "lately"
_SWEEP_SECONDS = 600
_ASK_SECONDS = 60


class SharedLog(ABC):
    """The audit log of all the machines that use one store."""

    @abstractmethod
    def append(self, line: bytes) -> None:
        """Add an event. Never waits, and never raises."""

    @abstractmethod
    def flush(self) -> None:
        """Write the events that wait, if the store can be reached."""

    @abstractmethod
    def lines(self) -> Iterator[bytes]:
        """Every event, oldest first."""


class Store(ABC):
    """Rows of bytes, each under a space and a key (both ASCII), each with a time to live in seconds.

    Every method is atomic and thread-safe, connects when it must, and raises `Unverifiable` with the
    code `store_unavailable` if it cannot do its work. An expired row counts as missing.
    """

    #: What it was opened with. It may hold a password.
    url = ""
    #: Only a store that several machines share has one.
    log: SharedLog | None = None
    _asked_to_sweep = 0.0

    @abstractmethod
    def id(self) -> str:
        """A random name given when the store was created."""

    @abstractmethod
    def get(self, space: str, key: str) -> bytes | None:
        """One row."""

    @abstractmethod
    def keys(self, space: str, prefix: str = "") -> list[str]:
        """The keys that start with a prefix, least recently written first."""

    @abstractmethod
    def put(self, space: str, rows: Mapping[str, bytes | None], ttl: float) -> None:
        """Write all the rows or none. None deletes a row."""

    @abstractmethod
    def swap(self, space: str, key: str, old: bytes | None, new: bytes | None, ttl: float) -> bool:
        """Write a row only if it now holds `old`. None stands for a missing row, on either side."""

    @abstractmethod
    def spaces(self, prefix: str) -> dict[str, float]:
        """The spaces that start with a prefix, each with the time of its latest write."""

    @abstractmethod
    def drop(self, prefix: str) -> None:
        """Delete every space that starts with a prefix."""

    @abstractmethod
    def trim(self, prefix: str, most_bytes: int) -> None:
        """Delete expired rows everywhere, then the oldest rows of the spaces under a prefix until they fit."""

    @abstractmethod
    def try_lock(self, name: str, note: str = "") -> Callable[[], None] | None:
        """Take a lock without waiting, and return what releases it (and never raises); None if it is held.

        A lock is not re-entrant, belongs to no thread, and ends with the process that took it.
        """

    @abstractmethod
    def lock_note(self, name: str) -> str:
        """The note that the lock's holder left, if the store can tell."""

    @abstractmethod
    def close(self) -> None:
        """Close idle connections. The store stays usable."""

    def _sweep_if_due(self) -> None:
        """Writes call this. A sweep is due when a marker row has expired, since a hook's process cannot keep time."""
        if abs((now := time.time()) - self._asked_to_sweep) < _ASK_SECONDS:
            return
        self._asked_to_sweep = now
        if self._claim_sweep():
            with contextlib.suppress(Unverifiable):  # the write may succeed all the same
                self.trim(_SWEPT, len(_KEY))

    def _claim_sweep(self) -> bool:
        return self.get(_SWEPT, _KEY) is None and self.swap(_SWEPT, _KEY, None, b"", _SWEEP_SECONDS)
