"""Values that move by themselves: ages, signed links, clocks and tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from stateguard_adapters.records.names import has, last_word, vocabulary
from stateguard_adapters.records.replies.decoding import ITEMS, RAW, TEXT
from stateguard_adapters.records.replies.differences import Difference
from stateguard_adapters.records.replies.digests import is_hidden, token
from stateguard_adapters.records.replies.trees import text_of, value_at
from stateguard_adapters.records.values import DURATION, is_a_token, is_leaf, number, steady, unstamped

_TALLIES = vocabulary("view hit clock tick uptime elapsed ttl")
_ACCESSES = vocabulary("accessed atime viewed")
_JSON = re.compile(r'(?m)^[{\[][\s{]*"')
_COUNT = re.compile(r"\d{1,15}")
_SIGNED = re.compile(r"(?i)[?&][\w-]{0,30}(?:sig|expir|token|jwt)[\w-]*=")
_COMPACT_DURATION = re.compile(r"(?:\d{1,9}[smhdy])+")


def is_an_age(difference: Difference) -> bool:
    """Whether it is "5 minutes ago", or the `5m` of a column of ages. "30 days" is neither."""
    old, new = difference.texts
    if difference.path and last_word(difference.path[-1]) == "age":  # the old one may have been kept as a digest
        return bool((_COMPACT_DURATION.fullmatch(old) or is_hidden(old)) and _COMPACT_DURATION.fullmatch(new))
    return old != new and "=" not in old and bool(DURATION.search(old + new)) and steady(old) == steady(new)


def is_signed_anew(difference: Difference, others: Sequence[Difference]) -> bool:
    """Whether it is the signature of a link, or the time beside such a link at which it expires."""
    if _is_a_signature(difference):
        return True
    holder = difference.new_at[:-1]
    return (
        is_only_a_stamp(difference)
        and bool(holder)
        and isinstance(holder[-1], str)
        and any(other.new_at[:-1] == holder and _is_a_signature(other) for other in others[:200])
    )


def is_only_a_stamp(difference: Difference) -> bool:
    """Whether only a time or something random differs, so that one more replay can tell if it moves by itself."""
    if not (is_leaf(difference.old) and is_leaf(difference.new)):
        return False
    old, new = difference.texts
    return bool(old and new) and (
        unstamped(steady(old)) == unstamped(steady(new)) or (is_a_token(old) and is_a_token(new))
    )


def may_be_a_clock(difference: Difference) -> bool:
    """A count may be one only if its name says so: a busy balance moves between two replays too."""
    is_a_tally = any(has(step, _TALLIES) for step in difference.path[-1:])
    return is_only_a_stamp(difference) or (is_a_tally and number(difference.texts[1]) is not None)


def is_a_count_of(rows: int, difference: Difference) -> bool:
    """Whether only numbers differ, and they have risen by as many rows as came, or fallen by as many as went."""
    old, new = difference.texts
    if not rows or len(new) > 200:
        return False
    if is_hidden(old):
        return token(old) == token(_COUNT.sub(lambda count: str(int(count[0]) - rows), new))
    counts = zip(_COUNT.findall(old), _COUNT.findall(new), strict=False)
    return _COUNT.split(old) == _COUNT.split(new) and all(int(now) - int(was) in (0, rows) for was, now in counts)


def is_a_time_of_access(difference: Difference) -> bool:
    """Whether it says when its thing was last looked at, which the agent's own reads move."""
    return any(has(step, _ACCESSES) for step in difference.path[-1:]) and is_only_a_stamp(difference)


def was_a_notice(difference: Difference, reply: Any) -> bool:
    """Whether a sentence before or after a reply's data has gone. Servers say things once, such as "please update"."""
    at, gone = difference.old_at, difference.old
    if difference.new is not None or not at or at[:-1] not in ((), (ITEMS,)) or not isinstance(gone, dict):
        return False
    parts = value_at(reply, at[:-1])
    is_at_an_end = isinstance(parts, list) and at[-1] in (0, len(parts) - 1)
    is_a_sentence = (TEXT in gone or RAW in gone) and difference.texts[0].count(" ") > 4
    blocks = (block for block in (reply if isinstance(reply, list) else [reply]) if not is_leaf(block))
    return (
        is_at_an_end
        and is_a_sentence
        and any(RAW not in block or _JSON.search(text_of(block[RAW])) for block in blocks)
    )


def clock_name(difference: Difference) -> str:
    """What a moving value is known by: its field, and for a line of text also the words around it."""
    is_a_line = difference.path[-1:] in ((), (TEXT,))
    return difference.name + (unstamped(steady(difference.texts[1]))[:200] if is_a_line else "")


def _is_a_signature(difference: Difference) -> bool:
    if not (isinstance(difference.old, str) and isinstance(difference.new, str)):
        return False
    return bool(_SIGNED.search(difference.new)) and steady(difference.old) == steady(difference.new)
