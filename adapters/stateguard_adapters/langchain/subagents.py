"""Sub-agents that lack the middleware: tell their tools from the parent's, and bring it into Deep Agents' own."""

from __future__ import annotations

import copy
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from stateguard_adapters.frameworks.releases import internals_of
from stateguard_adapters.langchain.files import captured, package_of


def foreign_tool_node() -> Callable[[], bool]:
    """A test of whether the code that makes it runs in the tool node of another graph than the present one."""

    def node() -> tuple[object, object]:
        metadata = ensure_config().get("metadata", {})
        return metadata.get("langgraph_node"), metadata.get("langgraph_checkpoint_ns")

    own = node()
    return lambda: (now := node()) != own and now[0] == "tools"


def delegates(tool: BaseTool | None) -> bool:
    """Whether this is the tool that starts Deep Agents' sub-agents."""
    return tool is not None and tool.name == "task" and package_of(tool) == "deepagents"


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

    @internals_of("deepagents")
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
