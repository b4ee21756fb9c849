"""The calls in a conversation's messages, in the same form for every framework."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stateguard_adapters.frameworks.frame import Answered, Frame
from stateguard_adapters.frameworks.lineage import UNIQUE_LENGTH, ModelCall

if TYPE_CHECKING:
    from stateguard_adapters.records.memory.history import Occasion
    from stateguard_adapters.records.replies.reply import Reply

#: The calls that one message makes, and by id the results that it holds, apart from errors.
Message = tuple[Sequence[ModelCall], Mapping[str, object]]


def answered_before(call_id: str, newest_first: Iterable[Message]) -> Iterator[Answered]:
    """The calls whose results the model had when it made this one, newest first."""
    results: dict[str, object] = {}
    is_first = True
    for calls, answers in newest_first:
        results.update(answers)
        if calls and is_first and any(call.id == call_id for call in calls):
            results.clear()
        for call in reversed(calls):
            if call.id in results:
                yield Answered(call.id, call.tool, parsed(call.arguments), results.pop(call.id))
        is_first = is_first and not calls


def parsed(arguments: object) -> dict[str, Any]:
    """A call's arguments; none if the model wrote something else than a JSON object."""
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def occasion_of(
    frame: Frame, decided: float, translate: Callable[[str, object], tuple[str, Callable[[], Reply]]]
) -> Occasion:
    """For a guard of records. `translate` gives that guard's name for a tool, and what makes a reply of a result."""
    from stateguard_adapters.records.memory.history import Occasion, PastCall

    history = frame.history

    def earlier() -> Iterator[PastCall]:
        for past in history():
            tool, reply = translate(past.tool, past.result)
            yield PastCall(_name(past.id, past.tool), tool, dict(past.arguments), reply)

    return Occasion(_name(frame.id or "", frame.tool or ""), decided, earlier, frame.needs_approval)


def _name(call_id: str, tool: str) -> str:
    return call_id if len(call_id) >= UNIQUE_LENGTH else f"{call_id} {tool}"
