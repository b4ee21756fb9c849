"""Take the agent's own changes into what it believes, and nothing that someone else did without telling it.

Around a write, a read is repeated before and after. What the write accounts for is taken in, and the rest is quoted, so
that it has been seen whoever made it. A read that was not repeated then is held against the write's words later.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.moving import is_an_age, is_only_a_stamp
from stateguard_adapters.records.names import POSITIONS, kinds_of, last_word, names_an_id
from stateguard_adapters.records.replies.decoding import KEYS, PLACE, RAW, TEXT
from stateguard_adapters.records.replies.trees import (
    At,
    Difference,
    alike,
    blend,
    differences,
    identity,
    objects,
    own_keys,
    text_keys,
    text_of,
    value_at,
    way_to,
)
from stateguard_adapters.records.values import (
    could_be_a_key,
    fold,
    is_empty,
    is_leaf,
    is_rare,
    leaves,
    number,
    spelled,
    steady,
    unstamped,
    words_in,
)

_NUMBERED = re.compile(r"\W{0,3}(\d+)\b(.*)")
_ID_IN_PROSE = re.compile(r"(?i)\b(?:id|key|uid|number)\W{1,4}([\w-]*\d[\w-]*)|#(\d+)|\b([a-z]+-\d+|[0-9a-f-]{16,})\b")


def mark(word: str) -> str:
    """A word as the journal of writes keeps it, which holds no content."""
    return sha256(word.encode(errors="surrogatepass")).hexdigest()[:10]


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


class CompletedWrite:
    """A write that has run, with its reply."""

    def __init__(self, write: Operation, reply: Any) -> None:
        self.write = write
        self.reply = reply
        self.known = write.said | words_in(text_of(reply))
        texts = (key.value for key in write.keys if isinstance(key.value, str) and not key.leads_to)
        long = (leaf for _, leaf in leaves(write.call.values) if isinstance(leaf, str) and not could_be_a_key(leaf))
        self._texts = {fold(text) for text in (*texts, *long)}
        self.made = {fold(spelled(value)) for value in ids_in(reply).values()}

    def accounts_for(self, difference: Difference) -> bool:
        """Whether the arguments or the reply explain a difference, or it is only a time or an id."""
        if (
            difference.is_reordered
            or difference.path[-1:] == (PLACE,)
            or is_an_age(difference)
            or is_only_a_stamp(difference)
        ):
            return True
        if difference.is_a_whole_row and difference.new is None:
            return self.write.effect != "add"
        old, new = difference.texts
        gained = words_in(unstamped(new)) - words_in(old)
        if difference.is_a_whole_row and not is_leaf(difference.new) and TEXT not in difference.new:
            return gained <= self.known or self.has_made(difference.new)
        # A field that only lost something was emptied by the write if the write names it.
        return gained <= self.known and (
            bool(gained)
            or not old
            or bool(words_in(old) & self.known)
            or self.write.sets(difference.path)
            or self.write.effect == "replace"
            or bool(self.write.place)
        )

    def has_made(self, row: Any) -> bool:
        """Whether a new row is one that the write made: it has an id from the reply, or the longest text given."""
        shown = {fold(spelled(leaf)) for _, leaf in leaves(row) if isinstance(leaf, str | int)}
        if isinstance(row, dict) and any(fold(spelled(key)) in self.made for key in own_keys(row).values()):
            return True
        phrases = [text for text in self._texts & shown if "-" in text and not is_rare(text.replace("-", " "))]
        return bool(phrases) or (bool(self._texts) and max(self._texts, key=len) in shown)

    def shown_in_its_reply(self, before: Any) -> Any:
        """The reply, or the object in it, that can stand for a read after the write; or None."""
        if not isinstance(before, dict) or (key := identity(before)) is None:
            return None
        candidates = (item for at, item in objects(self.reply) if len(at) < 2 and identity(item) == key)
        after = next((item for item in candidates if item.keys() == before.keys()), None)
        found = differences(before, after) if after else []
        # A server may answer with the thing as it was, with less of it than a read shows, or in another encoding.
        return after if found and all(map(self._is_as_written, found)) else None

    def _is_as_written(self, difference: Difference) -> bool:
        old, new = difference.texts
        gained = {word for word in words_in(unstamped(new)) - words_in(old) if not word.isdigit()}
        return gained <= self.write.said and (bool(new) or self.write.sets(difference.path))


def ids_in(reply: Any) -> dict[str, Any]:
    """What may be the id of the thing that a write has made, by the name of its field."""
    keyed = (
        own_keys(item) | {name: item[name] for name in item if kinds_of(name) == set() and names_an_id(name)}
        for at, item in objects(reply)
        if len(at) < 8
    )
    found = next(
        filter(
            None, ({name: key for name, key in keys.items() if names_an_id(name) and is_leaf(key)} for keys in keyed)
        ),
        {},
    )
    text = next(
        (item[RAW] for _, item in objects(reply) if isinstance(item.get(RAW), str)),
        reply if isinstance(reply, str) else "",
    )
    match = _ID_IN_PROSE.search(text[:2000]) or re.search(r"(?<![\w.:-])(\d+)(?![\w.:-]\w)", text[:200])
    return found or ({"id": match[match.lastindex or 0]} if match else {})


def renumbered(write: Operation, found: Sequence[Difference], before: Any) -> set[At]:
    """The places of the numbers that another row had before. The agent still goes by the old ones."""
    return set() if write.place else {difference.new_at for difference in found if _is_a_new_number(difference, before)}


def take_in(believed: Any, before: Any, after: Any, taken: Sequence[Difference]) -> Any:
    """What the agent believes once it knows of these differences between two replays. What was stale stays stale."""
    by_place: dict[At, list[Difference]] = {}
    for difference in taken:
        by_place.setdefault(difference.new_at, []).append(difference)
    spliced: list[tuple[At, str]] = []

    def takes(difference: Difference) -> bool:
        own = by_place.get(difference.new_at, ())
        if any(_is_as_it_was(difference, other) for other in own):
            return True
        if own and all(isinstance(text, str) for text in (difference.old, own[0].old, difference.new)):
            spliced.append((difference.new_at, _spliced(difference.old, own[0].old, difference.new)))
        return False

    blended = blend(*alike(believed, after), takes)
    if (
        all(isinstance(tree, dict) and RAW in tree for tree in (blended, before, after))
        and blended[RAW] != after[RAW]
        and len(taken) == len(differences(before, after))
    ):
        spliced.append(((RAW,), _spliced(blended[RAW], before[RAW], after[RAW])))
    for at, text in spliced:
        blended = _with_text(blended, at, text)
    return blended


def catch_up(read: ParsedCall, read_keys: Sequence[Key], believed: Any, now: Any, writes: Sequence[PastWrite]) -> Any:
    """A belief with the differences that earlier writes account for, although the read did not show them then."""
    believed, now = alike(believed, now)
    asked = {mark(key.text) for key in read_keys if not key.leads_to}

    def takes(difference: Difference) -> bool:
        way = [*way_to(believed, difference.old_at), *way_to(now, difference.new_at)]
        rows = [value for at, value in way if isinstance(value, dict) and at and (own_keys(value) or KEYS in value)]
        innermost = {mark(fold(spelled(key))) for row in rows for key in (*own_keys(row).values(), *text_keys(row))}
        if is_leaf(difference.old or difference.new) and difference.is_a_whole_row:
            innermost.add(mark(fold(text_of(difference.old or difference.new))))
        reaching = [
            write for write in writes if not (innermost or asked).isdisjoint(write.keys) or not (innermost or asked)
        ]
        return _explain(reaching, difference, read.key) or _is_a_replacement(writes, difference)

    return blend(believed, now, takes)


def _explain(writes: Sequence[PastWrite], difference: Difference, read: str) -> bool:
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
    step = abs((number(new) or 0) - (number(old) or 0))
    is_a_count = (
        old.isdigit()
        and new.isdigit()
        and step <= len(unchecked)
        and bool(re.search(r"(?i)count|total", difference.name))
    )
    return bool(unchecked) and (is_a_count or difference.is_reordered or is_only_a_stamp(difference))


def _is_a_replacement(writes: Sequence[PastWrite], difference: Difference) -> bool:
    """Whether one write spelled out both what went and what came, as a rename does for the links that it rewrites."""
    old, new = map(words_in, difference.texts)
    changed = set(map(mark, old ^ new))
    return (
        bool(old - new)
        and bool(old & new or "\n" in difference.texts[0] or difference.path[-1:] == (TEXT,))
        and any(all(word in write.said for word in changed) for write in writes)
    )


def _is_a_new_number(difference: Difference, before: Any) -> bool:
    at = difference.old_at
    if difference.old is None or difference.new is None or len(at) < 2 or not isinstance(at[-2], int):
        return False
    name, rows = str(at[-1]), value_at(before, at[:-2])
    if not (name in (TEXT, PLACE) or (names_an_id(name) and not kinds_of(name))):
        return False
    old, new = (_NUMBERED.fullmatch(text) for text in difference.texts)
    if not (old and new and old[1] != new[1] and old[2] == new[2]):
        return False
    others = (_NUMBERED.fullmatch(text_of(row.get(name))) for row in rows if isinstance(row, dict))
    return any(other and other[1] == new[1] for other in others)


def _is_as_it_was(believed: Difference, own: Difference) -> bool:
    """Whether a value was not stale before the write. A clock or an age inside a text does not make it so."""
    if believed.old == own.old or believed.is_reordered or (is_empty(believed.new) and not believed.new_at):
        return True
    if believed.new is None:  # what is gone is stale no longer
        return not believed.is_a_whole_row or (
            identity(own.old) is not None and identity(believed.old) == identity(own.old)
        )
    texts = [unstamped(steady(text)) for text in (believed.old, own.old) if isinstance(text, str)]
    return len(texts) == 2 and texts[0] == texts[1] != ""


def _with_text(tree: Any, at: At, text: str) -> Any:
    if not at:
        return text if isinstance(tree, str) else tree
    if isinstance(tree, dict) and at[0] in tree:
        return {**tree, at[0]: _with_text(tree[at[0]], at[1:], text)}
    return tree  # a row may have moved, so a text inside a list stays as it was


def _spliced(believed: str, before: str, after: str) -> str:
    """A stale text with the write's change made in it, if the place for that is plain."""
    stale, old, new = (text.split("\n") for text in (believed, before, after))
    shorter = min(len(old), len(new))
    start = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    end = next((back for back in range(shorter - start) if old[-1 - back] != new[-1 - back]), shorter - start)
    went, came = old[start : len(old) - end], new[start : len(new) - end]
    if not went and not end:
        return "\n".join(stale + came)
    if not went:  # an insertion is found by the line below it
        went, came = old[start : start + 1], came + old[start : start + 1]
    places = [index for index, line in enumerate(stale) if line == went[0] and stale[index : index + len(went)] == went]
    return "\n".join(stale[: places[0]] + came + stale[places[0] + len(went) :]) if len(places) == 1 else believed
