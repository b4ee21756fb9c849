"""The form of every refusal that a model reads, and the phrases that they share."""

from __future__ import annotations

from typing import NamedTuple

from stateguard.core.text import visible

NOTHING_DONE = "nothing was done"
DECIDE_AGAIN = "Once you have seen the result, decide again, keeping any change made by others."
TRY_AGAIN = "Try once more, and tell the user if it happens again."
TELL_THE_USER = "Stop and tell the user."


class Wording(NamedTuple):
    """The parts of a refusal that is ready for the model. `str` joins them in up to three paragraphs."""

    tool: str
    reason: str
    outcome: str = NOTHING_DONE
    #: The middle paragraph, which is usually the diffs.
    detail: str = ""
    #: The orders that clear the refusal, such as those from `call_order`. They open the last paragraph.
    reads: tuple[str, ...] = ()
    advice: str = ""

    def __str__(self) -> str:
        opening = visible(f"stateguard refused {self.tool}, and {self.outcome}: {self.reason.rstrip('.')}.")
        closing = " ".join(filter(None, [*(f"{read}." for read in self.reads), self.advice]))
        return "\n\n".join(filter(None, [opening, self.detail, closing]))
