"""A remembered read beside its replay, and all that an excuse may ask about one difference between them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import DISCUSSION, Operation
from stateguard_adapters.records.judging.addresses import Addresses, Standing
from stateguard_adapters.records.judging.moving import clock_name, is_only_a_stamp, may_be_a_clock
from stateguard_adapters.records.judging.places import around_anchors, at_place
from stateguard_adapters.records.judging.survey import Hit, Request, Source, Survey
from stateguard_adapters.records.names import names_a_key, names_an_id, words
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.trees import (
    At,
    Difference,
    alike,
    differences,
    identity,
    is_metadata,
    objects,
    own_keys,
    paths_of,
    rows_gained,
    text_of,
    value_at,
    way_to,
)
from stateguard_adapters.records.values import number, tells_the_time, words_in

#: So many values that move at once are statistics, and no balance.
BUSY = 3


class Comparison:
    """What the agent believes that a read shows, and what it shows now. Either is None if the read finds nothing."""

    def __init__(self, write: Operation, source: Source, old: Any, new: Any) -> None:
        self.source = source
        self.old, self.new = alike(old, new)
        self.differences = differences(self.old, self.new)
        self._request = Request(write, source)
        self._at_its_place: dict[bool, bool] = {}

    @cached_property
    def before(self) -> Survey:
        return Survey(self._request, self.old)

    @cached_property
    def now(self) -> Survey:
        return Survey(self._request, self.new) if self.differences else self.before

    def is_unchanged_at_its_place(self, write: Operation, *, by_fields: bool) -> bool:
        if by_fields not in self._at_its_place:
            self._at_its_place[by_fields] = self._compare_places(
                write, by_fields and write.effect in ("set", "replace")
            )
        return self._at_its_place[by_fields]

    def _compare_places(self, write: Operation, by_fields: bool) -> bool:
        if self.old is None or self.new is None:
            return False
        if write.anchors and (lines := around_anchors(self.old, write.anchors)) is not None:
            return lines == around_anchors(self.new, write.anchors)
        if not write.place:
            return False
        was, now = (at_place(side, write.place, self.source.call, by_fields=by_fields) for side in (self.old, self.new))
        return was is not self.old and not differences(was, now)


@dataclass
class Circumstances:
    """What holds for all the differences that one write meets."""

    addresses: Addresses
    comparisons: Sequence[Comparison]
    by_fields: bool = False
    #: The same write was refused, and the agent has made the reads that it was told to.
    is_a_retry: bool = False
    #: For each tool, the times and tokens that have been seen to differ between two replays.
    clocks: Mapping[str, Collection[str]] = field(default_factory=dict)
    #: For each read, the places that differed between two replays for this write.
    moved: Mapping[str, Collection[At]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._cases: dict[Comparison, list[Case]] = {}
        self._changed_elsewhere: dict[Comparison, set[str]] = {}
        self._rows_gained: dict[Comparison, int] = {}

    def cases(self, comparison: Comparison) -> list[Case]:
        if comparison not in self._cases:
            self._cases[comparison] = [Case(self, comparison, difference) for difference in comparison.differences]
        return self._cases[comparison]

    def words_changed_elsewhere(self, comparison: Comparison) -> set[str]:
        if comparison not in self._changed_elsewhere:
            texts = (case.difference.texts for case in self.cases(comparison) if case.standing is Standing.ELSEWHERE)
            self._changed_elsewhere[comparison] = {word for old, new in texts for word in words_in(old) ^ words_in(new)}
        return self._changed_elsewhere[comparison]

    def rows_gained_elsewhere(self, comparison: Comparison) -> int:
        if comparison not in self._rows_gained:
            elsewhere = (case.difference for case in self.cases(comparison) if case.standing is Standing.ELSEWHERE)
            self._rows_gained[comparison] = rows_gained(elsewhere)
        return self._rows_gained[comparison]

    def things(self, comparison: Comparison) -> list[tuple[Hit, Any]]:
        """The subjects as the agent believes a read to show them."""
        hits = self.addresses.subjects_in(comparison.before) if comparison.old is not None else []
        return [(hit, value_at(comparison.old, hit.at)) for hit in hits]

    @cached_property
    def is_placed(self) -> bool:
        """Whether each value that the write gives goes to a field that some read showed."""
        shown = [thing for comparison in self.comparisons for _, thing in self.things(comparison)]
        shown = shown or [comparison.old for comparison in self.comparisons]
        return self.addresses.write.is_placed({path for thing in shown for path in paths_of(thing)})


class Case:
    """One difference."""

    def __init__(self, given: Circumstances, comparison: Comparison, difference: Difference) -> None:
        self._given = given
        self.comparison = comparison
        self.difference = difference
        self.addresses = given.addresses
        self.write = given.addresses.write
        self.read: ParsedCall = comparison.source.call

    @property
    def by_fields(self) -> bool:
        return self._given.by_fields

    @property
    def is_a_retry(self) -> bool:
        return self._given.is_a_retry

    @property
    def is_placed(self) -> bool:
        return self._given.is_placed

    def beside(self) -> list[Case]:
        """The differences of the same read that are not in another thing."""
        return [case for case in self._given.cases(self.comparison)[:200] if case.standing is not Standing.ELSEWHERE]

    @cached_property
    def standing(self) -> Standing:
        return self.addresses.standing(self.difference, self.comparison.before, self.comparison.now)

    @property
    def words_changed_elsewhere(self) -> set[str]:
        return self._given.words_changed_elsewhere(self.comparison)

    @property
    def has_changed_neighbours(self) -> bool:
        return bool(self.words_changed_elsewhere)

    @property
    def rows_gained_elsewhere(self) -> int:
        return self._given.rows_gained_elsewhere(self.comparison)

    @property
    def tells_the_time_of_a_read(self) -> bool:
        return any(tells_the_time(self.difference.texts[1], other.source.answered) for other in self._given.comparisons)

    @property
    def is_a_clock(self) -> bool:
        known = self._given.clocks.get(self.read.tool, ())
        return bool(known) and may_be_a_clock(self.difference) and clock_name(self.difference) in known

    @property
    def keeps_moving(self) -> bool:
        return self.difference.new_at in self._given.moved.get(self.read.key, ())

    @property
    def is_in_busy_statistics(self) -> bool:
        """Whether it is a number in a read that shows nothing that the write names, and in which many keep moving."""
        is_busy = len(self._given.moved.get(self.read.key, ())) >= BUSY
        return is_busy and not self._hits and not self.is_overwritten and number(self.difference.texts[1]) is not None

    @cached_property
    def is_overwritten(self) -> bool:
        """Whether the write may give this very field a value."""
        if self.write.effect not in ("set", "replace", "extend") or self.standing is Standing.ELSEWHERE:
            return False
        depth = max(
            (len(hit.at) for hit in self._hits if hit.is_own and hit.key.text in self.addresses.subjects), default=0
        )
        at = self.difference.old_at if self.difference.old is not None else self.difference.new_at
        path = tuple(step for step in at[depth:] if isinstance(step, str) and step in self.difference.path)
        if self.difference.is_a_whole_row or (
            any(isinstance(step, int) for step in at[depth + 1 :]) and path[-1:] != (TEXT,)
        ):
            first_list = next((end for end in range(depth, len(at)) if isinstance(at[end], int)), len(at))
            path = (
                tuple(step for step in at[depth:first_list] if step in path) or path
            )  # the name in a comment is not the thing's
        if (
            path[-1:] == (TEXT,)
            and is_only_a_stamp(self.difference)
            and words_in(clock_name(self.difference)) - {"text"}
        ):
            return False
        return self.write.sets(path)

    @cached_property
    def headings(self) -> list[str]:
        """The names on the way to it: keys, and in a text the headings above it."""
        above = [
            value[TEXT]
            for _, value in self._way[: -1 if self.difference.is_a_whole_row else -2]
            if isinstance(value, dict) and isinstance(value.get(TEXT), str)
        ]
        above += (
            text_of(self.difference.new).split("\n")[:1]
            if self.difference.is_a_whole_row
            and TEXT
            in self.difference.path[-1:]
            + tuple(self.difference.new or () if isinstance(self.difference.new, dict) else ())
            else []
        )
        return [*self.difference.path, *(heading for heading in above if len(heading) < 30)]

    @property
    def is_in_a_row(self) -> bool:
        return any(identity(value) is not None and at for at, value in self._way)

    @property
    def is_in_a_named_thing(self) -> bool:
        """Whether it lies in a thing that the write names. A list is none, whatever it was asked for."""
        return any(hit.is_own and (hit.at or not self.comparison.before.is_a_listing) for hit in self._hits)

    @property
    def is_in_an_embedded_thing(self) -> bool:
        """Whether it lies in an object with a key of its own inside the write's thing, as its author or repository."""
        keyed = [
            at
            for at, value in self._way[:-1]
            if isinstance(value, dict)
            and any(map(names_an_id, own_keys(value)))
            and not is_metadata("".join(map(str, at[-1:])))
        ]
        named = {hit.at for hit in self._hits if hit.is_own and hit.key.text in self.addresses.subjects}
        is_its_key = names_a_key("".join(self.difference.path[-1:])) or self.difference.is_a_whole_row
        return len(keyed) > 1 and isinstance(keyed[-1][-1], str) and keyed[-1] not in named and not is_its_key

    @cached_property
    def is_in_a_picked_row(self) -> bool | None:
        """For a write that picks some of a thing's items by their ids, whether it lies in one. Otherwise None."""
        place = self.addresses.located(self.comparison.before)
        picked = {
            hit.at for hit in place.hits if hit.is_row and hit.key.is_listed and hit.key.is_an_id and not hit.is_own
        }
        return any(at in picked for at, _ in self._way) if picked else None

    @property
    def is_of_a_picked_item(self) -> bool:
        """Whether it is in another read's entry for an item that the write picks, by its id, from its own thing."""
        keys = {hit.key for hit in self._hits if hit.key.is_an_id and hit.key.name in self.write.call.values}
        ids = {key.text for key in keys if len(self.write.index.find(key.value)) == 1}  # it may be the new one too
        its_own = (other.before for other in self._given.comparisons if other is not self.comparison)
        return any(
            hit.key.text in ids and hit.key.is_listed and hit.is_row
            for survey in its_own
            if survey.asked and not (survey.is_a_listing or survey.request.others)
            for hit in survey.hits
        )

    @cached_property
    def is_the_subject(self) -> bool:
        """Whether it is the very thing that the write names, and not something in it."""
        at = self.difference.old_at if self.difference.old is not None else self.difference.new_at
        named = [hit for hit in self._hits if hit.is_own and hit.key.text in self.addresses.subjects]
        above = {
            hit.key.text
            for hit in named
            if len(hit.at) < len(at) and (hit.at or not self.comparison.before.is_a_listing)
        }
        return any(len(hit.at) >= len(at) and hit.key.text not in above for hit in named)

    @property
    def is_about_the_added_key(self) -> bool:
        """Whether it lies in a thing of the kind that the write adds, under a key that the write gives."""
        nouns = self.write.call.name.nouns
        is_its_kind = (
            not nouns or not self.read.name.nouns or nouns[-1] in self.read.name.nouns or bool(self.read.statements)
        )
        for hit in self._hits:
            is_its_key = hit.key.identifies and not hit.key.leads_to and hit.key.kinds <= set(nouns[-1:])
            is_shown = hit.at != () or not self.comparison.before.is_a_listing
            if (
                hit.is_own
                and is_its_key
                and is_shown
                and not self.write.call.conditions
                and (is_its_kind or (self.difference.old is None and self.is_the_subject))
            ):
                return True
        return False

    @property
    def is_read_by_itself(self) -> bool:
        """Whether another read shows the subjects of this difference, as the agent saw them and now."""
        keys = [hit.key for hit in self._hits if hit.is_own and hit.at]
        wanted = {key.text for key in [key for key in keys if key.is_an_id] or keys}
        others = (
            other
            for other in self._given.comparisons
            if other is not self.comparison and other.new is not None and not other.before.is_of_something_else
        )
        # A list of what a thing holds shows that it is there, but not that it still is.
        sure = (
            other
            for other in others
            if not other.before.is_a_listing
            or (self.difference.old is None and other.source.answered > self.comparison.source.answered)
        )
        # A row in another thing, such as a flight in a reservation, is that thing's copy of it.
        shown = (
            hit
            for other in sure
            for hit in (*other.before.asked, *other.before.hits)
            if other.before.is_a_listing or not hit.is_row
        )
        return any(hit.is_own and hit.key.text in wanted for hit in shown)

    @property
    def is_in_a_list_that_is_added_to(self) -> bool:
        """Whether it lies in a thing that has a field of the write's name, as an issue has for `add_labels(labels)`."""
        noun = self.write.call.name.nouns[-1:]
        named = {hit.at for hit in self._hits if hit.is_own and (hit.at or not self.comparison.before.is_a_listing)}
        fields = (name for at, value in self._way if at in named and isinstance(value, dict) for name in value)
        is_given = any(words(name)[-1:] == noun for name in self.write.call.values) and DISCUSSION.isdisjoint(noun)
        return is_given and any(words(name)[-1:] == noun for name in fields)

    def later_sightings(self) -> Iterator[tuple[Any, bool]]:
        """What later reads showed of the thing that it lies in, each with whether the same tool showed it."""
        subjects = {hit.key.text for hit in self._hits if hit.is_own and hit.key.text in self.addresses.subjects}
        rows = [key for at, value in self._way[:-1] if at and (key := identity(value)) is not None]
        for other in self._given.comparisons:
            if (
                other.source.answered <= self.comparison.source.answered
                or other.source.about is not None
                or other.old is None
            ):
                continue
            is_alike = other.source.call.tool == self.read.tool
            if rows and (same := self._same_row(rows[-1], other)):
                yield same, is_alike
            elif not rows or self._is_directly_in_a_subject:
                things = [(hit, thing) for hit, thing in self._given.things(other) if hit.key.text in subjects]
                yield from (
                    (thing, is_alike)
                    for hit, thing in things
                    if hit.at or not other.before.is_a_listing or self.comparison.before.is_a_listing
                )
                if not self.addresses.subjects and is_alike:
                    yield other.old, True

    def _same_row(self, key: str, other: Comparison) -> Any:
        """A row as another read shows it. A copy in another thing is not it, such as a flight in another booking."""
        holders = {hit.key.text for hit in self.comparison.before.asked if not self.comparison.before.is_a_listing}
        is_of_the_same_holder = holders <= {hit.key.text for hit in other.before.asked}
        for at, row in objects(other.old):
            is_the_reply = not other.before.is_a_listing and not any(isinstance(step, int) for step in at)
            if identity(row) == key and (is_the_reply or is_of_the_same_holder):
                return row
        return None

    @property
    def _is_directly_in_a_subject(self) -> bool:
        last = [at for at, value in self._way[:-1] if at and identity(value) is not None][-1]
        return isinstance(last[-1], str) or any(hit.is_own and hit.at == last for hit in self._hits)

    @cached_property
    def _way(self) -> list[tuple[At, Any]]:
        difference, comparison = self.difference, self.comparison
        if difference.old is None:
            return list(way_to(comparison.new, difference.new_at))
        return list(way_to(comparison.old, difference.old_at))

    @cached_property
    def _hits(self) -> list[Hit]:
        """The write's values on the way to it, and inside it."""
        found: list[Hit] = []
        for survey, at in (
            (self.comparison.before, self.difference.old_at),
            (self.comparison.now, self.difference.new_at),
        ):
            place = self.addresses.located(survey)
            found += [*place.asked, *place.on_the_way(at), *place.below(at)]
        return found
