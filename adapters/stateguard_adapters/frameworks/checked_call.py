"""Run a tool between its checks. This is the one place where a sync and an async call differ."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from stateguard.adapter import off_loop
from stateguard_adapters.frameworks.check import Check, Outcome, text_outcome
from stateguard_adapters.frameworks.checks.ordering import Place
from stateguard_adapters.frameworks.checks.touches import Touch
from stateguard_adapters.frameworks.frame import Frame, entered

T = TypeVar("T")


class CheckedCall:
    """One call. If it `touches` things, it first waits for the earlier calls of its turn that touch the same."""

    def __init__(self, frame: Frame, checks: Sequence[Check], touches: Sequence[Touch] = ()) -> None:
        self._place = Place(frame, touches)
        self._frame = frame
        self._checks = [self._place, *checks]
        self._error: BaseException | None = None

    def run(self, body: Callable[[], T], outcome: Callable[[T], Outcome] = text_outcome) -> T:
        """Run a blocking tool, or raise a `Refusal`."""
        self._place.arrive()
        admit(self._checks)
        try:
            with self._around_tool():
                return self._returned(body(), outcome)
        finally:
            self._finish()

    async def arun(self, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome] = text_outcome) -> T:
        """Run an async tool, or raise a `Refusal`."""
        self._place.arrive()
        await admit_off_loop(self._checks)
        try:
            with self._around_tool():
                return self._returned(await body(), outcome)
        finally:
            if any(check.finish_blocks for check in self._checks):
                await off_loop(self._finish)
            else:
                self._finish()

    @property
    def note(self) -> str:
        """What the model is to be told after the result, once the call has run."""
        return "\n\n".join(check.note for check in reversed(self._checks) if check.note)

    @contextlib.contextmanager
    def _around_tool(self) -> Iterator[None]:
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(entered(replace(self._frame, checks=(*self._frame.checks, *self._checks))))
                for check in self._checks:
                    check.share_locks()
                    stack.enter_context(check.around_tool())
                yield
        except BaseException as error:
            self._error = error
            raise

    def _returned(self, result: T, outcome: Callable[[T], Outcome]) -> T:
        found = outcome(result)
        for check in self._checks:
            check.returned(result, found)
        return result

    def _finish(self) -> None:
        error, self._error = self._error, None  # its traceback leads back here
        with contextlib.ExitStack() as stack:  # in reverse order, and each even if another fails
            for check in self._checks:
                check.has_ended = True
                stack.callback(check.finish, error)


def admit(checks: Sequence[Check]) -> contextlib.ExitStack:
    """Take a call through all of its checks, or leave it in none. To close the result abandons them all."""
    with contextlib.ExitStack() as admitted:
        for check in checks:
            check.admit()
            admitted.callback(check.abandon)
        return admitted.pop_all()


async def admit_off_loop(checks: Sequence[Check]) -> None:
    """`admit`, without blocking the event loop."""
    if any(check.admit_blocks for check in checks):
        await off_loop(partial(admit, checks), undo=contextlib.ExitStack.close)
    else:
        admit(checks)
