"""What is behind a tool of CrewAI, and how its function is wrapped to take a call through the checks."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from stateguard import Refusal
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.awaiting import wait_for
from stateguard_adapters.frameworks.check import Outcome, text_outcome
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.mcp.remote import Remote, SessionJob
from stateguard_adapters.frameworks.releases import Release

CREWAI = Release("crewai", "1.15.44")

with CREWAI.internals():
    from crewai.tools.mcp_native_tool import MCPNativeTool
    from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
    from crewai.tools.tool_failure import ToolFailure, detect_tool_failure


@dataclass
class HookedCall:
    """What the hook before a call leaves for the tool, and for the hook after it."""

    tool: Any
    #: Makes the invocation from the final arguments.
    invocation: Callable[[Any], Invocation] | None = None
    refusal: str | None = None


hooked_call: contextvars.ContextVar[HookedCall | None] = contextvars.ContextVar("stateguard_crewai_call", default=None)


def described(tool: Any) -> AgentTool:
    """A tool, whether or not it has been wrapped."""
    function = tool.func if hasattr(tool, "func") else tool._run
    function = function.function if isinstance(function, _Guarded) else function
    schema = tool.args_schema.model_json_schema if tool.args_schema else dict
    return AgentTool(tool.name, tool.description, schema, [function], _remote(tool), shown=str)


def tools_of(agent: Any, tasks: Iterable[Any], more: Iterable[Any] = ()) -> list[AgentTool]:
    """The tools of an agent and of its tasks, and some more, each name once."""
    tools = [*(agent.tools or ()), *(tool for task in tasks for tool in task.tools or ()), *more]
    return [described(tool) for tool in {tool.name: tool for tool in tools}.values()]


def guard_in_place(tool: Any, structured: Any) -> None:
    """Hooks cannot hold a lock across a call, since a later one may ask a person. Other agents pass through."""
    for holder in (tool, structured):
        name = "func" if hasattr(holder, "func") else "_run"
        if not isinstance(getattr(holder, name), _Guarded):
            vars(holder)[name] = _Guarded(tool, getattr(holder, name))
        if getattr(holder.cache_function, "func", None) is not _may_cache:
            vars(holder)["cache_function"] = partial(_may_cache, holder.cache_function)


class _Guarded:
    def __init__(self, tool: Any, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.tool = tool
        self.function = function

    def __call__(self, *args: Any, **arguments: Any) -> Any:
        call = hooked_call.get()
        if call is None or call.tool is not self.tool or call.invocation is None:
            return self.function(*args, **arguments)
        make, call.invocation = call.invocation, None  # a structured tool calls the tool's own function in turn
        try:
            invocation = make(arguments)
            return invocation.noted(invocation.run(lambda: wait_for(self.function(*args, **arguments)), _outcome))
        except Refusal as refusal:
            return ToolFailure(message=str(refusal))
        finally:
            call.invocation = make


def _may_cache(own: Any, *args: Any, **kwargs: Any) -> Any:
    """A cached read of a protected agent would neither be recorded nor clear a refusal."""
    return hooked_call.get() is None and (own is None or own(*args, **kwargs))


def _outcome(result: object) -> Outcome:
    return text_outcome(result)._replace(ok=detect_tool_failure(result) is None)


@CREWAI.internals()
def _remote(tool: Any) -> Remote | None:
    if isinstance(tool, MCPNativeTool):
        address, new_client = tool._client_factory().transport, tool._client_factory
    elif isinstance(tool, MCPToolWrapper):
        address, new_client = tool.mcp_server_params, partial(_http_client, tool.mcp_server_params["url"])
    else:
        return None

    async def visit(job: SessionJob) -> Any:
        client = new_client()
        await client.connect()
        try:
            return await job(client.session)
        finally:
            await client.disconnect()

    return Remote(tool.original_tool_name, visit, address=address)


@CREWAI.internals()
def _http_client(url: str) -> Any:
    from crewai.mcp.client import MCPClient
    from crewai.mcp.transports.http import HTTPTransport

    return MCPClient(HTTPTransport(url))
