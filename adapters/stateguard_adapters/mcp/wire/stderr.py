"""What the guard says to the person, beside the messages. Clients keep a server's standard error as its log."""

from __future__ import annotations

import contextlib
import math
import sys
import time

from stateguard.adapter import visible

_SELDOM_SECONDS = 60.0
_MOST_TOLD = 100
_told: dict[str, float] = {}


def tell(text: str) -> None:
    """Say something to the person."""
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(f"stateguard: {visible(text, lines=True)}\n")
        sys.stderr.flush()


def tell_seldom(text: str) -> None:
    """`tell`, for what can happen to every request: the same text comes once a minute at most."""
    now = time.monotonic()
    if now - _told.get(text, -math.inf) >= _SELDOM_SECONDS:
        if len(_told) >= _MOST_TOLD:
            _told.clear()
        _told[text] = now
        tell(text)
