"""Each way in which a write is refused, with the read that clears it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from stateguard import Change, Refusal, Unverifiable
from stateguard.adapter import Referee, digest, refused, summary, visible
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.judging.excuses import is_bookkeeping
from stateguard_adapters.records.judging.judge import Finding
from stateguard_adapters.records.values import leaves, spelled
from stateguard_adapters.records.writing import lookup, wording
from stateguard_adapters.records.writing.checks import Answers, Check, shown_by
from stateguard_adapters.records.writing.plan import Plan, Unread
from stateguard_adapters.records.writing.retry import Retry

STALE = "it relies on something that has changed since you read it"
_UNVERIFIED = "it could not be verified, because"
_MOST_SHOWN = 200
_MOST_NAMED_READS = 4


class Refusals:
    """Those of one write. A method that returns a refusal has noted what it tells the agent to read."""

    def __init__(self, referee: Referee, scope: str, plan: Plan, retry: Retry, checks: Sequence[Check]) -> None:
        self._referee = referee
        self._scope = scope
        self._plan = plan
        self._retry = retry
        self._checks = checks
        self._tool = plan.write.call.tool

    def stale(self, against: list[Finding]) -> Refusal:
        # A list may show that a thing was changed, and not how. Then only a read of the thing itself will do.
        is_unexplained = all(finding.read.is_a_listing and is_bookkeeping(finding.difference) for finding in against)
        fuller = lookup.read_of_its_thing(self._plan.catalog, self._plan.write) if is_unexplained else None
        reads = _distinct(filter(None, [fuller, *(finding.read for finding in against)]))
        self._retry.tell(reads, is_standing=fuller is not None)
        gone = (finding for finding in against if finding.is_the_thing and finding.difference.new is None)
        shortened = {finding.read.key for finding in gone if finding.difference.new_at}
        caveat = " (an item shown as removed may only have left that list)"
        orders = [self._order_to_make(read) + (caveat if read.key in shortened else "") for read in reads]
        changes, detail = self._changes(against)
        return refused(self._tool, STALE, code="changed", changes=changes, detail=detail, reads=orders)

    def second_run(self, against: list[Finding], *, was_answered: bool) -> Refusal:
        """For a call that may have run already, or that one reply of the model made twice."""
        plan = self._plan
        nouns = set(plan.write.call.name.nouns)
        reads = (
            _distinct([*(finding.read for finding in against), *plan.targets])[:_MOST_NAMED_READS]
            or [belief.call for belief in plan.chosen if nouns.intersection(belief.call.name.nouns)][:1]
            or lookup.lists_of_its_kind(plan.catalog, plan.write)
        )
        changes, detail = self._changes(against)
        opening = "Once you have seen the result, make" if reads else "Make"
        return refused(
            self._tool,
            "you made this very call twice at once" if was_answered else "this very call was sent, and no answer came",
            code="duplicate" if was_answered else "unknown_outcome",
            outcome="your earlier call has run" if was_answered else "your earlier call may have run",
            changes=changes,
            detail=detail,
            reads=map(self._order_to_make, reads),
            advice=f"{opening} the call again only if it is still needed.",
        )

    def failed_replay(self, read: ParsedCall, cause: Unverifiable) -> Refusal:
        setting = "raise replay_timeout, or " if cause.code == "timeout" else ""
        remedy = f"{setting}give {visible(read.tool)} a rule with replay = false"
        return refused(
            self._tool,
            f"{_UNVERIFIED} {cause}",
            code=cause.code,
            reads=[self._order_to_make(read)],
            advice=f"If this happens again, tell the user, who can {remedy}.",
            uri=self._plan.catalog.uri_of(read),
        )

    def bad_condition(self, read: ParsedCall, cause: Exception) -> Refusal:
        return refused(self._tool, f"{_UNVERIFIED} {cause}", code="bad_condition", reads=[wording.order(read)])

    def no_longer_repeated(self, read: ParsedCall) -> Refusal:
        self._retry.tell([])
        reason = f"{_UNVERIFIED} {read.tool}, which showed you what it changes, may no longer be repeated"
        return refused(self._tool, reason, code="forgotten", advice="Look at it again if you can, and then decide.")

    def for_want_of_a_read(self, answers: Answers) -> Refusal | None:
        """For a write over what the agent must have read, or may have read without the guard remembering it."""
        if read := self._retry.outstanding:
            return refused(self._tool, STALE, code="changed", changes=(), reads=[wording.order(read)])
        told = self._retry.told
        has_heard_of_the_loss = self._retry.has_read_again or (told is not None and not told.reads)
        for unread in self._plan.unread:
            if unread.lost is not None and not has_heard_of_the_loss:
                return self._forgotten(unread)
            if unread.is_required and self._can_be_read(unread) and self._exists(unread, answers):
                reason = "you have not read what it acts on"
                return refused(self._tool, reason, code="unread", reads=[self._order(unread)], uri=unread.uri)
        return None

    def grouped(self, findings: list[Finding]) -> list[wording.Group]:
        checks = {check.belief: check for check in self._checks}
        pairs = ((finding, checks[cast(Any, finding.source)]) for finding in findings[:_MOST_SHOWN])
        return wording.grouped((finding, check.believed, check.now, check.is_concealed) for finding, check in pairs)

    def _order_to_make(self, read: ParsedCall) -> str:
        """The arguments of another's read are not the agent's to see, unless its write has them too."""
        beliefs = [check.belief for check in self._checks if check.belief and check.call.key == read.key]
        beliefs += [belief for belief in self._plan.chosen if belief.call.key == read.key]
        given = {spelled(value) for _, value in leaves(self._plan.write.call.arguments)}
        is_anothers = bool(beliefs) and all(belief.is_lent for belief in beliefs)
        if is_anothers and any(spelled(value) not in given for _, value in leaves(read.arguments) if read.arguments):
            return f"Look it up with {visible(read.tool)}"
        return wording.order(read)

    def _forgotten(self, unread: Unread) -> Refusal:
        reads = unread.lost or list(filter(None, [self._plan.read_of(unread)]))
        self._retry.tell(reads)
        orders = list(map(wording.order, reads)) or [self._order(unread)]
        reason = "there is no record left of what you last saw of what it changes"
        return refused(self._tool, reason, code="forgotten", reads=orders, uri=unread.uri)

    def _tools_for(self, unread: Unread) -> list[str]:
        if unread.dependency:
            return [unread.dependency.rule["read"]]
        return [read.tool for read in lookup.lists_of_its_kind(self._plan.catalog, self._plan.write)]

    def _can_be_read(self, unread: Unread) -> bool:
        return bool(self._plan.read_of(unread) or self._tools_for(unread))

    def _order(self, unread: Unread) -> str:
        if read := self._plan.read_of(unread):
            return wording.order(read)
        return f"Look it up with {visible(' or '.join(self._tools_for(unread)) or 'the read that shows it')}"

    def _exists(self, unread: Unread, answers: Answers) -> bool:
        """True unless a read has just shown that it does not."""
        read = self._plan.read_of(unread)
        if read is None or read.key not in answers:
            return True
        tree = shown_by(self._plan.catalog, read, answers, None, may_be_absent=True)
        return (unread.dependency.view(tree) if unread.dependency else tree) is not None

    def _changes(self, findings: list[Finding]) -> tuple[list[Change], str]:
        """For the log, where a thing is named by a digest; and as text for the model."""
        changes, labelled = [], []
        for group in self.grouped(findings):
            row = "#" + digest(ascii(group.row).encode())[7:23] if group.row else ""
            for change in self._referee.changes(self._scope, *group.sides(self._plan.catalog.uri_of(group.read) + row)):
                shown = replace(change, diff="\n".join(wording.lines_of(group)[1:])) if group.is_concealed else change
                changes.append(shown)
                labelled.append(replace(shown, uri=group.label.replace("%", "%25")))
        return changes, summary(labelled)


def _distinct(reads: Iterable[ParsedCall]) -> list[ParsedCall]:
    return list({read.key: read for read in reads}.values())
