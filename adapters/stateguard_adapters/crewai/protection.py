"""CrewAI: `crew = protect(Crew(...))`, or the same for one `Agent`."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from crewai import Agent, Crew

from stateguard import Misuse, Refusal
from stateguard.adapter import TELL_THE_USER, Recent, digest, submit, unverified
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, LazySchema
from stateguard_adapters.frameworks.frame import Frame, StoreUrl, family_for, scope_for
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.mcp.remote import Errand, Remote
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import internals_of, require_release

with internals_of("crewai"):
    from crewai.hooks.dispatch import InterceptionPoint, get_global_hook_list, get_scoped_hooks
    from crewai.tools.mcp_native_tool import MCPNativeTool
    from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
    from crewai.tools.tool_failure import ToolFailure, detect_tool_failure


T = TypeVar("T")


@dataclass
class _Call:
    """What the hook before a call leaves for the tool, and for the hook after it."""

    tool: Any
    invocation: Callable[[Any], Invocation] | None = None
    refusal: str | None = None


_call: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("stateguard_crewai_call", default=None)
_turns: Recent[str, str] = Recent()
#: A checkpoint keeps an agent's fingerprint and not its class. The mark in it is `KIND/ID`, and holds no setting.
_MARK, _DEFAULTS = "stateguard", "defaults"
#: By mark, and the latest of each kind.
_integrations: Recent[str, Integration] = Recent()


def protect(
    target: T,
    guard: ToolGuard | None = None,
    *,
    reads: Reads = (),
    store: StoreUrl = None,
    root: Root = None,
    mcp: bool = True,
) -> T:
    """Guard the tool calls of an agent, or of all the agents of a crew. They are changed in place.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `root` is the folder in which the relative paths of tools with a rule start. `mcp=False` leaves the pins and
    the state of MCP servers to a proxy.
    """
    require_release("crewai")
    integration = Integration("crewai", guard, root, mcp, reads, store)
    settings = [guard is not None, store is not None, integration.reads.names, root and os.fspath(root), mcp]
    kind = _DEFAULTS if settings == [False, False, [], None, True] else digest(ascii(settings).encode())[7:23]
    mark = f"{kind}/{os.urandom(8).hex()}"
    _protect(target, _integrations.put(mark, _integrations.put(kind, integration)), mark)
    return target


def _protect(target: object, integration: Integration, mark: str) -> None:
    for agent in (agents := agents_of(target)):
        if not isinstance(agent, Agent):
            raise Misuse(f"protect takes a crewai.Agent, or a Crew of them, not {type(agent).__name__}")
        if not hasattr(type(agent), "stateguard_integration"):
            object.__setattr__(agent, "__class__", _protected_class(type(agent), integration))
            agent.security_config.fingerprint.metadata[_MARK] = mark
    _register_hooks()
    tools = [tool for agent in agents for tool in tools_of(agent, getattr(target, "tasks", ()))]
    integration.shared_tools |= integration.plain(tools)
    integration.set_up(tools, are_all=bool(tools) and not any(agent.mcps for agent in agents))


def agents_of(target: Any) -> list[Any]:
    """An agent, or those of a crew."""
    if not isinstance(target, Crew):
        return [target]
    agents = [*target.agents, target.manager_agent, *(task.agent for task in target.tasks)]
    return list({id(agent): agent for agent in agents if agent is not None}.values())


def integration_of(agent: Any) -> Integration | None:
    """None for an agent that is not protected. One that a checkpoint has brought back is protected again."""
    if not hasattr(type(agent), "stateguard_integration"):
        if (mark := _mark_of(agent)) is None:
            return None
        kind = mark.partition("/")[0]
        known = _integrations.get(mark) or _integrations.get(kind)
        if known is None and kind != _DEFAULTS:
            return None
        crew = agent.crew if isinstance(agent.crew, Crew) else agent
        for target in (crew, agent):
            _protect(target, known := known or Integration("crewai", None, None, True), mark)
    found: Integration = type(agent).stateguard_integration()
    return found


def _mark_of(agent: Any) -> str | None:
    return agent.security_config.fingerprint.metadata.get(_MARK) if isinstance(agent, Agent) else None


def _protected_class(kind: Any, integration: Integration) -> type:
    """A subclass, so that the copies that `kickoff_for_each` makes are protected too."""

    def get_mcp_tools(agent: Any, mcps: Any) -> list[Any]:
        tools = kind.get_mcp_tools(agent, mcps)
        integration.reads.match(list(map(described, tools)), are_all=False)
        hidden = _wait(partial(integration.withheld, map(described, tools)))
        return [tool for tool in tools if tool.name not in hidden]

    def with_hooks(name: str) -> Callable[..., Any]:
        @functools.wraps(getattr(kind, name))
        def method(*args: Any, **kwargs: Any) -> Any:
            _register_hooks()  # the program may have cleared all hooks since
            return getattr(kind, name)(*args, **kwargs)

        return method

    members: dict[str, Any] = {name: with_hooks(name) for name in ("create_agent_executor", "_prepare_kickoff")}
    members |= {"get_mcp_tools": get_mcp_tools, "stateguard_integration": staticmethod(lambda: integration)}
    return type(kind.__name__, (kind,), {**members, "__module__": kind.__module__})


def _register_hooks() -> None:
    """First in each list, so that a stale call is refused before another hook asks a person."""
    for point, hook in (
        (InterceptionPoint.PRE_MODEL_CALL, _before_model),
        (InterceptionPoint.PRE_TOOL_CALL, _before_tool),
        (InterceptionPoint.POST_TOOL_CALL, _after_tool),
    ):
        if hook not in (hooks := get_global_hook_list(point)):
            hooks.insert(0, hook)


def _before_model(context: Any) -> None:
    if integration_of(context.agent):
        scope_for(f"crewai/{context.agent.id}")  # tells an enclosing tool that it has started an agent
        _turns.put(str(context.agent.id), os.urandom(8).hex())


def _before_tool(context: Any) -> bool | None:
    _call.set(None)
    if (integration := integration_of(context.agent)) is None and _mark_of(context.agent):
        cause = "its agent comes from a checkpoint, and has not been given to stateguard's `protect` again"
        _call.set(_Call(None, refusal=str(unverified(context.tool_name, cause, advice=TELL_THE_USER))))
        return False
    if integration is None or context.tool is None:
        return None
    _call.set(call := _Call(tool := _original(context.tool)))
    try:
        agent, crew = str(context.agent.id), getattr(context.agent.crew, "id", None)
        scope = scope_for(f"crewai/{agent}")
        family = family_for(scope, crew and f"crewai/{crew}")
        frame = Frame(integration.guard, scope, _turns.get(agent), os.urandom(16).hex(), tool.name, family=family)
        siblings = partial(tools_of, context.agent, [context.task] if context.task else [])
        call.invocation = partial(Invocation, integration, frame, described(tool), siblings=siblings)
        _guard_in_place(tool, context.tool)
        point = InterceptionPoint.PRE_TOOL_CALL
        if len(get_global_hook_list(point)) > 1 or get_scoped_hooks(point):  # another hook may ask a person
            call.refusal = _wait(call.invocation(context.tool_input).abefore_approval)
    except Exception as error:  # CrewAI would swallow it, and run the tool unguarded
        call.refusal = str(unverified(context.tool_name, error, advice=TELL_THE_USER))
    return False if call.refusal else None


def _after_tool(context: Any) -> str | None:
    call = _call.get()
    _call.set(None)
    return call.refusal if call else None


def _guard_in_place(tool: Any, structured: Any) -> None:
    """Hooks cannot hold a lock across a call, since a later one may ask a person. Other agents pass through."""
    for holder in {id(each): each for each in (tool, structured)}.values():
        name = "func" if hasattr(holder, "func") else "_run"
        if not isinstance(getattr(holder, name), _Guarded):
            vars(holder)[name] = _Guarded(tool, getattr(holder, name))
        # A cached read would neither be recorded nor clear a refusal.
        vars(holder)["cache_function"] = _unless_protected(holder.cache_function)


class _Guarded:
    def __init__(self, tool: Any, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.tool = tool
        self.function = function

    def __call__(self, *args: Any, **arguments: Any) -> Any:
        call = _call.get()
        if call is None or call.tool is not self.tool or call.invocation is None:
            return self.function(*args, **arguments)
        make, call.invocation = call.invocation, None  # a structured tool calls the tool's own function in turn
        try:
            invocation = make(arguments)
            return invocation.noted(invocation.run(partial(self._finished, *args, **arguments), _outcome))
        except Refusal as refusal:
            return ToolFailure(message=str(refusal))
        finally:
            call.invocation = make

    def _finished(self, /, *args: Any, **arguments: Any) -> Any:
        result = self.function(*args, **arguments)
        return _wait(lambda: result) if inspect.iscoroutine(result) else result


def _unless_protected(own: Any) -> Any:
    if getattr(own, "func", None) is _may_cache:
        return own
    return partial(_may_cache, own)


def _may_cache(own: Any, *args: Any, **kwargs: Any) -> Any:
    return _call.get() is None and (own is None or own(*args, **kwargs))


def _wait(start: Callable[[], Any]) -> Any:
    """Run a coroutine from blocking code, whether or not this thread has an event loop."""
    return submit(lambda: asyncio.run(start())).result()


def _original(tool: Any) -> Any:
    return getattr(tool, "_original_tool", None) or tool


def tools_of(agent: Any, tasks: Iterable[Any]) -> list[AgentTool]:
    """The tools of an agent and of its tasks."""
    tools = [*(agent.tools or ()), *(tool for task in tasks for tool in task.tools or ())]
    return [described(tool) for tool in {tool.name: tool for tool in tools}.values()]


def described(tool: Any) -> AgentTool:
    """A tool of CrewAI."""
    function = tool.func if hasattr(tool, "func") else tool._run
    function = function.function if isinstance(function, _Guarded) else function
    schema = LazySchema(tool.args_schema.model_json_schema if tool.args_schema else dict)
    return AgentTool(tool.name, tool.description, schema, [function], _remote(tool), shown=str)


@internals_of("crewai")
def _remote(tool: Any) -> Remote | None:
    if isinstance(tool, MCPNativeTool):
        address, connect = tool._client_factory().transport, tool._client_factory
    elif isinstance(tool, MCPToolWrapper):
        from crewai.mcp.client import MCPClient
        from crewai.mcp.transports.http import HTTPTransport

        address = tool.mcp_server_params
        connect = lambda: MCPClient(HTTPTransport(address["url"]))  # noqa: E731
    else:
        return None

    async def visit(errand: Errand) -> Any:
        client = connect()
        await client.connect()
        try:
            return await errand(client.session)
        finally:
            await client.disconnect()

    return Remote(tool.original_tool_name, visit, address=address)


def _outcome(result: object) -> Outcome:
    return Outcome(detect_tool_failure(result) is None, result if isinstance(result, str) else None)


_register_hooks()  # for agents that a checkpoint brings back before anything has been protected
