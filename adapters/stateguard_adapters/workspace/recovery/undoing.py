"""Take back what calls did to files, the index, stashes and branches. Later changes stay, or stop it as a conflict."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from stateguard import Misuse
from stateguard.adapter import Copies, digest
from stateguard_adapters.fs.git import fields, git
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import checked_out, name_in
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import UNPROVEN, CallRecord, Change, Version
from stateguard_adapters.workspace.history.versions import Versions
from stateguard_adapters.workspace.recovery import writing
from stateguard_adapters.workspace.recovery.git_undoing import GitUndo
from stateguard_adapters.workspace.recovery.recording import recorded, scan_now
from stateguard_adapters.workspace.recovery.writing import Conflict, Content, Write


def effects(history: History, call: CallRecord) -> list[Change]:
    """What a call did, as one change for each path. A person's save during a test run is not part of that."""
    by_path: dict[str, list[Change]] = {}
    for change in history.changes("call = ?", call.number):
        if change.old != change.new:
            by_path.setdefault(change.path, []).append(change)
    is_finished_program = call.kind == "program" and not (call.abandoned or call.is_open)
    has_committed = any(change.new.commit for changes in by_path.values() for change in changes)
    found = []
    for changes in by_path.values():
        with_unproven = is_finished_program and (has_committed or not changes[0].is_git_state)
        if effect := _effect(changes, with_unproven):
            found.append(effect)
    return _without_idle(Versions(history, Copies()), found)


def _effect(changes: Sequence[Change], with_unproven: bool) -> Change | None:
    """The changes of one path as one. If a save during the call was lost, it starts from that save."""
    taken = [change for change in changes if change.author != UNPROVEN or change.verdict or with_unproven]
    if not taken:
        return None
    first, last = changes[0] if changes[0].is_git_state else taken[0], taken[-1]
    lost = [change for change in taken if change.was_lost]
    saves = [c for c in changes if lost and c.number < lost[-1].number and c.author == UNPROVEN and not c.is_git_state]
    author = UNPROVEN if not lost and any(change.author == UNPROVEN for change in taken) else ""
    effect = Change(first.path, first.top, last.time, saves[-1].new if saves else first.old, last.new, author=author)
    effect.verdict = "lost" if lost else ""
    return effect


def _without_idle(versions: Versions, changes: Sequence[Change]) -> list[Change]:
    """Leave out the changes after which a path is as it was, such as a commit of a modified file."""
    files = [change for change in changes if not change.is_git_state and not (change.old.digest and change.new.digest)]
    versions.fetch((change.top, side.commit, change.path) for change in files for side in (change.old, change.new))

    @cache
    def executables(top: str, commit: str) -> set[str]:
        return {line.partition("\t")[2] for line in fields(git(top, "ls-tree", "-r", "-z", commit)) if line[3] == "7"}

    def content(change: Change, version: Version) -> tuple[str, bool]:
        if version.digest or (blob := versions.committed(change.top, version.commit, change.path)) is None:
            return version.digest, bool(stat.S_ISREG(version.mode) and version.mode & 0o100)
        return digest(blob), name_in(change.top, change.path) in executables(change.top, version.commit)

    def is_real(change: Change) -> bool:
        if change.is_git_state:
            old, new = (GitState.load(versions.history, side.digest) for side in (change.old, change.new))
            return old.local() != new.local() or bool(change.verdict)
        if change.old.digest and change.new.digest:
            return change.old[:2] != change.new[:2]
        is_between_commits = bool(change.old.commit and change.new.commit)
        return is_between_commits or content(change, change.old) != content(change, change.new)

    return list(filter(is_real, changes))


def undoable(history: History, folder: str) -> Iterator[tuple[CallRecord, list[Change]]]:
    """The calls that have changed something in or around a folder, newest first, each with its effects."""
    numbers = [number for (number,) in history.run("SELECT DISTINCT call FROM change ORDER BY call DESC")]
    for call in filter(None, map(history.call, numbers)):
        is_near = any(_is_near(folder, place) for place in (*call.tops, *call.targets))
        changes = effects(history, call) if call.kind != "earlier" and (is_near or not call.tops) else []
        if any(is_near or _is_near(folder, change.top or change.path) for change in changes):
            yield call, changes


def _is_near(folder: str, path: str) -> bool:
    return kinds.is_within(folder, [path]) or kinds.is_within(path, [folder])


def chosen(history: History, folder: str, name: str | None, *, turn: bool) -> list[CallRecord]:
    """The call with this id, or the last one of an agent's that is not yet undone. With `turn`, all of its turn."""
    with history:
        if name:
            call = next((call for call in history.calls("instr(data, ?)", f'"id":"{name}"')), None)
            if call is None or call.kind == "earlier":
                raise Misuse(f"no call with the id {name} is on record; `stateguard undo --list` shows what there is")
        else:
            waiting = (call for call, _ in undoable(history, folder) if call.scope and not call.undone_by)
            if (call := next(waiting, None)) is None:
                raise Misuse("no agent's call that changed anything here is left to undo; see `stateguard undo --list`")
        if not (turn and call.scope):
            return [call]
        calls = [other for other in history.calls_of(call.conversation) if not other.undone_by]
        same = [other for other in calls if (other.prompt or other.turn) == (call.prompt or call.turn)]
        return same or [call]


