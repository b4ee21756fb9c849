"""What the judge needs to know of a remembered read."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import Key


class Source(Protocol):
    """A read, and what the agent believes that it shows."""

    call: ParsedCall
    #: When the reply was given.
    answered: float
    #: False if the reply went to the guard or to another agent. It can then refuse a write, but excuses nothing.
    was_seen: bool
    #: Whether it is a relative's read or an approval's, which binds the agent until it reads for itself.
    is_lent: bool
    #: The keys of the only things that it speaks for, if the agent did not see it.
    about: list[Any]

    @property
    def tree(self) -> Any:
        """None if the read found nothing."""

    def may_hold(self, key: Key) -> bool:
        """A quick look, which decodes nothing: false if the reply does not have this value."""


S = TypeVar("S", bound=Source)
