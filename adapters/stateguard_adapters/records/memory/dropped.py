"""What is left of the replies that are no longer remembered: each call, and digests of the keys that it showed."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from stateguard.adapter import Store, ordered_time, quoted
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.memory import upgrade
from stateguard_adapters.records.names import names_a_key
from stateguard_adapters.records.replies.decoding import KEYS
from stateguard_adapters.records.replies.digests import is_hidden, token
from stateguard_adapters.records.replies.trees import objects, own_keys
from stateguard_adapters.records.values import as_list, fold, is_leaf, spelled

#: How long the store keeps a reply that nobody comes back to drop.
REPLY_SECONDS = 7 * 86400
MOST_BATCHES = 256
_PERIOD = 30 * 86400
_SCOPE_SECONDS = 3660 * 86400


class Dropped:
    """One scope's dropped replies, as of the first question."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._space = "scope/" + quoted(scope)

    def add(self, replies: Iterable[tuple[ParsedCall, Any]]) -> None:
        """Each call comes with its tree, or with None if that could have held anything."""
        batch = [
            [call.tool, call.arguments, tree and "".join({_mark(key) for key in _keys_in(tree)})]
            for call, tree in replies
        ]
        if batch:
            surplus = self._store.keys(self._space, "reads-lost/")[: -MOST_BATCHES + 1]
            if surplus:
                self.note_gap()
            rows = {**dict.fromkeys(surplus), f"reads-lost/{ordered_time():.6f}": json.dumps(batch).encode()}
            self._store.put(self._space, rows, _PERIOD)

    def calls(self, catalog: Catalog, keys: Sequence[Any]) -> Iterator[tuple[ParsedCall, bool]]:
        """The dropped calls, newest first, each with whether its reply may have had one of these keys."""
        marks = {mark for key in keys for mark in (_mark(key), token(key)[7:17])}
        for tool, arguments, shown in self._batches:
            yield ParsedCall(catalog, tool, arguments), shown is None or any(mark in shown for mark in marks)

    def note_oldest(self, answered: float) -> None:
        """Record when the oldest reply that is still held was given, so that its expiry is noticed."""
        if self._oldest_has_expired():
            self.note_gap()
        self._store.put(self._space, {"reads-since": repr(answered).encode()}, _SCOPE_SECONDS)

    def note_gap(self) -> None:
        """Record that replies have gone, and left nothing behind."""
        self._store.put(self._space, {"reads-gap": b"1"}, REPLY_SECONDS)

    def has_gap(self, keys: Sequence[Any]) -> bool:
        """Whether a reply with one of these keys may have gone, of which not even the call is known."""
        is_noted = "reads-gap" in self._keys or self._oldest_has_expired()
        return is_noted or upgrade.may_have_dropped(self._store, self._space, self._keys, list(keys))

    def _oldest_has_expired(self) -> bool:
        since = self._store.get(self._space, "reads-since")
        return since is not None and time.time() - float(since) > REPLY_SECONDS

    @cached_property
    def _keys(self) -> list[str]:
        return self._store.keys(self._space, "reads-")

    @cached_property
    def _batches(self) -> list[Any]:
        found = []
        for name in reversed([name for name in self._keys if name.startswith("reads-lost/")]):
            with contextlib.suppress(ValueError):
                found += json.loads(self._store.get(self._space, name) or b"")
        return found


def _mark(key: Any) -> str:
    text = spelled(key)
    return token(text if is_hidden(text) else fold(text[-200:]).rpartition("/")[2])[7:17]


def _keys_in(tree: Any) -> Iterator[Any]:
    """Every value by which a write could name something in a tree."""
    for _, item in objects(tree):
        for name, value in item.items():
            if name == KEYS or (names_a_key(name) and is_leaf(value)):
                yield from as_list(value)
        if not own_keys(item):  # it may be a map, whose names are keys
            yield from item