@dataclass(slots=True)
class Undo:
    """All that an undo would do, worked out before anything is touched."""

    calls: Sequence[CallRecord]
    writes: dict[str, Write] = field(default_factory=dict)
    #: The project of each file that the calls have changed.
    tops: dict[str, str] = field(default_factory=dict)
    repositories: dict[str, GitUndo] = field(default_factory=dict)
    #: The files whose change is not known to be the agent's.
    unproven: set[str] = field(default_factory=set)
    conflicts: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.writes or any(self.repositories.values()))


def prepare(history: History, calls: Sequence[CallRecord]) -> Undo:
    """Work out the undo of calls, given oldest first."""
    with history:
        done = [(call, effects(history, call)) for call in calls]
        changes = [change for _, changes in reversed(done) for change in changes]
        of_git, of_files = [c for c in changes if c.is_git_state], [c for c in changes if not c.is_git_state]
        undo = Undo([call for call, changes in done if changes] or calls)
        undo.tops = {change.path: change.top for change in of_files}
        undo.unproven = {change.path for change in of_files if change.author == UNPROVEN}
        scan = scan_now(history, {change.top for change in of_git}, undo.tops)
        for change in of_git:
            repository = undo.repositories.setdefault(change.top, GitUndo(change.top, scan.git_state(change.top)))
            before, after = (GitState.load(history, side.digest) for side in (change.old, change.new))
            undo.conflicts += repository.take_back(before, after, is_loss=bool(change.verdict))
        wanted: dict[str, Content] = {}
        for change in of_files:
            try:
                now = wanted[change.path] if change.path in wanted else _present(history, change.path)
                wanted[change.path] = _taken_back(change, now)
            except Conflict as conflict:
                undo.conflicts.append(f"{change.path}: {str(conflict) or 'the same lines have been changed since'}")
        for path, content in wanted.items():
            _plan_write(history, undo, path, content, wanted)
    return undo


def _plan_write(history: History, undo: Undo, path: str, content: Content, wanted: dict[str, Content]) -> None:
    if content == _present(history, path):
        return
    if content and os.path.isdir(path) and not os.path.islink(path):
        inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
        if any(wanted.get(file, True) for file in inside):
            undo.conflicts.append(f"{path}: a folder with other files has taken its name")
    data, mode = content or (None, 0)
    undo.writes[path] = Write(path, data, mode, stamp(path, follow=False))


def _present(history: History, path: str) -> Content:
    """A file's present content. It is read from the copy, so that only what is kept is ever replaced."""
    if not (entry := history.entry(path)) or not entry.version.digest:
        return None
    if (content := Copies().read(entry.version.digest)) is None:
        raise Conflict(f"its present version cannot be kept: {entry.version.reason}")
    return content, entry.version.mode


def _content(change: Change, version: Version) -> Content:
    if version.digest and (content := Copies().read(version.digest)) is not None:
        return content, version.mode
    if version.digest and not version.commit:
        raise Conflict(f"there is no copy: {version.reason or 'it has expired, or was never kept'}")
    return checked_out(change.top, version.commit, change.path)


def _taken_back(change: Change, now: Content) -> Content:
    """What a file that has the content `now` is without a change. Raises `Conflict`."""
    before = _content(change, change.old)
    if now and digest(now[0]) == change.new.digest:
        return before
    after = _content(change, change.new)
    if writing.is_same(now, before) or writing.is_same(before, after):
        return now
    if writing.is_same(now, after):
        return before
    if not (before and after and now) or any(stat.S_ISLNK(mode) for _, mode in (before, after, now)):
        raise Conflict("it has been " + ("deleted" if not now else "made again" if not after else "changed") + " since")
    return writing.merge(now[0], after[0], before[0]), before[1] if now[1] == after[1] else now[1]


def apply(history: History, undo: Undo) -> CallRecord:
    """Carry an undo out, and return it as a call that can be undone in turn."""
    for write in undo.writes.values():
        writing.require_unchanged(write)
    with recorded(history, "undo", list(undo.repositories), undo.writes) as record:
        for top, repository in undo.repositories.items():
            if GitState.load(history, history.project(top).state).local() != repository.present.local():
                raise writing.changed_meanwhile(top)
        record.command = " ".join(call.id for call in undo.calls[-1:])
        record.targets = list(undo.writes)[:100]
        history.save_call(record)
        for repository in undo.repositories.values():
            repository.apply(spared=set(undo.tops))
        for write in sorted(undo.writes.values(), key=lambda write: write.content is not None):
            writing.apply(write._replace(stamp=stamp(write.path, follow=False)) if os.path.isdir(write.path) else write)
            if write.content is None:
                writing.remove_empty_folders(write.path, undo.tops[write.path])
        _mark_undone(history, undo.calls, record)
    return record


def _mark_undone(history: History, calls: Sequence[CallRecord], record: CallRecord) -> None:
    for call in calls:
        call.undone_by = record.number
        history.save_call(call)
        for change in history.changes("call = ? AND verdict = 'lost'", call.number):
            change.verdict = "recovered"
            history.save(change)
        undone = history.calls("instr(data, ?)", f'"undone_by":{call.number},') if call.kind == "undo" else []
        for earlier in undone:  # it is in force again
            earlier.undone_by = 0
            history.save_call(earlier)
