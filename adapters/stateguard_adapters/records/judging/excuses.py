"""The reasons for which a difference does not refuse a write. docs/refusals.md lists them under the same numbers.

Each gives silence, a note, or nothing. A field's name may turn a refusal into a note, and never into silence.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, auto

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.operation import DISCUSSION
from stateguard_adapters.records.judging import fields, later_reads, moving
from stateguard_adapters.records.judging.by_fields import is_beside_the_write
from stateguard_adapters.records.judging.case import BUSY, Case
from stateguard_adapters.records.judging.location import Location
from stateguard_adapters.records.replies.decoding import PLACE, RAW
from stateguard_adapters.records.replies.trees import covers
from stateguard_adapters.records.values import is_leaf, leaves, number, without_numbers, words_in


class Outcome(Enum):
    SILENCE = auto()
    NOTE = auto()
    #: Silence, and the difference need never be looked at again.
    SETTLED = auto()


def moves_by_itself(case: Case) -> Outcome | None:
    """1. It is an age, a signed link, or a time or token that differs from one replay to the next."""
    difference = case.difference
    if moving.is_an_age(difference) or moving.is_signed_anew(difference, case.comparison.differences):
        return Outcome.SETTLED
    if _is_a_known_clock(case) and not case.is_overwritten:
        return Outcome.SETTLED
    # That a thing was used lately may be just what a delete or an act depends on.
    is_a_look = moving.is_a_time_of_access(difference) and case.write.effect not in ("act", "delete")
    is_passing = is_a_look or _is_in_busy_statistics(case) or moving.was_a_notice(difference, case.comparison.old)
    return Outcome.NOTE if is_passing and not case.is_overwritten else None


def is_in_another_thing(case: Case) -> Outcome | None:
    """2. It is in a row or a read of something else, or it only follows from what changed there."""
    difference, write = case.difference, case.write
    if _is_a_copied_amount(case):
        return None
    if case.location is Location.ELSEWHERE:
        return Outcome.SILENCE
    if difference.is_reordered:
        return None if _order_matters(case) else Outcome.SILENCE
    if difference.path[-1:] == (PLACE,):  # a row's number in a list, which matters if the write goes by it
        return None if write.index.find(difference.old) or write.index.find(difference.new) else Outcome.SILENCE
    if _follows_from_other_rows(case):
        return Outcome.SILENCE
    return Outcome.NOTE if _is_a_shifted_rank(case) or _is_only_background(case) else None


def was_seen_since(case: Case) -> Outcome | None:
    """3. A later read has shown it."""
    difference = case.difference
    if difference.is_a_whole_row and case.is_the_subject and case.comparison.new is not None:
        # To have left a search, such as that of the trash, says something of it that its own read may not show.
        was_searched_for = any(isinstance(value, str) for value in case.read.arguments.values())
        if not difference.texts[1] and was_searched_for and case.write.effect in ("delete", "act"):
            return None
        if later_reads.is_read_by_itself(case):
            return Outcome.SILENCE  # it has only come onto a list, or left one
    return Outcome.SETTLED if later_reads.was_shown_later(case) else None


def only_adds(case: Case) -> Outcome | None:
    """4. The write adds a comment or a child, and the difference is not about what is added."""
    write = case.write
    adds = write.effect == "add" or (write.effect == "extend" and case.context.is_a_retry)
    if not adds or write.place or _is_a_copied_amount(case) or _changes_the_list_that_is_added_to(case):
        return None
    is_gone = case.comparison.new is None and case.is_the_subject
    if is_gone or _is_under_the_added_key(case) or _takes_the_same_time(case):
        return None
    return Outcome.NOTE if case.addresses.subjects else Outcome.SILENCE


def is_at_another_place(case: Case) -> Outcome | None:
    """5. The write goes to a place or edits old text, and what is there is as it was seen."""
    return Outcome.NOTE if case.comparison.is_unchanged_at_its_place(by_fields=case.context.by_fields) else None


def is_only_discussion_or_bookkeeping(case: Case) -> Outcome | None:
    """6. The write sets other fields."""
    if case.write.effect not in ("set", "extend") or case.write.changes_state:
        return None
    if fields.is_discussion(case):
        return Outcome.NOTE
    if not fields.is_bookkeeping(case.difference) or case.is_overwritten:
        return None
    # If the write goes to a field that no read showed, a time of modification is the only sign that this has changed.
    is_accounted_for = case.context.is_placed or any(map(fields.is_discussion, case.peers.not_elsewhere))
    return Outcome.NOTE if is_accounted_for else None


def is_ignored(case: Case) -> Outcome | None:
    """7. A rule about the read says to ignore it."""
    ignored, path = case.read.rule.get("ignore", ()), case.difference.path
    return Outcome.SILENCE if any(covers(ignored, path[start:]) for start in range(len(path) or 1)) else None


def is_in_other_fields(case: Case) -> Outcome | None:
    """7. The user compares fields, and the write neither sets this one nor rests on it."""
    if not case.context.by_fields:
        return None
    # Bookkeeping goes with the change that it records.
    causes = case.peers.not_elsewhere if fields.is_bookkeeping(case.difference) else []
    is_accounted_for = any(
        not fields.is_bookkeeping(other.difference) and is_beside_the_write(other) for other in causes
    )
    return Outcome.NOTE if is_accounted_for or is_beside_the_write(case) else None


def would_be_a_trap(case: Case) -> Outcome | None:
    """On a retry, a log or a value that moves with every replay gets a note, unless the write sets it."""
    keeps_moving = "log" in case.read.name.nouns[-1:] or case.difference.new_at in case.context.moved.get(
        case.read.key, ()
    )
    return Outcome.NOTE if case.context.is_a_retry and keeps_moving and not case.is_overwritten else None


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


def excuse_for(case: Case) -> Outcome | None:
    """What the first excuse that applies gives, or None if the difference refuses the write."""
    outcome = next(filter(None, (excuse(case) for excuse in EXCUSES)), None)
    # Some reads hand each row out once, as a queue does. If the replay has taken one, only the guard can pass it on.
    is_a_new_row = case.difference.is_a_whole_row and case.difference.old is None
    return Outcome.NOTE if outcome is Outcome.SILENCE and is_a_new_row and case.peers.has_kept_no_row else outcome


def _is_a_known_clock(case: Case) -> bool:
    known = case.context.clocks.get(case.read.tool, ())
    return bool(known) and moving.may_be_a_clock(case.difference) and moving.clock_name(case.difference) in known


def _is_in_busy_statistics(case: Case) -> bool:
    """Whether it is a number in a read that shows nothing that the write names, and in which many keep moving."""
    is_busy = len(case.context.moved.get(case.read.key, ())) >= BUSY
    return is_busy and not case.matches and number(case.difference.texts[1]) is not None


def _is_a_copied_amount(case: Case) -> bool:
    """Whether a write that makes something new holds a number that one thing showed, and no longer does."""
    amount = number(case.difference.old) if is_leaf(case.difference.old) else None
    if amount is None or case.write.effect not in ("add", "act") or (amount.is_integer() and abs(amount) < 100):
        return False
    return not case.is_in_a_listing and any(not key.is_named for key in case.write.index.find(amount))


def _order_matters(case: Case) -> bool:
    is_a_text = isinstance(case.comparison.new, dict) and RAW in case.comparison.new
    is_its_content = (is_a_text or case.write.effect == "replace") and not case.is_in_a_listing
    return is_its_content or case.is_overwritten or case.write.goes_by_position


def _follows_from_other_rows(case: Case) -> bool:
    """Whether it is a count or a time of a list, or prose that says again what changed in its rows."""
    if not case.named_things and moving.is_a_count_of(case.peers.rows_gained_elsewhere, case.difference):
        return True
    if case.location is not Location.AROUND or not (changed := case.peers.words_changed_elsewhere):
        return False
    old, new = case.difference.texts
    return without_numbers(old) == without_numbers(new) or words_in(old) ^ words_in(new) <= changed


def _is_a_shifted_rank(case: Case) -> bool:
    """Whether it is a row's rank or score, which changes with its neighbours."""
    write = case.write
    if not fields.is_a_rank(case.difference) or write.sets(case.difference.path[-1:]):
        return False
    sets_other_fields = write.effect in ("set", "replace") and not write.place
    return bool(case.peers.words_changed_elsewhere) or (case.is_in_a_row and sets_other_fields)


