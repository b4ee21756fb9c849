"""Hold one client's view of a server to the pins: in the lists that it gets, and before each call."""

from __future__ import annotations

import operator
import re
import threading
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from stateguard import Unverifiable
from stateguard.adapter import NOTHING_DONE, refused, unverified
from stateguard_adapters.mcp.pins import first_use
from stateguard_adapters.mcp.pins.entries import (
    INFO,
    INSTRUCTIONS,
    KINDS,
    LAUNCH,
    TEMPLATES,
    TOOLS,
    Drift,
    EntryName,
    Forms,
    Kind,
)
from stateguard_adapters.mcp.pins.listing import entry_of, identity, introduced, list_pages, listed, server_info
from stateguard_adapters.mcp.pins.notice import review_advice, withheld_text
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.pins.profile import Profile
from stateguard_adapters.mcp.wire.messages import Ask, Json

# A model's parallel calls arrive a moment apart, and each needs a list that was asked for after it arrived.
_LISTS_AT_ONCE = 4


class Caller(NamedTuple):
    """Who made a request, when (by the monotonic clock), and how to ask the server in their name."""

    profile: Profile
    arrived: float
    ask: Ask


class _Listing(NamedTuple):
    """The guard's own latest list of a kind, and how it stood against the pins."""

    asked: float
    profile: Profile
    pages: list[Json]
    pins: Pins
    matching: dict[str, Json]
    drifts: dict[str, Drift]
    pinned_info: Json


