"""Record what was seen at check time, and refuse the action at use time if it no longer holds."""

from __future__ import annotations

from stateguard.core.system.lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard.core.compare import Change
    from stateguard.core.errors import Misuse, Refusal, StateChanged, StateguardError, Unverifiable
    from stateguard.core.guarding.guard import Guard
    from stateguard.core.guarding.use import Held
    from stateguard.core.guarding.watch import Watch
    from stateguard.core.resource import Resource
    from stateguard.core.snapshot import Snapshot
    from stateguard.core.ticket import Ticket
    from stateguard.core.value import Value

__version__ = "0.3.0"
__all__ = [
    "Change",
    "Guard",
    "Held",
    "Misuse",
    "Refusal",
    "Resource",
    "Snapshot",
    "StateChanged",
    "StateguardError",
    "Ticket",
    "Unverifiable",
    "Value",
    "Watch",
]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(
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
