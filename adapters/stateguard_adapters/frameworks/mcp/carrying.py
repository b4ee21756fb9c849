"""Take one call through the guard of server state, where there are no pins to check."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from stateguard.adapter import off_loop, submit
from stateguard_adapters.mcp.sdk.bridge import error_response
from stateguard_adapters.mcp.state.interface import Admitted, Request, StateGuard
from stateguard_adapters.mcp.wire.messages import Json


def admit(state: StateGuard, request: Request) -> Admitted | None:
    """Lock and verify, or raise a `Refusal`. None if the call is of no concern."""
    return state.begin(request) if state.concerns(request) else None


def abandon(admitted: Admitted | None) -> None:
    """End a call that was never sent."""
    if admitted:
        admitted.abandon()


async def carry(admitted: Admitted, send: Callable[[], Awaitable[Json]]) -> Json:
    """Send a call and record it. Returns the response as the client is to get it."""
    try:
        response = await send()
    except Exception as error:
        await off_loop(partial(admitted.finish, failed := error_response(error)))
        if failed and "result" in (amended := admitted.amended(failed)):
            return amended
        raise
    except BaseException:
        submit(admitted.finish, None)
        raise
    await off_loop(partial(admitted.finish, response))
    return admitted.amended(response)
