"""One write on its way through the guard: choose, repeat, judge, and afterwards take in what it did."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from stateguard import Refusal, Unverifiable
from stateguard.adapter import Referee, ordered_time, refused, unverified
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets, kind_of, may_repeat
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.comparison import Circumstances, Comparison
from stateguard_adapters.records.judging.conditions import Undecidable
from stateguard_adapters.records.judging.judge import Verdict, is_spared_by_fields, judge, judge_declared
from stateguard_adapters.records.judging.own_changes import PastWrite, mark
from stateguard_adapters.records.memory import journal
from stateguard_adapters.records.memory.belief import Belief, Lent
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.replies.trees import value_at
from stateguard_adapters.records.values import Json
from stateguard_adapters.records.writing import clocks, preconditions, wording
from stateguard_adapters.records.writing.aftermath import Aftermath
from stateguard_adapters.records.writing.checks import Answers, Check, believed_by, checks_of, shown_by
from stateguard_adapters.records.writing.plan import Approval, Plan
from stateguard_adapters.records.writing.refusals import STALE, Refusals
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.retry import Retry

_MOST_LOGGED_URIS = 256


class Context(NamedTuple):
    """What stays the same for all the writes of a conversation."""

    referee: Referee
    scope: str
    remembered: Remembered
    clocks: clocks.Clocks


class Write:
    """Take `locks` and call `verify`. If that passes, call `finish` or `abandon` before giving the locks up.

    If the write is sent and no answer comes, call neither: the same call is then refused once.
    """

    def __init__(
        self, context: Context, call: ParsedCall, replays: Replays, arrived: float, approval: Approval = None
    ) -> None:
        self._context = context
        self._catalog = cast(Catalog, call.catalog)
        self._call = call
        self._replays = replays
        self._arrived = arrived
        self.operation = Operation(call)
        self._make_plan = partial(Plan, self._catalog, context.remembered, self.operation, arrived, approval)
        self._plan = self._make_plan()
        self.locks = sorted(self._plan.locks)
        self._checks: list[Check] = []
        self._comparisons: list[Comparison] = []
        self._verdict = Verdict()
        self._looked = 0.0
        self._row = ""
        self._notes: list[tuple[str, list[wording.Group]]] = []
        self._is_answered = False
        self._is_spared_by_fields = False
        #: The arguments to send in place of the call's own, where a precondition has been filled in.
        self.arguments: Json | None = None

    @property
    def is_shown_by_a_read(self) -> bool:
        return bool(self._plan.holding or self._plan.dependencies)

    def verify(self) -> None:
        """Raises a `Refusal`, unless the guard only observes. A read with a side effect is never refused."""
        context, may_refuse = self._context, kind_of(self._call).role == "write"
        try:
            if context.remembered.keys("j/") != self._plan.journal.rows:  # another of its writes had the lock
                self._plan = self._make_plan()
            answers = self._repeat()
            if may_refuse:
                self._judge(answers)
        except Refusal as refusal:
            if may_refuse:
                fields: Json = {"spared_by": "compare=fields"} if self._is_spared_by_fields else {}
                context.referee.refuse(unverified(self._call.tool, refusal), **self._logged, **fields)
        if self._plan.beliefs or self._plan.holding or self._plan.must_run_once:
            self._row, stored = journal.begun(self._call, self._as_past_write())
            with contextlib.suppress(Unverifiable):
                context.remembered.put(self._catalog, {self._row: stored})

    def bind(self) -> None:
        """Hold the write to its thing as that is now, since a person is about to be asked. Raises `Unverifiable`."""
        remembered, started = self._context.remembered, ordered_time()
        for read in self._plan.reads_to_bind:
            reply = self._replays.now(read)
            tree = shown_by(self._catalog, read, {read.key: reply}, None, may_be_absent=True)
            content, about = remembered.content_of(read, tree, hidden=True), Lent(self._plan.named)
            # It is dated before the decision, or the write would take it for a read that came too late.
            head, answered = {"started": started, "took": 0}, self._arrived - 1e-5
            remembered.put(self._catalog, remembered.row(read, head, content, answered, about, reply.size))

    def finish(self, reply: Reply) -> None:
        """Record what the write did."""
        if reply.leaves_the_outcome_open:
            return
        if reply.error is None:
            self._take_in(reply)
            return
        # What a failed call did cannot be told from what others did, so no belief moves.
        if self.conflict(reply.error):
            self._audit("refusal", code="changed", uris=list(map(self._catalog.uri_of, self._plan.targets)))
            self._retry.tell(self._plan.targets, rejected=self._catalog.call(self._call.tool, self.arguments).key)
        self.abandon()

    def abandon(self) -> None:
        """Forget a write that did not run."""
        if self._row:
            with contextlib.suppress(Unverifiable):
                self._context.remembered.put(self._catalog, {self._row: None})

    def note(self) -> str:
        """What the model is told after the result. Whatever `finish` finds after this stays unseen."""
        self._is_answered = True
        is_wanted = self._catalog.gives_notes and self._context.referee.mode == "enforce"
        return wording.note(self._notes) if is_wanted else ""

    def conflict(self, error: str | None) -> Refusal | None:
        """The refusal for an error by which the server found a filled-in precondition false."""
        if self.arguments is None or not preconditions.CONFLICT.search(error or ""):
            return None
        orders = map(wording.order, self._plan.targets)
        return refused(self._call.tool, f"{STALE}, as the server found", code="changed", changes=(), reads=orders)

    def _repeat(self) -> Answers:
        """Repeat the chosen reads, and keep a check for each that has answered."""
        context, plan = self._context, self._plan
        checks = checks_of(plan)
        self._looked = ordered_time()
        self._replays.allow_for(max((check.belief.took for check in checks if check.belief), default=0))
        required = filter(None, (plan.read_of(unread) for unread in plan.unread if unread.is_required))
        answers = self._replays.together([*filter(may_repeat, (r for check in checks for r in check.reads)), *required])
        for check in checks:
            if not all(map(may_repeat, check.reads)):
                if self._retry.told is None and (check.belief in plan.holding or check.dependencies):
                    raise self._refusals.no_longer_repeated(check.call)
                continue
            try:
                earlier = check.belief.tree if check.belief else None
                check.now = check.tree(self._catalog, answers, earlier, may_be_absent=earlier is None)
            except Unverifiable as cause:
                if check.is_needed_by(plan, cause):
                    raise self._refusals.failed_replay(check.reads[-1], cause) from None
                continue
            check.believed = believed_by(check, self.operation, plan, context.referee, context.scope)
            self._checks.append(check)
        return answers

    def _judge(self, answers: Answers) -> None:
        inferred, given = self._judge_inferred()
        self._verdict = verdict = inferred + self._judge_declared()
        self._refuse_a_second_run()
        if verdict.against:
            self._is_spared_by_fields = bool(given and not self._plan.dependencies and is_spared_by_fields(given))
            raise self._refusals.stale(verdict.against)
        if refusal := self._refusals.for_want_of_a_read(answers):
            raise refusal
        self._pass(verdict)

    def _judge_inferred(self) -> tuple[Verdict, Circumstances | None]:
        checks = {check.belief.for_the_judge: check for check in self._checks if check.is_inferred and check.belief}
        self._comparisons = comparisons = [
            Comparison(self.operation, source, check.believed, check.now) for source, check in checks.items()
        ]
        if not any(comparison.differences for comparison in comparisons):
            return Verdict(), None
        known, is_a_retry = self._context.clocks, self._retry.has_read_again
        given = Circumstances(self._addresses, comparisons, self._catalog.by_fields, is_a_retry, known)
        verdict = judge(given)
        if moved := clocks.find_moved(verdict, comparisons, self._replays, self._looked, is_a_retry=is_a_retry):
            for finding in clocks.learn(known, verdict, moved):
                self._audit("learnt", read=finding.read.tool, fields=[finding.difference.name])
            given = replace(given, moved=moved)
            verdict = judge(given)
        for part in (verdict.against, verdict.noted, verdict.passed_over, verdict.settled):
            part[:] = [found._replace(source=cast(Belief, checks[cast(Belief, found.source)].belief)) for found in part]
        return verdict, given

    def _judge_declared(self) -> Verdict:
        verdict = Verdict()
        for check in self._checks:
            for dependency in check.dependencies:
                if check.belief and dependency.rule.get("verify", True):
                    try:
                        verdict += judge_declared(self.operation, dependency, check.belief, check.believed, check.now)
                    except Undecidable as cause:
                        raise self._refusals.bad_condition(check.reads[-1], cause) from None
        return verdict

    def _refuse_a_second_run(self) -> None:
        past = self._plan.journal
        if not self._plan.must_run_once:
            return
        if unanswered := past.unanswered(self._call):
            # The rows are ended, so that this is said once, and kept, as what those calls did is the agent's own.
            ended = dict(journal.ended(row, self._as_past_write()) for row in unanswered)
            self._context.remembered.put(self._catalog, {**dict.fromkeys(unanswered), **ended})
        if unanswered or past.ran_since(self._call, self._arrived) or self._plan.repeats_a_relatives_act():
            raise self._refusals.second_run(self._verdict.against, was_answered=not unanswered)

    def _pass(self, verdict: Verdict) -> None:
        if verdict.noted:
            tools = ", ".join(dict.fromkeys(finding.read.tool for finding in verdict.noted))
            sentence = f"{self._call.tool} was let through, but something has changed since you called {tools}."
            self._notes.append((sentence, self._refusals.grouped(verdict.noted)))
        if self._context.referee.mode == "enforce" and "precondition" in self._call.rule:
            self.arguments = self._with_preconditions()
        if self._plan.unread or not self._checks:
            self._audit("blind_write", uris=[unread.uri for unread in self._plan.unread[:_MOST_LOGGED_URIS]])
        else:
            reads = self._plan.targets or [check.call for check in self._checks]
            uris = list(dict.fromkeys(map(self._catalog.uri_of, reads)))
            self._audit("pass", uris=uris, **({"noted": True} if verdict.noted else {}))

    def _with_preconditions(self) -> Json | None:
        call, told = self._call, self._retry.told
        things = [dependency.view(check.now) for check in self._checks for dependency in check.dependencies]
        for comparison in self._comparisons:
            if comparison.new is not None and self._shows_its_version(cast(Belief, comparison.source)):
                things += [value_at(comparison.new, hit.at) for hit in self._addresses.subjects_in(comparison.now)]
        parameters = self._catalog.parameters(call.tool)
        filled = preconditions.filled(call.arguments, parameters, call.rule["precondition"], things)
        # If the server has refused the very values that the read shows, that read is of something else.
        if (
            filled
            and told
            and self._retry.has_read_again
            and told.rejected == self._catalog.call(call.tool, filled).key
        ):
            return None
        return filled

    def _shows_its_version(self, belief: Belief) -> bool:
        """False if a read is of another branch or the like: it was asked for one, or an earlier write left it alone."""
        ours = {mark(key.text) for key in self._plan.own_keys}
        earlier = self._plan.journal.since(belief.started, but=belief.head.get("absorbed"))
        was_passed_by = any(belief.call.key in write.checked and ours.issubset(write.keys) for write in earlier)
        return preconditions.is_of_the_same_place(belief.call, self._call) and not was_passed_by

    def _take_in(self, reply: Reply) -> None:
        can_quote = self._context.referee.mode == "observe" or (self._catalog.gives_notes and not self._is_answered)
        aftermath = Aftermath(self._plan, self._replays, reply, can_quote=can_quote)
        rows = aftermath.take_in(self._checks, self._verdict, self._looked, self._arrived)
        ended = None
        if self._row:
            ended, stored = journal.ended(self._row, self._as_past_write(aftermath))
            rows |= {self._row: None, ended: stored}
        self._context.remembered.put(self._catalog, aftermath.rows(ended) | rows | self._retry.forgotten)
        self._notes += aftermath.notes

    def _as_past_write(self, aftermath: Aftermath | None = None) -> PastWrite:
        if handles_secrets(self._call):
            return PastWrite(())
        if aftermath is None:
            return journal.past_write(self.operation)
        return journal.past_write(self.operation, aftermath.shown, aftermath.completed.made, aftermath.checked)

    @cached_property
    def _addresses(self) -> Addresses:
        surveys = (survey for comparison in self._comparisons for survey in (comparison.before, comparison.now))
        return Addresses(self.operation, dict.fromkeys(surveys))

    @cached_property
    def _retry(self) -> Retry:
        return Retry(self._plan)

    @cached_property
    def _refusals(self) -> Refusals:
        return Refusals(self._context.referee, self._context.scope, self._plan, self._retry, self._checks)

    @property
    def _logged(self) -> Json:
        return {"scope": self._context.scope, "tool": self._call.tool, "replays": self._replays.count}

    def _audit(self, event: str, **fields: Any) -> None:
        self._context.referee.note(event, **self._logged, **fields)
