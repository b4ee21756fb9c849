"""One tool call of a framework: choose the checks that apply to it, and take it through them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stateguard import Refusal
from stateguard.tools import Depends
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.check import Check, Outcome
from stateguard_adapters.frameworks.checked_call import CheckedCall
from stateguard_adapters.frameworks.checks.foreseeing import resource_check
from stateguard_adapters.frameworks.checks.ordering import Place
from stateguard_adapters.frameworks.checks.records import RecordCheck
from stateguard_adapters.frameworks.checks.recovering import Recovery
from stateguard_adapters.frameworks.checks.shell import shell_check
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import declared_on, require_no_bypass
from stateguard_adapters.frameworks.functions.tool_function import ToolFunction
from stateguard_adapters.frameworks.integration import Integration


class Invocation(CheckedCall):
    """Make one for each attempt at a call, and another for whatever is done ahead of it.

    `siblings` gives all the agent's tools, and is called only where they matter. `context` is what the framework
    passes to tools that ask for it. `depends` describes a call outright. `asks_with` is the exception with which a
    tool stops to ask a person.
    """

    def __init__(
        self,
        integration: Integration,
        frame: Frame,
        tool: AgentTool,
        arguments: Arguments,
        *,
        siblings: Callable[[], Iterable[AgentTool]] = tuple,
        context: object = None,
        depends: Sequence[Depends] = (),
        asks_with: tuple[type[BaseException], ...] = (),
    ) -> None:
        decided, function = integration.decided(frame), ToolFunction(tool, context)
        checks: list[Check] = [_Asking(self.bind, asks_with), _Membership(frame)]
        if shell := shell_check(frame, tool, arguments, integration.locate):
            checks.append(shell)
        if not declared_on(tool.functions):
            require_no_bypass(tool.functions)
        resources = resource_check(integration, frame, function, arguments, depends)
        if resources:
            checks += [Recovery(integration, frame, resources, context, siblings), resources]
        elif integration.plain([tool]):
            checks.append(RecordCheck(integration, frame, function, arguments, siblings, decided))
        if tool.remote and integration.guards_server_of(tool):
            from stateguard_adapters.frameworks.checks.server import ServerCheck  # it loads all of the proxy

            checks.append(ServerCheck(integration, frame, tool.remote, arguments, siblings, decided))
        super().__init__(frame, checks, resources.touches if resources else ())

    def before_approval(self) -> str | None:
        """The refusal to give in place of asking a person; or else None, with the call bound. This blocks."""
        for check in self._checks if self._frame.guard.referee.mode == "enforce" else ():
            try:
                check.precheck()
            except Refusal as refusal:
                return str(refusal)
            except Exception:  # the model's arguments are not validated yet, and a mistake must not end the run
                continue
        self.bind()
        return None

    def bind(self) -> None:
        """Hold the call to the present state, since a person is asked about it. This blocks."""
        for check in self._checks:
            check.bind()

    def noted(self, result: Any) -> Any:
        """A function's result, with the note if there is one."""
        if not (note := self.note):
            return result
        if isinstance(result, str):
            return f"{result}\n\n{note}"
        return {**result, "stateguard_note": note} if isinstance(result, Mapping) else [result, note]


def anticipate(integration: Integration, frame: Frame, tool: AgentTool, arguments: Arguments, context: object) -> Place:
    """Take note of a call as the model makes it, where nothing tells whether anyone will be asked. This blocks.

    Its resources are bound, but no record is, since that would take a call of a tool.
    """
    integration.decided(frame)
    if resources := resource_check(integration, frame, ToolFunction(tool, context), arguments):
        resources.bind()
    return Place(frame, resources.touches if resources else ())


class _Membership(Check):
    """Enters the agent into its family before it reads anything."""

    finish_blocks = False

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.admit_blocks = frame.family not in (None, frame.scope)

    def admit(self) -> None:
        self._frame.join_family()

    precheck = admit


class _Asking(Check):
    """Binds a call whose tool has stopped to ask a person, after the other checks have given up their locks."""

    admit_blocks = False

    def __init__(self, bind: Callable[[], None], asks_with: tuple[type[BaseException], ...]) -> None:
        self._bind, self._asks_with = bind, asks_with
        self.finish_blocks = bool(asks_with)
        self._asks = False

    def returned(self, result: Any, outcome: Outcome) -> None:
        self._asks = self.finish_blocks = outcome.asks

    def finish(self, error: BaseException | None) -> None:
        if self._asks or isinstance(error, self._asks_with):
            self._bind()
