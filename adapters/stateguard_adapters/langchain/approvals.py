"""Keep `HumanInTheLoopMiddleware` from asking a person about a call that has been refused already.

The refusal is kept in the model's message. So whoever sees that a call needs no approval also sees that it must not
run, in any process and however often the graph resumes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, tool

from stateguard.adapter import Recent
from stateguard_adapters.langchain.tools import messages_of

_KEY = "stateguard_refused"


class Refusals:
    """Those given before approval. They are also kept here, in case a middleware rebuilds the message."""

    def __init__(self) -> None:
        self._own: Recent[tuple[str | None, str | None], str] = Recent()

    def add(self, message: BaseMessage, call_id: str, refusal: str) -> None:
        message.response_metadata.setdefault(_KEY, {})[call_id] = refusal
        self._own.put((message.id, call_id), refusal)

    def take(self, request: ToolCallRequest) -> str | None:
        return self._own.pop((_reply(request).id, request.tool_call["id"])) or _marked(request)


def _reply(request: ToolCallRequest) -> AIMessage:
    replies = (message for message in reversed(messages_of(request.state)) if isinstance(message, AIMessage))
    return next(replies, None) or AIMessage("")


def _marked(request: ToolCallRequest) -> str | None:
    refused: Mapping[str | None, str] = _reply(request).response_metadata.get(_KEY, {})
    return refused.get(request.tool_call["id"])


class Built(NamedTuple):
    """What `create_agent` was given."""

    middleware: Sequence[object]
    tools: Sequence[BaseTool]


def agent_being_built() -> Built | None:
    """LangChain tells no middleware of the others or of the tools, which leaves the arguments of `create_agent`.

    If they cannot be found, a stale call is refused after its approval.
    """
    frame = inspect.currentframe()
    while frame and (frame.f_code.co_name, frame.f_globals.get("__package__")) != ("create_agent", "langchain.agents"):
        frame = frame.f_back
    if frame is None:
        return None
    middleware = frame.f_locals.get("middleware", ())
    given = [*(frame.f_locals.get("tools") or ()), *(own for each in middleware for own in getattr(each, "tools", ()))]
    tools = [each if isinstance(each, BaseTool) else tool(each) for each in given if not isinstance(each, dict)]
    return Built(middleware, tools)


def join_approvers(middleware: Iterable[object]) -> set[str]:
    """Returns the tools that need approval."""
    names: set[str] = set()
    for other in middleware:
        if isinstance(other, HumanInTheLoopMiddleware):
            for name, config in list(other.interrupt_on.items()):
                if not isinstance(when := config.get("when"), _UnlessRefused):
                    other.interrupt_on[name] = {**config, "when": _UnlessRefused(when)}
                names.add(name)
    return names


class _UnlessRefused:
    def __init__(self, own: Callable[[Any], bool] | None) -> None:
        self._own = own

    def __call__(self, request: ToolCallRequest) -> bool:
        return _marked(request) is None and (self._own is None or self._own(request))
