"""One server's part of the lockfile."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from stateguard_adapters.mcp.pins.entries import INFO, INSTRUCTIONS, Drift, EntryName, Forms, Judge
from stateguard_adapters.mcp.pins.profile import Profile
from stateguard_adapters.mcp.wire.messages import Json


class Pins:
    """A view of a record. Only the copy that `Lockfile.update` hands out may be changed."""

    def __init__(self, record: Json | None = None) -> None:
        self.record: Json = {} if record is None else record

    def __bool__(self) -> bool:
        return bool(self.record)

    def forms(self, entry: EntryName) -> list[Json]:
        """The approved definitions of an entry, the main one first."""
        if (main := self.record.get(entry.kind, {}).get(entry.key)) is None:
            return []
        return [main, *self.record["variants"].get(str(entry), ())] if "variants" in self.record else [main]

    def main(self, kind: str) -> dict[str, Json]:
        """The main definition of each entry of a kind."""
        return dict(self.record.get(kind, {}))

    @property
    def info(self) -> Json:
        """The server's pinned name and version, or nothing."""
        return next(iter(self.forms(INFO)), {})

    def has_seen(self, entry: EntryName) -> bool:
        """Whether first use is over for an entry, because its kind has been listed before."""
        return bool(self.forms(entry)) if entry.kind == "server" else entry.kind in self.record

    @property
    def clients(self) -> list[Profile]:
        """The clients that the server has been seen by, the first one first."""
        return [Profile.parse(text) for text in self.record.get("clients", ())]

    def drifts(self, judge: Judge, seen: Forms) -> list[Drift]:
        """The definitions that match no pin. Absence is never among them."""
        found = (
            judge.drift(entry, form, self.forms(entry))
            for entry, forms in seen.items()
            for form in forms
            if form or entry not in (INFO, INSTRUCTIONS)
        )
        return [drift for drift in found if drift]

    def put(self, entry: EntryName, forms: Sequence[Json]) -> None:
        self.record.setdefault(entry.kind, {})[entry.key] = forms[0]
        variants = {**self.record.pop("variants", {}), str(entry): list(forms[1:])}
        if variants := {name: others for name, others in variants.items() if others}:
            self.record["variants"] = variants

    def trust_first(self, kinds: Iterable[str], seen: Forms) -> None:
        """Pin whatever is still open to first use. `kinds` were listed whole, even if they are empty."""
        for entry in [entry for entry in seen if not self.has_seen(entry)]:
            self.put(entry, seen[entry])
        for kind in kinds:
            self.record.setdefault(kind, {})

    def approve(self, drifts: Sequence[Drift], *, keep: bool = False) -> None:
        """Pin each definition in place of the pin that it was compared with, or with `keep` beside it."""
        for drift in drifts:
            forms = self.forms(drift.entry)
            if drift.pinned in forms and not keep:
                forms[forms.index(drift.pinned)] = drift.seen
            else:
                forms.append(drift.seen)
            self.put(drift.entry, forms)

    def add_client(self, profile: Profile) -> None:
        if profile not in self.clients:
            self.record.setdefault("clients", []).append(str(profile))
