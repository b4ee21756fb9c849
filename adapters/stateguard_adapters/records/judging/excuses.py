"""The reasons for which a difference does not refuse a write. docs/refusals.md lists them under the same numbers.

Each gives silence, a note, or nothing. A field's name may turn a refusal into a note, and never into silence.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.operation import DISCUSSION, STATES
from stateguard_adapters.records.judging.addresses import Standing
from stateguard_adapters.records.judging.comparison import Case
from stateguard_adapters.records.judging.moving import (
    is_a_count_of,
    is_a_time_of_access,
    is_an_age,
    is_only_a_stamp,
    is_signed_anew,
)
from stateguard_adapters.records.names import has, last_word, vocabulary
from stateguard_adapters.records.replies.decoding import ITEMS, PLACE, RAW, TEXT
from stateguard_adapters.records.replies.decoding.tables import ORDINAL
from stateguard_adapters.records.replies.trees import (
    Difference,
    covers,
    fields_of,
    identity,
    objects,
    text_of,
    value_at,
)
from stateguard_adapters.records.values import (
    could_be_a_key,
    is_leaf,
    leaves,
    number,
    spelled,
    unstamped,
    without_numbers,
    words_in,
)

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
_JSON = re.compile(r'(?m)^[{\[][\s{]*"')
_SUPPLIES = vocabulary("stock available availability balance")


class Outcome(Enum):
    SILENCE = auto()
    NOTE = auto()
    #: Silence, and the difference need never be looked at again.
    SETTLED = auto()


def moves_by_itself(case: Case) -> Outcome | None:
    """1. It is an age, a signed link, or a time or token that differs from one replay to the next."""
    if is_an_age(case.difference) or is_signed_anew(case.difference, case.comparison.differences):
        return Outcome.SETTLED
    if case.is_a_clock and not case.is_overwritten:
        return Outcome.SETTLED
    if _is_a_notice(case) or case.is_in_busy_statistics:
        return Outcome.NOTE
    if is_a_time_of_access(case.difference) and not case.is_overwritten:
        return Outcome.NOTE if case.write.effect not in ("act", "delete") or case.tells_the_time_of_a_read else None
    return None


def is_in_another_thing(case: Case) -> Outcome | None:
    """2. It is in a row or a read of something else, or it only follows from what changed there."""
    difference, write = case.difference, case.write
    if _is_a_copied_amount(case):
        return None
    if case.standing is Standing.ELSEWHERE:
        return Outcome.SILENCE
    if difference.is_reordered:
        is_a_text = isinstance(case.comparison.new, dict) and RAW in case.comparison.new
        is_its_content = (is_a_text or write.effect == "replace") and not case.comparison.before.is_a_listing
        return None if is_its_content or case.is_overwritten or write.goes_by_position else Outcome.SILENCE
    if difference.path[-1:] == (PLACE,):
        return None if write.index.find(difference.old) or write.index.find(difference.new) else Outcome.SILENCE
    if case.standing is Standing.AROUND and case.has_changed_neighbours and _follows_its_rows(case):
        return Outcome.SILENCE
    if not case.is_in_a_named_thing and is_a_count_of(case.rows_gained_elsewhere, difference):
        return Outcome.SILENCE
    is_among_others = case.has_changed_neighbours or (
        case.is_in_a_row and write.effect in ("set", "replace") and not write.place
    )
    if is_among_others and _is_a_rank(difference) and not write.sets(difference.path[-1:]):
        return Outcome.NOTE
    return Outcome.NOTE if _is_only_background(case) else None


def _is_a_notice(case: Case) -> bool:
    """Whether it is a sentence before or after some JSON that the server gave once, such as a word about an update."""
    difference, reply = case.difference, case.comparison.old
    at, gone = difference.old_at, difference.old
    if difference.new is not None or not at or at[:-1] not in ((), (ITEMS,)) or case.is_overwritten:
        return False
    parts = value_at(reply, at[:-1])
    is_at_an_end = isinstance(parts, list) and at[-1] in (0, len(parts) - 1)
    is_a_sentence = isinstance(gone, dict) and (TEXT in gone or RAW in gone) and difference.texts[0].count(" ") > 4
    blocks = (block for block in (reply if isinstance(reply, list) else [reply]) if not is_leaf(block))
    return (
        is_at_an_end
        and is_a_sentence
        and any(RAW not in block or _JSON.search(text_of(block[RAW])) for block in blocks)
    )


def _is_only_background(case: Case) -> bool:
    """Whether it is an edit in a thing that the write does not name, and that it took nothing from."""
    write, difference = case.write, case.difference
    is_a_message = write.verb == "invite" or (write.verb in names.SENDS and write.has_a_text)
    if difference.is_a_whole_row:
        return is_a_message and difference.new is None and case.read.is_a_listing and not case.is_in_a_named_thing
    if case.is_overwritten or _was_copied(case):
        return False
    if case.is_in_an_embedded_thing:  # such as the repository of a pull request
        return is_bookkeeping(difference) or (write.effect in ("set", "extend") and not _is_a_state(difference))
    if case.is_in_a_named_thing:
        return False
    if write.verb in names.SENDS:  # what is sent or booked is new, and rests on which rows there are
        return case.is_in_a_row or (is_a_message and not _is_a_term(case))
    nouns = set(write.call.name.nouns)
    is_of_another_kind = bool(nouns) and nouns.isdisjoint(case.read.name.nouns)
    names_nothing = not (case.addresses.subjects or any(key.is_an_id for key in write.keys))
    return write.effect == "set" and names_nothing and case.is_in_a_row and is_of_another_kind


def was_seen_since(case: Case) -> Outcome | None:
    """3. A later read has shown it."""
    difference = case.difference
    if difference.is_a_whole_row and case.is_the_subject and case.comparison.new is not None:
        # To have left a search, such as that of the trash, says something of it that its own read may not show.
        was_searched_for = any(isinstance(value, str) for value in case.read.arguments.values())
        if not difference.texts[1] and was_searched_for and case.write.effect in ("delete", "act"):
            return None
        if case.is_read_by_itself:
            return Outcome.SILENCE  # it has only come onto a list, or left one
    return Outcome.SETTLED if any(_shows(*sighting, difference) for sighting in case.later_sightings()) else None


def only_adds(case: Case) -> Outcome | None:
    """4. The write adds a comment or a child, and the difference is not about the key that is added."""
    write, difference = case.write, case.difference
    if (write.effect != "add" and not (write.effect == "extend" and case.is_a_retry)) or _is_a_copied_amount(case):
        return None
    if case.is_in_a_list_that_is_added_to and not (
        case.by_fields or case.is_a_retry or _is_discussion(case) or is_bookkeeping(difference)
    ):
        return None
    is_a_new_thing = write.effect == "add" and write.call.rule.get("effect") != "append"
    if (
        write.place
        or (is_a_new_thing and case.is_about_the_added_key)
        or (case.comparison.new is None and case.is_the_subject)
    ):
        return None
    if difference.old is None and any(
        re.match(r"\d{4}-\d\d-\d\dt\d", key.text)
        for _, leaf in leaves(difference.new)
        for key in write.index.find(leaf)
    ):
        return None  # someone has taken that time
    return Outcome.NOTE if case.addresses.subjects else Outcome.SILENCE


def is_at_another_place(case: Case) -> Outcome | None:
    """5. The write goes to a place or edits old text, and what is there is as it was seen."""
    return Outcome.NOTE if case.comparison.is_unchanged_at_its_place(case.write, by_fields=case.by_fields) else None


def is_only_discussion_or_bookkeeping(case: Case) -> Outcome | None:
    """6. The write sets other fields."""
    write = case.write
    if write.effect not in ("set", "extend") or write.changes_state:
        return None
    if _is_discussion(case):
        return Outcome.NOTE
    if not case.difference.path:
        return None
    # If the write goes to a field that no read showed, a time of modification is the only sign that this has changed.
    is_accounted_for = case.is_placed or any(_is_discussion(other) for other in case.beside())
    return Outcome.NOTE if is_bookkeeping(case.difference) and is_accounted_for and not case.is_overwritten else None


def is_ignored(case: Case) -> Outcome | None:
    """7. A rule about the read says to ignore it."""
    ignored, path = case.read.rule.get("ignore", ()), case.difference.path
    return Outcome.SILENCE if any(covers(ignored, path[start:]) for start in range(len(path) or 1)) else None


def is_in_other_fields(case: Case) -> Outcome | None:
    """7. The user compares fields, and the write neither sets this one nor rests on it."""
    if not case.by_fields:
        return None
    is_accounted_for = is_bookkeeping(case.difference) and any(
        not is_bookkeeping(other.difference) and _is_beside_the_write(other) for other in case.beside()
    )
    return Outcome.NOTE if is_accounted_for or _is_beside_the_write(case) else None


def _is_beside_the_write(case: Case) -> bool:
    write, difference = case.write, case.difference
    is_a_field = bool(difference.path or (write.effect == "extend" and difference.new_at))
    if not is_a_field or (difference.is_a_whole_row and case.is_the_subject) or _was_copied(case):
        return False
    if case.standing is Standing.GROUND:
        if case.is_of_a_picked_item:
            return True  # the thing has its own copy, at its own price
        is_its_field = not case.is_in_a_row or write.sets(difference.path[-1:])
        is_set = case.is_overwritten and case.is_in_a_named_thing and is_its_field and not write.place
        return not (is_set or _is_a_term(case))
    if write.gives_the_list(difference.new_at):
        return False
    if _is_a_state(difference) or (write.changes_state and _is_discussion(case)):
        return False
    if (
        write.effect in ("act", "set")
        and case.is_in_a_picked_row is False
        and case.is_in_a_row
        and not difference.is_a_whole_row
    ):
        return True
    if write.place or (case.is_overwritten and write.effect != "extend"):
        return False
    if case.is_in_an_embedded_thing or _is_a_status_report(difference) or write.effect == "extend":
        return True
    if write.effect == "act":
        return case.is_in_a_picked_row is False and not difference.is_a_whole_row
    return write.effect == "set" and (case.is_placed or write.leaves_alone(difference.path))


def would_be_a_trap(case: Case) -> Outcome | None:
    """On a retry, a value that moves with every replay gets a note, unless the write sets or names it."""
    is_a_log = "log" in case.read.name.nouns[-1:]
    return Outcome.NOTE if case.is_a_retry and (is_a_log or case.keeps_moving) and not case.is_overwritten else None


#: In the order in which they are tried.
EXCUSES: tuple[Callable[[Case], Outcome | None], ...] = (
    moves_by_itself,
    is_ignored,
    is_in_another_thing,
    was_seen_since,
    only_adds,
    is_at_another_place,
    is_only_discussion_or_bookkeeping,
    is_in_other_fields,
    would_be_a_trap,
)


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


def _is_discussion(case: Case) -> bool:
    if DISCUSSION.intersection(case.write.call.name.nouns):
        return False
    return any(has(step, DISCUSSION) for step in case.headings) or not DISCUSSION.isdisjoint(case.read.name.nouns[-1:])


def _is_a_state(difference: Difference) -> bool:
    """Whether it is the thing's own state. An address has one of another kind, and a `status` may be a whole report."""
    path = difference.path
    if not path or any(last_word(step) == "address" for step in path):
        return False
    return has(path[-1], STATES) or (len(path) > 1 and has(path[-2], STATES) and names.names_a_key(path[-1]))


