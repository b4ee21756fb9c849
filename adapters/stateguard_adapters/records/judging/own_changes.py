"""Which differences the agent's own writes account for.

Around a write, a read is repeated before and after, and what differs is held against the write and its reply. A read
that was not repeated then is held against the words of the write later.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import keys_of
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.judging.moving import is_an_age, is_only_a_stamp
from stateguard_adapters.records.names import POSITIONS, kinds_of, last_word, names_an_id
from stateguard_adapters.records.replies.decoding import PLACE, RAW, TEXT
from stateguard_adapters.records.replies.differences import Difference, alike, blend, differences
from stateguard_adapters.records.replies.trees import identity, objects, own_keys, text_keys, text_of, way_to
from stateguard_adapters.records.values import (
    Json,
    could_be_a_key,
    fold,
    is_leaf,
    is_rare,
    leaves,
    number,
    spelled,
    unstamped,
    words_in,
)

_ID_IN_PROSE = re.compile(r"(?i)\b(?:id|key|uid|number)\W{1,4}([\w-]*\d[\w-]*)|#(\d+)|\b([a-z]+-\d+|[0-9a-f-]{16,})\b")
_MOST_WORDS = 5000


class PastWrite(NamedTuple):
    """What is remembered of one of the agent's writes. Each word and key is a `mark`."""

    #: The words of its call.
    said: Collection[str]
    #: Those of its reply, and of what changed while it ran.
    shown: Collection[str] = ()
    #: The keys that it named, and those of what it made.
    keys: Collection[str] = ()
    #: The reads that were repeated after it.
    checked: Collection[str] = ()
    removes: bool = False


def past_write(
    write: Operation, shown: Collection[str] = (), made: Collection[str] = (), checked: Collection[str] = ()
) -> PastWrite:
    """Of a write that handles secrets, not even digests are kept: a short secret could be guessed from one."""
    if handles_secrets(write.call):
        return PastWrite(())
    named = {text for key in write.keys if key.identifies for text in (key.text, key.text.rpartition("/")[2])}
    parts = (write.said, shown, {*named, *write.aliases, *made})
    said, words, keys = (frozenset(map(mark, sorted(part)[:_MOST_WORDS])) for part in parts)
    return PastWrite(said, words, keys, checked, write.effect != "add")


def mark(word: str) -> str:
    """A word as the journal of writes keeps it, which holds no content."""
    return sha256(word.encode(errors="surrogatepass")).hexdigest()[:10]


class CompletedWrite:
    """A write that has run, with its reply as a tree."""

    def __init__(self, write: Operation, reply: Any) -> None:
        self.write = write
        self._reply = reply
        self.words = words_in(text_of(reply))
        #: The words of the call and the reply together.
        self.known = write.said | self.words
        #: What may be the id of a thing that it has made, by the name of its field, and the same folded.
        self.ids = _ids_in(reply)
        self.made = {fold(spelled(value)) for value in self.ids.values()}

    def accounts_for(self, difference: Difference) -> bool:
        """Whether the arguments or the reply explain a difference, or it is only a time or an id."""
        write, is_renumbered = self.write, difference.is_reordered or difference.path[-1:] == (PLACE,)
        if is_renumbered or is_an_age(difference) or is_only_a_stamp(difference):
            return True
        if difference.is_a_whole_row and difference.new is None:
            return self._has_removed(difference)
        old, new = difference.texts
        gained = words_in(unstamped(new)) - words_in(old)
        if difference.is_a_whole_row and not is_leaf(difference.new) and TEXT not in difference.new:
            return gained <= self.known or self._has_made(difference.new)
        if gained or not old:
            return gained <= self.known
        # A field that only lost something was emptied by the write if the write names it.
        is_named = not self.known.isdisjoint(words_in(old)) or write.sets(difference.path)
        return is_named or write.effect == "replace" or bool(write.place)

    def shown_in_its_reply(self, before: Any) -> Any:
        """The reply, or the object in it, that can stand for a read after the write; or None."""
        if not isinstance(before, dict) or (key := identity(before)) is None:
            return None
        candidates = (item for at, item in objects(self._reply) if len(at) < 2 and identity(item) == key)
        after = next((item for item in candidates if item.keys() == before.keys()), None)
        found = differences(before, after) if after else []
        # A server may answer with the thing as it was, with less of it than a read shows, or in another encoding.
        return after if found and all(map(self._is_as_written, found)) else None

    def _has_removed(self, difference: Difference) -> bool:
        """Whether the write accounts for a row that has gone. One that sets fields may have nothing to do with it."""
        write, row = self.write, difference.old
        only_sets = write.effect == "set" and write.verb not in ("move", "rename") and not write.call.conditions
        if not only_sets or write.place or write.anchors or not difference.new_at or identity(row) is None:
            return write.effect != "add"
        is_named = any(key.identifies for _, leaf in leaves(row) for key in write.index.find(leaf))
        return is_named or write.sets(difference.path)

    def _has_made(self, row: Any) -> bool:
        """Whether a new row is one that the write made: it has an id from the reply, a phrase or the longest text."""
        if isinstance(row, dict) and any(fold(spelled(key)) in self.made for key in own_keys(row).values()):
            return True
        shown = self._texts & {fold(spelled(leaf)) for _, leaf in leaves(row) if isinstance(leaf, str | int)}
        longest = max(map(len, self._texts), default=0)
        has_a_phrase = any("-" in text and not is_rare(text.replace("-", " ")) for text in shown)
        return has_a_phrase or (bool(shown) and all(len(text) < longest for text in self._texts - shown))

    @cached_property
    def _texts(self) -> set[str]:
        """The texts that the write gives, folded."""
        short = (key.value for key in self.write.keys if isinstance(key.value, str) and not key.leads_to)
        long = (
            leaf for _, leaf in leaves(self.write.call.values) if isinstance(leaf, str) and not could_be_a_key(leaf)
        )
        return set(map(fold, (*short, *long)))

    def _is_as_written(self, difference: Difference) -> bool:
        old, new = difference.texts
        gained = {word for word in words_in(unstamped(new)) - words_in(old) if not word.isdigit()}
        return gained <= self.write.said and (bool(new) or self.write.sets(difference.path))


