"""Stage 6: after the write, repeat the reads again, take in what changed, and tell what the model would not expect."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from stateguard import Unverifiable
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.judging.fields import is_bookkeeping
from stateguard_adapters.records.judging.judge import Finding, Verdict
from stateguard_adapters.records.judging.moving import is_a_count_of, is_only_a_stamp
from stateguard_adapters.records.judging.own_changes import CompletedWrite, catch_up, past_write
from stateguard_adapters.records.judging.request import Request
from stateguard_adapters.records.judging.taking_in import renumbered, with_changes
from stateguard_adapters.records.memory import journal
from stateguard_adapters.records.memory.belief import Rows
from stateguard_adapters.records.memory.journal import Journal
from stateguard_adapters.records.replies.differences import Difference, alike, blend, differences, rows_gained
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.replies.trees import text_of
from stateguard_adapters.records.values import fold, leaves, number, spelled, words_in
from stateguard_adapters.records.writing import creation, wording
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.repetition import RepeatedRead, Repetition
from stateguard_adapters.records.writing.replay import Replays

_MOST_QUOTED = 100
_MOST_QUOTED_CHARACTERS = 1 << 18


class Aftermath(NamedTuple):
    #: To be stored while the write's locks are still held.
    rows: Rows
    notes: list[wording.Paragraph]


def take_in(
    plan: Plan,
    repetition: Repetition,
    verdict: Verdict,
    reply: Reply,
    replays: Replays,
    journal_row: str,
    can_quote: bool,
) -> Aftermath:
    """`journal_row` is the row that was stored before the write was sent, if one was."""
    call = plan.write.call
    completed = CompletedWrite(plan.write, call.catalog.tree_of(call.tool, reply.body))
    reads = [read for read in repetition.reads if _may_have_changed(read)]
    afters = {
        read: after
        for read in reads
        if read.planned.replays == [read.planned.call] and (after := completed.shown_in_its_reply(read.now))
    }
    again = [read for read in reads if read not in afters and not _is_apart(plan, read, afters)]
    tried = creation.reads_to_try(plan, reads, completed)
    answers = replays.together(
        [*(call for read in again for call in read.planned.replays), *(own.read for own in tried[:1])]
    )
    for read in again:
        with contextlib.suppress(Unverifiable):  # it is held against the journal when it is next needed
            afters[read] = read.planned.shown_in(answers, read.now, may_be_absent=True)

    ended = journal.ended(journal_row) if journal_row else None
    intake = _Intake(plan, verdict, completed, repetition.started, ended, can_quote)
    for read in filter(afters.__contains__, reads):
        answer = answers.get(read.planned.call.key)
        intake.add(read, afters[read], answer.size if isinstance(answer, Reply) else 0)
    rows = intake.rows | creation.row_of_what_was_made(plan, tried, answers, replays)
    if ended:
        checked = {read.planned.call.key for read in afters}
        past = past_write(plan.write, completed.words | intake.words, completed.made, checked)
        rows |= {journal_row: None, ended: journal.encoded(past)}
    lost = f"{call.tool} has removed or emptied this, which you may not have meant."
    quoted = f"This also changed while {call.tool} ran, through it or through someone else."
    return Aftermath(rows, [(lost, intake.lost[:_MOST_QUOTED]), (quoted, intake.quoted)])


def _may_have_changed(read: RepeatedRead) -> bool:
    planned = read.planned
    return planned.is_inferred or any(dependency.rule.get("effect") != "use" for dependency in planned.dependencies)


def _is_apart(plan: Plan, read: RepeatedRead, covered: dict[RepeatedRead, Any]) -> bool:
    """Whether the write's reply shows its thing, and this read is of another that neither refers to."""
    if not covered or read.planned.dependencies:
        return False
    request = Request(plan.write, read.planned.call)
    if not request.contradicted:
        return False
    theirs = {key.text for key in request.others}
    is_referred_to = any(_refers_to(tree, theirs) for other, after in covered.items() for tree in (other.now, after))
    return not is_referred_to and not _refers_to(read.now, {key.text for key in plan.write.own_keys})


