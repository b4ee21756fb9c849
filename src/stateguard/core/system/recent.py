"""A bounded map, for what a process remembers of conversations and replies whose end it never hears of."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Drops the entries that were put longest ago once their weights pass `size`. The latest always stays.

    It is safe to use from several threads. The caches of cachetools are not, and a lock around one takes as many
    lines as this.
    """

    def __init__(self, size: int = 1024) -> None:
        self._room = size
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._mutex = threading.RLock()

    def get(self, key: K) -> V | None:
        """The key's value, or None."""
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: K, value: V, weight: int = 1) -> V:
        """Add or replace an entry, and return its value."""
        with self._mutex:
            self.pop(key)
            self._room -= weight
            while self._room < 0 and self._entries:
                self.pop(next(iter(self._entries)))
            self._entries[key] = (value, weight)
        return value

    def pop(self, key: K) -> V | None:
        """Remove an entry, and return its value or None."""
        with self._mutex:
            value, weight = self._entries.pop(key, (None, 0))
            self._room += weight
        return value

    def keep(self, key: K, make: Callable[[], V]) -> V:
        """The key's value, which is made if there is none. Either way it then counts as the latest."""
        with self._mutex:
            return self.put(key, *self._entries[key]) if key in self._entries else self.put(key, make())
