"""What a write is about, and whether a difference lies in that or in another thing.

The address of a place is the write's values on the way to it: in the read's arguments, and as the keys of the rows
around it. A value that is seen to hold another, as a project holds a task, is a container. The rest are the write's
subjects. A write that has no subject is about everything that is compared.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import Any

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.survey import MATCHING_ROWS, Hit, Survey, by_place, is_surely_another
from stateguard_adapters.records.names import names_an_id, same_name
from stateguard_adapters.records.replies.decoding import ITEMS, PLACE, TEXT
from stateguard_adapters.records.replies.trees import (
    AIDS,
    At,
    Difference,
    objects,
    own_keys,
    text_keys,
    value_at,
    way_to,
)
from stateguard_adapters.records.values import fold, is_leaf, look_of, spelled


class Standing(Enum):
    """Where a difference lies, as the write sees it."""

    #: In what it acts on, or where that cannot be ruled out.
    TARGET = auto()
    #: In another thing that it names and may rest on, such as the product that it orders.
    GROUND = auto()
    #: Around the row that it acts on: in what holds that row, or beside its list.
    AROUND = auto()
    ELSEWHERE = auto()


class Located:
    """One survey, with only the hits that count."""

    def __init__(self, survey: Survey, hits: list[Hit], asked: list[Hit]) -> None:
        self.survey = survey
        self.hits = hits
        self.asked = asked
        self._here, self._below = by_place(hits)

    def on_the_way(self, at: At) -> list[Hit]:
        return [hit for depth in range(len(at) + 1) for hit in self._here.get(at[:depth], ())]

    def below(self, at: At) -> list[Hit]:
        return self._below.get(at, [])


class Addresses:
    """Made from every survey of the reads that one write is compared with."""

    def __init__(self, write: Operation, surveys: Iterable[Survey]) -> None:
        self.write = write
        relevant = [
            survey for survey in surveys if not (survey.is_of_something_else or survey.request.is_of_another_table)
        ]
        fitting = [hit.key for survey in relevant for hit in (*survey.asked, *survey.hits) if hit.is_own and hit.fits]
        self._fitting = {key.text for key in fitting}
        self._has_found_itself = any(map(self._is_its_own_kind, fitting))
        self._located = {survey: self._locate(survey) for survey in relevant}
        self._found = {
            hit.key.text: hit.key
            for place in self._located.values()
            for hit in (*place.asked, *place.hits)
            if hit.is_own
        }
        self.subjects = self._subjects()

    def located(self, survey: Survey) -> Located:
        if survey not in self._located:
            self._located[survey] = self._locate(survey)
        return self._located[survey]

    def subjects_in(self, survey: Survey) -> list[Hit]:
        """Where a read shows a subject, or was asked for one."""
        place = self.located(survey)
        return (
            []
            if survey.is_of_something_else or survey.request.is_of_another_table
            else [hit for hit in (*place.asked, *place.hits) if hit.is_own and hit.key.text in self.subjects]
        )

    def has_found(self, key: Key) -> bool:
        """Whether some read shows a key, or the thing whose part it names."""
        return key.text in self._found or any(
            found.leads_to == key.text and text in self.subjects for text, found in self._found.items()
        )

    def is_mentioned_in(self, survey: Survey) -> bool:
        wanted = self.subjects or {key.text for key in self.write.keys}
        return not survey.is_of_something_else and any(hit.key.text in wanted for hit in self.located(survey).hits)

    @cached_property
    def is_contained(self) -> bool:
        """Whether the write is known to concern its subjects alone."""
        is_named = any(self._is_its_own_kind(self._found[text]) for text in self.subjects if text in self._found)
        return self.write.stays_with_what_it_names and (
            is_named or self.write.effect == "add" or not self.subjects <= self._found.keys()
        )

    def standing(self, difference: Difference, old: Survey, new: Survey) -> Standing:
        if not self.subjects and difference.old_at in old.texts_with_its_id:
            return Standing.TARGET
        if old.is_of_something_else and new.is_of_something_else:
            return Standing.ELSEWHERE
        sides = [(self.located(old), difference.old_at), (self.located(new), difference.new_at)]
        hits = [
            hit
            for place, at in sides
            for hit in (*place.asked, *place.on_the_way(at), *place.below(at) * (not difference.is_reordered))
        ]
        if old.request.source.about is not None and not any(
            hit.is_own and self._is_what_was_made(hit, old) for hit in hits
        ):
            return Standing.ELSEWHERE
        if old.request.is_of_another_table:
            refers = old.request.asks_for_what_refers_to_it or any(hit.key is MATCHING_ROWS for hit in hits)
            return Standing.TARGET if refers else Standing.ELSEWHERE
        if self.write.call.conditions and self.is_of_its_table(old):
            return self._by_filter(difference, sides, hits)
        if not self.subjects:
            return Standing.ELSEWHERE if self._is_in_a_rival_row(difference, sides) else Standing.TARGET
        return self._among_subjects(difference, sides, hits)

    def _among_subjects(self, difference: Difference, sides: Sequence[tuple[Located, At]], hits: list[Hit]) -> Standing:
        """Some read shows what the write is about."""
        old = sides[0][0].survey
        if named := [hit for hit in hits if hit.is_own and hit.key.text in self.subjects]:
            return self._by_subject(named, difference, old)
        referred = {key.text for key in self._own_ids} & self.subjects or self.subjects
        if self.write.effect in ("delete", "act") and any(hit.key.text in referred and hit.is_row for hit in hits):
            return Standing.TARGET  # a row that refers to it
        if any(
            hit.key.text in self.subjects and (hit.is_own or not hit.is_row or place.asked)
            for place, _ in sides
            for hit in place.hits
        ):
            return self._beside_a_subject(difference, sides, hits)
        if self.write.effect in ("delete", "act") and old.found_nothing and not old.request.others:
            return Standing.TARGET  # the agent may have made sure that there was nothing
        is_of_its_kind = not set(self.write.call.name.nouns).isdisjoint(old.request.read.name.nouns[-1:])
        if (
            is_of_its_kind
            and not any(hit.is_own and hit.at for hit in hits)
            and self._is_in_a_rival_row(difference, sides)
        ):
            return Standing.ELSEWHERE
        return self._in_another_read(old, hits)

    def _locate(self, survey: Survey) -> Located:
        def counts(hit: Hit) -> bool:
            # A small number may be anybody's key. Where a better match is known, the worse one is chance.
            is_a_value = (
                (self.write.effect in ("set", "add") or self.write.verb in names.SETS)
                and self._has_found_itself
                and not self._is_its_own_kind(hit.key)
            )
            return hit.fits or not (hit.key.text in self._fitting or is_a_value)

        return Located(survey, list(filter(counts, survey.hits)), list(filter(counts, survey.asked)))

    def _is_its_own_kind(self, key: Key) -> bool:
        """Whether a key is of the kind that the write is named after, as far as either says."""
        nouns = self.write.call.name.nouns
        return not key.kinds or not nouns or not key.kinds.isdisjoint(nouns)

    @cached_property
    def _own_ids(self) -> list[Key]:
        """The keys that can only be those of what the write acts on: its ids, or else its paths and the like."""
        own = [key for key in self.write.required_keys if key.is_named and self._is_its_own_kind(key)]
        return [key for key in own if key.is_an_id] or [
            key for key in own if key.is_rare and not key.kinds and key.name in self.write.call.values
        ]

    def _subjects(self) -> frozenset[str]:
        found, write = self._found, self.write
        seen = {hit.key.text for place in self._located.values() for hit in place.hits} | found.keys()
        seen |= {key.leads_to for key in found.values()}
        if self._own_ids and write.effect != "add" and not any(key.text in seen for key in self._own_ids):
            return frozenset()  # nothing shows the id of what it acts on, so that may have been read under another name
        containers = {text for place in self._located.values() for text in self._containers(place)}
        containers = {text for text in containers if text in found and not self._is_the_main_key(found[text])}
        subjects = set(found) - containers
        for text, key in found.items():
            if key.leads_to:  # a folder or a parent on the way of a path
                is_deeper_known = any(
                    other != text and other.startswith(text) and key.leads_to in (other, found[other].leads_to)
                    for other in found
                )
                if is_deeper_known or self._is_only_listed(text):
                    subjects = subjects - {text} | (set() if is_deeper_known else {key.leads_to})
        return frozenset(subjects or found)

    def _containers(self, place: Located) -> Iterable[str]:
        """The values that a read shows to hold, or to describe, another of the write's values."""
        asked = {hit.key.text for hit in place.asked}
        named = [hit.key for hit in place.asked if hit.key.kinds and self._is_the_main_key(hit.key)]
        yield from asked - {key.text for key in named} if named else ()
        rows: dict[str, set[At]] = {}
        for hit in place.hits:
            if hit.is_own and hit.is_row and not hit.key.leads_to:
                rows.setdefault(hit.key.text, set()).add(hit.at)
        shared = [text for text, places in rows.items() if len(places) > 1]
        yield from (text for text in shared[:8] if any(places < rows[text] for places in rows.values()))
        for hit in place.hits:
            if not hit.is_own or hit.key.leads_to:
                continue
            way = place.on_the_way(hit.at)
            beside = {other.key.text for other in way if other.is_own and other.at == hit.at}
            is_the_reply = (
                not hit.is_row
                and len(hit.at) < 2
                and (hit.key.text in asked or hit.key.is_an_id)
                and not any(other.is_own and other.at != hit.at for other in way)
            )
            if hit.is_row and place.survey.is_a_listing and beside - asked:
                beside -= asked  # each row may say again what the list was asked for
            if hit.is_row or is_the_reply:
                yield from (asked | {other.key.text for other in way if other.is_own}) - beside
                if hit.key.is_an_id and self._is_its_own_kind(hit.key):
                    yield from (
                        other.key.text
                        for other in way
                        if other.at == hit.at and other.key.kinds and not self._is_its_own_kind(other.key)
                    )

    def _is_the_main_key(self, key: Key) -> bool:
        """Whether it is plainly the id of what the write acts on, which may hold other things and still be meant."""
        last = frozenset(self.write.call.name.nouns[-1:])
        is_plain = names.words(key.name) in (("id",), ("uid",), ("uuid",))
        return not key.leads_to and key.is_named and (is_plain or (bool(last) and last <= key.kinds))

    def _is_only_listed(self, text: str) -> bool:
        places = self._located.values()
        is_shown = any(hit.key.text == text and hit.is_own and hit.is_row for place in places for hit in place.hits)
        return not is_shown and all(
            place.survey.is_a_listing for place in places if any(hit.key.text == text for hit in place.asked)
        )

    def _is_what_was_made(self, hit: Hit, survey: Survey) -> bool:
        return not survey.is_a_listing or (hit.at != () and hit.key.text in self.subjects)

    def is_of_its_table(self, survey: Survey) -> bool:
        """Whether a read may show the rows that the write's filter selects."""
        place, write = self.located(survey), self.write
        if write.call.tables:
            return (
                not write.call.tables.isdisjoint(survey.request.read.tables)
                or any(hit.key.name == "table" for hit in place.asked)
                or any(hit.key is MATCHING_ROWS for hit in place.hits)
            )
        named = {
            key.text
            for key in write.required_keys
            if key.is_named and not key.is_listed and key.name in write.call.values
        }
        return named <= {hit.key.text for hit in place.asked} or any(hit.key is MATCHING_ROWS for hit in place.hits)

    def _by_filter(self, difference: Difference, sides: Sequence[tuple[Located, At]], hits: list[Hit]) -> Standing:
        if any(hit.key is MATCHING_ROWS for hit in hits):
            return Standing.TARGET
        present = [
            (place, at)
            for (place, at), value in zip(sides, (difference.old, difference.new), strict=True)
            if value is not None
        ]
        if all(any(at[:depth] in place.survey.excluded for depth in range(len(at) + 1)) for place, at in present):
            return Standing.ELSEWHERE
        has_rows = any(place.survey.excluded for place, _ in sides)
        return Standing.AROUND if has_rows else Standing.TARGET

    def _by_subject(self, named: list[Hit], difference: Difference, old: Survey) -> Standing:
        if not all(self._is_a_ground(hit.key) for hit in named):
            return Standing.TARGET
        # It is in what the write only refers to, such as the list that a card is moved to.
        if old.is_a_listing and all(hit.at == () for hit in named):
            return Standing.ELSEWHERE if self.is_contained and self.write.effect == "set" else Standing.TARGET
        return Standing.GROUND

    def _is_a_ground(self, key: Key) -> bool:
        """Whether a subject is not what the write acts on: another key names that, or the write makes it."""
        if not (key.is_listed and key.kinds) and self._is_its_own_kind(key):
            return False
        others = (other for other in self._found.values() if other.text != key.text and not other.is_listed)
        return (
            self.write.verb in names.SENDS
            or self.write.makes_a_deed
            or any(other.is_named and self._is_its_own_kind(other) for other in others)
        )

    def _beside_a_subject(
        self, difference: Difference, sides: Sequence[tuple[Located, At]], hits: list[Hit]
    ) -> Standing:
        """The read shows a subject, and the difference is outside it."""
        place, at = sides[0] if difference.old is not None else sides[1]
        shown = [hit for hit in place.hits if hit.is_own and hit.is_row and hit.key.text in self.subjects]
        holders = {hit.at[:depth] for hit in shown for depth in range(len(hit.at))}
        is_in_a_record = any(hit.is_own and (hit.at or not place.survey.is_a_listing) for hit in hits)
        if not any(hit.is_own and hit.key.text in self.subjects for side, _ in sides for hit in side.hits):
            if is_in_a_record:
                return Standing.TARGET
            return (
                (Standing.GROUND if place.survey.request.others else Standing.TARGET)
                if not place.survey.is_a_listing and self.write.effect in ("delete", "act")
                else self._in_another_read(place.survey, hits)
            )
        fork = next((depth for depth in range(1, len(at) + 1) if at[:depth] not in holders), len(at))
        siblings = [
            hit
            for hit in shown
            if hit.at[:-1] == at[: fork - 1] or (not is_in_a_record and isinstance(at[fork - 1], int))
        ]
        if siblings and at:
            if _continues_a_line(place.survey, at[:fork], siblings):
                return Standing.TARGET
            counts = self.write.effect in ("delete", "act") and _is_a_summary(place.survey, at[:fork], siblings[0])
            return Standing.AROUND if counts else Standing.ELSEWHERE
        if is_in_a_record:
            return Standing.AROUND
        is_in_a_thing = any(
            isinstance(value, dict) and any(map(names_an_id, own_keys(value)))
            for _, value in way_to(place.survey.tree, at)
        )
        is_in_a_row = any(isinstance(step, int) for step in at)
        return Standing.ELSEWHERE if place.survey.is_a_listing or is_in_a_thing or is_in_a_row else Standing.AROUND

    def _in_another_read(self, survey: Survey, hits: list[Hit]) -> Standing:
        """The read shows no subject."""
        if any(hit.is_own and hit.is_row for hit in hits) and not self.is_contained:
            return Standing.GROUND
        if survey.request.others:
            return Standing.ELSEWHERE
        if not self.is_contained:
            return Standing.GROUND if hits else Standing.TARGET
        is_named_too = (
            bool(hits)
            and not survey.is_a_listing
            and len(self.located(survey).asked) == len(survey.asked)
            and set(survey.request.read.name.nouns[-1:]) & set(self.write.call.name.nouns)
        )
        return Standing.TARGET if is_named_too and self.write.effect in ("act", "delete") else Standing.ELSEWHERE

    def _is_in_a_rival_row(self, difference: Difference, sides: Sequence[tuple[Located, At]]) -> bool:
        """Whether it lies in a row that has another value for the very id that the write gives."""
        ids = self._own_ids
        place, at = sides[0] if difference.old is not None else sides[1]
        if not ids or any(hit.key in ids for side, way in sides for hit in (*side.on_the_way(way), *side.below(way))):
            return False
        things = [value for _, value in way_to(place.survey.tree, at) if isinstance(value, dict)]
        if place.survey.is_a_listing and not any(map(own_keys, things)):  # a count goes with the rows of its list
            things = [row for _, row in islice(objects(place.survey.tree), 20)]
        for name, shown in (pair for thing in things for pair in own_keys(thing).items()):
            rivals = [key for key in ids if names.last_word(key.name) == names.last_word(name)]
            if rivals and all(is_surely_another(key, spelled(shown)) for key in rivals):
                return True
        return False


