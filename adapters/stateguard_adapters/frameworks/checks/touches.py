"""Which things a call touches, and how. This is known before the guard looks at any of them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from stateguard import Resource
from stateguard.tools import Call


class Touch(NamedTuple):
    """One thing that a call shows, uses without changing it, or may write."""

    resource: Resource
    access: Literal["show", "use", "write"]
    #: Whether the guard works out from the arguments what the write leaves, and would expect that in vain.
    predicted: bool = False


def touches_of(call: Call) -> list[Touch]:
    """What the `shows` and `depends` of a call name."""
    touches = [Touch(shows.resource, "show") for shows in call.shows]
    destinations = {depends.to.uri for depends in call.depends if depends.to}
    for depends in call.depends:
        if depends.to or depends.resource.uri not in destinations:  # a rule lists a move's destination a second time
            predicted = depends.content is not None or depends.effect in ("edit", "delete", "move")
            access: Literal["use", "write"] = "use" if depends.effect == "use" else "write"
            touches += [Touch(resource, access, predicted) for resource in (depends.resource, depends.to) if resource]
    return touches
