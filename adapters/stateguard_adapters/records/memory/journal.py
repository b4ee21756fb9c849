"""The agent's latest writes, and what its refused ones were told to read. The rows hold digests, and no content.

A write's row is `j/STARTED/CALL/ENDED`. It is stored before the write is sent, without the last part, so a row that
still lacks it is of a write whose outcome nobody heard.
"""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple

from stateguard.adapter import ordered_time
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.own_changes import PastWrite, mark
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.digests import is_hidden
from stateguard_adapters.records.replies.trees import text_of
from stateguard_adapters.records.values import leaves, words_in

_MOST_WORDS = 5000

Rows = dict[str, bytes | None]


class Told(NamedTuple):
    """The last refusal of a write."""

    at: float
    #: The reads that it named, each a tool and its arguments.
    reads: list[list[Any]]
    #: Whether it stands until they are made, although nothing that was read need differ any longer.
    is_standing: bool = False
    #: The key of the call that was sent, if the server refused the precondition in it.
    rejected: str = ""


class Journal:
    """As of one listing of the scope's rows."""

    def __init__(self, remembered: Remembered, catalog: Catalog, keys: list[str]) -> None:
        self._remembered = remembered
        self._catalog = catalog
        self._keys = keys
        self.rows = [key for key in keys if key[0] == "j"]
        self._loaded: dict[str, PastWrite | None] = {}

    def since(self, moment: float, *, but: str | None = None) -> list[PastWrite]:
        """The writes that had not ended at a moment."""
        rows = [key for key in self._keys if key[0] in "jw" and _ended(key) > moment and key != but]
        for key in rows:
            if key not in self._loaded:
                self._loaded[key] = self._load(key)
        return [write for key in rows if (write := self._loaded[key])]

    def unanswered(self, call: ParsedCall) -> list[str]:
        """The rows of this very call that never got their answer."""
        return [key for key in self.rows if key.endswith(f"/{call.key}/")]

    def ran_since(self, call: ParsedCall, moment: float) -> bool:
        return any(key.split("/")[2] == call.key and moment < _ended(key) < math.inf for key in self.rows)

    def told(self, row: str) -> Told | None:
        stored = self._remembered.get(row) if row in self._keys else None
        return Told(*stored) if isinstance(stored, list) and len(stored) == len(Told._fields) else None

    def _load(self, key: str) -> PastWrite | None:
        stored = self._remembered.get(key)
        if isinstance(stored, dict):
            said, shown, keys, checked = (frozenset(stored.get(name, "").split()) for name in PastWrite._fields[:4])
            return PastWrite(said, shown, keys, checked, stored.get("removes", False))
        # Release 0.2 kept the call and its reply.
        if isinstance(stored, list) and len(stored) == 3 and not any(is_hidden(leaf) for _, leaf in leaves(stored)):
            return past_write(Operation(self._catalog.call(stored[0], stored[1])), words_in(text_of(stored[2])))
        return None


def past_write(
    write: Operation, shown: set[str] | None = None, made: set[str] | None = None, checked: frozenset[str] = frozenset()
) -> PastWrite:
    keys = (
        {key.text for key in write.keys if key.identifies}
        | {key.text.rpartition("/")[2] for key in write.keys if key.identifies}
        | write.aliases.keys()
        | (made or set())
    )
    said, words, marks = (frozenset(map(mark, sorted(part)[:_MOST_WORDS])) for part in (write.said, shown or (), keys))
    return PastWrite(said, words, marks, checked, write.effect != "add")


def begun(call: ParsedCall, write: PastWrite) -> tuple[str, bytes]:
    """The row of a write that is about to be sent."""
    return f"j/{ordered_time():.6f}/{call.key}/", _encoded(write)


def ended(row: str, write: PastWrite) -> tuple[str, bytes]:
    """The row that replaces it once the write is answered."""
    return f"{row}{ordered_time():.6f}", _encoded(write)


def dated(call: ParsedCall, write: PastWrite, moment: float) -> tuple[str, bytes]:
    """The row of a write that was made and answered at an earlier time."""
    return f"j/{moment:.6f}/{call.key}/{moment:.6f}", _encoded(write)


def telling(row: str, reads: list[ParsedCall], *, is_standing: bool = False, rejected: str = "") -> Rows:
    told = Told(ordered_time(), [[read.tool, read.arguments] for read in reads], is_standing, rejected)
    return {row: json.dumps(told).encode()}


def _encoded(write: PastWrite) -> bytes:
    words = {name: " ".join(getattr(write, name)) for name in PastWrite._fields[:4]}
    return json.dumps({"version": 1, **words, "removes": write.removes}).encode()


def _ended(key: str) -> float:
    return float(key.rpartition("/")[2] or math.inf)
