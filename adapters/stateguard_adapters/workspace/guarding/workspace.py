"""The steps around one call of an agent. Hooks and frameworks both take them, in this order.

```text
before the call:  review_open_calls -> scan_before -> refuse_losses -> open_call
after it:         scan_after -> update_ledger -> take_notes
```
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence

from stateguard.adapter import Copies, Referee, quoted
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.masking import masked
from stateguard_adapters.workspace.authors.evidence import CommandTimes, Evidence
from stateguard_adapters.workspace.authors.others import Others
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.assignment import Assignment
from stateguard_adapters.workspace.guarding.call_scan import CallScan
from stateguard_adapters.workspace.guarding.ledger_updates import LedgerUpdates
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history import retention
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import UNPROVEN, CallKind, CallRecord, Change
from stateguard_adapters.workspace.history.scan import Scan
from stateguard_adapters.workspace.history.versions import Versions
from stateguard_adapters.workspace.plans.footprint import Footprint
from stateguard_adapters.workspace.plans.plan import Plan
from stateguard_adapters.workspace.watching.watcher import Watcher

#: No hook says when a background job ends. Without a bound, one dev server would excuse every change from then on.
BACKGROUND_SECONDS = 60
#: How long a call whose end was not seen may have changed things: if it is known to have started, and if not.
_STARTED_SECONDS, _ASKED_SECONDS = 600, 120
_MOST_UNKEPT = 200
_LONGEST_COMMAND = 200
#: A file can bear a time this much earlier than its save.
_TICK = 0.005


def conversation_lock(guard: ToolGuard, seconds: float) -> contextlib.AbstractContextManager[object]:
    """Keep the steps of an agent's parallel calls apart. It waits that long, and is not held while a tool runs."""
    return Referee(guard.referee.store, lock_timeout=seconds).lock(["hooks:" + quoted(guard.scope)])


