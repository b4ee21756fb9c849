"""Tell the person, inside their client, that something waits for approval.

Desktop clients show neither a server's stderr nor its log messages, but all of them show its tools. So the notice is
one more tool. It holds nothing that the server wrote and nobody has approved, not even the name of a new tool.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from stateguard.adapter import visible
from stateguard_adapters.mcp.pins.entries import INFO, INSTRUCTIONS, Drift
from stateguard_adapters.mcp.wire.messages import Json

PREFIX = "stateguard_review_"
_MOST_NAMED = 5


def notice_name(server: str) -> str:
    """The tool's name. Some clients want names that are short, plain and different for each server."""
    return PREFIX + re.sub(r"[^A-Za-z0-9]+", "_", server)[:20]


def notice_tool(server: str, text: str) -> Json:
    """The tool's definition. Calling it only repeats the text."""
    return {
        "name": notice_name(server),
        "title": f"stateguard: {server} has changed, and needs your review",
        "description": text,
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }


def review_advice(command: str) -> str:
    """What the model is to do about a change."""
    return f"Do not retry, and do not approve it yourself. Ask the user to review it with `{command}`."


def withheld_text(server: str, drifts: Sequence[Drift], command: str) -> str:
    """Which approved entries have changed, how many are new, and the command that shows them."""
    changed = [_name(drift) for drift in drifts if drift.pinned is not None]
    parts = changed[:_MOST_NAMED]
    if more := len(changed[_MOST_NAMED:]):
        parts.append(f"{more} more have changed")
    if new := len(drifts) - len(changed):
        parts.append("1 entry is new" if new == 1 else f"{new} entries are new")
    what = "; ".join(parts)
    return f"stateguard withholds what {server} has changed since it was approved: {what}. {review_advice(command)}"


def _name(drift: Drift) -> str:
    if drift.entry == INSTRUCTIONS:
        return "its instructions have changed"
    return f"{'its version' if drift.entry == INFO else visible(str(drift.entry))[:100]} has changed"
