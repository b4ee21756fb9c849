"""Whether a difference lies in what a write is about, or in another thing."""

from __future__ import annotations

from enum import Enum, auto
from itertools import islice
from typing import Any

from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.comparison import Comparison
from stateguard_adapters.records.judging.request import Match, is_surely_another
from stateguard_adapters.records.judging.survey import MATCHING_ROWS, Survey
from stateguard_adapters.records.names import last_word, same_name
from stateguard_adapters.records.replies.decoding import ITEMS, PLACE, TEXT
from stateguard_adapters.records.replies.differences import Difference
from stateguard_adapters.records.replies.trees import (
    AIDS,
    At,
    has_an_id,
    objects,
    own_keys,
    text_keys,
    value_at,
    way_to,
)
from stateguard_adapters.records.values import fold, is_leaf, look_of, spelled


class Location(Enum):
    """Where a difference lies, as the write sees it."""

    #: In what it acts on, or where that cannot be ruled out.
    TARGET = auto()
    #: In another thing that it names and may rest on, such as the product that it orders.
    RELIED_ON = auto()
    #: Around the row that it acts on: in what holds that row, or beside its list.
    AROUND = auto()
    ELSEWHERE = auto()


def locate(addresses: Addresses, comparison: Comparison, difference: Difference) -> Location:
    return _Locator(addresses, comparison, difference).locate()


class _Locator:
    """The questions about one difference, from the most general down."""

    def __init__(self, addresses: Addresses, comparison: Comparison, difference: Difference) -> None:
        self._addresses = addresses
        self._write = addresses.write
        self._comparison = comparison
        self._difference = difference
        self._old = comparison.before
        self._sides = [
            (addresses.index_of(comparison.before), difference.old_at),
            (addresses.index_of(comparison.now), difference.new_at),
        ]
        #: The side that has the value, and its place there.
        self._index, self._at = self._sides[difference.old is None]
        #: The write's values on the way to it, and inside it.
        self._matches: list[Match] = []
        for index, at in self._sides:
            self._matches += [
                *index.asked,
                *index.on_the_way(at),
                *(() if difference.is_reordered else index.below(at)),
            ]
        self._ends_or_acts = self._write.effect in ("delete", "act")

    def locate(self) -> Location:
        old, subjects = self._old, self._addresses.subjects
        if not subjects and self._difference.old_at in old.texts_with_its_id:
            return Location.TARGET
        if (old.is_of_something_else and self._comparison.now.is_of_something_else) or self._is_beside_what_was_made():
            return Location.ELSEWHERE
        if old.request.is_of_another_table:
            refers_to_it = old.request.asks_for_what_refers_to_it or self._meets_the_filter()
            return Location.TARGET if refers_to_it else Location.ELSEWHERE
        if self._write.call.conditions and self._addresses.is_of_its_table(old):
            return self._by_filter()
        if not subjects:
            return Location.ELSEWHERE if self._is_in_a_rival_row() and not self._ruled_it_out() else Location.TARGET
        if named := list(filter(self._addresses.is_subject, self._matches)):
            return self._in_a_subject(named)
        return self._outside_the_subjects()

    def _is_beside_what_was_made(self) -> bool:
        """A read that the guard made of a new thing speaks for that thing alone."""
        source = self._comparison.source
        if source.was_seen or source.is_lent:
            return False
        if self._old.is_a_listing:
            return not any(match.at and self._addresses.is_subject(match) for match in self._matches)
        return not any(match.is_own for match in self._matches)

    def _ruled_it_out(self) -> bool:
        """Whether the agent may have made sure by this search, before a delete or an act, that there was nothing."""
        return self._ends_or_acts and self._old.found_nothing and not self._old.request.others

    def _meets_the_filter(self) -> bool:
        return any(match.key is MATCHING_ROWS for match in self._matches)

    def _by_filter(self) -> Location:
        if self._meets_the_filter():
            return Location.TARGET
        values = self._difference.old, self._difference.new
        present = [side for side, value in zip(self._sides, values, strict=True) if value is not None]
        if all(any(at[:depth] in index.survey.excluded for depth in range(len(at) + 1)) for index, at in present):
            return Location.ELSEWHERE
        return Location.AROUND if any(index.survey.excluded for index, _ in self._sides) else Location.TARGET

    def _in_a_subject(self, named: list[Match]) -> Location:
        if not all(self._addresses.is_only_relied_on(match.key) for match in named):
            return Location.TARGET
        if self._old.is_a_listing and not any(match.at for match in named):
            # It is in a list that the write only refers to, such as the one that a card is moved to.
            only_sets = self._addresses.is_contained and self._write.effect == "set"
            return Location.ELSEWHERE if only_sets else Location.TARGET
        return Location.RELIED_ON

    def _outside_the_subjects(self) -> Location:
        old, subjects = self._old, self._addresses.subjects
        referred = {key.text for key in self._write.own_ids} & subjects or subjects
        if self._ends_or_acts and any(match.key.text in referred and match.is_row for match in self._matches):
            return Location.TARGET  # a row that refers to it
        if any(
            match.key.text in subjects and (match.is_own or not match.is_row or index.asked)
            for index, _ in self._sides
            for match in index.matches
        ):
            return self._in_a_read_that_has_a_subject()
        if self._ruled_it_out():
            return Location.TARGET
        is_in_a_named_row = any(match.is_own and match.at for match in self._matches)
        if self._is_named_alike(old) and not is_in_a_named_row and self._is_in_a_rival_row():
            return Location.ELSEWHERE
        return self._in_another_read(old)

    def _in_a_read_that_has_a_subject(self) -> Location:
        survey = self._index.survey
        is_in_a_named_thing = any(match.is_own and (match.at or not survey.is_a_listing) for match in self._matches)
        if any(self._addresses.is_subject(match) for index, _ in self._sides for match in index.matches):
            return self._beside_a_subject(is_in_a_named_thing)
        # The read only mentions it.
        if is_in_a_named_thing:
            return Location.TARGET
        if self._ends_or_acts and not survey.is_a_listing:
            return Location.RELIED_ON if survey.request.others else Location.TARGET
        return self._in_another_read(survey)

    def _beside_a_subject(self, is_in_a_named_thing: bool) -> Location:
        survey, at = self._index.survey, self._at
        rows = [match for match in self._index.matches if match.is_row and self._addresses.is_subject(match)]
        if at and rows:
            holders = {row.at[:depth] for row in rows for depth in range(len(row.at))}
            # Where the way to the difference leaves the ways to the subjects.
            branch = next((at[:depth] for depth in range(1, len(at)) if at[:depth] not in holders), at)
            is_a_row_itself = not is_in_a_named_thing and isinstance(branch[-1], int)
            if siblings := [row for row in rows if is_a_row_itself or row.at[:-1] == branch[:-1]]:
                if _continues_a_line(survey, branch, siblings):
                    return Location.TARGET
                is_a_summary = self._ends_or_acts and _is_a_summary(survey, branch, siblings[0])
                return Location.AROUND if is_a_summary else Location.ELSEWHERE
        if is_in_a_named_thing:
            return Location.AROUND
        is_in_a_thing = any(has_an_id(value) for _, value in way_to(survey.tree, at))
        is_in_a_row = any(isinstance(step, int) for step in at)
        return Location.ELSEWHERE if survey.is_a_listing or is_in_a_thing or is_in_a_row else Location.AROUND

    def _in_another_read(self, survey: Survey) -> Location:
        """The read shows no subject."""
        matches, is_contained = self._matches, self._addresses.is_contained
        if not is_contained and any(match.is_own and match.is_row for match in matches):
            return Location.RELIED_ON
        if survey.request.others:
            return Location.ELSEWHERE
        if not is_contained:
            return Location.RELIED_ON if matches else Location.TARGET
        # It may be the write's thing all the same, asked for by another of its keys.
        was_asked_by_its_keys = bool(matches) and len(self._addresses.index_of(survey).asked) == len(survey.asked)
        may_be_it = was_asked_by_its_keys and not survey.is_a_listing and self._is_named_alike(survey)
        return Location.TARGET if may_be_it and self._ends_or_acts else Location.ELSEWHERE

    def _is_named_alike(self, survey: Survey) -> bool:
        return not set(self._write.call.name.nouns).isdisjoint(survey.request.read.name.nouns[-1:])

    def _is_in_a_rival_row(self) -> bool:
        """Whether it lies in a row that has another value for the very id that the write gives."""
        ids, survey = self._write.own_ids, self._index.survey
        around = (match for index, at in self._sides for match in (*index.on_the_way(at), *index.below(at)))
        if not ids or any(match.key in ids for match in around):
            return False
        things = [value for _, value in way_to(survey.tree, self._at) if isinstance(value, dict)]
        if survey.is_a_listing and not any(map(own_keys, things)):  # a count goes with the rows of its list
            things = [row for _, row in islice(objects(survey.tree), 20)]
        for name, shown in (pair for thing in things for pair in own_keys(thing).items()):
            rivals = [key for key in ids if last_word(key.name) == last_word(name)]
            if rivals and all(is_surely_another(key, spelled(shown)) for key in rivals):
                return True
        return False


