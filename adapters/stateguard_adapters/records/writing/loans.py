"""The reads of an agent's relatives, to which a write is held where the agent has made none of its own."""

from __future__ import annotations

from dataclasses import replace

from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging import declared
from stateguard_adapters.records.judging.choosing import Choice
from stateguard_adapters.records.judging.declared import Dependency
from stateguard_adapters.records.memory.belief import Belief
from stateguard_adapters.records.memory.journal import Journal
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.values import Json
from stateguard_adapters.records.writing.approval import Approval


class Loans:
    """Those for one write. The relatives are asked only when the agent's own reads do not suffice."""

    def __init__(
        self, write: Operation, remembered: Remembered, own_rows: list[str], decided: float, approval: Approval
    ) -> None:
        self._write = write
        self._remembered = remembered
        self._own_rows = own_rows
        self._decided = decided
        self._approval = approval
        self._works_together = remembered.family.works_together
        self._beliefs: list[Belief] | None = None
        #: The rows of the relatives' journals, once they have been asked.
        self.rows: list[str] = []

    def for_inference(self, holding: list[Belief]) -> list[Belief]:
        """The others' reads that show what the write is about, back to the latest that asked for just that."""
        made = [belief for belief in holding if not belief.is_lent]
        keys = self._write.named_values if all(belief.call.is_a_listing for belief in made) else []
        if not keys:
            return []
        binding = [belief for belief in holding if belief.is_lent]
        ranked = self._ranked(binding)
        if made:  # a list shows little of a thing, so a relative's later and closer look still counts
            listed = max(belief.answered for belief in made)
            closer = {belief.row for belief in ranked if belief.started > listed and not belief.call.is_a_listing}
            ranked = [belief for belief in ranked if belief in binding or belief.row in closer]
        loans = Choice(self._write, [belief.lent(keys) for belief in ranked]).holding if ranked else []
        whole = [number for number, belief in enumerate(loans) if not belief.call.is_a_listing]
        return loans[: whole[0] + 1] if whole and self._works_together else loans

    def for_rule(self, rule: Json, found: list[Dependency[Belief]]) -> list[Dependency[Belief]]:
        """Each dependency, with a relative's read as its source where it has none of the agent's own."""
        if all(map(_has_its_own_source, found)) or not self._borrow():
            return found
        ranked = self._ranked([own.source for own in found if own.source and own.source.is_lent])
        # A rule prefers what an agent read to what the guard read. Once all are lent, only the rank counts.
        loans = declared.dependencies(self._write.call, rule, [belief.lent([]) for belief in ranked])
        return [
            replace(loan, source=loan.source.lent(loan.keys)) if loan.source and not _has_its_own_source(own) else own
            for own, loan in zip(found, loans, strict=True)
        ]

    def has_acted_since(self, holding: list[Belief]) -> bool:
        """Whether a relative has made this very call since the reads that the write is held to."""
        if self._write.effect != "act" or not any(belief.is_lent for belief in holding):
            return False
        journal = Journal(self._remembered, self._write.call.catalog, self.rows)
        return journal.ran_since(self._write.call, max(belief.answered for belief in holding))

    def _borrow(self) -> list[Belief]:
        if self._beliefs is None:
            beliefs, self.rows = self._remembered.borrow(self._write.call.catalog, self._own_rows, self._decided)
            self._beliefs = [belief.revealed(self._write.call.values) for belief in beliefs]
        return self._beliefs

    def _ranked(self, binding: list[Belief]) -> list[Belief]:
        """The relatives' beliefs with those that bind the agent already, the one that counts most first."""
        theirs = self._borrow()
        if binding and (self._approval == "bound" or not self._works_together):
            return binding
        return sorted([*binding, *theirs], key=lambda belief: belief.started, reverse=self._works_together)


def _has_its_own_source(dependency: Dependency[Belief]) -> bool:
    return dependency.source is not None and not dependency.source.is_lent
