"""The history, from the side of one agent. Hooks and frameworks both come through here.

```text
before a call:  look -> settle earlier calls -> foresee -> begin
after it:       look -> settle: whose is each change, and what was lost -> enter into the ledger -> tell
```
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from stateguard import Refusal
from stateguard.adapter import refused
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.masking import masked
from stateguard_adapters.workspace.authors.versions import Versions
from stateguard_adapters.workspace.files.repository import State
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.assignment import Settlement
from stateguard_adapters.workspace.guarding.call_scan import Keeper
from stateguard_adapters.workspace.guarding.seen import Knowledge
from stateguard_adapters.workspace.history import retention
from stateguard_adapters.workspace.history.copies import Kept
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import UNPROVEN, Call, CallKind, Change
from stateguard_adapters.workspace.history.scan import Look, Watch
from stateguard_adapters.workspace.plans.footprint import Reach
from stateguard_adapters.workspace.plans.plan import Plan

#: No hook says when a background job ends. Without a bound, one dev server would excuse every change from then on.
BACKGROUND_SECONDS = 60
#: With more changes than this, the ledger learns of each only when a call relies on its file.
MOST_ENTERED = 200
#: How long a call whose end was not seen may have changed things: if it is known to have started, and if not.
_STARTED_SECONDS, _ASKED_SECONDS = 600, 120
_MOST_COMPARED = 30
_LONGEST_COMMAND = 200
#: A file can bear a time this much earlier than its save.
_TICK = 0.005


class Note(NamedTuple):
    """What is told after a call. Either text may be empty."""

    for_model: str = ""
    for_person: str = ""


class Workspace:
    """One hook's use of the history.

    `known` are the files in the guard's ledger, `glimpsed` those of them that were seen in part, and `logs` the files
    that the agent's background jobs write to. `turn` names the model's reply, and `prompt` the person's last message.
    """

    def __init__(
        self,
        guard: ToolGuard,
        known: Collection[str],
        *,
        conversation: str | None = None,
        turn: str | None = None,
        prompt: str | None = None,
        glimpsed: Collection[str] = (),
        logs: Collection[str] = (),
        watch: Watch | None = None,
    ) -> None:
        self._guard, self._me, self._turn, self._watch = guard, conversation or guard.scope, turn, watch
        self._prompt, self._logs, self._moment = prompt, logs, time.time()
        self.history, self._kept = History(), Kept(copying=guard.referee.keep_content)
        self._versions = Versions(self.history, self._kept)
        self._knowledge = Knowledge(self._versions, guard, known, turn, glimpsed)
        self._look = Look(self.history, self._kept, watch, checking=True)
        self._settled: list[Change] = []
        #: What the person is to be told before the call runs.
        self.warning = ""

    def close(self) -> None:
        """Whatever is written afterwards bears a later time than this step."""
        self.history.close()
        if self._watch and self.history.has_failed:
            self._watch.distrust()
        if not self._watch:  # a client that has to end takes longer than that
            time.sleep(min(max(self._moment + _TICK - time.time(), 0), _TICK))

    def review(self, still_running: Callable[[str], bool]) -> list[Call]:
        """Deal with the calls of earlier turns whose after-hook never came. Returns those that go on running."""
        running = []
        with self.history:
            for call in self._open_calls():
                if call.background or call.abandoned or (call.turn, call.prompt) == (self._turn, self._prompt):
                    continue
                if still_running(call.name):
                    call.background, call.until = True, call.began + BACKGROUND_SECONDS
                    running.append(call)
                else:
                    _abandon(call)
                self.history.save_call(call)
        return running

    def before(self, reach: Reach | None, *, is_shell: bool = False, relies_on: Iterable[str] = ()) -> None:
        """Keep what a call may destroy. Without a `reach` it changes nothing, and only earlier calls are settled."""
        with self.history:
            unattended = [call for call in self._open_calls() if call.background or call.abandoned]
            if not reach and not unattended:
                return
            # A file tool's look spares git, unless the project is new to the history or there is a watcher to ask.
            is_whole, tops = is_shell or self._watch, reach.tops if reach else []
            self._look.at_projects(top for top in tops if is_whole or not self._look.project(top).looked)
            self._keeper.after(unattended)
            if reach:
                self._keeper.before(reach, is_shell)
            self._settle(unattended)
            self._enter()
            self.catch_up(relies_on)
            retention.trim_if_due(self.history, self._kept)

    def foresee(self, tool: str, plan: Plan, reach: Reach, advice: Callable[[str], str] | None) -> None:
        """Refuse a call that would destroy unseen work, or commit another agent's. See `Foresight` for `advice`."""
        relied_on = [os.path.realpath(access.path) for access in plan.accesses if access.effect != "read"]
        with self.history:
            private = self._excuse_private(relied_on) if advice else []
            refusal = self._refusal(tool, plan, reach, advice) if reach.destroys or plan.drops or plan.commits else None
        if refusal:
            self._guard.referee.refuse(refusal, scope=self._guard.scope, tool=tool)
        for file in (file for file in private if file.path in reach.destroys):
            self._guard.accept(file, file.snapshot())

    def _refusal(self, tool: str, plan: Plan, reach: Reach, advice: Callable[[str], str] | None) -> Refusal | None:
        from stateguard_adapters.workspace.guarding.refusals import Foresight

        foresight = Foresight(self._versions, self._knowledge, self._look, self._me, advice)
        if (refusal := foresight.refusal(tool, plan, reach.destroys, self._prompt)) or not (plan.commits and advice):
            return refusal
        if note := self.take_notes(from_others=True).for_model:
            return refused(tool, "it may commit only a part of your work", code="work_taken", detail=note)
        began = min((call.began for call in self.history.calls_of(self._me)), default=self._moment)
        return foresight.commit_refusal(tool, plan, began)

    def _excuse_private(self, paths: Iterable[str]) -> list[File]:
        """No read may be asked for of a file for secrets, so its change is only told. Returns those changed unseen."""
        changed = {}
        for path in dict.fromkeys(paths):
            view = self._guard.belief(File(path), turn=self._turn) if path in self._knowledge.known else None
            entry = self.history.entry(path) if view else None
            if entry and view and view.seen and view.seen.facets.get("content", "") != entry.version.digest:
                changed[path] = view.accepted
        found = [File(path) for path in sorted(self._versions.private(changed))]
        for file in found:
            if (accepted := changed[file.path]) and not accepted.matches(now := file.snapshot()):
                self._guard.absorb(file, accepted, now)
                self.history.leave_note(self._guard.scope, messages.private_change(file.path))
        return found

    def begin(self, name: str, tool: str, kind: CallKind, plan: Plan, reach: Reach, command: str) -> None:
        """A call was let through. It may yet be turned down by the person."""
        call = Call(name, self._guard.scope, self._me, tool, kind, self._moment, turn=self._turn, prompt=self._prompt)
        if command and self._kept.copying:
            call.command = masked([command[: 2 * _LONGEST_COMMAND]])[0][:_LONGEST_COMMAND]
        call.tops, call.targets, call.spelled = list(self._look.projects), reach.targets, reach.spelled
        call.destroys, call.scripts, call.moves, call.merges = reach.destroys, reach.scripts, reach.moves, plan.merges
        call.named, call.fills, call.tidies = reach.named, plan.fills, plan.tidies
        with self.history:
            if kind not in ("tool", "edit"):
                self._tell_of_unkept()
            self.end(name)
            call.after = self.history.last_number()
            self.history.save_call(call)

    def approved(self, name: str) -> None:
        """Look again once the person has approved a command. What was saved meanwhile is not its doing."""
        with self.history:
            for call in self._open_calls(name):
                self._keeper.after([call])
                call.after, call.since = self.history.last_number(), self._moment
                self.history.save_call(call)

    def end(self, name: str) -> None:
        """A call is over without having run."""
        with self.history:
            for call in self._open_calls(name):
                call.is_open, call.until = False, call.began
                self.history.save_call(call)

    def after(self, name: str, command: str, *, since: float | None = None, background: bool = False) -> None:
        """Find what a call has changed and destroyed. Call `enter` once the ledger has its known writes."""
        self._look = Look(self.history, self._kept, self._watch)
        with self.history:
            calls = self._open_calls()
            own = next((call for call in calls if call.name == name), None)
            calls = [call for call in calls if call is own or call.background or call.abandoned]
            if own:
                own.since, own.abandoned = own.since or since, False
                own.background = background and own.kind != "command"
                own.until = self._moment + BACKGROUND_SECONDS if own.background else None
            if calls:
                self._keeper.after(calls)
                self._settle(calls, own, command)
                retention.trim_if_due(self.history, self._kept)

    def interrupted(self) -> None:
        """For a person who asks while calls are open: settle what those have done so far, and leave them open."""
        with self.history:
            calls = self._open_calls()
            self._keeper.after(calls)
            for call in calls:
                _abandon(call)
            self._settle(calls, ends=False)

    def enter(self, command: str, output: str, *, showing: bool) -> None:
        """Let the ledger learn of the call's changes. With `showing`, a note will reach the model with its result."""
        with self.history:
            self._enter(command, showing=showing)
            if output and "git" in command:
                self._learn_from(command, output)

    def catch_up(self, places: Iterable[str]) -> None:
        """Enter the changes that wait, of these files and of those in these folders."""
        with self.history:
            if self.history.run("SELECT 1 FROM change WHERE waiting LIMIT 1"):
                own = {call.number for call in self.history.calls_of(self._me) if call.scope == self._guard.scope}
                waiting = {c.number: c for place in places for c in self.history.changes_within(place, "waiting")}
                self._settled = [change for change in waiting.values() if change.call in own]
                self._enter(most=len(waiting))

    def writers(self, path: str) -> str:
        """The other agent that has last changed a file. Empty if none has."""
        with self.history:
            author = next((change.author for change in reversed(self.history.changes_of(os.path.realpath(path)))), None)
        return messages.agent(author) if author and author not in (self._me, UNPROVEN) else ""

    def take_notes(self, *, from_others: bool = False) -> Note:
        """Take all that waits to be told, or only what other agents' calls have left."""
        with self.history:
            owners = [f"agent {self._me}", *[self._guard.scope] * (not from_others)]
            notes = [note for owner in owners for note in self.history.take_notes(owner)]
        notes.append(["" if from_others else self._knowledge.note, ""])
        return Note(*("\n\n".join(filter(None, texts)) for texts in zip(*notes, strict=True)))

    def _open_calls(self, name: str | None = None) -> list[Call]:
        calls = self.history.calls("open")
        return [call for call in calls if call.scope == self._guard.scope and name in (None, call.name)]

    @property
    def _keeper(self) -> Keeper:
        return Keeper(self._look, self._versions, self._me, self._knowledge.known)

    def _settle(self, calls: Sequence[Call], own: Call | None = None, command: str = "", *, ends: bool = True) -> None:
        """With `ends`, the calls are closed, unless one goes on in the background."""
        settlement = Settlement(self._look, self._versions, self._knowledge, self._me, self._logs)
        self._settled += settlement.settle(calls, own, command)
        for call in calls if ends else ():
            call.is_open = call.background and (call.until or 0) > self._moment
            call.until = call.until or self._moment
            self.history.save_call(call)

    def _enter(self, command: str = "", *, showing: bool = False, most: int | None = None) -> None:
        changes, self._settled = sorted(self._settled, key=lambda change: (change.path, change.number)), []
        if _MOST_COMPARED < len(changes) <= (most or MOST_ENTERED):
            self._versions.private({change.path for change in changes})  # git is asked once, and not for each
        for _, group in groupby(changes, key=lambda change: change.path):
            own = list(group)
            if len(changes) <= (MOST_ENTERED if most is None else most) or any(change.verdict for change in own):
                earlier = [c for c in self.history.changes_within(own[0].path, "waiting") if c.number < own[0].number]
                self._knowledge.enter([*earlier, *own], command, showing=showing)
                for change in (*earlier, *own):
                    change.waiting = False
                    self.history.save(change)

    def _learn_from(self, command: str, output: str) -> None:
        """Note the commits that a command's output names, and the uncommitted work that it shows whole."""
        shown = {name[:7] for name in re.findall(r"\b[0-9a-f]{7,64}\b", output)[:500]}
        printed = re.sub(rb"(?m)^[+-]", b"", output.encode(errors="replace"))
        for top, project in self._look.projects.items():
            if "stash show" in command and (stashes := State.load(self.history, project.state).stashes):
                numbers = map(int, re.findall(r"stash@\{(\d{1,4})\}", command) or [0])
                shown |= {stashes[number][0][:7] for number in numbers if number < len(stashes)}
            entries = self.history.entries(top).values() if "diff" in command else ()
            named = [entry for entry in entries if f" b/{entry.path[len(top) + 1 :]}\n" in output]
            for entry in named[:_MOST_COMPARED]:
                work = self._versions.work(top, entry.path, entry.version, project.head, self._me)
                if not (work.whole or work.missing_from(printed).lines):
                    shown.add(entry.version.digest)
        self._knowledge.mark_shown(shown)

    def _tell_of_unkept(self) -> None:
        """Say once which work has no copy."""
        scope, news = self._guard.scope, {}
        for path, reason in list(self._look.unkept.items())[:MOST_ENTERED]:
            if self.history.is_marked(scope, f"unkept {path}"):
                continue
            self.history.mark(scope, [f"unkept {path}"])
            entry = self.history.entry(path)
            is_output = entry and self._versions.outputs([(entry.top, path)])
            if not entry or not (is_output or not self._versions.work(entry.top, path, entry.version, "", self._me)):
                news[path] = reason
        if news:
            for_model, self.warning = messages.unkept(news)
            self.history.leave_note(scope, for_model)
            self._guard.referee.note("unkept", "warning", scope=scope, uris=[File(p).uri for p in sorted(news)[:100]])


def _abandon(call: Call) -> None:
    """It has stopped at some time, or never ran. What a person does long afterwards is not laid at its door."""
    call.abandoned = True
    call.until = call.until or (call.since + _STARTED_SECONDS if call.since else call.began + _ASKED_SECONDS)
