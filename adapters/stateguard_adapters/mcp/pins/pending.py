"""Definitions that wait for approval. A change seen in mid-session exists nowhere else."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence

from stateguard import Misuse
from stateguard.adapter import canonical, default_store_url, digest, open_store, quoted, require_version
from stateguard_adapters.mcp.pins.entries import Drift, EntryName, Forms
from stateguard_adapters.mcp.wire.messages import Json

VERSION = 1
_SECONDS = 90 * 86400
_SHOWN_SECONDS = 86400
_MOST_BYTES = 64 << 20


class Pending:
    """One server's changes. They are in the state folder whatever the store, so that `diff` always finds them."""

    def __init__(self, lock_path: str, name: str) -> None:
        self._store = open_store(default_store_url())
        self._space = f"pending/{digest(os.fsencode(os.path.realpath(lock_path)))[7:23]}/{quoted(name)}/"
        self._shown = self._space + "shown"
        self._source = "proxy"

    def begin_look(self) -> None:
        """A new look at the server replaces what the last look found. What a proxy saw stays."""
        self._source = "look"
        self.withdraw(EntryName(*row["entry"]) for row in self._rows() if row["source"] == "look")

    def record(self, drifts: Iterable[Drift]) -> None:
        """Replace what waits for each of these entries."""
        seen: Forms = {}
        for drift in drifts:
            seen.setdefault(drift.entry, []).append(drift.seen)
        if seen:
            stamp = {"version": VERSION, "source": self._source}
            rows = {
                _key(entry): json.dumps({**stamp, "entry": entry, "seen": forms}).encode()
                for entry, forms in seen.items()
            }
            self._store.put(self._space, rows, _SECONDS)
            self._store.trim("pending/", _MOST_BYTES)

    def load(self) -> Forms:
        return {EntryName(*row["entry"]): row["seen"] for row in self._rows()}

    def _rows(self) -> Iterator[Json]:
        for key in self._store.keys(self._space):
            if (row := self._store.get(self._space, key)) is not None:
                data = json.loads(row)
                require_version(data, VERSION, "the changes that wait for approval")
                yield data

    def withdraw(self, entries: Iterable[EntryName]) -> None:
        """These no longer wait."""
        if waiting := self._store.keys(self._space):
            rows = dict.fromkeys(set(waiting).intersection(map(_key, entries)))
            if rows:
                self._store.put(self._space, rows, 0)

    def settle(self, entries: Sequence[EntryName]) -> None:
        """These were approved."""
        self.withdraw(entries)
        self._store.put(self._shown, dict.fromkeys(map(_key, entries)), 0)

    def mark_shown(self, drifts: Sequence[Drift]) -> None:
        """Remember what `diff` showed, and nothing that it showed earlier."""
        rows: dict[str, bytes | None] = dict.fromkeys(self._store.keys(self._shown))
        if rows := {**rows, **_fingerprints(drifts)}:
            self._store.put(self._shown, rows, _SHOWN_SECONDS)

    def require_shown(self, drifts: Sequence[Drift]) -> None:
        """If `diff` has been run, what is approved without a question must be what it showed."""
        if self._store.keys(self._shown):
            for key, fingerprint in _fingerprints(drifts).items():
                if self._store.get(self._shown, key) != fingerprint:
                    raise Misuse("nothing was approved: this is not what `stateguard diff` last showed; run it again")

    def drop(self) -> None:
        self._store.drop(self._space)

    def close(self) -> None:
        self._store.close()


def _key(entry: EntryName) -> str:
    return quoted(str(entry))


def _fingerprints(drifts: Sequence[Drift]) -> dict[str, bytes]:
    facets: dict[str, list[object]] = {}
    for drift in drifts:
        facets.setdefault(_key(drift.entry), []).append(drift.after.facets)
    return {key: digest(canonical(forms)).encode() for key, forms in facets.items()}
