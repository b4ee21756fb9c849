"""Get the result of something that may be async, from blocking code or from a coroutine."""

from __future__ import annotations

import asyncio
import inspect
from typing import Any

from stateguard import Misuse
from stateguard.adapter import on_loop, submit


async def resolved(result: Any) -> Any:
    """Await a result if it is awaitable."""
    return await result if inspect.isawaitable(result) else result


def wait_for(result: Any) -> Any:
    """Block until a result is there. It is awaited on the loop that waits for this thread, or else on a new one."""
    if not inspect.isawaitable(result):
        return result
    has_started = False

    async def wait() -> Any:
        nonlocal has_started
        has_started = True
        return await result

    try:
        return on_loop(wait())
    except Misuse:
        if has_started:
            raise
    return submit(asyncio.run, wait()).result()  # on another thread, since this one may be running a loop
