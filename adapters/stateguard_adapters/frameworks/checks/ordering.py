"""Run the calls of one model reply that touch the same thing in the order in which they arrive, or were expected.

A lock goes to whichever waiter tries next, and a model that appends twice, or writes a file and then
runs it, means its calls in order. This only orders: what keeps calls apart is the lock.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from itertools import takewhile

from stateguard.adapter import Recent
from stateguard_adapters.frameworks.checks.touches import Touch
from stateguard_adapters.frameworks.frame import Frame

#: How long a call waits for an earlier one that was expected and has not come. A middleware may have answered that.
_GRACE_SECONDS = 2.0
_mutex = threading.Lock()
_lines: dict[tuple[str, str | None], list[Place]] = {}
#: By scope and turn, the places that were made as the model made their calls.
_expected: Recent[tuple[str, str | None], dict[str | None, Place]] = Recent()
_current: contextvars.ContextVar[Place | None] = contextvars.ContextVar("stateguard_place", default=None)


class Place:
    """For `with` or `async with`: waits until the earlier calls that conflict with this one have ended.

    After the guard's `lock_timeout` it goes on, and leaves the rest to the lock.
    """

    def __init__(self, frame: Frame, touches: Sequence[Touch]) -> None:
        self._key = (frame.scope, frame.turn)
        self._id = frame.id
        self._timeout = frame.guard.referee.lock_timeout
        self._accesses = {(touch.resource.uri, touch.access) for touch in touches}
        self._left: Future[None] = Future()
        self._left.set_running_or_notify_cancel()  # so that a waiter that gives up cannot cancel it
        self._token: contextvars.Token[Place | None] | None = None

    def expect(self) -> None:
        """Say that this call is on its way, where a framework hands on the calls of a reply in any order."""
        if self._accesses:
            _expected.keep(self._key, dict)[self._id] = self

    def __enter__(self) -> None:
        with self._leaving_on_error():
            wait(self._on_their_way(), _GRACE_SECONDS)
            wait(self._join(), self._timeout)

    async def __aenter__(self) -> None:
        import asyncio

        with self._leaving_on_error():
            if coming := self._on_their_way():
                await asyncio.wait(map(asyncio.wrap_future, coming), timeout=_GRACE_SECONDS)
            if earlier := self._join():
                await asyncio.wait(map(asyncio.wrap_future, earlier), timeout=self._timeout)

    def __exit__(self, *_: object) -> None:
        self._leave()
        if self._token:
            _current.reset(self._token)

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    @contextlib.contextmanager
    def _leaving_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.__exit__()
            raise

    def _on_their_way(self) -> list[Future[None]]:
        """An expected place is left as soon as its call has joined the line."""
        places = dict(_expected.get(self._key) or {})
        earlier = takewhile(lambda name: name != self._id, places) if self._id in places else ()
        return [places[name]._left for name in earlier if self._conflicts(places[name])]

    def _join(self) -> list[Future[None]]:
        outer = _current.get()
        # A call made by another must not wait for those that wait for its maker.
        if not self._accesses or (outer and outer._key == self._key):
            return []
        self._token = _current.set(self)
        with _mutex:
            line = _lines.setdefault(self._key, [])
            earlier = [place._left for place in line if self._conflicts(place)]
            line.append(self)
            if expected := (_expected.get(self._key) or {}).pop(self._id, None):
                expected._left.set_result(None)
        return earlier

    def _conflicts(self, other: Place) -> bool:
        return any(
            (uri, "write") in other._accesses
            or (access != "show" and (uri, "use") in other._accesses)
            or (access == "write" and (uri, "show") in other._accesses)
            for uri, access in self._accesses
        )

    def _leave(self) -> None:
        with _mutex:
            if self not in (line := _lines.get(self._key, [])):
                return
            line.remove(self)
            if not line:
                del _lines[self._key]
        self._left.set_result(None)


def step_aside() -> None:
    """Let later calls go ahead of the present one, which is about to wait for a person."""
    if place := _current.get():
        place._leave()
