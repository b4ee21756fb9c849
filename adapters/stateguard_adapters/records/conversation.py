"""One agent's conversation with one set of tools.

All that a verdict needs is in the store, so any process can take any call.
"""

from __future__ import annotations

import contextlib
from typing import cast

from stateguard import Unverifiable
from stateguard.adapter import Referee, ordered_time, select, unverified
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import hands_out_a_handle
from stateguard_adapters.records.memory.family import ALONE, Family
from stateguard_adapters.records.memory.history import History, Occasion
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.writing.plan import Approval
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.write import Context, Write


class Conversation:
    """Each call comes from a `Catalog`. The methods may be called from several threads at once."""

    def __init__(self, referee: Referee, scope: str, family: Family = ALONE) -> None:
        remembered = Remembered(referee, scope, family)
        self._context = Context(referee, scope, remembered, {})
        self._history = History(referee.store, scope, remembered)

    def remember(self, read: ParsedCall, reply: Reply | None, started: float, occasion: Occasion | None = None) -> None:
        """Record what a call that began at an `ordered_time` showed, if a write could come to depend on it."""
        catalog = cast(Catalog, read.catalog)
        if occasion:
            with contextlib.suppress(Unverifiable):
                self._history.catch_up(catalog, occasion)
        if reply is None or (occasion and occasion.needs_approval and "read_only" not in read.rule):
            return
        if catalog.is_worth_remembering(read) and not self._has_a_handle(catalog, read, reply):
            self._context.remembered.add(catalog, read, reply, started)

    def take_baselines(self, call: ParsedCall, replays: Replays) -> None:
        """Make the reads that a rule sends with this one. They come first, so that none is newer than it."""
        catalog, started, context = cast(Catalog, call.catalog), ordered_time(), self._context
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

    def write(
        self, call: ParsedCall, replays: Replays, arrived: float, occasion: Occasion | None = None
    ) -> Write | None:
        """Plan a call that was decided on at the `ordered_time` `arrived`. None if no read is held against it."""
        context, approval = self._context, cast(Approval, None)
        if not self._is_held_to_reads(call):
            return None
        try:
            if occasion:
                self._history.catch_up(cast(Catalog, call.catalog), occasion)
            if occasion and occasion.needs_approval:
                asked = self._history.asked(occasion)
                arrived, approval = asked or arrived, "bound" if asked else "unbound"
            return Write(context, call, replays, arrived, approval)
        except Unverifiable as cause:
            context.referee.refuse(unverified(call.tool, cause), scope=context.scope, tool=call.tool)
            return None

    def bind(self, call: ParsedCall, replays: Replays, occasion: Occasion) -> None:
        """Hold a call that is about to be put before a person to its thing as that is now, read or not.

        If this fails, the call is refused once after its approval.
        """
        if self._is_held_to_reads(call):
            with contextlib.suppress(Unverifiable):
                Write(self._context, call, replays, occasion.decided).bind()
                self._history.note_asked(occasion)

    @staticmethod
    def _is_held_to_reads(call: ParsedCall) -> bool:
        catalog = cast(Catalog, call.catalog)
        is_off = "unless" in call.rule and any(flag is True for flag in select(call.arguments, call.rule["unless"])[:1])
        return not is_off and bool(catalog.is_inferred(call) or catalog.read_dependencies(call.tool))

    @staticmethod
    def _has_a_handle(catalog: Catalog, read: ParsedCall, reply: Reply) -> bool:
        if "read_only" in read.rule or not catalog.takes_handles or reply.error is not None:
            return False
        return hands_out_a_handle(read, catalog.tree_of(read.tool, reply.body))