def _is_only_background(case: Case) -> bool:
    """Whether it is an edit in a thing that the write does not name, and that it took nothing from."""
    write, difference = case.write, case.difference
    if difference.is_a_whole_row:  # a message takes nothing away, so a row may leave a list
        return write.is_a_message and difference.new is None and case.read.is_a_listing and not case.named_things
    if case.is_overwritten or case.was_copied:
        return False
    if case.is_in_an_embedded_thing:  # such as the repository of a pull request
        only_sets = write.effect in ("set", "extend")
        return fields.is_bookkeeping(difference) or (only_sets and not fields.is_a_state(difference))
    if case.named_things:
        return False
    if write.verb in names.SENDS:  # what is sent or booked is new, and rests on which rows there are
        return case.is_in_a_row or (write.is_a_message and not fields.is_a_term(case))
    # A setting has no key, and is not among the rows of another kind of thing.
    nouns = set(write.call.name.nouns)
    is_a_setting = write.effect == "set" and not (case.addresses.subjects or any(key.is_an_id for key in write.keys))
    return is_a_setting and case.is_in_a_row and bool(nouns) and nouns.isdisjoint(case.read.name.nouns)


def _changes_the_list_that_is_added_to(case: Case) -> bool:
    """Whether it lies in a thing that has a field of the write's name, as an issue has for `add_labels(labels)`."""
    context, call = case.context, case.write.call
    noun = call.name.nouns[-1:]
    if context.by_fields or context.is_a_retry or not DISCUSSION.isdisjoint(noun):
        return False
    named = {match.at for match in case.named_things}
    shown = (name for at, value in case.way if at in named and isinstance(value, dict) for name in value)
    has_that_field = all(any(names.words(name)[-1:] == noun for name in side) for side in (call.values, shown))
    return has_that_field and not (fields.is_discussion(case) or fields.is_bookkeeping(case.difference))


def _is_under_the_added_key(case: Case) -> bool:
    """Whether it lies in a thing of the kind that the write makes, under a key that the write gives."""
    write, read = case.write, case.read
    if write.effect != "add" or write.call.rule.get("effect") == "append" or write.call.conditions:
        return False
    noun = write.call.name.nouns[-1:]
    is_its_kind = not (noun and read.name.nouns) or noun[0] in read.name.nouns or bool(read.statements)
    keys = (match.key for match in case.named_things)
    has_its_key = any(key.identifies and not key.leads_to and key.kinds <= set(noun) for key in keys)
    return has_its_key and (is_its_kind or (case.difference.old is None and case.is_the_subject))


def _takes_the_same_time(case: Case) -> bool:
    """Whether something new has a date and time that the write gives too, as when a slot has been booked."""
    shown = leaves(case.difference.new) if case.difference.old is None else ()
    return any(re.match(r"\d{4}-\d\d-\d\dt\d", key.text) for _, leaf in shown for key in case.write.index.find(leaf))
