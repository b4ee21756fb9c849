"""An approval binds a write to its thing as that was when the person was asked, whether or not the agent read it."""

from __future__ import annotations

from typing import Literal

from stateguard.adapter import ordered_time
from stateguard_adapters.records.calls import lookup, roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.writing.replay import Replays, shown_by

#: None if a call needs no approval. Otherwise it has been approved, and this store saw that being asked for or did not.
Approval = Literal["bound", "unbound"] | None


def reads_to_bind(write: Operation) -> list[ParsedCall]:
    """The reads that show what an approval of a write is about."""
    if write.effect == "add" or not roles.is_inferred(write.call) or handles_secrets(write.call):
        return []
    return [read for read in lookup.reads_of_what_it_names(write) if not handles_secrets(read)]


def bind(write: Operation, remembered: Remembered, replays: Replays, decided: float) -> None:
    """Make those of them that the agent has not made. Raises `Unverifiable` if one fails."""
    catalog = write.call.catalog
    made = {belief.call.key for belief in remembered.beliefs(catalog, remembered.rows(), decided) if not belief.is_lent}
    head = {"started": ordered_time(), "took": 0, "about": write.named_values, "lent": True}
    for read in reads_to_bind(write):
        if read.key not in made:
            reply = replays.now(read)
            tree = shown_by(read, reply, may_be_absent=True)
            # It is dated before the decision, or the write would take it for a read that came too late.
            remembered.put(catalog, remembered.row_of_tree(read, tree, head, decided - 1e-5, reply.size))
