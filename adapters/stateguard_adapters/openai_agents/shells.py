"""Keep and tell around the SDK's own shell tools, whose executors run on this machine."""

from __future__ import annotations

import copy
import inspect
from dataclasses import replace
from typing import Any

from agents import LocalShellTool, ShellCommandOutput, ShellResult, ShellTool

from stateguard import Refusal
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import Integration
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.lineage import ModelCall
from stateguard_adapters.openai_agents.runs import Run


def shell_twin(integration: Integration, tool: ShellTool | LocalShellTool, run: Run) -> ShellTool | LocalShellTool:
    """A copy of the tool whose executor is covered. A hosted shell has none."""
    if (executor := tool.executor) is None:
        return tool

    async def execute(request: Any) -> Any:
        async def body() -> Any:
            result = executor(request)
            return await result if inspect.isawaitable(result) else result

        action = request.data.action
        given = {name: getattr(action, name, None) for name in ("command", "commands", "working_directory")}
        frame = await run.frame(integration.guard, ModelCall(request.data.call_id, tool.name), tool.name)
        arguments = {name: value for name, value in given.items() if value}
        invocation = Invocation(integration, frame, AgentTool("shell"), arguments)
        try:
            result = await invocation.arun(body)
        except Refusal as refusal:
            return str(refusal)
        if invocation.note and isinstance(result, ShellResult):
            return replace(result, output=[*result.output, ShellCommandOutput(stderr=invocation.note)])
        return invocation.noted(result)

    twin = copy.copy(tool)
    twin.executor = execute
    return twin
