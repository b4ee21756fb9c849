"""An item of a server's state as a resource: observing it repeats the read that showed it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import digest, visible
from stateguard.tools import Depends
from stateguard_adapters.mcp.state import names, reply, stamps
from stateguard_adapters.mcp.state.fields import Field, covers, fields_of, steps
from stateguard_adapters.mcp.state.items import WHOLE, Locator
from stateguard_adapters.mcp.state.moving import Moving
from stateguard_adapters.mcp.state.remembered import Reply
from stateguard_adapters.mcp.state.replay import RESOURCE, Read
from stateguard_adapters.mcp.state.write import Write

#: The fields of an item. There are none if, and only if, it is absent.
Fields = Mapping[str, Field]


def fields_in(value: Any, locator: Locator) -> Fields:
    found = locator.find(value)
    return fields_of(found[0] if len(found) == 1 else found) if found else {}


def fields_shown(shown: Reply, locator: Locator) -> Fields:
    return {} if shown.failed else fields_in(shown.value, locator)


def contents(fields: Fields) -> set[tuple[tuple[str, ...], str]]:
    """Fields in a form that can be compared between reads, which may nest them differently."""
    return {(steps(name)[-1:], found.digest) for name, found in fields.items()}


@dataclass(eq=False)
class Record:
    """One item, as one read shows it, for one write.

    The ledger holds all its fields. What does not count for this write is carried over from the earlier
    snapshot, so it neither refuses this write nor becomes seen for a later one.
    """

    remote = True

    write: Write
    read: Read
    locator: Locator = WHOLE
    _: KW_ONLY
    #: The reply that the agent saw it in.
    shown: Reply | None = None
    #: The read without what varies with the company that the item is in.
    known_as: Read | None = None
    only: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    #: If not, it never stops the write, and is only kept up to date with it.
    verify: bool = True
    inferred: bool = False
    #: Later replies to other reads have shown the same item with these contents.
    superseded_by: set[tuple[tuple[str, ...], str]] | None = None
    #: Another read vouches for the item if this one stops showing it.
    dispensable: bool = False

    _fields_shown: Fields | None = field(default=None, init=False)
    _before: Fields | None = field(default=None, init=False)
    _after: Fields = field(default_factory=dict, init=False)
    _echoed: set[tuple[tuple[str, ...], str]] | None = field(default=None, init=False)
    _no_news: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.uri = (self.known_as or self.read).uri(self.write.catalog.base_uri)
        if self.locator != WHOLE:
            self.uri += "#" + digest(ascii(tuple(self.locator)).encode())[7:23]

    def as_shown(self) -> Fields:
        """The item in the reply that the agent saw."""
        if self._fields_shown is None:
            self._fields_shown = fields_shown(self.shown, self.locator) if self.shown else {}
        return self._fields_shown

    def depend(self, effect: Literal["use", "update", "delete"] = "update", *, required: bool = False) -> None:
        """Put what the agent saw in the ledger, and make the write depend on it."""
        if self.shown:
            self._show(self._snapshot(self.as_shown()), self.shown.started, self.shown.answered)
        advice = self.read.advice
        if self._may_drop_off:
            advice += " (an item shown as removed may only have left that list)"
        self.write.depends.append(Depends(self, effect, required=required, advice=advice, settle=self._settle))

    def snapshot(self) -> Snapshot:
        return self.resnapshot(None)

    def resnapshot(self, previous: Snapshot | None) -> Snapshot:
        maybe_absent = previous is None or not previous.exists
        if self.write.response is not None:
            self._after = self._look("after", maybe_absent or self.write.effects.verb in names.DELETES)
            return self._snapshot(self._after)
        try:
            self._before = self._look("before", maybe_absent)
        except Unverifiable:
            if previous and (self.dispensable or (self.inferred and not self.verify)):
                return previous
            raise
        return self._against(previous, self._before) if previous else self._snapshot(self._before)

    @property
    def _may_drop_off(self) -> bool:
        return self.inferred and self.locator != WHOLE

    @property
    def _mirrors(self) -> bool:
        """False for a read that shows a part of the thing, or facts about it, such as a page or a file's size."""
        if not self.inferred or self.locator != WHOLE or self.read.tool == RESOURCE:
            return True
        shared = self.write.arguments.values()
        asks_for_all = all(value is None or value in shared for value in self.read.arguments.values())
        return asks_for_all and names.is_counterpart(self.read.tool, self.write.tool)

    def _look(self, round_name: str, maybe_absent: bool = False) -> Fields:
        response = self.write.replays.fetch(self.read, round_name)
        if (error := reply.failure(response)) is None:
            return fields_in(self.write.catalog.value_of(self.read.tool, reply.body_of(response)), self.locator)
        # Many servers do not say why a read fails. One that failed for the agent too has not changed.
        if reply.meaning(error, self.read.arguments) in (("absent", "unclear") if maybe_absent else ("absent",)):
            return {}
        cause = f"repeating {visible(self.read.tool)} failed with: {visible(error).rstrip('.')}"
        raise Unverifiable(f"{cause}. {self.read.advice} to see how things stand", uri=self.uri)

    def _snapshot(self, fields: Fields, facets: Mapping[str, str] | None = None) -> Snapshot:
        digests = {name: found.digest for name, found in fields.items()}
        facets = digests if facets is None else facets
        texts = {name: fields[name].text for name in digests if facets.get(name) == digests[name]}
        return Snapshot(
            self.uri, facets, bool(fields), {name: text for name, text in texts.items() if text is not None}
        )

    def _show(self, state: Snapshot, started: float, answered: float) -> None:
        self.write.setting.guard.show(self, state, scope=self.write.setting.scope, during=(started, answered))

    def _against(self, previous: Snapshot, fields: Fields) -> Snapshot:
        """The present state, in which whatever is no reason to refuse is as it was."""
        now = self._snapshot(fields)
        if not self.verify or previous.hints.get("dropped"):
            return previous
        if previous.exists and not now.exists:
            if self.dispensable:
                return previous
            if self._may_drop_off:  # there may be no read that shows it again, so this is said once
                self._show(replace(now, hints={"dropped": True}), self.write.arrived, self.write.arrived)
        if not (previous.exists and now.exists):
            return previous if self.superseded_by and now.exists else now
        differing = {name for name in {*previous.facets, *fields} if previous.facets.get(name) != now.facets.get(name)}
        if not differing:
            self._no_news = set()
            return now
        differing = set(filter(self._counts, differing))
        self._no_news = {name for name in differing if self._was_seen_since(name, fields)}
        if self.inferred and (doubtful := differing - self._no_news):
            moving = Moving(self.write, self.read.tool, ".".join(self.locator.path), fields, self._look)
            self._no_news |= moving.among(doubtful, self.shown.row if self.shown else "")
        news = differing - self._no_news
        # The diff of a text shows its stamps as well.
        news -= {name for name in news if "~" in name and name.partition("~")[0] in news}
        facets = {name: found for name, found in previous.facets.items() if name not in news}
        return self._snapshot(fields, facets | {name: now.facets[name] for name in news & fields.keys()})

    def _counts(self, name: str) -> bool:
        within = self.locator.path
        if covers([*self.ignore, *self.write.catalog.rule(self.read.tool).get("ignore", ())], name, within):
            return False
        return self.only is None or covers(self.only, name, within)

    def _was_seen_since(self, name: str, fields: Fields) -> bool:
        if self.superseded_by is None or name not in fields:
            return False
        return stamps.marks_a_change(name, fields[name]) or contents({name: fields[name]}) <= self.superseded_by

    def _settle(self, believed: Snapshot, after: Snapshot) -> Snapshot:
        """What the agent knows after its write. A field that was stale, or that someone else wrote, stays stale."""
        before = self._before
        if believed.hints.get("dropped"):
            return after if after.exists else believed
        if before is None or believed.exists != bool(before):
            return believed
        if not after.exists:
            overwritten = self.verify and self.locator == WHOLE and self.write.effects.verb in names.OVERWRITES
            return believed if overwritten else after
        was, facets = {name: found.digest for name, found in before.items()}, {}
        for name in {*believed.facets, *after.facets}:
            known, now = believed.facets.get(name), after.facets.get(name)
            if name in self._no_news or (known == was.get(name) and (known == now or self._is_own(name))):
                known = now
            if known is not None:
                facets[name] = known
        return self._snapshot(self._after, facets)

    def _is_own(self, name: str) -> bool:
        if not self.verify or self.write.effects.explains(name, self._before or {}, self._after, mirror=self._mirrors):
            return True
        return name in self._after and contents({name: self._after[name]}) <= self._echo()

    def _echo(self) -> set[tuple[tuple[str, ...], str]]:
        """What the write's own reply shows."""
        if self._echoed is None:
            self._echoed = contents(fields_of(reply.value_of(reply.body_of(self.write.response or {}))))
        return self._echoed
