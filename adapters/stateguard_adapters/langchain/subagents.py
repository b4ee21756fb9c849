"""Bring the middleware into the sub-agents that Deep Agents builds, and find their tools."""

from __future__ import annotations

import copy
import inspect
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import BaseTool

from stateguard_adapters.langchain.files import DEEP_AGENTS, captured, package_of
from stateguard_adapters.langchain.graphs import tools_in


def delegates(tool: BaseTool) -> bool:
    """Whether this is the tool that starts Deep Agents' sub-agents."""
    return tool.name == "task" and package_of(tool) == "deepagents"


@DEEP_AGENTS.internals()
def with_those_of_subagents(tools: list[BaseTool]) -> list[BaseTool]:
    """An agent's tools, and those of the sub-agents that it can start."""
    tasks: Iterable[Any] = filter(delegates, tools)
    subagents = [graph for task in tasks for graph in captured(inspect.unwrap(task.func), "subagent_graphs").values()]
    return [*tools, *(tool for graph in subagents for tool in tools_in(getattr(graph, "nodes", {})))]


class Subagents:
    """Compiles the sub-agents of a `task` tool a second time, once, with the middleware among theirs."""

    def __init__(self, middleware: AgentMiddleware[Any, Any, Any]) -> None:
        self._middleware = middleware
        self._rebuilt: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._mutex = threading.Lock()

    def guarded(self, task: Any) -> BaseTool:
        """A copy of the tool that starts guarded sub-agents. The original may serve other agents."""
        with self._mutex:
            if task.func not in self._rebuilt:
                self._rebuilt[task.func] = self._rebuild(task)
            rebuilt = self._rebuilt[task.func]
        twin: BaseTool = copy.copy(task)
        vars(twin).update(func=rebuilt.func, coroutine=rebuilt.coroutine)
        return twin

    @DEEP_AGENTS.internals()
    def _rebuild(self, task: Any) -> BaseTool:
        from deepagents.middleware.subagents import _build_task_tool

        prepare = captured(inspect.unwrap(task.func), "_validate_and_prepare_state")
        compile_spec = captured(captured(prepare, "_select_subagent"), "_compile_spec")
        return _build_task_tool(
            [self._with_middleware(spec) for spec in captured(prepare, "subagents_by_name").values()],
            task.description,
            private_state_keys=captured(prepare, "private_state_keys"),
            state_schema=captured(compile_spec, "state_schema"),
        )

    def _with_middleware(self, spec: Any) -> Any:
        own = spec.get("middleware", ())
        if "runnable" in spec or any(isinstance(item, type(self._middleware)) for item in own):
            return spec
        return {**spec, "middleware": [*own, self._middleware]}
