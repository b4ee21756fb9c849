"""Learn that a ticket went stale while it waits. A watcher only prompts a look: it never shows that all is well."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import Protocol

from stateguard.core.compare import Change
from stateguard.core.errors import Refusal, StateChanged, Unverifiable
from stateguard.core.resource import Resource
from stateguard.core.system.workers import off_loop, on_loop, submit
from stateguard.core.text import visible
from stateguard.core.ticket import Ticket

# A program that saves the same bytes again empties or removes the file for a moment.
_SETTLE_SECONDS = 0.05
# A look that takes long is repeated less often, so that waiting never takes more than a tenth of a core.
_REST_FACTOR = 10


class Watcher(Protocol):
    """What a resource's `watch(wake, reverts)` returns. It calls `wake`, from any thread, at a sign of change."""

    def disturbed(self) -> Iterable[str]:
        """With `reverts`, the URIs written to since the start. Raises `Unverifiable` if some may be missing."""

    def close(self) -> None:
        """Stop watching."""


def reverted(uri: str) -> Change:
    """The change of something that was written to and is as before."""
    return Change(uri, "reverted", "it was written to while it was watched, and shows no difference now")


class Watch:
    """Made by `Guard.watch`. It runs until `close`, or the end of its `with` or `async with` block."""

    def __init__(
        self,
        ticket: Ticket,
        resources: Iterable[Resource],
        look: Callable[[], Refusal | None],
        announce: Callable[[Refusal], object],
        interval: float,
        register: dict[Watch, str] | None,
    ) -> None:
        """A watch that refuses reverted changes is given the `register` in which its guard finds it."""
        self._expires = ticket.expires
        self._look = look
        self._announce = announce
        self._interval = interval
        self._reverts = register is not None
        self._register = {} if register is None else register
        self._watchers: list[Watcher] = []
        self._disturbed: set[str] = set()
        self._blind: Unverifiable | None = None
        self._mutex = threading.Lock()
        self._woken = threading.Event()
        self._closed = False
        self._outcome: Future[Refusal | None] = Future()
        self._outcome.set_running_or_notify_cancel()  # so that a waiter that gives up cannot cancel it
        try:
            for resource in resources:
                self._attach(resource)
            self._register[self] = ticket.id
            submit(self._run)
        except BaseException:
            self.close()
            raise

    @property
    def stale(self) -> Refusal | None:
        """Why the ticket went stale, once that has been noticed. None is no proof that it holds: verify."""
        return self._outcome.result() if self._outcome.done() else None

    def wait_stale(self, timeout: float | None = None) -> Refusal | None:
        """Block until the ticket is stale, the watch is closed or the time is up, and return `stale`."""
        with contextlib.suppress(TimeoutError):
            self._outcome.result(timeout)
        return self.stale

    async def await_stale(self, timeout: float | None = None) -> Refusal | None:
        """`wait_stale`, on the event loop."""
        import asyncio

        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self._outcome), timeout)
        return self.stale

    def close(self) -> None:
        """Stop watching. A reverted change that was seen until now still refuses the ticket."""
        self.past_refusal()
        with self._mutex:
            watchers, self._watchers, self._closed = self._watchers, [], True
        self._settle(None)
        self._woken.set()
        for watcher in watchers:
            watcher.close()
        if self.past_refusal() is None:
            self._register.pop(self, None)

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Watch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await off_loop(self.close)

    def _attach(self, resource: Resource) -> None:
        """Start the resource's own watcher. Without one, it is only looked at from time to time."""
        try:
            if start := getattr(resource, "watch", None):
                self._watchers.append(start(self._woken.set, self._reverts))
        except Unverifiable as refusal:
            self._blind = refusal

    def past_refusal(self) -> Refusal | None:
        """What refuses the ticket even if all is as checked now."""
        if not self._reverts:
            return None
        with self._mutex:
            for watcher in self._watchers:
                try:
                    self._disturbed.update(watcher.disturbed())
                except Unverifiable as refusal:
                    self._blind = refusal
            return StateChanged(map(reverted, sorted(self._disturbed))) if self._disturbed else self._blind

    def _run(self) -> None:
        refusal = self._until_stale()
        if refusal and self._settle(refusal):
            try:
                if isinstance(result := self._announce(refusal), Awaitable):
                    on_loop(result)
            except Exception:
                logging.getLogger("stateguard").exception("on_stale failed")

    def _until_stale(self) -> Refusal | None:
        while not self._closed:
            self._woken.clear()
            started = time.monotonic()
            if self._staleness():
                time.sleep(_SETTLE_SECONDS)
                if refusal := self._staleness():
                    return refusal
                continue
            pause = max(self._interval, _REST_FACTOR * (time.monotonic() - started))
            self._woken.wait(pause if self._expires is None else min(pause, max(self._expires - time.time(), 0)))
        return None

    def _staleness(self) -> Refusal | None:
        try:
            refusal = self._look()
        except Exception as error:  # there is nobody to raise it to, and silence would read as "unchanged"
            return Unverifiable(visible(f"the watch failed: {error}"), code="watch_failed")
        if self._reverts and isinstance(refusal, StateChanged):
            with self._mutex:
                if not self._closed:
                    self._disturbed.update(change.uri for change in refusal.changes)
        return refusal

    def _settle(self, outcome: Refusal | None) -> bool:
        with self._mutex:
            if first := not self._outcome.done():
                self._outcome.set_result(outcome)
        return first
