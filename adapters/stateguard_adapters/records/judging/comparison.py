"""A remembered read beside its replay."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.places import around_anchors, at_place
from stateguard_adapters.records.judging.request import Request
from stateguard_adapters.records.judging.source import Source
from stateguard_adapters.records.judging.survey import Survey
from stateguard_adapters.records.replies.differences import alike, differences


class Comparison:
    """What the agent believes that a read shows, and what it shows now. Either is None if the read finds nothing."""

    def __init__(self, write: Operation, source: Source, old: Any, new: Any) -> None:
        self.source = source
        self.old, self.new = alike(old, new)
        self.differences = differences(self.old, self.new)
        #: When the agent saw it. A lent read counts as its earliest, so that any read of its own comes later.
        self.seen_at = 0.0 if source.is_lent else source.answered
        self._write = write
        self._request = Request(write, source.call)
        self._at_its_place: dict[bool, bool] = {}

    @cached_property
    def before(self) -> Survey:
        return Survey(self._request, self.old)

    @cached_property
    def now(self) -> Survey:
        return Survey(self._request, self.new) if self.differences else self.before

    @property
    def surveys(self) -> tuple[Survey, Survey]:
        return self.before, self.now

    def is_unchanged_at_its_place(self, *, by_fields: bool) -> bool:
        """Whether the write goes to a place or edits old text, and what is there is as it was seen."""
        if by_fields not in self._at_its_place:
            self._at_its_place[by_fields] = self._compare_places(by_fields and self._write.effect in ("set", "replace"))
        return self._at_its_place[by_fields]

    def _compare_places(self, by_fields: bool) -> bool:
        write = self._write
        if self.old is None or self.new is None:
            return False
        if write.anchors and (lines := around_anchors(self.old, write.anchors)) is not None:
            return lines == around_anchors(self.new, write.anchors)
        if not write.place:
            return False
        was, now = (at_place(side, write.place, self.source.call, by_fields=by_fields) for side in (self.old, self.new))
        return was is not self.old and not differences(was, now)
