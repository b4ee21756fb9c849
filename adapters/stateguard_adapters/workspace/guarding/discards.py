"""After a call: find the work of others that it has discarded, put each loss on record, and leave notes that tell."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable
from functools import cache, cached_property, partial
from itertools import islice

from stateguard.adapter import digest
from stateguard_adapters.fs import File
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.workspace.authors.evidence import PATIENCE_SECONDS, Evidence
from stateguard_adapters.workspace.authors.git_work import GitWork, HeldFile
from stateguard_adapters.workspace.authors.lines import Difference, Work, discarded
from stateguard_adapters.workspace.authors.others import Others, has_work
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.layout import is_text
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.files.repository import blobs, commits, path_in
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.messages import Loss
from stateguard_adapters.workspace.guarding.removals import Removal, is_surely_by, removal
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Change, Version
from stateguard_adapters.workspace.history.versions import as_text

_MOST_LOGGED = 100
_MOST_SEARCHED = 50
_MOST_STAGED = 200
_BATCH = 200


class DiscardCheck:
    """The check of one call, once its changes have their authors and before the ledger learns of them."""

    def __init__(self, evidence: Evidence, others: Others, seen: Seen, classifier: Classifier) -> None:
        self._evidence, self._call, self._others, self._seen = evidence, evidence.call, others, seen
        self._versions, self._history, self._me, self._classifier = (
            others.versions,
            others.history,
            others.me,
            classifier,
        )
        self._losses: list[Loss] = []
        self._lost_paths: set[str] = set()
        self._holders = cache(self._find_holders)
        #: For each other agent, the files from which its work has gone, and whether git has it.
        self._taken_from: dict[str, dict[str, bool]] = {}

    def report(self) -> None:
        """Mark the losses in the history, log them, and leave the notes for the agents and the person."""
        self._check_files()
        for top, (before, after) in self._git_changes.items():
            self._check_repository(top, before, after)
        for conversation, paths in self._taken_from.items():
            self._history.leave_note(f"agent {conversation}", messages.taken_away(self._call, paths))
        if self._losses:
            self._tell()

    def _check_files(self) -> None:
        """Go through the replaced versions, the latest first and in batches that git is asked about at once."""
        waiting = self._replaced_versions()
        self._others.fetch((change.top, change.head, change.path) for change in waiting if not change.old.commit)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while waiting and time.monotonic() < deadline:
            batch, waiting = waiting[-_BATCH:], waiting[:-_BATCH]
            found = filter(None, (removal(change, self._evidence, self._others, self._seen) for change in batch[::-1]))
            gone = [r for r in found if not self._is_in_the_files(r.change.path, r.change.old.digest, r.work)]
            changes = [removed.change for removed in gone if removed.change.top]
            self._versions.fetch((c.top, holder, c.path) for c in changes for holder in self._holders(c.top))
            for removed in gone:
                self._check_removal(removed)
        if waiting:
            self._history.leave_note(self._call.scope, *messages.unjudged(self._call))

    def _replaced_versions(self) -> list[Change]:
        """The changes that may have lost something. An edit spells out what it replaces, and outputs are no work."""
        files = self._evidence.files
        replaced = [change for change in files if change.old.size and self._call.kind != "edit"]
        outputs = self._classifier.outputs([(change.top, change.path) for change in replaced])
        tags = [change for change in files if os.path.basename(change.path) in kinds.TAGS]  # they may be gone now
        tagged = {folder for tag in tags if (folder := os.path.dirname(tag.path)) != tag.top}
        return [
            change for change in replaced if change.path not in outputs and not kinds.is_within(change.path, tagged)
        ]

    def _check_removal(self, removed: Removal) -> None:
        """Work that has left the files is lost unless git has it. The agents that wrote it are told in either case."""
        change, authors = removed.change, removed.work.authors
        is_in_git = not change.old.commit and self._is_in_git(change, removed.work)
        for author in authors - {SOMEONE, UNPROVEN} if change.author == self._me else ():
            self._taken_from.setdefault(author, {})[change.path] = is_in_git
        if not is_in_git and change.path not in self._lost_paths:
            is_certain = is_surely_by(self._call, change) and authors != {UNPROVEN}
            self._lose(change, removed.base, is_certain=is_certain, is_seen=removed.is_seen)

    def _is_in_the_files(self, path: str, wanted: str, work: Work) -> bool:
        """Whether the work in the version with this digest is back in its file, or has moved to others."""
        if (present := self._present(path)) is not None and has_work(present, wanted, work):
            return True
        if any(copy != path for copy in self._others.copies_made(wanted)):
            return True
        if any(has_work(content, wanted, work) for other, content in self._arrivals.items() if other != path):
            return not work.cuts or wanted in map(digest, self._arrivals.values())
        return False

    def _present(self, path: str) -> bytes | None:
        entry = self._history.entry(path)
        found = self._versions.copies.read(entry.version.digest) if entry else None
        return content_of(path) if found is None else found

    @cached_property
    def _arrivals(self) -> dict[str, bytes]:
        """For the first files that the call has changed, the lines that it has added, or all of a binary one."""
        first, found = self._evidence.first, {}
        for path in islice(filter(os.path.isfile, first), _MOST_SEARCHED):
            old, new = self._versions.text(first[path].top, path, first[path].old), content_of(path) or b""
            found[path] = b"\n".join(Difference(old, new).added) if old and is_text(new) else new
        return found

    def _is_in_git(self, change: Change, work: Work) -> bool:
        """Whether the work has been committed, staged or stashed, which loses nothing."""
        if not change.top or not (holders := self._holders(change.top)):
            return False
        repository = GitWork(self._others, change.top)
        if repository.holds(holders, change.path, change.old.digest, work):
            return True
        if not self._evidence.uses_git or self._evidence.first[change.path] is change:
            return False
        # The version appeared during the call, so it may be one that a rebase has passed through.
        content = self._versions.content(change.top, change.path, change.old) or b""
        return repository.could_check_out(change.path, content, since=self._call.began)

    def _find_holders(self, top: str) -> list[str]:
        after = GitState.load(self._history, self._history.project(top).state)
        before = self._git_changes.get(top, (after, after))[0]
        added = commits(top, list(set(after.tips()) - set(before.tips())), before.tips()) or []
        return GitWork(self._others, top).holders(after, recent=[commit.hash for commit in added])

    @cached_property
    def _git_changes(self) -> dict[str, tuple[GitState, GitState]]:
        """For each repository that has changed, its state before the call and after it."""
        changes = [change for change in self._evidence.changes if change.is_git_state]
        old, new = {c.top: c.old.digest for c in reversed(changes)}, {c.top: c.new.digest for c in changes}
        return {top: (GitState.load(self._history, old[top]), GitState.load(self._history, new[top])) for top in new}

    def _check_repository(self, top: str, before: GitState, after: GitState) -> None:
        """What a person may have done to it meanwhile is told only if it has left work nowhere."""
        change = next(c for c in reversed(self._evidence.changes) if c.is_git_state and c.top == top)
        repository, is_own = GitWork(self._others, top), change.author == self._me
        if is_own:
            repository.claim(before, after)
        lost = []
        if not after.common:
            lost = self._lost_repository(repository, before)
        elif before.common:
            lost = self._lost_commits(repository, before, after, is_own)
            lost += self._lost_stashes(repository, before, after, is_own)
            lost += self._lost_staged(repository, before, after) if is_own and not before.operation else []
        if lost:
            change.verdict = "lost"
            self._history.save(change)
            self._losses += [Loss(change, is_own, True, what, before.reason) for what in lost]

    def _lost_repository(self, repository: GitWork, before: GitState) -> list[str]:
        """What went with a `.git` folder. Its commits can no longer be asked for."""
        is_moved = kinds.is_within(repository.top, self._call.moves)
        if is_moved or os.path.isdir(os.path.join(before.common, "objects")) or repository.is_own(repository.top):
            return []
        has_unpushed = before.stashes or not set(before.tips(remotes=False)) <= set(before.pushed())
        return ["the repository, with what no remote has"] if has_unpushed and before.packs else []

    def _lost_commits(self, repository: GitWork, before: GitState, after: GitState, is_own: bool) -> list[str]:
        tips = before.tips(remotes=is_own and b"push" in self._evidence.words)
        if not (tips := repository.unreached(tips, after.tips())):
            return []
        amended = before.head if is_own and before.branch == after.branch else ""
        dropped = repository.dropped(tips, after.tips(), after.head, amended=amended)
        added = commits(repository.top, [after.head], before.tips()) if dropped and after.head else None
        rewritten = {commit.origin for commit in added or []}
        self._lose_files(repository, repository.carried(tips, after.tips(), after.head), is_own)
        return [messages.commit(commit) for commit in dropped if is_own or commit.origin not in rewritten]

    def _lost_stashes(self, repository: GitWork, before: GitState, after: GitState, is_own: bool) -> list[str]:
        remaining, lost = {stash for stash, _ in after.stashes}, []
        for stash, message in before.stashes:
            if stash not in remaining:
                files = self._lose_files(repository, repository.stashed(stash), is_own)
                if not repository.is_own(stash) and (files or (is_own and not self._seen.was_shown(stash[:7]))):
                    lost.append(messages.stash(message))
        return lost

    def _lost_staged(self, repository: GitWork, before: GitState, after: GitState) -> list[str]:
        changed = {name: old for name, old in before.staged.items() if len(old) == 1 and after.staged.get(name) != old}
        names = [name for name in changed if path_in(repository.top, name) not in self._lost_paths][:_MOST_STAGED]
        asked = [[changed[name][0].split()[1], f"{before.head}:{name}", f"HEAD:{name}"] for name in names]
        found, lost = blobs(repository.top, [side for sides in asked for side in sides]), []
        for name, content, base, committed in zip(names, found[::3], found[1::3], found[2::3], strict=True):
            path = path_in(repository.top, name)
            work = content and content != committed and repository.work_in(path, content, base or b"")
            if content and work and not self._is_safe(repository, path, content, work):
                lost.append(f"the staged version of {name}")
        return lost

    def _lose_files(self, repository: GitWork, files: Iterable[HeldFile], is_certain: bool) -> list[HeldFile]:
        """Record as lost the files that git has let go of and whose work is now nowhere, and return them."""
        lost = [file for file in files if not self._is_safe(repository, file.path, file.content, file.work)]
        for file in (file for file in lost if file.path not in self._lost_paths):
            with contextlib.suppress(OSError):
                version = Version(stat.S_IFREG | 0o644, self._versions.copies.add(file.content), len(file.content))
                change = Change(file.path, repository.top, self._evidence.changes[-1].time, version, version)
                change.author, change.call = self._me, self._call.number
                self._lose(change, file.base, is_certain=is_certain, is_seen=False)
        return lost

    def _is_safe(self, repository: GitWork, path: str, content: bytes, work: Work) -> bool:
        """Whether the work in a version that git has dropped is in a file, perhaps revised, or elsewhere in git."""
        old, new = as_text(content), as_text(self._present(path))
        if old is not None and new and not work.whole and not discarded(work, Difference(old, new)):
            return True
        if self._is_in_the_files(path, digest(content), work):
            return True
        return repository.holds(self._holders(repository.top), path, digest(content), work)

    def _lose(self, change: Change, base: bytes, *, is_certain: bool, is_seen: bool) -> None:
        """Record the loss of the version that a change replaced. `base` is kept for `restore --merge`."""
        copies = self._versions.copies
        with contextlib.suppress(OSError):
            change.base = copies.add(base)
        change.verdict = "lost"
        self._history.save(change)
        reason = "" if copies.pin(change.old.digest) else messages.why_no_copy(change.old, copies.copying)
        self._lost_paths.add(change.path)
        self._losses.append(Loss(change, is_certain, is_seen, "", reason))

    def _tell(self) -> None:
        losses, call = sorted(self._losses, key=lambda loss: loss.change.path), self._call
        log = partial(
            self._seen.guard.referee.note, "loss", "warning", scope=call.scope, tool=call.tool, call=call.name
        )
        for loss in losses[:_MOST_LOGGED]:
            uris = [File(loss.change.path).uri]
            if loss.reason:
                log(uris=uris, reason=loss.reason)
            elif loss.what:
                log(uris=uris, undo=call.id)
            else:
                log(uris=uris, id=loss.change.id, copy=self._versions.copies.path(loss.change.old.digest))
        if rest := losses[_MOST_LOGGED:]:
            log(uris=[File(loss.change.path).uri for loss in rest])
        self._history.leave_note(call.scope, *messages.losses(call, losses))
