"""Find an agent's tools and its integration, in whichever framework it is. No model and no tool is called."""

from __future__ import annotations

import inspect
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.mcp.remote import Errand, Remote, is_proxied
from stateguard_adapters.frameworks.releases import internals_of


class Found(NamedTuple):
    """One agent."""

    name: str
    integration: Integration | None
    tools: list[AgentTool]


async def collect(target: Any, context: object) -> list[Found]:
    """An agent, and those that it can hand its work to. `context` is for toolsets that depend on the run's."""
    if isinstance(target, list | tuple):
        tools = [AgentTool(_name(tool), functions=[getattr(tool, "forward", tool)]) for tool in target]
        return [Found("", Integration("python", None, None, mcp=False), tools)]
    for kind in type(target).__mro__:
        for package, collector in _COLLECTORS.items():
            if f"{kind.__module__}.".startswith(f"{package}."):
                return [found async for found in collector(target, context)]
    raise Misuse(f"expected an agent of a supported framework, or a list of functions, not {type(target).__name__}")


def _name(tool: Any) -> str:
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


async def _langchain(graph: Any, _: object) -> AsyncIterator[Found]:
    from stateguard_adapters.langchain import StateGuard
    from stateguard_adapters.langchain.tools import described

    with internals_of("langchain"):
        runnables = [node.bound for node in graph.nodes.values()]
    owners = (getattr(inspect.unwrap(getattr(each, "func", None) or print), "__self__", None) for each in runnables)
    integration = next((owner._integration for owner in owners if isinstance(owner, StateGuard)), None)
    tools = [tool for each in runnables for tool in getattr(each, "tools_by_name", {}).values()]
    yield Found("", integration, list(map(described, tools)))


async def _openai_agents(first: Any, context: object) -> AsyncIterator[Found]:
    from agents import RunContextWrapper

    from stateguard_adapters.openai_agents.tools import described, reachable

    agents = [first]
    for agent in agents:
        agents += [other for other in reachable(agent) if not any(other is known for known in agents)]
        protection = getattr(agent, "_stateguard_protection", None)
        own_class = type(agent).__base__ if protection else type(agent)
        tools = await own_class.get_all_tools(agent, RunContextWrapper(context))  # type: ignore[union-attr]
        yield Found(agent.name, protection, list(map(described, tools)))


async def _pydantic_ai(agent: Any, context: object) -> AsyncIterator[Found]:
    from pydantic_ai import RunContext, RunUsage
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.toolsets import CombinedToolset

    from stateguard_adapters.pydantic_ai.tools import described

    capabilities: list[Any] = []
    agent.root_capability.apply(capabilities.append)
    given = (getattr(capability, "integration", None) for capability in capabilities)
    run = RunContext(deps=context, model=TestModel(), usage=RunUsage())
    async with await CombinedToolset(agent.toolsets).for_run(run) as toolset:
        tools = await (await toolset.for_run_step(run)).get_tools(run)
    integration = next((each for each in given if isinstance(each, Integration)), None)
    yield Found("", integration, [described(*each) for each in tools.items()])


async def _strands(agent: Any, _: object) -> AsyncIterator[Found]:
    from stateguard_adapters.strands.plugin import tools_of

    yield Found("", getattr(agent, "_stateguard", None), list(tools_of(agent)))


async def _google_adk(app: Any, _: object) -> AsyncIterator[Found]:
    from stateguard_adapters.google_adk.plugin import StateGuard, described

    plugins = getattr(getattr(app, "plugin_manager", app), "plugins", ())
    integration = next((plugin._integration for plugin in plugins if isinstance(plugin, StateGuard)), None)
    is_agent = hasattr(app, "sub_agents")
    agents = [app if is_agent else getattr(app, "root_agent", None) or app.agent]
    for agent in agents:
        tools = await agent.canonical_tools() if hasattr(agent, "canonical_tools") else []
        others = [*getattr(agent, "sub_agents", ()), *(tool.agent for tool in tools if hasattr(tool, "agent"))]
        agents += [other for other in others if not any(other is known for known in agents)]
        yield Found(agent.name, integration, [described(tool, None) for tool in tools])


async def _crewai(target: Any, _: object) -> AsyncIterator[Found]:
    from crewai import Agent

    from stateguard_adapters.crewai.protection import agents_of, described, integration_of, tools_of

    for agent in agents_of(target):
        tools = tools_of(agent, [task for task in getattr(target, "tasks", ()) if task.agent is agent])
        tools += map(described, Agent.get_mcp_tools(agent, agent.mcps) if agent.mcps else ())
        yield Found(agent.role, integration_of(agent), list({tool.name: tool for tool in tools}.values()))


async def _claude_agent_sdk(options: Any, _: object) -> AsyncIterator[Found]:
    from stateguard_adapters.claude_agent_sdk import outside_servers, own_servers

    own = own_servers.own_servers_of(options)
    tools = list(own.tools.values()) if own else []
    for name, config in outside_servers.servers_in(options.mcp_servers, options.cwd).items():
        if config.get("type") != "sdk" and is_proxied(config):
            tools += await _behind_proxy(name, config, options.cwd)
        elif not any(tool.server == name for tool in tools):
            tools.append(AgentTool(own_servers.full_name(name, "") + "*"))
    integration = own.integration if own else None
    yield Found("", integration, [*_built_into_claude_code(options), *tools])


def _built_into_claude_code(options: Any) -> Iterator[AgentTool]:
    """Those that touch files. Its other tools are not the user's to declare."""
    for name in ("Bash", "Edit", "NotebookEdit", "Read", "Write"):
        if name not in options.disallowed_tools and (not isinstance(options.tools, list) or name in options.tools):
            yield AgentTool(name, built_in="the Claude Code hook", read_only=name == "Read")


async def _behind_proxy(name: str, config: Mapping[str, Any], folder: Any) -> list[AgentTool]:
    from mcp import ClientSession, StdioServerParameters, stdio_client

    from stateguard_adapters.claude_agent_sdk.own_servers import full_name
    from stateguard_adapters.frameworks.mcp.clients import listed

    variables = {**os.environ, **config.get("env", {})}
    launch = StdioServerParameters(command=config["command"], args=config["args"], env=variables, cwd=folder)

    async def visit(errand: Errand) -> Any:
        async with stdio_client(launch) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return await errand(session)

    tools, _ = await listed(Remote("", visit))
    return [AgentTool(full_name(name, tool), remote=Remote(tool, visit, name, config)) for tool in tools]


_COLLECTORS = {
    "langgraph": _langchain,
    "agents": _openai_agents,
    "pydantic_ai": _pydantic_ai,
    "strands": _strands,
    "google.adk": _google_adk,
    "crewai": _crewai,
    "claude_agent_sdk": _claude_agent_sdk,
}
