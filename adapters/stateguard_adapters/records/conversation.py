"""One agent's conversation with one set of tools.

All that a verdict needs is in the store, so any process can take any call.
"""

from __future__ import annotations

from typing import cast

from stateguard import Unverifiable
from stateguard.adapter import Referee, ordered_time, select, unverified
from stateguard_adapters.records.calls import Call
from stateguard_adapters.records.catalog import Catalog
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.repeating import hands_out_a_handle
from stateguard_adapters.records.replies import Reply
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.write import Context, Write


class Conversation:
    """Each call comes from a `Catalog`. The methods may be called from several threads at once."""

    def __init__(self, referee: Referee, scope: str) -> None:
        self._context = Context(referee, scope, Remembered(referee, scope), {})

    def remember(self, read: Call, reply: Reply, started: float) -> None:
        """Record what a call that began at an `ordered_time` showed, if a write could come to depend on it."""
        catalog = cast(Catalog, read.manifest)
        if catalog.is_worth_remembering(read) and not self._has_a_handle(catalog, read, reply):
            self._context.remembered.add(catalog, read, reply, started)

    def take_baselines(self, call: Call, replays: Replays) -> None:
        """Make the reads that a rule sends with this one. They come first, so that none is newer than it."""
        catalog, started, context = cast(Catalog, call.manifest), ordered_time(), self._context
        tools = call.rule.get("baseline", ())
        reads = [
            catalog.call(tool, {name: call.arguments.get(name) for name in catalog.required(tool)}) for tool in tools
        ]
        reads = list(filter(catalog.is_worth_remembering, reads))
        answers = replays.together(reads) if reads else {}
        for read in reads:
            if isinstance(answer := answers[read.key], Unverifiable):  # the agent's own read is no less good for that
                context.referee.note("unrecorded", "warning", scope=context.scope, tool=read.tool, code=answer.code)
            else:
                context.remembered.add(catalog, read, answer, started, baseline=True)

    def write(self, call: Call, replays: Replays, arrived: float) -> Write | None:
        """Plan a call that was decided on at the `ordered_time` `arrived`. None if no read is held against it."""
        catalog, context = cast(Catalog, call.manifest), self._context
        is_off = "unless" in call.rule and any(flag is True for flag in select(call.arguments, call.rule["unless"])[:1])
        if is_off or not (catalog.is_inferred(call) or catalog.read_dependencies(call.tool)):
            return None
        try:
            return Write(context, call, replays, arrived)
        except Unverifiable as cause:
            context.referee.refuse(unverified(call.tool, cause), scope=context.scope, tool=call.tool)
            return None

    @staticmethod
    def _has_a_handle(catalog: Catalog, read: Call, reply: Reply) -> bool:
        if "read_only" in read.rule or not catalog.takes_handles or reply.error is not None:
            return False
        return hands_out_a_handle(read, catalog.tree_of(read.tool, reply.body))
