"""What a tool's hook is not told, and the hook before the model's request was: the turn and the messages."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from itertools import chain, takewhile
from typing import Any

from stateguard_adapters.crewai.tools import CREWAI
from stateguard_adapters.frameworks.checks.failures import reads_as_failure
from stateguard_adapters.frameworks.history import Answered, Message, ModelCall, answered_before, parsed

with CREWAI.internals():
    from crewai.utilities.string_utils import sanitize_tool_name


class Step:
    """One request to the model, and the calls of its reply. `executor` is what runs the agent's loop."""

    def __init__(self, executor: Any) -> None:
        self.turn = os.urandom(8).hex()
        self._executor = executor
        self._claimed: set[str] = set()

    @property
    def tools(self) -> list[Any]:
        """The tools that the model was offered, with those of MCP servers."""
        return list(getattr(self._executor, "original_tools", None) or ())

    def id_of(self, tool: str, arguments: Mapping[str, Any]) -> str:
        """The id that the model gave a call. A model that writes its calls as text gives none, so one is made up."""
        reply: Any = next((message for message in reversed(self._messages) if message.get("role") == "assistant"), {})
        for call in _calls(reply):
            is_the_same = sanitize_tool_name(call.tool) == tool and parsed(call.arguments) == arguments
            if is_the_same and call.id not in self._claimed:
                self._claimed.add(call.id)
                return call.id
        return os.urandom(16).hex()

    def history(self, agent: Any, task: Any, call_id: str) -> Iterator[Answered]:
        """The agent's calls in this task and in its earlier ones, all of which a checkpoint keeps."""
        earlier = takewhile(lambda other: other is not task, getattr(agent.crew, "tasks", ()) if task else ())
        outputs = [done.output for done in earlier if done.output and done.output.agent == agent.role]
        messages = chain(reversed(self._messages), *(reversed(output.messages) for output in reversed(outputs)))
        names = {sanitize_tool_name(tool.name): tool.name for tool in self.tools}
        for past in answered_before(call_id, map(_message, messages)):
            yield past._replace(tool=names.get(past.tool, past.tool))

    @property
    def _messages(self) -> list[Any]:
        return getattr(self._executor, "messages", [])


def _calls(message: Mapping[str, Any]) -> list[ModelCall]:
    calls = message.get("tool_calls") or ()
    return [ModelCall(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls]


def _message(message: Mapping[str, Any]) -> Message:
    """Nothing marks a result as an error but its words."""
    is_a_result = "tool_call_id" in message and not reads_as_failure(message["content"])
    return _calls(message), {message["tool_call_id"]: message["content"]} if is_a_result else {}
