"""Which hook's ledger the file calls of an MCP client belong to. Only an id that the agent itself sends proves that."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from stateguard import Unverifiable
from stateguard.adapter import Store, quoted
from stateguard_adapters.hooks.flow.session import CALL_SCOPES
from stateguard_adapters.hooks.installing.records import places


def hook_scope(store: Store, params: Mapping[str, Any]) -> str | None:
    """Find the scope that the hook uses, for a request from the agent that started this process."""
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    if isinstance(call := meta.get("claudecode/toolUseId"), str):
        with contextlib.suppress(Unverifiable):  # the call meets the same error, and reports it
            if scope := store.get(CALL_SCOPES, quoted(call)):
                return scope.decode()
    turn, thread = meta.get("x-codex-turn-metadata"), meta.get("threadId")
    if isinstance(turn, dict) and isinstance(thread, str):
        # A sub-agent has its parent's session, and a thread of its own.
        names = ["codex", *dict.fromkeys([str(turn.get("session_id") or thread), thread])]
    elif session := os.environ.get("CLAUDE_CODE_SESSION_ID"):
        names = ["claude-code", session]
    else:
        return None
    return ":".join(names) if any(agent == names[0] for agent, _ in places()) else None