def _ids_in(reply: Any) -> Json:
    """The ids of the first object in a reply that has any, or else the first id in its text."""
    text = reply if isinstance(reply, str) else None
    for at, item in objects(reply):
        keys = own_keys(item) | {name: value for name, value in item.items() if not kinds_of(name)}
        if len(at) < 8 and (ids := {name: key for name, key in keys.items() if names_an_id(name) and is_leaf(key)}):
            return ids
        if text is None and isinstance(item.get(RAW), str):
            text = item[RAW]
    if not text or not re.search(r"\d", text[:2000]):
        return {}
    match = _ID_IN_PROSE.search(text[:2000]) or re.search(r"(?<![\w.:-])(\d+)(?![\w.:-]\w)", text[:200])
    return {"id": match[match.lastindex or 0]} if match else {}


def catch_up(read: ParsedCall, believed: Any, now: Any, writes: Sequence[PastWrite]) -> Any:
    """A belief with the differences that earlier writes account for, although the read did not show them then."""
    believed, now = alike(believed, now)
    asked = {mark(key.text) for key in keys_of(read) if not key.leads_to}

    def takes(difference: Difference) -> bool:
        way = [*way_to(believed, difference.old_at), *way_to(now, difference.new_at)]
        rows = [value for at, value in way if at and isinstance(value, dict)]
        keys = {mark(fold(spelled(key))) for row in rows for key in (*own_keys(row).values(), *text_keys(row))}
        if difference.is_a_whole_row and is_leaf(item := difference.old or difference.new):
            keys.add(mark(fold(text_of(item))))
        keys = keys or asked
        reaching = [write for write in writes if not keys or not keys.isdisjoint(write.keys)]
        return _explain(reaching, difference, read.key) or _is_a_replacement(writes, difference)

    return blend(believed, now, takes)


def _explain(writes: Sequence[PastWrite], difference: Difference, read: str) -> bool:
    """Whether writes that named its thing explain a difference. `read` is the key of the read that shows it."""
    if difference.path and (difference.path[-1] == PLACE or last_word(difference.path[-1]) in POSITIONS):
        return False  # a write that names a position says nothing of where the other rows went
    if not writes:
        return False
    if difference.is_a_whole_row and difference.new is None:
        return any(write.removes for write in writes)
    old, new = difference.texts
    gained = set(map(mark, words_in(new) - words_in(old)))
    unexplained = {word for word in gained if not any(word in write.said or word in write.shown for write in writes)}
    if gained and not unexplained:
        return True
    unchecked = [write for write in writes if read not in write.checked]
    if difference.is_a_whole_row:  # a new row has defaults that the write did not spell out
        return bool(unchecked) and 2 * len(unexplained) < len(gained)
    is_counted = old.isdigit() and new.isdigit() and re.search(r"(?i)count|total", difference.name)
    is_a_count = bool(is_counted) and abs((number(new) or 0) - (number(old) or 0)) <= len(unchecked)
    return bool(unchecked) and (is_a_count or difference.is_reordered or is_only_a_stamp(difference))


def _is_a_replacement(writes: Sequence[PastWrite], difference: Difference) -> bool:
    """Whether one write spelled out both what went and what came, as a rename does for the links that it rewrites."""
    old, new = map(words_in, difference.texts)
    is_inside_a_text = bool(old & new) or "\n" in difference.texts[0] or difference.path[-1:] == (TEXT,)
    changed = set(map(mark, old ^ new))
    return bool(old - new) and is_inside_a_text and any(changed.issubset(write.said) for write in writes)
