"""Look up in the ledger what a call expects of each thing that it depends on, and observe how those things are now."""

from __future__ import annotations

from collections.abc import Sequence

from stateguard.core.errors import Unverifiable
from stateguard.core.resource import observe_all, verifies_on_write
from stateguard.core.snapshot import Snapshot
from stateguard.core.system.clock import as_ordered, ordered_time
from stateguard.core.text import label
from stateguard.tools.calls import Call, Depends
from stateguard.tools.entry import Moment
from stateguard.tools.ledger import Ledger
from stateguard.tools.verdict import Expectation


def expect(call: Call, ledger: Ledger, *, uses_approval: bool) -> tuple[Expectation, ...]:
    """What the agent knew when it decided on the call. An approval is good for one attempt, so this uses it up."""
    if not (needed := call.verified):
        return ()
    approval = call.name if uses_approval else None
    if approval and ledger.missed_approval(approval):
        raise Unverifiable("the store was unavailable when approval was asked", code="store_unavailable")
    decided, now = Moment(as_ordered(call.arrived), call.turn), ordered_time()
    expectations = []
    for depends in needed:
        entry = ledger.get(depends.resource)
        if call.relatives and not entry.read:
            entry.take_latest(ledger.of(scope).get(depends.resource) for scope in call.relatives())
        expectations.append(Expectation.of(depends, entry, decided, now, approval))
        if approval and approval in entry.bound:
            ledger.unbind(depends.resource, approval)
        for name, file in ledger.inside(depends.resource).items() if depends.effect == "delete" else ():
            inner = Depends(file, "use", advice=f"Read all of {label(name)} in the folder that you are deleting")
            expectations.append(Expectation.of(inner, ledger.get(file), decided, now)._replace(in_deleted_folder=True))
    return tuple(filter(_needs_a_look, expectations))


def observe(expectations: Sequence[Expectation]) -> tuple[Snapshot | Unverifiable, ...]:
    """The present state of each thing, or why it cannot be seen."""
    assumed = [_left_to_the_write(expectation) for expectation in expectations]
    pairs = list(zip(expectations, assumed, strict=True))
    looks = iter(observe_all([(each.depends.resource, each.state) for each, state in pairs if state is None]))
    return tuple(state or next(looks) for state in assumed)


def _needs_a_look(expectation: Expectation) -> bool:
    """False for something that the call leaves alone and the agent knows nothing about."""
    depends = expectation.depends
    return bool(depends.effect != "use" or depends.required or expectation.view or expectation.approved)


def _left_to_the_write(expectation: Expectation) -> Snapshot | None:
    """The expected state, if the resource's handle verifies that as it writes, so that a look now would add nothing."""
    if expectation.depends.effect == "use" or expectation.approved:
        return None
    return expectation.state if verifies_on_write(expectation.depends.resource, expectation.state) else None
