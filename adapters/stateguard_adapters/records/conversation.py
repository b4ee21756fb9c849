"""One agent's conversation with one set of tools.

All that a verdict needs is in the store, so any process can take any call.
"""

from __future__ import annotations

import contextlib

from stateguard import Unverifiable
from stateguard.adapter import Referee, ordered_time, select, unverified
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import hands_out_a_handle
from stateguard_adapters.records.memory.family import ALONE, Family
from stateguard_adapters.records.memory.history import History, Occasion
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.writing.approval import Approval, bind
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.verdict import Clocks
from stateguard_adapters.records.writing.write import Write


class Conversation:
    """Each call comes from a `Catalog`. The methods may be called from several threads at once."""

    def __init__(self, referee: Referee, scope: str, family: Family = ALONE) -> None:
        self._referee = referee
        self._scope = scope
        self._remembered = Remembered(referee, scope, family)
        self._history = History(self._remembered)
        self._clocks: Clocks = {}

    def remember(self, read: ParsedCall, reply: Reply | None, started: float, occasion: Occasion | None = None) -> None:
        """Record what a call that began at an `ordered_time` showed, if a write could come to depend on it."""
        if occasion:
            with contextlib.suppress(Unverifiable):
                self._history.catch_up(read.catalog, occasion)
        if reply is None or (occasion and occasion.needs_approval and "read_only" not in read.rule):
            return
        if roles.is_worth_remembering(read) and not hands_out_a_handle(read, reply):
            self._remembered.add(read, reply, {"started": started})

    def take_baselines(self, call: ParsedCall, replays: Replays) -> None:
        """Make the reads that a rule sends with this one. They come first, so that none is newer than it."""
        catalog = call.catalog
        reads = (
            ParsedCall(catalog, tool, {name: call.arguments.get(name) for name in catalog.required(tool)})
            for tool in call.rule.get("baseline", ())
        )
        if not (wanted := list(filter(roles.is_worth_remembering, reads))):
            return
        head = {"started": ordered_time(), "about": []}
        answers = replays.together(wanted)
        for read in wanted:
            if isinstance(answer := answers[read.key], Unverifiable):  # the agent's own read is no less good for that
                self._referee.note("unrecorded", "warning", scope=self._scope, tool=read.tool, code=answer.code)
            else:
                self._remembered.add(read, answer, head)

    def write(
        self, call: ParsedCall, replays: Replays, decided: float, occasion: Occasion | None = None
    ) -> Write | None:
        """Plan a call that was decided on at an `ordered_time`. None if no read is held against it."""
        if not _is_held_to_reads(call):
            return None
        approval: Approval = None
        try:
            if occasion:
                self._history.catch_up(call.catalog, occasion)
            if occasion and occasion.needs_approval:
                asked = self._history.asked(occasion)
                decided, approval = asked or decided, "bound" if asked else "unbound"
            return Write(call, self._remembered, self._clocks, replays, decided, approval)
        except Unverifiable as cause:
            self._referee.refuse(unverified(call.tool, cause), scope=self._scope, tool=call.tool)
            return None

    def bind(self, call: ParsedCall, replays: Replays, occasion: Occasion) -> None:
        """Hold a call that is about to be put before a person to its thing as that is now, read or not.

        If this fails, the call is refused once after its approval.
        """
        if _is_held_to_reads(call):
            with contextlib.suppress(Unverifiable):
                bind(Operation(call), self._remembered, replays, occasion.decided)
                self._history.note_asked(occasion)


def _is_held_to_reads(call: ParsedCall) -> bool:
    is_off = "unless" in call.rule and any(flag is True for flag in select(call.arguments, call.rule["unless"])[:1])
    return not is_off and bool(roles.is_inferred(call) or call.catalog.read_dependencies(call.tool))
