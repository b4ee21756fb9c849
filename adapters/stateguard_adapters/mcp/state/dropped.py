"""What is left of the replies that are no longer remembered: enough to notice that one is missing."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import cached_property

from stateguard.adapter import Store, quoted
from stateguard_adapters.mcp.state.fields import key_token

#: How long the store keeps a reply that nobody comes back to drop.
REPLY_SECONDS = 7 * 86400
# There is one Bloom filter for each such period, so that none fills up. The last two count.
_PERIOD = 30 * 86400
_BITS = 1 << 19
_SCOPE_SECONDS = 3660 * 86400


class Dropped:
    """The names that one scope's dropped replies held, as of the first question."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._space = "scope/" + quoted(scope)
        self._period = int(time.time() // _PERIOD)

    def add(self, names: Iterable[str]) -> None:
        places, key = [place for name in names for place in _places(name)], f"reads-dropped-{self._period}"
        while places:
            stored = self._store.get(self._space, key)
            bits = bytearray(stored or _BITS // 8)
            for index, bit in places:
                bits[index] |= bit
            if self._store.swap(self._space, key, stored, bytes(bits), 2 * _PERIOD):
                return

    def has(self, name: str) -> bool:
        return any(all(bits[index] & bit for index, bit in _places(name)) for bits in self._filters)

    def note_oldest(self, answered: float) -> None:
        """Record when the oldest reply that is still held was given, so that its expiry is noticed."""
        if self._oldest_has_expired():
            self.note_gap()
        self._store.put(self._space, {"reads-since": repr(answered).encode()}, _SCOPE_SECONDS)

    def note_gap(self) -> None:
        """Record that replies have gone, and left no names behind."""
        self._store.put(self._space, {"reads-gap": b"1"}, REPLY_SECONDS)

    @cached_property
    def has_gap(self) -> bool:
        return self._store.get(self._space, "reads-gap") is not None or self._oldest_has_expired()

    def _oldest_has_expired(self) -> bool:
        since = self._store.get(self._space, "reads-since")
        return since is not None and time.time() - float(since) > REPLY_SECONDS

    @cached_property
    def _filters(self) -> list[bytes]:
        stored = (self._store.get(self._space, f"reads-dropped-{self._period - age}") for age in (0, 1))
        return [bits for bits in stored if bits]


def _places(name: str) -> list[tuple[int, int]]:
    hashed = int(key_token(name)[7:39], 16)
    places = ((hashed >> shift) % _BITS for shift in range(0, 128, 32))
    return [(place // 8, 1 << place % 8) for place in places]
