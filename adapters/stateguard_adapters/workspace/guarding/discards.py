"""Decide which changes of a call discarded work that is not the agent's, put them on record, and have them told."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Sequence
from functools import cached_property

from stateguard.adapter import digest
from stateguard_adapters.fs import File
from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.workspace.authors.evidence import PATIENCE_SECONDS, Evidence, aims_at
from stateguard_adapters.workspace.authors.git_work import GitWork, HeldFile, has_work
from stateguard_adapters.workspace.authors.lines import Difference, Work, discarded, lines_of
from stateguard_adapters.workspace.authors.versions import Versions, as_text
from stateguard_adapters.workspace.files import databases, kinds
from stateguard_adapters.workspace.files.layout import is_text, same_code
from stateguard_adapters.workspace.files.repository import State, blobs, commits
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.messages import Loss
from stateguard_adapters.workspace.guarding.seen import Knowledge
from stateguard_adapters.workspace.history.copies import content_of
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Call, Change, Version

_MOST_LOGGED = 100
_MOST_SEARCHED = 50
_BATCH = 200
#: So short a file is mostly replaced by any revision of it.
_FEW_LINES = 3


class Judge:
    """Judges the settled changes of one call, before the ledger learns of them."""

    def __init__(
        self, versions: Versions, knowledge: Knowledge, call: Call, changes: Sequence[Change], evidence: Evidence
    ) -> None:
        self._versions, self._history, self._knowledge = versions, versions.history, knowledge
        self._call, self._changes, self._evidence = call, changes, evidence
        self._me = call.conversation
        self._files = [change for change in changes if not change.is_of_git]
        self._losses: list[Loss] = []
        self._lost: set[str] = set()
        self._first = {change.path: change for change in reversed(self._files)}
        self._known_holders: dict[str, list[str]] = {}
        #: For each other agent, the files from which its work has gone, and whether git has it.
        self._wronged: dict[str, dict[str, bool]] = {}

    def judge(self) -> None:
        """Mark the losses, and leave the notes that tell of them."""
        replaced = [c for c in self._files if c.old.size and self._call.kind != "edit"]
        outputs = self._versions.outputs([(change.top, change.path) for change in replaced])
        tags = [change for change in self._files if os.path.basename(change.path) in kinds.TAGS]  # they may be gone now
        tagged = {folder for tag in tags if (folder := os.path.dirname(tag.path)) != tag.top}
        replaced = [c for c in replaced if c.path not in outputs and not kinds.is_within(c.path, tagged)]
        self._versions.fetch((change.top, change.head, change.path) for change in replaced if not change.old.commit)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while replaced and time.monotonic() < deadline:
            found = [discard for change in reversed(replaced[-_BATCH:]) if (discard := self._discard(change))]
            del replaced[-_BATCH:]
            self._versions.fetch((c.top, holder, c.path) for c, *_ in found if c.top for holder in self._holders(c.top))
            for discard in found:
                self._judge_discard(*discard)
        if replaced:
            self._history.leave_note(self._call.scope, *messages.unjudged(self._call))
        for top, (before, after) in self._git_changes.items():
            self._judge_git(top, before, after)
        for conversation, paths in self._wronged.items():
            self._history.leave_note(f"agent {conversation}", messages.taken_away(self._call, paths))
        if self._losses:
            self._report()

    def _discard(self, change: Change) -> tuple[Change, Work, bytes, bool] | None:
        """If a change took others' work out of the files: that work, what it started from, and whether it was seen."""
        base = self._base(change)
        work = self._unseen_commit(change, base) if change.old.commit else self._versions.work_before(change, self._me)
        if not work:
            return None
        is_seen = self._knowledge.has_seen(change.path, change.old, work)
        gone = self._gone(change, work, base, is_seen)
        if not gone or self._is_in_the_files(change.path, change.old.digest, gone):
            return None
        return change, gone, base, is_seen

    def _judge_discard(self, change: Change, gone: Work, base: bytes, is_seen: bool) -> None:
        is_in_git = not change.old.commit and self._is_in_git(change, gone)
        for author in gone.authors - {SOMEONE, UNPROVEN} if change.author == self._me else ():
            self._wronged.setdefault(author, {})[change.path] = is_in_git
        if not is_in_git and change.path not in self._lost:
            is_certain = self._is_strict(change) and gone.authors != {UNPROVEN}
            self._lose(change, base, is_certain, is_seen)

    def _base(self, change: Change) -> bytes:
        """What the work started from: the version that the agent saw before it, or else the commit."""
        digests = self._knowledge.digests(change.path)
        if digests and change.old.digest not in digests and (seen := self._knowledge.recall(digests[1])) is not None:
            return seen
        return b"" if change.old.commit else self._versions.committed(change.top, change.head, change.path) or b""

    def _unseen_commit(self, change: Change, seen: bytes) -> Work:
        """Git has it, but an agent that writes back what it read before that commit would take it out again."""
        if not seen or change.new.commit or not change.new.digest or self._evidence.uses_git:
            return Work()
        old, base = self._versions.text(change.top, change.path, change.old), as_text(seen)
        return self._versions.work_in(old, change.path, base, self._me, ()) if old and base else Work()

    def _gone(self, change: Change, work: Work, base: bytes, is_seen: bool) -> Work:
        """The part of the work that a change has discarded, if that is to be told."""
        top, path = change.top, change.path
        new = self._versions.content(top, path, change.new)
        if new == b"" or (change.new.mode and stat.S_IFMT(change.new.mode) != stat.S_IFMT(change.old.mode)):
            return Work() if self._is_temporary(change) else work
        is_put_back = bool(change.new.commit) or new in (base, self._versions.committed(top, change.head, path))
        if is_put_back:
            return Work() if self._is_temporary(change) else work
        if (
            self._call.kind == "check"
            and self._evidence.is_report(change)
            and not (new or b"").startswith(databases.MAGIC)
        ):
            return Work()
        if is_seen and (self._call.kind == "tool" or path in self._call.spelled):
            return Work()
        old_text, new_text = self._versions.text(top, path, change.old), self._versions.text(top, path, change.new)
        if work.whole or old_text is None or new_text is None:
            return work if self._replaces_whole(change, new) else Work()
        difference = Difference(old_text, new_text)
        if is_seen and not difference.is_mostly_replaced():
            return Work()
        gone = discarded(work, difference, renamed=self._evidence.words, keys=is_secret_like(path))
        is_tidied = self._call.tidies and not (difference.has_new_line() or 2 * change.new.size < change.old.size)
        if gone and (is_tidied or same_code(path, old_text, new_text, brackets=False)):
            return Work()
        return gone if self._is_strict(change) else self._surely_gone(change, work, gone, difference, base)

    def _is_strict(self, change: Change) -> bool:
        """Whether a change cannot well be a person's own revision of their lines."""
        return change.author == self._me and not (self._call.abandoned or self._call.background)

    def _surely_gone(self, change: Change, work: Work, gone: Work, difference: Difference, base: bytes) -> Work:
        """Of a change that a person may have typed: only what does not look like their revision of their own lines."""
        is_program = self._call.kind != "check" and not (self._call.abandoned or self._call.background)
        if self._is_made_anew(change, work):
            return Work()
        if difference.is_mostly_replaced() and (is_program or difference.line_count > _FEW_LINES):
            return gone
        older, lines = set(lines_of(base)), {}
        for line, claim in gone.lines.items():
            # A line that is typed anew has another in its place. Bytes that a program writes over leave the size.
            is_overwritten = change.old.size == change.new.size and not difference.revises(line, frozenset())
            if is_overwritten or older.issuperset(difference.in_its_place(line)):
                lines[line] = claim
        return Work(lines, gone.cuts) if is_program else Work()

    def _replaces_whole(self, change: Change, new: bytes | None) -> bool:
        """For a file whose lines cannot be compared. One that has only grown has lost nothing."""
        old, present = change.old, new if new is not None else content_of(change.path)
        if present is not None and old.digest.startswith("sha256:"):
            has_grown = digest(present[: old.size]) == old.digest
        else:
            has_grown = old.digest.split()[0] == change.new.digest.split()[0] and change.new.size >= old.size
        is_database = (present or b"").startswith(databases.MAGIC) and change.new.size >= old.size
        is_unchanged = old.digest == change.new.digest
        may_be_typed = self._call.kind == "check" or self._call.abandoned or self._call.background
        return not (has_grown or is_database or is_unchanged or may_be_typed)

    def _was_saved(self, change: Change) -> bool:
        """Whether the version that a change replaced was itself made during the call."""
        return self._first[change.path] is not change

    def _is_temporary(self, change: Change) -> bool:
        """Whether a version came and went during a test run, as its scratch files do and a person's second thoughts."""
        first = self._first[change.path]
        is_unaimed = self._call.kind != "program" and not aims_at(self._call, change.path)
        return is_unaimed and first is not change and not self._versions.work_before(first, self._me)

    def _is_made_anew(self, change: Change, work: Work) -> bool:
        """Whether the same command left the last version too, so that it writes this file at each run."""
        earlier = [c for c in self._history.changes_of(change.path) if c.number < change.number]
        if work.authors != {UNPROVEN} or not earlier or earlier[-1].call == self._call.number:
            return False
        return any(call.command == self._call.command for call in self._history.calls("number = ?", earlier[-1].call))

    def _is_in_the_files(self, path: str, wanted: str, work: Work) -> bool:
        """Whether the work is back in its file, or has moved to others."""
        if (present := self._present(path)) is not None and has_work(present, wanted, work):
            return True
        if any(copy != path for copy in self._versions.copies(wanted, self._me)):
            return True
        if any(has_work(content, wanted, work) for other, content in self._arrivals.items() if other != path):
            return not work.cuts or wanted in map(digest, self._arrivals.values())
        return False

    def _present(self, path: str) -> bytes | None:
        entry = self._history.entry(path)
        found = self._versions.kept.read(entry.version.digest) if entry else None
        return content_of(path) if found is None else found

    @cached_property
    def _arrivals(self) -> dict[str, bytes]:
        """For the first files that the call has changed, the lines that it has added, or all of a binary one."""
        first, found = self._first, {}
        for path in [path for path in first if os.path.isfile(path)][:_MOST_SEARCHED]:
            old, new = self._versions.text(first[path].top, path, first[path].old), content_of(path) or b""
            found[path] = b"\n".join(Difference(old, new).added) if old and is_text(new) else new
        return found

    def _is_in_git(self, change: Change, work: Work) -> bool:
        """To commit work, or to stash it, loses nothing."""
        if not change.top or not (holders := self._holders(change.top)):
            return False
        if GitWork(self._versions, self._me, change.top).holds(holders, change.path, change.old.digest, work):
            return True
        if not (self._evidence.uses_git and self._was_saved(change)):
            return False
        content = self._versions.content(change.top, change.path, change.old) or b""  # a rebase passes through those
        return blobs(change.top, [hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()]) != [None]

    def _holders(self, top: str) -> list[str]:
        if top not in self._known_holders:
            project = self._history.project(top)
            after = State.load(self._history, project[1]["state"] if project else "")
            before = self._git_changes.get(top, (after, after))[0]
            added = commits(top, list(set(after.tips()) - set(before.tips())), before.tips()) or []
            recent = [commit.hash for commit in added]
            self._known_holders[top] = GitWork(self._versions, self._me, top).holders(after, recent=recent)
        return self._known_holders[top]

    @cached_property
    def _git_changes(self) -> dict[str, tuple[State, State]]:
        """For each repository, its state before the call and after it."""
        digests: dict[str, tuple[str, str]] = {}
        for change in self._changes:
            if change.is_of_git:
                digests[change.top] = digests.get(change.top, (change.old.digest,))[0], change.new.digest
        load = State.load
        return {top: (load(self._history, old), load(self._history, new)) for top, (old, new) in digests.items()}

    def _judge_git(self, top: str, before: State, after: State) -> None:
        change = next(c for c in reversed(self._changes) if c.is_of_git and c.top == top)
        work, is_certain = GitWork(self._versions, self._me, top), change.author == self._me
        if is_certain:
            work.claim(before, after)
        if not after.common:
            lost = self._of_deleted(top, before, work)
        elif before.common:
            # What a person may have done meanwhile is told only if it has left work nowhere.
            tips = before.tips(remotes=is_certain and b"push" in self._evidence.words)
            amended = before.head * (is_certain and before.branch == after.branch)
            dropped = work.dropped(tips, after.tips(), after.head, amended=amended)
            added = commits(top, [after.head], before.tips()) if dropped and after.head else None
            rewritten = {commit.origin for commit in added or []}
            lost = [messages.commit(commit) for commit in dropped if is_certain or commit.origin not in rewritten]
            self._lose_files(work, work.carried(tips, after.tips(), after.head), is_certain)
            lost += self._of_stashes(work, before, after, is_certain)
            lost += self._of_index(work, before, after) if is_certain else []
        else:
            lost = []
        if lost:
            change.verdict = "lost"
            self._history.save(change)
            self._losses += [Loss(change, is_certain, True, what, before.reason) for what in lost]

    def _of_deleted(self, top: str, before: State, work: GitWork) -> list[str]:
        """What went with a `.git` folder. Its commits can no longer be asked for."""
        is_moved = kinds.is_within(top, self._call.moves)
        if is_moved or os.path.isdir(os.path.join(before.common, "objects")) or work.is_own(top):
            return []
        has_unpushed = before.stashes or not set(before.tips(remotes=False)) <= set(before.pushed())
        return ["the repository, with what no remote has"] if has_unpushed and before.packs else []

    def _of_stashes(self, work: GitWork, before: State, after: State, is_certain: bool) -> list[str]:
        lost = []
        for stash, message in before.stashes:
            if any(stash == other for other, _ in after.stashes):
                continue
            files = self._lose_files(work, work.stashed(stash), is_certain)
            if not work.is_own(stash) and (files or (is_certain and not self._knowledge.was_shown(stash[:7]))):
                lost.append(messages.stash(message))
        return lost

    def _of_index(self, work: GitWork, before: State, after: State) -> list[str]:
        lost = []
        changed = {name: old for name, old in before.staged.items() if len(old) == 1 and after.staged.get(name) != old}
        for name in list(changed)[: _MOST_LOGGED * 2] if not before.operation else ():
            path = os.path.join(work.top, name.replace("/", os.sep))
            if path in self._lost:
                continue
            content, base, committed = blobs(
                work.top, [changed[name][0].split()[1], f"{before.head}:{name}", f"HEAD:{name}"]
            )
            staged = work.work_in(path, content, base or b"") if content and content != committed else Work()
            if content and staged and not self._is_safe(work, path, content, staged):
                lost.append(messages.staged(name))
        return lost

    def _lose_files(self, repository: GitWork, files: Iterable[HeldFile], is_certain: bool) -> list[HeldFile]:
        """Of the files that git has let go of, report and return those whose work is now nowhere."""
        lost = [file for file in files if not self._is_safe(repository, file.path, file.content, file.work)]
        for file in lost:
            if file.path not in self._lost:
                self._lose_blob(repository.top, file, is_certain)
        return lost

    def _is_safe(self, repository: GitWork, path: str, content: bytes, work: Work) -> bool:
        """Whether the work in a version that git has dropped is in a file, perhaps revised, or elsewhere in git."""
        old, new = as_text(content), as_text(self._present(path))
        if old is not None and new and not work.whole and not discarded(work, Difference(old, new)):
            return True
        if self._is_in_the_files(path, digest(content), work):
            return True
        return repository.holds(self._holders(repository.top), path, digest(content), work)

    def _lose_blob(self, top: str, file: HeldFile, is_certain: bool) -> None:
        """Put a version on record that only git had, so that `restore` finds it."""
        with contextlib.suppress(OSError):
            version = Version(stat.S_IFREG | 0o644, self._versions.kept.add(file.content), len(file.content))
            change = Change(file.path, top, self._changes[-1].time, version, version, author=self._me)
            change.call = self._call.number
            self._lose(change, file.base, is_certain, False)

    def _lose(self, change: Change, base: bytes, is_certain: bool, is_seen: bool) -> None:
        kept = self._versions.kept
        with contextlib.suppress(OSError):
            change.base = kept.add(base)
        change.verdict = "lost"
        self._history.save(change)
        reason = "" if kept.pin(change.old.digest) else messages.why_no_copy(change.old, kept.copying)
        self._lost.add(change.path)
        self._losses.append(Loss(change, is_certain, is_seen, "", reason))

    def _report(self) -> None:
        losses, call = sorted(self._losses, key=lambda loss: loss.change.path), self._call
        note, about = self._knowledge.guard.referee.note, {"scope": call.scope, "tool": call.tool, "call": call.name}
        for loss in losses[:_MOST_LOGGED]:
            where = {"id": loss.change.id, "copy": self._versions.kept.path(loss.change.old.digest)}
            where = {"reason": loss.reason} if loss.reason else {"undo": call.id} if loss.what else where
            note("loss", "warning", **about, uris=[File(loss.change.path).uri], **where)
        if rest := losses[_MOST_LOGGED:]:
            note("loss", "warning", **about, uris=[File(loss.change.path).uri for loss in rest])
        self._history.leave_note(call.scope, *messages.losses(call, losses))
