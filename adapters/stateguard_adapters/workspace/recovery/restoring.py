"""Find the former version of a file that a person would expect, and work out how to put it back."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from stateguard import Misuse
from stateguard.adapter import digest
from stateguard_adapters.fs import displaced_versions
from stateguard_adapters.fs.git import git
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.authors.git_work import has_work
from stateguard_adapters.workspace.authors.versions import Versions
from stateguard_adapters.workspace.files.layout import is_text
from stateguard_adapters.workspace.files.repository import name_in
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.history.copies import Kept, content_of
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import Call, Change, Version
from stateguard_adapters.workspace.recovery.writing import Write, merge

_TOLD = ("lost", "recovered")
_MOST_TRIED = 50


class Former(NamedTuple):
    """A version that a path once had."""

    change: Change
    #: The call that took it off the path, if one did.
    call: Call | None
    #: Where a file handle has put it, if one displaced it.
    displaced: str = ""

    @property
    def kind(self) -> str:
        verdict = self.change.verdict
        return "displaced" if self.displaced else "lost" if verdict in _TOLD else verdict or "changed"

    @property
    def copy(self) -> str | None:
        """The file that holds it, if it is kept in one piece."""
        path = self.displaced or Kept().path(self.change.old.digest)
        return path if os.path.isfile(path) else None

    @property
    def reason(self) -> str:
        """Why there is no copy."""
        old = self.change.old
        if self.copy or old.commit or self.change.is_of_git or Kept().has(old.digest, old.size):
            return ""
        return messages.why_no_copy(old, self.call is None or bool(self.call.command) or self.call.kind == "tool")


def former_versions(history: History, places: Sequence[str] = (), *, every: bool = True) -> list[Former]:
    """What was lost, displaced, replaced or changed in these files and folders, oldest first."""
    condition = "1" if every else "verdict != ''"
    with history:
        changes = [c for place in places for c in history.changes_within(place, condition)]
        changes = changes if places else history.changes(condition)
        calls = {call.number: call for call in history.calls("number IN (SELECT call FROM change)")}
    found = [Former(c, calls.get(c.call)) for c in changes if not c.old.is_free and (c.verdict or not c.is_of_git)]
    inside = tuple(os.path.join(place, "") for place in places) or ("",)
    for path, kept, time in displaced_versions():
        with contextlib.suppress(OSError):
            change = Change(path, "", time, Version(os.lstat(kept).st_mode), Version(), verdict="lost")
            change.id = digest(os.fsencode(os.path.basename(kept)))[-10:]
            found += [Former(change, None, kept)] if (path + os.sep).startswith(inside) else []
    return sorted(found, key=lambda former: (former.change.number or float("inf"), former.change.time))


def choose(history: History, name: str) -> list[Former]:
    """For an id, that version. For a file or a folder, what a person who names it would want back."""
    if len(name) == 10 and (by_id := [former for former in former_versions(history) if former.change.id == name]):
        if by_id[0].change.is_of_git and by_id[0].call:
            raise Misuse(f"{name} is in git's own state; `stateguard undo {by_id[0].call.id}` brings it back")
        return by_id
    given = os.path.abspath(name)
    beside = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
    paths = list(dict.fromkeys([given, beside, os.path.realpath(given)]))
    formers = [former for former in former_versions(history, paths) if not former.change.is_of_git]
    with history:
        versions = Versions(history, Kept())
        own = [[former for former in formers if former.change.path == path] for path in paths]
        for candidates in sorted(own, key=lambda found: not any(former.change.verdict for former in found)):
            if chosen := _of_file(versions, candidates):
                return [chosen]
        if inside := _of_folder(versions, [former for former in formers if former.change.path not in paths]):
            return inside
    raise Misuse(f"no lost version of {name} is on record; `stateguard restore --list --all` shows what there is")


def _of_file(versions: Versions, formers: Sequence[Former]) -> Former | None:
    """The latest version with work that is gone and was not the agent's. Or else the last one that a call replaced."""
    taken = [f for f in reversed(formers) if f.displaced or (f.call and f.call.kind not in ("restore", "undo"))]
    present = content_of(taken[0].change.path) if taken else None
    for number, former in enumerate(taken):
        change, conversation = former.change, former.call.conversation if former.call else ""
        if change.verdict:
            return former
        if number < _MOST_TRIED and change.author == conversation and former.call and former.call.kind != "edit":
            work = versions.work_before(change, conversation)
            new = versions.content(change.top, change.path, change.new)
            if work and not any(
                text is not None and has_work(text, change.old.digest, work) for text in (present, new)
            ):
                return former
    others = [former for former in taken if former.change.old.digest != digest(present or b"")]
    # What git has put there in passing, as between a stash and its pop, is the least likely to be wanted.
    others.sort(key=lambda former: former.change.carried and bool(former.change.old.commit))
    existing = (f for f in others if versions.exists(f.change.top, f.change.path, f.change.old))
    return next(existing, taken[0] if taken and taken[0].change.old.digest else None)


