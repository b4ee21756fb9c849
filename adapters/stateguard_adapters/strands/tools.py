"""What is behind a tool of Strands, and how its stream of events is taken through the checks."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from stateguard import Refusal
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.check import Outcome
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.mcp.interception import server_info
from stateguard_adapters.frameworks.mcp.remote import Remote, SessionJob
from stateguard_adapters.frameworks.releases import Release

import strands  # isort: skip  # noqa: F401  # without it the error is the usual one, and not about a release

STRANDS = Release("strands-agents", "1.70.0")

with STRANDS.internals():
    from strands.middleware import ToolResultEvent
    from strands.tools.decorator import DecoratedFunctionTool


@STRANDS.internals()
def described(tool: Any, *, needs_approval: bool = False) -> AgentTool:
    """A tool. Whether it needs approval is up to the agent's hooks."""
    schema = tool.tool_spec.get("inputSchema", {})
    return AgentTool(
        tool.tool_name,
        tool.tool_spec.get("description"),
        lambda: schema.get("json", schema),
        [tool._tool_func if isinstance(tool, DecoratedFunctionTool) else None],
        _remote(tool) if hasattr(tool, "mcp_client") else None,
        needs_approval=needs_approval,
        shown=_shown,
    )


async def checked_stream(invocation: Invocation, tool: Any, use: Any, state: Any, **options: Any) -> AsyncIterator[Any]:
    """The tool's events. It runs in a task of its own: a generator cannot keep a context variable across its yields."""
    progress: asyncio.Queue[Any] = asyncio.Queue()
    body = partial(_last_event, tool, partial(tool.stream, use, state, **options), progress.put_nowait)
    running = asyncio.create_task(invocation.arun(body, _outcome))
    running.add_done_callback(progress.put_nowait)
    try:
        while (event := await progress.get()) is not running:
            yield event
        if (last := running.result()) is not None:
            if invocation.note and (result := _result(last)):
                result["content"].append({"text": invocation.note})
            yield last
    except Refusal as refusal:
        yield ToolResultEvent({"toolUseId": use["toolUseId"], "status": "error", "content": [{"text": str(refusal)}]})
    finally:
        running.cancel()


async def _last_event(tool: Any, stream: Callable[[], AsyncIterator[Any]], hand_on: Callable[[Any], None]) -> Any:
    """Hand on a tool's progress. An event that may be its last is held back, until the call has been recorded."""
    held = None
    async for event in stream():
        if held is not None:
            hand_on(held)
        if isinstance(held := event, ToolResultEvent):
            break
        if isinstance(tool, DecoratedFunctionTool) and "tool_interrupt_event" not in event:
            hand_on(event)
            held = None
    if isinstance(cause := getattr(held, "exception", None), Refusal):
        raise cause
    return held


def _result(event: Any) -> Any:
    result = getattr(event, "tool_result", event)  # a tool of the user's own class may end with a bare result
    return result if isinstance(result, dict) and "status" in result else None


def _outcome(event: Any) -> Outcome:
    if (result := _result(event)) is None:  # it was interrupted
        return Outcome(False, None, asks=event is not None)
    texts = [block["text"] for block in result.get("content", ()) if "text" in block]
    return Outcome(result["status"] != "error", "\n".join(texts) if texts else None)


def _shown(result: Any) -> object:
    """What the model gets of a function's result, or of the event that Strands has made of it."""
    result = getattr(result, "tool_result", result)
    if isinstance(result, str) or (isinstance(result, dict) and result.keys() >= {"status", "content"}):
        return result
    try:
        return (
            result.model_dump_json() if hasattr(result, "model_dump_json") else json.dumps(result, ensure_ascii=False)
        )
    except (TypeError, ValueError):
        return str(result)


def _remote(tool: Any) -> Remote:
    client = tool.mcp_client
    in_background = client._invoke_on_background_thread

    async def visit(job: SessionJob) -> Any:
        async def run() -> Any:
            return await job(client._background_thread_session)

        return await asyncio.wrap_future(in_background(run()))

    # The client hides its address in a function. Tools of two servers of one kind differ in their prefix.
    marks = (server_info(client._background_thread_session).get("name"), client._prefix)
    return Remote(tool.mcp_tool.name, visit, client.client_name, marks=marks)
