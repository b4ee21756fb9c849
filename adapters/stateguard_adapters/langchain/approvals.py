"""Keep `HumanInTheLoopMiddleware` from asking a person about a call that has been refused already.

The refusal is kept in the model's message. So whoever sees that a call needs no approval also sees that it must not
run, in any process and however often the graph resumes.
"""

from __future__ import annotations

import functools
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallRequest
from langchain_core.messages import BaseMessage

from stateguard.adapter import Recent
from stateguard_adapters.langchain.graphs import latest_reply, middleware_in, running_nodes

_KEY = "stateguard_refused"


class Refusals:
    """The refusals given before approval. They are also kept here, in case a middleware rebuilds a message."""

    def __init__(self) -> None:
        _skip_refused_calls()
        self._own: Recent[tuple[str | None, str | None], str] = Recent()

    def add(self, message: BaseMessage, call_id: str, refusal: str) -> None:
        """Mark a call of a message as refused."""
        message.response_metadata.setdefault(_KEY, {})[call_id] = refusal
        self._own.put((message.id, call_id), refusal)

    def take(self, request: ToolCallRequest) -> str | None:
        """The refusal for a call that is about to run, if it has one."""
        reply, call_id = latest_reply(request.state), request.tool_call["id"]
        return self._own.pop((reply.id if reply else None, call_id)) or _marked(request.state, call_id)


def needing_approval() -> set[str]:
    """The tools that the running graph asks a person about."""
    approvers = (each for each in middleware_in(running_nodes()) if isinstance(each, HumanInTheLoopMiddleware))
    return {name for approver in approvers for name in approver.interrupt_on}


def _marked(state: Any, call_id: str | None) -> str | None:
    reply = latest_reply(state)
    return reply.response_metadata.get(_KEY, {}).get(call_id) if reply else None


@functools.cache
def _skip_refused_calls() -> None:
    """Wrap the class's decision for each of its two modes: a graph that resumes asks that before any hook of ours.

    If a release has renamed these methods, the person is asked and the call is refused afterwards.
    """
    approver: Any = HumanInTheLoopMiddleware
    in_a_batch, by_itself = (getattr(approver, name, None) for name in ("_should_interrupt", "_resolve_per_call"))

    def should_interrupt(self: Any, call: Any, config: Any, state: Any, *more: Any) -> Any:
        return _marked(state, call["id"]) is None and in_a_batch(self, call, config, state, *more)  # type: ignore[misc]

    def resolve_per_call(self: Any, request: ToolCallRequest) -> Any:
        is_refused = _marked(request.state, request.tool_call["id"])
        return (request, None) if is_refused else by_itself(self, request)  # type: ignore[misc]

    if in_a_batch and by_itself:
        approver._should_interrupt, approver._resolve_per_call = should_interrupt, resolve_per_call
