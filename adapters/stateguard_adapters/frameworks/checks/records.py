"""Take the calls of an agent's plain Python tools through the guard of records."""

from __future__ import annotations

import contextlib
import inspect
import json
import threading
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from stateguard import Unverifiable
from stateguard.adapter import Recent, Referee, off_loop, ordered_time, unverified
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks import family
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.arguments import parameters_of
from stateguard_adapters.frameworks.functions.declarations import Arguments
from stateguard_adapters.frameworks.functions.readers import Reader
from stateguard_adapters.frameworks.functions.results import json_text, reply_of
from stateguard_adapters.frameworks.history import occasion_of
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import may_repeat
from stateguard_adapters.records.conversation import Conversation
from stateguard_adapters.records.replies.reply import Reply, meaning
from stateguard_adapters.records.values import Json
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.write import Write

#: What rules, locks and the audit log call these tools together.
SERVER = "python"
_PREFIX = f"mcp/{SERVER}/="
#: For each family, the reads that its agents have made. An agent that writes need not have those tools itself.
_readers: Recent[str, dict[str, Reader]] = Recent(256)


class Functions:
    """What one integration keeps from call to call."""

    def __init__(self, guard: ToolGuard, is_named_read: Callable[[str], bool]) -> None:
        self.guard = guard
        self._is_named_read = is_named_read
        self._conversations: Recent[tuple[str, str | None], Conversation] = Recent()
        self._catalogs: Recent[object, Catalog] = Recent(64)

    def conversation(self, frame: Frame) -> Conversation:
        return self._conversations.keep((frame.scope, frame.family), partial(_conversation, self.guard, frame))

    def catalog(self, tools: Mapping[str, AgentTool]) -> Catalog:
        """The same object for the same tools, since making their schemas is slow."""

        def make() -> Catalog:
            definitions = {name: _definition(tool) for name, tool in tools.items()}
            rules, named = self.guard.rules, self._is_named_read
            return Catalog(rules, SERVER, definitions, {}, is_named_read=named, is_one_server=False)

        key = frozenset((name, tool.description, tool.needs_approval) for name, tool in tools.items())
        return self._catalogs.keep(key, make)


