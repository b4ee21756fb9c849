"""Write into the ledger what a finished call showed and wrote."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import cache, partial

from stateguard.core.errors import Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.resource import Resource, identity, observe, rebuild
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.clock import as_ordered, ordered_time
from stateguard.tools import beliefs, shown_fields
from stateguard.tools.calls import Depends, Shows
from stateguard.tools.entry import LedgerEntry, Moment, View
from stateguard.tools.ledger import SEPARATOR, Ledger


class Recorder:
    """Records for one call. Where it cannot observe, it records less, which can only cause a refusal."""

    def __init__(self, referee: Referee, ledger: Ledger, scope: str, turn: str | None) -> None:
        self._referee = referee
        self._ledger = ledger
        self._scope = scope
        self._turn = turn
        self._recall = cache(partial(referee.recall, scope))

    def read(
        self,
        shows: Shows,
        before: Snapshot | None,
        after: Snapshot | None,
        started: float,
        ok: bool,
        text: str | None,
        result: object = shown_fields.UNKNOWN,
    ) -> None:
        """Record a read, given the snapshots from both sides of it."""
        state = before
        if before is not None and ok:
            state = beliefs.shown_state(shows, before, after or before, text, self._recall)
            if state is None:
                return
        elif not ok and (
            before is None or (before.exists and ("content" in before.facets or "type" not in before.facets))
        ):
            return  # a failed read shows only that there is nothing to read
        self.show(shows.resource, state, started, ordered_time(), shows.lines, result if text is None else text)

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
            entry.add(view := beliefs.view_after_read(entry, state, lines, moment, self._recall))
            self._referee.keep(self._scope, *filter(None, (view.seen, view.accepted)))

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
            states = [state for view in entry.views[-2:] for state in (view.seen, view.accepted) if state]
            self._referee.keep(self._scope, *states)

        # An edit may have gone through a link that the agent has not seen move.
        self._ledger.update(depends.resource, advance, follow=depends.effect != "incidental" or before.exists)

    def move(self, source: Resource, destination: Resource, displaced: Snapshot | None) -> None:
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
            entry.views, entry.read, entry.wrote = known.views, known.read, Moment(ordered_time(), self._turn)

        known.advance(relocate, relocate)
        self._referee.keep(
            self._scope,
            Snapshot(there.uri, place, texts={n: there.texts[n] for n in place if n in there.texts}),
        )
        self._ledger.update(destination, take_over)


def _is_folder(state: Snapshot) -> bool:
    return state.facets.get("type") == digest(b"directory")


def _arrival(source: Resource, folder: Resource) -> Resource:
    """Inside the folder, as `mv` has it, or else in its place, as `rename` has it."""
    within = rebuild(folder.uri + SEPARATOR + source.uri.rpartition(SEPARATOR)[2])
    with contextlib.suppress(Unverifiable):
        if within and observe(within).exists:
            return within
    return folder
