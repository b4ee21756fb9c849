"""Choose the remembered reads that are repeated for a write: those that hold its keys, and the last few."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, Generic

from stateguard import limits
from stateguard_adapters.records.calls.call import QUERIES
from stateguard_adapters.records.calls.keys import Key, keys_of
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.request import Request
from stateguard_adapters.records.judging.source import S
from stateguard_adapters.records.judging.survey import Survey
from stateguard_adapters.records.names import has
from stateguard_adapters.records.replies.trees import identity, value_at
from stateguard_adapters.records.values import could_be_a_key, fold, spelled

#: The latest reads are repeated whatever they hold. With fewer, a write's side effects on them went unseen.
LATEST = 4
#: Reads that cannot refuse the write, and that it may only change in passing, are added up to this number in all.
_USUAL = 6
_MOST_WITHOUT_A_KEY = 8
_MOST_LOOKED_FOR = 256
_FEW = 8


class Choice(Generic[S]):
    """`sources` are newest first."""

    def __init__(self, write: Operation, sources: Sequence[S]) -> None:
        self._write = write
        self._seen = [source for source in sources if source.was_seen]
        self._surveys = self._survey([source for source in sources if source.was_seen or self._is_about_it(source)])
        self.addresses = Addresses(write, self._surveys.values())
        #: The reads that show what the write is about.
        self.holding = self._holding()
        needed = dict.fromkeys([*self.holding, *self._seen[:LATEST], *self._related(), *self._without_a_key()])
        nearby = dict.fromkeys(filter(self._may_be_touched, (*self._surveys, *self._named_in_its_text())))
        self.chosen = list(needed | nearby)[: max(len(needed), _USUAL)]

    def ids_of_subjects(self) -> Iterator[str]:
        """The ids that the reads show for the things that the write names by some other key."""
        for survey in self._surveys.values():
            for match in self.addresses.subjects_in(survey):
                if match.key.text and not match.key.is_an_id and (key := identity(value_at(survey.tree, match.at))):
                    yield key

    def _is_about_it(self, source: S) -> bool:
        return any(map(self._write.index.find, source.about))

    def _survey(self, sources: Sequence[S]) -> dict[S, Survey]:
        """Look into each reply that may hold a value of the write, or that was asked for by another name of one."""
        write = self._write
        wanted = [key for key in write.keys if (key.identifies or not write.names_anything) and not key.leads_to]
        surveys = {source: survey for source in sources if (survey := self._look_into(source, wanted))}
        aliases = self._aliases_in(list(surveys.values()))
        # Before a delete or an act, a search for `label:customers` may have been a look at what it concerns.
        terms = aliases | {key.text: key for key in wanted if key.is_rare} if write.effect in ("delete", "act") else {}
        for source in sources if aliases or terms else ():
            if known := _other_names(keys_of(source.call), aliases, terms):
                write.aliases |= known
                surveys[source] = Survey(Request(write, source.call), source.tree)
        return {source: surveys[source] for source in sources if source in surveys}

    def _aliases_in(self, surveys: list[Survey]) -> dict[str, Key]:
        """A list that shows a title beside an id joins a read by the one to a write by the other."""
        shown = (pair for survey in surveys if not survey.is_of_something_else for pair in survey.aliases)
        aliases = {fold(spelled(value)): key for value, key in shown if could_be_a_key(value)}
        return {text: key for text, key in aliases.items() if not text.isdigit() and not self._write.index.find(text)}

    def _look_into(self, source: S, wanted: list[Key]) -> Survey | None:
        """The survey of a read, unless its arguments and a quick look at its reply show that it is of other things."""
        write, read = self._write, source.call
        # Most reads share nothing with the write, and this finds that out soonest.
        is_plain = not read.statements and len(wanted) <= _FEW
        if is_plain and not any(key.leads_to or write.index.find(key.value) for key in keys_of(read)):
            return Survey(Request(write, read), source.tree) if any(map(source.may_hold, wanted)) else None
        request = Request(write, read)
        if request.is_of_other_rows:
            return None
        if request.is_of_another_table:
            return Survey(request, source.tree) if request.asks_for_what_refers_to_it else None
        asked = {match.key.text for match, _ in request.asked}
        unasked = [key for key in wanted if key.text not in asked]
        if request.contradicted and not (read.is_a_listing or any(key.is_rare for key in unasked)):
            unasked = request.contradicted
        if len(unasked) > _MOST_LOOKED_FOR or any(map(source.may_hold, unasked)):
            return Survey(request, source.tree)
        if not asked or request.contradicted:
            return None
        return Survey(request, source.tree if not request.others or read.conditions else None)

    def _holding(self) -> list[S]:
        """Those that were asked for just the write's thing, and of the lists that show it, the latest of each form."""
        found = []
        forms: set[tuple[str, frozenset[str]]] = set()
        for source, survey in self._surveys.items():
            matches = self.addresses.subjects_in(survey)
            asked = {match.key.text for match in survey.asked}
            shown = {(match.key.text, _form(value_at(survey.tree, match.at)) | asked) for match in matches if match.at}
            is_asked_for = any(not match.at for match in matches) and not survey.request.others
            if is_asked_for and survey.is_a_listing and not shown:
                shown = {(source.call.tool, frozenset(match.key.text for match in matches))}
            elif is_asked_for or (shown and survey.asked and not (survey.request.others or survey.is_a_listing)):
                shown.add((source.call.key, frozenset()))
            if not shown <= forms:
                found.append(source)
                forms |= shown
        return found

    def _related(self) -> list[S]:
        """The reads of the parts of the write's thing, of its table, and of what refers to it."""
        if self._write.effect == "add":
            return []
        related = [source for source, survey in self._surveys.items() if self._is_related(survey)]
        return related[: max(limits.REPLAYS_FOR_ONE_WRITE - len(self.holding) - LATEST, 0)]

    def _is_related(self, survey: Survey) -> bool:
        write, addresses, request = self._write, self.addresses, survey.request
        matches = addresses.subjects_in(survey)
        is_a_part = any(not match.at for match in matches) or (
            bool(survey.texts_with_its_id) and not addresses.subjects
        )
        if is_a_part or request.is_of_another_table:
            return True
        if matches or survey.is_of_something_else:
            return False
        if write.call.conditions and not survey.excluded and addresses.is_of_its_table(survey):
            return True
        is_of_a_named_thing = bool(request.asked) and not survey.is_a_listing
        mentions_count = write.effect in ("delete", "act") or not addresses.subjects or is_of_a_named_thing
        return mentions_count and addresses.is_mentioned_in(survey)

    def _without_a_key(self) -> list[S]:
        """For a write that may concern anything, the latest call of each tool that asks for no particular thing."""
        write = self._write
        if write.effect == "add" or (self.addresses.subjects and self.addresses.is_contained):
            return []
        latest: dict[str, S] = {}
        for source in self._seen:
            if source.call.tool not in latest and not self._asks_for_another_thing(source):
                latest[source.call.tool] = source
        nouns = set(write.call.name.nouns)
        alike_first = sorted(latest.values(), key=lambda source: nouns.isdisjoint(source.call.name.nouns))
        return alike_first[:_MOST_WITHOUT_A_KEY]

    def _asks_for_another_thing(self, source: S) -> bool:
        survey = self._surveys.get(source)
        return bool(survey.request.others) if survey else any(key.selects for key in keys_of(source.call))

    def _named_in_its_text(self) -> Iterator[S]:
        """A command may change the file that it names."""
        arguments = self._write.call.arguments.values() if self._write.effect == "act" else ()
        texts = [value[:2000] for value in arguments if isinstance(value, str) and " " in value[:2000]]
        for source in self._seen if texts else ():
            keys = (key for key in keys_of(source.call) if key.is_rare and not key.leads_to)
            if any(spelled(key.value).rpartition("/")[2] in text for key in keys for text in texts):
                yield source

    def _may_be_touched(self, source: S) -> bool:
        survey = self._surveys.get(source)
        is_apart = survey and (survey.is_of_something_else or (survey.request.others and not survey.matches))
        return source.was_seen and not is_apart


def _other_names(keys: list[Key], aliases: dict[str, Key], terms: dict[str, Key]) -> dict[str, Key]:
    """Those keys of a read that stand for a key of the write: as an alias, or as a query with one of the terms."""
    known = {key.text: aliases[key.text] for key in keys if key.text in aliases and (key.is_required or key.identifies)}
    for query in (key for key in keys if terms and has(key.name, QUERIES)):
        parts = map(fold, re.split(r"[\s:=\"']+", str(query.value)))
        if ours := next((terms[part] for part in parts if part in terms), None):
            known[query.text] = ours
    return known


def _form(row: Any) -> frozenset[str]:
    """Which fields a row has."""
    return frozenset(row if isinstance(row, dict) else ())
