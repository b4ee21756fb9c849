"""Record what was seen at check time, and refuse the action at use time if it no longer holds."""

from __future__ import annotations

from stateguard.core.system.lazy import lazy_exports

__version__ = "0.3.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.core.compare import Change as Change
    from stateguard.core.errors import Misuse as Misuse
    from stateguard.core.errors import Refusal as Refusal
    from stateguard.core.errors import StateChanged as StateChanged
    from stateguard.core.errors import StateguardError as StateguardError
    from stateguard.core.errors import Unverifiable as Unverifiable
    from stateguard.core.guarding.guard import Guard as Guard
    from stateguard.core.guarding.use import Held as Held
    from stateguard.core.guarding.watch import Watch as Watch
    from stateguard.core.resource import Resource as Resource
    from stateguard.core.snapshot import Snapshot as Snapshot
    from stateguard.core.ticket import Ticket as Ticket
    from stateguard.core.value import Value as Value
else:
    lazy_exports(
        globals(),
        {
            "stateguard.core.compare": "Change",
            "stateguard.core.errors": "Misuse Refusal StateChanged StateguardError Unverifiable",
            "stateguard.core.guarding.guard": "Guard",
            "stateguard.core.resource": "Resource",
            "stateguard.core.snapshot": "Snapshot",
            "stateguard.core.ticket": "Ticket",
            "stateguard.core.guarding.use": "Held",
            "stateguard.core.value": "Value",
            "stateguard.core.guarding.watch": "Watch",
        },
    )
