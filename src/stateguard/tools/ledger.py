"""One scope's entries in the store: found by any alias, updated atomically, and bounded."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable
from hashlib import sha256

from stateguard.core.errors import Unverifiable
from stateguard.core.resource import Resource, identity, rebuild
from stateguard.core.text import quoted
from stateguard.stores import Store
from stateguard.stores.gaps import Gaps
from stateguard.tools.entry import LOST, LedgerEntry

#: What stands between a folder and a name in the URI of a file.
SEPARATOR = quoted(os.sep)
ENTRY_SECONDS = 30 * 86400
_SCOPE_SECONDS = 3660 * 86400
_FILTER_BITS = 1 << 18
# Starts anywhere, so that short-lived processes also take their turn at evicting.
_inserts = itertools.count(os.urandom(1)[0])


class Ledger:
    """An entry's key is the thing's identity. A row `@URI` says where that name led when it was last seen.

    Evicted keys go into a Bloom filter, so a missing entry is either certainly new or possibly lost.
    """

    def __init__(self, store: Store, scope: str, size: int, gaps: Gaps) -> None:
        self.scope = scope
        self.gaps = gaps
        self._store = store
        self._space = "ledger/" + quoted(scope)
        self._about = "scope/" + quoted(scope)
        self._size = size

    def of(self, scope: str) -> Ledger:
        """Another scope's ledger in the same store."""
        return Ledger(self._store, scope, self._size, self.gaps)

    def keys(self, prefix: str = "") -> list[str]:
        """The things that have an entry."""
        return [key for key in self._store.keys(self._space, prefix) if not key.startswith("@")]

    def inside(self, folder: Resource) -> dict[str, Resource]:
        """The files in a folder that have an entry, each under the rest of its URI."""
        prefix = identity(folder) + SEPARATOR
        keys = self.keys(prefix) if prefix.startswith("file:") else ()
        return {key.removeprefix(prefix): file for key in keys if (file := rebuild(key))}

    def has_moved(self, resource: Resource) -> bool:
        """Whether the agent knows this name as something other than what it leads to now."""
        known = self._known_as(resource)
        return known != identity(resource) and self._store.get(self._space, known) is not None

    def get(self, resource: Resource) -> LedgerEntry:
        """The entry of what this name led to when the agent saw it, or else of what it leads to now."""
        keys = dict.fromkeys([self._known_as(resource), identity(resource)])
        for key in keys:
            if (stored := self._store.get(self._space, key)) is not None:
                return LedgerEntry.decode(stored)
        return self._missing(*keys, "@" + resource.uri)

    def update(self, resource: Resource, change: Callable[[LedgerEntry], object], *, follow: bool = True) -> None:
        """Change the entry of what the name leads to now. With `follow`, the agent knows that it leads there."""
        key = identity(resource)
        known = self._known_as(resource) if follow else key
        bound = LedgerEntry.decode(self._store.get(self._space, known)).bound if known != key else {}

        def inherit_and_change(entry: LedgerEntry) -> None:
            # An approval is bound to the name, so it goes along when the name is found to lead elsewhere.
            for name, state in bound.items():
                if state.uri == resource.uri:
                    entry.bind(name, state)
            change(entry)

        created = self._change(key, inherit_and_change)
        if follow and (key != resource.uri or known != key):
            alias = None if key == resource.uri else key.encode()
            self._store.put(self._space, {"@" + resource.uri: alias}, ENTRY_SECONDS)
        if created:
            self._make_room()

    def unbind(self, resource: Resource, name: str) -> None:
        """Drop a call's binding, from wherever the name has led."""
        for key in dict.fromkeys([self._known_as(resource), identity(resource)]):
            if name in LedgerEntry.decode(self._store.get(self._space, key)).bound:
                self._change(key, lambda entry: entry.bound.pop(name, None))

    def forget(self, resource: Resource) -> None:
        """Remove an entry, so that the thing counts as never read."""
        keys = (identity(resource), resource.uri, "@" + resource.uri)
        self._store.put(self._space, dict.fromkeys(keys), 0)

    def mark_incomplete(self) -> None:
        """Note that a read went unrecorded, so that a missing entry proves nothing any more."""
        self._store.put(self._about, {"since": b"0"}, _SCOPE_SECONDS)
        self.gaps.discard(self.scope)

    def report_gaps(self) -> None:
        """Tell a store that is back of every scope whose read this process missed, so that other replicas know."""
        with contextlib.suppress(Unverifiable):
            for scope in self.gaps.own_scopes():
                self.of(scope).mark_incomplete()

    def missed_approval(self, name: str) -> bool:
        """Whether the store missed that a call was bound. That is said once."""
        if missed := (self.scope, name) in self.gaps:
            self.gaps.discard((self.scope, name))
        return missed

    def _change(self, key: str, change: Callable[[LedgerEntry], object]) -> bool:
        """Change an entry atomically. Returns whether that created it."""
        while True:
            stored = self._store.get(self._space, key)
            entry = self._missing(key) if stored is None else LedgerEntry.decode(stored)
            change(entry)
            encoded = entry.encode() if entry.views or entry.bound else None
            if self._store.swap(self._space, key, stored, encoded, ENTRY_SECONDS):
                return stored is None and encoded is not None

    def _known_as(self, resource: Resource) -> str:
        alias = self._store.get(self._space, "@" + resource.uri)
        return alias.decode() if alias else resource.uri

    def _missing(self, *keys: str) -> LedgerEntry:
        """The entry of a thing that has none. It refuses writes if a read of the thing may have been lost."""
        if self.scope in self.gaps:
            self.mark_incomplete()
        entry = LedgerEntry()
        since, evicted = (self._store.get(self._about, name) for name in ("since", "evicted"))
        if evicted and any(all(evicted[index] & bit for index, bit in _bits(key)) for key in keys):
            entry.lose()
        elif since is not None and time.time() - float(since) > ENTRY_SECONDS:
            entry.views = [LOST._replace(blind=True)]  # expired, or never read: there is no telling
        return entry

    def _make_room(self) -> None:
        if self._store.get(self._about, "since") is None:
            self._store.swap(self._about, "since", None, repr(time.time()).encode(), _SCOPE_SECONDS)
        if next(_inserts) % min(64, self._size // 16 + 1):
            return
        keys = self._store.keys(self._space)
        if len(keys) <= self._size:
            return
        oldest = keys[: len(keys) - self._size + self._size // 10]
        while True:
            stored = self._store.get(self._about, "evicted")
            evicted = bytearray(stored or _FILTER_BITS // 8)
            for index, bit in (place for key in oldest for place in _bits(key)):
                evicted[index] |= bit
            if self._store.swap(self._about, "evicted", stored, bytes(evicted), _SCOPE_SECONDS):
                break
        self._store.put(self._space, dict.fromkeys(oldest), 0)


def _bits(key: str) -> list[tuple[int, int]]:
    hashed = sha256(key.encode()).digest()
    places = (int.from_bytes(hashed[start : start + 4]) % _FILTER_BITS for start in range(0, 16, 4))
    return [(place // 8, 1 << place % 8) for place in places]
