"""The agents that work on one task: a parent and its sub-agents, a crew, or those that hand work to each other.

A family goes by its first agent's scope. The store's space `scope/FAMILY` has a row `member/SCOPE` for each other.
"""

from __future__ import annotations

import contextlib
from functools import partial
from urllib.parse import unquote

from stateguard import Unverifiable
from stateguard.adapter import Store, quoted
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.records.memory.family import Family

MOST_RELATIVES = 256
_SECONDS = 30 * 86400


def join(frame: Frame) -> None:
    """Make an agent's reads known to its family."""
    if frame.family and frame.family != frame.scope:
        with contextlib.suppress(Unverifiable):  # its read cannot be stored either, and that is made up for
            row = {"member/" + quoted(frame.scope): b""}
            frame.guard.referee.store.put("scope/" + quoted(frame.family), row, _SECONDS)


def relatives(frame: Frame) -> list[str]:
    """The scopes of the family's other agents."""
    return _others(frame.guard.referee.store, frame.family or frame.scope, frame.scope, "")


def of_records(frame: Frame, prefix: str) -> Family:
    """The family, for a guard of records that puts a prefix before each scope."""
    return Family(partial(_others, frame.guard.referee.store, frame.family or frame.scope, frame.scope, prefix))


def _others(store: Store, family: str, own: str, prefix: str) -> list[str]:
    keys = store.keys("scope/" + quoted(family), "member/")[-MOST_RELATIVES:]
    scopes = [family, *(unquote(key.removeprefix("member/")) for key in keys)]
    return [prefix + scope for scope in scopes if scope != own]
