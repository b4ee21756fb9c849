"""Make races happen on purpose, in your own code, guarded or not."""

from __future__ import annotations

from stateguard.core.system.lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.testing.findings import Exploration as Exploration
    from stateguard.testing.findings import NeverFired as NeverFired
    from stateguard.testing.findings import Outcome as Outcome
    from stateguard.testing.findings import RaceFound as RaceFound
    from stateguard.testing.findings import Window as Window
    from stateguard.testing.mcp.script import ScriptedServer as ScriptedServer
    from stateguard.testing.mutations import change_and_revert as change_and_revert
    from stateguard.testing.mutations import delete as delete
    from stateguard.testing.mutations import recreate as recreate
    from stateguard.testing.mutations import rewrite as rewrite
    from stateguard.testing.mutations import rewrite_same_size as rewrite_same_size
    from stateguard.testing.mutations import save_by_rename as save_by_rename
    from stateguard.testing.mutations import swap_parent as swap_parent
    from stateguard.testing.mutations import swap_symlink as swap_symlink
    from stateguard.testing.race import Race as Race
else:
    lazy_exports(
        globals(),
        {
            "stateguard.testing.findings": "Exploration NeverFired Outcome RaceFound Window",
            "stateguard.testing.mcp.script": "ScriptedServer",
            "stateguard.testing.mutations": "change_and_revert delete recreate rewrite "
            "rewrite_same_size save_by_rename swap_parent swap_symlink",
            "stateguard.testing.race": "Race",
        },
    )