def _of_folder(versions: Versions, formers: Sequence[Former]) -> list[Former]:
    """What is still lost in it, and all else that the latest such call deleted there."""
    by_calls = [f for f in formers if f.displaced or (f.call and f.call.kind not in ("restore", "undo"))]
    deleted = [f for f in by_calls if not f.change.new.digest and not os.path.lexists(f.change.path)]
    versions.fetch((f.change.top, side.commit, f.change.path) for f in deleted for side in (f.change.old, f.change.new))
    deleted = [f for f in deleted if not versions.exists(f.change.top, f.change.path, f.change.new)]
    deleted = [f for f in deleted if versions.exists(f.change.top, f.change.path, f.change.old)]
    told = {former.change.path: former for former in by_calls if former.change.verdict in _TOLD}
    lost = [former for former in told.values() if former.change.verdict == "lost"]
    if not lost and (told or not deleted):
        return [former for former in told.values() if content_of(former.change.path) == _kept(former)]
    latest = max(former.change.call for former in lost or deleted)
    # An older loss does not return over what has been written since.
    chosen = {f.change.path: f for f in deleted if f.change.call == latest}
    return list(
        (chosen | {f.change.path: f for f in lost if f.change.call == latest or _is_as_left(versions, f)}).values()
    )


def _is_as_left(versions: Versions, former: Former) -> bool:
    change = former.change
    return (content_of(change.path) or b"") == versions.content(change.top, change.path, change.new)


def _kept(former: Former) -> bytes | None:
    return content_of(former.displaced) if former.displaced else Kept().read(former.change.old.digest)


def checked_out(top: str, commit: str, path: str) -> tuple[bytes, int] | None:
    """The content and the mode that git would give a file of a commit. None if the commit has no such file."""
    name = name_in(top, path)
    listed = git(top, "--literal-pathspecs", "ls-tree", "-z", commit, "--", name) if commit else b""
    if listed is None:
        raise Misuse(f"git no longer has the commit {commit[:10]}, which held {path}")
    if not listed or (mode := int(listed.split()[0], 8)) & 0o170000 not in (stat.S_IFREG, stat.S_IFLNK):
        return None
    if (content := git(top, "cat-file", "--filters", f"{commit}:{name}")) is None:
        raise Misuse(f"git could not check out {path} from {commit[:10]}")
    return content, mode


def prepare(former: Former, *, merging: bool) -> Write | None:
    """Work out what to write, and touch nothing. None if the path has that already. Raises `Misuse`, or `Conflict`."""
    change = former.change
    path, content, mode = change.path, _kept(former), change.old.mode
    if content is None and change.old.commit and (found := checked_out(change.top, change.old.commit, path)):
        content, mode = found
    if content is None and former.copy:
        raise Misuse(f"the copy of {path} is damaged, too large or cannot be read: {former.copy}")
    if content is None:
        raise Misuse(f"there is no copy of {path}: {former.reason or 'it has expired, or was deleted'}")
    before, present = stamp(path, follow=False), content_of(path)
    now = os.lstat(path).st_mode if before else 0
    if merging := merging and present is not None and present != content:
        assert present is not None
        if stat.S_ISLNK(now) or stat.S_ISLNK(mode) or not (is_text(content) and is_text(present)):
            raise Misuse(f"{path} is not text, so it cannot be merged; restore it without --merge")
        content, mode = merge(present, _base(change), content), now
    if present == content and (stat.S_IFMT(now), now & 0o100) == (stat.S_IFMT(mode), mode & 0o100):
        return None
    return Write(
        path, content, mode, before, merging, f"{path}.replaced-{change.id}" if before and present is None else ""
    )


def _base(change: Change) -> bytes:
    if (kept := Kept().read(change.base)) is not None:
        return kept
    found = checked_out(change.top, change.head, change.path) if change.top and change.head else None
    return found[0] if found else b""


def mark_recovered(history: History, former: Former) -> None:
    """A loss that has been brought back does not return with its folder."""
    if former.change.verdict == "lost" and not former.displaced:
        former.change.verdict = "recovered"
        history.save(former.change)
