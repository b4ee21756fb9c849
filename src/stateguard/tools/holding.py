"""A resource's handle inside a tool call, so that the tool's write has no window either."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.guarding.use import Verify
from stateguard.core.refusal import unverified
from stateguard.core.resource import Resource
from stateguard.core.snapshot import Snapshot
from stateguard.core.text import label
from stateguard.tools import verdict
from stateguard.tools.calls import Call
from stateguard.tools.ledger import Ledger


class CallVerify(Verify):
    """Refuses in the words that the model gets for any other stale call."""

    def __init__(self, referee: Referee, ledger: Ledger, scope: str, call: Call) -> None:
        super().__init__(referee, scope, "")
        self._ledger = ledger
        self._call = call

    def __call__(
        self, expected: Snapshot, found: Snapshot | Unverifiable, *, code: str = "changed", remark: str = ""
    ) -> None:
        tool, refuse = self._call.tool, self._referee.refuse
        depends = next((item for item in self._call.depends if item.resource.uri == expected.uri), None)
        if isinstance(found, Unverifiable):
            refuse(unverified(tool, found), scope=self._scope, tool=tool)
        elif depends is None or remark or code != "changed":
            super().__call__(expected, found, code=code, remark=remark)
        elif not expected.matches(found):
            entry = self._ledger.get(depends.resource)
            changes = verdict.shown_changes(depends.resource, entry, expected, found, self._referee, self._scope)
            refuse(verdict.refusal(tool, [verdict.Finding(code, depends, changes)]), scope=self._scope, tool=tool)


@contextmanager
def hold(
    resource: Resource, state: Snapshot, verify: Verify, leave: Callable[[Snapshot | None], object]
) -> Iterator[Any]:
    """The handle on a verified state. `leave` gets the state that the block left, or None if that is unknown."""
    if not hasattr(resource, "hold"):
        raise Misuse(f"{label(resource.uri)} has no handle")
    with resource.hold(state, verify) as handle:
        yield handle
    leave(getattr(handle, "outcome", None))
