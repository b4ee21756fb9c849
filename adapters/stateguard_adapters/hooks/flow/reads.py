"""Which lines of which files a conversation's reads have brought before the model."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from stateguard.tools import Call, Shows, ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.advice import reads_to_make
from stateguard_adapters.hooks.flow.narrowing import MOST_LOCKED
from stateguard_adapters.hooks.flow.pending import PendingAccess
from stateguard_adapters.hooks.flow.shown import file_lines, shown_lines
from stateguard_adapters.workspace.plans.plan import Cut


class Reads:
    """Turns a call's output into what it showed. `state` is what the last hook stored."""

    def __init__(
        self, event: Event, guard: ToolGuard, turn: str | None, state: Mapping[str, Any], known: Collection[str]
    ) -> None:
        self._event, self._guard, self._turn, self._known = event, guard, turn, known
        #: Files whose next read is taken on trust, each with its stamp at the time of the refusal.
        self._trusted: dict[str, str] = dict(state.get("trusted", {}))
        #: Reads whose output went to a script of the model's, until it is known what the script showed.
        self._relayed: list[dict[str, Any]] = list(state.get("relayed", []))

    def state(self) -> dict[str, object]:
        """What the next hook needs."""
        return {"trusted": self._trusted, "relayed": self._relayed[-MOST_LOCKED:]}

    def advice(self, path: str, spans: Sequence[tuple[int, int]] | None = None) -> str:
        """Name the reads that would clear a refusal over these lines of a file, or over all of it."""
        file = File(path)
        order, is_provable = reads_to_make(type(self._event), file.path, spans, again=self._guard.has_read(file))
        if not is_provable:
            self._trusted[os.path.realpath(path)] = stamp(path)
        return order

    def shows(self, read: PendingAccess) -> list[Shows]:
        """What the call that has just ended showed of a file."""
        path, event = read.path, self._event
        if os.path.realpath(path) in self._known and (mark := event.relay_mark()) is not None:
            state = stamp(path) if read.was_rewritten() else read.signature
            self._relayed.append({"path": path, "cuts": read.cuts, "state": state, "mark": mark, "turn": self._turn})
            return []
        return self._shown_in(event.output(), path, read.cuts)

    def show_relayed(self) -> None:
        """Count the reads of earlier turns as far as their lines reached the model."""
        relayed = cache(self._event.relayed)
        for read in [read for read in self._relayed if read["turn"] != self._turn]:
            self._relayed.remove(read)
            is_unchanged = read["state"] == stamp(read["path"])
            if is_unchanged and (shows := self._shown_in(relayed(read["mark"]), read["path"], read["cuts"])):
                self._guard.begin(Call(self._event.shell, {}, turn=read["turn"], shows=shows)).finish()

    def _shown_in(self, output: str | None, path: str, cuts: Sequence[Cut]) -> list[Shows]:
        file, real = File(path), os.path.realpath(path)
        if output is None or not os.path.isfile(path) or self._trusted.pop(real, None) == stamp(path):
            return [Shows(file)]
        lines = file_lines(path)
        parts = [] if lines is None else shown_lines(lines, cuts, output)
        if not parts and output.strip() and real not in self._known:
            parts = [slice(0, 0)]  # any first look gives later changes something to be held against
        return [Shows(file, lines=part) for part in parts]