class _Intake:
    """Sorts what changed while a write ran into what is taken in silently, what is quoted, and what stays unseen."""

    def __init__(
        self, plan: Plan, verdict: Verdict, completed: CompletedWrite, looked: float, ended: str | None, can_quote: bool
    ) -> None:
        self._plan = plan
        self._write = plan.write
        self._verdict = verdict
        self._completed = completed
        self._looked = looked
        self._ended = ended
        self._can_quote = can_quote
        #: The beliefs that have moved.
        self.rows: Rows = {}
        #: The words of all that is taken in.
        self.words: set[str] = set()
        self.quoted: list[Finding] = []
        #: What the write has emptied, or removed although it had been excused.
        self.lost: list[Finding] = []

    def add(self, read: RepeatedRead, shown: Any, size: int) -> None:
        """Take in what one read shows after the write, in a reply of about this size."""
        planned = read.planned
        before, after = alike(read.now, shown)
        found = [Finding(planned.belief, planned.call, change, before, after) for change in differences(before, after)]
        taken = self._taken(read, found) if found else []
        if planned.is_verified:
            self.lost += filter(self._is_a_loss, found)
        if planned.belief and planned.belief.was_seen and not handles_secrets(planned.call):
            self.words.update(word for change in taken for word in words_in(change.texts[1]))
        believed = self._with_what_has_settled(read)
        if taken and len(taken) == len(found) and believed == read.now:
            believed = shown
        elif taken:
            believed = with_changes(believed, before, after, taken)
        if taken or read.has_caught_up or planned.belief is None:
            self._store(read, believed, size, is_up_to_date=bool(taken) and believed in (after, shown))

    def _with_what_has_settled(self, read: RepeatedRead) -> Any:
        places = {found.difference.new_at for found in self._verdict.settled if found.source is read.planned.belief}
        if not places:
            return read.believed
        return blend(*alike(read.believed, read.now), lambda change: change.new_at in places and change.new is not None)

    def _taken(self, read: RepeatedRead, found: list[Finding]) -> list[Difference]:
        """The differences that now count as seen."""
        changes = [finding.difference for finding in found]
        # A key that now names another row is never taken in: the agent still goes by the old one.
        moved_keys, gained = renumbered(self._write, changes, found[0].old), rows_gained(changes)
        expected: list[Finding] = []
        rest: list[Finding] = []
        for finding in found:
            if finding.difference.new_at not in moved_keys:
                is_expected = not read.planned.is_verified or self._is_expected(finding.difference, gained)
                (expected if is_expected else rest).append(finding)
        if rest and not self._are_from_other_own_writes(rest):
            rest = self._quote(rest)
        return [finding.difference for finding in expected + rest]

    def _is_expected(self, change: Difference, rows_gained: int) -> bool:
        return is_a_count_of(rows_gained, change) or self._completed.accounts_for(change) or is_bookkeeping(change)

    def _are_from_other_own_writes(self, findings: list[Finding]) -> bool:
        """Whether the agent's writes that ran at the same time account for all these differences of one read."""
        remembered, call, first = self._plan.remembered, self._write.call, findings[0]
        others = [row for row in remembered.rows("j/") if f"/{call.key}/" not in row]
        if not (writes := Journal(remembered, call.catalog, others).since(self._looked)):
            return False
        left = differences(catch_up(first.read, first.old, first.new, writes), first.new)
        return {change.new_at for change in left}.isdisjoint(finding.difference.new_at for finding in findings)

    def _quote(self, findings: list[Finding]) -> list[Finding]:
        """Quote what fits in a note, and return what the model has then seen."""
        told = []
        for finding in findings[:_MOST_QUOTED] if self._can_quote else ():
            is_short = sum(map(len, finding.difference.texts)) < _MOST_QUOTED_CHARACTERS
            if is_short and wording.fits_in_a_note([*self.quoted, finding]):
                self.quoted.append(finding)
                told.append(finding)
        if len(findings) > len(told) + 1:
            # Too much has changed to quote, but a sort or a shift brings no word that the agent has not seen.
            known = words_in(text_of(findings[0].old)) | self._completed.known
            if all(words_in(finding.difference.texts[1]) <= known for finding in findings):
                return findings
        return told

    def _is_a_loss(self, finding: Finding) -> bool:
        """Whether the write has emptied a text, or removed a change that had been excused."""
        change, write = finding.difference, self._write
        if change.is_reordered:
            return False
        is_emptied = isinstance(change.old, str) and not change.texts[1] and not change.is_a_whole_row
        sets_fields = write.effect in ("set", "replace", "extend") and not write.place
        if is_emptied and sets_fields and finding.source in self._plan.holding:
            is_lost = bool(change.old.strip())
        else:
            excused = self._verdict.noted + self._verdict.passed_over
            is_lost = any(_undoes(change, other.difference) for other in excused if other.source is finding.source)
        return is_lost and not (is_only_a_stamp(change) or is_bookkeeping(change))

    def _store(self, read: RepeatedRead, believed: Any, size: int, *, is_up_to_date: bool) -> None:
        belief, head = (
            read.planned.belief,
            {"started": self._looked, "absorbed": self._ended if is_up_to_date else None},
        )
        if belief:
            self.rows[belief.row] = None
            origin, answered = {"took": round(belief.took, 5), **belief.origin}, belief.answered
        else:
            origin, answered = {"took": 0, "about": read.planned.dependencies[0].keys}, self._plan.decided
        self.rows |= self._plan.remembered.row_of_tree(read.planned.call, believed, head | origin, answered, size)


def _undoes(own: Difference, theirs: Difference) -> bool:
    """Whether the write's change has removed what someone else's had brought."""
    if theirs.new is None or theirs.is_reordered or theirs.new_at[: len(own.old_at)] != own.old_at:
        return False
    if number(theirs.texts[1]) is not None and own.new is not None:  # the write may have counted on from it
        return bool(own.new == theirs.old)
    missing = words_in(theirs.texts[1]) - words_in(theirs.texts[0]) - words_in(own.texts[1])
    return any(own.new is None or not word.isdigit() for word in missing)


def _refers_to(tree: Any, keys: set[str]) -> bool:
    mentions = (leaf for path, leaf in leaves(tree) if path and path[-1] not in ("id", "number") and leaf is not None)
    return any(fold(spelled(leaf)[:200]) in keys for leaf in mentions)
