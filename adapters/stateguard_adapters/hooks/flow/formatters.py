"""Many people have a hook of their own that formats each file after the agent writes it. That is the agent's work too.

Such a hook runs beside ours, and is over by our next event. So what changes in a file between the agent's write
and that event counts as the agent's own, and as seen if it changed only the layout.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from stateguard import Unverifiable
from stateguard.adapter import digest
from stateguard_adapters.hooks.flow.session import Session

if TYPE_CHECKING:
    from stateguard.tools import ToolGuard

# The next event may wait for a tool that the hook is not installed for, and that one for the person.
_SECONDS = 30


def just_written(path: str, text: str | None) -> dict[str, object] | None:
    """The session row for a file in which a tool has left this text, or with None the present one."""
    from stateguard_adapters.fs import File

    try:
        now = File(path).snapshot()
    except Unverifiable:
        return None
    data, content = now.to_data(), (text or "").encode(errors="replace")
    if text is not None and now.exists and now.texts.get("content", b"").replace(b"\r\n", b"\n") != content:
        data["facets"]["content"] = digest(content)  # the formatter was quicker
    return {"snapshot": data, "until": time.time() + _SECONDS}


def absorb_formatting(session: Session, guard: Callable[[], ToolGuard]) -> None:
    """Record what has become of the file that was just written, if there is one."""
    if not (row := session.get("written")):
        return
    session.put({"written": None})
    from stateguard import Snapshot
    from stateguard_adapters.fs import File

    before = Snapshot.from_data(row["snapshot"])
    file = File.from_uri(before.uri)
    with contextlib.suppress(Unverifiable, OSError):
        after = file.snapshot()
        if not after.matches(before) and os.stat(file.path).st_ctime <= row["until"]:
            from stateguard_adapters.workspace.guarding.seen import enter_formatting

            enter_formatting(guard(), file, before, after)
