"""Say which conversation and turn the calls of decorated functions belong to, where no integration does."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from stateguard import Misuse
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.frame import Frame, current, entered
from stateguard_adapters.frameworks.integration import require_guard


def conversation(scope: str, *, guard: ToolGuard | None = None) -> AbstractContextManager[None]:
    """Give the calls made inside a `with` the ledger of this scope.

    Around a framework's run, it replaces the scope that the integration would have chosen.
    """
    if not isinstance(scope, str) or not scope:
        raise Misuse(f"a conversation needs a name, not {scope!r}")
    follow_smolagents()
    outer = current()
    return entered(Frame(outer.guard if outer and guard is None else require_guard(guard), scope))


def turn(name: str | None = None) -> AbstractContextManager[None]:
    """Mark the calls inside a `with` as made by one model reply, so that none validates another."""
    return entered(replace(frame_of_caller(), turn=name or os.urandom(8).hex()))


def frame_of_caller() -> Frame:
    """The frame for a decorated function that is called now."""
    if (frame := current()) is None:
        warnings.warn(
            "a guarded tool ran outside any conversation, so it shares one ledger with every other such call in "
            "this process: add the framework's integration, or use `with conversation(name):`",
            RuntimeWarning,
            stacklevel=4,
        )
        return _process_frame(os.getpid())
    if frame.in_another_agent():
        frame = frame.delegated()
        frame.join_family()
    return frame


def follow_smolagents() -> None:
    """A `CodeAgent` runs its code on a thread that inherits no context variables, and would lose the conversation."""
    executor = sys.modules.get("smolagents.local_python_executor")
    if executor and vars(executor).get("ThreadPoolExecutor") is ThreadPoolExecutor:
        vars(executor)["ThreadPoolExecutor"] = _InheritingPool


class _InheritingPool(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(contextvars.copy_context().run, function, *args, **kwargs)


@functools.cache
def _process_frame(pid: int) -> Frame:
    return Frame(ToolGuard(), f"process/{pid}-{os.urandom(8).hex()}")
