"""Stage 2: repeat the planned reads, and put what each shows now beside what the agent believes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from stateguard import Unverifiable
from stateguard.adapter import ordered_time
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.repeating import may_repeat
from stateguard_adapters.records.judging.declared import Dependency, grafted
from stateguard_adapters.records.judging.own_changes import catch_up
from stateguard_adapters.records.judging.request import Request
from stateguard_adapters.records.memory import upgrade
from stateguard_adapters.records.memory.belief import Belief
from stateguard_adapters.records.replies.digests import reveal
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.replay import Answers, Replays, shown_by


@dataclass(frozen=True, eq=False)
class PlannedRead:
    """One read of a plan. It has no belief if a rule depends on it and the agent never made it."""

    call: ParsedCall
    belief: Belief | None
    is_inferred: bool = False
    dependencies: list[Dependency[Belief]] = field(default_factory=list)

    @cached_property
    def replays(self) -> list[ParsedCall]:
        """What is repeated for it. A rule may have another read stand in, item by item."""
        standing_in = [dependency.read for dependency in self.dependencies if dependency.read]
        return [self.call, *standing_in] if self.is_inferred or not standing_in else standing_in

    @property
    def is_verified(self) -> bool:
        """False if a change in it never refuses: it is repeated only so that what the write does counts as seen."""
        return self.belief is not None and (
            self.is_inferred or any(dependency.is_verified for dependency in self.dependencies)
        )

    def shown_in(self, answers: Answers, earlier: Any, *, may_be_absent: bool) -> Any:
        """What it shows according to its replays. Raises `Unverifiable` if one has failed."""
        tree = earlier
        if self.replays[0].key == self.call.key:
            tree = self._tree_of(answers[self.call.key], may_be_absent)
        for dependency in self.dependencies:
            if dependency.read and dependency.read.key != self.call.key:
                shown = shown_by(dependency.read, answers[dependency.read.key], may_be_absent=may_be_absent)
                tree = grafted(tree, dependency.rule, dependency.pick, shown) if dependency.pick else shown
        return tree

    def _tree_of(self, answer: Reply | Unverifiable, may_be_absent: bool) -> Any:
        belief = self.belief
        if belief and isinstance(answer, Reply) and answer.trouble is None and belief.has_the_body(answer.body):
            return belief.tree  # the usual case, in which nothing has to be decoded again
        return shown_by(self.call, answer, may_be_absent=may_be_absent, may_quote=belief is None or belief.was_seen)


@dataclass(frozen=True, eq=False)
class RepeatedRead:
    """A read that has answered. Either tree is None if the read finds nothing."""

    planned: PlannedRead
    #: What the agent believes that it shows, given all its own writes so far.
    believed: Any
    now: Any
    #: Whether `believed` has taken in earlier writes, and so differs from what is stored.
    has_caught_up: bool = False


class Repetition(NamedTuple):
    #: The `ordered_time` just before the first replay.
    started: float
    answers: Answers
    reads: list[RepeatedRead]
    #: The reads that the write cannot do without, and that have failed or may no longer be repeated.
    failed: list[tuple[ParsedCall, Unverifiable]]
    forbidden: list[ParsedCall]


def repeat(plan: Plan, replays: Replays) -> Repetition:
    planned = _planned_reads(plan)
    replays.expect(max((read.belief.took for read in planned if read.belief), default=0))
    required = filter(None, (unread.read_for(plan.write) for unread in plan.unread if unread.is_required))
    started = ordered_time()
    answers = replays.together([*filter(may_repeat, (call for read in planned for call in read.replays)), *required])
    reads, failed, forbidden = [], [], []
    for read in planned:
        if not all(map(may_repeat, read.replays)):
            if read.belief in plan.holding or read.dependencies:
                forbidden.append(read.call)
            continue
        stored = read.belief.tree if read.belief else None
        try:
            reads.append(_beside_its_belief(plan, read, read.shown_in(answers, stored, may_be_absent=stored is None)))
        except Unverifiable as cause:
            if _is_needed(plan, read, cause):
                failed.append((read.replays[-1], cause))
    return Repetition(started, answers, reads, failed, forbidden)


def _planned_reads(plan: Plan) -> list[PlannedRead]:
    """One for each belief, whether it was chosen, is named by a rule, or both."""
    reads = {belief.row: PlannedRead(belief.call, belief, is_inferred=True) for belief in plan.chosen}
    for dependency in plan.dependencies:
        if belief := dependency.source:
            reads.setdefault(belief.row, PlannedRead(belief.call, belief)).dependencies.append(dependency)
        elif call := dependency.read:
            reads.setdefault(f"{call.key} {dependency.keys}", PlannedRead(call, None)).dependencies.append(dependency)
    return list(reads.values())


def _is_needed(plan: Plan, read: PlannedRead, failure: Unverifiable) -> bool:
    """Whether a write cannot go ahead without a read: that holds the write's key, or no read does."""
    if not read.is_inferred:
        return read.is_verified
    # A read that asks the person never works as a replay, and would refuse every write that names no key.
    if plan.holding or failure.code == "needs_input":
        return read.belief in plan.holding
    return plan.write.effect != "add" and not Request(plan.write, read.call).contradicted


def _beside_its_belief(plan: Plan, read: PlannedRead, now: Any) -> RepeatedRead:
    if (belief := read.belief) is None:
        return RepeatedRead(read, now, now)
    believed = reveal(belief.stored_tree, now, plan.write.call.values) if belief.is_hidden else belief.tree
    if believed == now:
        return RepeatedRead(read, now, now)
    remembered = plan.remembered
    believed = upgrade.believed(believed, now, read.call, belief.head, remembered.referee.store, remembered.scope)
    # A relative's write moves what the family has seen, and not what this agent has seen itself.
    journal = plan.journal if belief.is_lent else plan.own_journal
    writes = journal.since(belief.started, but=belief.head.get("absorbed"))
    caught_up = catch_up(read.call, believed, now, writes) if writes else believed
    return RepeatedRead(read, caught_up, now, caught_up != believed)
