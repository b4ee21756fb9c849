"""Many people have a hook of their own that formats each file after the agent writes it. That is the agent's work too.

Such a hook runs beside ours, and is over by our next event. So what changes in a file between the agent's write
and that event counts as the agent's own, and as seen if it changed only the layout.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping
from typing import Any

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import digest
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.files.layout import same_code
from stateguard_adapters.workspace.files.times import change_time

# The next event may wait for a tool that the hook is not installed for, and that one for the person.
_SECONDS = 30


def just_written(path: str, text: str | None) -> dict[str, object] | None:
    """Make the session's row for a file in which a tool has left this text, or with None the present one."""
    try:
        now = File(path).snapshot()
    except Unverifiable:
        return None
    data, content = now.to_data(), (text or "").encode(errors="replace")
    if text is not None and now.exists and now.texts.get("content", b"").replace(b"\r\n", b"\n") != content:
        data["facets"]["content"] = digest(content)  # the formatter was quicker
    return {"snapshot": data, "until": time.time() + _SECONDS}


def absorb_formatting(guard: ToolGuard, row: Mapping[str, Any]) -> None:
    """Enter into the ledger what has become of the file of such a row."""
    before = Snapshot.from_data(row["snapshot"])
    file = File.from_uri(before.uri)
    with contextlib.suppress(Unverifiable, OSError):
        after = file.snapshot()
        if after.matches(before) or change_time(os.stat(file.path)) > row["until"]:
            return
        guard.absorb(file, before, after)
        view, new = guard.belief(file), after.texts.get("content")
        if view and view.seen and view.accepted and view.accepted.matches(after) and not view.blind and new is not None:
            old = guard.referee.recall(guard.scope, view.seen.facets.get("content", ""))
            if old is not None and same_code(file.path, old, new, brackets=False):
                guard.accept(file, after)
