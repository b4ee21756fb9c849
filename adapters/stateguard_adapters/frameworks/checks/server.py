"""Check a call that a framework sends through its own MCP client, as the proxy would: by the pins and the state."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property

from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import plain
from stateguard_adapters.frameworks.functions.results import occasion_of
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.mcp.remote import Remote


class ServerCheck(Check):
    """It locks and verifies only as the request goes out, since the framework may connect for each call."""

    admit_blocks = finish_blocks = False

    def __init__(
        self,
        integration: Integration,
        frame: Frame,
        remote: Remote,
        arguments: Arguments,
        siblings: Callable[[], Iterable[AgentTool]],
        decided: float,
    ) -> None:
        self._clients, self._framework = integration.clients, integration.framework.name
        self._frame, self._remote, self._arguments, self._siblings = frame, remote, arguments, siblings
        self._occasion = occasion_of(frame, decided, lambda tool: self._servers_names.get(tool, ""))

    def around_tool(self) -> contextlib.AbstractContextManager[None]:
        return self._clients.guarding(self._frame, self._remote, self._occasion)

    def precheck(self) -> None:
        self._clients.precheck(self._frame, self._remote, plain(dict(self._arguments)), self._occasion)

    def bind(self) -> None:
        self._clients.bind(self._frame, self._remote, plain(dict(self._arguments)), self._occasion)

    @cached_property
    def _servers_names(self) -> dict[str, str]:
        """The server's own name for each of its tools, by the name that the model calls."""
        own = self._remote.pin_name(self._framework)
        remotes = {tool.name: tool.remote for tool in self._siblings() if tool.remote}
        return {name: remote.tool for name, remote in remotes.items() if remote.pin_name(self._framework) == own}
