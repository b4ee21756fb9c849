"""One remembered reply, as it is loaded from its row."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from stateguard import Misuse, limits
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.keys import Key, keys_of
from stateguard_adapters.records.replies.digests import reveal, token
from stateguard_adapters.records.values import Json, look_of

VERSION = 1
_CONTENTS = frozenset(["failed", "digests", "body", "tree"])
_SMALL_ROW_BYTES = 2048


#: Replies too large for a row, by their row's name.
held_replies: Recent[Any, Any] = Recent(16 << 20)
_trees: Recent[Any, Any] = Recent(1 << 19)


class Lent(list[Any]):
    """The `about` of a belief that binds the agent until it reads for itself: a relative's read, or an approval's."""


class Belief:
    """It is a `Source`, and decodes nothing until it must. A row that is gone or damaged is lost, and of no tool."""

    def __init__(self, catalog: Catalog, row: str, load: Callable[[], bytes]) -> None:
        self.row = row
        self._catalog = catalog
        self._load = load
        self._revealed: list[Any] = []
        stored = load()
        self._small = stored if len(stored) <= _SMALL_ROW_BYTES else b""
        self._size = len(stored)
        try:
            self.head = _head_of(stored)
            self.call = ParsedCall(catalog, str(self.head["tool"]), dict(self.head["arguments"]))
            #: When the guard last compared it with a replay, or else when the agent's read was sent.
            self.started = float(self.head["started"])
        except (ValueError, LookupError, TypeError):
            self.head, self.call, self.started = {}, ParsedCall(catalog, "", {}), 0.0
        name, self.answered, _ = parts_of(row)
        self.about: list[Any] | None = (
            self.head.get("about", []) if name[0] == "b" and len(name) > len(self.call.key) else None
        )
        if self.head.get("lent"):
            self.about = Lent(self.about or ())

    @property
    def is_lent(self) -> bool:
        return isinstance(self.about, Lent)

    def lent(self, keys: list[Any]) -> Belief:
        """The same, as it binds another agent's write to the things with these keys."""
        twin = copy.copy(self)
        twin.about = Lent(self.about or keys)
        return twin

    @property
    def for_the_judge(self) -> Belief:
        """A lent belief is judged in full, like the agent's earliest read: so it can refuse, and excuses nothing."""
        if not self.is_lent:
            return self
        twin = copy.copy(self)
        twin.about, twin.answered = None, 0.0
        return twin

    @cached_property
    def keys(self) -> list[Key]:
        return keys_of(self.call)

    @property
    def took(self) -> float:
        """The seconds for which the agent waited for the reply."""
        return float(self.head.get("took", self.answered - self.started))

    @cached_property
    def is_stored(self) -> bool:
        return not self.head.keys().isdisjoint(_CONTENTS)

    @property
    def is_lost(self) -> bool:
        """Whether it was too large for the store, and this process does not hold it."""
        return not self.is_stored and held_replies.get(self.row) is None

    @property
    def is_hidden(self) -> bool:
        """Whether only the digests of its values were kept."""
        return "digests" in (self.head if self.is_stored else held_replies.get(self.row) or ())

    @property
    def content(self) -> Json:
        found: Json = (
            json.loads(self._small or self._load() or b"{}") if self.is_stored else held_replies.get(self.row) or {}
        )
        return found

    @property
    def tree(self) -> Any:
        return self._revealed[0] if self._revealed else self.stored_tree

    @property
    def stored_tree(self) -> Any:
        if (known := _trees.get((self.row, id(self._catalog)))) is not None:
            return known
        content = self.content
        tree = (
            self._catalog.tree_of(self.call.tool, content["body"])
            if "body" in content
            else content.get("tree", content.get("digests"))
        )
        _trees.put((self.row, id(self._catalog)), tree, self._size if self.is_stored else limits.STORED_REPLY_BYTES)
        return tree

    def revealed(self, *known: Any) -> Belief:
        """The same, with those hidden values put back that these trees hold."""
        if not self.is_hidden:
            return self
        twin = copy.copy(self)
        twin._revealed = [reveal(self.tree, self.call.values, *known)]
        return twin

    def is_of_another(self, ids: frozenset[tuple[str, Any]], traces: Sequence[bytes]) -> bool:
        """Whether it was asked for by an id of one of these names and looks, and has none of these traces."""
        own_ids, text = self._gist
        if own_ids.isdisjoint(ids):
            return False
        return not any(map(text.__contains__, traces))

    @cached_property
    def _gist(self) -> tuple[frozenset[tuple[str, Any]], bytes]:
        """Its ids, and its arguments and content in lower case. A list, or what is not at hand as text, has no ids."""
        if self.call.is_a_listing or self.is_hidden or not (self._small and self.is_stored) or "unsplit" in self.head:
            return frozenset(), b""
        text = json.dumps(self.call.arguments).encode() + self._small.partition(b",\n")[2]
        return ids_among(self.keys), text.lower()

    def may_hold(self, key: Key) -> bool:
        if not self.is_stored:
            return True
        content = (self._small or self._load()).partition(b",\n")[2] or self._small or self._load()
        if self.is_hidden:
            return token(key.value).encode() in content
        content = content.lower()
        return all(
            _has_number(content, run) if run.isdigit() and len(run) < 8 else run in content for run in _traces(key.text)
        )


