"""What a hook's payload says of its session: the scope, and the calls in the transcript."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from stateguard_adapters.frameworks.history import Answered, Message, ModelCall, answered_before


def full_name(server: str, tool: str) -> str:
    """The name by which the model calls a server's tool."""
    return re.sub(r"[^\w-]", "_", f"mcp__{server}__{tool}", flags=re.ASCII)


def scope_of(payload: Mapping[str, Any]) -> str:
    """The scope as the hook of the built-in tools names it, so that a conversation has one ledger."""
    return ":".join(filter(None, ("claude-code", payload["session_id"], payload.get("agent_id"))))


def earlier_calls(payload: Mapping[str, Any]) -> list[Answered]:
    """The calls that were answered before this one, newest first. A sub-agent's are not in the transcript."""
    messages = [] if payload.get("agent_id") else list(_messages(payload.get("transcript_path") or ""))
    return list(answered_before(payload["tool_use_id"], reversed(messages)))


def _messages(transcript: str) -> Iterator[Message]:
    with contextlib.suppress(OSError), open(transcript, "rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):  # it has other entries too
                blocks = json.loads(line)["message"]["content"]
                uses = [block for block in blocks if block["type"] == "tool_use"]
                results = [block for block in blocks if block["type"] == "tool_result" and not block.get("is_error")]
                yield (
                    [ModelCall(use["id"], use["name"], use["input"]) for use in uses],
                    {result["tool_use_id"]: result["content"] for result in results},
                )
