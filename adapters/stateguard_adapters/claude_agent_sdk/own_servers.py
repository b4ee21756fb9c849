"""The Python tools of `create_sdk_mcp_server`.

A hook is told the conversation of a call and a tool is not, so the hook leaves it for the tool under the call's id.
"""

from __future__ import annotations

import contextvars
import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from claude_agent_sdk import create_sdk_mcp_server

from stateguard import Misuse, Refusal
from stateguard.adapter import Recent, off_loop, unverified
from stateguard_adapters.claude_agent_sdk.built_in import denial
from stateguard_adapters.claude_agent_sdk.sessions import earlier_calls, full_name, scope_of
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.check import Outcome
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import Answered
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.releases import Release

CLAUDE_AGENT_SDK = Release("claude-agent-sdk", "0.2.205")
_call_id: contextvars.ContextVar[str] = contextvars.ContextVar("stateguard_claude_call", default="")


class OwnServers:
    """`may_ask` is whether anything in the options can put a call before a person."""

    def __init__(self, integration: Integration, *, may_ask: bool) -> None:
        self.integration = integration
        #: By the name that the model calls.
        self.tools: dict[str, AgentTool] = {}
        self._may_ask = may_ask
        self._turns: Recent[str, str] = Recent()
        self._frames: Recent[str, Frame] = Recent()
        #: What each session had been told before this process took it up. The guard has seen all that came since.
        self._earlier: Recent[str, list[Answered]] = Recent(64)

    def guarded(self, name: str, config: Mapping[str, Any]) -> Mapping[str, Any]:
        """A server with the same tools, each of them guarded."""
        tools = []
        for tool in _sdk_tools(name, config):
            self.tools[full_name(name, tool.name)] = own = _described(name, tool)
            tools.append(replace(tool, handler=partial(self._run, own, tool.handler)))
        server = create_sdk_mcp_server(config["name"], config["instance"].version, tools)["instance"]
        inner = server.get_request_handler("tools/call")

        async def call_tool(context: Any, params: Any) -> Any:
            _call_id.set((params.meta or {}).get("claudecode/toolUseId", ""))
            return await inner.handler(context, params)

        server.add_request_handler("tools/call", inner.params_type, call_tool)
        return {**config, "instance": server}

    async def before_tool(self, payload: Any, *_: object) -> dict[str, Any]:
        """The `PreToolUse` hook, which leaves the call's frame for the tool."""
        if (tool := self.tools.get(payload["tool_name"])) is None:
            return {}
        own = scope_of(payload)
        turn = self._turns.keep(own, lambda: os.urandom(8).hex())
        scope, call_id = scope_for(own), payload["tool_use_id"]
        family = family_for(scope, scope_of({"session_id": payload["session_id"]}) if payload.get("agent_id") else None)
        history = partial(self._earlier.keep, own, partial(self._earlier_calls, payload))
        frame = Frame(self.integration.guard, scope, turn, call_id, tool.name, family=family, history=history)
        self._frames.put(payload["tool_use_id"], frame)
        invocation = self._invocation(frame, tool, payload["tool_input"])
        refusal = await off_loop(invocation.before_approval) if self._may_ask else None
        return denial(refusal) if refusal else {}

    async def after_turn(self, payload: Any, *_: object) -> dict[str, Any]:
        """The `PostToolBatch` hook."""
        self._turns.pop(scope_of(payload))
        return {}

    def _earlier_calls(self, payload: Any) -> list[Answered]:
        calls = earlier_calls(payload)
        return [past._replace(tool=self.tools[past.tool].name) for past in calls if past.tool in self.tools]

    async def _run(self, tool: AgentTool, handler: Any, arguments: Any) -> Any:
        try:
            if (frame := self._frames.pop(_call_id.get())) is None:
                advice = "Tell the user that the `hooks` which `protect` returned must stay in the options."
                raise unverified(tool.name, "its hook did not see this call", advice=advice)
            invocation = self._invocation(frame, tool, arguments)
            result = await invocation.arun(partial(handler, arguments), _outcome)
        except Refusal as refusal:
            return {"content": [{"type": "text", "text": str(refusal)}], "is_error": True}
        note = [{"type": "text", "text": invocation.note}] if invocation.note else []
        return {**result, "content": [*result.get("content", ()), *note]}

    def _invocation(self, frame: Frame, tool: AgentTool, arguments: Any) -> Invocation:
        # A handler's one parameter is the dict of all the arguments.
        return Invocation(self.integration, frame, tool, arguments, siblings=self.tools.values, context=arguments)


def own_servers_of(options: Any) -> OwnServers | None:
    """None unless `protect` made these options."""
    callbacks = [hook for matcher in (options.hooks or {}).get("PreToolUse", ()) for hook in matcher.hooks]
    return next((own for hook in callbacks if isinstance(own := getattr(hook, "__self__", None), OwnServers)), None)


def _sdk_tools(name: str, config: Mapping[str, Any]) -> list[Any]:
    """The `SdkMcpTool`s that a server was made from."""
    server = config["instance"]
    if not hasattr(server, "get_request_handler"):
        raise CLAUDE_AGENT_SDK.unsupported("in-process servers need mcp 2")
    handler = getattr(server.get_request_handler("tools/call"), "handler", None)
    if not str(getattr(handler, "__module__", "")).startswith("claude_agent_sdk"):
        raise Misuse(
            f"the MCP server {name!r} was not made by create_sdk_mcp_server: guard it with "
            "stateguard_adapters.mcp.sdk.guard_server, and add it to `mcp_servers` after `protect`"
        )
    with CLAUDE_AGENT_SDK.internals():
        run_tool = inspect.getclosurevars(handler).nonlocals["run_tool"]  # type: ignore[arg-type]
        return list(inspect.getclosurevars(run_tool).nonlocals["tools_by_name"].values())


def _described(server: str, tool: Any) -> AgentTool:
    async def with_keywords(**arguments: Any) -> Any:
        return await tool.handler(arguments)

    @CLAUDE_AGENT_SDK.internals()
    def schema() -> Any:
        from claude_agent_sdk import _build_input_schema

        return _build_input_schema(tool)

    hints = tool.annotations.model_dump(by_alias=True) if tool.annotations else {}
    functions = [with_keywords, tool.handler]
    return AgentTool(
        tool.name,
        tool.description,
        schema,
        functions,
        server=server,
        read_only=hints.get("readOnlyHint") is True,
    )


def _outcome(result: Any) -> Outcome:
    texts = [block["text"] for block in result.get("content", ()) if block.get("type") == "text"]
    return Outcome(not result.get("is_error"), "\n".join(texts) if texts else None)
