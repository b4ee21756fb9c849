"""Repeat: the remembered reads of one write, each beside what it shows now."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

from stateguard import Unverifiable
from stateguard.adapter import Referee, visible
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.judging.declared import Dependency, grafted
from stateguard_adapters.records.judging.own_changes import catch_up
from stateguard_adapters.records.judging.survey import Request
from stateguard_adapters.records.memory.belief import Belief
from stateguard_adapters.records.memory.upgrade import with_own_changes
from stateguard_adapters.records.replies.decoding import RAW
from stateguard_adapters.records.replies.digests import reveal
from stateguard_adapters.records.replies.reply import Reply, meaning
from stateguard_adapters.records.writing.plan import Plan

Answers = dict[str, Reply | Unverifiable]


@dataclass(eq=False)
class Check:
    """One read. It has no belief if a rule depends on it and the agent never made it."""

    call: ParsedCall
    belief: Belief | None
    is_inferred: bool = False
    dependencies: list[Dependency] = field(default_factory=list)
    #: What the agent believes that it shows, and what it showed just before the write.
    believed: Any = None
    now: Any = None
    #: Whether `believed` has taken in earlier writes, and so differs from what is stored.
    has_caught_up: bool = False

    @property
    def reads(self) -> list[ParsedCall]:
        """What is repeated for it. A rule may have another read stand in, item by item."""
        standing_in = [dependency.read for dependency in self.dependencies if dependency.read]
        return [self.call, *standing_in] if self.is_inferred or not standing_in else standing_in

    @property
    def is_concealed(self) -> bool:
        """Whether the model may not see its values: it holds secrets, or only the guard has made it."""
        return handles_secrets(self.call) or self.belief is None or self.belief.about is not None

    def is_needed_by(self, plan: Plan, failure: Unverifiable) -> bool:
        """Whether a write cannot go ahead without it: it holds the write's key, or no read does."""
        if self.belief is None:
            return False
        if not self.is_inferred:
            return any(dependency.rule.get("verify", True) for dependency in self.dependencies)
        # A read that asks the person never works as a replay, and would refuse every write that names no key.
        if plan.holding or failure.code == "needs_input":
            return self.belief in plan.holding
        return plan.write.effect != "add" and not Request(plan.write, self.belief).contradicted

    def tree(self, catalog: Catalog, answers: Answers, base: Any, *, may_be_absent: bool) -> Any:
        """What it shows according to some replays. Raises `Unverifiable` if one has failed."""
        if self.reads[0].key == self.call.key:
            base = shown_by(catalog, self.call, answers, self.belief, may_be_absent=may_be_absent)
        for dependency in self.dependencies:
            if dependency.read and dependency.read.key != self.call.key:
                shown = shown_by(catalog, dependency.read, answers, None, may_be_absent=may_be_absent)
                base = grafted(base, dependency.rule, dependency.pick, shown) if dependency.pick else shown
        return base


def checks_of(plan: Plan) -> list[Check]:
    checks = {belief.row: Check(belief.call, belief, is_inferred=True) for belief in plan.chosen}
    for dependency in plan.dependencies:
        belief = cast(Belief | None, dependency.source)
        call = belief.call if belief else cast(ParsedCall, dependency.read)
        name = belief.row if belief else f"{call.key} {dependency.keys}"
        checks.setdefault(name, Check(call, belief)).dependencies.append(dependency)
    return list(checks.values())


def believed_by(check: Check, write: Operation, plan: Plan, referee: Referee, scope: str) -> Any:
    """What the agent believes that a read shows, given all its own writes so far."""
    belief, now, catalog = check.belief, check.now, cast(Catalog, check.call.catalog)
    if belief is None:
        return now
    believed = reveal(belief.stored_tree, now, write.call.values) if belief.is_hidden else belief.tree
    if believed == now:
        return now
    if isinstance(believed, str) and isinstance(now, dict) and RAW in now:
        believed = catalog.tree_of(
            check.call.tool, {"blocks": [believed]}
        )  # earlier releases did not decode it for a rule
    if belief.head.get("unsplit"):
        believed = with_own_changes(referee.store, scope, catalog.uri_of(check.call), believed, now)
    # A relative's write moves what the family has seen, and not what this agent has seen itself.
    journal = plan.journal if belief.is_lent else plan.own_journal
    if writes := journal.since(belief.started, but=belief.head.get("absorbed")):
        caught_up = catch_up(check.call, belief.keys, believed, now, writes)
        check.has_caught_up = caught_up != believed
        return caught_up
    return believed


def shown_by(
    catalog: Catalog, read: ParsedCall, answers: Answers, belief: Belief | None, *, may_be_absent: bool
) -> Any:
    """The tree of a replay, or None if it finds nothing. Raises `Unverifiable` if it has failed."""
    if isinstance(reply := answers[read.key], Unverifiable):
        raise reply
    if (error := reply.trouble) is not None:
        # Many servers do not say why a read fails. One that failed for the agent too has not changed.
        if meaning(error, read.arguments) in (("absent", "unclear") if may_be_absent else ("absent",)):
            return None
        is_unseen = belief is not None and belief.about is not None
        raise Unverifiable(
            f"repeating {visible(read.tool)} failed" + ("" if is_unseen else f" with: {visible(error).rstrip('.')}")
        )
    body = reply.body
    if belief and "structured" in body and belief.head.get("unsplit"):
        body = {"structured": body["structured"]}  # release 0.1 kept no blocks beside it
    if belief and not belief.is_hidden and body == belief.content.get("body"):
        return belief.tree
    return catalog.tree_of(read.tool, body)
