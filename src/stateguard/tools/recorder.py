"""Write into the ledger what a call showed and wrote, and what its approval is about."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from stateguard.core.errors import Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.resource import Resource, identity, observe, rebuild
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.clock import as_ordered, ordered_time
from stateguard.tools import beliefs, shown_fields
from stateguard.tools.calls import Call, Depends, Shows
from stateguard.tools.entry import LedgerEntry, Moment, View
from stateguard.tools.ledger import SEPARATOR, Ledger


class Ending(NamedTuple):
    """How a call ended. `Running` describes the first four fields."""

    ok: bool
    text: str | None
    result: object
    lines: slice | None
    started: float
    #: The dependencies that the call may have changed.
    written: Sequence[Depends]
    #: The states on both sides of the call by URI, as far as they were observed.
    before: Mapping[str, Snapshot]
    after: Mapping[str, Snapshot]


class Recorder:
    """Records for one call. Where it cannot observe, it records less, which can only cause a refusal."""

    def __init__(self, referee: Referee, ledger: Ledger, turn: str | None) -> None:
        self._referee = referee
        self._ledger = ledger
        self._turn = turn
        self._keep = partial(referee.keep, ledger.scope)
        self._recall = cache(partial(referee.recall, ledger.scope))

    def record(self, call: Call, ending: Ending) -> None:
        """Record a whole call. One that shows and writes one thing, as `cat a; sed -i ... a` does, reads first."""
        for shows in call.shows:
            self._read(shows if ending.lines is None else Shows(shows.resource, lines=ending.lines), ending)
        arrivals = {depends.to.uri for depends in ending.written if depends.effect == "move" and depends.to}
        for depends in ending.written:
            uri = depends.resource.uri
            if ending.ok and depends.effect == "move" and depends.to:
                self._move(depends.resource, depends.to, ending.before.get(depends.to.uri))
            if uri in ending.after and uri not in arrivals:
                self.write(depends, ending.before[uri], ending.after[uri], ending.ok)
        if ending.ok and call.shows:
            uris = [shows.resource.uri for shows in call.shows]
            self._referee.note("check", scope=self._ledger.scope, tool=call.tool, uris=uris)

    def bind(self, call: Call, resources: Sequence[Resource], states: Mapping[str, Snapshot]) -> None:
        """Record the states that a call's approval is about."""
        self._keep(*states.values())
        try:
            for resource in resources:
                # What could not be seen is bound to a state that nothing matches.
                state = states.get(resource.uri) or Snapshot.of(resource.uri, {"unverifiable": b""})
                bind = partial(LedgerEntry.bind, name=call.name, snapshot=state)
                self._ledger.update(resource, bind, follow=not self._ledger.has_moved(resource))
        except Unverifiable as cause:
            self.miss(call, cause)
            self._ledger.gaps.add((self._ledger.scope, call.name))

    def miss(self, call: Call, cause: Unverifiable) -> None:
        """Note that the store could not take a call."""
        self._ledger.gaps.add(self._ledger.scope)
        self._referee.note("unrecorded", "warning", scope=self._ledger.scope, tool=call.tool, code=cause.code)

    def _read(self, shows: Shows, ending: Ending) -> None:
        state = before = ending.before.get(shows.resource.uri)
        if not ending.ok and (before is None or _is_readable(before)):
            return  # a failed read shows only that there is nothing to read
        if ending.ok and before:
            after = ending.after.get(shows.resource.uri, before)
            if (state := beliefs.shown_state(shows, before, after, ending.text, self._recall)) is None:
                return
        reply = ending.result if ending.text is None else ending.text
        self.show(shows.resource, state, ending.started, ordered_time(), shows.lines, reply)

    def show(
        self,
        resource: Resource,
        state: Snapshot | None,
        started: float,
        answered: float,
        lines: slice | None = None,
        reply: object = shown_fields.UNKNOWN,
        *,
        read: bool = True,
    ) -> None:
        """Record that a state was shown. None means that something was, but the guard could not see what."""
        started, moment, now = as_ordered(started), Moment(as_ordered(answered), self._turn), ordered_time()
        state = state and shown_fields.mark(state, reply)

        def add(entry: LedgerEntry) -> None:
            if entry.views and (started < entry.wrote.at <= now or moment.at < entry.views[-1].moment.at <= now):
                return  # overtaken by a write of its own, or by a later read
            if state is None:
                entry.add(View(moment, None, None))
                return
            entry.read |= read and state.exists
            view = View(moment, state, state)
            if read:
                view = beliefs.view_after_read(entry, state, lines, moment, self._recall)
            entry.add(view)
            self._keep(*filter(None, (view.seen, view.accepted)))

        self._ledger.update(resource, add)

    def write(self, depends: Depends, before: Snapshot, after: Snapshot, ok: bool) -> None:
        """Record what a call did to one of its dependencies."""
        if depends.effect == "incidental":
            if not before.matches(after):
                self._advance(depends, before, after, None)
            return
        predictable = depends.effect in ("edit", "delete") or depends.content is not None
        if not ok and (not predictable or before.matches(after)):
            return
        result = beliefs.outcome(depends, before, after, self._recall)
        if ok or result is after:  # a write can land and still be reported as failed or cancelled
            self._advance(depends, before, after, result)
            if depends.effect == "delete" and not after.exists and _is_folder(before):
                for file in self._ledger.inside(depends.resource).values():
                    self._ledger.forget(file)

    def _advance(self, depends: Depends, before: Snapshot, after: Snapshot, result: Snapshot | None) -> None:
        seen, accepted = beliefs.advances(depends, before, after, result, self._recall)
        whole = depends.effect in ("replace", "delete") or not before.exists

        def advance(entry: LedgerEntry) -> None:
            entry.advance(lambda state: shown_fields.carry(state, seen(state)), accepted)
            if depends.effect != "incidental":
                entry.wrote = Moment(ordered_time(), self._turn)
                if not entry.views or (whole and result):
                    entry.views = [View(Moment(), seen(before), accepted(before), blind=not whole)]
                    entry.partial = False
            states = [state for view in entry.views[-2:] for state in (view.seen, view.accepted) if state]
            self._keep(*states)

        # An edit may have gone through a link that the agent has not seen move.
        self._ledger.update(depends.resource, advance, follow=depends.effect != "incidental" or before.exists)

    def _move(self, source: Resource, destination: Resource, displaced: Snapshot | None) -> None:
        """Carry what the agent knew of a file, or of the files in a folder, to the new place.

        `displaced` is what the destination was before. If that is a folder, the source may have gone into it.
        """
        if displaced and _is_folder(displaced):
            destination = _arrival(source, destination)
        self._carry(source, destination)
        for name, inner in self._ledger.inside(source).items():
            if moved := rebuild(identity(destination) + SEPARATOR + name):
                self._carry(inner, moved)
                self._ledger.forget(inner)

    def _carry(self, source: Resource, destination: Resource) -> None:
        known = self._ledger.get(source)
        try:
            there = observe(destination)
        except Unverifiable:
            return
        place = {name: value for name, value in there.facets.items() if name == "target"}

        def relocate(state: Snapshot) -> Snapshot:
            return replace(state, uri=there.uri, facets={**state.facets, **place})

        def take_over(entry: LedgerEntry) -> None:
            entry.views, entry.read, entry.partial = known.views, known.read, known.partial
            entry.wrote = Moment(ordered_time(), self._turn)

        known.advance(relocate, relocate)
        self._keep(Snapshot(there.uri, place, texts={name: there.texts[name] for name in place if name in there.texts}))
        self._ledger.update(destination, take_over)


def _is_readable(state: Snapshot) -> bool:
    """False for what is absent, and for an entry with no content, such as a folder."""
    return state.exists and ("content" in state.facets or "type" not in state.facets)


def _is_folder(state: Snapshot) -> bool:
    return state.facets.get("type") == digest(b"directory")


def _arrival(source: Resource, folder: Resource) -> Resource:
    """Inside the folder, as `mv` has it, or else in its place, as `rename` has it."""
    within = rebuild(folder.uri + SEPARATOR + source.uri.rpartition(SEPARATOR)[2])
    with contextlib.suppress(Unverifiable):
        if within and observe(within).exists:
            return within
    return folder
