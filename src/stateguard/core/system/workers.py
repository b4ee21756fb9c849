"""Threads for blocking work, and the bridge between them and an event loop.

The guard is written once, as blocking code, and its async twins run it here. The pool has no upper
bound on purpose: in a bounded one, calls waiting for a lock could keep its holder from finishing.
It is not a `ThreadPoolExecutor`, whose threads never end when idle and hold up the exit of the process.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from stateguard.core.errors import Misuse

if TYPE_CHECKING:
    import asyncio
    import queue
    from concurrent.futures import Future

    _Job = tuple[Future[Any], Callable[[], Any]]

T = TypeVar("T")

_IDLE_SECONDS = 10
#: The C library keeps freed memory for each thread until it ends, so threads that are always busy would keep growing.
_JOBS_FOR_ONE_THREAD = 100
_idle: list[queue.SimpleQueue[_Job]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start a function on a free thread at once, with the caller's context variables."""
    import queue
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="stateguard", daemon=True).start()
    inbox.put((future, lambda: context.run(function, *arguments)))
    return future


def _work(inbox: queue.SimpleQueue[_Job]) -> None:
    import queue

    done = 0
    while True:
        try:
            future, job = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # just claimed: a job is on its way
            return
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        del future, job
        if (done := done + 1) == _JOBS_FOR_ONE_THREAD:
            return
        _idle.append(inbox)


class _Caller:
    """The event loop that waits for a worker, and what the worker has asked it to await."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._awaited: list[Future[Any]] = []
        self._cancelled = False

    def track(self, future: Future[Any]) -> None:
        """Cancel this future with the caller, which may have been cancelled already."""
        self._awaited.append(future)  # before the look at the flag: `cancel` does the two the other way round
        if self._cancelled:
            future.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        for future in list(self._awaited):
            future.cancel()


_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("stateguard_caller", default=None)


async def off_loop(function: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """Await a blocking function. If the caller is cancelled, `undo` gets the result that nobody took."""
    import asyncio

    caller = _Caller(asyncio.get_running_loop())

    def run() -> T:
        _caller.set(caller)
        return function()

    def clean_up(done: Future[T]) -> None:
        if undo and done.exception() is None:
            submit(undo, done.result())

    future = submit(run)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        caller.cancel()
        future.add_done_callback(clean_up)
        raise


def on_loop(awaitable: Awaitable[T]) -> T:
    """From inside `off_loop`, await something on the caller's event loop and block for the result."""
    import asyncio

    caller = _caller.get()
    if caller is None:
        getattr(awaitable, "close", lambda: None)()
        raise Misuse("this resource is async: use acheck, averify or `async with`")

    async def wait() -> T:
        _caller.set(None)  # this runs on the loop, where blocking for the loop would never end
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(wait(), caller.loop)
    caller.track(future)
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(0.1):
        if not caller.loop.is_running():  # or this thread would keep its locks for ever
            future.cancel()
    return future.result()
