"""What a write was told when it was last refused, and whether the agent has done that since."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from stateguard.adapter import digest
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.memory.journal import Rows, Told, telling
from stateguard_adapters.records.writing.plan import Plan

_MOST_KEYS = 256


class Retry:
    """Two writes count as the same if they have the same tool and name the same things."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        named = [plan.write.call.tool, *(key.text for key in plan.own_keys[:_MOST_KEYS])]
        self._row = "t/" + digest(ascii(named).encode())[7:39]
        self.told: Told | None = plan.journal.told(self._row)

    @cached_property
    def has_read_again(self) -> bool:
        return self.told is not None and bool(self.told.reads) and self._has_made(self.told.reads, self.told.at)

    @property
    def outstanding(self) -> ParsedCall | None:
        """The read that has to be made before the write can pass, whether or not anything still differs."""
        told = self.told
        if told and told.is_standing and not self._has_made(told.reads[:1], told.at):
            return self._plan.catalog.call(*told.reads[0])
        return None

    def tell(self, reads: list[ParsedCall], *, is_standing: bool = False, rejected: str = "") -> None:
        rows = telling(self._row, reads, is_standing=is_standing, rejected=rejected)
        self._plan.remembered.put(self._plan.catalog, rows)

    @property
    def forgotten(self) -> Rows:
        """The rows to store once the write has run."""
        return {self._row: None} if self.told else {}

    def _has_made(self, reads: Iterable[list[Any]], since: float) -> bool:
        """Another read of the same tool will do, if it shows what the write is about."""
        plan = self._plan
        made = [belief for belief in plan.beliefs if belief.about is None and belief.answered > since]
        made += [belief for belief in plan.holding if belief.is_lent and belief.answered > since]
        keys = {belief.call.key for belief in made}
        tools = {belief.call.tool for belief in plan.holding if belief.call.key in keys}
        return all(plan.catalog.call(tool, arguments).key in keys or tool in tools for tool, arguments in reads)
