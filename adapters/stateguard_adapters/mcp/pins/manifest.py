"""Before each call, ask the server for its list again, and hold the entry that is called to its pin."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple

from stateguard import Misuse, Refusal, Unverifiable
from stateguard.adapter import NOTHING_DONE, refused, unverified
from stateguard_adapters.mcp.pins import first_use
from stateguard_adapters.mcp.pins.client_view import ClientView
from stateguard_adapters.mcp.pins.entries import (
    INFO,
    INSTRUCTIONS,
    KINDS,
    LAUNCH,
    TEMPLATES,
    TOOLS,
    Drift,
    EntryName,
    Kind,
)
from stateguard_adapters.mcp.pins.launch import fits
from stateguard_adapters.mcp.pins.listing import list_pages, server_info, with_meta
from stateguard_adapters.mcp.pins.notice import review_advice
from stateguard_adapters.mcp.pins.pinned_server import Comparison, PinnedServer
from stateguard_adapters.mcp.pins.profile import LEGACY, Profile
from stateguard_adapters.mcp.wire.messages import Ask, BeginAsk, Json, Message

# A model's parallel calls arrive a moment apart, and each needs a list that was asked for after it arrived.
_LISTS_AT_ONCE = 4


class Requester(NamedTuple):
    """Who made a request, when (by the monotonic clock), and how to ask the server in their name."""

    profile: Profile
    arrived: float
    ask: Ask
    #: It waits for the list of tools, if that was asked for as the request arrived.
    early_list: Callable[[float], Json] | None = None


class _Listing(NamedTuple):
    """One of the guard's own lists: when and for whom it was asked for, and how it stood against the pins."""

    asked: float
    profile: Profile
    comparison: Comparison


