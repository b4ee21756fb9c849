"""One difference, with the facts about it that several excuses ask for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.comparison import Comparison
from stateguard_adapters.records.judging.location import Location, locate
from stateguard_adapters.records.judging.moving import clock_name, is_only_a_stamp
from stateguard_adapters.records.judging.request import Match
from stateguard_adapters.records.names import names_a_key
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.differences import Difference, rows_gained
from stateguard_adapters.records.replies.trees import (
    At,
    has_an_id,
    identity,
    is_metadata,
    objects,
    paths_of,
    value_at,
    way_to,
)
from stateguard_adapters.records.values import could_be_a_key, is_leaf, number, words_in

#: So many values that move at once are statistics, and no balance.
BUSY = 3
_MOST_BESIDE = 200


@dataclass(frozen=True)
class WriteContext:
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

    def subjects_as_believed(self, comparison: Comparison) -> list[tuple[Match, Any]]:
        matches = self.addresses.subjects_in(comparison.before) if comparison.old is not None else []
        return [(match, value_at(comparison.old, match.at)) for match in matches]

    @cached_property
    def is_placed(self) -> bool:
        """Whether each value that the write gives goes to a field that some read showed."""
        shown = [thing for comparison in self.comparisons for _, thing in self.subjects_as_believed(comparison)]
        shown = shown or [comparison.old for comparison in self.comparisons]
        return self.addresses.write.is_placed({path for thing in shown for path in paths_of(thing)})


class ReadCases:
    """All the differences of one read."""

    def __init__(self, context: WriteContext, comparison: Comparison) -> None:
        self._comparison = comparison
        self.cases = [Case(context, comparison, difference, self) for difference in comparison.differences]

    @cached_property
    def not_elsewhere(self) -> list[Case]:
        return [case for case in self.cases[:_MOST_BESIDE] if case.location is not Location.ELSEWHERE]

    @cached_property
    def words_changed_elsewhere(self) -> set[str]:
        texts = (difference.texts for difference in self._elsewhere)
        return {word for old, new in texts for word in words_in(old) ^ words_in(new)}

    @cached_property
    def rows_gained_elsewhere(self) -> int:
        return rows_gained(self._elsewhere)

    @cached_property
    def has_kept_no_row(self) -> bool:
        """Whether the replay shows none of the keyed rows that the agent saw, if it saw any."""
        sides = self._comparison.old, self._comparison.new
        old, new = ({identity(row) for at, row in objects(tree) if _is_an_outermost_row(at)} - {None} for tree in sides)
        return bool(new) and old.isdisjoint(new) and not any(map(has_an_id, sides))

    @cached_property
    def _elsewhere(self) -> list[Difference]:
        return [case.difference for case in self.cases if case.location is Location.ELSEWHERE]


class Case:
    """One difference. Each fact is worked out when an excuse first asks for it."""

    def __init__(self, context: WriteContext, comparison: Comparison, difference: Difference, peers: ReadCases) -> None:
        self.context = context
        self.comparison = comparison
        self.difference = difference
        self.peers = peers
        self.addresses = context.addresses
        self.write = context.addresses.write
        self.read = comparison.source.call
        #: Its place on the side that has a value there.
        self.at = difference.new_at if difference.old is None else difference.old_at

    @cached_property
    def location(self) -> Location:
        return locate(self.addresses, self.comparison, self.difference)

    @cached_property
    def way(self) -> list[tuple[At, Any]]:
        """Each value from the top of the reply down to it."""
        return list(way_to(self.comparison.new if self.difference.old is None else self.comparison.old, self.at))

    @cached_property
    def matches(self) -> list[Match]:
        """The write's values on the way to it, and inside it."""
        found: list[Match] = []
        for survey, at in zip(self.comparison.surveys, (self.difference.old_at, self.difference.new_at), strict=True):
            index = self.addresses.index_of(survey)
            found += [*index.asked, *index.on_the_way(at), *index.below(at)]
        return found

    @cached_property
    def subjects(self) -> list[Match]:
        """Those of the matches that are what the write is about."""
        return list(filter(self.addresses.is_subject, self.matches))

    @cached_property
    def named_things(self) -> list[Match]:
        """Those of the matches that are a thing's own key. A list is no thing, whatever it was asked for."""
        return [match for match in self.matches if match.is_own and (match.at or not self.is_in_a_listing)]

    @property
    def is_in_a_listing(self) -> bool:
        return self.comparison.before.is_a_listing

    @property
    def is_in_a_row(self) -> bool:
        return any(at and identity(value) is not None for at, value in self.way)

    @cached_property
    def is_the_subject(self) -> bool:
        """Whether it is the very thing that the write names, and not something in it."""
        depth = len(self.at)
        above = {match.key.text for match in self.named_things if len(match.at) < depth}
        return any(len(match.at) >= depth and match.key.text not in above for match in self.subjects)

    @property
    def is_in_an_embedded_thing(self) -> bool:
        """Whether it lies in an object with an id of its own inside the write's thing, as its author or repository."""
        if self.difference.is_a_whole_row or names_a_key("".join(self.difference.path[-1:])):
            return False  # another thing has taken its place
        keyed = [at for at, value in self.way[:-1] if has_an_id(value) and not (at and is_metadata(str(at[-1])))]
        return (
            len(keyed) > 1 and isinstance(keyed[-1][-1], str) and all(keyed[-1] != match.at for match in self.subjects)
        )

    @cached_property
    def is_overwritten(self) -> bool:
        """Whether the write may give this very field a value."""
        if self.write.effect not in ("set", "replace", "extend") or self.location is Location.ELSEWHERE:
            return False
        difference = self.difference
        inside = self.at[max((len(match.at) for match in self.subjects), default=0) :]
        path = tuple(step for step in inside if isinstance(step, str) and step in difference.path)
        is_in_a_sublist = any(isinstance(step, int) for step in inside[1:]) and path[-1:] != (TEXT,)
        if difference.is_a_whole_row or is_in_a_sublist:  # the name in a comment is not the thing's
            above_the_list = takewhile(lambda step: isinstance(step, str), inside)
            path = tuple(str(step) for step in above_the_list if step in path) or path
        if path[-1:] == (TEXT,) and is_only_a_stamp(difference) and words_in(clock_name(difference)) - {"text"}:
            return False  # a labelled time, such as `Fetched at 10:00:00`, is no part of the text that is written
        return self.write.sets(path)

    @cached_property
    def was_copied(self) -> bool:
        """Whether the write holds a value that stood here, and no longer does."""
        if not is_leaf(self.difference.old) or isinstance(self.difference.old, bool):
            return False
        old, new = self.difference.texts
        if any(len(word) > 3 and word in self.write.written_words for word in words_in(old) - words_in(new)):
            return True
        parts = {old, *(part.strip(".,;:()$€£\"'") for part in old[:2000].split())}
        gone = (part for part in parts if len(part) > 2 and could_be_a_key(part) and part not in new)
        held = (key for part in gone for key in self.write.index.find(part if number(part) is None else number(part)))
        return any(key.is_rare or number(key.text) is not None for key in held)


def _is_an_outermost_row(at: At) -> bool:
    return bool(at) and isinstance(at[-1], int) and all(isinstance(step, str) for step in at[:-1])
