"""One tool call of a framework, guarded once: by its decorators, its rule, or else as a call to a server."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from stateguard import Refusal, Unverifiable
from stateguard.adapter import off_loop
from stateguard.tools import Call, Depends, Rules, ToolGuard
from stateguard_adapters.frameworks import family
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.checks import touches
from stateguard_adapters.frameworks.checks.failures import reads_as_failure
from stateguard_adapters.frameworks.checks.ordering import Place
from stateguard_adapters.frameworks.checks.recovering import recover
from stateguard_adapters.frameworks.checks.shell import ShellCall
from stateguard_adapters.frameworks.checks.touches import Locate, Touch
from stateguard_adapters.frameworks.frame import Frame, Guarded, entered, without_rules
from stateguard_adapters.frameworks.functions.arguments import Injected, foresee
from stateguard_adapters.frameworks.functions.declarations import (
    Arguments,
    Declared,
    declared_on,
    plain,
    require_no_bypass,
)
from stateguard_adapters.frameworks.functions.readers import Reader
from stateguard_adapters.frameworks.functions.results import failure, reply_of
from stateguard_adapters.frameworks.history import occasion_of
from stateguard_adapters.frameworks.integration import Integration, Siblings
from stateguard_adapters.frameworks.mcp.remote import Remote

if TYPE_CHECKING:
    from stateguard_adapters.frameworks.checks.records import FunctionCall
    from stateguard_adapters.records.memory.history import Occasion
    from stateguard_adapters.records.replies.reply import Reply

T = TypeVar("T")


class Outcome(NamedTuple):
    """What a framework says of a call that returned."""

    ok: bool
    text: str | None


@dataclass(frozen=True)
class FileTool:
    """A call of one of a framework's own file tools, as its preset knows it."""

    preset: str
    name: str
    locate: Locate
    #: Replaces the arguments of the same names.
    arguments: Arguments = field(default_factory=dict)
    #: The lines that a reply holds, where it says so: a tool may cut a read short.
    lines: Callable[[str], slice | None] = lambda reply: None
    succeeded: Callable[[Any], bool] = lambda result: True


@functools.cache
def preset(name: str) -> Rules:
    """The rules that ship for a framework's file tools."""
    return Rules.preset(Path(__file__).parent.parent / "presets" / f"{name}.toml")


def text_outcome(result: object) -> Outcome:
    """The outcome of a tool whose framework hands on its result as it is."""
    return Outcome(True, result if isinstance(result, str) else None)


