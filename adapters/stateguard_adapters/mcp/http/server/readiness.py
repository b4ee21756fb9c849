"""Whether a replica can serve: its store answers, and so does its server."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from stateguard import StateguardError
from stateguard_adapters.mcp.wire.upstream import tell

_FRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0


class Probe:
    """Anyone may ask for readiness, so requests share one attempt, and its result is reused for a moment."""

    def __init__(self, what: str, attempt: Callable[[], Awaitable[object]], *, reuse: bool = True) -> None:
        self.what = what
        self._attempt = attempt
        self._fresh_seconds = _FRESH_SECONDS if reuse else 0.0
        self._running: asyncio.Task[None] | None = None
        self._ended = -math.inf
        self._problem: str | None = None

    async def passes(self) -> bool:
        """False also while an attempt takes too long. That attempt goes on, for a later request to see."""
        if self._running is None and time.monotonic() - self._ended >= self._fresh_seconds:
            self._running = asyncio.create_task(self._run())
        if self._running:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(self._running), _PATIENCE_SECONDS)
                return self._problem is None
            return False
        return self._problem is None

    async def _run(self) -> None:
        try:
            await self._attempt()
            self._problem = None
        except (StateguardError, OSError) as error:
            if self._problem != str(error):  # the route is open to all, so only the log names the cause
                tell(f"not ready: {error}")
            self._problem = str(error)
        finally:
            self._running, self._ended = None, time.monotonic()
