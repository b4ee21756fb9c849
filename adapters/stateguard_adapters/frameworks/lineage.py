"""Recognise a conversation that has no id, by the tool calls in its history.

The store's space `replies/` maps each call to the scope and turn of the model reply that made it.
A history that was trimmed, or that only the provider can read, shows no calls, so the names that it goes by
are mapped too.
"""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from stateguard import Misuse, Unverifiable
from stateguard.adapter import digest, require_version
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.history import UNIQUE_LENGTH, ModelCall, turn_of

VERSION = 1
_SPACE = "replies/"
_SECONDS = 30 * 86400
_MOST_LOOKUPS = 64


class Origin(NamedTuple):
    """The conversation that a model reply belongs to, and its turn there."""

    scope: str
    turn: str


def message_names(identifier: str | None) -> list[str]:
    """The name of a history that ends in the model's message with this id, if no other message has it."""
    return [f"message {identifier}"] if identifier and len(identifier) >= UNIQUE_LENGTH else []


def new_scope(prefix: str) -> str:
    """A scope that nothing else has."""
    return f"{prefix}/{os.urandom(8).hex()}"


def record(guard: ToolGuard, scope: str, calls: Sequence[ModelCall]) -> None:
    """Note that one reply in this scope made these calls."""
    if not calls:
        return
    guessable = [call for call in calls if len(call.id) < UNIQUE_LENGTH]
    if (earlier := find(guard, reversed(guessable))) and earlier.scope != scope:
        warnings.warn(
            "two conversations made the same tool call with the same id, so their histories cannot be told "
            "apart: run each inside `with conversation(name):`",
            RuntimeWarning,
            stacklevel=1,
        )
    _put(guard, map(_key, calls), Origin(scope, turn_of(calls)))


def record_names(guard: ToolGuard, scope: str, names: Sequence[str]) -> None:
    """Note that the history of this scope now goes by these names."""
    _put(guard, map(_hashed, names), Origin(scope, ""))


def has_ledger(guard: ToolGuard, scope: str) -> bool:
    """Whether there is anything to find again."""
    with _refusing(guard):
        return bool(guard.shown(scope))
    return False


def find(guard: ToolGuard, newest_first: Iterable[ModelCall], names: Sequence[str] = ()) -> Origin | None:
    """Where the latest of a history's calls that was recorded belongs, or else what one of its names stands for."""
    with _refusing(guard):
        return _first(guard, chain(map(_key, islice(newest_first, _MOST_LOOKUPS)), map(_hashed, names)))
    return None


def _put(guard: ToolGuard, keys: Iterable[str], origin: Origin) -> None:
    row = json.dumps({"version": VERSION, **origin._asdict()}).encode()
    with _refusing(guard):
        guard.referee.store.put(_SPACE, dict.fromkeys(keys, row), _SECONDS)


@contextlib.contextmanager
def _refusing(guard: ToolGuard) -> Iterator[None]:
    """Without the store a later call would pass as the first of its conversation. Observe mode only logs that."""
    try:
        yield
    except Unverifiable as error:
        guard.referee.refuse(error, scope=guard.scope)


def _first(guard: ToolGuard, keys: Iterable[str]) -> Origin | None:
    for key in keys:
        if (stored := guard.referee.store.get(_SPACE, key)) is None:
            continue
        try:
            row = json.loads(stored)
            require_version(row, VERSION, "the record of a model reply")
            return Origin(row["scope"], row["turn"])
        except (ValueError, LookupError, TypeError) as error:
            raise Misuse(f"the record of a model reply is damaged: {error}") from None
    return None


def _key(call: ModelCall) -> str:
    # The id alone, where it will do: a history that the provider keeps shows nothing else of a call.
    return _hashed(call.id if len(call.id) >= UNIQUE_LENGTH else call.fingerprint())


def _hashed(name: str) -> str:
    return digest(name.encode(errors="replace"))
