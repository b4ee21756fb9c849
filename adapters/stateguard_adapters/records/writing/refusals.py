"""Stage 4: each reason for which a write is refused, in order, with the read that clears it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from stateguard import Change, Refusal
from stateguard.adapter import digest, refused, summary, visible
from stateguard_adapters.records.calls import lookup
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.judging.fields import is_bookkeeping
from stateguard_adapters.records.judging.judge import Verdict
from stateguard_adapters.records.judging.own_changes import past_write
from stateguard_adapters.records.memory import journal
from stateguard_adapters.records.values import leaves, spelled
from stateguard_adapters.records.writing import wording
from stateguard_adapters.records.writing.plan import Plan, Unread
from stateguard_adapters.records.writing.repetition import Repetition
from stateguard_adapters.records.writing.replay import shown_by
from stateguard_adapters.records.writing.retry import Retry

STALE = "it relies on something that has changed since you read it"
_UNVERIFIED = "it could not be verified, because"
_MOST_NAMED_READS = 4


def refusal_for(plan: Plan, repetition: Repetition, verdict: Verdict, retry: Retry) -> Refusal | None:
    """The refusal that a write meets, if any. What it tells the agent to do is stored for the retry."""
    reasons = _Reasons(plan, repetition, verdict, retry)
    return (
        reasons.a_read_may_no_longer_be_repeated()
        or reasons.a_replay_has_failed()
        or reasons.a_condition_is_undecidable()
        or reasons.it_may_have_run_already()
        or reasons.it_is_stale()
        or reasons.a_named_read_is_outstanding()
        or reasons.it_acts_on_something_unread()
    )


class _Reasons:
    def __init__(self, plan: Plan, repetition: Repetition, verdict: Verdict, retry: Retry) -> None:
        self._plan = plan
        self._repetition = repetition
        self._verdict = verdict
        self._retry = retry
        self._write = plan.write
        self._tool = plan.write.call.tool
        self._catalog = plan.write.call.catalog

    def a_read_may_no_longer_be_repeated(self) -> Refusal | None:
        """This is said once, since no read could clear it."""
        if not self._repetition.forbidden or self._retry.told:
            return None
        self._retry.tell([])
        tool = self._repetition.forbidden[0].tool
        reason = f"{_UNVERIFIED} {tool}, which showed you what it changes, may no longer be repeated"
        return refused(self._tool, reason, code="forgotten", advice="Look at it again if you can, and then decide.")

    def a_replay_has_failed(self) -> Refusal | None:
        if not self._repetition.failed:
            return None
        read, cause = self._repetition.failed[0]
        setting = "raise replay_timeout, or " if cause.code == "timeout" else ""
        remedy = f"{setting}give {visible(read.tool)} a rule with replay = false"
        return refused(
            self._tool,
            f"{_UNVERIFIED} {cause}",
            code=cause.code,
            reads=[self._order_to_make(read)],
            advice=f"If this happens again, tell the user, who can {remedy}.",
            uri=read.uri,
        )

    def a_condition_is_undecidable(self) -> Refusal | None:
        if not self._verdict.undecided:
            return None
        read, cause = self._verdict.undecided[0]
        return refused(self._tool, f"{_UNVERIFIED} {cause}", code="bad_condition", reads=[wording.order(read)])

    def it_may_have_run_already(self) -> Refusal | None:
        """The same call got no answer, or one reply of the model made it twice."""
        plan, against = self._plan, self._verdict.against
        unanswered = plan.journal.unanswered(self._write.call) if plan.must_run_once else []
        if not (unanswered or plan.has_just_run):
            return None
        if unanswered:
            # The rows are ended, so that this is said once, and kept, as what those calls did is the agent's own.
            ended = dict.fromkeys(map(journal.ended, unanswered), journal.encoded(past_write(self._write)))
            plan.remembered.put(self._catalog, {**dict.fromkeys(unanswered), **ended})
        nouns = set(self._write.call.name.nouns)
        reads = (
            _distinct([*(finding.read for finding in against), *plan.targets])[:_MOST_NAMED_READS]
            or [belief.call for belief in plan.chosen if nouns.intersection(belief.call.name.nouns)][:1]
            or lookup.lists_of_its_kind(self._write)
        )
        changes, detail = self._changes()
        opening = "Once you have seen the result, make" if reads else "Make"
        return refused(
            self._tool,
            "this very call was sent, and no answer came" if unanswered else "you made this very call twice at once",
            code="unknown_outcome" if unanswered else "duplicate",
            outcome="your earlier call may have run" if unanswered else "your earlier call has run",
            changes=changes,
            detail=detail,
            reads=map(self._order_to_make, reads),
            advice=f"{opening} the call again only if it is still needed.",
        )

    def it_is_stale(self) -> Refusal | None:
        if not (against := self._verdict.against):
            return None
        # A list may show that a thing was changed, and not how. Then only a read of the thing itself will do.
        is_unexplained = all(finding.read.is_a_listing and is_bookkeeping(finding.difference) for finding in against)
        fuller = lookup.read_of_its_thing(self._write) if is_unexplained else None
        reads = _distinct(filter(None, [fuller, *(finding.read for finding in against)]))
        self._retry.tell(reads, is_standing=fuller is not None)
        gone = (finding for finding in against if finding.is_the_thing and finding.difference.new is None)
        shortened = {finding.read.key for finding in gone if finding.difference.new_at}
        caveat = " (an item shown as removed may only have left that list)"
        orders = [self._order_to_make(read) + (caveat if read.key in shortened else "") for read in reads]
        changes, detail = self._changes()
        return refused(self._tool, STALE, code="changed", changes=changes, detail=detail, reads=orders)

    def a_named_read_is_outstanding(self) -> Refusal | None:
        read = self._retry.outstanding
        return refused(self._tool, STALE, code="changed", changes=(), reads=[wording.order(read)]) if read else None

    def it_acts_on_something_unread(self) -> Refusal | None:
        """The agent must have read it, or may have read it without the guard remembering that."""
        told = self._retry.told
        has_heard_of_the_loss = self._retry.has_read_again or (told is not None and not told.reads)
        for unread in self._plan.unread:
            if unread.lost is not None and not has_heard_of_the_loss:
                reads = unread.lost or list(filter(None, [unread.read_for(self._write)]))
                self._retry.tell(reads)
                orders = list(map(wording.order, reads)) or [self._order_to_read(unread) or _look_it_up_with("")]
                reason = "there is no record left of what you last saw of what it changes"
                return refused(self._tool, reason, code="forgotten", reads=orders, uri=unread.uri)
            if unread.is_required and (order := self._order_to_read(unread)) and self._exists(unread):
                return refused(
                    self._tool, "you have not read what it acts on", code="unread", reads=[order], uri=unread.uri
                )
        return None

    def _order_to_make(self, read: ParsedCall) -> str:
        """The arguments of another's read are not the agent's to see, unless its write has them too."""
        sources = (dependency.source for dependency in self._plan.dependencies)
        beliefs = [belief for belief in (*self._plan.chosen, *sources) if belief and belief.call.key == read.key]
        given = {spelled(value) for _, value in leaves(self._write.call.arguments)}
        is_anothers = bool(beliefs) and all(belief.is_lent for belief in beliefs)
        if is_anothers and any(spelled(value) not in given for _, value in leaves(read.arguments)):
            return _look_it_up_with(read.tool)
        return wording.order(read)

    def _order_to_read(self, unread: Unread) -> str | None:
        """None if no tool could show it."""
        if read := unread.read_for(self._write):
            return wording.order(read)
        if unread.dependency:
            return _look_it_up_with(unread.dependency.rule["read"])
        return next((_look_it_up_with(read.tool) for read in lookup.lists_of_its_kind(self._write)), None)

    def _exists(self, unread: Unread) -> bool:
        """True unless a read has just shown that it does not."""
        read, answers = unread.read_for(self._write), self._repetition.answers
        if read is None or read.key not in answers:
            return True
        tree = shown_by(read, answers[read.key], may_be_absent=True)
        return (unread.dependency.view(tree) if unread.dependency else tree) is not None

    def _changes(self) -> tuple[list[Change], str]:
        """What refuses the write: for the log, where a thing is named by a digest; and as text for the model."""
        remembered, changes, labelled = self._plan.remembered, [], []
        for group in wording.grouped(self._verdict.against):
            row = "#" + digest(ascii(group.row).encode())[7:23] if group.row else ""
            sides = group.sides(group.read.uri + row)
            for change in remembered.referee.changes(remembered.scope, *sides):
                shown = replace(change, diff="\n".join(wording.lines_of(group)[1:])) if group.is_concealed else change
                changes.append(shown)
                labelled.append(replace(shown, uri=group.label.replace("%", "%25")))
        return changes, summary(labelled)


def _look_it_up_with(tool: str) -> str:
    return f"Look it up with {visible(tool) or 'the read that shows it'}"


def _distinct(reads: Iterable[ParsedCall]) -> list[ParsedCall]:
    return list({read.key: read for read in reads}.values())
