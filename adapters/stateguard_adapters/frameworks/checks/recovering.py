"""Recover what a read of a resource showed, where the messages hold that read and the ledger does not."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from stateguard import Refusal, Unverifiable
from stateguard.adapter import Recent, ordered_time
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.check import Check, Outcome
from stateguard_adapters.frameworks.checks.foreseeing import ForeseenCheck, resource_check
from stateguard_adapters.frameworks.checks.resources import RuleCheck
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.results import reply_of
from stateguard_adapters.frameworks.functions.tool_function import ToolFunction
from stateguard_adapters.frameworks.history import Answered
from stateguard_adapters.frameworks.integration import Integration

_READ_SECONDS = 10.0


@dataclass
class _Shown:
    """What the reads in a conversation's messages have shown, so that a write of a new file need not search them."""

    uris: set[str] = field(default_factory=set)
    #: The newest call that has been looked at.
    up_to: Answered | None = None


_shown: Recent[str, _Shown] = Recent()


class Recovery(Check):
    """Makes the latest read of each thing that a write needs again, if the ledger lacks it.

    The read stands if it gives what the model was given. Otherwise it counts as lost, and the write is refused once.
    """

    finish_blocks = False

    def __init__(
        self,
        integration: Integration,
        frame: Frame,
        write: RuleCheck | ForeseenCheck,
        context: object,
        siblings: Callable[[], Iterable[AgentTool]],
    ) -> None:
        self._integration, self._frame, self._write = integration, frame, write
        self._context, self._siblings = context, siblings
        self._needed = {touch.resource.uri: touch.resource for touch in write.touches if touch.access != "show"}
        self.admit_blocks = bool(self._needed)

    def admit(self) -> None:
        with contextlib.suppress(Unverifiable):  # the call itself meets the same fault
            self._recover()

    precheck = admit

    def _recover(self) -> None:
        guard, scope = self._frame.guard, self._frame.scope
        unknown = {uri for uri, thing in self._needed.items() if guard.belief(thing, scope=scope) is None}
        if not (unknown and (unknown := unknown & self._ever_shown())):
            return
        for past, read, uris in self._reads(self._frame.history()):
            if unknown & uris and not self._shows_the_same(past, read):
                for uri in unknown & uris:
                    guard.mark_lost(self._needed[uri], scope=scope)
            if not (unknown := unknown - uris):
                break
        if isinstance(self._write, RuleCheck):  # or these reads would seem to have come after the write was decided
            self._write.call = replace(self._write.call, arrived=ordered_time())

    def _ever_shown(self) -> set[str]:
        shown = _shown.keep(self._frame.scope, _Shown)
        fresh = list(takewhile(lambda past: not shown.up_to or past[:3] != shown.up_to[:3], self._frame.history()))
        shown.uris.update(*(uris for _, _, uris in self._reads(fresh)))
        if fresh:
            shown.up_to = fresh[0]._replace(result=None)
        return shown.uris

    def _reads(self, calls: Iterable[Answered]) -> Iterator[tuple[Answered, RuleCheck | ForeseenCheck, set[str]]]:
        """Those of the calls that name resources, each with its check and the URIs that it shows."""
        frame = Frame(self._frame.guard, self._frame.scope)
        for past in calls:
            function = self._functions.get(past.tool)
            if function and (read := resource_check(self._integration, frame, function, past.arguments)):
                yield past, read, {touch.resource.uri for touch in read.touches if touch.access == "show"}

    @cached_property
    def _functions(self) -> dict[str, ToolFunction]:
        return {tool.name: ToolFunction(tool, self._context) for tool in self._siblings()}

    def _shows_the_same(self, past: Answered, read: RuleCheck | ForeseenCheck) -> bool:
        """Record the read again if it gives the same reply. The ledger never holds what the model has not seen."""
        function, aside = self._functions[past.tool], self._frame.aside()
        only_shows = all(touch.access == "show" for touch in read.touches)
        if function.tool.needs_approval or not (function.tool.function and only_shows):
            return False
        expected, home = reply_of(past.result).body, threading.get_ident()

        def is_the_same(frame: Frame) -> bool:
            return function.read(frame, past.arguments, _READ_SECONDS, home).body == expected

        with contextlib.suppress(Refusal):
            if isinstance(read, ForeseenCheck):  # its decorator records it, once it is made in the agent's own scope
                return is_the_same(aside) and is_the_same(replace(aside, scope=self._frame.scope, tool=past.tool))
            read.admit()
            with contextlib.ExitStack() as stack:
                stack.callback(read.abandon)
                if is_the_same(aside):
                    read.returned(past.result, Outcome(True, "\n".join(expected["blocks"])))
                    read.finish(None)
                    return True
        return False
