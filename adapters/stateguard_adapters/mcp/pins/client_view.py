"""What one client is shown of a server: its lists and its introduction, held to the pins."""

from __future__ import annotations

import operator

from stateguard import Unverifiable
from stateguard_adapters.mcp.pins.entries import INFO, INSTRUCTIONS, TOOLS, Drift, EntryName, Forms, Kind
from stateguard_adapters.mcp.pins.listing import entry_of, identity, introduced, listed, server_info
from stateguard_adapters.mcp.pins.notice import notice_tool, withheld_text
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.wire.messages import Json

#: For each kind, the pins when the client last listed it, and those when a stream last looked for changes.
Told = dict[Kind, tuple[Pins, Pins]]


class ClientView:
    """Filters what goes to one client, and remembers what it withheld. It is safe to use from several threads."""

    def __init__(self, server: PinnedServer) -> None:
        self._server = server
        #: What the client was not shown. A server can tell the guard's requests from the client's, and answer them
        #: differently, so these block a call whatever the guard's own list says.
        self.withheld: dict[EntryName, Drift] = {}
        #: The entries that differ in the guard's own lists. They go on waiting for approval, whatever the client sees.
        self.changed_for_guard: dict[Kind, set[EntryName]] = {}
        #: The server's capabilities, once it has introduced itself.
        self.offered: Json | None = None
        self.server_info: Json = {}
        self._pins_when_listed: dict[Kind, Pins] = {}

    def filter_list(self, kind: Kind, result: Json) -> Json:
        """The page that the client may see: a changed entry in its pinned form, and no new one."""
        items, server = result.get(kind.field), self._server
        if not isinstance(items, list):
            raise Unverifiable(f"the server answered {kind.method} with something that is not a list")
        pins = self._pins_when_listed[kind] = server.pins()
        seen = listed(kind, [result])
        drifts = self._compare(seen, pins)
        drift_of = {id(drift.seen): drift for drift in drifts}
        shown = {entry for entry, forms in seen.items() if any(id(form) not in drift_of for form in forms)}
        kept = []
        for item in items:
            if (drift := drift_of.get(id(item))) is None:
                if entry := entry_of(kind, item):
                    kept.append(server.judge.as_pinned(entry, item, pins.forms(entry)))
            elif drift.pinned is not None and drift.entry not in shown:
                shown.add(drift.entry)
                kept.append(drift.pinned)
        if server.gives_notice and kind is TOOLS and not result.get("nextCursor") and (notice := self.notice()):
            kept.append(notice_tool(server.name, notice))
        if len(kept) != len(items) or not all(map(operator.is_, kept, items)):
            result = {**result, kind.field: kept}
            if drifts and "ttlMs" in result:  # an approval should not have to wait for the client's cache
                result["ttlMs"] = 0
        return _only_spelling(result, kind.field)

    def filter_introduction(self, result: Json) -> Json:
        """The result of `initialize` or `server/discover`, with no instructions but the pinned ones."""
        capabilities = result.get("capabilities")
        self.offered = capabilities if isinstance(capabilities, dict) else {}
        self.server_info = server_info(result)
        for drift in self._compare_after_first_use(introduced(result)):
            if drift.entry == INSTRUCTIONS:
                result = {field: value for field, value in result.items() if field != "instructions"}
                if drift.pinned and "text" in drift.pinned:
                    result["instructions"] = drift.pinned["text"]
        return _only_spelling(result, "instructions")

    def note_server_info(self, info: Json) -> None:
        """Take the server's name and version from a list, since a stateless client may skip the introduction."""
        if info and info != self.server_info:
            self.server_info = info
            self._compare_after_first_use({INFO: [identity(info)]})

    def objection(self, entry: EntryName) -> Drift | None:
        """What the client's lists hold against a call of an entry. An approval since then settles it."""
        for suspect in (entry, INFO):
            if (drift := self.withheld.get(suspect)) and self._server.blocks(drift):
                forms = self._server.pins().forms(suspect)
                still_pinned = drift.pinned in forms if drift.pinned is not None else not forms
                if still_pinned and self._server.judge.drift(suspect, drift.seen, forms):
                    return drift
                self.withheld.pop(suspect, None)
        return None

    def objections(self) -> list[Drift]:
        """Everything that is withheld and still waits for approval."""
        return list({drift.entry: drift for drift in map(self.objection, list(self.withheld)) if drift}.values())

    def notice(self) -> str:
        """The text that tells the person of the `objections`, or nothing."""
        server, drifts = self._server, self.objections()
        return withheld_text(server.name, drifts, server.command_line("diff")) if drifts else ""

    def outdated(self, told: Told) -> set[str]:
        """The capabilities whose pins have changed since the client listed them, or was `told` so on one stream."""
        pins, found = self._server.pins(), set()
        for kind, when_listed in list(self._pins_when_listed.items()):
            list_told_of, when_told = told.get(kind, (None, pins))
            known = when_told if list_told_of is when_listed else when_listed
            told[kind] = when_listed, pins
            if known is not pins and any(
                known.record.get(key) != pins.record.get(key) for key in (kind.name, "variants")
            ):
                found.add(kind.capability)
        return found

    def _compare_after_first_use(self, seen: Forms) -> list[Drift]:
        self._server.trust_first((), seen)
        return self._compare(seen, self._server.pins())

    def _compare(self, seen: Forms, pins: Pins) -> list[Drift]:
        """Withhold and report what differs from the pins, and release what matches them again."""
        drifts = pins.drifts(self._server.judge, seen)
        changed = {drift.entry: drift for drift in drifts}
        self.withheld.update(changed)
        recovered = {entry for entry in list(self.withheld) if entry in seen and entry not in changed}
        for entry in recovered:
            self.withheld.pop(entry, None)
        if drifts:
            self._server.report(drifts)
        if recovered:
            self._server.release(recovered.difference(*self.changed_for_guard.values()))
        return drifts


def _only_spelling(result: Json, field: str) -> Json:
    """The result without any key that a client which ignores case would take for the field."""
    others = [key for key in result if key != field and key.casefold() == field.casefold()]
    return {key: value for key, value in result.items() if key not in others} if others else result
