"""Find the former version of a file that a person would expect, and work out how to put it back."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from stateguard import Misuse
from stateguard.adapter import Copies, digest
from stateguard_adapters.fs import displaced_versions
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.authors.others import Others, has_work
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.layout import is_text
from stateguard_adapters.workspace.files.repository import checked_out
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import CallRecord, Change, Version
from stateguard_adapters.workspace.history.versions import Versions
from stateguard_adapters.workspace.recovery.writing import Write, is_same, merge

_MOST_TRIED = 50


class Former(NamedTuple):
    """A version that a path once had."""

    change: Change
    #: The call that took it off the path, if one did.
    call: CallRecord | None
    #: Where a file handle has put it, if one displaced it.
    displaced: str = ""

    @property
    def kind(self) -> str:
        """How it left the path: `displaced`, `lost`, `replaced` by `restore`, or only `changed`."""
        return "displaced" if self.displaced else "lost" if self.change.was_lost else self.change.verdict or "changed"

    @property
    def is_by_an_agent(self) -> bool:
        """Whether an agent's call or a file handle took it off the path, and not the person."""
        return bool(self.displaced or (self.call and self.call.kind not in ("restore", "undo")))

    @property
    def copy(self) -> str | None:
        """The file that holds it, if it is kept in one piece."""
        path = self.displaced or Copies().path(self.change.old.digest)
        return path if os.path.isfile(path) else None

    @property
    def reason(self) -> str:
        """Why there is no copy."""
        old = self.change.old
        if self.copy or old.commit or self.change.is_git_state or Copies().has(old.digest, old.size):
            return ""
        return messages.why_no_copy(old, self.call is None or bool(self.call.command) or self.call.kind == "tool")


def former_versions(history: History, places: Sequence[str] = (), *, every: bool = True) -> list[Former]:
    """The former versions in these files and folders, or anywhere, oldest first. Without `every`, only the losses."""
    condition = "1" if every else "verdict != ''"
    with history:
        changes = [change for place in places for change in history.changes_within(place, condition)]
        changes = changes if places else history.changes(condition)
        calls = {number: history.call(number) for number in {change.call for change in changes}}
    found = [Former(c, calls[c.call]) for c in changes if not c.old.is_free and (c.verdict or not c.is_git_state)]
    for path, kept, time in displaced_versions():
        if not places or kinds.is_within(path, places):
            with contextlib.suppress(OSError):
                change = Change(path, "", time, Version(os.lstat(kept).st_mode), Version(), verdict="lost")
                change.id = digest(os.fsencode(os.path.basename(kept)))[-10:]
                found.append(Former(change, None, kept))
    return sorted(found, key=lambda former: (former.change.number or float("inf"), former.change.time))


def choose(history: History, name: str) -> list[Former]:
    """Find the version with an id, or the versions that a person who names a file or a folder wants back."""
    if len(name) == 10 and (by_id := [former for former in former_versions(history) if former.change.id == name]):
        if by_id[0].change.is_git_state and by_id[0].call:
            raise Misuse(f"{name} is in git's own state; `stateguard undo {by_id[0].call.id}` brings it back")
        return by_id
    given = os.path.abspath(name)
    beside = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
    paths = list(dict.fromkeys([given, beside, os.path.realpath(given)]))
    formers = [former for former in former_versions(history, paths) if not former.change.is_git_state]
    with history:
        versions = Versions(history, Copies())
        own = [[former for former in formers if former.change.path == path] for path in paths]
        for candidates in sorted(own, key=lambda found: not any(former.change.verdict for former in found)):
            if chosen := _of_file(versions, candidates):
                return [chosen]
        if inside := _of_folder(versions, [former for former in formers if former.change.path not in paths]):
            return inside
    raise Misuse(f"no lost version of {name} is on record; `stateguard restore --list --all` shows what there is")


