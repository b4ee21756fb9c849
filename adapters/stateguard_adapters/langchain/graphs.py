"""What can be learnt of the graph that is running: its thread, its messages, its middleware and its tools."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from stateguard_adapters.frameworks.history import Message, ModelCall

#: The nodes of a compiled graph, by name.
Nodes = Mapping[str, Any]


def messages_of(state: Any) -> Sequence[BaseMessage]:
    """A graph's state may be a mapping, an object, or the list itself."""
    found = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return found if isinstance(found, list | tuple) else ()


def latest_reply(state: Any) -> AIMessage | None:
    """The model's last message."""
    return next((message for message in reversed(messages_of(state)) if isinstance(message, AIMessage)), None)


def calls_in(message: BaseMessage) -> list[ModelCall]:
    """The tool calls that a message makes."""
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return [ModelCall(call["id"] or "", call["name"], call["args"]) for call in calls]


def newest_first(state: Any) -> Iterator[Message]:
    """The messages of a state in the form that all frameworks share."""
    for message in reversed(messages_of(state)):
        is_a_result = isinstance(message, ToolMessage) and message.status != "error"
        yield calls_in(message), {message.tool_call_id: message.content} if is_a_result else {}  # type: ignore[attr-defined]


def thread() -> object:
    """The thread's id. A subgraph has none of its own: it inherits one, and is another agent all the same."""
    return None if in_subgraph() else _setting("thread_id")


def has_checkpointer() -> bool:
    """Whether the state outlasts the run."""
    return bool(_setting("__pregel_checkpointer"))


def in_subgraph() -> bool:
    """Whether the running graph is a node of another, or was started by one of its tools."""
    return "|" in (_setting("checkpoint_ns") or "")


def family_of(state: Any) -> str | None:
    """The family of an agent that is a node of a larger graph: the thread, or else the message that began it."""
    if not in_subgraph():
        return None
    name = _setting("thread_id") or next((message.id for message in messages_of(state)), None)
    return f"langchain/{name}" if name else None


def in_another_tool_node() -> Callable[[], bool]:
    """A test of whether the code that makes it runs in the tool node of another graph than the present one."""

    def node() -> tuple[object, object]:
        metadata = ensure_config().get("metadata", {})
        return metadata.get("langgraph_node"), metadata.get("langgraph_checkpoint_ns")

    own = node()
    return lambda: (now := node()) != own and now[0] == "tools"


def running_nodes() -> Nodes:
    """LangChain tells no middleware of the others, but the config leads to the loop that runs them all.

    If a release has changed that, there are none, and a stale call is refused only after its approval.
    """
    try:
        nodes: Nodes = _setting("__pregel_call").keywords["schedule_task"].__self__.nodes
    except (AttributeError, KeyError, RuntimeError):
        return {}
    return nodes


def middleware_in(nodes: Nodes) -> list[object]:
    """The objects whose methods are nodes, which include each middleware that has a hook before or after a step."""
    functions = (getattr(node.bound, "func", None) for node in nodes.values())
    return [getattr(inspect.unwrap(function), "__self__", None) for function in functions if function]


def tools_in(nodes: Nodes) -> list[BaseTool]:
    """The tools of all the tool nodes."""
    return [tool for node in nodes.values() for tool in getattr(node.bound, "tools_by_name", {}).values()]


def _setting(name: str) -> Any:
    return get_config().get("configurable", {}).get(name)
