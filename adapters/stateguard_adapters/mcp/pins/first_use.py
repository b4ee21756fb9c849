"""What is pinned without asking: a server's first manifest, and what it shows only to a new kind of client.

A second instance, met as the first client was, tells the two causes of a difference apart. If it still shows
exactly what is pinned, the difference is due to the client. If not, the server has changed.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from stateguard import Refusal, Unverifiable
from stateguard_adapters.mcp.pins.entries import KINDS, TOOLS, Drift, Forms, Kind
from stateguard_adapters.mcp.pins.listing import all_tools, list_pages, listed
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.pins.profile import SURVEYED, Profile
from stateguard_adapters.mcp.wire.messages import Ask, Json
from stateguard_adapters.mcp.wire.stderr import tell

# The fields that protocol versions have added or dropped. A description or an input schema is never among them.
_OPTIONAL_FIELDS = frozenset(["title", "icons", "annotations", "outputSchema", "execution", "_meta"])
_SIDE_LIST_SECONDS = 5.0
# Callers choose their capabilities, and `diff` starts the server once for each kind of client.
_MOST_CLIENTS = 16


def is_familiar(pins: Pins, profile: Profile) -> bool:
    """Whether this client has nothing to see that the pinned clients did not."""
    known = pins.clients
    return profile.lies_within(known) and any(other.version == profile.version for other in known)


def meet(server: PinnedServer, profile: Profile, ask: Ask, wanted: Kind, offered: Json | None) -> None:
    """List everything for a client's first request, and pin what may be pinned. `offered` is from the handshake."""

    def whole_list(kind: Kind, timeout: float) -> Forms:
        if kind is TOOLS and TOOLS.name not in server.pins().record:
            return all_tools(ask, offered, timeout)
        return listed(kind, list_pages(ask, kind, timeout))

    seen = whole_list(wanted, server.timeout)
    kinds = [wanted.name]
    for kind in KINDS:
        if kind is wanted or offered is None:
            continue
        with contextlib.suppress(Unverifiable):  # it stays open to first use, and must not hold this request up
            if kind is TOOLS or kind.capability in offered:
                seen |= whole_list(kind, min(server.timeout, _SIDE_LIST_SECONDS))
            kinds.append(kind.name)
    if server.pins().clients:
        server.trust_first(kinds, seen)
        welcome(server, [(profile, seen)])
    else:
        _pin_first(server, profile, kinds, seen)
        tell(f"{server.name}: first use, so what it shows now is pinned in {server.lockfile.path}")


def _pin_first(server: PinnedServer, profile: Profile, kinds: Sequence[str], seen: Forms) -> None:
    def change(pins: Pins) -> None:
        if not pins.clients:  # or else another proxy was first, and what it pinned stands
            pins.add_client(profile)
        pins.trust_first(kinds, seen)

    server.trust(change)


def welcome(server: PinnedServer, views: Sequence[tuple[Profile, Forms]]) -> None:
    """Pin what new kinds of client are shown beyond the pins, if the server itself is unchanged."""
    pins = server.pins()
    if len(pins.clients) >= _MOST_CLIENTS:
        return
    extras: list[Drift] = []
    for profile, seen in views:
        for drift in pins.drifts(server.judge, seen):
            if _due_to_client(drift, profile, pins) and not any(_same(drift, other) for other in extras):
                extras.append(drift)
    if extras and not _unchanged(server, pins):
        return
    newcomers = [profile for profile, _ in views if extras or not profile.lies_within(pins.clients)]

    def change(pins: Pins) -> None:
        pins.approve([drift for drift in extras if drift.seen not in pins.forms(drift.entry)], keep=True)
        for profile in newcomers:
            pins.add_client(profile)

    if newcomers:
        server.trust(change)
    if extras:
        server.note("pinned", uris=[drift.after.uri for drift in extras[:100]])
        tell(f"{server.name}: pinned {len(extras)} definitions that only another kind of client is shown")


def _same(drift: Drift, other: Drift) -> bool:
    return drift.entry == other.entry and drift.after.matches(other.after)


def _due_to_client(drift: Drift, profile: Profile, pins: Pins) -> bool:
    if drift.entry.kind == "server":
        return False
    if drift.pinned is None:
        return not profile.lies_within(pins.clients)
    before, after = drift.before.facets, drift.after.facets
    shared_fields_agree = all(before[name] == after[name] for name in before.keys() & after.keys())
    return shared_fields_agree and before.keys() ^ after.keys() <= _OPTIONAL_FIELDS and not is_familiar(pins, profile)


def _unchanged(server: PinnedServer, pins: Pins) -> bool:
    from stateguard_adapters.mcp.pins.visit import visit

    try:
        with visit(server.connect, pins.clients[0], server.timeout, pins.main(TOOLS.name).keys()) as control:
            seen = {entry: forms for entry, forms in control.seen.items() if pins.has_seen(entry)}
            return not pins.drifts(server.judge, seen)
    except Refusal as error:
        tell(f"{server.name}: cannot tell whether its extra entries are due to this client, as {error}")
        return False


def survey(server: PinnedServer, *, pin: bool) -> Forms:
    """All that the server shows to its pinned clients. With `pin`, to the surveyed ones too, pinning what may be."""
    from stateguard_adapters.mcp.pins.visit import Unwelcome, visit

    known = server.pins().clients
    started = time.monotonic()
    pinned = server.pins().record.get(TOOLS.name)
    expected = None if pinned is None else pinned.keys()
    with visit(server.connect, known[0] if known else None, server.timeout, expected) as first:
        views = [(first.profile, first.seen)]
    # A server of the older era may ignore the newer one's opening request altogether.
    patience = min(server.timeout, 3 + 3 * (time.monotonic() - started))
    if pin:
        _pin_first(server, first.profile, [kind.name for kind in KINDS], first.seen)
    eras_refused = set()
    for profile in dict.fromkeys([*known, *(SURVEYED if pin else ())]):
        if profile == first.profile:
            continue
        seen: Forms = {}
        try:
            if profile.modern not in eras_refused:
                timeout = server.timeout if profile.modern == first.profile.modern else patience
                with visit(server.connect, profile, timeout, first.tools.keys()) as other:
                    seen = other.seen
        except Unverifiable as error:
            if profile.modern == first.profile.modern and not isinstance(error, Unwelcome):
                raise
            eras_refused.add(profile.modern)
        views.append((profile, seen))
    if pin:
        welcome(server, views[1:])
    everything: Forms = {}
    for _, seen in views:
        for entry, forms in seen.items():
            distinct = everything.setdefault(entry, [])
            distinct += [form for form in forms if server.judge.drift(entry, form, distinct)]
    return everything
