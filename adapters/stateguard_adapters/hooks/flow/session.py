"""What one conversation's hooks pass on to each other, in the store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from stateguard import Misuse
from stateguard.adapter import Store, quoted

VERSION = 1
#: The space that has, by the id of a call of an MCP tool, the scope that made it.
CALL_SCOPES = "hook-calls"
_SECONDS = 30 * 86400


class Session:
    """Rows of JSON, each with the format's version. A damaged row counts as missing.

    The rows are `turn`, `state`, `written`, and `call/ID` for each call between its two hooks.
    """

    def __init__(self, store: Store, scope: str) -> None:
        self._store, self._scope = store, scope
        #: The scope without the sub-agent.
        self.conversation = ":".join(scope.split(":")[:2])
        self._space = "hooks/" + quoted(scope)

    def get(self, key: str) -> Any:
        """One row, or None."""
        try:
            row = json.loads(self._store.get(self._space, quoted(key)) or "")
            if row["version"] > VERSION:
                raise Misuse(f"this session's hook records have format version {row['version']}; upgrade stateguard")
            return row["value"]
        except (ValueError, LookupError, TypeError):
            return None

    def put(self, rows: Mapping[str, object]) -> None:
        """Write rows in one step. None deletes one."""
        encoded = {
            quoted(key): None if value is None else json.dumps({"version": VERSION, "value": value}).encode()
            for key, value in rows.items()
        }
        if encoded:
            self._store.put(self._space, encoded, _SECONDS)

    def claim(self, call: str) -> None:
        """Let a proxy that gets this call find the conversation that it belongs to."""
        self._store.put(CALL_SCOPES, {quoted(call): self._scope.encode()}, 86400)
