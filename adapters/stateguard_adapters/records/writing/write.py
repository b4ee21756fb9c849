"""One write on its way through the guard. Each stage is a module of this package, and is called from here."""

from __future__ import annotations

import contextlib
from typing import Any

from stateguard import Refusal, Unverifiable
from stateguard.adapter import refused, unverified
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.judging.judge import Verdict
from stateguard_adapters.records.judging.own_changes import past_write
from stateguard_adapters.records.memory import journal
from stateguard_adapters.records.memory.belief import Rows
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.values import Json
from stateguard_adapters.records.writing import preconditions, wording
from stateguard_adapters.records.writing.aftermath import take_in
from stateguard_adapters.records.writing.approval import Approval
from stateguard_adapters.records.writing.plan import make_plan
from stateguard_adapters.records.writing.refusals import STALE, refusal_for
from stateguard_adapters.records.writing.repetition import Repetition, repeat
from stateguard_adapters.records.writing.replay import Replays
from stateguard_adapters.records.writing.retry import Retry
from stateguard_adapters.records.writing.verdict import Clocks, verdict_on

_MOST_LOGGED_URIS = 256


class Write:
    """Take `locks` and call `verify`. If that passes, call `finish` or `abandon` before giving the locks up.

    If the write is sent and no answer comes, call neither: the same call is then refused once.
    """

    def __init__(
        self,
        call: ParsedCall,
        remembered: Remembered,
        clocks: Clocks,
        replays: Replays,
        decided: float,
        approval: Approval,
    ) -> None:
        self._call = call
        self._remembered = remembered
        self._referee = remembered.referee
        self._clocks = clocks
        self._replays = replays
        self._approval = approval
        self._plan = make_plan(Operation(call), remembered, decided, approval)
        self._repetition = Repetition(0.0, {}, [], [], [])
        self._verdict = Verdict()
        self._journal_row = ""
        self._notes: list[wording.Paragraph] = []
        self._is_answered = False
        self.locks = self._plan.locks
        #: Whether a remembered read shows what it acts on.
        self.is_shown_by_a_read = bool(self._plan.holding or self._plan.dependencies)
        #: The arguments to send in place of the call's own, where a precondition has been filled in.
        self.arguments: Json | None = None

    def verify(self) -> None:
        """Raises a `Refusal`, unless the guard only observes. A read with a side effect is never refused."""
        may_refuse = kind_of(self._call).role == "write"
        try:
            self._plan_again_if_overtaken()
            self._repetition = repeat(self._plan, self._replays)
            if may_refuse:
                self._decide()
        except Refusal as refusal:
            if may_refuse:
                spared = {"spared_by": "compare=fields"} if self._verdict.is_spared_by_fields else {}
                self._referee.refuse(unverified(self._call.tool, refusal), **self._logged, **spared)
        if self._plan.beliefs or self._plan.holding or self._plan.must_run_once:
            self._journal_row = journal.begun(self._call)
            with contextlib.suppress(Unverifiable):
                self._put({self._journal_row: journal.encoded(past_write(self._plan.write))})

    def finish(self, reply: Reply, *, is_note_seen: bool = True) -> None:
        """Record what the write did. What a failed call did cannot be told from what others did, so no belief moves.

        Unless the model is sure to see a note, nothing counts as seen for being quoted in one.
        """
        if reply.leaves_the_outcome_open:
            return
        plan = self._plan
        if reply.error is None:
            is_note_seen = is_note_seen and self._call.catalog.gives_notes and not self._is_answered
            can_quote = is_note_seen or self._referee.mode == "observe"
            taken = take_in(plan, self._repetition, self._verdict, reply, self._replays, self._journal_row, can_quote)
            self._put(taken.rows | Retry(plan).forgotten)
            self._notes += taken.notes
            return
        if self.conflict(reply.error):
            self._audit("refusal", code="changed", uris=[read.uri for read in plan.targets])
            Retry(plan).tell(plan.targets, rejected=ParsedCall(self._call.catalog, self._call.tool, self.arguments).key)
        self.abandon()

    def abandon(self) -> None:
        """Forget a write that did not run."""
        if self._journal_row:
            with contextlib.suppress(Unverifiable):
                self._put({self._journal_row: None})

    def note(self) -> str:
        """What the model is told after the result. Whatever `finish` finds after this stays unseen."""
        self._is_answered = True
        is_wanted = self._call.catalog.gives_notes and self._referee.mode == "enforce"
        return wording.note(self._notes) if is_wanted else ""

    def conflict(self, error: str | None) -> Refusal | None:
        """The refusal for an error by which the server found a filled-in precondition false."""
        if self.arguments is None or not preconditions.CONFLICT.search(error or ""):
            return None
        orders = map(wording.order, self._plan.targets)
        return refused(self._call.tool, f"{STALE}, as the server found", code="changed", changes=(), reads=orders)

    def _plan_again_if_overtaken(self) -> None:
        """Another of the agent's writes may have had the locks first, and has then moved its beliefs."""
        plan = self._plan
        if self._remembered.rows("j/") != [row for row in plan.rows if row.startswith("j/")]:
            self._plan = make_plan(plan.write, self._remembered, plan.decided, self._approval)

    def _decide(self) -> None:
        plan, repetition, retry = self._plan, self._repetition, Retry(self._plan)
        self._verdict = verdict = verdict_on(
            plan, repetition, self._replays, self._clocks, is_a_retry=retry.has_read_again
        )
        if refusal := refusal_for(plan, repetition, verdict, retry):
            raise refusal
        if verdict.noted:
            tools = ", ".join(dict.fromkeys(finding.read.tool for finding in verdict.noted))
            sentence = f"{self._call.tool} was let through, but something has changed since you called {tools}."
            self._notes.append((sentence, verdict.noted))
        if self._referee.mode == "enforce" and "precondition" in self._call.rule:
            self.arguments = preconditions.arguments_for(plan, repetition, retry)
        self._audit_a_pass()

    def _audit_a_pass(self) -> None:
        plan, reads = self._plan, self._repetition.reads
        if plan.unread or not reads:
            self._audit("blind_write", uris=[unread.uri for unread in plan.unread[:_MOST_LOGGED_URIS]])
        else:
            uris = dict.fromkeys(read.uri for read in plan.targets or [read.planned.call for read in reads])
            self._audit("pass", uris=list(uris), **({"noted": True} if self._verdict.noted else {}))

    def _put(self, rows: Rows) -> None:
        self._remembered.put(self._call.catalog, rows)

    @property
    def _logged(self) -> Json:
        return {"scope": self._remembered.scope, "tool": self._call.tool, "replays": self._replays.count}

    def _audit(self, event: str, **fields: Any) -> None:
        self._referee.note(event, **self._logged, **fields)
