"""Learn which fields of a reply move by themselves, so that an inferred dependency never traps the agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from stateguard_adapters.mcp.state import stamps
from stateguard_adapters.mcp.state.fields import Field
from stateguard_adapters.mcp.state.write import Write

Fields = Mapping[str, Field]

_SHORT_PAUSE = 0.02
_ONE_TICK = 1.05
_MOST_LEARNT = 64


class Moving:
    """Judges the fields of one item. `look(round)` replays its read, and `place` is where that shows such items."""

    def __init__(self, write: Write, tool: str, place: str, now: Fields, look: Callable[[str], Fields]) -> None:
        self._write = write
        self._tool = tool
        self._place = f"{tool} {place}"
        self._now = now
        self._look = look

    def among(self, differing: set[str], row: str) -> set[str]:
        """Those of the fields that are no news. `row` names the reply that they differ from."""
        possible = {name for name in differing if self._is_harmless(name)}
        found = {name for name in possible if stamps.is_a_time_of_access(name, self._now[name])}
        if clocks := {name for name in possible - found if self._could_be_a_clock(name)}:
            found |= self._learn(clocks, wait=clocks == differing - found)
        if (rest := differing - found) and rest <= possible and self._never_rest(rest, row):
            return differing
        return found

    def _is_harmless(self, name: str) -> bool:
        field = self._now.get(name)
        return (
            field is not None and not stamps.marks_a_change(name, field) and not self._write.effects.sets(name, field)
        )

    def _could_be_a_clock(self, name: str) -> bool:
        if stamps.is_named_like_a_clock(name, self._now[name]):
            return True
        # Where it is not known which field the write goes to, it might be this one.
        placed = "~" in name or self._write.effects.is_placed(self._now)
        return placed and stamps.looks_like_a_stamp(self._now[name])

    def _learn(self, clocks: set[str], *, wait: bool) -> set[str]:
        known = self._write.remembered.note("moving " + self._place) or []
        doubtful = clocks.difference(known)
        for index, pause in enumerate((0, _SHORT_PAUSE, _ONE_TICK)):
            # A clock may count whole seconds. Waiting for it is no use if the call is refused anyway.
            if not doubtful or (pause and not wait):
                break
            if pause < _ONE_TICK or all(stamps.is_now(self._now[name]) for name in doubtful):
                time.sleep(pause)
                doubtful -= self._moved(self._now, self._look(f"again {index}"))
        if learnt := sorted(clocks.difference(known, doubtful)):
            self._write.remembered.write_notes({"moving " + self._place: [*known, *learnt][-_MOST_LEARNT:]})
            self._write.note("learnt", read=self._tool, fields=learnt)
        return clocks - doubtful

    def _never_rest(self, fields: set[str], row: str) -> bool:
        """The way out where no read could clear a refusal, as when reading bumps a view count.

        The agent must have been refused over these fields and have read again. Nothing is learnt: at each
        write, each of them has to differ in three replays in a row.
        """
        if not self._write.effects.is_placed(self._now):
            return False
        name = f"refused {self._place} {sorted(fields)}"
        refused_at = self._write.remembered.note(name)
        if refused_at in (None, row):
            self._write.remembered.write_notes({name: row})
            return False
        second, third = self._look("again 0"), self._look("once more")
        if not fields <= self._moved(self._now, second) & self._moved(second, third):
            return False
        self._write.note("restless", "warning", read=self._tool, fields=sorted(fields))
        return True

    @staticmethod
    def _moved(one: Fields, other: Fields) -> set[str]:
        return {name for name in one.keys() & other.keys() if one[name].digest != other[name].digest}