def _continues_a_line(survey: Survey, at: At, subjects: list[Hit]) -> bool:
    """Whether a line of text may still belong to the subject above it, as no line like the subject's comes between."""
    rows, index = value_at(survey.tree, at[:-1]), at[-1]
    above = [hit for hit in subjects if hit.at[:-1] == at[:-1] and isinstance(index, int) and int(hit.at[-1]) < index]
    if not above or not (at[-2:-1] == (ITEMS,) or len(at) == 1) or not isinstance(index, int):
        return False
    subject = max(above, key=lambda hit: hit.at[-1])
    start = int(subject.at[-1])
    return not any(_is_a_peer(row, rows[start], subject.key, survey) for row in rows[start + 1 : index + 1])


def _is_a_summary(survey: Survey, at: At, subject: Hit) -> bool:
    """Whether an item of a text is no row like the subject's, but fields about them all, such as their counts."""
    row = dict(way_to(survey.tree, at)).get(at)
    has_no_key = isinstance(row, dict) and at[-2:-1] == (ITEMS,) and not (own_keys(row) or text_keys(row))
    return has_no_key and not _is_a_peer(row, value_at(survey.tree, subject.at), subject.key, survey)


def _is_a_peer(row: Any, subject: Any, key: Key, survey: Survey) -> bool:
    if is_leaf(subject) or isinstance(subject, list) or not isinstance(row, dict):
        return type(row) is type(subject)
    fields = subject.keys() - {TEXT, ITEMS, *AIDS}
    keyed = [name for name in fields if is_leaf(subject[name]) and fold(spelled(subject[name])) == key.text]
    look = look_of(spelled(key.value).rpartition("/")[2])
    for _, item in objects(row):
        if any(same_name(name, known) for name in item for known in keyed) or (
            fields and len(fields & item.keys()) * 2 > len(fields)
        ):
            return True
        if PLACE in item and PLACE in subject:
            return True
        if (
            not keyed
            and any(look_of(text) == look for text in text_keys(item))
            and (look != "words" or survey.is_a_listing)
        ):
            return True
    return False
