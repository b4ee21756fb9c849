"""`protect`: mark each agent, and have CrewAI's global hooks guard the calls of those that are marked."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, Unpack

from crewai import Agent, Crew

from stateguard import Misuse
from stateguard.adapter import TELL_THE_USER, Recent, digest, off_loop, unverified
from stateguard.tools import ToolGuard
from stateguard_adapters.crewai.steps import Step
from stateguard_adapters.crewai.tools import CREWAI, HookedCall, described, guard_in_place, hooked_call, tools_of
from stateguard_adapters.frameworks.awaiting import wait_for
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation

with CREWAI.internals():
    from crewai.hooks.dispatch import InterceptionPoint, get_global_hook_list, get_scoped_hooks

T = TypeVar("T")

_FRAMEWORK = Framework("crewai", ("crewai.",))
#: By scope and agent, the latest request to the model.
_steps: Recent[tuple[str, str], Step] = Recent(256)
#: A checkpoint keeps an agent's fingerprint and not its class. The mark in it is `KIND/ID`, and holds no setting.
_MARK, _DEFAULTS = "stateguard", "defaults"
#: By mark, and the latest of each kind.
_integrations: Recent[str, Integration] = Recent()


def protect(target: T, guard: ToolGuard | None = None, **options: Unpack[Options]) -> T:
    """Guard the tool calls of an agent, or of all the agents of a crew. They are changed in place.

    The options are `reads`, `store`, `root` and `mcp`.
    """
    CREWAI.require()
    integration = Integration(_FRAMEWORK, guard, **options)
    store, root = options.get("store"), options.get("root")
    settings = [
        guard is not None,
        store is not None,
        integration.reads.names,
        root and os.fspath(root),
        integration.mcp,
    ]
    kind = _DEFAULTS if settings == [False, False, [], None, True] else digest(ascii(settings).encode())[7:23]
    mark = f"{kind}/{os.urandom(8).hex()}"
    _protect(target, _integrations.put(mark, _integrations.put(kind, integration)), mark)
    return target


async def agents_in(target: Any, context: object = None) -> list[FoundAgent]:
    """An agent, or those of a crew, with their tools. Their MCP servers are asked."""
    found = []
    for agent in _agents_of(target):
        tasks = [task for task in getattr(target, "tasks", ()) if task.agent is agent]
        remote = Agent.get_mcp_tools(agent, agent.mcps) if agent.mcps else ()
        found.append(FoundAgent(agent.role, _integration_of(agent), tools_of(agent, tasks, remote)))
    return found


def _protect(target: object, integration: Integration, mark: str) -> None:
    for agent in (agents := _agents_of(target)):
        if not isinstance(agent, Agent):
            raise Misuse(f"protect takes a crewai.Agent, or a Crew of them, not {type(agent).__name__}")
        if not hasattr(type(agent), "stateguard_integration"):
            object.__setattr__(agent, "__class__", _protected_class(type(agent), integration))
            agent.security_config.fingerprint.metadata[_MARK] = mark
    _register_hooks()
    tools = [tool for agent in agents for tool in tools_of(agent, getattr(target, "tasks", ()))]
    integration.shared_tools |= integration.plain(tools)
    integration.set_up(tools, are_all=bool(tools) and not any(agent.mcps for agent in agents))


def _agents_of(target: Any) -> list[Any]:
    """An agent, or those of a crew."""
    if not isinstance(target, Crew):
        return [target]
    agents = [*target.agents, target.manager_agent, *(task.agent for task in target.tasks)]
    return list({id(agent): agent for agent in agents if agent is not None}.values())


def _integration_of(agent: Any) -> Integration | None:
    """None for an agent that is not protected. One that a checkpoint has brought back is protected again."""
    if not hasattr(type(agent), "stateguard_integration"):
        if (mark := _mark_of(agent)) is None:
            return None
        kind = mark.partition("/")[0]
        known = _integrations.get(mark) or _integrations.get(kind)
        if known is None and kind != _DEFAULTS:
            return None
        for target in (_crew_of(agent), agent):
            _protect(target, known := known or Integration(_FRAMEWORK), mark)
    found: Integration = type(agent).stateguard_integration()
    return found


def _crew_of(agent: Any) -> Any:
    """The agent itself if it works alone."""
    return agent.crew if isinstance(agent.crew, Crew) else agent


def _mark_of(agent: Any) -> str | None:
    return agent.security_config.fingerprint.metadata.get(_MARK) if isinstance(agent, Agent) else None


def _protected_class(kind: Any, integration: Integration) -> type:
    """A subclass, so that the copies that `kickoff_for_each` makes are protected too."""

    def get_mcp_tools(agent: Any, mcps: Any) -> list[Any]:
        wait_for(integration.look_for_reads(partial(agents_in, _crew_of(agent))))
        tools = kind.get_mcp_tools(agent, mcps)
        integration.reads.match(list(map(described, tools)))
        hidden = wait_for(integration.withheld(map(described, tools)))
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
    if _integration_of(context.agent):
        _steps.put((_scope(context.agent), str(context.agent.id)), Step(context.executor))


def _before_tool(context: Any) -> bool | None:
    """Returns False to stop the call. CrewAI then takes its result from `_after_tool`."""
    hooked_call.set(None)
    if (integration := _integration_of(context.agent)) is None and _mark_of(context.agent):
        cause = "its agent comes from a checkpoint, and has not been given to stateguard's `protect` again"
        hooked_call.set(HookedCall(None, refusal=str(unverified(context.tool_name, cause, advice=TELL_THE_USER))))
        return False
    if integration is None or context.tool is None:
        return None
    hooked_call.set(call := HookedCall(getattr(context.tool, "_original_tool", None) or context.tool))
    try:
        call.invocation = _invocation(integration, context, call.tool)
        guard_in_place(call.tool, context.tool)
        point = InterceptionPoint.PRE_TOOL_CALL
        if len(get_global_hook_list(point)) > 1 or get_scoped_hooks(point):  # another hook may ask a person
            # Under an event loop, which a resource may need.
            call.refusal = wait_for(off_loop(call.invocation(context.tool_input).before_approval))
    except Exception as error:  # CrewAI would swallow it, and run the tool unguarded
        call.refusal = str(unverified(context.tool_name, error, advice=TELL_THE_USER))
    return False if call.refusal else None


def _after_tool(context: Any) -> str | None:
    call = hooked_call.get()
    hooked_call.set(None)
    return call.refusal if call else None


def _invocation(integration: Integration, context: Any, tool: Any) -> Callable[[Any], Invocation]:
    """Later hooks may change the arguments, so they are left to be given."""
    agent, task, scope = context.agent, context.task, _scope(context.agent)
    # An agent that a checkpoint has brought back may make a call before its first request.
    step = _steps.keep((scope, str(agent.id)), lambda: Step(agent.agent_executor))
    call_id, crew = step.id_of(context.tool_name, context.tool_input), getattr(agent.crew, "id", None)
    frame = Frame(
        integration.guard,
        scope,
        step.turn,
        call_id,
        tool.name,
        family=family_for(scope, crew and f"crewai/{crew}"),
        history=partial(step.history, agent, task, call_id),
    )
    siblings = partial(tools_of, agent, [task] if task else [], step.tools)
    return partial(Invocation, integration, frame, described(tool), siblings=siblings)


def _scope(agent: Any) -> str:
    return scope_for(f"crewai/{agent.id}")


_register_hooks()  # for agents that a checkpoint brings back before anything has been protected
