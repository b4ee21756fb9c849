"""One remembered reply, and the row in which it is stored.

The row's name is `r/CALL/ANSWERED/SIZE`. It holds JSON whose last member, the content, stands on a line of its own, so
that the rest can be loaded without it.
"""

from __future__ import annotations

import copy
import json
import os
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from stateguard import Misuse, limits
from stateguard.adapter import Recent, digest
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.memory import upgrade
from stateguard_adapters.records.replies.digests import reveal, token
from stateguard_adapters.records.values import Json

#: Rows to store, by name. None deletes one.
Rows = dict[str, bytes | None]

VERSION = 1
#: The members in which a row may have its content.
_CONTENTS = frozenset(["failed", "digests", "body", "tree"])
_BEFORE_CONTENT = b",\n"
_SMALL_ROW_BYTES = 2048
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


#: Replies too large for a row, by their row's name.
held_replies: Recent[str, Json] = Recent(16 << 20)
_trees: Recent[tuple[str, int], Any] = Recent(1 << 19)
# An entry takes about this much memory however short its reply is.
_SMALLEST_TREE_BYTES = 1024


def row_for(read: ParsedCall, head: Json, content: Json, answered: float, size: int) -> Rows:
    """The row for a reply of about this size. The head has `about` if the agent did not see the reply."""
    name = read.key
    if "about" in head:
        name = "b" + name + (digest(_encode(head["about"]).encode())[7:15] if head["about"] else "")
    stored = _encode({"version": VERSION, "tool": read.tool, "arguments": read.arguments, **head}).encode()
    rest = _encode(content).encode() if size <= limits.STORED_REPLY_BYTES else b""
    if fits := 0 < len(rest) <= limits.STORED_REPLY_BYTES:
        stored = stored[:-1] + _BEFORE_CONTENT + rest[1:]
    row = f"r/{name}/{answered:.6f}/{len(stored)}.{os.urandom(3).hex()}"
    if not fits:
        held_replies.put(row, content, max(size, len(rest)))
    return {row: stored}


class RowName(NamedTuple):
    """What the name of a reply's row says."""

    call: str
    answered: float
    size: int
    row: str


def parts_of(row: str) -> RowName:
    _, call, answered, size = row.split("/")
    return RowName(call, float(answered), int(size.partition(".")[0]), row)


class Belief:
    """It is a `Source`, and decodes nothing until it must. A row that is gone or damaged is lost, and of no tool."""

    def __init__(self, catalog: Catalog, row: str, load: Callable[[], bytes]) -> None:
        stored = load()
        self.row = row
        self._load: Callable[[], bytes] = (lambda: stored) if len(stored) <= _SMALL_ROW_BYTES else load
        self._small_content = _searchable(stored) if len(stored) <= _SMALL_ROW_BYTES else b""
        self._revealed: list[Any] = []
        try:
            self.head = _head_of(stored)
            self.call = ParsedCall(catalog, str(self.head["tool"]), dict(self.head["arguments"]))
            #: When the guard last compared it with a replay, or else when the agent's read was sent.
            self.started = float(self.head["started"])
        except (ValueError, LookupError, TypeError):
            self.head, self.call, self.started = {}, ParsedCall(catalog, ""), 0.0
        self.name = parts_of(row)
        self.answered = self.name.answered
        self.was_seen = len(self.name.call) == len(self.call.key)
        self.about: list[Any] = self.head.get("about", [])
        self.is_lent: bool = self.head.get("lent", False)
        self.is_stored = not _CONTENTS.isdisjoint(self.head)

    def lent(self, keys: list[Any]) -> Belief:
        """The same, as it binds another agent's write to the things with these keys."""
        twin = copy.copy(self)
        twin.was_seen, twin.is_lent, twin.about = False, True, self.about or keys
        return twin

    def revealed(self, *known: Any) -> Belief:
        """The same, with those hidden values put back that these trees hold."""
        if not self.is_hidden:
            return self
        twin = copy.copy(self)
        twin._revealed = [reveal(self.tree, self.call.values, *known)]
        return twin

    @property
    def origin(self) -> Json:
        """The part of a row's head that says how the guard came by the reply."""
        return {} if self.was_seen else {"about": self.about, "lent": self.is_lent}

    @property
    def is_a_baseline(self) -> bool:
        """Whether the guard made the read for a rule, and so for no thing in particular."""
        return not (self.was_seen or self.about)

    @property
    def took(self) -> float:
        """The seconds for which the agent waited for the reply."""
        return float(self.head.get("took", self.answered - self.started))

    @property
    def is_lost(self) -> bool:
        """Whether it was too large for the store, and this process does not hold it."""
        return not self.is_stored and held_replies.get(self.row) is None

    @cached_property
    def is_hidden(self) -> bool:
        """Whether only the digests of its values were kept."""
        return "digests" in (self.head if self.is_stored else self.content)

    @property
    def content(self) -> Json:
        found: Json = json.loads(self._load() or b"{}") if self.is_stored else held_replies.get(self.row) or {}
        return found

    @property
    def tree(self) -> Any:
        return self._revealed[0] if self._revealed else self.stored_tree

    @property
    def stored_tree(self) -> Any:
        catalog = self.call.catalog
        if (tree := _trees.get((self.row, id(catalog)))) is None:
            content = self.content
            tree = content.get("tree", content.get("digests"))
            if "body" in content:
                tree = catalog.tree_of(self.call.tool, content["body"])
            size = self.name.size if self.is_stored else limits.STORED_REPLY_BYTES
            _trees.put((self.row, id(catalog)), tree, max(size, _SMALLEST_TREE_BYTES))
        return tree

    def has_the_body(self, body: Json) -> bool:
        return ("body" in self.head or not self.is_stored) and self.content.get("body") == body

    def may_hold(self, key: Key) -> bool:
        if not self.is_stored:
            return True
        if self.is_hidden:
            return token(key.value).encode() in self._load()
        content = self._small_content or _searchable(self._load())
        for run in _traces(key.text):
            if run not in content or (run.isdigit() and not _has_number(content, run)):
                return False
        return True


def _searchable(stored: bytes) -> bytes:
    return stored[stored.find(_BEFORE_CONTENT) + 1 :].lower()


def _head_of(stored: bytes) -> Json:
    """All of a row but its content, which is named with the value True."""
    first, is_split, rest = stored.partition(_BEFORE_CONTENT)
    head: Json = json.loads(first + b"}" if is_split else stored)
    if head["version"] > VERSION:
        raise Misuse(f"remembered reads have format version {head['version']}; upgrade stateguard to use them")
    if is_split:
        return head | {rest[1:].partition(b'"')[0].decode(): True}
    return upgrade.head(head, _CONTENTS)


@lru_cache(maxsize=512)
def _traces(key: str) -> list[bytes]:
    """What every spelling of a folded key leaves in a text in lower case, however that was escaped."""
    last = key.rpartition("/")[2][-100:]
    if re.fullmatch(r"[0-9a-f]{32}", last):  # a UUID may have its dashes
        last = last[:8]
    elif re.fullmatch(r"[0-9.]+", last):
        last = last.partition(".")[0]
    runs = sorted(re.findall(r"[a-z0-9]+", last), key=lambda run: (not run.isalpha(), len(run)), reverse=True)
    return [run.encode() for run in runs[:4]]


def _has_number(content: bytes, digits: bytes) -> bool:
    """A short number counts only with no digit after it. An escape may put one before it."""
    start = content.find(digits)
    while start >= 0 and len(digits) < 8 and content[start : start + len(digits) + 1].isdigit():
        start = content.find(digits, start + 1)
    return start >= 0