class Invocation:
    """`context` is what the framework passes to tools that ask for it. `depends` describes a call outright."""

    def __init__(
        self,
        integration: Integration,
        frame: Frame,
        tool: AgentTool,
        arguments: Arguments,
        *,
        siblings: Siblings = tuple,
        context: object = None,
        injected: Injected | None = None,
        file_tool: FileTool | None = None,
        depends: Sequence[Depends] = (),
    ) -> None:
        self._integration = integration
        self._frame = frame
        self._arguments = arguments
        self._declared = declared_on(tool.functions)
        self._reader = Reader(tool, context, injected)
        self._siblings = siblings
        self._file_tool = file_tool
        self._remote = tool.remote if integration.guards_server_of(tool) else None
        self._decided = integration.decided(frame)
        self._guard = without_rules(frame.guard) if depends else frame.guard
        #: What the model is to be told after the result, once the call has run.
        self.note = ""
        name, server, self._rule = integration.rule(tool)
        locate = integration.locate
        self._shell = ShellCall.of(frame, tool, arguments, locate)
        if file_tool:
            self._guard = frame.guard.with_presets(preset(file_tool.preset))
            name, locate, arguments = file_tool.name, file_tool.locate, {**arguments, **file_tool.arguments}
        if file_tool or depends:
            self._rule = self._guard.rules.find(name, server)
        self._reads = bool(self._rule and self._rule.get("shows"))
        self._call: Call | None = None
        self._record: FunctionCall | None = None
        ruled = self._rule and (self._reads or any("file" in item for item in self._rule.get("depends", ())))
        if depends or (ruled and not self._declared):
            self._call = Call(
                name,
                plain(dict(arguments)),
                scope=frame.scope,
                turn=frame.turn,
                id=frame.id,
                server=server,
                depends=depends,
                locate=locate,
                relatives=functools.partial(family.relatives, frame),
            )
        elif not self._declared:
            require_no_bypass(tool.functions)
            self._record = self._as_record(tool)

    def run(self, body: Callable[[], T], outcome: Callable[[T], Outcome] = text_outcome) -> T:
        """Run the tool, or raise a `Refusal`."""
        if self._shell is None:
            return self._run(body, outcome)
        with self._shell as shell:
            result = self._run(body, outcome)
        self.note = "\n\n".join(filter(None, (self.note, shell.note)))
        return result

    async def arun(self, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome] = text_outcome) -> T:
        """The async twin of `run`."""
        if self._shell is None:
            return await self._arun(body, outcome)
        async with self._shell as shell:
            result = await self._arun(body, outcome)
        self.note = "\n\n".join(filter(None, (self.note, shell.note)))
        return result

    def _run(self, body: Callable[[], T], outcome: Callable[[T], Outcome]) -> T:
        with Place(self._frame, touched := self._touches()):
            self._prepare()
            if self._call is None:
                with entered(replace(self._frame, record=self._record)), self._through_mcp():
                    return self._run_record(self._record, body, outcome) if self._record else body()
            with Guarded(self._frame, self._guard, self._call, None, touched) as guarded, self._through_mcp():
                self._report(guarded, result := body(), outcome(result))
        return result

    async def _arun(self, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome]) -> T:
        async with Place(self._frame, touched := self._touches()):
            if self._frame.family or (self._declared and self._declared[1].depends):
                await off_loop(self._prepare)
            if self._call is None:
                with entered(replace(self._frame, record=self._record)), self._through_mcp():
                    return await (self._arun_record(self._record, body, outcome) if self._record else body())
            async with Guarded(self._frame, self._guard, self._call, None, touched) as guarded:
                with self._through_mcp():
                    self._report(guarded, result := await body(), outcome(result))
        return result

    def expect(self) -> None:
        """Keep the call's place among those of its reply."""
        Place(self._frame, self._touches()).expect()

    def noted(self, result: Any) -> Any:
        """A function's result, with the note if there is one."""
        if not self.note:
            return result
        if isinstance(result, str):
            return f"{result}\n\n{self.note}"
        return {**result, "stateguard_note": self.note} if isinstance(result, Mapping) else [result, self.note]

    def precheck(self) -> str | None:
        """The refusal that the call would meet now because it is stale, if any. This leaves out MCP servers."""
        if self._guard.referee.mode != "enforce":
            return None
        try:
            if self._record:
                self._record.precheck()
            elif planned := self._planned():
                self._prepare()
                with planned[0].dry_run() as guard:
                    guard.begin(replace(planned[1], shows=())).abandon()
        except Refusal as refusal:
            return str(refusal)
        except Exception:  # the model's arguments are not validated yet, and a mistake in them must not end the run
            return None
        return None

    async def aprecheck(self) -> str | None:
        """The async twin of `precheck`, which also asks an MCP tool's server."""
        if (self._call or self._declared or self._record) and (refusal := await off_loop(self.precheck)):
            return refusal
        if self._remote and self._guard.referee.mode == "enforce":
            try:
                clients = self._integration.clients
                await clients.precheck(self._frame, self._remote, plain(dict(self._arguments)), self._occasion())
            except Refusal as stale:
                return str(stale)
        return None

    def bind(self, *, is_asked: bool = False) -> None:
        """Tie the call to the present state. A record is read for that only if a person really `is_asked`."""
        if self._record and is_asked:
            self._record.bind()
        frame = self._frame
        try:
            planned = self._planned()
        except Exception as error:
            # The model's arguments are not validated yet, and a mistake in them must not end the run.
            cause = type(error).__name__
            frame.guard.referee.note("unbound", "warning", scope=frame.scope, tool=frame.tool, code=cause)
            return
        if planned:
            planned[0].bind(planned[1])

    async def abind(self, *, is_asked: bool = False) -> None:
        """The async twin of `bind`, which also asks an MCP tool's server."""
        if self._call or self._declared or (self._record and is_asked):
            await off_loop(functools.partial(self.bind, is_asked=is_asked))
        if self._remote and is_asked:
            await self._integration.clients.bind(
                self._frame, self._remote, plain(dict(self._arguments)), self._occasion()
            )

    def before_approval(self) -> str | None:
        """The refusal to give in place of asking a person; or else None, with the call bound to the present state."""
        if not (refusal := self.precheck()):
            self.bind(is_asked=True)
        return refusal

    async def abefore_approval(self) -> str | None:
        """The async twin of `before_approval`."""
        if not (refusal := await self.aprecheck()):
            await self.abind(is_asked=True)
        return refusal

    def _prepare(self) -> None:
        """Join the agent's family, and recover the declared reads that were made on another machine."""
        family.join(self._frame)
        if self._declared and self._declared[1].depends:
            needed = [touch.resource for touch in self._touches() if touch.access != "show"]
            with contextlib.suppress(Unverifiable):  # the call itself meets the same fault
                recover(self._frame, needed, self._siblings, self._reader)

    def _occasion(self) -> Occasion:
        """For the guard of the tool's MCP server, which knows its tools by the server's own names."""
        framework, own = self._integration.framework, cast(Remote, self._remote)

        @functools.cache
        def names() -> dict[str, str]:
            remotes = {tool.name: tool.remote for tool in self._siblings() if tool.remote}
            pin = own.pin_name(framework)
            return {name: remote.tool for name, remote in remotes.items() if remote.pin_name(framework) == pin}

        def translate(tool: str, result: object) -> tuple[str, Callable[[], Reply]]:
            return names().get(tool, ""), functools.partial(reply_of, result)

        return occasion_of(self._frame, self._decided, translate)

    def _planned(self) -> tuple[ToolGuard, Call] | None:
        """The call and its guard, as far as they can be known before the framework has called the tool."""
        frame = self._frame
        if self._call:
            return self._guard, self._call
        if not (self._declared and self._declared[1].depends):
            return None
        needed = self._declared[1].dependencies(self._foreseen(*self._declared))
        call = Call(
            frame.tool or "",
            scope=frame.scope,
            turn=frame.turn,
            id=frame.id,
            depends=needed,
            relatives=functools.partial(family.relatives, frame),
        )
        return without_rules(frame.guard), call

    def _through_mcp(self) -> contextlib.AbstractContextManager[None]:
        if self._remote is None:
            return contextlib.nullcontext()
        return self._integration.clients.guarding(self._frame, self._remote, self._occasion())

    def _as_record(self, tool: AgentTool) -> FunctionCall | None:
        integration = self._integration
        if not (own := integration.plain([tool])):
            return None
        from stateguard_adapters.frameworks.checks.records import FunctionCall

        tools = integration.shared_tools | own | integration.plain(self._siblings())
        return FunctionCall(integration.functions, self._frame, tools, self._reader, self._arguments, self._decided)

    def _run_record(self, record: FunctionCall, body: Callable[[], T], outcome: Callable[[T], Outcome]) -> T:
        record.admit()
        record.share_locks()
        try:
            reply = self._reply(record, result := body(), outcome)
        except Exception as error:
            record.finish(failure(error))
            raise
        except BaseException:
            record.release()
            raise
        record.finish(reply)
        self.note = record.note
        return result

    async def _arun_record(
        self, record: FunctionCall, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome]
    ) -> T:
        await record.aadmit()
        record.share_locks()
        try:
            reply = self._reply(record, result := await body(), outcome)
        except Exception as error:
            await off_loop(functools.partial(record.finish, failure(error)))
            raise
        except BaseException:
            record.release()
            raise
        await off_loop(functools.partial(record.finish, reply))
        self.note = record.note
        return result

    def _reply(self, record: FunctionCall, result: T, outcome: Callable[[T], Outcome]) -> Reply:
        """A read's result is taken just as its replay's will be. A write's may also say in words that it failed."""
        ok, text = outcome(result)
        if not record.is_quick and (not ok or reads_as_failure(text)):
            return failure(text or "failed")
        return reply_of(self._reader.tool.shown(result))

    def _foreseen(self, function: Callable[..., Any], declared: Declared) -> Arguments:
        return foresee(function, declared, self._arguments, self._reader.context, self._reader.injected)

    def _touches(self) -> list[Touch]:
        """Nothing if they cannot be worked out: the guard, or the tool, meets the same error and reports it."""
        with contextlib.suppress(Exception):
            if call := self._call:
                ruled = touches.of_rule(self._rule or {}, call.arguments, call.locate)
                return ruled + touches.of_declarations((), call.depends)
            if self._declared:
                declared, arguments = self._declared[1], self._foreseen(*self._declared)
                return touches.of_declarations(declared.shown(arguments), declared.dependencies(arguments))
        return []

    def _report(self, guarded: Guarded, result: object, outcome: Outcome) -> None:
        running = guarded.running
        running.ok = outcome.ok and (self._reads or not reads_as_failure(outcome.text))
        running.text = outcome.text
        if self._file_tool:
            running.ok = running.ok and self._file_tool.succeeded(result)
            running.lines = self._file_tool.lines(outcome.text or "")