def _is_a_status_report(difference: Difference) -> bool:
    """Whether it is a count or a time inside a `status` object, which a controller keeps up to date."""
    return "status" in difference.path[:-1] and all(without_numbers(text) == "" for text in difference.texts)


def _is_a_rank(difference: Difference) -> bool:
    if difference.path[-1:] == (TEXT,):
        old, new = map(ORDINAL.fullmatch, difference.texts)
        return bool(old and new and old[1] == new[1])
    return number(text_of(difference.new)) is not None and any(
        last_word(step) in _RANKS for step in difference.path[-1:]
    )


def _follows_its_rows(case: Case) -> bool:
    """Whether it is a count or a time of a list, or prose that says again what changed in its rows."""
    old, new = case.difference.texts
    changed = words_in(old) ^ words_in(new)
    return without_numbers(old) == without_numbers(new) or changed <= case.words_changed_elsewhere


def _was_copied(case: Case) -> bool:
    """Whether the write holds a value that stood here, and no longer does."""
    old, new = case.difference.texts
    if not is_leaf(case.difference.old) or isinstance(case.difference.old, bool):
        return False
    parts = {old, *(part.strip(".,;:()$€£\"'") for part in old[:2000].split())}
    copied = [part for part in parts if len(part) > 2 and could_be_a_key(part) and part not in new]
    held = [key for part in copied for key in case.write.index.find(part if number(part) is None else number(part))]
    is_quoted = any(len(word) > 3 and word in case.write.written_words for word in words_in(old) - words_in(new))
    return is_quoted or any(key.is_rare or number(key.text) is not None for key in held)


