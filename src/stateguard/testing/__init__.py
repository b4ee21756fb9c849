"""Make races happen on purpose, in your own code, guarded or not."""

from __future__ import annotations

from stateguard.core.lazy import exporter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.testing.errors import NeverFired
    from stateguard.testing.mcp.script import ScriptedServer

__all__ = ["NeverFired", "ScriptedServer"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = exporter(
        globals(),
        {
            "stateguard.testing.errors": "NeverFired",
            "stateguard.testing.mcp.script": "ScriptedServer",
        },
    )
