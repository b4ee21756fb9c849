"""One tool call of a framework, guarded once: by its decorators, its rule, or else as a call to a server."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from stateguard import Refusal
from stateguard.adapter import off_loop, submit
from stateguard.tools import Call, Depends, Rules, ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.declaring import touches
from stateguard_adapters.frameworks.declaring.arguments import Injected, foresee
from stateguard_adapters.frameworks.declaring.declarations import (
    Arguments,
    Declared,
    declared_on,
    plain,
    require_no_bypass,
)
from stateguard_adapters.frameworks.declaring.failures import reads_as_failure
from stateguard_adapters.frameworks.declaring.touches import Locate, Touch
from stateguard_adapters.frameworks.frame import Frame, Guarded, entered, without_rules
from stateguard_adapters.frameworks.integration import Integration, Siblings
from stateguard_adapters.frameworks.ordering import Place
from stateguard_adapters.frameworks.precheck import rehearsal
from stateguard_adapters.frameworks.shell_calls import ShellCall

if TYPE_CHECKING:
    from stateguard_adapters.frameworks.mcp.records import RecordCall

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
        self._context, self._injected = context, injected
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
        self._record: RecordCall | None = None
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
            )
        elif not self._declared:
            require_no_bypass(tool.functions)
            self._record = None if tool.remote else self._as_record(tool, siblings)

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
            if self._call is None:
                with entered(self._frame), self._through_mcp():
                    return self._run_record(self._record, body) if self._record else body()
            with Guarded(self._frame, self._guard, self._call, None, touched) as guarded, self._through_mcp():
                self._report(guarded, result := body(), outcome(result))
        return result

    async def _arun(self, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome]) -> T:
        async with Place(self._frame, touched := self._touches()):
            if self._call is None:
                with entered(self._frame), self._through_mcp():
                    return await (self._arun_record(self._record, body) if self._record else body())
            async with Guarded(self._frame, self._guard, self._call, None, touched) as guarded:
                with self._through_mcp():
                    self._report(guarded, result := await body(), outcome(result))
        return result

    def watch(self, function: Any) -> Any:
        """What a framework that turns results into texts must call in place of the tool's function."""
        return self._record.watch(function) if self._record and function else function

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
                with rehearsal(planned[0]) as guard:
                    # Under another id, or it would use up the call's approval.
                    guard.begin(replace(planned[1], id=f"precheck {planned[1].id}", shows=())).abandon()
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
                await clients.precheck(self._frame, self._remote, plain(dict(self._arguments)), self._decided)
            except Refusal as stale:
                return str(stale)
        return None

    def bind(self) -> None:
        """Tie the call to the present state."""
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

    async def abind(self) -> None:
        """`bind`, off the event loop."""
        if self._call or self._declared:
            await off_loop(self.bind)

    async def before_approval(self) -> str | None:
        """The refusal to give in place of asking a person; or else None, with the call bound to the present state."""
        if refusal := await self.aprecheck():
            return refusal
        await self.abind()
        return None

    def _planned(self) -> tuple[ToolGuard, Call] | None:
        """The call and its guard, as far as they can be known before the framework has called the tool."""
        frame = self._frame
        if self._call:
            return self._guard, self._call
        if not (self._declared and self._declared[1].depends):
            return None
        needed = self._declared[1].dependencies(self._foreseen(*self._declared))
        call = Call(frame.tool or "", scope=frame.scope, turn=frame.turn, id=frame.id, depends=needed)
        return without_rules(frame.guard), call

    def _through_mcp(self) -> contextlib.AbstractContextManager[None]:
        if self._remote is None:
            return contextlib.nullcontext()
        return self._integration.clients.guarding(self._frame, self._remote, self._decided)

    def _as_record(self, tool: AgentTool, siblings: Siblings) -> RecordCall | None:
        tools = self._integration.record_tools(siblings)
        if not any(other.name == tool.name for other in tools):
            return None
        from stateguard_adapters.frameworks.mcp.records import RecordCall

        records = self._integration.records
        return RecordCall(records, self._frame, tools, self._arguments, self._decided, self._context, self._injected)

    def _run_record(self, record: RecordCall, body: Callable[[], T]) -> T:
        if (admitted := record.admit()) is None:
            return body()
        response = None
        try:
            response = record.response(result := body())
        except Exception as error:
            response = record.response(error)
            raise
        finally:
            admitted.finish(response)
        self.note = admitted.note()
        return result

    async def _arun_record(self, record: RecordCall, body: Callable[[], Awaitable[T]]) -> T:
        if (admitted := await off_loop(record.admit, undo=lambda taken: taken and taken.abandon())) is None:
            return await body()
        try:
            result = await body()
        except Exception as error:
            await off_loop(functools.partial(admitted.finish, record.response(error)))
            raise
        except BaseException:
            submit(admitted.finish, None)
            raise
        await off_loop(functools.partial(admitted.finish, record.response(result)))
        self.note = admitted.note()
        return result

    def _foreseen(self, function: Callable[..., Any], declared: Declared) -> Arguments:
        return foresee(function, declared, self._arguments, self._context, self._injected)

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
