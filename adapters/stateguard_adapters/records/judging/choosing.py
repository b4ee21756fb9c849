"""Choose the remembered reads that are repeated for a write: those that hold its keys, and the last few."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Generic, TypeVar

from stateguard import limits
from stateguard_adapters.records.calls.call import QUERIES
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.survey import Request, Source, Survey
from stateguard_adapters.records.names import has
from stateguard_adapters.records.replies.trees import identity, value_at
from stateguard_adapters.records.values import could_be_a_key, fold, is_leaf, spelled

S = TypeVar("S", bound=Source)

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
        sources = [source for source in sources if source.about is None or self._is_about_it(source)]
        self._all = sources
        self._surveys = self._survey(sources)
        self.addresses = Addresses(write, self._surveys.values())
        #: The reads that show what the write is about.
        self.holding = self._holding()
        own = [source for source in sources if source.about is None]
        self.chosen: list[S] = list(dict.fromkeys([*self.holding, *own[:LATEST], *self._related()]))
        nearby = [source for source in (*self._surveys, *self._named_in_its_text(own)) if self._may_be_touched(source)]
        self.chosen = list(dict.fromkeys([*self.chosen, *nearby]))[: max(len(self.chosen), _USUAL)]

    def ids_of_subjects(self) -> list[str]:
        """The ids that the reads show for the things that the write names, by whatever key."""
        shown = (
            (survey, hit)
            for survey in self._surveys.values()
            if survey.tree is not None
            for hit in self.addresses.subjects_in(survey)
        )
        return [
            key
            for survey, hit in shown
            if hit.key.text and not hit.key.is_an_id and (key := identity(value_at(survey.tree, hit.at)))
        ]

    def _is_about_it(self, source: S) -> bool:
        return any(self._write.index.find(value) for value in source.about or ())

    def _survey(self, sources: Sequence[S]) -> dict[S, Survey]:
        """Look into each reply that may hold a value of the write."""
        write = self._write
        wanted = [key for key in write.keys if (key.identifies or not write.names_anything) and not key.leads_to]
        surveys = {source: survey for source in sources if (survey := self._look_into(source, wanted))}
        # A list that shows a title beside an id joins a read by the one to a write by the other.
        aliases = {
            fold(spelled(value)): key
            for survey in surveys.values()
            if not survey.is_of_something_else
            for value, key in survey.aliases
            if could_be_a_key(value)
        }
        aliases = {text: key for text, key in aliases.items() if not text.isdigit() and not write.index.find(text)}
        # Before a delete or an act, a search for `label:customers` may have been a look at what it concerns.
        terms = aliases | {key.text: key for key in wanted if key.is_rare} if write.effect in ("delete", "act") else {}
        for source in sources if aliases or terms else ():
            known = {
                key.text: aliases[key.text]
                for key in source.keys
                if key.text in aliases and (key.is_required or key.identifies)
            }
            for key in (key for key in source.keys if terms and has(key.name, QUERIES)):
                named = (terms[term] for term in map(fold, re.split(r"[\s:=\"']+", str(key.value))) if term in terms)
                if ours := next(named, None):
                    known[key.text] = ours
            if known:
                write.aliases |= known
                surveys[source] = Survey(Request(write, source), source.tree)
        return {source: surveys[source] for source in sources if source in surveys}

    def _look_into(self, source: S, wanted: list[Key]) -> Survey | None:
        # Most reads share nothing with the write, and this finds that out soonest.
        is_plain = not source.call.statements and len(wanted) <= _FEW
        if is_plain and not any(key.leads_to or self._write.index.find(key.value) for key in source.keys):
            return Survey(Request(self._write, source), source.tree) if any(map(source.may_hold, wanted)) else None
        request = Request(self._write, source)
        if request.is_of_other_rows:
            return None
        if request.is_of_another_table:
            return Survey(request, source.tree) if request.asks_for_what_refers_to_it else None
        asked = {hit.key.text for hit, _ in request.asked}
        unasked = [key for key in wanted if key.text not in asked]
        if request.contradicted and not (source.call.is_a_listing or any(key.is_rare for key in unasked)):
            unasked = request.contradicted
        may_hold = len(unasked) > _MOST_LOOKED_FOR or any(map(source.may_hold, unasked))
        if may_hold or (asked and not request.contradicted and (not request.others or source.call.conditions)):
            return Survey(request, source.tree)
        return Survey(request, None) if asked and not request.contradicted else None

    def _holding(self) -> list[S]:
        """Those that were asked for just the write's thing, and of the lists that show it, the latest of each form."""
        found = []
        forms: set[tuple[str, frozenset[str]]] = set()
        for source, survey in self._surveys.items():
            hits = self.addresses.subjects_in(survey)
            asked = {hit.key.text for hit in survey.asked}
            shown = {(hit.key.text, _form(value_at(survey.tree, hit.at)) | asked) for hit in hits if hit.at}
            is_asked_for = any(not hit.at for hit in hits) and not survey.request.others
            if is_asked_for and survey.is_a_listing and not shown:
                shown = {(source.call.tool, frozenset(hit.key.text for hit in hits))}
            elif is_asked_for or (shown and survey.asked and not (survey.request.others or survey.is_a_listing)):
                shown.add((source.call.key, frozenset()))
            if not shown <= forms:
                found.append(source)
                forms |= shown
        return found

    def _related(self) -> list[S]:
        """The parts of the write's thing and what refers to it; or, if it may concern anything, what names nothing."""
        write, addresses = self._write, self.addresses
        if write.effect == "add":
            return []
        found = []
        for source, survey in self._surveys.items():
            hits, request = addresses.subjects_in(survey), survey.request
            is_a_part = any(not hit.at for hit in hits) or request.is_of_another_table
            is_a_part |= bool(survey.texts_with_its_id) and not addresses.subjects
            is_of_its_table = (
                bool(write.call.conditions)
                and addresses.is_of_its_table(survey)
                and not (hits or survey.excluded or survey.is_of_something_else)
            )
            is_bound = (
                write.effect in ("delete", "act")
                or not addresses.subjects
                or (bool(request.asked) and not survey.is_a_listing)
            )
            if is_a_part or is_of_its_table or (is_bound and not hits and addresses.is_mentioned_in(survey)):
                found.append(source)
        return found[: max(limits.REPLAYS_FOR_ONE_WRITE - len(self.holding) - LATEST, 0)] + self._without_a_key()

    def _without_a_key(self) -> list[S]:
        if self.addresses.subjects and self.addresses.is_contained:
            return []
        latest: dict[str, S] = {}
        for source in self._all:
            if source.about is None and source.call.tool not in latest and not Request(self._write, source).others:
                latest[source.call.tool] = source
        nouns = set(self._write.call.name.nouns)
        return sorted(latest.values(), key=lambda source: nouns.isdisjoint(source.call.name.nouns))[
            :_MOST_WITHOUT_A_KEY
        ]

    def _named_in_its_text(self, sources: Sequence[S]) -> list[S]:
        """A command may change the file that it names."""
        texts = [
            value for value in self._write.call.arguments.values() if isinstance(value, str) and " " in value[:2000]
        ]
        if self._write.effect != "act" or not texts:
            return []
        return [
            source
            for source in sources
            if any(
                key.is_rare and not key.leads_to and spelled(key.value).rpartition("/")[2] in text[:2000]
                for key in source.keys
                for text in texts
            )
        ]

    def _may_be_touched(self, source: S) -> bool:
        survey = self._surveys.get(source)
        return source.about is None and (
            survey is None or not (survey.is_of_something_else or (survey.request.others and not survey.hits))
        )


def _form(row: object) -> frozenset[str]:
    """Which fields a row has."""
    return frozenset(() if is_leaf(row) or not isinstance(row, dict) else row)
