"""The recording of a task whose end came as a notification, which cannot wait for it. Later calls do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future

from stateguard import Unverifiable
from stateguard.adapter import ordered_time, submit


class Settling:
    """One for each session. Safe to use from several threads."""

    def __init__(self) -> None:
        self._pending: set[Future[float]] = set()

    def start(self, record: Callable[[], object]) -> Future[float]:
        """Run a function that never raises on a worker. The future gives the time at which it ended."""

        def run() -> float:
            record()
            return ordered_time()

        self._pending.add(future := submit(run))
        future.add_done_callback(self._pending.discard)
        return future

    def pending(self) -> tuple[Future[float], ...]:
        return tuple(self._pending)


def ended(pending: Iterable[Future[float]], timeout: float) -> float:
    """Wait for recordings, and return the `ordered_time()` at which the last one ended."""
    try:
        return max((future.result(timeout) for future in pending), default=0.0)
    except TimeoutError:
        raise Unverifiable(f"an earlier write was still being recorded after {timeout:g} s", code="busy") from None
