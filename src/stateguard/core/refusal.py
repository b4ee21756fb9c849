"""Word a refusal for the model. Every integration's refusals are composed here, so they all read alike."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from stateguard.core.errors import Refusal, StateChanged, Unverifiable
from stateguard.core.text import visible
from stateguard.core.wording import DECIDE_AGAIN, NOTHING_DONE, TRY_AGAIN, Wording

if TYPE_CHECKING:
    from stateguard.core.compare import Change

_MOST_ARGUMENT_CHARACTERS = 2000


def refused(
    tool: str,
    reason: str,
    *,
    code: str,
    changes: Iterable[Change] | None = None,
    reads: Iterable[str] = (),
    advice: str | None = None,
    outcome: str = NOTHING_DONE,
    detail: str | None = None,
    uri: str | None = None,
) -> Refusal:
    """Make a worded refusal: a `StateChanged` if `changes` is given, and otherwise an `Unverifiable` about `uri`.

    `detail` is shown in place of the diffs of `changes`, and an empty one hides them. Without `advice`, a refusal
    that names reads ends by telling the model to decide again.
    """
    from stateguard.core.compare import summary

    found, orders = tuple(changes or ()), tuple(dict.fromkeys(reads))
    if advice is None:
        advice = DECIDE_AGAIN if orders else ""
    wording = Wording(tool, reason, outcome, summary(found) if detail is None else detail, orders, advice)
    refusal: Refusal
    if changes is None:
        refusal = Unverifiable(str(wording), uri=uri, code=code)
    else:
        refusal = StateChanged(found, str(wording), code=code)
    refusal.wording = wording
    return refusal


def unverified(
    tool: str, cause: Exception | str, *, advice: str | None = None, outcome: str = NOTHING_DONE, uri: str | None = None
) -> Refusal:
    """Word a failure to lock, observe or ask, under the code of its cause. A worded refusal comes back as it is."""
    if isinstance(cause, Refusal) and cause.wording:
        return cause
    code = cause.code if isinstance(cause, Refusal) else "unverifiable"
    if advice is None:
        advice = "" if code == "bad_arguments" else TRY_AGAIN
    if uri is None and isinstance(cause, Unverifiable):
        uri = cause.uri
    reason = "it could not be verified, because " + " ".join(str(cause).split("\n"))
    return refused(tool, reason, code=code, advice=advice, outcome=outcome, uri=uri)


def call_order(tool: str, arguments: Mapping[str, object]) -> str:
    """The order to make a read, as `Call TOOL with {JSON}`."""
    if not arguments:
        return f"Call {visible(tool)}"
    spelled = visible(json.dumps(arguments, ensure_ascii=False, default=str))
    if len(spelled) > _MOST_ARGUMENT_CHARACTERS:
        spelled = "the same arguments as before"
    return f"Call {visible(tool)} with {spelled}"
