"""Make races happen on purpose, in your own code, guarded or not."""

from __future__ import annotations

from stateguard.core.system.lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.testing.findings import Exploration, NeverFired, Outcome, RaceFound, Window
    from stateguard.testing.mcp.script import ScriptedServer
    from stateguard.testing.mutations import (
        change_and_revert,
        delete,
        recreate,
        rewrite,
        rewrite_same_size,
        save_by_rename,
        swap_parent,
        swap_symlink,
    )
    from stateguard.testing.race import Race

__all__ = [
    "Exploration",
    "NeverFired",
    "Outcome",
    "Race",
    "RaceFound",
    "ScriptedServer",
    "Window",
    "change_and_revert",
    "delete",
    "recreate",
    "rewrite",
    "rewrite_same_size",
    "save_by_rename",
    "swap_parent",
    "swap_symlink",
]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
        globals(),
        {
            "stateguard.testing.findings": "Exploration NeverFired Outcome RaceFound Window",
            "stateguard.testing.mcp.script": "ScriptedServer",
            "stateguard.testing.mutations": "change_and_revert delete recreate rewrite "
            "rewrite_same_size save_by_rename swap_parent swap_symlink",
            "stateguard.testing.race": "Race",
        },
    )