def ids_among(keys: Iterable[Key]) -> frozenset[tuple[str, Any]]:
    """The name and the look of each id that a call cannot do without."""
    return frozenset((key.name, look_of(key.text)) for key in keys if key.is_an_id and key.is_required)


def traces_of(keys: Iterable[Key]) -> list[bytes]:
    """For each key, a run of characters that every spelling of it has in lower case. It is empty if none is sure."""
    lasts = (key.text.rpartition("/")[2][-100:] for key in keys)
    runs = (re.findall(r"[a-z0-9]+", last.partition(".")[0]) for last in lasts)
    return [max(found, key=lambda run: (not run.isalpha(), len(run)), default="")[:8].encode() for found in runs]


@lru_cache(maxsize=8 * limits.REMEMBERED_READS)
def parts_of(row: str) -> tuple[str, float, str]:
    """The call and the time in a row's name, and that name."""
    _, call, answered, _ = row.split("/")
    return call, float(answered), row


def _head_of(stored: bytes) -> Json:
    """All of a row but its content, which is named with the value True. Release 0.1 did not set that apart."""
    first, is_split, rest = stored.partition(b",\n")
    head: Json = (
        json.loads(first + b"}") | {rest[1:].partition(b'"')[0].decode(): True} if is_split else json.loads(stored)
    )
    if head["version"] > VERSION:
        raise Misuse(f"remembered reads have format version {head['version']}; upgrade stateguard to use them")
    return head if is_split else head | {name: True for kept in head.keys() & _CONTENTS for name in (kept, "unsplit")}


@lru_cache(maxsize=512)
def _traces(key: str) -> list[bytes]:
    """What every spelling of a folded key leaves in a text in lower case, however often that was escaped."""
    last = key.rpartition("/")[2][-100:]
    if re.fullmatch(r"[0-9a-f]{32}", last):
        return [last[:8].encode()]
    whole = last.partition(".")[0] if re.fullmatch(r"[0-9.]+", last) else last
    return [run.encode() for run in sorted(re.findall(r"[a-z0-9]+", whole), key=len, reverse=True)[:4]]


def _has_number(content: bytes, digits: bytes) -> bool:
    """Whether some digits stand in a text with no other digit after them. An escape may put one before them."""
    start = content.find(digits)
    while start >= 0 and content[start + len(digits) : start + len(digits) + 1].isdigit():
        start = content.find(digits, start + 1)
    return start >= 0
