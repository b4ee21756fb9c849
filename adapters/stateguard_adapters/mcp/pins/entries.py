"""The entries of a manifest as snapshots, so that the core can judge them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from stateguard import Change, Snapshot
from stateguard.adapter import canonical, compare, quoted
from stateguard_adapters.mcp.pins.schema_sets import in_order_of, sorted_sets
from stateguard_adapters.mcp.wire.messages import Json


class Kind(NamedTuple):
    """A kind of entry that servers list."""

    name: str
    method: str
    #: The field of the result that holds the list, and the field of an entry that names it.
    field: str
    key: str
    capability: str


TOOLS = Kind("tools", "tools/list", "tools", "name", "tools")
PROMPTS = Kind("prompts", "prompts/list", "prompts", "name", "prompts")
TEMPLATES = Kind("templates", "resources/templates/list", "resourceTemplates", "uriTemplate", "resources")
KINDS = (TOOLS, PROMPTS, TEMPLATES)


class EntryName(NamedTuple):
    """Names one thing that is pinned whole."""

    kind: str
    key: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


LAUNCH, INFO, INSTRUCTIONS = (EntryName("server", key) for key in ("launch", "info", "instructions"))

#: Definitions by entry. There are several if a name is listed twice, or differs from client to client.
Forms = dict[EntryName, list[Json]]

_SCHEMAS = ("inputSchema", "outputSchema")
_spell = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Drift(NamedTuple):
    """A definition that matches none of its entry's pins."""

    entry: EntryName
    seen: Json
    #: The pin that it is nearest to. None for a new entry.
    pinned: Json | None
    before: Snapshot
    after: Snapshot

    def changes(self, recall: Callable[[str], bytes | None] | None = None) -> list[Change]:
        """How it differs, with diffs in full. A person is about to approve them, so nothing may be cut."""
        return compare(self.before, self.after, recall, max_lines=None)


class Judge:
    """Compares the definitions of one server with pins. `unpinned` are the values that its rules exempt."""

    def __init__(self, server: str, unpinned: Sequence[Mapping[str, Any]] = ()) -> None:
        self._base = f"mcp://{quoted(server)}/"
        self._unpinned = unpinned

    def uri(self, entry: EntryName) -> str:
        return f"{self._base}{entry.kind}/{quoted(entry.key)}"

    def snapshot(self, entry: EntryName, definition: Json) -> Snapshot:
        """A definition as a snapshot, with one facet for each top-level field, known or not."""
        fields = dict(definition)
        for rule in self._unpinned:
            if rule["entry"] in (entry.key, str(entry), "*") and entry != LAUNCH and rule["field"] in fields:
                if "pattern" in rule:
                    fields[rule["field"]] = _blank_out(fields[rule["field"]], re.compile(rule["pattern"]))
                else:
                    del fields[rule["field"]]
        for name in fields.keys() & _SCHEMAS:
            fields[name] = sorted_sets(fields[name])
        script = fields.pop("script", None) if entry == LAUNCH else None
        if entry == LAUNCH:
            fields.pop("folder", None)  # kept for `diff` to start the server in; clients use any folder
        snapshot = Snapshot.of(self.uri(entry), {_facet(name): canonical(value) for name, value in fields.items()})
        if script:  # a digest already, by which the kept text of the script is found
            return Snapshot(snapshot.uri, {**snapshot.facets, "script": str(script)}, texts=snapshot.texts)
        return snapshot

    def drift(self, entry: EntryName, seen: Json, pins: Sequence[Json]) -> Drift | None:
        """How a definition differs from its nearest pin, or None if it matches one."""
        if seen in pins and _spell(seen) in map(_spell, pins):  # spelled out, since Python takes 1 for true
            return None
        after = self.snapshot(entry, seen)
        if not pins:
            return Drift(entry, seen, None, Snapshot(after.uri, {}, exists=False), after)
        nearest = min(
            (Drift(entry, seen, pin, self.snapshot(entry, pin), after) for pin in pins),
            key=lambda drift: len(drift.before.facets.items() ^ after.facets.items()),
        )
        return None if nearest.before.matches(after) else nearest

    def as_pinned(self, entry: EntryName, seen: Json, pins: Sequence[Json]) -> Json:
        """A definition that matches a pin, with its schemas' sets in that pin's order. The same object if they are."""
        if seen in pins:
            return seen
        pin = next((pin for pin in pins if not self.drift(entry, seen, [pin])), {})
        schemas = {name: in_order_of(pin[name], seen[name]) for name in seen.keys() & pin.keys() & set(_SCHEMAS)}
        return seen if all(seen[name] == schema for name, schema in schemas.items()) else {**seen, **schemas}


def _facet(field: str) -> str:
    """The core gives two facet names a meaning, which a server must not be able to borrow."""
    return "." + field if field in ("content", "target") or field.startswith(".") else field


def _blank_out(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _blank_out(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_blank_out(item, pattern) for item in value]
    return pattern.sub("<unpinned>", value) if isinstance(value, str) else value
