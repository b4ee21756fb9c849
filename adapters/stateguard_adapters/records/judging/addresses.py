"""What a write is about.

The address of a place is the write's values on the way to it: in the read's arguments, and as the keys of the rows
around it. A value that is seen to hold another, as a project holds a task, is a container. The rest are the write's
subjects. A write that has no subject is about everything that is compared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.request import Match
from stateguard_adapters.records.judging.survey import MATCHING_ROWS, Survey
from stateguard_adapters.records.replies.trees import At


class MatchIndex:
    """Those matches of one survey that are no chance, by place."""

    def __init__(self, survey: Survey, matches: list[Match], asked: list[Match]) -> None:
        self.survey = survey
        self.matches = matches
        self.asked = asked
        self._here: dict[At, list[Match]] = defaultdict(list)
        self._below: dict[At, list[Match]] = defaultdict(list)
        for match in matches:
            self._here[match.at].append(match)
            for depth in range(len(match.at)):
                self._below[match.at[:depth]].append(match)

    def on_the_way(self, at: At) -> list[Match]:
        """Those at a place, and at each place above it."""
        return [match for depth in range(len(at) + 1) for match in self._here.get(at[:depth], ())]

    def below(self, at: At) -> list[Match]:
        return self._below.get(at, [])


class Addresses:
    """Made from every survey of the reads that one write is compared with."""

    def __init__(self, write: Operation, surveys: Iterable[Survey]) -> None:
        self.write = write
        relevant = [survey for survey in dict.fromkeys(surveys) if survey.is_relevant]
        matches = (match for survey in relevant for match in (*survey.asked, *survey.matches))
        fitting = [match.key for match in matches if match.is_own and match.fits]
        self._fitting = {key.text for key in fitting}
        self._has_found_itself = any(map(write.is_of_its_own_kind, fitting))
        self._indexes: dict[Survey, MatchIndex] = {}
        self._relevant = [self.index_of(survey) for survey in relevant]
        #: The keys that some read shows as a thing's own, by their text.
        self._found = {
            match.key.text: match.key
            for index in self._relevant
            for match in (*index.asked, *index.matches)
            if match.is_own
        }
        #: The texts of the keys of the things that the write is about.
        self.subjects = self._subjects()

    def index_of(self, survey: Survey) -> MatchIndex:
        if survey not in self._indexes:
            matches, asked = (list(filter(self._is_no_chance, found)) for found in (survey.matches, survey.asked))
            self._indexes[survey] = MatchIndex(survey, matches, asked)
        return self._indexes[survey]

    def is_subject(self, match: Match) -> bool:
        """Whether a match is the key of a subject, and not a mention of it."""
        return match.is_own and match.key.text in self.subjects

    def subjects_in(self, survey: Survey) -> list[Match]:
        """Where a read shows a subject, or was asked for one."""
        index = self.index_of(survey)
        return list(filter(self.is_subject, (*index.asked, *index.matches))) if survey.is_relevant else []

    def has_found(self, key: Key) -> bool:
        """Whether some read shows a key, or the thing whose part it names."""
        return key.text in self._found or any(
            found.leads_to == key.text and text in self.subjects for text, found in self._found.items()
        )

    def is_mentioned_in(self, survey: Survey) -> bool:
        wanted = self.subjects or {key.text for key in self.write.keys}
        mentioned = (match.key.text for match in self.index_of(survey).matches)
        return not survey.is_of_something_else and not wanted.isdisjoint(mentioned)

    @cached_property
    def is_contained(self) -> bool:
        """Whether the write is known to concern its subjects alone."""
        write, found = self.write, self._found
        is_named = any(text not in found or write.is_of_its_own_kind(found[text]) for text in self.subjects)
        return write.stays_with_what_it_names and (is_named or write.effect == "add")

    def is_of_its_table(self, survey: Survey) -> bool:
        """Whether a read may show the rows that the write's filter selects."""
        index, write = self.index_of(survey), self.write
        if any(match.key is MATCHING_ROWS for match in index.matches):
            return True
        if tables := write.call.tables:
            is_asked_for = any(match.key.name == "table" for match in index.asked)
            return is_asked_for or not tables.isdisjoint(survey.request.read.tables)
        named = (key for key in write.required_keys if key.is_named and key.name in write.call.values)
        return {key.text for key in named if not key.is_listed} <= {match.key.text for match in index.asked}

    def is_only_relied_on(self, key: Key) -> bool:
        """Whether a subject is not what the write acts on: another key names that, or the write makes it."""
        write = self.write
        if not (key.is_listed and key.kinds) and write.is_of_its_own_kind(key):
            return False
        others = (other for other in self._found.values() if other.text != key.text and not other.is_listed)
        names_another = any(other.is_named and write.is_of_its_own_kind(other) for other in others)
        return names_another or write.verb in names.SENDS or write.makes_a_transaction

    def _is_no_chance(self, match: Match) -> bool:
        """A small number may be anybody's key. Where a better match is known, the worse one is chance."""
        if match.fits:
            return True
        write = self.write
        gives_values = write.effect in ("set", "add") or write.verb in names.SETS
        is_a_value = gives_values and self._has_found_itself and not write.is_of_its_own_kind(match.key)
        return not is_a_value and match.key.text not in self._fitting

    def _subjects(self) -> frozenset[str]:
        found, write = self._found, self.write
        seen = {match.key.text for index in self._relevant for match in index.matches} | found.keys()
        seen |= {key.leads_to for key in found.values()}
        if write.own_ids and write.effect != "add" and seen.isdisjoint(key.text for key in write.own_ids):
            return frozenset()  # nothing shows the id of what it acts on, so that may have been read under another name
        containers = {text for index in self._relevant for text in self._containers(index)} if len(found) > 1 else ()
        subjects = {text for text, key in found.items() if text not in containers or self._is_the_main_key(key)}
        for text, key in found.items():
            if not key.leads_to:
                continue
            # It is a folder or a parent on the way of a path.
            deeper = (other for other in found if other != text and other.startswith(text))
            if any(key.leads_to in (other, found[other].leads_to) for other in deeper):
                subjects.discard(text)
            elif self._is_only_listed(text):
                subjects = subjects - {text} | {key.leads_to}
        return frozenset(subjects or found)

    def _containers(self, index: MatchIndex) -> Iterator[str]:
        """The values that a read shows to hold, or to describe, another of the write's values."""
        asked = {match.key.text for match in index.asked}
        # What a read is asked for beside the id of the write's thing says where that is.
        if main := {match.key.text for match in index.asked if match.key.kinds and self._is_the_main_key(match.key)}:
            yield from asked - main
        own = [match for match in index.matches if match.is_own and not match.key.leads_to]
        # A value that several rows have describes them, if another tells them apart.
        rows: dict[str, set[At]] = defaultdict(set)
        for match in own:
            if match.is_row:
                rows[match.key.text].add(match.at)
        shared = [text for text, places in rows.items() if len(places) > 1]
        yield from (text for text in shared[:8] if any(places < rows[text] for places in rows.values()))
        for match in own:
            yield from self._holders_of(match, index, asked)

    def _holders_of(self, match: Match, index: MatchIndex, asked: set[str]) -> Iterator[str]:
        """The values above a thing, and those of another kind beside its id."""
        way = index.on_the_way(match.at)
        above = {other.key.text for other in way if other.is_own and other.at != match.at}
        is_the_reply = len(match.at) < 2 and not above and (match.key.text in asked or match.key.is_an_id)
        if not (match.is_row or is_the_reply):
            return
        beside = {other.key.text for other in way if other.is_own and other.at == match.at}
        if match.is_row and index.survey.is_a_listing and beside - asked:
            beside -= asked  # each row may say again what the list was asked for
        yield from (asked | above) - beside
        if match.key.is_an_id and self.write.is_of_its_own_kind(match.key):
            keys = (other.key for other in way if other.at == match.at)
            yield from (key.text for key in keys if not self.write.is_of_its_own_kind(key))

    def _is_the_main_key(self, key: Key) -> bool:
        """Whether it is plainly the id of what the write acts on, which may hold other things and still be meant."""
        last = frozenset(self.write.call.name.nouns[-1:])
        is_plain = names.words(key.name) in (("id",), ("uid",), ("uuid",))
        return not key.leads_to and key.is_named and (is_plain or (bool(last) and last <= key.kinds))

    def _is_only_listed(self, text: str) -> bool:
        """Whether only lists were asked for a value, and no read shows it as a row."""
        for index in self._relevant:
            is_a_row = any(match.key.text == text and match.is_own and match.is_row for match in index.matches)
            was_asked_for = any(match.key.text == text for match in index.asked)
            if is_a_row or (was_asked_for and not index.survey.is_a_listing):
                return False
        return True
