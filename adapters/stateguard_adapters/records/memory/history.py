"""Rebuild from a conversation's messages the reads that its store lacks, as after a resume on another machine.

The id of each call that the guard sees is noted in `scope/SCOPE`. What the store knows always stands, so a history
that was cut or edited takes nothing from it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple

from stateguard.adapter import digest, quoted
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.judging.own_changes import past_write
from stateguard_adapters.records.memory import journal
from stateguard_adapters.records.memory.belief import parts_of
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.values import Json

_SECONDS = 30 * 86400
_STEP = 1e-4


class PastCall(NamedTuple):
    """A call in the messages that was answered without an error. Its tool is empty if it went to another server."""

    id: str
    tool: str
    arguments: Json
    reply: Callable[[], Reply]


class Occasion(NamedTuple):
    """What a framework knows of a call, and a proxy does not."""

    id: str
    #: The `ordered_time` at which the model's reply was first heard of.
    decided: float
    #: Gives the calls of earlier replies, newest first.
    earlier: Callable[[], Iterable[PastCall]] = tuple
    needs_approval: bool = False


class History:
    """One scope's. The methods raise `Unverifiable` if the store is down."""

    def __init__(self, remembered: Remembered) -> None:
        self._store = remembered.referee.store
        self._space = "scope/" + quoted(remembered.scope)
        self._remembered = remembered
        self._last_looked_at = ""
        self._mutex = threading.Lock()

    def catch_up(self, catalog: Catalog, occasion: Occasion) -> None:
        """Take in the calls that were made elsewhere, and note this one. Each message is looked at once."""
        with self._mutex:
            fresh = list(takewhile(lambda past: past.id != self._last_looked_at, occasion.earlier()))
            unseen = [
                past
                for past in reversed(fresh)
                if past.tool in catalog.tools and self._store.get(self._space, _key("call", past.id)) is None
            ]
            if unseen:
                self._rebuild(catalog, unseen, occasion.decided)
            ids = [occasion.id, *(past.id for past in unseen)]
            self._store.put(self._space, {_key("call", name): b"" for name in ids}, _SECONDS)
            self._last_looked_at = fresh[0].id if fresh else self._last_looked_at

    def note_asked(self, occasion: Occasion) -> None:
        """Record that a call waits for approval, and when it was decided on: another process may resume it."""
        self._store.put(self._space, {_key("asked", occasion.id): repr(occasion.decided).encode()}, _SECONDS)

    def asked(self, occasion: Occasion) -> float | None:
        """When a call was decided on, if this store saw its approval being asked for."""
        stored = self._store.get(self._space, _key("asked", occasion.id))
        return float(stored) if stored else None

    def _rebuild(self, catalog: Catalog, unseen: list[PastCall], decided: float) -> None:
        """They are dated before all that the store has, so that none of them can excuse a change."""
        remembered = self._remembered
        stored = [parts_of(row) for row in remembered.rows("r/")]
        known = {name.call for name in stored} | {call.key for call, _ in remembered.dropped().calls(catalog, ())}
        start = min([decided, *(name.answered for name in stored)]) - 1 - len(unseen) * _STEP
        calls = [(ParsedCall(catalog, past.tool, past.arguments), past) for past in unseen]
        latest = {call.key: past for call, past in calls}
        for number, (call, past) in enumerate(calls):
            moment = start + number * _STEP
            if roles.is_worth_remembering(call):
                if call.key not in known and latest[call.key] is past:
                    remembered.add(call, past.reply(), {"started": moment}, moment)
            # A message does not prove that a write ran. So it explains only the very values that it gave.
            elif (write := Operation(call)).effect in ("set", "replace", "add", "extend") and not handles_secrets(call):
                row = journal.ended(journal.begun(call, moment), moment)
                remembered.put(catalog, {row: journal.encoded(past_write(write))})


def _key(kind: str, call_id: str) -> str:
    return f"{kind}/{digest(call_id.encode(errors='replace'))[7:31]}"
