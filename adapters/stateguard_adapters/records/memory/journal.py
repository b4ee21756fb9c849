"""The agent's latest writes. The rows hold digests, and no content.

A write's row is `j/STARTED/CALL/ENDED`. It is stored before the write is sent, without the last part, so a row that
still lacks it is of a write whose outcome nobody heard.
"""

from __future__ import annotations

import json
import math
from functools import cached_property

from stateguard.adapter import ordered_time
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.judging.own_changes import PastWrite
from stateguard_adapters.records.memory import upgrade
from stateguard_adapters.records.memory.remembered import Remembered

_WORD_LISTS = ("said", "shown", "keys", "checked")


class Journal:
    """As of one listing of the scope's rows."""

    def __init__(self, remembered: Remembered, catalog: Catalog, rows: list[str]) -> None:
        self._remembered = remembered
        self._catalog = catalog
        self._rows = rows
        self._loaded: dict[str, PastWrite | None] = {}

    def since(self, moment: float, *, but: str | None = None) -> list[PastWrite]:
        """The writes that had not ended at a moment."""
        rows = [row for row, ended in self._ends.items() if ended > moment and row != but]
        self._loaded |= {row: self._load(row) for row in rows if row not in self._loaded}
        return [write for row in rows if (write := self._loaded[row])]

    def unanswered(self, call: ParsedCall) -> list[str]:
        """The rows of this very call that never got their answer."""
        return [row for row in self._ends if row.endswith(f"/{call.key}/")]

    def ran_since(self, call: ParsedCall, moment: float) -> bool:
        return any(moment < ended < math.inf and f"/{call.key}/" in row for row, ended in self._ends.items())

    @cached_property
    def _ends(self) -> dict[str, float]:
        """When each write was answered. One that never was has not ended."""
        return {row: float(row.rpartition("/")[2] or math.inf) for row in self._rows if row[0] in "jw"}

    def _load(self, row: str) -> PastWrite | None:
        stored = self._remembered.get(row)
        if not isinstance(stored, dict):
            return upgrade.written(self._catalog, stored)
        said, shown, keys, checked = (frozenset(stored.get(name, "").split()) for name in _WORD_LISTS)
        return PastWrite(said, shown, keys, checked, stored.get("removes", False))


def begun(call: ParsedCall, moment: float | None = None) -> str:
    """The row of a write that is about to be sent."""
    return f"j/{moment or ordered_time():.6f}/{call.key}/"


def ended(row: str, moment: float | None = None) -> str:
    """The row that replaces it once the write is answered."""
    return f"{row}{moment or ordered_time():.6f}"


def encoded(write: PastWrite) -> bytes:
    words = {name: " ".join(getattr(write, name)) for name in _WORD_LISTS}
    return json.dumps({"version": 1, **words, "removes": write.removes}).encode()