class Workspace:
    """One hook's use of the history, for the agent whose ledger the guard has. Close it afterwards.

    `conversation` is shared with the agent's sub-agents. `turn` names the model's reply, and `prompt` the person's last
    message. `logs` are the files that the agent's background jobs write to.
    """

    def __init__(
        self,
        guard: ToolGuard,
        *,
        conversation: str | None = None,
        turn: str | None = None,
        prompt: str | None = None,
        logs: Collection[str] = (),
        watcher: Watcher | None = None,
    ) -> None:
        self._guard, self._me, self._turn, self._prompt = guard, conversation or guard.scope, turn, prompt
        self._logs, self._watcher, self._moment = logs, watcher, time.time()
        self.history, self._copies, self._classifier = (
            History(),
            Copies(copying=guard.referee.keep_content),
            Classifier(),
        )
        versions = Versions(self.history, self._copies)
        self._others, self._seen = Others(versions, self._me), Seen(guard, versions, turn)
        self._updates = LedgerUpdates(self._seen, self._classifier)
        self._scan = Scan(self.history, self._copies, watcher, repairing=True)
        #: The changes that the ledger is to learn of.
        self._accepted: list[Change] = []
        self.known = self._seen.known

    def close(self) -> None:
        """Close the history. Whatever is written afterwards bears a later time than these steps."""
        self.history.close()
        if not self._watcher:  # with one, the hook's own process has yet to end, which takes longer
            time.sleep(min(max(self._moment + _TICK - time.time(), 0), _TICK))
        elif self.history.has_failed:
            self._watcher.distrust()

    def review_open_calls(self, still_running: Callable[[str], bool]) -> list[CallRecord]:
        """Deal with the calls of earlier turns whose after-hook never came. Returns those that go on running."""
        running = []
        with self.history:
            for call in self._open_calls():
                if call.is_unattended or (call.turn, call.prompt) == (self._turn, self._prompt):
                    continue
                if still_running(call.name):
                    call.background, call.until = True, call.began + BACKGROUND_SECONDS
                    running.append(call)
                else:
                    _abandon(call)
                self.history.save_call(call)
        return running

    def scan_before(self, footprint: Footprint | None, *, is_shell: bool, relies_on: Iterable[str] = ()) -> None:
        """Keep what a call may destroy, and judge what unattended calls have done. A read has no `footprint`."""
        with self.history:
            unattended = [call for call in self._open_calls() if call.is_unattended]
            if not footprint and not unattended:
                return
            # A file tool is spared `git status`, unless the project is new to the history or there is a watcher to ask.
            is_whole, tops = is_shell or self._watcher, footprint.tops if footprint else []
            self._scan.check_projects(top for top in tops if is_whole or not self._scan.project(top).scanned)
            self._call_scan().after(unattended)
            if footprint:
                self._call_scan().before(footprint, is_shell)
            self._judge(unattended)
            self._close_calls(unattended)
            self.update_ledger()
            self._updates.catch_up(relies_on)
            retention.trim_if_due(self.history, self._copies)

    def refuse_losses(self, tool: str, plan: Plan, footprint: Footprint, advice: Callable[[str], str] | None) -> None:
        """Refuse a call that would destroy unseen work or work with no copy, or would commit another agent's.

        `advice` gives the order to read a file. Without it the agent's reads are not known, and only work with no copy
        stops a call.
        """
        relied_on = [os.path.realpath(access.path) for access in plan.accesses if access.effect != "read"]
        refusal = None
        with self.history:
            private = self._updates.excuse_private(relied_on) if advice else []
            if footprint.destroys or plan.drops or plan.commits:  # most calls are spared this import
                from stateguard_adapters.workspace.guarding.refusals import RefusalCheck

                check = RefusalCheck(tool, plan, self._scan, self._others, self._seen, self._classifier, advice)
                refusal = check.destroying(footprint.destroys, self._prompt) or check.committing()
        if refusal:
            self._guard.referee.refuse(refusal, scope=self._guard.scope, tool=tool)
        for file in (file for file in private if file.path in footprint.destroys):
            self._guard.accept(file, file.snapshot())

    def open_call(self, name: str, tool: str, kind: CallKind, footprint: Footprint, command: str) -> str:
        """Record a call that was let through, though the person may yet turn it down. Returns a warning for them."""
        call = CallRecord(name, self._guard.scope, self._me, tool, kind, self._moment, **vars(footprint))
        call.turn, call.prompt, call.tops = self._turn, self._prompt, list(self._scan.projects)
        if command and self._copies.copying:
            call.command = masked([command[: 2 * _LONGEST_COMMAND]])[0][:_LONGEST_COMMAND]
        with self.history:
            warning = "" if call.is_file_tool else self._tell_of_unkept()
            self.cancel_call(name)
            call.after = self.history.last_number()
            self.history.save_call(call)
        return warning

    def scan_after_approval(self, name: str) -> None:
        """Scan again once the person has approved a command. What was saved meanwhile is not its doing."""
        with self.history:
            for call in self._open_calls(name):
                self._call_scan().after([call])
                call.after, call.since = self.history.last_number(), self._moment
                self.history.save_call(call)

    def cancel_call(self, name: str) -> None:
        """Record that a call is over without having run."""
        with self.history:
            for call in self._open_calls(name):
                call.is_open, call.until = False, call.began
                self.history.save_call(call)

    def scan_after(self, name: str, command: str, *, since: float | None = None, background: bool = False) -> None:
        """Find what a call has changed and discarded. `since` is when it really started, if that is known."""
        self._scan = Scan(self.history, self._copies, self._watcher)
        with self.history:
            calls = self._open_calls()
            ended = next((call for call in calls if call.name == name), None)
            calls = [call for call in calls if call is ended or call.is_unattended]
            if ended:
                ended.since, ended.abandoned = ended.since or since, False
                ended.background = background and ended.kind != "command"
                ended.until = self._moment + BACKGROUND_SECONDS if ended.background else None
            if calls:
                self._call_scan().after(calls)
                self._judge(calls, ended, command)
                self._close_calls(calls)
                retention.trim_if_due(self.history, self._copies)

    def scan_interrupted(self) -> None:
        """Find what the open calls have done so far, for a person who asks. They stay open."""
        with self.history:
            calls = self._open_calls()
            self._call_scan().after(calls)
            for call in calls:
                _abandon(call)
            self._judge(calls)

    def update_ledger(self, command: str = "", output: str = "", *, showing: bool = False, now: bool = False) -> None:
        """Let the ledger learn of the changes that a scan has found, once it has the call's known writes.

        With `showing`, a note will reach the model with the result. With `now`, no change waits for a later call.
        """
        with self.history:
            accepted, self._accepted = self._accepted, []
            self._updates.enter(accepted, command, showing=showing, now=now)
            if output and "git" in command:
                self._seen.learn_from_git(command, output, self._others, self._scan.projects.values())

    def take_notes(self) -> messages.Note:
        """Take all that waits to be told."""
        with self.history:
            notes = [*self.history.take_notes(f"agent {self._me}"), *self.history.take_notes(self._guard.scope)]
        notes.append([self._updates.note, ""])
        return messages.Note(*("\n\n".join(filter(None, texts)) for texts in zip(*notes, strict=True)))

    def take_as_shown(self, path: str) -> None:
        """From the next turn on, let the work in a file count as seen, since no few reads could show all of it."""
        with self.history:
            if entry := self.history.entry(os.path.realpath(path)):
                self._seen.mark_shown([entry.version.digest])

    def last_writer(self, path: str) -> str:
        """The other agent that has last changed a file, in words. It is empty if none has."""
        with self.history:
            author = next((change.author for change in reversed(self.history.changes_of(os.path.realpath(path)))), None)
        return messages.agent(author) if author and author not in (self._me, UNPROVEN) else ""

    def _open_calls(self, name: str | None = None) -> list[CallRecord]:
        calls = self.history.calls("open")
        return [call for call in calls if call.scope == self._guard.scope and name in (None, call.name)]

    def _close_calls(self, calls: Sequence[CallRecord]) -> None:
        """Only one that goes on in the background stays open."""
        for call in calls:
            call.is_open = call.background and (call.until or 0) > self._moment
            call.until = call.until or self._moment
            self.history.save_call(call)

    def _call_scan(self) -> CallScan:
        return CallScan(self._scan, self.history, self._classifier, self.known, CommandTimes(self.history, self._me))

    def _judge(self, calls: Sequence[CallRecord], ended: CallRecord | None = None, command: str = "") -> None:
        """Give the new changes their calls and authors, and report what these calls have discarded."""
        assigned = Assignment(self._scan, self._seen, self._me, self._logs).assign(calls, ended)
        for call in (call for call in calls if call.number in assigned):
            from stateguard_adapters.workspace.guarding.discards import DiscardCheck  # most calls are spared it

            changes = assigned[call.number]
            evidence = Evidence(
                self._others, self._classifier, call, changes, command if call is ended else call.command
            )
            evidence.set_authors()
            for change in changes:
                self.history.save(change)
            DiscardCheck(evidence, self._others, self._seen, self._classifier).report()
            for change in changes:
                if change.path in self.known and (change.verdict or _is_accepted(call, change)):
                    change.waiting = True
                    self._accepted.append(self.history.save(change))

    def _tell_of_unkept(self) -> str:
        """Say once which work has no copy. The model is left a note, and the text for the person is returned."""
        scope, news = self._guard.scope, {}
        for path, reason in list(self._scan.unkept.items())[:_MOST_UNKEPT]:
            if not self.history.is_marked(scope, f"unkept {path}"):
                self.history.mark(scope, [f"unkept {path}"])
                if self._may_hold_work(path):
                    news[path] = reason
        if not news:
            return ""
        note = messages.unkept(news)
        self.history.leave_note(scope, note.for_model)
        self._guard.referee.note("unkept", "warning", scope=scope, uris=[File(path).uri for path in sorted(news)[:100]])
        return note.for_person

    def _may_hold_work(self, path: str) -> bool:
        if not (entry := self.history.entry(path)):  # a folder, or git's own state
            return True
        is_output = self._classifier.outputs([(entry.top, path)])
        return not is_output and bool(self._others.work(entry.top, path, entry.version, ""))


def _is_accepted(call: CallRecord, change: Change) -> bool:
    """Whether a change that the ledger does not know of is likely enough the agent's not to make it stale."""
    if call.abandoned:
        return False
    return call.kind == "program" or (call.kind == "check" and change.author == call.conversation)


def _abandon(call: CallRecord) -> None:
    """The call has stopped at some time, or never ran. What a person does long afterwards is not laid at its door."""
    call.abandoned = True
    call.until = call.until or (call.since + _STARTED_SECONDS if call.since else call.began + _ASKED_SECONDS)