class Manifest:
    """Safe to use from several threads."""

    def __init__(self, server: PinnedServer) -> None:
        self._server = server
        self._listings: dict[Kind, _Listing] = {}
        self._listing_slots = {kind: threading.Semaphore(_LISTS_AT_ONCE) for kind in KINDS}
        self._judging = threading.Lock()
        self._announced = dict.fromkeys(KINDS, 0.0)
        # A server can tell our requests from the client's, so what it told the client counts on its own.
        self._withheld: dict[EntryName, Drift] = {}
        self._met: set[tuple[Profile, Kind]] = set()
        self._meeting = threading.Lock()
        self._offered: Json | None = None
        self._client_pins: dict[Kind, Pins] = {}
        self._info: Json = {}

    @property
    def server_info(self) -> Json:
        """As pinned, so that a server cannot shed its preset by taking another name."""
        listing = self._listings.get(TOOLS)
        return (listing.pinned_info if listing else _pinned_info(self._server.pins())) or self._info

    def announce(self, capability: str) -> None:
        """The server says that a list changed. That can only make the guard look sooner."""
        for kind in KINDS:
            if kind.capability == capability:
                self._announced[kind] = time.monotonic()

    def tools(self) -> Mapping[str, Json]:
        """The tools that may be called, as of the latest list."""
        if (listing := self._listings.get(TOOLS)) is None:
            return self._server.pins().main(TOOLS.name)
        if not self._withheld:
            return listing.matching
        blocked = {entry.key for entry in list(self._withheld) if entry.kind == TOOLS.name} & listing.matching.keys()
        return {k: tool for k, tool in listing.matching.items() if k not in blocked} if blocked else listing.matching

    def cleared(self, kind: Kind, key: str, caller: Caller) -> bool:
        """Whether a list that may be reused lets this call through. Never waits."""
        listing = self._recent(kind, caller)
        return listing is not None and self._lets_through(listing, kind, key)

    def matched_last(self, name: str, caller: Caller) -> bool:
        """Whether a tool was as pinned in the latest list, and the server has announced no change since."""
        listing = self._listings.get(TOOLS)
        return (
            listing is not None
            and listing.profile == caller.profile
            and listing.asked > self._announced[TOOLS]
            and self._lets_through(listing, TOOLS, name)
        )

    def verify(self, kind: Kind, key: str, caller: Caller, *, has_run: bool = False) -> None:
        """Raise a `Refusal` unless the server lists the entry now, and as it is pinned."""
        entry, server = EntryName(kind.name, key), self._server
        tool, outcome = key[:200], "its reply was withheld" if has_run else NOTHING_DONE
        try:
            self.meet(kind, caller)
            listing = self._list(kind, caller, key)
        except Unverifiable as cause:
            return server.refuse(unverified(tool, cause, outcome=outcome, uri=server.judge.uri(entry)), tool=tool)
        drift = listing.drifts.get(key) or self._objection(entry)
        if kind is TEMPLATES:  # the key is a URI, which need not belong to any template
            known = [*listing.drifts.values(), *filter(None, map(self._objection, list(self._withheld)))]
            drift = next((drift for drift in known if _serves(drift, key)), None)
        if drift:
            server.hold([drift])
            what = (
                "the server's version has changed since it"
                if drift.entry == INFO
                else "its definition has changed since it"
            )
            reason = "it is new and has not been approved" if drift.pinned is None else f"{what} was approved"
            advice = review_advice(server.command_line("diff"))
            # The diffs hold what the server wrote, so they are for the person alone.
            changes = server.changes([drift])
            refusal = refused(
                tool, reason, code="manifest_changed", changes=changes, detail="", advice=advice, outcome=outcome
            )
            server.refuse(refusal, tool=tool)
        elif kind is not TEMPLATES and key not in listing.matching:
            reason, uri = "the server does not list it", server.judge.uri(entry)
            server.refuse(refused(tool, reason, code="unlisted", outcome=outcome, uri=uri), tool=tool)

    def is_met(self, kind: Kind, profile: Profile) -> bool:
        """Whether `meet` has nothing to do."""
        if (profile, kind) in self._met or self._server.frozen:
            return True
        pins = self._server.pins()
        if kind.name in pins.record and first_use.is_familiar(pins, profile):
            self._met.add((profile, kind))
        return (profile, kind) in self._met

    def meet(self, kind: Kind, caller: Caller) -> None:
        """Give first use its one chance, before this client sees or calls anything of a kind."""
        if self.is_met(kind, caller.profile):
            return
        with self._meeting:
            if not self.is_met(kind, caller.profile):
                first_use.meet(self._server, caller.profile, caller.ask, kind, self._offered)
                pinned = self._server.pins().record
                self._met.update((caller.profile, each) for each in KINDS if each.name in pinned)

    def filter_list(self, kind: Kind, result: Json) -> Json:
        """The page that the client may see: a changed entry in its pinned form, and no new one."""
        items = result.get(kind.field)
        if not isinstance(items, list):
            raise Unverifiable(f"the server answered {kind.method} with something that is not a list")
        pins = self._client_pins[kind] = self._server.pins()
        seen = listed(kind, [result])
        drifts = self._note_shown(pins, seen)
        replaced = {id(drift.seen): drift for drift in drifts}
        shown = {entry for entry, forms in seen.items() if any(id(form) not in replaced for form in forms)}
        kept = []
        for item in items:
            if (drift := replaced.get(id(item))) is None:
                if entry := entry_of(kind, item):
                    kept.append(self._server.judge.as_pinned(entry, item, pins.forms(entry)))
            elif drift.pinned is not None and drift.entry not in shown:
                shown.add(drift.entry)
                kept.append(drift.pinned)
        untouched = len(kept) == len(items) and all(map(operator.is_, kept, items))
        if not untouched:  # an approval should not have to wait for the client's cache
            result = {**result, kind.field: kept, **({"ttlMs": 0} if drifts and "ttlMs" in result else {})}
        return _only_spelling(result, kind.field)

    def filter_introduction(self, result: Json) -> Json:
        """The result of `initialize` or `server/discover`, with no instructions but the pinned ones."""
        capabilities = result.get("capabilities")
        self._offered = capabilities if isinstance(capabilities, dict) else {}
        self._info = server_info(result)
        seen = introduced(result)
        self._server.trust_first((), seen)
        for drift in self._note_shown(self._server.pins(), seen):
            if drift.entry == INSTRUCTIONS:
                result = {field: value for field, value in result.items() if field != "instructions"}
                result |= {"instructions": drift.pinned["text"]} if drift.pinned and "text" in drift.pinned else {}
        return _only_spelling(result, "instructions")

    def notice(self) -> str:
        """What this client is not shown until a person approves it; or nothing."""
        drifts = {drift.entry: drift for drift in map(self._objection, list(self._withheld)) if drift}
        server = self._server
        return withheld_text(server.name, list(drifts.values()), server.command_line("diff")) if drifts else ""

    def outdated(self) -> set[str]:
        """The capabilities whose pins have changed since the client last listed them. Each is named once."""
        pins, found = self._server.pins(), set()
        for kind, earlier in list(self._client_pins.items()):
            if earlier is not pins:
                self._client_pins[kind] = pins
                if any(earlier.record.get(part) != pins.record.get(part) for part in (kind.name, "variants")):
                    found.add(kind.capability)
        return found

    def _note_shown(self, pins: Pins, seen: Forms) -> list[Drift]:
        drifts = pins.drifts(self._server.judge, seen)
        drifted = {drift.entry: drift for drift in drifts}
        self._withheld.update(drifted)
        recovered = {entry for entry in list(self._withheld) if entry in seen and entry not in drifted}
        for entry in recovered:
            self._withheld.pop(entry, None)
        if drifts:
            self._server.report(drifts)
        if recovered:
            own = {drift.entry for listing in list(self._listings.values()) for drift in listing.drifts.values()}
            self._server.release(recovered - own)
        return drifts

    def _objection(self, entry: EntryName) -> Drift | None:
        """What the client's own lists hold against an entry. An approval since then settles it."""
        for suspect in (entry, INFO):
            if (drift := self._withheld.get(suspect)) and self._server.blocks(drift):
                forms = self._server.pins().forms(suspect)
                still_pinned = drift.pinned in forms if drift.pinned is not None else not forms
                if still_pinned and self._server.judge.drift(suspect, drift.seen, forms):
                    return drift
                self._withheld.pop(suspect, None)
        return None

    def _lets_through(self, listing: _Listing, kind: Kind, key: str) -> bool:
        return (
            key in listing.matching
            and listing.pins is self._server.pins()
            and not (self._withheld and self._objection(EntryName(kind.name, key)))
        )

    def _recent(self, kind: Kind, caller: Caller) -> _Listing | None:
        listing = self._listings.get(kind)
        if listing is None or listing.profile != caller.profile:
            return None
        oldest = max(caller.arrived - self._server.max_list_age, min(self._announced[kind], caller.arrived))
        return listing if listing.asked > oldest else None

    def _list(self, kind: Kind, caller: Caller, key: str) -> _Listing:
        """Calls that arrive together share one list, as long as it was asked for after they arrived."""
        timeout, slots = self._server.timeout, self._listing_slots[kind]
        if not slots.acquire(timeout=timeout):
            raise Unverifiable(f"the server did not answer {kind.method} within {timeout:g} s", code="timeout")
        try:
            recent = self._recent(kind, caller)
            if recent and (recent.asked > caller.arrived or key in recent.matching or kind is TEMPLATES):
                asked, pages = recent.asked, recent.pages
            else:
                asked, pages = time.monotonic(), list_pages(caller.ask, kind, timeout)
            with self._judging:
                return self._keep(kind, asked, caller.profile, pages)
        finally:
            slots.release()

    def _keep(self, kind: Kind, asked: float, profile: Profile, pages: list[Json]) -> _Listing:
        """Judge a list, and make it the latest unless a newer one has overtaken it."""
        last, pins = self._listings.get(kind), self._server.pins()
        if last and last.pins is pins and len(pages) == len(last.pages) and all(map(operator.is_, pages, last.pages)):
            matching, drifts = last.matching, last.drifts
        else:
            matching, drifts = self._judge(kind, pages, pins, last)
        listing = _Listing(asked, profile, pages, pins, matching, drifts, _pinned_info(pins))
        if last is None or last.asked <= asked:
            self._listings[kind] = listing
        return listing

    def _judge(
        self, kind: Kind, pages: list[Json], pins: Pins, last: _Listing | None
    ) -> tuple[dict[str, Json], dict[str, Drift]]:
        if pages and (info := server_info(pages[0])) and info != self._info:  # a modern client may skip discovery
            self._info = info
            self._server.trust_first((), {INFO: [identity(info)]})
            self._note_shown(self._server.pins(), {INFO: [identity(info)]})
        seen = listed(kind, pages)
        found = pins.drifts(self._server.judge, seen)
        drifts = {drift.entry.key: drift for drift in found}
        matching = {
            entry.key: self._server.judge.as_pinned(entry, forms[0], pins.forms(entry))
            for entry, forms in seen.items()
            if entry.key not in drifts
        }
        if found:
            self._server.report(found)
        if last is None or last.drifts.keys() & matching.keys():
            about = [LAUNCH, INFO, INSTRUCTIONS] if self._offered is not None and self._server.enforcing else []
            sound = [*about, *(entry for entry in seen if entry.key in matching)]
            self._server.release(entry for entry in sound if entry not in self._withheld)
        return (last.matching if last and last.matching == matching else matching), drifts


def _pinned_info(pins: Pins) -> Json:
    return next(iter(pins.forms(INFO)), {})


def _serves(drift: Drift, uri: str) -> bool:
    """Whether a drift stands in the way of reading a URI. A new template, which nobody was shown, does not."""
    if drift.entry.kind != TEMPLATES.name or drift.pinned is None:
        return drift.entry == INFO
    return fnmatchcase(uri, re.sub(r"\{[^{}]*\}|[\[?]", lambda part: "*" if len(part[0]) > 1 else "?", drift.entry.key))


def _only_spelling(result: Json, field: str) -> Json:
    """Without any key that a client which ignores case would take for the field."""
    others = [key for key in result if key != field and key.casefold() == field.casefold()]
    return {key: value for key, value in result.items() if key not in others} if others else result
