"""Run the calls of one model reply that touch the same thing in the order in which they arrive, or were expected.

A lock goes to whichever waiter tries next, and a model that appends twice, or writes a file and then
runs it, means its calls in order. This only orders: what keeps calls apart is the lock.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from itertools import takewhile

from stateguard.adapter import Recent
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.checks.touches import Touch
from stateguard_adapters.frameworks.frame import Frame, current_checks

#: How long a call waits for an earlier one that was expected and has not come. A middleware may have answered that.
_GRACE_SECONDS = 2.0
_mutex = threading.Lock()
#: By scope and turn, the calls that have arrived and not ended.
_lines: dict[tuple[str, str | None], list[Place]] = {}
#: By scope and turn, and then by id, the calls that the model has made and that have not arrived.
_expected: Recent[tuple[str, str | None], dict[str | None, Place]] = Recent()


class Place(Check):
    """A call's place in the line of its turn. It is admitted when the earlier calls that conflict with it have ended.

    After the guard's `lock_timeout` it goes on, and leaves the rest to the lock.
    """

    admit_blocks = finish_blocks = False

    def __init__(self, frame: Frame, touches: Sequence[Touch]) -> None:
        self._turn = (frame.scope, frame.turn)
        self._id = frame.id
        self._timeout = frame.guard.referee.lock_timeout
        self._accesses = {(touch.resource.uri, touch.access) for touch in touches}
        #: Done when the call has ended. The place of an expected call is left as soon as that call is in the line.
        self._left: Future[None] = Future()
        self._on_their_way: list[Future[None]] = []
        self._ahead: list[Future[None]] = []

    def expect(self) -> None:
        """Say that this call is on its way, where a framework hands on the calls of a reply in any order."""
        if self._accesses:
            _expected.keep(self._turn, dict)[self._id] = self

    def arrive(self) -> None:
        """Join the line, unless an earlier call is still expected. This never blocks, so arrivals keep their order."""
        # A call that another makes must not wait for those that wait for its maker.
        outer = (check for check in current_checks() if isinstance(check, Place) and check._accesses)
        if not self._accesses or any(place._turn == self._turn for place in outer):
            return
        expected = dict(_expected.get(self._turn) or {})
        earlier = takewhile(lambda name: name != self._id, expected) if self._id in expected else ()
        self._on_their_way = [expected[name]._left for name in earlier if self._conflicts(expected[name])]
        if not self._on_their_way:
            self._join()
        self.admit_blocks = bool(self._on_their_way or self._ahead)

    def admit(self) -> None:
        try:
            if self._on_their_way:
                wait(self._on_their_way, _GRACE_SECONDS)
                self._join()
            if self._ahead:
                wait(self._ahead, self._timeout)
        except BaseException:  # an interrupt, after which nobody would take it out of the line
            self.abandon()
            raise

    def finish(self, error: BaseException | None) -> None:
        self.abandon()

    def pause(self) -> bool:
        """Let later calls go ahead of this one."""
        self.abandon()
        return False

    def abandon(self) -> None:
        with _mutex:
            if self not in (line := _lines.get(self._turn, [])):
                return
            line.remove(self)
            if not line:
                del _lines[self._turn]
        self._left.set_result(None)

    def _join(self) -> None:
        with _mutex:
            line = _lines.setdefault(self._turn, [])
            self._ahead = [place._left for place in line if self._conflicts(place)]
            line.append(self)
            if expected := (_expected.get(self._turn) or {}).pop(self._id, None):
                expected._left.set_result(None)

    def _conflicts(self, other: Place) -> bool:
        return any(
            (uri, "write") in other._accesses
            or (access != "show" and (uri, "use") in other._accesses)
            or (access == "write" and (uri, "show") in other._accesses)
            for uri, access in self._accesses
        )