class FunctionCall:
    """One call of one of `tools`. After `admit`, end it with `finish`, or with `release` if no result came."""

    def __init__(
        self,
        functions: Functions,
        frame: Frame,
        tools: Mapping[str, AgentTool],
        reader: Reader,
        arguments: Arguments,
        decided: float,
    ) -> None:
        self._guard = functions.guard
        self._frame = frame
        self._tools = tools
        self._decided = decided
        self._conversation = functions.conversation(frame)
        self._readers = _readers.keep(frame.family or frame.scope, dict)
        others = {name: other.tool for name, other in self._readers.copy().items()}
        self._catalog = functions.catalog({**others, **tools})
        given, supplied = _models_arguments(self._catalog.schema(reader.tool.name), arguments)
        self._reader = reader._replace(supplied=supplied)
        self._call = ParsedCall(self._catalog, reader.tool.name, json.loads(json_text(given)))
        self._home = threading.get_ident()
        self._started = ordered_time()
        self._write: Write | None = None
        self._locks = contextlib.ExitStack()
        #: It has run an agent or asked a person, and a repeat would do so again.
        self._is_interactive = False
        self._ending = threading.Lock()
        frame.on_delegation.append(self._step_aside)
        #: What the model is to be told after the result.
        self.note = ""

    @cached_property
    def is_quick(self) -> bool:
        """Whether `admit` has nothing to do."""
        return may_repeat(self._call) and self._call.rule.keys().isdisjoint(("depends", "baseline"))

    @Referee.timed()
    def admit(self) -> None:
        """Lock and verify, or raise a `Refusal`."""
        if self.is_quick:
            return
        replays = self._replays()
        self._conversation.take_baselines(self._call, replays)
        self._write = self._verified(self._conversation, self._guard, replays, self._frame.needs_approval)
        self._started = ordered_time()

    async def aadmit(self) -> None:
        """`admit`, off the event loop."""
        if not self.is_quick:
            await off_loop(self.admit, undo=lambda _: self.abandon())

    def pause(self) -> None:
        """Unlock, and bind the call to the present state."""
        self._is_interactive = True
        self.abandon()
        self.bind()

    def share_locks(self) -> None:
        """Let a guard further inside this thread or task use the locks."""
        if self._write:
            self._lease.share()

    def finish(self, reply: Reply) -> None:
        """Record what the call showed or did, and unlock."""
        with self._ending, self._locks:
            if self._write:
                with contextlib.suppress(Unverifiable):  # the belief stays as it was, which can only cause a refusal
                    self._write.finish(reply)
                self.note, self._write = self._write.note(), None
        if may_repeat(self._call):
            self._remember(reply)

    def release(self) -> None:
        """Unlock. Whether the tool did its work is not known, so the same call is then refused once."""
        self._locks.close()

    def abandon(self) -> None:
        """End a call whose tool was never started."""
        with self._ending, self._locks:
            if self._write:
                self._write.abandon()
            self._write = None

    def _step_aside(self) -> None:
        """The agent that the tool runs has a guard of its own, and what that agent does is not this call's doing."""
        self._is_interactive = True
        self.abandon()

    def precheck(self) -> None:
        """Raise the `Refusal` that the call would meet now because it is stale."""
        with self._guard.dry_run() as guard, self._locks:
            if write := self._verified(_conversation(guard, self._frame), guard, self._replays(), False):
                write.abandon()

    def bind(self) -> None:
        """Hold the call to its record as that is now."""
        self._conversation.bind(self._call, self._replays(), occasion_of(self._frame, self._decided, self._past))

    def _verified(self, conversation: Conversation, guard: ToolGuard, replays: Replays, approved: bool) -> Write | None:
        occasion = occasion_of(self._frame, self._decided, self._past)._replace(needs_approval=approved)
        if (write := conversation.write(self._call, replays, self._decided, occasion)) is None:
            return None
        try:
            self._lease = guard.referee.lock(write.locks)
        except Unverifiable as cause:
            guard.referee.refuse(
                unverified(self._call.tool, cause), scope=_PREFIX + self._frame.scope, tool=self._call.tool
            )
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
        self._conversation.remember(
            self._call, shown, self._started, occasion_of(self._frame, self._decided, self._past)
        )
        reader, known = self._reader, self._catalog.parameters(self._call.tool)
        takes_more = reader.tool.function and parameters_of(reader.tool.function).keys() - known.keys()
        self._readers[self._call.tool] = reader if takes_more else Reader(reader.tool)

    def _past(self, tool: str, result: object) -> tuple[str, Callable[[], Reply]]:
        return tool, partial(reply_of, result)

    def _replays(self) -> Replays:
        return Replays(self._read, self._catalog.replay_seconds)

    def _read(self, read: ParsedCall, seconds: float) -> Reply:
        """With this call's context if the agent has the tool, and else with that of the agent that used it."""
        reader = self._readers.get(read.tool)
        if reader is None or read.tool in self._tools:
            supplied = {**self._reader.supplied, **(reader.supplied if reader else {})}
            reader = self._reader._replace(tool=self._tools[read.tool], supplied=supplied)
        return reader.read(self._frame.aside(), read.arguments, seconds, self._home)


def _conversation(guard: ToolGuard, frame: Frame) -> Conversation:
    return Conversation(guard.referee, _PREFIX + frame.scope, family.of_records(frame, _PREFIX))


def _definition(tool: AgentTool) -> Json:
    try:
        schema = dict(tool.schema)
    except Exception:  # the framework has its own way to offer a tool whose types have no schema
        schema = {}
    streams = inspect.isgeneratorfunction(tool.function) or inspect.isasyncgenfunction(tool.function)
    return {
        "description": tool.description or "",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": not streams} if tool.read_only or streams else {},
        "_meta": {"approval": tool.needs_approval},
    }


def _models_arguments(schema: Json, arguments: Arguments) -> tuple[Arguments, Arguments]:
    """The arguments that the model wrote, and those that the framework or the application has added."""
    names = schema.get("properties")
    if names is None or schema.get("additionalProperties") or arguments.keys() <= names.keys():
        return arguments, {}
    given = {name: value for name, value in arguments.items() if name in names}
    if names and not given and len(arguments) == 1:  # Pydantic AI offers the fields of a lone model as the tool's own
        inner = json.loads(json_text(*arguments.values()))
        if isinstance(inner, dict) and inner.keys() <= names.keys():
            return inner, {}
    return given, {name: value for name, value in arguments.items() if name not in names}
