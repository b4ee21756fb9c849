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
from stateguard_adapters.hooks.flow.narrowing import MOST_FILES
from stateguard_adapters.hooks.flow.outcome import rewritten
from stateguard_adapters.hooks.flow.shown import file_lines, shown_lines

_MOST_GLIMPSED = 2000


class Reads:
    """`state` is what the last hook stored, and `known` are the files in the ledger."""

    def __init__(
        self,
        event: Event,
        guard: ToolGuard,
        turn: str | None,
        state: Mapping[str, Any],
        known: Collection[str],
    ) -> None:
        self._event, self._guard, self._turn, self._known = event, guard, turn, known
        #: Files of which the agent has had one look, at a part. The ledger holds changes against the whole.
        self.glimpsed: list[str] = state.get("glimpsed", [])
        #: Files whose next read is taken on trust, each with its signature at the time of the refusal.
        self._trusted: dict[str, str] = state.get("trusted", {})
        #: Reads whose output went to a script of the model's, until it is known what the script showed.
        self._relayed: list[dict[str, Any]] = state.get("relayed", [])

    def state(self) -> dict[str, object]:
        """What the next hook needs."""
        glimpsed, relayed = self.glimpsed[-_MOST_GLIMPSED:], self._relayed[-MOST_FILES:]
        return {"trusted": self._trusted, "glimpsed": glimpsed, "relayed": relayed}

    def knows_whole(self, paths: Collection[str]) -> None:
        self.glimpsed[:] = [path for path in self.glimpsed if path not in paths]

    def advice(self, path: str, spans: Sequence[tuple[int, int]] | None) -> str:
        """The reads that would clear a refusal over a file."""
        from stateguard_adapters.hooks.flow.advice import reads_to_make

        order, provable = reads_to_make(
            type(self._event), File(path).path, spans, again=self._guard.has_read(File(path))
        )
        if not provable:
            self._trusted[os.path.realpath(path)] = stamp(path)
        return order

    def shows(self, file: dict[str, Any]) -> list[Shows]:
        """What the call that has just ended showed of a file."""
        path, event = file["path"], self._event
        if os.path.realpath(path) in self._known and (mark := event.relay_mark()) is not None:
            state = stamp(path) if rewritten(file) else file["signature"]
            self._relayed.append({"path": path, "cuts": file["cuts"], "state": state, "mark": mark, "turn": self._turn})
            return []
        return self._shown_in(event.output(), file)

    def show_relayed(self) -> None:
        """Count the reads of earlier turns as far as their lines reached the model."""
        relayed = cache(self._event.relayed)
        for read in [read for read in self._relayed if read["turn"] != self._turn]:
            self._relayed.remove(read)
            if read["state"] == stamp(read["path"]) and (shows := self._shown_in(relayed(read["mark"]), read)):
                self._guard.begin(Call(self._event.shell, {}, turn=read["turn"], shows=shows)).finish()

    def _shown_in(self, output: str | None, file: dict[str, Any]) -> list[Shows]:
        path = file["path"]
        resource, real = File(path), os.path.realpath(path)
        if output is None or not os.path.isfile(path) or self._trusted.pop(real, None) == stamp(path):
            self.knows_whole([real])
            return [Shows(resource)]
        lines = file_lines(path)
        parts = [] if lines is None else shown_lines(lines, file["cuts"], output)
        if not parts and output.strip() and real not in self._known:
            parts = [slice(0, 0)]  # any first look gives later changes something to be held against
        if parts and real in self.glimpsed:
            self.glimpsed.remove(real)
        elif parts and None not in parts and real not in self._known:
            self.glimpsed.append(real)
        return [Shows(resource, lines=part) for part in parts]
