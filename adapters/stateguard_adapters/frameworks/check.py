"""What every check around a tool call has in common. The checks themselves are in `checks`."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """What a framework says of a call that returned."""

    ok: bool
    text: str | None
    #: The tool has stopped to ask a person, and will run again from its start with the answer.
    asks: bool = False


def text_outcome(result: object) -> Outcome:
    """The outcome of a tool whose framework hands on its result as it is."""
    return Outcome(True, result if isinstance(result, str) else None)


class Check:
    """One guard's part in one call. A check overrides the steps that it needs, and each is written as blocking code.

    For an async call, the steps that may block run on a worker thread, and the others in the call's own task.
    """

    #: False where the step has nothing slow to do, which spares an async call a change of thread.
    admit_blocks = True
    finish_blocks = True
    #: What the model is to be told after the result.
    note = ""
    #: Set when the tool has ended. A task that it has started may outlive it, and is then covered no longer.
    has_ended = False

    def admit(self) -> None:
        """Lock and verify, or raise a `Refusal`. This may block, and `finish` or `abandon` follows if it returns."""

    def share_locks(self) -> None:
        """Let a guard further inside the calling thread or task use the locks."""

    def around_tool(self) -> contextlib.AbstractContextManager[None]:
        """What the tool runs in."""
        return contextlib.nullcontext()

    def returned(self, result: Any, outcome: Outcome) -> None:
        """Take what is needed of the result, which may be of use only on the tool's own thread."""

    def finish(self, error: BaseException | None) -> None:
        """Record what the call showed or did, and unlock. This may block."""

    def abandon(self) -> None:
        """Unlock, for a call whose tool was never started. This may block."""

    def pause(self) -> bool:
        """Unlock and bind, since the running tool is about to ask a person. Returns whether to `admit` it again."""
        return False

    def note_delegation(self) -> None:
        """Learn that the running tool has started an agent."""

    def precheck(self) -> None:
        """Raise the `Refusal` that the call would meet now because it is stale. This may block."""

    def bind(self) -> None:
        """Hold the call to the present state, since a person may be asked before it runs. This may block."""
