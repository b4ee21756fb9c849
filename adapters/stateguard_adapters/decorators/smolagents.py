"""Find the conversation of a tool that smolagents runs. It does so on threads that inherit no context variables."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

from stateguard import Misuse
from stateguard_adapters.frameworks.frame import Frame, entered

_open: dict[object, Frame] = {}


@contextmanager
def opened(frame: Frame) -> Iterator[None]:
    """Enter the frame of a named conversation, where other threads can find it."""
    _open[key := object()] = frame
    try:
        with entered(frame):
            yield
    finally:
        del _open[key]


def lost_conversation() -> Frame | None:
    """For a call that has no frame: the one conversation that is open, if smolagents is the caller."""
    frames = {frame.scope: frame for frame in list(_open.values())}
    caller = inspect.currentframe() if frames else None
    while caller and not str(caller.f_globals.get("__name__")).startswith("smolagents."):
        caller = caller.f_back
    if caller and len(frames) > 1:
        raise Misuse(
            "smolagents runs this tool on a thread that does not know its conversation, and several are open: "
            'pass executor_kwargs={"timeout_seconds": None} to the CodeAgent, which then stays on its own thread'
        )
    return frames.popitem()[1] if caller else None
