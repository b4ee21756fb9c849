"""Share out the changes that a look has found among the calls of all agents, and have this agent's judged."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence

from stateguard_adapters.workspace.authors.evidence import Evidence, Runs, aims_at, covers
from stateguard_adapters.workspace.authors.versions import Versions
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import git_folders
from stateguard_adapters.workspace.guarding.seen import Knowledge
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Call, Change, Version
from stateguard_adapters.workspace.history.scan import Look, changed_at

#: Another agent's call that has not ended is taken to be over after the first, and to have been turned down after the
#: second if it was aimed at a file.
_PATIENCE_SECONDS, _AIM_SECONDS = 3600, 120
_MOST_SEARCHED = 200


class Settlement:
    """`logs` are the files that the agent's background jobs write to."""

    def __init__(
        self, look: Look, versions: Versions, knowledge: Knowledge, conversation: str, logs: Collection[str]
    ) -> None:
        self._look, self._versions, self._history, self._knowledge = look, versions, versions.history, knowledge
        self._me, self._logs = conversation, logs
        self._waiting: list[Change] = []

    def settle(self, calls: Sequence[Call], own: Call | None = None, command: str = "") -> list[Change]:
        """Give each change to the call that was running, or else to someone else, and judge those of `calls`.

        `own` is the call whose after-hook this is, and `command` its text. Returns what the ledger has yet to learn of.
        """
        self._claim_discovered({to for call in calls for to in call.moves.values()})
        self._claim_written()
        numbers = {call.number for call in calls}
        others = [c for c in self._history.calls("open") if c.number not in numbers]
        others = [call for call in others if time.time() - call.began < _PATIENCE_SECONDS]
        assigned: dict[int, list[Change]] = {}
        for change in self._history.changes("author IS NULL"):
            covering = [call for call in (*calls, *others) if covers(call, change)]
            if not covering or (change.path in self._logs and not any(change.path in c.destroys for c in covering)):
                is_own = change.path in self._logs or self._knowledge.wrote(change.path, change.new)
                change.author = self._me if is_own else SOMEONE
                self._history.save(change)
                continue
            call = max(covering, key=lambda c: (self._aims(c, change), c is own, c.number in numbers))
            assigned.setdefault(call.number, []).append(change)
        for call in calls:
            if changes := assigned.get(call.number):
                self._judge(call, changes, command if call is own else call.command)
        return self._waiting

    def _aims(self, call: Call, change: Change) -> bool:
        return not call.abandoned and change.time - call.began < _AIM_SECONDS and aims_at(call, change.path)

    def _judge(self, call: Call, changes: Sequence[Change], command: str) -> None:
        from stateguard_adapters.workspace.guarding.discards import Judge

        evidence = Evidence(self._versions, call, changes, command)
        evidence.settle()
        for change in changes:
            self._history.save(change)
        Judge(self._versions, self._knowledge, call, changes, evidence).judge()
        for change in changes:
            is_accepted = change.author == self._me or (change.author == UNPROVEN and call.kind == "program")
            is_accepted &= call.kind in ("program", "check") and not call.abandoned
            if change.path in self._knowledge.known and (is_accepted or change.verdict):
                change.waiting = True
                self._waiting.append(self._history.save(change))

    def _claim_written(self) -> None:
        """Another agent's hook cannot know what this one's other tools and its background jobs have written."""
        last = self._history.last_call_of(self._me)
        for change in self._history.changes("number > ? AND author = '' AND NOT call", last.after) if last else ():
            if change.path in self._logs or self._knowledge.wrote(change.path, change.new):
                change.author = self._me
                self._history.save(change)

    def _claim_discovered(self, destinations: Collection[str]) -> None:
        """What is first looked at is someone's, unless one of the agent's commands has made it or moved it there."""
        found, repositories = self._look.discovered, self._look.new_repositories
        runs = Runs(self._history, self._me)
        for entry in found:
            moment = changed_at(entry.path)
            is_moved = kinds.is_within(entry.path, destinations)
            if is_moved or moment in runs or self._knowledge.wrote(entry.path, entry.version):
                origins = self._history.changes(
                    "number > ? AND author IS NULL", self._history.last_number() - _MOST_SEARCHED
                )
                source = next((c.path for c in origins if c.old.digest == entry.version.digest), "")
                head = self._look.project(entry.top).head
                change = Change(entry.path, entry.top, moment, Version(commit=head), entry.version, head, self._me)
                change.source = source
                self._history.save(change)
        made = [top for top in repositories if changed_at(os.path.join(git_folders(top)[1], "config")) in runs]
        self._history.mark(self._me, ["made " + top for top in made])
        found.clear()
        repositories.clear()
