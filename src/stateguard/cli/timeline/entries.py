"""Turn audit events into entries that can be shown, whatever their kind and however damaged."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, cast

from stateguard.core.compare import Change, Kind, describe
from stateguard.core.system.audit import Event
from stateguard.core.text import visible
from stateguard.stores import Store
from stateguard.stores.content import Texts

REFUSALS = ("refusal", "observed")
_CHECKS = ("check", "pinned", "approved")
_TITLES = {
    "check": "checked",
    "pass": "passed",
    "refusal": "refused",
    "observed": "would refuse",
    "stale": "went stale",
}
_SHOWN_APART = ("version", "time", "event", "level", "uris", "changes", "added_ms")
_MOST_DIFF_LINES = 400
_LATEST_TIME = 2**35


@dataclass(frozen=True, slots=True)
class LogEntry:
    """An event, with those of its fields checked that the commands rely on."""

    #: The place in the log, counted from 1.
    number: int
    event: Event
    time: float | None
    uris: list[str]
    changes: list[Change]
    #: For a refusal, the number and time of the check that it rests on, if the log still has it.
    checked: tuple[int, float] | None = None

    def text(self, name: str) -> str:
        """A field as text, or empty."""
        value = self.event.get(name)
        return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    @property
    def name(self) -> str:
        return self.text("event") or "unnamed"

    @property
    def title(self) -> str:
        return _TITLES.get(self.name) or visible(self.name.replace("_", " "))

    @property
    def tone(self) -> str:
        """One of `refusal`, `warning`, `pass` and `note`."""
        if self.name in ("refusal", "pass"):
            return self.name
        return "warning" if self.text("level") == "warning" or self.name in ("blind_write", "stale") else "note"

    @property
    def resources(self) -> list[str]:
        return [*(change.uri for change in self.changes), *self.uris]

    @property
    def details(self) -> dict[str, str]:
        """The remaining fields, safe to print. A ticket's id is cut short."""
        texts = {name: self.text(name) for name in self.event if name not in _SHOWN_APART}
        return {visible(name): visible(text[:8] if name == "ticket" else text) for name, text in texts.items() if text}


def local(time: float | None, pattern: str) -> str:
    """A time in this machine's zone, as `strftime` has it."""
    return "?" if time is None else datetime.fromtimestamp(time).astimezone().strftime(pattern)


def entries(events: Iterable[Event], *, tie: bool = True) -> Iterator[LogEntry]:
    """Number the events. With `tie`, each refusal is tied to its check, which takes memory for each resource."""
    checks: dict[tuple[str, str], tuple[int, float]] = {}
    for number, event in enumerate(events, 1):
        time = event.get("time")
        time = time if isinstance(time, int | float) and 86400 < time < _LATEST_TIME else None
        uris = [uri for uri in _items(event.get("uris")) if isinstance(uri, str)]
        changes = [_change(data) for data in _items(event.get("changes")) if isinstance(data, dict)]
        entry = LogEntry(number, event, time, uris, changes)
        if not tie:
            yield entry
            continue
        # A fragment names one item of what was checked.
        names = [entry.text("ticket")] if entry.text("ticket") else [uri.partition("#")[0] for uri in entry.resources]
        keys = [(entry.text("scope"), name) for name in names]
        if entry.name in _CHECKS and time is not None:
            checks.update(dict.fromkeys(keys, (number, time)))
        elif entry.name in REFUSALS:
            entry = replace(entry, checked=next((checks[key] for key in keys if key in checks), None))
        yield entry


def with_diffs(entry: LogEntry, store: Store | None) -> LogEntry:
    """Add the diffs, as far as the store still has the texts."""
    find = partial(_recall, store, entry.text("scope"))
    changes = [replace(change, diff=describe(change, find, _MOST_DIFF_LINES)) for change in entry.changes]
    return replace(entry, changes=changes)


def _recall(store: Store | None, scope: str, wanted: str) -> bytes | None:
    return Texts(store, scope).read(wanted) if store and wanted.isascii() and wanted.isprintable() else None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _change(data: dict[str, Any]) -> Change:
    pairs = data["facets"].items() if isinstance(data.get("facets"), dict) else ()
    facets = {
        name: (pair[0], pair[1])
        for name, pair in pairs
        if len(_items(pair)) == 2 and all(isinstance(side, str | None) for side in pair)
    }
    return Change(str(data.get("uri", "")), cast(Kind, visible(str(data.get("kind", "changed")))), facets=facets)