class Manifest:
    """A server's manifest as one client meets it. It is safe to use from several threads."""

    def __init__(self, server: PinnedServer) -> None:
        self.server = server
        self.view = ClientView(server)
        #: The client as its handshake described it, if it made one.
        self.handshake: Profile | None = None
        self._handshake_answered: threading.Event | None = None
        self._last_meta: tuple[Json, Profile] = ({}, Profile(LEGACY))
        self._listings: dict[Kind, _Listing] = {}
        self._list_slots = {kind: threading.Semaphore(_LISTS_AT_ONCE) for kind in KINDS}
        self._comparing = threading.Lock()
        self._announced = dict.fromkeys(KINDS, 0.0)
        self._met: set[tuple[Profile, Kind]] = set()
        self._meeting = threading.Lock()

    def begin_handshake(self, params: Json) -> threading.Event:
        """A client may send its first call without waiting for the answer. That call waits for the event returned."""
        self.handshake, self._handshake_answered = Profile.of_handshake(params), threading.Event()
        return self._handshake_answered

    def requester(self, request: Message, ask: Ask) -> Requester:
        if not (meta := request.modern_meta):
            return Requester(self.handshake or Profile(LEGACY), time.monotonic(), ask)
        if (last := self._last_meta)[0] != meta:
            last = self._last_meta = (meta, Profile.of_meta(meta))
        return Requester(last[1], time.monotonic(), with_meta(ask, meta))

    def list_early(self, requester: Requester, meta: Json, begin_ask: BeginAsk) -> Requester:
        """Ask for the list that a call will need, so that the server writes it while the guard studies the call."""
        is_greeting = self._handshake_answered and not self._handshake_answered.is_set()
        if is_greeting or not self._asked_since(0, TOOLS, requester) or self._reusable(TOOLS, requester):
            return requester
        return requester._replace(early_list=begin_ask(TOOLS.method, {"_meta": meta} if meta else {}))

    def announce(self, capability: str) -> None:
        """Take note that the server says a list has changed. That can only make the guard look sooner."""
        for kind in KINDS:
            if kind.capability == capability:
                self._announced[kind] = time.monotonic()

    @property
    def server_info(self) -> Json:
        """The pinned name and version, so that a server cannot shed its preset by taking another name."""
        listing = self._listings.get(TOOLS)
        return (listing.comparison.pins if listing else self.server.pins()).info or self.view.server_info

    def tools(self) -> Mapping[str, Json]:
        """The tools that may be called, as of the latest list."""
        if (listing := self._listings.get(TOOLS)) is None:
            return self.server.pins().main(TOOLS.name)
        matching = listing.comparison.matching
        if not self.view.withheld:
            return matching
        blocked = {entry.key for entry in list(self.view.withheld) if entry.kind == TOOLS.name} & matching.keys()
        return {name: tool for name, tool in matching.items() if name not in blocked} if blocked else matching

    def has_templates(self) -> bool:
        """Whether any resource template is pinned. If none is, no list can stand in the way of reading a resource."""
        self._await_handshake()
        return bool(self.server.pins().record.get(TEMPLATES.name))

    def is_cleared(self, tool: str, requester: Requester) -> bool:
        """Whether a list that may be reused lets a call of the tool through. It never waits."""
        return self._lets_through(self._reusable(TOOLS, requester), tool)

    def matched_last(self, tool: str, requester: Requester) -> bool:
        """Whether a tool was as pinned in the latest list, and the server has announced no change since."""
        return self._lets_through(self._asked_since(self._announced[TOOLS], TOOLS, requester), tool)

    def verify(self, kind: Kind, key: str, requester: Requester, *, has_run: bool = False) -> None:
        """Raise a `Refusal` unless the server lists the entry now, and as it is pinned."""
        entry, server = EntryName(kind.name, key), self.server
        tool, outcome = key[:200], "its reply was withheld" if has_run else NOTHING_DONE
        try:
            self.meet(kind, requester)
            comparison = self._list(kind, requester, key)
        except Unverifiable as cause:
            return server.refuse(unverified(tool, cause, outcome=outcome, uri=server.judge.uri(entry)), tool=tool)
        if kind is TEMPLATES:  # the key is a URI, which need not belong to any template
            known = [*comparison.drifts, *self.view.objections()]
            drift = next((drift for drift in known if _stands_in_the_way(drift, key)), None)
        else:
            drift = comparison.drift_of.get(key) or self.view.objection(entry)
        if drift:
            server.hold([drift])
            server.refuse(self._unapproved(tool, drift, outcome), tool=tool)
        elif kind is not TEMPLATES and key not in comparison.matching:
            reason, uri = "the server does not list it", server.judge.uri(entry)
            server.refuse(refused(tool, reason, code="unlisted", outcome=outcome, uri=uri), tool=tool)
        return None

    def is_met(self, kind: Kind, profile: Profile) -> bool:
        """Whether first use has nothing left to pin of this kind for such a client."""
        if (profile, kind) in self._met or self.server.frozen:
            return True
        pins = self.server.pins()
        if kind.name in pins.record and first_use.is_familiar(pins, profile):
            self._met.add((profile, kind))
        return (profile, kind) in self._met

    def meet(self, kind: Kind, requester: Requester) -> None:
        """Pin what first use may pin, before this client sees or calls anything of a kind."""
        self._await_handshake()
        if self.is_met(kind, requester.profile):
            return
        with self._meeting:
            if not self.is_met(kind, requester.profile):
                first_use.meet(self.server, requester.profile, requester.ask, kind, self.view.offered)
                pinned = self.server.pins().record
                self._met.update((requester.profile, each) for each in KINDS if each.name in pinned)

    def _await_handshake(self) -> None:
        if (answered := self._handshake_answered) and not answered.is_set():
            answered.wait(self.server.timeout)

    def _unapproved(self, tool: str, drift: Drift, outcome: str) -> Refusal:
        what = "the server's version" if drift.entry == INFO else "its definition"
        reason = f"{what} has changed since it was approved"
        return refused(
            tool,
            "it is new and has not been approved" if drift.pinned is None else reason,
            code="manifest_changed",
            changes=self.server.changes([drift]),
            detail="",  # the diffs hold what the server wrote, so they are for the person alone
            advice=review_advice(self.server.command_line("diff")),
            outcome=outcome,
        )

    def _lets_through(self, listing: _Listing | None, tool: str) -> bool:
        if listing is None or tool not in listing.comparison.matching:
            return False
        try:
            return listing.comparison.pins is self.server.pins() and not self.view.objection(
                EntryName(TOOLS.name, tool)
            )
        except Misuse:  # the lockfile is damaged, which `verify` will say
            return False

    def _asked_since(self, moment: float, kind: Kind, requester: Requester) -> _Listing | None:
        listing = self._listings.get(kind)
        return listing if listing and listing.asked > moment and listing.profile == requester.profile else None

    def _reusable(self, kind: Kind, requester: Requester) -> _Listing | None:
        oldest = max(requester.arrived - self.server.max_list_age, min(self._announced[kind], requester.arrived))
        return self._asked_since(oldest, kind, requester)

    def _list(self, kind: Kind, requester: Requester, key: str) -> Comparison:
        """Calls that arrive together share one list, as long as it was asked for after they arrived."""
        timeout, slots = self.server.timeout, self._list_slots[kind]
        if requester.early_list:
            pages = list_pages(requester.ask, kind, timeout, requester.early_list)
            return self._keep(kind, requester.arrived, requester.profile, pages)
        if not slots.acquire(timeout=timeout):
            raise Unverifiable(f"the server did not answer {kind.method} within {timeout:g} s", code="timeout")
        try:
            recent = self._reusable(kind, requester)
            if recent and (recent.asked > requester.arrived or key in recent.comparison.matching or kind is TEMPLATES):
                return self._keep(kind, recent.asked, requester.profile, recent.comparison.pages)
            return self._keep(kind, time.monotonic(), requester.profile, list_pages(requester.ask, kind, timeout))
        finally:
            slots.release()

    def _keep(self, kind: Kind, asked: float, profile: Profile, pages: list[Json]) -> Comparison:
        """Compare a list with the pins, and make it the latest unless a newer one has overtaken it."""
        with self._comparing:
            last = self._listings.get(kind)
            earlier = last.comparison if last else None
            if (comparison := self.server.compare(kind, pages, earlier)) is not earlier:
                self._report(kind, comparison, earlier)
            if last is None or last.asked <= asked:
                self._listings[kind] = _Listing(asked, profile, comparison)
            return comparison

    def _report(self, kind: Kind, comparison: Comparison, last: Comparison | None) -> None:
        """Leave what differs for a person to review, and withdraw from review what matches its pin."""
        server, view = self.server, self.view
        if comparison.pages:
            view.note_server_info(server_info(comparison.pages[0]))
        view.changed_for_guard[kind] = {drift.entry for drift in comparison.drifts}
        if comparison.drifts:
            server.report(comparison.drifts)
        if last is None or last.drift_of.keys() & comparison.matching.keys():
            about = [LAUNCH, INFO, INSTRUCTIONS] if view.offered is not None and server.enforcing else []
            entries = chain(about, (EntryName(kind.name, key) for key in comparison.matching))
            server.release(entry for entry in entries if entry not in view.withheld)


def _stands_in_the_way(drift: Drift, uri: str) -> bool:
    """Whether a drift blocks the reading of a URI. A new template, which nobody was shown, does not."""
    if drift.entry.kind != TEMPLATES.name or drift.pinned is None:
        return drift.entry == INFO
    return fits(uri, re.sub(r"\{[^{}]*\}", "*", drift.entry.key))
