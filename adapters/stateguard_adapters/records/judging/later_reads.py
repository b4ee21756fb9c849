"""Whether the agent has seen a difference in another read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from stateguard_adapters.records.judging.case import Case
from stateguard_adapters.records.judging.comparison import Comparison
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.differences import Difference
from stateguard_adapters.records.replies.trees import Path, fields_of, identity, objects, text_of
from stateguard_adapters.records.values import spelled, words_in


def is_read_by_itself(case: Case) -> bool:
    """Whether another read shows the subjects of a row that has come or gone, and so speaks for them."""
    keys = [match.key for match in case.matches if match.is_own and match.at]
    wanted = {key.text for key in [key for key in keys if key.is_an_id] or keys}
    for other in case.context.comparisons:
        survey = other.before
        if other is case.comparison or other.new is None or survey.is_of_something_else:
            continue
        # A list shows that a thing is there, but not that it still is.
        if survey.is_a_listing and not (case.difference.old is None and other.seen_at > case.comparison.seen_at):
            continue
        # A row in another thing, such as a flight in a reservation, is that thing's copy of it.
        shown = (match for match in (*survey.asked, *survey.matches) if survey.is_a_listing or not match.is_row)
        if any(match.is_own and match.key.text in wanted for match in shown):
            return True
    return False


def was_shown_later(case: Case) -> bool:
    """Whether a later reply to the agent had the new value."""
    for other in case.context.comparisons:
        if other.source.was_seen and other.seen_at > case.comparison.seen_at and other.old is not None:
            is_of_the_same_tool = other.source.call.tool == case.read.tool
            if any(_shows(thing, case.difference, is_of_the_same_tool) for thing in _views(case, other)):
                return True
    return False


def _views(case: Case, other: Comparison) -> Iterator[Any]:
    """What another read showed of the thing that a difference lies in."""
    rows = [(at, key) for at, value in case.way[:-1] if at and (key := identity(value)) is not None]
    if rows:
        at, key = rows[-1]
        if same := _same_row(case, key, other):
            yield same
            return
        if isinstance(at[-1], int) and not any(match.is_own and match.at == at for match in case.matches):
            return  # it is in a row of the subject, and that row is not shown
    subjects = {match.key.text for match in case.subjects}
    for match, thing in case.context.subjects_as_believed(other):
        # A whole list vouches only for another list.
        if match.key.text in subjects and (match.at or not other.before.is_a_listing or case.is_in_a_listing):
            yield thing
    if not case.addresses.subjects and other.source.call.tool == case.read.tool:
        yield other.old


def _same_row(case: Case, key: str, other: Comparison) -> Any:
    """A row as another read shows it. A copy in another thing is not it, such as a flight in another booking."""
    holders = set() if case.is_in_a_listing else {match.key.text for match in case.comparison.before.asked}
    is_of_the_same_holder = holders <= {match.key.text for match in other.before.asked}
    for at, row in objects(other.old):
        is_the_reply = not other.before.is_a_listing and not any(isinstance(step, int) for step in at)
        if identity(row) == key and (is_the_reply or is_of_the_same_holder):
            return row
    return None


def _shows(thing: Any, difference: Difference, is_of_the_same_tool: bool) -> bool:
    """Whether a view of a thing has the new value: as a row, in a field of that name, or in a text."""
    if difference.is_a_whole_row and (key := identity(difference.new)) is not None:
        added = fields_of(difference.new)
        rows = (fields_of(row) for _, row in objects(thing) if identity(row) == key)
        return any(all(values == row.get(way, values) for way, values in added.items()) for row in rows)
    old, new = difference.texts
    if (shown := _values_of_field(thing, difference.path)) is not None:
        lines = {line for text in shown for line in text.split("\n")}
        return old not in shown and (not new or lines.issuperset(new.split("\n")))
    if difference.path[-1:] == (TEXT,) and not difference.is_a_whole_row:  # a line may say more than what changed in it
        came, went, said = words_in(new) - words_in(old), words_in(old) - words_in(new), words_in(text_of(thing))
        is_telling = is_of_the_same_tool or any(len(word) > 3 for word in came)
        if came and went and is_telling and came <= said and went.isdisjoint(said):
            return True
    text, old, new = (re.sub(r"[\W_]+", "", part.casefold()) for part in (text_of(thing), old, new))
    return len(new) > 3 and new in text and (old in new or old not in text)


def _values_of_field(thing: Any, path: Path) -> set[str] | None:
    """None if it has no such field. Either reply may have the thing in an envelope, so the ends of paths count."""
    if not path or path[-1] == TEXT:
        return None
    fields = fields_of(thing)
    alike = [way for way in fields if way and (path[-len(way) :] == way or way[-min(len(path), 2) :] == path[-2:])]
    if not alike:
        return None
    return set(map(spelled, fields[min(alike, key=lambda way: (way[-len(path) :] != path, len(way)))]))
