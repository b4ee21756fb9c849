"""The calls in a conversation's messages, in the same form for every framework."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stateguard.adapter import digest

# Providers make ids of 20 random characters or more. Scripts and small local servers count: call_0, call_1.
UNIQUE_LENGTH = 20


class ModelCall(NamedTuple):
    """A tool call as the model wrote it."""

    id: str
    tool: str = ""
    arguments: object = None

    def fingerprint(self) -> str:
        """A text that is the same however a framework or its storage spells the arguments."""
        return json.dumps([self.id, self.tool, _decoded(self.arguments) or None], sort_keys=True, default=str)


class Answered(NamedTuple):
    """An earlier call, with what the model was shown for it."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    result: object


#: The calls that one message makes, and by id the results that it holds, apart from errors.
Message = tuple[Sequence[ModelCall], Mapping[str, object]]


def turn_of(calls: Sequence[ModelCall]) -> str:
    """Name a model reply by its calls, which a pause and a trip through JSON leave alone."""
    return digest("".join(call.fingerprint() for call in calls).encode())[-32:]


def latest_calls(newest_first: Iterable[Message]) -> Sequence[ModelCall]:
    """The calls of the latest message that makes any."""
    return next((calls for calls, _ in newest_first if calls), ())


def answered_before(call_id: str, newest_first: Iterable[Message]) -> Iterator[Answered]:
    """The calls whose results the model had when it made this one, newest first."""
    results: dict[str, object] = {}
    is_latest_reply = True
    for calls, answers in newest_first:
        results.update(answers)
        if is_latest_reply and any(call.id == call_id for call in calls):
            results.clear()
        for call in reversed(calls):
            if call.id in results:
                yield Answered(call.id, call.tool, parsed(call.arguments), results.pop(call.id))
        is_latest_reply = is_latest_reply and not calls


def parsed(arguments: object) -> dict[str, Any]:
    """A call's arguments; none if the model wrote something else than a JSON object."""
    value = _decoded(arguments)
    return value if isinstance(value, dict) else {}


def _decoded(arguments: object) -> object:
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments
