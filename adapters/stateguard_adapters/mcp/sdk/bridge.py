"""Between the SDK's coroutines and exceptions, and the guard's blocking calls and raw responses."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from stateguard import Unverifiable
from stateguard.adapter import off_loop
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message

if TYPE_CHECKING:
    from stateguard_adapters.mcp.session.exchange import Exchange

T = TypeVar("T")

Send = Callable[[str, Json], Awaitable[Any]]

# The SDK's own codes for a request that got no answer. They say nothing about what was asked for.
_UNANSWERED = (-32000, -32001, 408)  # closed, timed out, and timed out in mcp 1


async def carry(exchange: Exchange, send: Callable[[Json], Awaitable[Json]]) -> Json:
    """Take a request through the guard, and return the response as the client is to get it.

    `send` gets the params that go to the server, and returns its response. An error that it raises goes on as it is,
    unless the guard has a result to give in its place.
    """

    async def finish(response: Json) -> Json:
        return (await _run(partial(exchange.finish, Message(response)), exchange.finish_blocks)).data

    try:
        if refusal := await _run(exchange.admit, exchange.admit_blocks):
            return refusal.data
        try:
            response = await send(exchange.request.params)
        except Exception as error:
            if (failure := error_response(error)) and "result" in (shown := await finish(failure)):
                return shown
            raise
        return await finish(response)
    finally:
        exchange.cancel()


async def _run(step: Callable[[], T], blocks: bool) -> T:
    return await off_loop(step) if blocks else step()


def result_of(response: Json) -> Any:
    """A response as the SDK's middleware gives it: the result, or else a raised error."""
    if error := response.get("error"):
        from mcp import MCPError

        raise MCPError(code=error["code"], message=error["message"])
    return response["result"]


def as_response(result: Any) -> Json:
    """A handler's result as it would travel."""
    if hasattr(result, "model_dump"):
        result = result.model_dump(by_alias=True, mode="json", exclude_none=True)
    return {"result": result}


def error_response(error: BaseException) -> Json | None:
    """The response that an exception stands for; None if it stands for no answer at all."""
    import mcp

    kind: Any = getattr(mcp, "MCPError", None) or vars(mcp)["McpError"]  # as mcp 1 spells it
    if not isinstance(error, kind) or error.error.code in _UNANSWERED:
        return None
    return {"error": {"code": error.error.code, "message": error.error.message}}


def asker(send: Send) -> Ask:
    """An `Ask` for worker threads. `send` runs on the present event loop, in the present context."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()

    async def attempt(method: str, params: Json, timeout: float) -> Json:
        try:
            async with asyncio.timeout(timeout):
                return as_response(await send(method, params))
        except TimeoutError:
            raise Unverifiable(f"the server did not answer {method} within {timeout:.3g} s", code="timeout") from None
        except Exception as error:
            if (response := error_response(error)) is None:
                # Its text may hold what the server would keep from a client.
                raise Unverifiable(f"{method} ended with {type(error).__name__}") from error
            return response

    def ask(method: str, params: Json, timeout: float) -> Json:
        answer = context.copy().run(asyncio.run_coroutine_threadsafe, attempt(method, params, timeout), loop)
        try:
            return answer.result(timeout + 5)
        except TimeoutError:  # the loop is blocked, or has stopped
            answer.cancel()
            raise Unverifiable(f"the server did not answer {method} within {timeout:.3g} s", code="timeout") from None

    return ask
