"""What kind of field a difference is in, going by its name. That may turn a refusal into a note, and no more."""

from __future__ import annotations

import re

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.operation import DISCUSSION, STATES
from stateguard_adapters.records.judging.case import Case
from stateguard_adapters.records.judging.moving import is_only_a_stamp
from stateguard_adapters.records.names import has, last_word, vocabulary
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.decoding.tables import ORDINAL
from stateguard_adapters.records.replies.differences import Difference
from stateguard_adapters.records.replies.trees import Path, value_at
from stateguard_adapters.records.values import number, unstamped, without_numbers

#: Fields that record that something happened to a thing, and hold none of its content.
_BOOKKEEPING = vocabulary(
    "updated modified modification edited changed version revision rev etag generation "
    "mtime accessed viewed view seen activity"
)
_WHO_OR_WHEN = vocabulary("by last")
#: Where an item stands among its neighbours.
_RANKS = names.POSITIONS | vocabulary("rank score relevance similarity distance order ordinal")
#: What a write may rest on in another thing.
_TERMS = STATES | vocabulary(
    "price cost amount fee fare rate currency stock available availability balance active enabled option"
)
_SUPPLIES = vocabulary("stock available availability balance")


def is_bookkeeping(difference: Difference) -> bool:
    """Whether a field only says that its thing was changed: when, how often or by whom."""
    old, new = difference.texts
    if difference.path[-1:] == (TEXT,):
        return unstamped(old) == unstamped(new) and has(new, _BOOKKEEPING)
    name = " ".join(names.words(difference.path[-1])) if difference.path else ""
    if re.search(r"^last |ed (?:at|on|time)$", name) and is_only_a_stamp(difference):  # `last_run`, `reconciledAt`
        return True
    is_a_mark = all(re.search(r"\d", text) and len(text) < 80 for text in (old, new) if text)
    return any(has(step, _BOOKKEEPING) and (is_a_mark or has(step, _WHO_OR_WHEN)) for step in difference.path[-2:])


def is_discussion(case: Case) -> bool:
    """Whether it is in comments or the like, and the write is not."""
    if not DISCUSSION.isdisjoint(case.write.call.name.nouns):
        return False
    return any(has(name, DISCUSSION) for name in (*case.difference.path, *_headings(case), *case.read.name.nouns[-1:]))


def is_a_state(difference: Difference) -> bool:
    """Whether it is the thing's own state. A `status` may also be a whole report, of which only the key is that."""
    path = difference.path
    if not path or _is_of_a_location(path):
        return False
    return has(path[-1], STATES) or (len(path) > 1 and has(path[-2], STATES) and names.names_a_key(path[-1]))


def is_a_status_report(difference: Difference) -> bool:
    """Whether it is a count or a time inside a `status` object, which a controller keeps up to date."""
    return "status" in difference.path[:-1] and all(without_numbers(text) == "" for text in difference.texts)


def is_a_rank(difference: Difference) -> bool:
    """Whether it says where an item stands among its neighbours."""
    if difference.path[-1:] == (TEXT,):
        old, new = map(ORDINAL.fullmatch, difference.texts)
        return bool(old and new and old[1] == new[1])
    return number(difference.texts[1]) is not None and last_word("".join(difference.path[-1:])) in _RANKS


def is_a_term(case: Case) -> bool:
    """Whether it is the price, the state or the supply of something that the write names."""
    difference = case.difference
    if difference.is_a_whole_row:
        return case.is_the_subject
    # Of prices by cabin, only that of the cabin which the write names.
    holder = value_at(case.comparison.old, difference.old_at[:-1]) if difference.old is not None else {}
    choices = [name for name in holder if case.write.index.find(name)] if isinstance(holder, dict) else []
    if choices and difference.path[-1] not in choices:
        return False
    old, new = (number(text) or 0 for text in difference.texts)
    is_more_plentiful = any(has(step, _SUPPLIES) for step in difference.path) and 0 < old < new
    is_named_so = any(has(step, _TERMS) for step in difference.path[-2:])
    return is_named_so and not is_more_plentiful and not _is_of_a_location(difference.path)


def _is_of_a_location(path: Path) -> bool:
    """The `state` of an address is a region."""
    return any(last_word(step) == "address" for step in path)


def _headings(case: Case) -> list[str]:
    """The short lines above it in a text. A new section's own first line is one of them."""
    difference = case.difference
    above = (value for _, value in case.way[: -1 if difference.is_a_whole_row else -2] if isinstance(value, dict))
    lines = [value[TEXT] for value in above if isinstance(value.get(TEXT), str)]
    is_text = difference.path[-1:] == (TEXT,) or (isinstance(difference.new, dict) and TEXT in difference.new)
    if difference.is_a_whole_row and is_text:
        lines.append(difference.texts[1].partition("\n")[0])
    return [line for line in lines if len(line) < 30]