def _continues_a_line(survey: Survey, at: At, subjects: list[Match]) -> bool:
    """Whether a line of text may still belong to the subject above it, as no line like the subject's comes between."""
    if not isinstance(index := at[-1], int) or at[-2:-1] not in ((ITEMS,), ()):
        return False
    above = [match for match in subjects if match.at[:-1] == at[:-1] and int(match.at[-1]) < index]
    if not above:
        return False
    rows, subject = value_at(survey.tree, at[:-1]), max(above, key=lambda match: match.at[-1])
    start = int(subject.at[-1])
    return not any(_is_a_peer(row, rows[start], subject.key, survey) for row in rows[start + 1 : index + 1])


def _is_a_summary(survey: Survey, at: At, subject: Match) -> bool:
    """Whether an item of a text is no row like the subject's, but fields about them all, such as their counts."""
    row = dict(way_to(survey.tree, at)).get(at)
    has_no_key = isinstance(row, dict) and at[-2:-1] == (ITEMS,) and not (own_keys(row) or text_keys(row))
    return has_no_key and not _is_a_peer(row, value_at(survey.tree, subject.at), subject.key, survey)


def _is_a_peer(row: Any, subject: Any, key: Key, survey: Survey) -> bool:
    """Whether an item of a text is another row like the subject's: it has the same fields, a number, or a like key."""
    if not (isinstance(subject, dict) and isinstance(row, dict)):
        return type(row) is type(subject)
    fields = subject.keys() - {TEXT, ITEMS, *AIDS}
    keyed = [name for name in fields if is_leaf(subject[name]) and fold(spelled(subject[name])) == key.text]
    look = look_of(spelled(key.value).rpartition("/")[2])
    goes_by_look = not keyed and (look != "words" or survey.is_a_listing)
    return any(
        any(same_name(name, known) for name in item for known in keyed)
        or 2 * len(fields & item.keys()) > len(fields)
        or (PLACE in item and PLACE in subject)
        or (goes_by_look and look in map(look_of, text_keys(item)))
        for _, item in objects(row)
    )
