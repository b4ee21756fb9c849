"""What a write was told when it was last refused, and whether the agent has done that since."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any, NamedTuple

from stateguard.adapter import digest, ordered_time
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.memory.belief import Rows
from stateguard_adapters.records.writing.plan import Plan

_MOST_KEYS = 256


class Told(NamedTuple):
    """The last refusal of a write, as it is stored."""

    at: float
    #: The reads that it named, each a tool and its arguments.
    reads: list[list[Any]]
    #: Whether it stands until the first of them is made, although nothing that was read need differ any longer.
    is_standing: bool
    #: The key of the call that was sent, if the server refused the precondition in it.
    rejected: str


class Retry:
    """Two writes count as the same if they have the same tool and name the same things."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._catalog = plan.write.call.catalog
        named = [plan.write.call.tool, *(key.text for key in plan.write.own_keys[:_MOST_KEYS])]
        self._row = "t/" + digest(ascii(named).encode())[7:39]
        stored = plan.remembered.get(self._row) if self._row in plan.rows else None
        self.told = Told(*stored) if isinstance(stored, list) and len(stored) == len(Told._fields) else None

    @cached_property
    def has_read_again(self) -> bool:
        return self.told is not None and bool(self.told.reads) and self._has_made(self.told.reads, self.told.at)

    @property
    def outstanding(self) -> ParsedCall | None:
        """The read that has to be made before the write can pass, whether or not anything still differs."""
        told = self.told
        if told and told.is_standing and not self._has_made(told.reads[:1], told.at):
            return ParsedCall(self._catalog, *told.reads[0])
        return None

    def tell(self, reads: list[ParsedCall], *, is_standing: bool = False, rejected: str = "") -> None:
        """Store what a refusal names."""
        told = Told(ordered_time(), [[read.tool, read.arguments] for read in reads], is_standing, rejected)
        self._plan.remembered.put(self._catalog, {self._row: json.dumps(told).encode()})

    @property
    def forgotten(self) -> Rows:
        """The rows to store once the write has run."""
        return {self._row: None} if self.told else {}

    def _has_made(self, reads: list[list[Any]], since: float) -> bool:
        """Another read of the same tool will do, if it shows what the write is about."""
        plan = self._plan
        made = [belief for belief in plan.beliefs if belief.was_seen and belief.answered > since]
        made += [belief for belief in plan.holding if belief.is_lent and belief.answered > since]
        keys = {belief.call.key for belief in made}
        tools = {belief.call.tool for belief in plan.holding if belief.call.key in keys}
        return all(ParsedCall(self._catalog, tool, arguments).key in keys or tool in tools for tool, arguments in reads)
