"""Assign each change that a scan has found to the call that was running, of whichever agent, or else to none."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence

from stateguard_adapters.workspace.authors.evidence import CommandTimes
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import git_folders
from stateguard_adapters.workspace.files.times import CLOCK_TICK, changed_at
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history.model import SOMEONE, CallRecord, Change, Version
from stateguard_adapters.workspace.history.scan import Scan

#: Another agent's call that has not ended is taken to be over after this long.
_LONGEST_CALL_SECONDS = 3600
#: A call that aims at a file, and has not changed it after this long, was probably turned down.
_AIM_SECONDS = 120
_MOST_SEARCHED = 200


class Assignment:
    """The assignment at one hook of the conversation `me`, whose background jobs write to `logs`."""

    def __init__(self, scan: Scan, seen: Seen, me: str, logs: Collection[str]) -> None:
        self._scan, self._seen, self._history = scan, seen, seen.versions.history
        self._me, self._logs = me, logs

    def assign(self, calls: Sequence[CallRecord], ended: CallRecord | None) -> dict[int, list[Change]]:
        """Return the changes of each call, by its number. `ended` is the one of `calls` whose after-hook this is.

        Those of another agent's call stay without an author, until that agent's hook comes.
        """
        self._claim_discovered(calls)
        self._claim_written()
        numbers = {call.number for call in calls}
        recent = self._history.calls("open AND began > ?", time.time() - _LONGEST_CALL_SECONDS)
        running = [*calls, *(call for call in recent if call.number not in numbers)]
        assigned: dict[int, list[Change]] = {}
        for change in self._history.changes("author IS NULL"):
            covering = [call for call in running if _covers(call, change)]
            if covering and (change.path not in self._logs or any(change.path in c.destroys for c in covering)):
                call = max(covering, key=lambda c: (_aims(c, change), c is ended, c.number in numbers))
                assigned.setdefault(call.number, []).append(change)
            else:
                change.author = self._me if self._is_own_outside_calls(change) else SOMEONE
                self._history.save(change)
        return assigned

    def _is_own_outside_calls(self, change: Change) -> bool:
        """Whether one of the agent's background jobs, or a tool without hooks, has made a change."""
        return change.path in self._logs or self._seen.wrote(change.path, change.new)

    def _claim_written(self) -> None:
        """Take back such changes that another agent's hook, which cannot know of them, has given to someone."""
        last = self._history.last_call_of(self._me)
        for change in self._history.changes("number > ? AND author = '' AND NOT call", last.after) if last else ():
            if self._is_own_outside_calls(change):
                change.author = self._me
                self._history.save(change)

    def _claim_discovered(self, calls: Sequence[CallRecord]) -> None:
        """What is scanned for the first time is someone's, unless the agent's commands made it or moved it there."""
        history, scan, times = self._history, self._scan, CommandTimes(self._history, self._me)
        latest = "number > ? AND author IS NULL", history.last_number() - _MOST_SEARCHED
        sources = {c.old.digest: c.path for c in reversed(history.changes(*latest))} if scan.discovered else {}
        for entry in scan.discovered:
            moment, is_moved = changed_at(entry.path), any(call.is_moved_here(entry.path) for call in calls)
            if is_moved or moment in times or self._seen.wrote(entry.path, entry.version):
                head = scan.project(entry.top).head
                change = Change(entry.path, entry.top, moment, Version(commit=head), entry.version, head, self._me)
                change.source = sources.get(entry.version.digest, "")
                history.save(change)
        made = [
            top for top in scan.new_repositories if changed_at(os.path.join(git_folders(top)[1], "config")) in times
        ]
        history.mark(self._me, ["made " + top for top in made])
        scan.discovered.clear()
        scan.new_repositories.clear()


def _covers(call: CallRecord, change: Change) -> bool:
    """Whether a change was made while a call ran, somewhere that the call could reach."""
    if change.number <= call.after or change.time > (call.until or change.time):
        return False
    if call.is_file_tool:
        return call.writes_to(change.path)
    during_prompt = call.since is not None and call.began - CLOCK_TICK <= change.time < call.since - CLOCK_TICK
    # A file that a folder's move has brought keeps its old time, which says nothing.
    if during_prompt and not call.is_moved_here(os.path.dirname(change.path)):
        return False
    return not change.top or kinds.is_within(change.top, call.tops)


def _aims(call: CallRecord, change: Change) -> bool:
    return not call.abandoned and change.time - call.began < _AIM_SECONDS and call.aims_at(change.path)
