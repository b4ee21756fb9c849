"""Check a call that a framework sends through its own MCP client, as the proxy would: by the pins and the state."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from stateguard import Refusal
from stateguard.adapter import off_loop
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.awaiting import wait_for
from stateguard_adapters.frameworks.check import Check, Outcome
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import plain
from stateguard_adapters.frameworks.functions.results import occasion_of
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.mcp.interception import Forward, ask_through, intercepted
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.sdk.bridge import carry
from stateguard_adapters.mcp.state import open_state
from stateguard_adapters.mcp.state.interface import Request
from stateguard_adapters.mcp.wire.messages import META_REFUSAL, Ask, Json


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
        self._clients, self._server = integration.clients, integration.clients.server(remote)
        self._framework = integration.framework.name
        self._frame, self._remote, self._arguments, self._siblings = frame, remote, arguments, siblings
        self._occasion = occasion_of(frame, decided, lambda tool: self._servers_names.get(tool, ""))
        #: It is kept and raised later: the framework's client would wrap it, or take it for a broken connection.
        self._refusal: Refusal | None = None

    @contextlib.contextmanager
    def around_tool(self) -> Iterator[None]:
        """A refusal is raised at the end, in place of whatever the framework has made of it."""
        try:
            with intercepted(self._remote.tool, self._send):
                yield
        except Exception:
            if self._refusal is None:
                raise
        if self._refusal:
            raise self._refusal

    def returned(self, result: Any, outcome: Outcome) -> None:
        """The response has the note, but a framework may show only its structured content. Then it is told again."""
        if self.note and self.note.partition(":")[0] in str(result):
            self.note = ""

    def precheck(self) -> None:
        self._ahead_of_the_call(self._verify_dry)
        if self._refusal:
            raise self._refusal

    def bind(self) -> None:
        self._ahead_of_the_call(open_state(self._clients.setting(self._server, self._frame)).bind)

    async def _send(self, client: Any, params: Json, forward: Forward) -> Json:
        exchange = await self._clients.open_call(self._server, self._frame, client, params, self._occasion)
        answer: Json = {}

        async def send(sent: Json) -> Json:
            answer.update(await forward(sent.get("arguments")))
            return answer

        response = await carry(exchange, send)
        self._refusal = _refusal_in(response["result"])
        if answer and not self._refusal:
            added = response["result"].get("content", [])[len(answer["result"].get("content", [])) :]
            self.note = "".join(block["text"] for block in added)
        return response

    def _verify_dry(self, request: Request) -> None:
        request = request._replace(occasion=self._occasion._replace(needs_approval=False))
        try:
            with self._clients.guard.dry_run() as guard:
                state = open_state(self._clients.setting(self._server, self._frame)._replace(guard=guard))
                if state.concerns(request) and (admitted := state.begin(request)):
                    admitted.abandon()
        except Refusal as refusal:
            self._refusal = refusal

    def _ahead_of_the_call(self, step: Callable[[Request], None]) -> None:
        """Take a step with the request that the call will be, on the framework's connection. Only replays are sent."""

        def take_step(ask: Ask) -> None:
            params, pins = {"name": self._remote.tool, "arguments": plain(dict(self._arguments))}, self._server.pins()
            occasion = self._occasion
            step(Request("tools/call", params, occasion.decided, ask, pins.main(TOOLS.name), pins.info, occasion))

        async def job(client: Any) -> None:
            await off_loop(partial(take_step, ask_through(client)))

        with contextlib.suppress(Exception):  # the call itself meets the same fault
            wait_for(self._remote.visit(job))

    @cached_property
    def _servers_names(self) -> dict[str, str]:
        """The server's own name for each of its tools, by the name that the model calls."""
        own, remotes = self._server.name, {tool.name: tool.remote for tool in self._siblings() if tool.remote}
        return {name: remote.tool for name, remote in remotes.items() if remote.pin_name(self._framework) == own}


def _refusal_in(result: Json) -> Refusal | None:
    """The refusal that a result carries, whether this process made it or a proxy in front of the server did."""
    text = result["content"][0].get("text", "") if result.get("isError") and result.get("content") else ""
    if not (text and (code := (result.get("_meta") or {}).get(META_REFUSAL))):
        return None
    refusal = Refusal(text)
    refusal.code = str(code)
    return refusal
