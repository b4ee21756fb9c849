"""Check a plain Python tool with the guard of records: its reads are remembered, and repeated before a write."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from stateguard import Unverifiable
from stateguard.adapter import Recent, Referee, ordered_time, unverified
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.check import Check, Outcome
from stateguard_adapters.frameworks.checks.failures import reads_as_failure
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.results import failure, json_text, occasion_of, reply_of
from stateguard_adapters.frameworks.functions.tool_function import ToolFunction, parameters_of
from stateguard_adapters.frameworks.integration import PLAIN_TOOLS, Integration
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.repeating import may_repeat
from stateguard_adapters.records.conversation import Conversation
from stateguard_adapters.records.memory.family import Family
from stateguard_adapters.records.memory.history import Occasion
from stateguard_adapters.records.replies.reply import Reply, meaning
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.write import Write

#: Stored scopes have always begun so, like those of a server of that name.
_PREFIX = f"mcp/{PLAIN_TOOLS}/="
#: For each family, the tools with which its agents have read. An agent that writes need not have those itself.
_family_reads: Recent[str, dict[str, ToolFunction]] = Recent(256)


class RecordCheck(Check):
    """`decided` is the `ordered_time` at which the model made the call."""

    def __init__(
        self,
        integration: Integration,
        frame: Frame,
        function: ToolFunction,
        arguments: Arguments,
        siblings: Callable[[], Iterable[AgentTool]],
        decided: float,
    ) -> None:
        tool = function.tool
        self._frame = frame
        self._occasion = occasion_of(frame, decided)
        self._tools = integration.shared_tools | {tool.name: tool} | integration.plain(siblings())
        self._family_reads = _family_reads.keep(frame.family or frame.scope, dict)
        others = {name: read.tool for name, read in self._family_reads.copy().items()}
        self._catalog = integration.catalog(others | self._tools)
        self._conversation = integration.conversations.keep(
            (frame.scope, frame.family), partial(self._new_conversation, frame.guard.referee)
        )
        given, supplied = _models_arguments(self._catalog.schema(tool.name), arguments)
        self._function = function._replace(supplied=supplied)
        self._call = ParsedCall(self._catalog, tool.name, json.loads(json_text(given)))
        self.admit_blocks = not may_repeat(self._call) or not self._call.rule.keys().isdisjoint(("depends", "baseline"))
        self._home = threading.get_ident()
        self._write: Write | None = None
        self._locks = contextlib.ExitStack()
        self._ending = threading.Lock()
        #: Whether the tool has run an agent or asked a person, as it would again if it were repeated.
        self._is_interactive = False

    @Referee.timed()
    def admit(self) -> None:
        if self.admit_blocks:
            replays = self._replays()
            self._conversation.take_baselines(self._call, replays)
            self._write = self._verified(self._conversation, self._frame.guard.referee, replays, self._occasion)
        self._started = ordered_time()

    def share_locks(self) -> None:
        if self._write:
            self._lease.share()

    def returned(self, result: Any, outcome: Outcome) -> None:
        """A read's result is taken just as its replay's will be. A write's may also say in words that it failed."""
        has_failed = self.admit_blocks and (not outcome.ok or reads_as_failure(outcome.text))
        self._reply = failure(outcome.text or "failed") if has_failed else reply_of(self._function.tool.shown(result))

    def finish(self, error: BaseException | None) -> None:
        if not isinstance(error, Exception | None):
            self._locks.close()  # whether a cancelled tool did its work is not known, so the same call is refused once
            return
        reply = self._reply if error is None else failure(error)
        with self._ending, self._locks:
            if self._write:
                with contextlib.suppress(Unverifiable):  # the belief stays as it was, which can only cause a refusal
                    self._write.finish(reply)
                self.note, self._write = self._write.note(), None
        if may_repeat(self._call):
            self._remember(reply)

    def abandon(self) -> None:
        with self._ending, self._locks:
            if self._write:
                self._write.abandon()
            self._write = None

    def pause(self) -> bool:
        self.note_delegation()
        self.bind()
        return True

    def note_delegation(self) -> None:
        """The agent that the tool runs has a guard of its own, and what that agent does is not this call's doing."""
        self._is_interactive = True
        self.abandon()

    def precheck(self) -> None:
        with self._frame.guard.dry_run() as guard, self._locks:
            conversation, occasion = (
                self._new_conversation(guard.referee),
                self._occasion._replace(needs_approval=False),
            )
            if write := self._verified(conversation, guard.referee, self._replays(), occasion):
                write.abandon()

    def bind(self) -> None:
        self._conversation.bind(self._call, self._replays(), self._occasion)

    def _new_conversation(self, referee: Referee) -> Conversation:
        return Conversation(referee, _PREFIX + self._frame.scope, Family(self._frame.relatives(_PREFIX)))

    def _verified(
        self, conversation: Conversation, referee: Referee, replays: Replays, occasion: Occasion
    ) -> Write | None:
        """The write, locked and verified. None if no read is held against the call."""
        if (write := conversation.write(self._call, replays, occasion.decided, occasion)) is None:
            return None
        try:
            self._lease = referee.lock(write.locks)
        except Unverifiable as cause:
            referee.refuse(unverified(self._call.tool, cause), scope=_PREFIX + self._frame.scope, tool=self._call.tool)
            return None
        with contextlib.ExitStack() as locks:
            locks.callback(self._lease.release)
            write.verify()
            self._locks.push(locks.pop_all())
        return write

    def _remember(self, reply: Reply) -> None:
        # An unclear error may be a pause for approval.
        has_failed = reply.error is not None and meaning(reply.error, self._call.arguments) != "absent"
        shown = None if has_failed or self._is_interactive else reply
        self._conversation.remember(self._call, shown, self._started, self._occasion)
        # The context may be large, and is kept only for a function that asks for more than the model's arguments.
        tool = self._function.tool
        takes_more = tool.function and parameters_of(tool.function).keys() - self._catalog.parameters(tool.name).keys()
        self._family_reads[tool.name] = self._function if takes_more else ToolFunction(tool)

    def _replays(self) -> Replays:
        return Replays(self._repeat, self._catalog.replay_seconds)

    def _repeat(self, read: ParsedCall, seconds: float) -> Reply:
        """Make a read with this call's context if the agent has the tool, and else with that of the one that has."""
        function = self._family_reads.get(read.tool)
        if function is None or read.tool in self._tools:
            supplied = {**self._function.supplied, **(function.supplied if function else {})}
            function = ToolFunction(self._tools[read.tool], self._function.context, supplied)
        return function.read(self._frame.aside(), read.arguments, seconds, self._home)


def _models_arguments(schema: Arguments, arguments: Arguments) -> tuple[Arguments, Arguments]:
    """The arguments that the model wrote, and those that the framework or the application has added."""
    names = schema.get("properties")
    if names is None or schema.get("additionalProperties") or arguments.keys() <= names.keys():
        return arguments, {}
    given = {name: value for name, value in arguments.items() if name in names}
    # A framework may offer the fields of a lone model as the tool's own.
    if names and not given and len(arguments) == 1:
        inner = json.loads(json_text(*arguments.values()))
        if isinstance(inner, dict) and inner.keys() <= names.keys():
            return inner, {}
    return given, {name: value for name, value in arguments.items() if name not in names}