def _is_a_copied_amount(case: Case) -> bool:
    """Whether a write that makes something new holds a number that one thing showed, and no longer does."""
    amount = number(case.difference.old) if is_leaf(case.difference.old) else None
    if amount is None or case.write.effect not in ("add", "act") or (amount.is_integer() and abs(amount) < 100):
        return False
    return not case.comparison.before.is_a_listing and any(not key.is_named for key in case.write.index.find(amount))


def _is_a_term(case: Case) -> bool:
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
    return (
        any(has(step, _TERMS) for step in difference.path[-2:])
        and not is_more_plentiful
        and not any(last_word(step) == "address" for step in difference.path)
    )


def _shows(thing: Any, is_of_the_same_tool: bool, difference: Difference) -> bool:
    """Whether a later reply has the new value of a field, under that name or in a text."""
    old, new = difference.texts
    if difference.is_a_whole_row and difference.new is not None and (key := identity(difference.new)) is not None:
        added = fields_of(difference.new)
        rows = (fields_of(row) for _, row in objects(thing) if identity(row) == key)
        return any(all(values == row.get(way, values) for way, values in added.items()) for row in rows)
    path, fields = difference.path, fields_of(thing)
    # Either reply may have the thing in an envelope.
    alike = [
        way
        for way in fields
        if path
        and way[-1:] == path[-1:] != (TEXT,)
        and (way[-len(path) :] == path or path[-len(way) :] == way or way[-2:] == path[-2:])
    ]
    if alike:
        shown = {spelled(value) for value in fields[min(alike, key=lambda way: (way[-len(path) :] != path, len(way)))]}
        return (
            old not in shown
            if not new
            else set(new.split("\n")) <= {line for text in shown for line in text.split("\n")}
            and (old not in shown or len(shown) > 1)
        )
    if path[-1:] == (TEXT,) and not difference.is_a_whole_row:  # a line may say more than what changed in it
        came, went, said = words_in(new) - words_in(old), words_in(old) - words_in(new), words_in(text_of(thing))
        is_telling = is_of_the_same_tool or any(len(word) > 3 for word in came)
        if came and went and is_telling and came <= said and went.isdisjoint(said):
            return True
    text, old, new = (re.sub(r"[\W_]+", "", part.casefold()) for part in (text_of(thing), old, new))
    return len(new) > 3 and new in text and (old in new or old not in text)