def _of_file(versions: Versions, formers: Sequence[Former]) -> Former | None:
    """The latest version with work that is gone and was not the agent's. Or else the last one that a call replaced."""
    if not (taken := [former for former in reversed(formers) if former.is_by_an_agent]):
        return None
    present = content_of(taken[0].change.path)
    for number, former in enumerate(taken):
        if former.change.verdict or (number < _MOST_TRIED and _took_work(versions, former, present)):
            return former
    differing = [former for former in taken if former.change.old.digest != digest(present or b"")]
    # What git has put there in passing, as between a stash and its pop, is the least likely to be wanted.
    differing.sort(key=lambda former: former.change.carried and bool(former.change.old.commit))
    existing = (f for f in differing if versions.exists(f.change.top, f.change.path, f.change.old))
    return next(existing, taken[0] if taken[0].change.old.digest else None)


def _took_work(versions: Versions, former: Former, present: bytes | None) -> bool:
    """Whether a call replaced the work of others without that being told, as when the agent had seen it."""
    change, call = former.change, former.call
    if not call or call.kind == "edit" or change.author != call.conversation:
        return False
    work = Others(versions, call.conversation).work_before(change)
    texts = present, versions.content(change.top, change.path, change.new)
    return bool(work) and not any(text is not None and has_work(text, change.old.digest, work) for text in texts)


def _of_folder(versions: Versions, formers: Sequence[Former]) -> list[Former]:
    """What is still lost in a folder, and all else that the latest such call deleted there."""
    taken = [former for former in formers if former.is_by_an_agent]
    deleted = [f for f in taken if not f.change.new.digest and not os.path.lexists(f.change.path)]
    versions.fetch((f.change.top, side.commit, f.change.path) for f in deleted for side in (f.change.old, f.change.new))
    deleted = [f for f in deleted if not versions.exists(f.change.top, f.change.path, f.change.new)]
    deleted = [f for f in deleted if versions.exists(f.change.top, f.change.path, f.change.old)]
    told = {former.change.path: former for former in taken if former.change.was_lost}
    lost = [former for former in told.values() if former.change.verdict == "lost"]
    if not lost and (told or not deleted):  # all has been brought back, which the person is then told
        return [former for former in told.values() if content_of(former.change.path) == _kept(former)]
    latest = max(former.change.call for former in lost or deleted)
    chosen = {former.change.path: former for former in deleted if former.change.call == latest}
    # An older loss does not return over what has been written since.
    chosen |= {f.change.path: f for f in lost if f.change.call == latest or _is_as_left(versions, f)}
    return list(chosen.values())


def _is_as_left(versions: Versions, former: Former) -> bool:
    change = former.change
    return (content_of(change.path) or b"") == versions.content(change.top, change.path, change.new)


def _kept(former: Former) -> bytes | None:
    return content_of(former.displaced) if former.displaced else Copies().read(former.change.old.digest)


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
    merged = False
    if merging and present is not None and present != content:
        if stat.S_ISLNK(now) or stat.S_ISLNK(mode) or not (is_text(content) and is_text(present)):
            raise Misuse(f"{path} is not text, so it cannot be merged; restore it without --merge")
        content, mode, merged = merge(present, _base(change), content), now, True
    if present is not None and is_same((present, now), (content, mode)):
        return None
    aside = f"{path}.replaced-{change.id}" if before and present is None else ""
    return Write(path, content, mode, before, merged, aside)


def _base(change: Change) -> bytes:
    """The content that the lost work started from, for a merge."""
    if (kept := Copies().read(change.base)) is not None:
        return kept
    found = checked_out(change.top, change.head, change.path) if change.top and change.head else None
    return found[0] if found else b""


def mark_recovered(history: History, former: Former) -> None:
    """Note that a loss has been brought back, so that it does not return again with its folder."""
    if former.change.verdict == "lost" and not former.displaced:
        former.change.verdict = "recovered"
        history.save(former.change)
